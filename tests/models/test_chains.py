"""Chains of layers that run row by row, and the functions of the caller's that go with them."""

import subprocess

import numpy as np
from onnx.reference import ReferenceEvaluator
from support import (
    UNDER_ASAN,
    assert_same,
    check,
    etch,
    inspect,
    model_from,
    noise,
    refusal,
    run,
    saved,
)

M4 = ["--target=cortex-m4", "--reuse-inputs"]


def network(height=41):
    return model_from(
        f"""g (float[1,3,{height},12] x) => (float[] y) {{
        a = Conv<pads=[1,1,1,1]>(x, first)  b = Relu(a)
        c = Conv<dilations=[2,1], pads=[2,1,2,1], group=16>(b, depthwise)  d = Add(b, c)
        e = MaxPool<kernel_shape=[3,3], strides=[2,2]>(d)  y = Conv(e, last) }}""",
        first=noise(16, 3, 3, 3),
        depthwise=noise(16, 1, 3, 3),
        last=noise(2, 16, 1, 1),
    )


def test_a_bounded_height_runs_in_a_chain(tmp_path):
    options = ["--max=h=64", "--schedule=smallest"]
    assert inspect(network("h"), tmp_path, *options)["chains"]
    check(network("h"), tmp_path, {"x": noise(1, 3, 22, 12)}, *options, *UNDER_ASAN)


def test_rows_that_are_fewest_at_the_highest_size_are_not_overwritten(tmp_path):
    model = model_from(
        """g (float[2,3,9,4] x, int64[1] first, float[2,3,9,4] z) => (float[] y, float[] u) {
        part = Slice(x, first, end, axis)  s = Softmax<axis=2>(part)
        t = Sin(s)  y = Conv(t, w)  e = Conv(z, w)  u = Softmax<axis=2>(e) }""",
        end=np.int64([9]),
        axis=np.int64([2]),
        w=noise(3, 3, 1, 1),
    )
    inputs = {"x": noise(2, 3, 9, 4), "first": np.int64([1]), "z": noise(2, 3, 9, 4, seed=1)}
    check(model, tmp_path, inputs, "--schedule=chained", "--target=portable", "--flag=-O0")


def test_a_window_over_nothing_but_padding_is_left_out_of_chains(tmp_path):
    model = model_from(
        """g (float[1,1,0,4] x) => (float[] y) {
        a = Conv<pads=[5,0,6,0]>(x, w, bias)  b = Conv(a, w)  y = Conv(b, w) }""",
        w=np.ones((1, 1, 3, 1), np.float32),
        bias=np.float32([2]),
    )
    x = np.zeros((1, 1, 0, 4), np.float32)
    [y] = run(model, tmp_path, {"x": x}, "--schedule=chained", "--target=portable", "--flag=-O0")
    np.testing.assert_array_equal(y, np.full((1, 1, 5, 4), 18))


def test_attention_runs_in_blocks_of_queries(tmp_path):
    model = model_from("""g (float[2,300,8] q, float[2,8,300] k, float[2,300,8] v) => (float[] y) {
        scores = MatMul(q, k)  shares = Softmax(scores)  y = MatMul(shares, v) }""")
    inputs = {"q": noise(2, 300, 8), "k": noise(2, 8, 300), "v": noise(2, 300, 8, seed=1)}
    check(model, tmp_path, inputs, "--max-ram=300K", "--flag=-O0")


def test_bytes_that_only_their_reader_scales_run_in_a_chain(tmp_path):
    model = model_from(
        """g (uint8[1,2,9,4] x) => (float[] y) {
        real = DequantizeLinear(x, s, z)  r = Sin(real)  y = MaxPool<kernel_shape=[3,3]>(r) }""",
        opset=19,
        s=np.float32(0.02),
        z=np.uint8(138),
    )
    x = np.arange(72, dtype=np.uint8).reshape(1, 2, 9, 4) * 3
    check(model, tmp_path, {"x": x}, "--schedule=chained", "--flag=-O0")


def test_a_budget_that_cannot_be_met_gives_the_least_that_can(tmp_path):
    least = inspect(network(), tmp_path, *M4, "--schedule=smallest")["ram_bytes"]
    assert least < inspect(network(), tmp_path, *M4, "--schedule=fastest")["ram_bytes"] / 2
    assert f"needs {least:,} bytes" in refusal(network(), tmp_path, *M4, "--max-ram=1K")


def test_regions_take_what_fits_and_flash_takes_the_busiest_weights(tmp_path):
    regions = ["--target=portable", "--memory=tcm=3K", "--memory=sram=12K"]
    used = inspect(network(), tmp_path, *regions)["regions"]
    assert 0 < used["tcm"] <= 3072 and 0 < used["sram"] <= 12288
    check(network(), tmp_path, {"x": noise(1, 3, 41, 12)}, *regions, *UNDER_ASAN)
    assert "--memory sram has 1,024" in refusal(
        network(), tmp_path, *regions[:2], "--memory=sram=1K"
    )
    etch(
        "compile", tmp_path / "model.onnx", "-o", tmp_path / "net", "--flash=.fast=1800", regions[0]
    )
    weights = (tmp_path / "net/model_weights.hpp").read_text()
    assert 0 < weights.count('section(".fast")') < weights.count("alignas")


def test_rows_are_refused_where_there_is_no_image(tmp_path):
    model = model_from("g (float[1,3,8,8] x) => (float[] y) { y = Softmax<axis=2>(x) }")
    assert "no convolution or pooling reads its rows" in refusal(model, tmp_path, "--by-rows=x")
    assert 'no input "z"' in refusal(model, tmp_path, "--by-rows=z")


def test_a_layer_that_only_scales_channels_takes_rows(tmp_path):
    model = model_from(
        "g (float[1,3,8,5] x) => (float[] y) { y = Conv<group=3>(x, w) }", w=noise(3, 1, 1, 1)
    )
    check(model, tmp_path, {"x": noise(1, 3, 8, 5)}, "--by-rows=x", "--flag=-O0")


CAMERA = r"""
#include <cstdio>
#include "net.hpp"

struct Camera {
  std::ptrdiff_t next, broken;
};
static int read_row(void* self, std::ptrdiff_t row, void* pixels) {
  Camera& camera = *static_cast<Camera*>(self);
  if (row != camera.next++ || row == camera.broken) return 1;
  for (int at = 0; at < 36; ++at)
    static_cast<float*>(pixels)[at] = static_cast<float>((row * 36 + at) % 11);
  return 0;
}
static int count_down(void* self) { return --*static_cast<int*>(self) == 0; }

static net::model network;
static float y[NET_Y_ELEMENTS];

int main() {
  Camera camera{0, 9};
  int patience = 1000;
  const auto run = [&] {
    return network.run({read_row, &camera}, {count_down, &patience}, net::y_t(y)).code;
  };
  if (run() != etch::status::cancelled || camera.next != 10) return 1;
  camera = {0, -1};
  patience = 5;
  if (run() != etch::status::cancelled || camera.next > 5) return 2;
  camera = {0, -1};
  if (run() != etch::status::ok || camera.next != NET_X_ROWS || patience > -NET_X_ROWS) return 3;
  for (const float value : y) std::printf("%.9g\n", static_cast<double>(value));
}
"""


def test_each_row_is_asked_for_once_and_either_function_can_stop_the_call(tmp_path):
    options = ["--name=net", "--target=portable", "--by-rows=x", "--yield"]
    etch("compile", saved(network(), tmp_path), "-o", tmp_path, *options)
    (tmp_path / "main.cpp").write_text(CAMERA)
    flags = ["-std=c++17", "-Wall", "-Wextra", "-Wpedantic", "-Werror", "-I."]
    subprocess.run(["g++", *flags, "main.cpp", "net.cpp"], cwd=tmp_path, check=True)
    printed = subprocess.run(tmp_path / "a.out", capture_output=True, text=True, check=True).stdout
    x = (np.arange(41 * 36) % 11).astype(np.float32).reshape(1, 41, 12, 3).transpose(0, 3, 1, 2)
    [wanted] = ReferenceEvaluator(network()).run(None, {"x": x})
    assert_same(np.loadtxt(printed.splitlines(), np.float32).reshape(wanted.shape), wanted)


def test_a_chain_may_end_in_the_largest_of_negative_values(tmp_path):
    model = model_from(
        """g (float[1,2,12,5] x) => (float[] y) {
        a = Conv(x, w)  e = Exp(a)  n = Neg(e)  y = ReduceMax(n, axes) }""",
        w=noise(3, 2, 3, 3),
        axes=[2, 3],
    )
    options = ["--schedule=chained", "--target=portable"]
    assert inspect(model, tmp_path, *options)["chains"]
    check(model, tmp_path, {"x": noise(1, 2, 12, 5) / 9}, *options, "--flag=-O0")
