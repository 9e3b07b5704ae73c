"""compile --self-test: it passes on a sound build, and fails on one that gives other answers."""

import re
import subprocess

import numpy as np
import pytest
from boards import WARNINGS
from support import etch, model_from, noise, saved

MAIN = """#include <stdio.h>
#include "net.h"
static unsigned char arena[NET_ARENA_BYTES] NET_ARENA_ATTRIBUTES;
int main(void) {
  const etch_result first = net_self_test(arena), second = net_self_test(arena);
  printf("%d %d %s", first.code, second.code, first.where);
  return 0;
}
"""
DENSE = "g (float[1,8] x) => (float[] scores) { p = MatMul(x, w)  scores = Relu(p) }"


def compiled(model, folder, cases, *options, status=0):
    files = [folder / f"case{index}.npy" for index in range(len(cases))]
    for file, case in zip(files, cases, strict=True):
        np.save(file, case)
    words = ["-o", folder / "out", "--name=net", *options, "--self-test", *files]
    return etch("compile", model, *words, status=status).stderr


def outcome(folder):
    out = folder / "out"
    (out / "main.c").write_text(MAIN)
    sources = [*out.glob("*.c"), *out.glob("*.cpp")]
    subprocess.run(["gcc", *WARNINGS, "-I.", *sources, "-lm", "-o", "test"], cwd=out, check=True)
    return subprocess.run(out / "test", capture_output=True, text=True, check=True).stdout


@pytest.mark.parametrize(
    "factor, said", [(1.00001, "0 0 "), (1.02, "4 4 scores"), (np.nan, "4 4 scores")]
)
def test_floats_may_differ_a_little(tmp_path, factor, said):
    w = np.abs(noise(8, 5)) * np.float32([1, -1, 1, 1, 1])
    # Only the second case reads the first row of weights.
    cases = [np.float32([[0, 1, 1, 1, 1, 1, 1, 1]]), np.float32([[1, 0, 0, 0, 0, 0, 0, 0]])]
    compiled(saved(model_from(DENSE, w=w), tmp_path), tmp_path, cases, "--language=c")
    w[0] *= factor
    other = saved(model_from(DENSE, w=w), tmp_path)
    etch("compile", other, "-o", tmp_path / "other", "--name=net", "--language=c")
    (tmp_path / "other/net_weights.h").replace(tmp_path / "out/net_weights.h")
    assert outcome(tmp_path) == said


def test_integers_have_to_be_equal(tmp_path):
    text = """g (int32[3] x, int32[3] sum) => (int32[3] y, int32[3] next) {
        next = Add(x, sum)  y = Mul(next, w) }"""
    model = saved(model_from(text, w=np.int32([5, -70001, 9])), tmp_path)
    calls = np.int32([[1, 2, 3], [4, 5, -6]])
    compiled(model, tmp_path, [calls, calls[0]], "--language=c", "--state=sum=next", "--probe")
    assert outcome(tmp_path) == "0 0 "
    weights = tmp_path / "out/net_weights.h"
    weights.write_text(re.sub("70001", "70002", weights.read_text()))
    assert outcome(tmp_path) == "4 4 y"


def test_a_stream(tmp_path):
    text = "g (float[1,2,t] x) => (float[] y) { y = Conv<pads=[1,1]>(x, w) }"
    model = saved(model_from(text, w=noise(3, 2, 3)), tmp_path)
    compiled(model, tmp_path, [noise(1, 2, 11)], "--language=c", "--stream=x=2", "--chunk=4")
    assert outcome(tmp_path) == "0 0 "


@pytest.mark.parametrize("chunk", [4, 32])
def test_a_stream_that_gives_no_number_outside_its_true_steps(tmp_path, chunk):
    text = "g (float[1,2,t] x) => (float[] y) { c = Conv<pads=[0,4]>(x, w)  y = Div(c, x) }"
    model = saved(model_from(text, w=noise(2, 2, 5)), tmp_path)
    options = ["--language=c", "--stream=x=2", f"--chunk={chunk}"]
    compiled(model, tmp_path, [noise(1, 2, 21)], *options)
    assert outcome(tmp_path) == "0 0 "
    assert "NaN" in compiled(model, tmp_path, [0 * noise(1, 2, 21)], *options, status=1)


def test_sizes_that_vary_in_cpp(tmp_path):
    model = saved(model_from("g (int8[n] x) => (int8[n] y) { y = Neg(x) }"), tmp_path)
    cases = [np.int8([1, -2]), np.int8([3, 4, 5])]
    assert "--max" in compiled(model, tmp_path, cases, "--language=c", status=1)
    compiled(model, tmp_path, cases, "--target=cortex-m4", "--max=n=4")
    assert outcome(tmp_path) == "0 0 "


def test_an_answer_that_is_no_number_is_refused(tmp_path):
    model = saved(model_from("g (float[2] x) => (float[] y) { y = Sqrt(x) }"), tmp_path)
    assert "NaN" in compiled(model, tmp_path, [np.float32([1, -1])], "--language=c", status=1)
