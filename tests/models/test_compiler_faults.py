"""Faults of the cores' compilers that would give wrong results, and that etch works around."""

import numpy as np
import pytest
from support import CLANG, HEXAGON, check, model_from, needs_cortex_m


@needs_cortex_m
@CLANG
@pytest.mark.parametrize(
    "options",
    [
        ["--language=c"],
        # As in a build that knows nothing of the flag.
        ["--language=c", "--flag=-UETCH_NO_GATHERS", "--flag=-mllvm=-enable-arm-maskedgatscat"],
    ],
)
def test_a_strided_loop_keeps_its_stride_on_helium(options, tmp_path):
    model = model_from(
        "g (int32[2000] x) => (int32[] y) { t = Slice(x, first, end, axis, step)  y = Add(t, t) }",
        first=np.int64([4]),
        end=np.int64([2000]),
        axis=np.int64([0]),
        step=np.int64([5]),
    )
    check(model, tmp_path, {"x": np.arange(2000, dtype=np.int32)}, "--target=cortex-m55", *options)


@pytest.mark.parametrize("target", [pytest.param("hexagon", marks=HEXAGON)])
def test_a_product_wraps_before_it_is_shifted(target, tmp_path):
    body = """g (uint32[256] a, uint32[256] b, int32[256] c, int32[256] d)
        => (uint32[] y, int32[] z) {
        p = Mul(a, b)  y = BitShift<direction="RIGHT">(p, by)  q = Mul(c, d)  z = Div(q, power) }"""
    model = model_from(body, by=np.uint32(15), power=np.int32(1 << 15))
    numbers = np.random.default_rng(0).integers(0, 2**32, (4, 256), np.uint32)
    feed = dict(zip("abcd", [*numbers[:2], *numbers[2:].view(np.int32)], strict=True))
    check(model, tmp_path, feed, f"--target={target}")
