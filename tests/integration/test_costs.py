"""The cost model against the emulators and the compiler, on models it was not fitted to."""

import json
import os
import re
import shutil
import subprocess

import numpy as np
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


@pytest.fixture
def measuring(monkeypatch):
    monkeypatch.delenv("ETCH_ESTIMATE")


def report(verb, *words):
    return json.loads(etch(verb, *words, "--json").stdout)


DIGITS_IN_C = [ROOT / "examples/quantised/digits_int8.onnx", "--target=cortex-m4", "--language=c"]


@needs_cortex_m
@pytest.mark.parametrize("language", ["c", "c++"])
def test_inspect_measures_what_bench_does(measuring, language):
    words = [*DIGITS_IN_C[:2], f"--language={language}"]
    told, found = report("inspect", *words), report("bench", *words)
    assert told["measured"] == ["stack", "code", "cycles"] and "why_estimated" not in told
    assert 1 < told["estimated_stack_bytes"] / found["stack_bytes"] < 1.25
    assert 1 < told["estimated_code_bytes"] / (found["flash_bytes"] - told["weight_bytes"]) < 1.1
    assert told["rough_cycles"] == found["cycles"]
    assert report("inspect", *words, "--estimate")["measured"] == []


@needs_cortex_m
def test_budgets_take_what_fits_and_leave_the_source_alone(measuring, tmp_path):
    words = [*DIGITS_IN_C, "--schedule=smallest"]
    told = report("inspect", *words)
    stack, code = told["estimated_stack_bytes"], told["estimated_code_bytes"]
    ram, flash = told["ram_bytes"] + stack, told["weight_bytes"] + code
    budgets = [f"--max-ram={ram}", f"--max-flash={flash}"]
    etch("compile", *words, *budgets, "-o", tmp_path / "measured", "--name=net")
    etch("compile", *words, "--estimate", "-o", tmp_path / "estimated", "--name=net")
    for name in ("net.c", "net.h"):
        assert len({(each / name).read_text() for each in tmp_path.iterdir()}) == 1

    words += ["-o", tmp_path / "refused"]
    assert "an estimated" in etch("compile", *words, *budgets, "--estimate", status=1).stderr
    short = etch("compile", *words, f"--max-ram={ram - 1}", f"--max-flash={flash - 1}", status=1)
    assert f"a measured {stack:,} of stack" in short.stderr
    assert f"a measured {code:,} of code" in short.stderr
    assert "a measured" in etch("compile", *words, *budgets, "--flag=-O0", status=1).stderr


@needs_cortex_m
def test_a_missing_tool_leaves_the_estimate(measuring, monkeypatch, tmp_path):
    estimated = report("inspect", *DIGITS_IN_C, "--estimate")
    compiler = os.path.realpath(shutil.which("arm-none-eabi-g++"))
    monkeypatch.setenv("PATH", str(tmp_path))
    told = report("inspect", *DIGITS_IN_C)
    assert "gcc-arm-none-eabi" in told.pop("why_estimated") and told == estimated
    assert "cannot find" in etch("inspect", *DIGITS_IN_C, "--compiler=absent", status=1).stderr

    told = report("inspect", *DIGITS_IN_C, "--compiler", compiler)
    assert told["measured"] == ["code"] and "qemu-system-arm" in told["why_estimated"]
    assert told["estimated_stack_bytes"] == estimated["estimated_stack_bytes"]


def test_compile_runs_no_compiler_unless_a_budget_is_close(measuring, monkeypatch, tmp_path):
    stand_in = tmp_path / "arm-none-eabi-g++"
    stand_in.write_text(f"#!/bin/sh\n: > '{tmp_path}/called'\nexit 1\n")
    stand_in.chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    told = report("inspect", *DIGITS_IN_C, "--estimate")
    close = told["weight_bytes"] + told["estimated_code_bytes"]
    for budgets in ([], ["--max-ram=1M", "--max-flash=1M"], [f"--max-flash={close}"]):
        assert not (tmp_path / "called").exists()
        etch("compile", *DIGITS_IN_C, *budgets, "-o", tmp_path / "out")
    assert (tmp_path / "called").exists()


@needs_cortex_m
def test_a_run_does_not_vouch_for_a_branch_that_it_skips(measuring, tmp_path):
    model = model_from(
        """g (float[4] x, bool c) => (float[4] y) {
          y = If(c) <then_branch = a () => (float[4] e) { e = Exp(x) },
                     else_branch = b () => (float[4] n) { n = Neg(x) }>
        }"""
    )
    told = report("inspect", saved(model, tmp_path), *DIGITS_IN_C[1:])
    assert told["measured"] == ["code"] and "branch" in told["why_estimated"]


@needs_cortex_m
def test_the_stack_allows_for_the_sine_of_a_huge_angle(measuring, tmp_path):
    model = model_from("g (double[4] x) => (double[4] y) { y = Sin(x) }")
    words = [saved(model, tmp_path), *DIGITS_IN_C[1:]]
    np.save(tmp_path / "x.npy", np.full(4, 1e30))
    deepest = report("bench", *words, tmp_path / "x.npy")["stack_bytes"]
    assert report("bench", *words)["stack_bytes"] < deepest / 2
    assert deepest < report("inspect", *words)["estimated_stack_bytes"]
