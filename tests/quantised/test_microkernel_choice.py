"""The importer's choice among a core's int8 kernels changes the time, and never the results."""

import re

import numpy as np
import pytest
from quantised_models import Model, steps_between
from support import etch, needs_cortex_m, run, saved

M4 = "--target=cortex-m4"
SAME = {"pads": [1, 1, 1, 1]}


def symmetric(m, shape):
    return np.maximum(m.bytes(shape), -127)


def packings(model, folder, *options):
    out = folder / "source"
    etch("compile", saved(model.proto(), folder), "-o", out, "--name=net", *options)
    code = "".join("".join(path.read_text() for path in sorted(out.glob("net*pp"))).split())
    return re.findall(r"simd::(\w+)_packing(?:,etch::quantised::encoding::(\w+))?", code)


def assert_same_bits(m, folder, *options):
    wanted = run(m.proto(), folder, m.feed, "--target=portable", "--flag=-O0")
    for got, plain in zip(run(m.proto(), folder, m.feed, *options), wanted, strict=True):
        assert np.unique(plain).size > 1
        assert np.array_equal(got, plain)
    return wanted


@needs_cortex_m
def test_filters_are_paired_only_where_that_is_exact(tmp_path):
    m = Model()
    x = m.input(m.bytes((1, 24, 5, 3)), (0.03, np.int8(-5)))
    ordinary = symmetric(m, (7, 24, 1, 1))
    # 256 * -128 - 1 does not fit in 16 bits.
    lowest = ordinary.copy()
    lowest[:2, 0, 0, 0] = [-1, -128]
    # 256 times these sums does not fit in 32 bits.
    large = np.full((2, 600, 1, 1), 127, np.int8)
    rows = np.full((1, 600, 2, 1), 127, np.int8)
    rows[0, :, 1] = -100
    deep = m.input(rows, (0.03, np.int8(0)))
    m.outputs = [
        m.quantise(m.conv(x, ordinary), 0.02, np.int8(3)),
        m.quantise(m.conv(x, lowest), 0.02, np.int8(3)),
        m.quantise(m.conv(deep, large), 1.0, np.int8(3)),
    ]
    chosen = [name for name, _ in packings(m, tmp_path, M4, "--schedule=fastest")]
    assert sorted(chosen) == ["arm_dsp", "arm_dsp", "arm_dsp_paired"]
    results = assert_same_bits(m, tmp_path, M4, "--schedule=fastest")
    for got, wanted in zip(results, m.expected(), strict=True):
        assert np.abs(steps_between(got, wanted)).max() <= 1


def two_layers():
    m = Model()
    x = m.input(m.bytes((1, 17, 13, 11)), (0.03, np.int8(-5)))
    middle = m.quantise(
        m.node("Relu", m.conv(x, m.bytes((34, 17, 3, 3)), **SAME)), 0.02, np.int8(9)
    )
    m.outputs = [m.quantise(m.conv(middle, m.bytes((70, 34, 3, 3))), 0.02, np.int8(3))]
    return m


@pytest.mark.parametrize(
    ("options", "layers"),
    [
        ([], 0),
        (["--max-flash=1M"], 2),
        (["--max-flash=80K"], 1),
        (["--max-flash=1M", "--schedule=smallest"], 0),
    ],
)
def test_winograd_takes_only_the_flash_that_is_granted(options, layers, tmp_path):
    chosen = packings(two_layers(), tmp_path, M4, *options)
    assert [encoding for _, encoding in chosen].count("winograd") == layers


@needs_cortex_m
@pytest.mark.parametrize("schedule", ["fastest", "chained"])
def test_winograd_gives_the_same_bits(schedule, tmp_path):
    assert_same_bits(two_layers(), tmp_path, M4, "--max-flash=1M", f"--schedule={schedule}")
