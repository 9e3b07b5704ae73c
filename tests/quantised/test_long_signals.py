"""Layers in one dimension take their input a segment at a time, in every number type."""

import numpy as np
import pytest
from quantised_models import Model, steps_between
from support import HEXAGON, needs_cortex_m, run


def model_of_segments():
    m = Model()
    for dtype, scale in ((np.int8, 0.03), (np.int16, 0.03 / 256)):
        x = m.input(m.bytes((2, 6, 211), dtype), (scale, dtype(-5)))

        def layer(stored, shape, dtype=dtype, scale=scale, **attributes):
            return m.quantise(m.conv(stored, m.bytes(shape), **attributes), scale, dtype(3))

        # The first makes its channels innermost, so that the next two can work in place.
        first = layer(x, (8, 6, 2), pads=[1, 0])
        depthwise = layer(first, (8, 1, 7), group=8, pads=[3, 3])
        m.outputs += [
            layer(layer(depthwise, (8, 8, 3), pads=[2, 0]), (19, 8, 1)),
            layer(x, (5, 6, 3), pads=[70, 9], strides=[2], dilations=[5]),
            layer(x, (6, 1, 2), group=6, strides=[3]),
        ]
    return m


@needs_cortex_m
@pytest.mark.parametrize(
    "options",
    [
        ["--target=host", "--threads=2"],
        ["--target=cortex-m4", "--schedule=fastest"],
        pytest.param(["--target=hexagon"], marks=HEXAGON),
    ],
)
def test_segments_join_up(options, tmp_path):
    m = model_of_segments()
    results = run(m.proto(), tmp_path, m.feed, *options)
    for got, wanted in zip(results, m.expected(), strict=True):
        # A value beside a half may round the other way, and then moves a few after it.
        steps = np.abs(steps_between(got, wanted))
        assert steps.max() <= 1
        assert np.count_nonzero(steps) <= steps.size // 20
