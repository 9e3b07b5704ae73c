"""Weights keep the width that the file gave them, and give ONNX's results."""

import subprocess

import ml_dtypes
import numpy as np
import pytest
from cases import needs_peer, peer_outputs
from conformance.batches import Case
from onnx import TensorProto
from quantised_models import Model, steps_between, through_float
from support import CORTEX_M, assert_same, etch, inspect, needs_cortex_m, noise, run, saved

i8, u8 = np.int8, np.uint8
TARGETS = [
    "portable",
    *(pytest.param(core, marks=CORTEX_M) for core in ("cortex-m4", "cortex-m55")),
]


def integers(m, shape, dtype, axis, block=0, zeros=False):
    limits = ml_dtypes.iinfo(dtype)

    def draw(shape):
        return m.random.integers(limits.min, limits.max + 1, shape).astype(dtype)

    terms = [] if axis is None else [shape[axis]]
    if block:
        terms = [-(-size // block) if at == axis else size for at, size in enumerate(shape)]
    scales = np.float32(m.random.uniform(0.1, 0.2, terms) / limits.max)
    if block:
        scales *= np.float32(m.random.choice([-1, 1], terms))
    operands = [draw(shape), scales, *([draw(terms)] if zeros else [])]
    return m.node("DequantizeLinear", *operands, axis=axis or 0, block_size=block)


def halves(m, shape, dtype=np.float16):
    return m.node("Cast", (noise(*shape) / 8).astype(dtype), to=TensorProto.FLOAT)


def stored_bytes(model):
    bits = {TensorProto.INT4: 4, TensorProto.UINT4: 4}
    return sum(
        np.prod(each.dims) * bits[each.data_type] / 8
        if each.data_type in bits
        else len(each.raw_data)
        for each in model.graph.initializer
    )


def from_peer(m, outputs, folder):
    """ONNX's reference has only part of the recurrent operators."""
    (folder / "peer").mkdir()
    return peer_outputs([Case("layers", m.proto(outputs), m.feed)], folder / "peer")["layers"]


def check(m, folder, *options, recurrent=0):
    split = len(m.outputs) - recurrent
    wanted = m.expected(m.outputs[:split])
    wanted += from_peer(m, m.outputs[split:], folder) if recurrent else []
    got = run(m.proto(), folder, m.feed, *options)
    for name, *pair in zip(m.outputs, got, wanted, strict=True):
        assert_same(*pair, name)
    return inspect(m.proto(), folder, *(word for word in options if "--compiler" not in word))


@needs_peer
@pytest.mark.filterwarnings("ignore:invalid value")
@pytest.mark.parametrize("target", TARGETS)
def test_layers_under_floats(tmp_path, target):
    m = Model()
    rows = noise(6, 72)
    rows[1, 3], rows[2, 70], rows[3], rows[4] = np.inf, np.nan, 0, rows[4] * 1e-33
    rows, image = m.input(rows), m.input(noise(1, 24, 4, 5))
    sequence, long = m.input(noise(3, 2, 16)), m.input(noise(1, 1101))
    padded = {"pads": [1, 0, 1, 2], "strides": [1, 2]}
    both = {"hidden_size": 16, "direction": "bidirectional"}
    m.outputs = [
        m.node("MatMul", rows, integers(m, (72, 19), u8, 1, zeros=True)),
        m.node("MatMul", rows, integers(m, (72, 19), ml_dtypes.int4, 0, 16)),
        m.node("MatMul", rows, integers(m, (72, 19), ml_dtypes.uint4, 1, zeros=True)),
        m.node("MatMul", long, integers(m, (1101, 3), i8, None)),
        m.node("MatMul", long, halves(m, (1101, 6))),
        m.node("MatMul", halves(m, (9, 6), ml_dtypes.bfloat16), m.input(noise(6, 2))),
        m.node("Conv", image, integers(m, (20, 12, 3, 3), i8, 0), group=2, **padded),
        m.node("Conv", image, integers(m, (24, 1, 3, 3), i8, 0), group=24, **padded),
        m.node("GRU", sequence, *(integers(m, (2, 48, 16), i8, 1) for _ in "WR"), **both),
        m.node("LSTM", sequence, *(halves(m, (2, 64, 16)) for _ in "WR"), **both),
    ]
    report = check(m, tmp_path, "--target", target, recurrent=2)
    assert report["weight_bytes"] < 1.1 * stored_bytes(m.proto())
    assert len(through_float(report)) == 8


def test_inputs_keep_twenty_bits(tmp_path):
    m = Model()
    x = noise(1, 64) * np.float32(2.0 ** -np.arange(0, 16, 0.25))
    m.outputs = [m.node("MatMul", m.input(x), m.weights(np.eye(64, dtype=i8), 1.0))]
    [got] = run(m.proto(), tmp_path, m.feed, "--target", "portable")
    assert np.abs(got - x).max() <= 2.0**-25 * np.abs(x).max()


@pytest.mark.parametrize("target", TARGETS)
def test_a_huge_input_costs_the_others_no_digits(tmp_path, target):
    """Each row has one outlier. Even filters ignore it, and odd ones do not."""
    m = Model()
    places = [0, 37, 599, 520, 100, 101]
    x = noise(6, 600)
    x[range(6), places] = [3e2, -1e4, 1e7, 1e12, -1e25, 1]
    x[5, np.arange(600) != 101] *= np.float32(1e-9)
    rows, exact = m.input(x), []
    for dtype, zero, block in [(i8, 0, 0), (u8, 200, 0), (ml_dtypes.int4, 0, 40)]:
        limits = ml_dtypes.iinfo(dtype)
        stored = m.random.integers(limits.min, limits.max + 1, (600, 10))
        stored[places, ::2] = zero
        scales = np.float32(m.random.uniform(-1, 1, (15, 10)) if block else np.full(10, 0.01))
        operands = [stored.astype(dtype), scales, np.full(scales.shape, zero).astype(dtype)]
        real = m.node("DequantizeLinear", *operands, axis=0 if block else 1, block_size=block)
        m.outputs.append(m.node("MatMul", rows, real))
        exact.append((stored - zero) * np.float64(scales.repeat(block, 0) if block else scales))
    for got, weights in zip(
        run(m.proto(), tmp_path, m.feed, "--target", target), exact, strict=True
    ):
        assert np.all(np.abs(got - x @ weights) <= 2.0**-17 * (np.abs(x) @ np.abs(weights)))


def test_a_table_that_is_also_the_projection_is_stored_once(tmp_path):
    m = Model()
    ids = m.input(np.int64([[3, -1, 0]]))
    shape = (50, 64)
    for table in (m.named(noise(*shape)), integers(m, shape, ml_dtypes.int4, 1, 32)):
        m.outputs.append(m.node("MatMul", m.node("Gather", table, ids), m.node("Transpose", table)))
    m.outputs.append(m.node("Gather", integers(m, shape, u8, 1, zeros=True), ids))
    report = check(m, tmp_path, "--max-flash", "1M")
    assert report["weight_bytes"] < 1.05 * stored_bytes(m.proto())


def test_hybrid_layers_sum_in_integers(tmp_path):
    m = Model()
    x = m.input(noise(1, 8, 5, 32))
    real = m.node("DequantizeLinear", *m.node("DynamicQuantizeLinear", x, results=3))
    m.outputs = [
        m.node("MatMul", real, integers(m, (32, 7), i8, 1)),
        m.node("Conv", real, integers(m, (4, 8, 3, 3), u8, 0, zeros=True), pads=[1, 1, 1, 1]),
    ]
    report = check(m, tmp_path)
    assert through_float(report) == []
    assert sum(layer["operation"].startswith("int8") for layer in report["layers"]) == 2


def recurrent_layers():
    m = Model()
    x = m.real(m.input(m.bytes((12, 2, 10)), (0.02, i8(3))))

    fine = m.real(m.input(m.bytes((12, 2, 300), np.int16), (2e-5, np.int16(-900))))

    def layer(op, gates, units, ways, states, is_wide=False, **options):
        depths = (300 if is_wide else 10, units)
        matrices = [integers(m, (ways, gates * units, n), i8, 1, zeros=True) for n in depths]
        initial = [m.real(m.input(m.bytes((ways, 2, units)), (0.007, i8(-2)))) for _ in states]
        bias = noise(ways, 2 * gates * units) / 2
        if op == "GRU" and states:
            bias = m.node("DequantizeLinear", m.bytes(bias.shape, u8), 0.004, u8(130))
        operands = [fine if is_wide else x, *matrices, bias, "", *initial]
        results = m.node(op, *operands, results=gates - 1, hidden_size=units, **options)
        for result, scale in zip(results, (0.008, 0.006, 0.03), strict=False):
            terms = (scale / 256, np.int16(5)) if is_wide else (scale, i8(5))
            m.outputs.append(m.quantise(result, *terms))

    layer("GRU", 3, 11, 1, "h")
    layer("GRU", 3, 16, 2, "", linear_before_reset=1, direction="bidirectional")
    layer("LSTM", 4, 9, 1, "hc", direction="reverse")
    layer("GRU", 3, 11, 1, "h", is_wide=True)
    layer("LSTM", 4, 9, 1, "hc", is_wide=True)
    return m


@needs_peer
@needs_cortex_m
@pytest.mark.parametrize("target", ["cortex-m0", "cortex-m4"])
def test_recurrent_layers_between_bytes(tmp_path, target):
    m = recurrent_layers()
    got = run(m.proto(), tmp_path, m.feed, "--target", target)
    for name, *pair in zip(m.outputs, got, from_peer(m, m.outputs, tmp_path), strict=True):
        steps = steps_between(*pair)
        assert np.abs(steps).max() <= 1, name
        assert np.count_nonzero(steps) <= 1 + steps.size // (100 if pair[0].dtype == i8 else 10), (
            name
        )
    assert through_float(inspect(m.proto(), tmp_path, "--target", target)) == []


@needs_cortex_m
def test_recurrent_layers_need_no_floats(tmp_path):
    model = saved(recurrent_layers().proto(), tmp_path)
    etch("compile", model, "--target", "cortex-m0", "--name", "net", "-o", tmp_path / "net")
    flags = ["-std=c++17", "-O1", "-mcpu=cortex-m0", "-mthumb", "-I.", "-Iinclude"]
    assembly = subprocess.check_output(
        ["arm-none-eabi-g++", *flags, "-S", "net.cpp", "-o", "-"], cwd=tmp_path / "net", text=True
    )
    called = {word for word in assembly.split() if word.startswith("__aeabi_")}
    assert "__aeabi_lmul" in called
    assert not [name for name in called if name[8] in "fd" or name.endswith(("2f", "2d"))]


@pytest.mark.parametrize("scale", [0.008, None])
def test_recurrent_layers_stream(tmp_path, scale):
    m = Model()
    x = m.real(m.input(m.bytes((12, 1, 10)), (0.02, i8(3))))
    matrices = [integers(m, (1, 36, n), i8, 1) for n in (10, 9)]
    states = m.node("LSTM", x if scale else m.node("Tanh", x), *matrices, hidden_size=9)
    m.outputs = [m.quantise(states, scale, i8(5)) if scale else states]
    [got] = run(m.proto(), tmp_path, m.feed, "--target=portable", "--stream=input0=0", "--chunk=2")
    [wanted] = m.expected()
    np.testing.assert_allclose(got, wanted, atol=1 if scale else 1e-5)


@pytest.mark.parametrize("language", ["c++", "c"])
def test_a_streamed_cell_grows_as_far_as_its_inputs_take_it(tmp_path, language):
    """With its gates wide open, the cell counts up for 6,000 steps and then down for 5,000."""
    m = Model()
    counts = np.repeat(i8([127, -127]), [6000, 5000]).reshape(-1, 1, 1)
    x = m.real(m.input(counts, (0.5, i8(0))))
    matrices = [
        m.node("DequantizeLinear", i8(values).reshape(1, 4, 1), np.float32(0.01))
        for values in ([0, 0, 0, 100], [0] * 4)
    ]
    bias = np.float32([[40, 40, 40, 0, 0, 0, 0, 0]])
    m.outputs = [m.quantise(m.node("LSTM", x, *matrices, bias, hidden_size=1), 0.01, i8(0))]
    options = ["--target=portable", "--stream=input0=0", "--chunk=50", f"--language={language}"]
    assert through_float(inspect(m.proto(), tmp_path, *options)) == []
    [got] = run(m.proto(), tmp_path, m.feed, *options, "--flag=-O0")
    assert (got.ravel()[5:] == 100).all()


@needs_cortex_m
def test_the_gnu_assembler_widens_halves_on_helium(tmp_path):
    m = Model()
    m.outputs = [m.node("MatMul", m.input(noise(2, 24)), halves(m, (24, 9)))]
    check(m, tmp_path, "--target=cortex-m55", "--compiler=arm-none-eabi-g++")
