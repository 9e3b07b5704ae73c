"""The cost model against the emulators and the compiler, on models it was not fitted to."""

import json
import re
import subprocess

import pytest
from support import ROOT, etch, model_from, needs_cortex_m, noise, saved


def wide_gru():
    return model_from(
        """g (float[2, 1, 8] x) => (float[2, 1, 1, 300] y) {
          y = GRU<hidden_size = 300>(x, w, r)
        }""",
        w=noise(1, 900, 8) / 4,
        r=noise(1, 900, 300) / 20,
    )


def doubles():
    return model_from("g (double[90] x) => (double[90] y) { e = Exp(x) y = Mul(e, x) }")


@needs_cortex_m
@pytest.mark.parametrize("model", [wide_gru, doubles])
def test_stack_and_code_in_c_are_not_underestimated(tmp_path, model):
    words = [saved(model(), tmp_path), "--target=cortex-m4", "--language=c", "--json"]
    told, found = (json.loads(etch(verb, *words).stdout) for verb in ("inspect", "bench"))
    assert 0 <= told["estimated_stack_bytes"] - found["stack_bytes"] < 1200
    assert 1 <= told["estimated_code_bytes"] / (found["flash_bytes"] - told["weight_bytes"]) < 3


def test_a_desktops_header_bounds_the_stack(tmp_path):
    etch("compile", ROOT / "examples/digits/digits.onnx", "-o", tmp_path, "--name=net")
    stated = re.search(r"NET_CALL_STACK_BYTES (\d+)", (tmp_path / "net.h").read_text())
    build = ["g++", "-std=c++17", "-O2", "-march=native", "-fstack-usage", "-I.", "-c", "net.cpp"]
    subprocess.run(build, cwd=tmp_path, check=True)
    # Nothing recurses, so no call is deeper than all the frames together.
    frames = [int(line.split("\t")[1]) for line in (tmp_path / "net.su").read_text().splitlines()]
    assert 0 < sum(frames) < int(stated[1])
