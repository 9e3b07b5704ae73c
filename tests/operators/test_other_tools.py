"""Exporters' slips that have one possible meaning, and operators of tools other than ONNX's own."""

import math

import numpy as np
import pytest
from cases import STRICT_BUILD, Fixed, assert_outcome, case, needs_peer, peer_outputs
from conformance.batches import run_cases
from domains import domain_case, runtime_case
from onnx import TensorProto, helper
from support import ETCH, inspect, model_from, noise, refusal, run

BUILD = [*STRICT_BUILD, "--target=portable"]
X = noise(3, 4)
FLAGS = X > 0


def int32(*values):
    return np.array(values, np.int32)


def slips():
    """Each with the answer that its exporter meant."""
    at, rows = int32([2], [0]), noise(2, 4)
    yield case("scatter", "ScatterND", X, at, rows), np.stack([rows[1], X[1], rows[0]])
    yield case("gather", "GatherND", X, at), X[[2, 0]]
    yield case("reshape", "Reshape", X, Fixed(int32(2, -1))), X.reshape(2, 6)
    yield case("pad", "Pad", X, Fixed(int32(1, 0, 0, 2))), np.pad(X, [(1, 0), (0, 2)])
    yield case("slice", "Slice", X, Fixed(int32(1)), Fixed(np.array([3]))), X[1:3]
    yield case("count", "CumSum", FLAGS, Fixed(np.int32(1))), np.cumsum(FLAGS, 1, np.int64)
    yield case("mask", "Where", FLAGS.astype(np.uint8), X, -X), np.abs(X)
    yield case("early_type", "Relu", int32(-2, 5), opset=13), int32(0, 5)
    yield case("log1p", "Log1p", np.abs(X), opset=13), np.log1p(np.abs(X))
    bias, scales = int32(3, -4, 5), np.float32([0.5, 0.25, 2])
    yield case("bias", "DequantizeLinear", bias, Fixed(scales), axis=3), (bias * scales).astype("f")


def quant(name, x, scale, zero, bits, signed=1, narrow=0, mode="ROUND"):
    """With its answer by QONNX's definition."""
    terms = [Fixed(np.float32(each)) for each in (scale, zero, bits)]
    more = {"signed": signed, "narrow": narrow, "rounding_mode": mode}
    steps = (x.value if isinstance(x, Fixed) else x) / np.float32(scale) + np.float32(zero)
    low, high = (
        (narrow - 2 ** (bits - 1), 2 ** (bits - 1) - 1) if signed else (0, 2**bits - 1 - narrow)
    )
    rounded = {"ROUND": np.round, "FLOOR": np.floor, "CEIL": np.ceil, "DOWN": np.trunc}[mode]
    steps = (
        np.where(steps >= 0, 1, -1) if signed and bits == 1 else rounded(np.clip(steps, low, high))
    )
    made = domain_case("qonnx.custom_op.general", 1, name, "Quant", x, *terms, **more)
    return made, np.float32((steps - zero) * np.float32(scale))


def quantisers():
    halves = np.arange(-40, 40, dtype=np.float32).reshape(4, 20) / 8
    for bits in (1, 2, 3, 8, 12, 20):
        for signed, narrow in ((1, 0), (1, 1), (0, 0), (0, 1)):
            for kind, x in (("input", halves), ("stored", Fixed(halves))):
                yield quant(f"{kind}_{bits}_{signed}_{narrow}", x, 0.25, 0, bits, signed, narrow)
    for zero in (2, 3, 0.5):
        yield quant(f"zero_{zero}", halves, 0.25, zero, 4, signed=0)
    for mode in ("FLOOR", "CEIL", "DOWN"):
        yield quant(mode, halves, 0.5, 0, 4, mode=mode)
    for kind, x in (("input", halves), ("stored", Fixed(halves))):
        yield quant(f"{kind}_by_row", x, [[0.5], [0.125], [1], [0.25]], 0, 4, narrow=1)
    bipolar = domain_case(
        "qonnx.custom_op.general", 1, "bipolar", "BipolarQuant", halves, Fixed(np.float32(3))
    )
    yield bipolar, np.float32(np.where(halves >= 0, 3, -3))


def random_bytes(*shape):
    return Fixed(np.random.default_rng(shape).integers(0, 256, shape).astype(np.uint8))


def nibbles(code, *shape):
    low = -8 if code == TensorProto.INT4 else 0
    values = np.random.default_rng(shape).integers(low, low + 16, shape)
    return Fixed(values.astype(helper.tensor_dtype_to_np_dtype(code)))


def codebook(name, x, **more):
    weights = random_bytes(53), Fixed(np.abs(noise(7)))
    return runtime_case(name, "MatMulBnb4", x, *weights, K=15, N=7, block_size=16, **more)


def runtime_operators():
    rows, scales = np.array([[4, 0], [-1, 2]]), Fixed(noise(5, 2))

    def lookup(name, table, zero, scales=scales, **more):
        return runtime_case(
            name, "GatherBlockQuantized", table, rows, scales, zero, block_size=16, **more
        )

    for code in (TensorProto.INT4, TensorProto.UINT4):
        yield lookup(f"lookup_{code}", nibbles(code, 5, 24), nibbles(code, 5, 2))
        yield lookup(f"symmetric_{code}", nibbles(code, 5, 32), None)
    yield lookup(
        "columns",
        nibbles(TensorProto.INT4, 32, 5),
        None,
        Fixed(noise(2, 5)),
        gather_axis=1,
        quantize_axis=0,
    )
    for bits in (2, 4, 8):
        table, three = random_bytes(5, 6 * bits), Fixed(noise(5, 3))
        yield lookup(f"packed_{bits}", table, random_bytes(5, -(-3 * bits // 8)), three, bits=bits)
        yield lookup(f"centred_{bits}", table, None, three, bits=bits)
    yield codebook("fp4", noise(2, 3, 15), quant_type=0)
    yield codebook("nf4", np.eye(15, dtype=np.float32), quant_type=1)
    for metric in ("euclidean", "sqeuclidean"):
        yield runtime_case(metric, "CDist", X, Fixed(noise(9, 4)), metric=metric)


STATED = {each.name: (each, wanted) for each, wanted in (*slips(), *quantisers())}
RUNTIME = list(runtime_operators())
UNTURNED = codebook("unturned", np.eye(7, dtype=np.float32), quant_type=1, transB=0)


@pytest.fixture(scope="module")
def outcomes():
    return dict(
        run_cases(ETCH, [each for each, _ in STATED.values()] + [*RUNTIME, UNTURNED], BUILD)
    )


@pytest.fixture(scope="module")
def wanted(tmp_path_factory):
    return peer_outputs(RUNTIME, tmp_path_factory.mktemp("peer"))


@pytest.mark.parametrize("name", STATED)
def test_gives_what_was_meant(name, outcomes):
    assert_outcome(outcomes[name], [STATED[name][1]])


@needs_peer
@pytest.mark.parametrize("name", [each.name for each in RUNTIME])
def test_agrees_with_onnx_runtime(name, wanted, outcomes):
    assert_outcome(outcomes[name], wanted[name])


@needs_peer
def test_codebook_weights_that_are_not_transposed(wanted, outcomes):
    """ONNX Runtime's CPU kernel gets this one wrong, so its other product gives the weights."""
    assert_outcome(outcomes["unturned"], [wanted["nf4"][0].T])


def test_erfc_keeps_its_tail(tmp_path):
    x = np.float32([*np.linspace(-5, 9, 281), np.inf, -np.inf, np.nan])
    (got,) = run(case("erfc", "Erfc", x, opset=15).model, tmp_path, {"x0": x}, *BUILD)
    np.testing.assert_allclose(got, [math.erfc(each) for each in x], rtol=2e-5)


def test_a_slip_with_several_meanings_is_refused(tmp_path):
    assert "int64" in refusal(
        case("real_shape", "Reshape", X, Fixed(np.float32([12]))).model, tmp_path
    )
    scales = Fixed(np.float32([1, 2, 3]))
    square = case("axis", "DequantizeLinear", np.ones((3, 3), np.int8), scales, axis=3)
    assert "axis" in refusal(square.model, tmp_path)


def test_layers_between_quant_nodes_are_integer_ones(tmp_path):
    quantiser = 'qonnx.custom_op.general.Quant<signed = 1, narrow = 0, rounding_mode = "ROUND">'
    model = model_from(
        f"""g (float[1, 64] x) => (float[] y) {{
          a = {quantiser}(x, scale, zero, eight)
          b = {quantiser}(w, scale, zero, four)
          product = MatMul(a, b)
          y = {quantiser}(product, scale, zero, four)
        }}""",
        w=noise(64, 32),
        **{
            name: np.float32(value)
            for name, value in dict(scale=0.1, zero=0, eight=8, four=4).items()
        },
    )
    model.opset_import.add(domain="qonnx.custom_op.general", version=1)
    layers = inspect(model, tmp_path, "--target=cortex-m4")["layers"]
    assert any("int8 dense" in layer["operation"] for layer in layers)


def test_a_quantised_table_stays_narrow(tmp_path):
    operands = nibbles(TensorProto.INT4, 200, 64), np.array([3]), Fixed(noise(200, 2))
    model = runtime_case("table", "GatherBlockQuantized", *operands, block_size=32).model
    assert inspect(model, tmp_path, "--target=cortex-m4")["weight_bytes"] < 200 * 64 * 0.7
