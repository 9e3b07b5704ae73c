"""A model includes only the headers that it uses, and its folder can hold only those."""

import subprocess

import numpy as np
import pytest
from support import ROOT, etch, model_from, saved

INT8_CLASSIFIER = """net (int8[1, 8, 12, 12] x) => (int8[1, 8] y) {
  real = DequantizeLinear(x, scale, zero)
  filters = DequantizeLinear(weights, scale, zero)
  sums = Conv<pads = [1, 1, 1, 1]>(real, filters)
  features = QuantizeLinear(sums, scale, zero)
  real_features = DequantizeLinear(features, scale, zero)
  means = AveragePool<kernel_shape = [12, 12]>(real_features)
  pooled = QuantizeLinear(means, scale, zero)
  flat = Flatten(pooled)
  scores = DequantizeLinear(flat, scale, zero)
  shares = Softmax(scores)
  y = QuantizeLinear(shares, scale, zero)
}"""


def test_a_folder_with_only_the_used_headers_builds(tmp_path):
    words = ["compile", ROOT / "examples/quantised/digits_int8.onnx", "--target=cortex-m4"]
    words += ["--name=net", "-o", tmp_path]
    etch(*words)
    build = ["g++", "-std=c++17", "-I.", "-fsyntax-only", "-MMD", "net.cpp"]
    subprocess.run(build, cwd=tmp_path, check=True)
    included = (tmp_path / "a-net.d").read_text()
    assert (tmp_path / "etch/etch.hpp").exists() and "kernels/quantised/convolution.hpp" in included
    for unused in ("etch/etch.hpp", "fourier", "trees", "gemm"):
        assert unused not in included

    etch(*words, "--only-used-headers")
    subprocess.run(build, cwd=tmp_path, check=True)
    assert (tmp_path / "etch/LICENSE").exists() and not (tmp_path / "etch/ops/trees.hpp").exists()
    left = {str(file.relative_to(tmp_path)) for file in (tmp_path / "etch").rglob("*.hpp")}
    assert all("simd/" in file for file in left if file not in included)


@pytest.mark.parametrize(
    "target", ["host", "cortex-m0", "cortex-m4", "cortex-m55", "hexagon", "riscv64v"]
)
def test_an_int8_network_leaves_little_to_audit(target, tmp_path):
    weights = np.random.default_rng(0).integers(-127, 128, (8, 8, 3, 3), np.int8)
    model = model_from(INT8_CLASSIFIER, weights=weights, scale=np.float32(0.02), zero=np.int8(0))
    model = saved(model, tmp_path, "net.onnx")
    options = ["--target", target, "--schedule=fastest", "--only-used-headers"]
    etch("compile", model, *options, "-o", tmp_path)
    files = [file for file in (tmp_path / "etch").rglob("*") if file.is_file()]
    assert sum(len(file.read_text().splitlines()) for file in files) <= 12_000
    build = ["g++", "-std=c++17", "-I.", "-fsyntax-only", "net.cpp"]
    subprocess.run(build, cwd=tmp_path, check=True)


@pytest.mark.parametrize("statement", ["a = b", "etch::assign<cached>(a, etch::transpose(b))"])
def test_a_part_whose_header_is_missing_does_not_compile(statement):
    def compiles(header):
        source = f"""#include <etch/expr/{header}.hpp>
            #include <etch/simd/grouped_floats.hpp>
            struct cached : etch::simd::native {{ static constexpr bool has_caches = true; }};
            void f(etch::view<float, 32, 32> a, etch::view<float, 32, 32> b) {{ {statement}; }}"""
        command = ["g++", "-std=c++17", "-fsyntax-only", "-Iinclude", "-xc++", "-"]
        done = subprocess.run(
            command, input=source, cwd=ROOT, capture_output=True, text=True, check=False
        )
        return done.returncode == 0

    assert compiles("assign") and not compiles("planned_assign")
