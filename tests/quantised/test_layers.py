"""Each quantised layer alone, in the QDQ and the QOperator form, against ONNX's reference."""

import numpy as np
import pytest
from quantised_models import Model, steps_between, through_float
from support import assert_outputs, assert_same, inspect, model_from, refusal, run

i8, u8 = np.int8, np.uint8
MICROSOFT = {"domain": "com.microsoft"}


def check(model, cases, folder):
    """`cases` maps a name to a tensor, or to a tensor and its twin in standard operators."""
    pairs = [case if isinstance(case, tuple) else (case, case) for case in cases.values()]
    tested, twins = (list(side) for side in zip(*pairs, strict=True))
    results = zip(
        cases, run(model.proto(tested), folder, model.feed), model.expected(twins), strict=True
    )
    for name, got, wanted in results:
        if wanted.dtype.kind == "f":
            assert_same(got, wanted, name)
            continue
        steps = steps_between(got, wanted)
        assert np.unique(wanted).size > 1 or wanted.size == 1, f"{name} tests nothing"
        assert np.abs(steps).max() <= (wanted.itemsize == 1), name
        # Rounded once, a layer differs only where the reference's floats land beside a half.
        assert np.count_nonzero(steps) <= 1 + steps.size // 100, name
    return through_float(inspect(model.proto(tested), folder))


def test_qdq_layers(tmp_path):
    m = Model()
    x = m.input(m.bytes((2, 6, 7, 5)), (0.031, i8(-37)))
    gate = m.input(m.bytes((2, 6, 1, 1), u8), (0.0039, u8(0)))
    rows = m.input(m.bytes((2, 3, 21)), (0.02, i8(5)))

    def q(real, scale=0.043, zero=i8(11)):  # noqa: B008
        return m.quantise(real, scale, zero)

    padded = m.node("Pad", m.real(x), np.int64([0, 0, 1, 0, 0, 0, 2, 1]))
    padded = m.quantise(padded, *m.scalings[x])
    lopsided = m.conv(
        x, m.bytes((4, 3, 3, 2), u8), zeros=m.bytes(4, u8), group=2, pads=[0, 1, 2, 0]
    )
    normalised = m.node(
        "BatchNormalization",
        m.conv(x, m.bytes((3, 6, 1, 1))),
        *np.float32(m.random.uniform(0.5, 1.5, (4, 3))),
    )
    matrix = m.weights(m.bytes((21, 5)), m.random.uniform(0.001, 0.002, 5), axis=1)
    transposed = m.weights(m.bytes((4, 21)), m.random.uniform(0.001, 0.002, 4))
    flat = m.node("Reshape", m.real(rows), np.int64([6, 21]))
    pooled = m.node("MaxPool", m.real(x), kernel_shape=[2, 2], strides=[2, 2], ceil_mode=1)
    joined = m.node("Concat", m.real(gate), m.node("GlobalMaxPool", m.real(x)), axis=1)
    cases = {
        "padding in front": q(m.conv(padded, m.bytes((5, 6, 3, 3)), strides=[2, 1])),
        "weight zero points and Clip": q(m.node("Clip", lopsided, -1.0, 2.5), zero=u8(120)),
        "batch norm": q(m.node("Relu", normalised)),
        "real result": m.conv(x, m.bytes((6, 1, 3, 3)), group=6),
        "batched MatMul": q(m.node("MatMul", m.real(rows), matrix)),
        "Gemm": q(m.node("Gemm", flat, transposed, np.float32([1, -1, 0.5, 0]), transB=1)),
        "Sub": q(m.node("Sub", m.real(gate), m.real(x))),
        "halves": q(
            m.node("Add", m.real(x), m.real(m.input(m.bytes((7, 1)), (0.03125, i8(0))))), 0.0625
        ),
        "SiLU": q(m.node("Mul", real := m.real(x), m.node("Sigmoid", real)), 0.02, i8(-100)),
        "MaxPool": q(pooled),
        "AveragePool": q(m.node("AveragePool", m.real(x), kernel_shape=[3, 2], pads=[1, 0, 1, 1])),
        "mean of inner axes": q(m.node("ReduceMean", m.real(x), np.int64([1, 2])), 0.0071),
        "sum of a row": q(m.node("ReduceSum", m.real(x), np.int64([3])), 0.15),
        "depth multiplier": q(m.conv(x, m.bytes((12, 1, 3, 3)), group=6, pads=[1] * 4)),
        "Concat": q(joined),
        "Softmax": q(m.node("Softmax", m.real(x), axis=1), 1 / 256, i8(-128)),
    }
    # The one real result is scaled in float from exact sums; nothing else is.
    assert check(m, cases, tmp_path) == []


def test_qoperator_layers(tmp_path):
    m = Model(1)
    x = m.input(m.bytes((1, 5, 6, 4), u8), (0.021, u8(117)))
    gate = m.input(m.bytes((1, 5, 1, 1), u8), (0.0039, u8(3)))
    rows = m.input(m.bytes((3, 19), u8), (0.021, u8(117)))
    out = (0.047, u8(131))
    filters, matrix = m.bytes((7, 5, 3, 3)), m.bytes((19, 6))
    scales, bias = np.float32(m.random.uniform(0.001, 0.002, 7)), np.int32(m.bytes(7)) * 20

    def given(*tensors):
        return [part for stored in tensors for part in (stored, *m.scalings[stored])]

    def twins(op, *tensors, **attributes):
        real = m.node(op, *map(m.real, tensors), **attributes)
        fused = m.node(f"QLinear{op}", *given(*tensors), *out, **attributes, **MICROSOFT)
        return fused, m.quantise(real, *out)

    def pooled(image):
        return m.node("MaxPool", m.node("Transpose", image, perm=[0, 1, 3, 2]), kernel_shape=[2, 2])

    real_image = m.input(np.float32(m.random.uniform(-1, 3, (1, 5, 4, 4))))
    image, _, image_zero = m.node("DynamicQuantizeLinear", real_image, results=3)
    product = m.node("MatMul", m.real(rows), m.weights(matrix, 0.002))
    conv = m.node(
        "QLinearConv", *given(x), filters, scales, np.zeros(7, i8), *out, bias, pads=[1, 1, 1, 1]
    )
    cases = {
        "QLinearConv": conv,
        "uint8 MaxPool": (
            pooled(conv),
            m.quantise(pooled(m.node("DequantizeLinear", conv, *out)), *out),
        ),
        "QLinearMatMul": m.node("QLinearMatMul", *given(rows), matrix, 0.002, i8(-9), *out),
        "MatMulInteger": m.node("MatMulInteger", rows, matrix, m.input(u8(200)), i8(3)),
        "DynamicQuantizeLinear": image,
        "ConvInteger": m.node("ConvInteger", image, filters, image_zero, i8(-2), pads=[1, 0, 0, 2]),
        "QGemm": (
            m.node("QGemm", *given(rows), matrix, 0.002, i8(0), "", *out, **MICROSOFT),
            m.quantise(product, *out),
        ),
        "QLinearConcat": (
            m.node("QLinearConcat", *out, *given(x, x), axis=2, **MICROSOFT),
            m.quantise(m.node("Concat", m.real(x), m.real(x), axis=2), *out),
        ),
        "QLinearAdd": twins("Add", x, gate),
        "QLinearMul": twins("Mul", gate, x),
        "QLinearLeakyRelu": twins("LeakyRelu", x, alpha=0.2),
        "QLinearGlobalAveragePool": twins("GlobalAveragePool", x),
    }
    assert check(m, cases, tmp_path) == []


def test_what_is_not_fused_runs_in_float_and_is_named(tmp_path):
    m = Model(2)
    x = m.input(m.bytes((4, 10)), (0.03, i8(1)))
    real = m.input(np.float32(m.random.normal(size=(4, 10))))
    blocks = np.float32(m.random.uniform(0.01, 0.02, (4, 3))), m.bytes((4, 3)) // 8
    stored_weights = m.node("Transpose", m.weights(m.bytes((3, 10)), [0.1, 0.2, 0.3]))
    cases = {
        "no integer form": m.quantise(m.node("LogSoftmax", m.real(x)), 0.11, i8(0)),
        "quantised weights alone": m.node("MatMul", real, stored_weights),
        "blocks": m.node("QuantizeLinear", real, *blocks, axis=1, block_size=4),
        "blocks back": m.node("DequantizeLinear", x, *blocks, axis=1, block_size=4),
        "per axis": m.node("QuantizeLinear", real, blocks[0][:, 0], m.bytes(4, u8), axis=0),
        "int16": m.node("QuantizeLinear", real, 2.0**-14, np.int16(-7)),
    }
    named = [nodes[-1] for nodes in check(m, cases, tmp_path)]
    assert sorted(name[:6] for name in named) == ["LogSof", "MatMul"]


@pytest.mark.parametrize(
    ("terms", "attributes", "words"),
    [
        ((np.float32([1, 2, 3]),), {"axis": 1}, "3 scales"),
        ((np.ones((4, 2), np.float32),), {"axis": 1, "block_size": 4}, "block of 4"),
        ((np.ones((4, 10), np.float32),), {}, "block_size"),
        ((np.float32([1, 2]),), {"axis": 2}, "axis 2"),
    ],
)
def test_scales_that_do_not_fit_are_refused(terms, attributes, words, tmp_path):
    m = Model()
    m.outputs = [m.node("DequantizeLinear", m.input(m.bytes((4, 10))), *terms, **attributes)]
    assert words in refusal(m.proto(), tmp_path)


def test_layers_beside_tensors_of_bounded_size(tmp_path):
    """Where one is a part of such a tensor, its strides are known only at run time."""
    text = """g (int8[2,2,n] long, int8[2,2,4] x) => (int8[] mixed, int8[] pooled, int8[] joined) {
        first = QLinearConv(x, one, zero, w, one, zero, one, zero)
        second = MaxPool<kernel_shape=[2]>(x)
        part = Neg(first)
        mixed = QLinearConv(part, one, zero, w, one, zero, one, zero)
        pooled = MaxPool<kernel_shape=[2]>(part)
        joined = Concat<axis=2>(long, first, second, part) }"""
    w = np.int8([[[1], [2]], [[3], [-1]]])
    model = model_from(text, w=w, one=np.float32(1), zero=np.int8(0))
    long, x = (np.random.default_rng(0).integers(-5, 6, (2, 2, n), np.int8) for n in (5, 4))

    def layers(image):
        return w[..., 0] @ image, np.maximum(image[..., 1:], image[..., :-1])

    part = -layers(x)[0]
    wanted = [*layers(part), np.concatenate([long, *layers(x), part], 2)]
    results = run(model, tmp_path, {"long": long, "x": x}, "--max=n=9", "--flag=-O0")
    assert_outputs(model, results, wanted)
