"""Layers with few channels, and those at a model's ends, have desktop kernels of their own."""

import numpy as np
import pytest
from support import check, etch, model_from, noise, saved


def layers():
    return model_from(
        """g (float[1,2,N] sound, float[1,6,19,37] image, uint8[1,20,15,17] bytes)
        => (float[] filtered, float[] grouped, float[] larger, float[] means, float[] peaks,
            float[] scaled, uint8[] wide, uint8[] few) {
        filtered = Conv<group=2, pads=[63,5]>(sound, taps)
        grouped = Conv<group=3, strides=[2,2], dilations=[1,3], pads=[1,0,2,3]>(image, thirds)
        larger = ConvTranspose<strides=[2,2], pads=[1,1,1,1]>(image, spread)
        means = AveragePool<kernel_shape=[3,4], strides=[1,2], pads=[1,2,1,1]>(image)
        peaks = MaxPool<kernel_shape=[2,3], strides=[2,3], dilations=[2,1]>(image)
        scaled = Conv<group=6>(image, gains)
        wide = QLinearConv(bytes, one, zero, sums, one, none, one, zero)
        few = QLinearConv(wide, one, zero, picks, one, none, one, zero) }""",
        taps=noise(2, 1, 64),
        thirds=noise(9, 2, 3, 2),
        spread=noise(6, 2, 4, 4),
        gains=noise(6, 1, 1, 1),
        sums=np.eye(21, 20, dtype=np.int8)[::-1].reshape(21, 20, 1, 1),
        picks=np.eye(5, 21, 3, dtype=np.int8).reshape(5, 21, 1, 1),
        one=np.float32(1),
        zero=np.uint8(7),
        none=np.int8(0),
    )


@pytest.mark.parametrize("options", [["--threads=2"], ["--schedule=chained"]], ids=" ".join)
def test_results_match_the_reference(options, tmp_path):
    inputs = {
        "sound": noise(1, 2, 4500),
        "image": noise(1, 6, 19, 37),
        "bytes": np.random.default_rng(0).integers(0, 256, (1, 20, 15, 17), np.uint8),
    }
    check(layers(), tmp_path, inputs, "--max=N=9000", "--flag=-O1", *options)


@pytest.mark.parametrize("target, count", [("host", 3), ("cortex-m55", 0)])
def test_only_a_desktop_takes_the_planar_product(target, count, tmp_path):
    options = ["--max=N=9000", "--graph=rewrite", "--target", target]
    graph = etch("inspect", saved(layers(), tmp_path), *options).stdout
    assert graph.replace("panels of 16", "").count("panels of 1") == count
