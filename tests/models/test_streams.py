"""--stream: a chunk at a time gives what the whole sequence does."""

import json
import subprocess

import numpy as np
import pytest
from onnx.reference import ReferenceEvaluator
from support import (
    assert_outputs,
    check,
    etch,
    inspect,
    model_from,
    needs_cortex_m,
    noise,
    refusal,
    run,
    saved,
)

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


@pytest.mark.parametrize("language, source", [("c++", "net.cpp"), ("c", "net.c")])
def test_an_audio_host_works_in_place_in_blocks_of_any_length(tmp_path, language, source):
    model = look_ahead("t")
    options = [
        "--name=net",
        "--target=portable",
        STREAM[0],
        "--max-chunk=8",
        f"--language={language}",
    ]
    etch("compile", saved(model, tmp_path), "-o", tmp_path, *options)
    (tmp_path / "main.c").write_text(HOST)
    strict = ["-Wall", "-Wextra", "-Wpedantic", "-Werror", "-I."]
    subprocess.run(["gcc", *strict, "-c", "main.c"], cwd=tmp_path, check=True)
    subprocess.run(["g++", "-std=c++17", *strict, "main.o", source], cwd=tmp_path, check=True)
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


def integers(**values):
    return {name: np.array(value, ndmin=1) for name, value in values.items()}


@pytest.mark.parametrize("length", [60, "t"])
def test_crops_of_any_size(tmp_path, length):
    model = model_from(
        f"""g (float[1,2,{length}] x) => (float[] late, float[] last, float[] cut, float[] early) {{
        a = Conv<pads=[2,0]>(x, w)  late = Slice(a, far, end, two)  last = Slice(a, back, end, two)
        cut = Pad(a, crops)  early = Slice(a, start, short, two) }}""",
        w=noise(2, 2, 3),
        **integers(far=32, back=-5, end=2**62, two=2, start=0, short=-17),
        crops=np.array([0, 0, -40, 0, 0, -3]),
    )
    inputs = {"x": noise(1, 2, 60)}
    whole = model_from(
        "g (float[1,2,60] x) => (float[] a) { a = Conv<pads=[2,0]>(x, w) }", w=noise(2, 2, 3)
    )
    [a] = ReferenceEvaluator(whole).run(None, inputs)
    wanted = [a[..., 32:], a[..., -5:], a[..., 40:-3], a[..., :-17]]
    assert_outputs(model, run(model, tmp_path, inputs, *STREAM, "--language=c"), wanted)


OPEN_LENGTHS = {
    "a long delay": "y = Pad(x, delay)",
    "padding to a multiple": """n = Shape<start=2>(x)  less = Neg(n)  extra = Mod(less, four)
        pads = Concat<axis=0>(zeros, extra)  p = Pad(x, pads)  y = Conv<strides=[4]>(p, w)""",
}


@pytest.mark.parametrize("nodes", OPEN_LENGTHS.values(), ids=OPEN_LENGTHS)
def test_an_open_length_is_compiled_once_for_every_length(tmp_path, nodes):
    model = model_from(
        f"g (float[1,1,t] x) => (float[] y) {{ {nodes} }}",
        w=noise(2, 1, 4),
        **integers(four=4, zeros=[0] * 5, delay=[0, 0, 15355, 0, 0, 0]),
    )
    for length in (5, 8, 31):
        check(model, tmp_path, {"x": noise(1, 1, length)}, *STREAM, "--language=c")


@pytest.mark.parametrize(
    "nodes",
    [
        '[needy] y = Conv<strides=[2], auto_pad="SAME_UPPER">(x, w)',
        "n = Shape<start=2>(x)  real = Cast<to=1>(n)  [needy] y = Div(x, real)",
    ],
)
def test_what_depends_on_an_open_length_is_refused(tmp_path, nodes):
    model = model_from(f"g (float[1,1,t] x) => (float[] y) {{ {nodes} }}", w=noise(2, 1, 4))
    message = refusal(model, tmp_path, STREAM[0])
    assert 'node "needy"' in message and "--dim t=N" in message


def dilated_stack(length=256):
    """Wide enough that halving its blocks costs far less than the 5% that `balanced` allows."""
    weights = {f"w{at}": noise(32, 32, 2, seed=at) / 8 for at in range(4)}
    layers = " ".join(
        f"""c{at} = Conv<dilations=[{2**at}], pads=[{2**at},0]>(h{at}, w{at})
        h{at + 1} = Tanh(c{at})"""
        for at in range(4)
    )
    return model_from(
        f"""g (float[1,1,{length}] x) => (float[] y) {{
        h0 = Conv(x, first)  {layers}  y = Conv(h4, last) }}""",
        first=noise(32, 1, 1),
        last=noise(1, 32, 1),
        **weights,
    )


def test_schedules_and_budgets_divide_a_chunk_into_blocks(tmp_path):
    def ram(*options):
        report = inspect(dilated_stack(), tmp_path, "--target=cortex-m4", *options)
        return report["arena_bytes"] + report["state_bytes"]

    chunk = [STREAM[0], "--chunk=256"]
    fastest, balanced, smallest = (
        ram(*chunk, f"--schedule={name}") for name in ("fastest", "balanced", "smallest")
    )
    assert smallest < balanced < fastest < ram("--schedule=fastest")
    assert ram(*chunk, "--schedule=fastest", f"--max-ram={fastest}") < fastest
    inputs = {"x": noise(1, 1, 700)}
    wanted = ReferenceEvaluator(dilated_stack(700)).run(None, inputs)
    options = [*STREAM, "--chunk=256", "--target=portable", "--yield"]
    assert_outputs(dilated_stack(), run(dilated_stack(), tmp_path, inputs, *options), wanted)


@needs_cortex_m
def test_bench_streams_the_file_that_it_is_given(tmp_path):
    model = model_from("g (int64[1,8] x) => (float[] y) { y = Gather(table, x) }", table=noise(5))
    words = ["bench", saved(model, tmp_path), tmp_path / "x.npy", "--stream=x=1", "--json"]
    words += ["--target=cortex-m4", "--language=c"]
    np.save(tmp_path / "x.npy", np.full((1, 8), 4))
    assert json.loads(etch(*words).stdout)["instructions"] > 0
    np.save(tmp_path / "x.npy", np.full((1, 8), 5))
    assert "index" in etch(*words, status=1).stderr
