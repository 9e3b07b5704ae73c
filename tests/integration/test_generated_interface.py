"""The generated headers and source, as a program that calls them sees them."""

import json
import subprocess

import numpy as np
import pytest
from onnx.reference import ReferenceEvaluator
from projects import DIGITS, WARNINGS, needs_gcc, shell
from support import ETCH, ROOT, etch, model_from, noise, saved

pytestmark = needs_gcc
GCC = ["g++", "-std=c++17", "-O1", *WARNINGS, "-I."]
FRAMES = 100


def recurrent():
    return model_from(
        """g (float[1, 3] x, float[1, 8] h) => (float[1, 2] y, float[1, 8] next) {
          a = MatMul(x, w)
          b = MatMul(h, r)
          c = Add(a, b)
          next = Tanh(c)
          y = MatMul(next, v)
        }""",
        w=noise(3, 8),
        r=noise(8, 8) / 4,
        v=noise(8, 2),
    )


STREAM = """
#include <cstdio>
#include "by_hand.hpp"
#include "kept.hpp"

int main() {
  static by_hand::model plain;
  static kept::model streaming;
  static float frames[100][3];
  if (std::fread(frames, sizeof frames, 1, std::fopen("frames.bin", "rb")) != 1) return 1;
  for (int round = 0; round < 2; ++round) {
    etch::tensor<float, 1, 8> h{}, next{};
    for (auto& frame : frames) {
      etch::tensor<float, 1, 2> y{};
      if (!plain.run(by_hand::x_t(frame), h, y, next).ok()) return 1;
      h = next;
      // The streaming model's input and output live in its arena.
      streaming.x() = by_hand::x_t(frame);
      if (!streaming.run(streaming.x(), streaming.y()).ok()) return 1;
      for (int at = 0; at < 2; ++at) std::printf("%.9g %.9g\\n", y(0, at), streaming.y()(0, at));
    }
    streaming.reset();
  }
}
"""


def test_a_kept_state_gives_what_passing_it_by_hand_gives(tmp_path):
    common = ["compile", saved(recurrent(), tmp_path), "-o", tmp_path, "--target", "portable"]
    etch(*common, "--name", "by_hand")
    etch(*common, "--name", "kept", "--state", "h=next", "--io-in-arena", "--reuse-inputs")
    frames = noise(FRAMES, 1, 3)
    frames.tofile(tmp_path / "frames.bin")
    (tmp_path / "main.cpp").write_text("#include <etch/etch.hpp>" + STREAM)
    shell(*GCC, "main.cpp", "by_hand.cpp", "kept.cpp", "-o", "stream", cwd=tmp_path)
    printed = shell("./stream", cwd=tmp_path).split()
    by_hand, kept = np.array(printed, dtype=np.float32).reshape(-1, 2).T
    np.testing.assert_array_equal(kept, by_hand)

    reference, h, wanted = ReferenceEvaluator(recurrent()), np.zeros((1, 8), np.float32), []
    for frame in frames:
        y, h = reference.run(None, {"x": frame, "h": h})
        wanted.append(y)
    np.testing.assert_allclose(kept, np.ravel(wanted * 2), atol=1e-4)


def test_names_shapes_and_types_are_constants_in_c_and_cpp(tmp_path):
    name = 'in "put" */ ??/ é\n\\'
    model = model_from("g (int16[2, n] x) => (int16[2, n] int) { int = Neg(x) }")
    model.graph.input[0].name = model.graph.node[0].input[0] = name
    options = ["--target", "portable", "--max", "n=5", "--arena-section", ".fast"]
    etch("compile", saved(model, tmp_path, "net.onnx"), "-o", tmp_path, *options)
    (tmp_path / "main.c").write_text("""
        #include <stdio.h>
        #include "net.h"
        unsigned char arena[NET_ARENA_BYTES] NET_ARENA_ATTRIBUTES;
        int main(void) {
          const int shape[NET_IN_PUT_RANK] = NET_IN_PUT_SHAPE;
          NET_IN_PUT_TYPE x[NET_IN_PUT_ELEMENTS] = {1, 2, 3, 4}, y[NET_INT_TENSOR_ELEMENTS];
          net_sizes sizes = {.n = 2};
          _Static_assert(sizeof x == NET_IN_PUT_BYTES, "");
          if (net_run(arena, &sizes, x, y).code != 0) return 1;
          printf("%s|%d %d|%d", NET_IN_PUT_NAME, shape[0], shape[1], y[3]);
        }
    """)
    (tmp_path / "check.cpp").write_text("""
        #include <string_view>
        #include "net.hpp"
        static_assert(std::string_view(net::int_tensor_info::name) == "int");
        static_assert(std::is_same_v<net::in_put_info::element, std::int16_t>);
        static_assert(net::in_put_info::shape.size() == 2 && net::in_put_info::shape[1] == 5);
    """)
    shell(*GCC, "-fno-exceptions", "-c", "net.cpp", "check.cpp", cwd=tmp_path)
    shell("gcc", "-std=c11", *WARNINGS, "main.c", "net.o", "-o", "user", cwd=tmp_path)
    assert shell(tmp_path / "user") == f"{name}|2 5|-4"
    assert ".fast " in shell("size", "-A", tmp_path / "user")


def test_quantisation_parameters_are_constants(tmp_path):
    model = model_from(
        """g (uint8[2, 3] x) => (int8[6] y) {
          turned = Transpose(x)
          real = DequantizeLinear(turned, in_scale, in_zero)
          stored = QuantizeLinear(real, out_scale, out_zero)
          y = Reshape(stored, flat)
        }""",
        in_scale=np.float32(0.1),
        in_zero=np.uint8(200),
        out_scale=np.float32(2),
        out_zero=np.int8(-7),
        flat=[6],
    )
    etch("compile", saved(model, tmp_path, "net.onnx"), "-o", tmp_path, "--target", "portable")
    (tmp_path / "check.cpp").write_text("""
        #include "net.hpp"
        static_assert(net::x_info::scale == 0.1F && net::x_info::zero_point == 200);
        static_assert(net::y_info::scale == 2 && net::y_info::zero_point == -7);
        static_assert(NET_X_SCALE == 0.1F && -NET_Y_ZERO_POINT == 7);
    """)
    shell(*GCC, "-fsyntax-only", "check.cpp", cwd=tmp_path)


@pytest.mark.parametrize(
    "model", [DIGITS / "digits.onnx", ROOT / "examples/quantised/digits_int8.onnx"]
)
def test_long_lines_are_broken_along_their_structure(tmp_path, model):
    etch("compile", model, "-o", tmp_path, "--name", "digits", "--io-in-arena")
    for path in tmp_path.glob("digits*pp"):
        assert max(map(len, path.read_text().splitlines())) <= 100, path
    etch("compile", model, "-o", tmp_path, "--name", "digits")
    source = (tmp_path / "digits.cpp").read_text()
    assert ")) {\n    return {\n        etch::status::invalid_value" in source
    assert "  etch::assign<backend>(\n      " in source
    assert ",\n      etch::scratch_at<" in source


SWAPPED = """
#include "pair.hpp"

int main() {
  static pair::model both;
  float a[2] = {5, 7}, b[2] = {1, 2}, y[2] = {};
  if (!both.run(pair::a_t(a), pair::b_t(b), pair::y_t(y)).ok() || y[1] != 5) return 1;
  if (!both.run(both.a(), both.a(), both.y()).ok() || both.y().data()[1] != 0) return 3;
  return both.run(both.b(), both.a(), both.y()).code == etch::status::invalid_value ? 0 : 2;
}
"""


def test_inputs_in_each_others_places_are_refused(tmp_path):
    model = model_from("g (float[2] a, float[2] b) => (float[] y) { y = Sub(a, b) }")
    options = ["--target=portable", "--name=pair", "--io-in-arena"]
    etch("compile", saved(model, tmp_path), "-o", tmp_path, *options)
    (tmp_path / "main.cpp").write_text(SWAPPED)
    shell(*GCC, "main.cpp", "pair.cpp", "-o", "swapped", cwd=tmp_path)
    shell(tmp_path / "swapped")


@pytest.mark.parametrize("language", ["c", "c++"])
def test_the_c_header_names_statuses_the_version_and_the_stack(tmp_path, language):
    model = ROOT / "examples/quantised/digits_int8.onnx"
    options = ["--target=cortex-m4", f"--language={language}"]
    etch("compile", model, "-o", tmp_path, "--name=net", *options)
    (tmp_path / "main.c").write_text(
        """#include <stdio.h>
        #include "net.h"
        int main(void) {
          printf("%d %d %d etch %s", ETCH_OK, ETCH_CANCELLED, NET_CALL_STACK_BYTES,
                 NET_ETCH_VERSION);
        }"""
    )
    subprocess.run(["gcc", "-std=c99", "-Wpedantic", "-Werror", "main.c"], cwd=tmp_path, check=True)
    stack = json.loads(etch("inspect", model, "--json", *options).stdout)["estimated_stack_bytes"]
    printed = subprocess.check_output(tmp_path / "a.out", text=True)
    assert stack > 0 and printed == f"0 6 {stack} {etch('--version').stdout.strip()}"


@pytest.mark.parametrize(
    "nodes, options",
    [
        ("y = Det(x)", ["--language=c"]),
        ("y = Relu(x)", ["--language=c", "--threads=2"]),
        ("y = Softmax(x)", ["--max-ram=8", "--target=cortex-m4"]),
    ],
)
def test_inspect_refuses_what_compile_refuses(tmp_path, nodes, options):
    model = saved(model_from(f"g (float[3,3] x) => (float[] y) {{ {nodes} }}"), tmp_path)
    compiled, inspected = (
        subprocess.run([ETCH, *verb, model, *options], capture_output=True, text=True, check=False)
        for verb in (["compile", "-o", tmp_path / "out"], ["inspect"])
    )
    assert compiled.returncode != 0
    assert (inspected.returncode, inspected.stderr) == (compiled.returncode, compiled.stderr)
