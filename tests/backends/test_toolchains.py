"""The oldest compilers that etch supports, Windows and WebAssembly."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest
from c_models import called, every_integer_layer, generated
from onnx.reference import ReferenceEvaluator
from support import BUILD, CLANG, ROOT, assert_same, etch, model_from, needs, noise, run, saved

WARNINGS = ["-Wall", "-Wextra", "-Wpedantic", "-Werror"]
GCC_7, GCC_9 = (BUILD / f"gcc-{each}/bin/x86_64-conda-linux-gnu-g++" for each in (7, 9))
MINGW = "x86_64-w64-mingw32-g++-posix"
UNDER_WASI = """
const wasi = new (require("node:wasi").WASI)({version: "preview1", returnOnExit: true});
const code = new WebAssembly.Module(require("node:fs").readFileSync(process.argv[1]));
const imports = {wasi_snapshot_preview1: wasi.wasiImport};
process.exitCode = wasi.start(new WebAssembly.Instance(code, imports));
"""
MAIN = """#include <cstdio>
#include "net.hpp"
int main() {
  static net::model model;
  static float x[net::x_info::elements], y[net::y_info::elements];
  int count = 0;
  for (float& each : x) each = static_cast<float>(count++ % 7 - 3);
  if (!model.run(net::x_t(x), net::y_t(y)).ok()) return 1;
  for (float each : y) std::printf("%.9g ", static_cast<double>(each));
}
"""


def write_model(folder):
    """It has weights that need the assembly file, and infinite ones. Gives what MAIN prints."""
    model = model_from(
        """g (float[1,3,16,16] x) => (float[] y) {
        c = Conv<pads=[1,1,1,1]>(x, filters)  t = Tanh(c)  flat = Flatten(t)
        scores = MatMul(flat, matrix)  masked = Add(scores, mask)  y = Softmax(masked) }""",
        filters=noise(16, 3, 3, 3) / 9,
        matrix=noise(4096, 40) / 64,
        mask=np.float32([0, -np.inf] * 20),
    )
    etch("compile", saved(model, folder, "net.onnx"), "-o", folder / "out")
    (folder / "main.cpp").write_text(MAIN)
    x = np.float32(np.arange(768) % 7 - 3).reshape(1, 3, 16, 16)
    return ReferenceEvaluator(model).run(None, {"x": x})[0][0]


@pytest.mark.parametrize(
    ("compiler", "launcher"),
    [
        pytest.param([GCC_9, "-march=native"], [], id="gcc-9"),
        pytest.param(["clang++-14", "-march=native"], [], id="clang-14"),
        pytest.param([MINGW, "-static"], ["wine"], id="mingw", marks=needs("wine", "wine")),
        pytest.param(
            ["clang++-19", "--target=wasm32-wasi"],
            ["node", "--no-warnings", "-e", UNDER_WASI],
            id="wasm",
            marks=needs("node", "nodejs"),
        ),
    ],
)
def test_headers_and_generated_code_run(compiler, launcher, tmp_path):
    def output_of(*arguments):
        flags = ["-std=c++17", "-O2", "-fno-exceptions", *WARNINGS, "-o", "program.exe"]
        subprocess.run([*compiler, *flags, *arguments], cwd=tmp_path, check=True)
        wine = {"WINEPREFIX": str(BUILD / "wine"), "WINEDEBUG": "-all"}
        command = [*launcher, tmp_path / "program.exe"]
        return subprocess.check_output(command, text=True, env=os.environ | wine)

    (tmp_path / "xsimd").symlink_to(Path(sys.prefix) / "include/xsimd")
    output_of(f"-I{ROOT}/include", "-isystem.", ROOT / "tests/library/portability.cpp")
    wanted = write_model(tmp_path)
    printed = output_of("-Iout", "main.cpp", "out/net.cpp", "out/net_weights_link.S")
    assert_same(np.float32(printed.split()), wanted)


def test_c_builds_as_cpp11_with_gcc_7(tmp_path):
    compiler = [GCC_7, "-xc++", "-std=c++11", "-O2", *WARNINGS]
    digits = onnx.load(ROOT / "examples/digits/digits.onnx"), {"image": noise(1, 1, 8, 8)}
    for index, (model, inputs) in enumerate([every_integer_layer(), digits]):
        folder = tmp_path / str(index)
        folder.mkdir()
        wanted = run(model, folder, inputs, "--target=portable", "--flag=-O0")
        generated(model, folder)
        for pair in zip(called(compiler, folder, inputs, wanted), wanted, strict=True):
            assert_same(*pair)


@CLANG
@pytest.mark.parametrize("target", ["wasm32", "x86_64-w64-mingw32", "arm64-apple-macos"])
def test_the_weights_assemble_for_other_object_formats(target, tmp_path):
    write_model(tmp_path)
    command = ["clang-19", f"--target={target}", "-Iout", "-c", "out/net_weights_link.S", "-ow.o"]
    subprocess.run(command, cwd=tmp_path, check=True)
    assert (tmp_path / "out/net_weights.bin").read_bytes()[:1000] in (tmp_path / "w.o").read_bytes()
