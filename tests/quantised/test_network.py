"""A whole quantised network on every target, and what the compiler saves on it."""

import re
import subprocess

import numpy as np
import pytest
from quantised_models import Model, steps_between, through_float
from support import ARM_GCC, CORTEX_M, HEXAGON, etch, inspect, run, saved

i8 = np.int8
IDLE = 5  # channels of the 12 that the widest layer has no use for


def network():
    """A stem, an inverted residual block with idle channels, a gate and a classifier."""
    m = Model(3)

    def relu(real):
        return m.quantise(m.node("Relu", real), 0.021, i8(-128))

    image = m.input(m.bytes((1, 12, 10, 3)))
    planar = m.node("Transpose", image, perm=[0, 3, 1, 2])
    m.scalings[planar] = (0.02, i8(7))
    stem = relu(m.conv(planar, m.bytes((8, 3, 3, 3)), strides=[2, 2], pads=[0, 0, 1, 1]))

    # Two channels are dead, two are stuck above zero, and two are never read. One of the stuck ones
    # meets padding, so its border differs and it has to stay.
    scales, bias = np.full(12, 0.003), m.random.integers(-500, 500, 12)
    scales[:4], bias[:4] = 1e-7, [-2e8, -2e8, 4e8, 4e8]
    wide = relu(m.conv(stem, m.bytes((12, 8, 1, 1)), scales, bias=bias))
    scales, bias = np.full(12, 0.003), m.random.integers(0, 9000, 12)
    scales[2], bias[2] = 1e-7, 3e8
    taps = np.abs(m.bytes((12, 1, 3, 3)) // 2)
    carried = relu(m.conv(wide, taps, scales, bias=bias, group=12, pads=[1, 1, 1, 1]))
    narrowing = m.bytes((8, 12, 1, 1))
    narrowing[:, 4:6] = 0
    narrow = m.quantise(m.conv(carried, narrowing), 0.023, i8(3))
    block = m.quantise(m.node("Add", m.real(stem), m.real(narrow)), 0.033, i8(-20))

    mean = m.quantise(m.node("GlobalAveragePool", m.real(block)), 0.0171, i8(-9))
    gate = m.quantise(m.node("Sigmoid", m.real(mean)), 1 / 256, i8(-128))
    gated = m.quantise(m.node("Mul", m.real(block), m.real(gate)), 0.027, i8(-31))
    flat = m.node("Flatten", m.real(gated))
    logits = m.quantise(m.node("MatMul", flat, m.weights(m.bytes((240, 7)), 0.001)), 0.04, i8(0))
    classes = m.quantise(m.node("Softmax", m.real(logits)), 1 / 256, i8(-128))
    m.outputs = [gated, classes]
    return m, [wide, carried]


def run_network(folder, *options):
    model = network()[0]
    return run(model.proto(), folder, model.feed, *options)


@pytest.fixture(scope="module")
def portable_results(tmp_path_factory):
    return run_network(tmp_path_factory.mktemp("portable"), "--target", "portable")


def test_follows_onnx(portable_results):
    for got, wanted in zip(portable_results, network()[0].expected(), strict=True):
        assert np.unique(wanted).size > 3
        assert np.abs(steps_between(got, wanted)).max() <= 1


@pytest.mark.parametrize(
    "target",
    [
        "host",
        pytest.param("cortex-m0", marks=CORTEX_M),
        pytest.param("cortex-m4", marks=CORTEX_M),
        pytest.param("cortex-m55", marks=CORTEX_M),
        pytest.param("hexagon", marks=HEXAGON),
    ],
)
def test_every_target_gives_the_same_bits(target, portable_results, tmp_path):
    results = run_network(tmp_path, "--target", target, "--reuse-inputs")
    for got, wanted in zip(results, portable_results, strict=True):
        np.testing.assert_array_equal(got, wanted, strict=True)


@ARM_GCC
def test_the_cortex_m0_needs_no_floating_point(tmp_path):
    etch(
        "compile",
        saved(network()[0].proto(), tmp_path),
        "--target",
        "cortex-m0",
        "-o",
        tmp_path / "out",
    )
    # Unoptimised, so that nothing rests on what the compiler happens to fold.
    command = [
        "arm-none-eabi-g++",
        "-std=c++17",
        "-mcpu=cortex-m0",
        "-I.",
        "-S",
        "-o-",
        "model.cpp",
    ]
    assembly = subprocess.check_output(command, cwd=tmp_path / "out", text=True)
    helpers = set(re.findall(r"__aeabi_(\w+)", assembly))
    assert "uldivmod" in helpers
    assert [name for name in helpers if re.match(r"c?[fd]|.*2[fd]", name)] == []


def test_idle_channels_are_dropped(tmp_path):
    m, inner = network()
    whole = inspect(m.proto(m.outputs + inner), tmp_path)
    pruned = inspect(m.proto(), tmp_path)
    per_channel = 6 * 5 * (8 + 9 + 8)
    assert whole["multiply_accumulates"] - pruned["multiply_accumulates"] == IDLE * per_channel
    assert through_float(pruned) == []


def test_layers_work_in_place(tmp_path):
    m = Model()
    x = m.node("Transpose", m.input(m.bytes((1, 40, 40, 8))), perm=[0, 3, 1, 2])
    m.scalings[x] = (0.02, i8(0))
    for shape, attributes in [
        ((8, 8, 3, 3), {"pads": [1, 1, 1, 1]}),
        ((16, 8, 1, 1), {}),
        ((16, 1, 3, 3), {"group": 16, "strides": [4, 4]}),
    ]:
        x = m.quantise(m.conv(x, m.bytes(shape), **attributes), 0.02, i8(0))
    report = inspect(
        m.proto([x]), tmp_path, "--target=cortex-m4", "--reuse-inputs", "--schedule=fastest"
    )
    largest = 40 * 40 * 16
    assert largest <= report["ram_bytes"] < largest * 1.2
