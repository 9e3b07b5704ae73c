"""A model includes only the headers that it uses, and its folder can hold only those."""

import subprocess

from support import ROOT, etch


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
