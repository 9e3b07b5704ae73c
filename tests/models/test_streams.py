"""--stream: a chunk at a time gives what the whole sequence does."""

import subprocess

import numpy as np
import pytest
from onnx.reference import ReferenceEvaluator
from support import assert_outputs, check, etch, inspect, model_from, noise, refusal, run, saved

STREAM = ["--stream=x=2", "--flag=-O0"]


def look_ahead(length):
    """Down by 2, a residual branch that looks ahead, and up again."""
    return model_from(
        f"""g (float[1,2,{length}] x) => (float[] y) {{
        a = Conv<strides=[2], pads=[1,2]>(x, down)  b = Conv<dilations=[2], pads=[2,2]>(a, same)
        c = Add(a, b)  d = Tanh(c)  y = ConvTranspose<strides=[2], pads=[1,1]>(d, up) }}""",
        down=noise(3, 2, 4),
        same=noise(3, 3, 3),
        up=noise(3, 2, 4, seed=1),
    )


@pytest.mark.parametrize("length, options", [(301, []), (7, ["--chunk=10"])])
def test_a_sequence_of_another_length_than_the_files(tmp_path, length, options):
    inputs = {"x": noise(1, 2, length)}
    wanted = ReferenceEvaluator(look_ahead(length)).run(None, inputs)
    assert_outputs(look_ahead(20), run(look_ahead(20), tmp_path, inputs, *STREAM, *options), wanted)


def test_a_spectrogram_and_an_embedding_stream(tmp_path):
    model = model_from(
        """g (float[1,64,1] x, int64[1,64] t) => (float[] y, float[] z) {
        y = STFT(x, hop, window)  e = Gather(table, t)  z = CumSum(e, one) }""",
        hop=np.int64(4),
        window=noise(16),
        table=noise(5, 3),
        one=np.int64(1),
    )
    inputs = {"x": noise(1, 64, 1), "t": np.arange(64).reshape(1, 64) % 5}
    check(model, tmp_path, inputs, "--stream=x=1", "--stream=t=-1", "--flag=-O0")


def test_a_head_takes_the_latest_steps_of_the_whole_stream(tmp_path):
    weights = {"w": noise(3, 2, 3), "dense": noise(30, 4)}
    layers = "a = Conv<pads=[1,1]>(x, w)"
    head = "f = Flatten(a)  y = MatMul(f, dense)  z = GlobalMaxPool(a)"
    model = model_from(
        f"g (float[1,2,10] x) => (float[] y, float[] z) {{ {layers} {head} }}", **weights
    )
    body = model_from(f"g (float[1,2,n] x) => (float[] a) {{ {layers} }}", **weights)
    inputs = {"x": noise(1, 2, 95)}
    latest = ReferenceEvaluator(body).run(None, inputs)[0][..., -10:]
    wanted = [latest.reshape(1, 30) @ weights["dense"], latest.max(2, keepdims=True)]
    assert_outputs(model, run(model, tmp_path, inputs, *STREAM, "--chunk=4"), wanted)
    assert (
        "differ from those of a sliding window"
        in etch("inspect", tmp_path / "model.onnx", STREAM[0]).stderr
    )


@pytest.mark.parametrize(
    "nodes, reason",
    [
        ("[late] m = ReduceMean(x, two)  y = Sub(x, m)", "its result feeds every step"),
        ("[late] y = Softmax(x)", "normalises over all of time"),
        ("[late] y = Add(x, positions)", "varies in time"),
        (
            "t = Transpose<perm=[2,0,1]>(x) "
            '[late] y = RNN<hidden_size=2, direction="reverse">(t, w, w)',
            "backward in time",
        ),
    ],
)
def test_what_cannot_stream_is_refused_by_name(tmp_path, nodes, reason):
    weights = {"two": np.array([2]), "positions": noise(12), "w": noise(1, 2, 2)}
    model = model_from(f"g (float[1,2,12] x) => (float[] y) {{ {nodes} }}", **weights)
    message = refusal(model, tmp_path, STREAM[0])
    assert 'node "late"' in message and reason in message


def test_chunks_and_open_lengths(tmp_path):
    assert inspect(look_ahead("t"), tmp_path, STREAM[0])["chunk"] == 2
    assert "need a multiple of 2" in refusal(look_ahead(20), tmp_path, STREAM[0], "--chunk=3")
    assert "no such axis" in refusal(look_ahead(20), tmp_path, "--stream=x=3")
    pooled = model_from("g (float[1,2,t] x) => (float[] y) { y = GlobalAveragePool(x) }")
    assert "--dim t=N" in refusal(pooled, tmp_path, STREAM[0])


HOST = r"""
#include <stdio.h>
#include <string.h>
#include "net.h"

static unsigned char arena[NET_ARENA_BYTES] NET_ARENA_ATTRIBUTES;
static net_state memory, before;

static void show(const float* block, int steps) {
  for (int step = 0; step < steps; ++step) printf("%.9g %.9g\n", block[step], block[steps + step]);
}

int main(void) {
  float block[2 * NET_MAX_CHUNK];
  int time = 0;
  for (int steps = 0; steps <= NET_MAX_CHUNK; time += steps, steps += NET_CHUNK) {
    for (int at = 0; at < 2 * steps; ++at)
      block[at] = (float)((time + at % steps) % 7 - at / steps);
    if (net_run_steps(arena, &memory, steps, block, block).code != 0) return 1;
    show(block, steps);
  }
  if (net_run_steps(arena, &memory, 3, block, block).code != 2) return 2;
  if (net_run_steps(arena, &memory, 2, block, block + 1).code != 4) return 3;
  for (int call = 0; call < NET_FLUSH_CALLS; ++call) {
    if (net_flush(arena, &memory, 0, block, block).code != 0) return 4;
    show(block, NET_CHUNK);
  }
  before = memory;
  if (net_run(arena, &memory, block, block).code != 4) return 5;
  printf("%d %d\n", NET_Y_DELAY, time);
  return memcmp(&before, &memory, sizeof memory);
}
"""


def test_an_audio_host_works_in_place_in_blocks_of_any_length(tmp_path):
    model = look_ahead("t")
    options = ["--name=net", "--target=portable", STREAM[0], "--max-chunk=8"]
    etch("compile", saved(model, tmp_path), "-o", tmp_path, *options)
    (tmp_path / "main.c").write_text(HOST)
    strict = ["-Wall", "-Wextra", "-Wpedantic", "-Werror", "-I."]
    subprocess.run(["gcc", *strict, "-c", "main.c"], cwd=tmp_path, check=True)
    subprocess.run(["g++", "-std=c++17", *strict, "main.o", "net.cpp"], cwd=tmp_path, check=True)
    printed = subprocess.run(tmp_path / "a.out", capture_output=True, text=True, check=True).stdout
    *steps, (delay, length) = np.loadtxt(printed.splitlines(), np.float32)
    x = (np.arange(length) % 7 - np.arange(2)[:, None]).astype(np.float32)[None]
    [wanted] = ReferenceEvaluator(model).run(None, {"x": x})
    got = np.array(steps).T[None]
    assert delay > 0 and not got[..., : int(delay)].any()
    assert_outputs(model, [got[..., int(delay) : int(delay + length)]], [wanted])


def test_a_stream_along_the_width_starts_with_each_layers_own_padding(tmp_path):
    model = model_from(
        """g (float[1,1,2,12] x) => (float[] peaks, int8[] sums) {
        peaks = MaxPool<kernel_shape=[2,3], pads=[0,2,0,0]>(x)
        bytes = QuantizeLinear(x, one, zero)
        sums = QLinearConv<pads=[0,2,0,0]>(bytes, one, zero, w, one, none, one, none) }""",
        one=np.float32(1),
        zero=np.int8(40),
        none=np.int8(0),
        w=np.ones((1, 1, 2, 3), np.int8),
    )
    x = -np.arange(1, 25, dtype=np.float32).reshape(1, 1, 2, 12)
    peaks, sums = run(model, tmp_path, {"x": x}, "--stream=x=3", "--flag=-O0", "--target=portable")
    assert peaks.ravel().tolist() == [-1, -1, *range(-1, -11, -1)]
    assert np.array_equal(sums.ravel(), np.convolve(x.sum((0, 1, 2)), np.ones(3))[:12])
