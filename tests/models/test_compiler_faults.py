"""Faults of the cores' compilers that would give wrong results, and that etch works around."""

import numpy as np
import pytest
from support import CLANG, HEXAGON, check, model_from, needs_cortex_m


@needs_cortex_m
@CLANG
def test_a_strided_loop_keeps_its_stride_on_helium(tmp_path):
    model = model_from(
        "g (int32[2000] x) => (int32[] y) { t = Slice(x, first, end, axis, step)  y = Add(t, t) }",
        first=np.int64([4]),
        end=np.int64([2000]),
        axis=np.int64([0]),
        step=np.int64([5]),
    )
    # As in a build that knows nothing of the flag.
    options = ["--target=cortex-m55", "--language=c", "--flag=-mllvm=-enable-arm-maskedgatscat"]
    check(model, tmp_path, {"x": np.arange(2000, dtype=np.int32)}, *options)


@needs_cortex_m
@CLANG
@pytest.mark.parametrize("language", ["c", "c++"])
def test_nan_is_not_less_than_zero_on_helium(language, tmp_path):
    body = """g (float[64] x) => (bool[] missing, bool[] negative, float[] raised) {
        missing = IsNaN(x)  negative = Less(x, zero)  raised = Max(x, zero) }"""
    x = np.resize(np.float32([np.nan, 0.5, -1.5]), 64)
    options = ["--target=cortex-m55", f"--language={language}"]
    check(model_from(body, zero=np.float32(0)), tmp_path, {"x": x}, *options)


@pytest.mark.parametrize("target", [pytest.param("hexagon", marks=HEXAGON)])
def test_a_product_wraps_before_it_is_shifted(target, tmp_path):
    body = """g (uint32[256] a, uint32[256] b, int32[256] c, int32[256] d)
        => (uint32[] y, int32[] z) {
        p = Mul(a, b)  y = BitShift<direction="RIGHT">(p, by)  q = Mul(c, d)  z = Div(q, power) }"""
    model = model_from(body, by=np.uint32(15), power=np.int32(1 << 15))
    numbers = np.random.default_rng(0).integers(0, 2**32, (4, 256), np.uint32)
    feed = dict(zip("abcd", [*numbers[:2], *numbers[2:].view(np.int32)], strict=True))
    check(model, tmp_path, feed, f"--target={target}")
