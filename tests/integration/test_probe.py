"""compile --probe with each kind of model, the example's firmware, and port= in Python."""

import json
import os
import subprocess
from contextlib import closing

import etch as package
import numpy as np
import pytest
from boards import EXAMPLE, WARNINGS, Line, start_process, start_qemu
from guides import Guide
from support import (
    ETCH,
    ROOT,
    assert_same,
    check,
    etch,
    model_from,
    needs_cortex_m,
    noise,
    saved,
)

os.environ["ETCH_COMMAND"] = str(ETCH)
DIGITS = ROOT / "examples/quantised/digits_int8.onnx"
CONV = "g (float[1,2,12,6] x) => (float[] y) { c = Conv(x, w)  r = Relu(c)  y = Conv(r, w) }"
# A board that is a process. Every other read finds no byte, so the probe keeps returning.
MAIN = """#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include "net.h"
static int read_byte(void) {
  static int calls;
  int byte;
  if (++calls %% 2 == 0) return -1;
  fflush(stdout);
  if ((byte = getchar()) == EOF) exit(0);
  return byte;
}
static void write_byte(uint8_t byte) { putchar(byte); }
static uint32_t read_cycles(void) { return %s; }
%s
int main(void) {
  for (;;) net_probe(%s, read_byte, write_byte, read_cycles);
}
"""
ARENA = "static unsigned char arena[NET_ARENA_BYTES] NET_ARENA_ATTRIBUTES;"


def served(model, folder, *options, storage=ARENA, memory="arena", clock="(uint32_t)clock()"):
    out = folder / "firmware"
    etch("compile", saved(model, folder), "-o", out, "--name=net", "--probe", *options)
    (out / "main.c").write_text(MAIN % (clock, storage, memory))
    sources = [*out.glob("*.c"), *out.glob("*.cpp"), *out.glob("*.S")]
    standard = ["-std=c99"] if "--language=c" in options else []
    command = ["gcc", *standard, *WARNINGS, "-I.", *sources, "-lm", "-o", "program"]
    subprocess.run(command, cwd=out, check=True)
    return closing(Line(*start_process([out / "program"])))


def test_rows_yields_and_regions(tmp_path):
    model = model_from(CONV, w=noise(2, 2, 3, 3))
    options = ["--by-rows=x", "--yield", "--io-in-arena", "--memory=fast=256", "--memory=slow=4K"]
    storage = """static uint64_t fast[32], slow[512];
        static const net_arenas arena = {fast, slow};"""
    with served(model, tmp_path, "--language=c", *options, storage=storage) as line:
        check(model, tmp_path, {"x": noise(1, 2, 12, 6)}, *options, "--port", line.port)


def test_a_stream(tmp_path):
    text = "g (float[1,2,t] x) => (float[] y) { y = Conv<pads=[1,1]>(x, w) }"
    model = model_from(text, w=noise(3, 2, 3))
    options = ["--stream=x=2", "--chunk=4"]
    with served(model, tmp_path, "--language=c", *options) as line:
        for steps in (23, 8):
            check(model, tmp_path, {"x": noise(1, 2, steps)}, *options, "--port", line.port)


def test_sizes_that_vary_and_a_file_of_weights(tmp_path):
    text = """g (float[n,4] x, int64[2] at) => (float[] y, float[] z) {
        y = MatMul(x, w)  z = Gather(x, at) }"""
    model = model_from(text, w=noise(4, 3))
    options = ["--target=portable", "--max=n=90", "--weights-at-run-time"]
    storage = f"""{ARENA}
        __asm__(".section .rodata\\n.balign 128\\nweights: .incbin \\"net.weights\\"\\n.text");
        extern const char weights[];"""
    with served(model, tmp_path, *options, storage=storage, memory="arena, weights") as line:
        options += ["--port", line.port]
        for rows in (90, 3):
            check(model, tmp_path, {"x": noise(rows, 4), "at": np.array([2, 0])}, *options)
        np.savez(tmp_path / "bad.npz", x=noise(2, 4), at=np.array([2, 0]))
        words = [tmp_path / "bad.npz", "-o", tmp_path / "bad", *options]
        assert "out of range" in etch("run", saved(model, tmp_path), *words, status=1).stderr
        retrained = saved(model_from(text, w=noise(4, 3, seed=1)), tmp_path)
        assert "another file of weights" in etch("run", retrained, *words, status=1).stderr


@pytest.mark.filterwarnings("ignore:the call used all of the stack")
def test_python(tmp_path):
    text = """g (float[300] x, float[300] sum) => (float[] y, float[300] next) {
        next = Add(x, sum)  y = Neg(next) }"""
    x = noise(300)
    with served(model_from(text), tmp_path, "--language=c", "--state=sum=next") as line:
        options = {"port": line.port, "state": {"sum": "next"}}
        with package.compile(tmp_path / "model.onnx", **options) as model:
            for calls in (1, 2):
                assert_same(model.run({"x": x})[0], -calls * x)
            with pytest.raises(package.Error, match="is busy"):
                package.compile(tmp_path / "model.onnx", **options)
            assert "measured_cycles" in model.bench()
            with pytest.raises(package.Error, match=r"state is lost: call reset\(\)"):
                model.run({"x": x})
            model.reset()
            assert_same(model.run({"x": x})[0], -x)
        with pytest.raises(package.Error, match="holds another model"):
            package.compile(tmp_path / "model.onnx", port=line.port)


def test_what_cannot_work_is_named(tmp_path):
    model = model_from("g (float[2] x) => (float[] y) { y = Neg(x) }")
    with served(model, tmp_path, "--language=c", clock="7") as line:
        words = [tmp_path / "model.onnx", "--port"]
        assert "counter does not count" in etch("bench", *words, line.port, status=1).stderr
        layers = ["--layers", "--data=."]
        assert "--outputs" in etch("verify", *words, line.port, *layers, status=2).stderr
    assert "cannot open the port" in etch("bench", *words, tmp_path / "none", status=1).stderr
    assert "not a serial port" in etch("bench", *words, words[0], status=1).stderr


def test_with_no_probe_there_is_none_of_it(tmp_path):
    etch("compile", DIGITS, "-o", tmp_path, "--name=net", "--target=cortex-m4")
    assert not [each for each in tmp_path.glob("net*") if b"probe" in each.read_bytes()]


@needs_cortex_m
def test_the_example_and_its_guide(tmp_path):
    assert len((EXAMPLE / "stm32f4.c").read_text().splitlines()) < 30
    guide = Guide("guide-board.md", "board", tmp_path)
    guide.follow()
    image = np.random.default_rng(0).integers(-128, 128, (1, 1, 8, 8), np.int8)
    np.save(tmp_path / "image.npy", image)
    words = ["run", DIGITS, tmp_path / "image.npy", "-o"]
    etch(*words, tmp_path / "host", "--language=c")
    with closing(Line(*start_qemu(guide.folder / "build/mps2.elf"))) as line:
        guide.follow(line.port)
        etch(*words, tmp_path / "board", "--port", line.port)
        report = json.loads(etch("bench", DIGITS, "--port", line.port, "--json").stdout)
    assert_same(*(np.load(tmp_path / each / "output_0.npy") for each in ("board", "host")))
    # There the counter goes up by 3.2 for each instruction.
    for each in (report, *report["layers"]):
        assert each["measured_cycles"] / 3.2 == pytest.approx(each["instructions"], 0.02, 80)
    emulated = json.loads(etch("bench", DIGITS, "--target=cortex-m4", "--json").stdout)
    assert report["stack_bytes"] == pytest.approx(emulated["stack_bytes"], abs=64)
