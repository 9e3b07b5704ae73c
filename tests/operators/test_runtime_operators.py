"""The operators that ONNX Runtime's optimiser and quantisers write, against ONNX Runtime."""

import numpy as np
import pytest
from cases import STRICT_BUILD, Bounded, Fixed, assert_outcome, case, needs_peer, peer_outputs
from conformance.batches import run_cases
from domains import runtime_case
from support import ETCH, failure, noise, refusal

TOKENS = noise(2, 3, 8)
VARYING = Bounded(TOKENS, {1: "steps"})
BUILD = [*STRICT_BUILD, "--target=portable"]


def fixed(*shape, seed=1):
    return Fixed(noise(*shape, seed=seed))


def whole(dtype, *shape, high=None):
    limits = np.iinfo(dtype)
    low, high = (limits.min, limits.max + 1) if high is None else (0, high)
    return np.random.default_rng(shape).integers(low, high, shape).astype(dtype)


def scales(*shape):
    return Fixed(np.abs(noise(*shape)) / 100 + np.float32(0.005))


def terms(scale, zero):
    return Fixed(np.float32(scale)), Fixed(np.uint8(zero))


def int32(*values):
    return np.array(values, np.int32)


def layers():
    conv = noise(1, 2, 4, 4), fixed(2, 2, 3, 3), fixed(2)
    more = {"activation": "Clip", "activation_params": [-1.0, 2.0]}
    yield runtime_case("conv_residual", "FusedConv", *conv, noise(1, 2, 2, 2), **more)
    more = {"activation": "HardSigmoid", "activation_params": [0.3, 0.4]}
    yield runtime_case("conv_gate", "FusedConv", *conv, **more)
    gemm = noise(3, 4), fixed(5, 4), fixed(5)
    for name, own in {
        "Tanh": [],
        "LeakyRelu": ["alpha"],
        "Selu": ["alpha", "gamma"],
        "ThresholdedRelu": ["alpha"],
        "ScaledTanh": ["alpha", "beta"],
        "ParametricSoftplus": ["alpha", "beta"],
    }.items():
        more = {f"activation_{term}": 0.3 * (at + 1) for at, term in enumerate(own)}
        yield runtime_case(f"gemm_{name}", "FusedGemm", *gemm, transB=1, activation=name, **more)
    more = {"transA": 1, "transBatchA": 1, "transBatchB": 1, "alpha": 0.5}
    yield runtime_case("matmul_batches", "FusedMatMul", noise(4, 2, 3), noise(4, 2, 5), **more)
    for op in ("Gelu", "FastGelu", "QuickGelu"):
        yield runtime_case(op, op, TOKENS)
    yield runtime_case("BiasGelu", "BiasGelu", TOKENS, fixed(8))


def norms():
    skip = TOKENS, noise(3, 8), fixed(8), fixed(8, seed=2)
    for made in (
        runtime_case("skip", "SkipLayerNormalization", *skip, fixed(8, seed=3), outputs=4),
        runtime_case("skip_rms", "SkipSimplifiedLayerNormalization", *skip, outputs=4, epsilon=0.1),
    ):
        del made.model.graph.output[1:3]  # ONNX Runtime leaves the statistics unwritten
        made.model.graph.node[0].output[1:3] = ["", ""]
        yield made
    yield runtime_case("rms", "SimplifiedLayerNormalization", VARYING, fixed(8), domain="")
    yield case("before_its_opset", "LayerNormalization", TOKENS, fixed(8), fixed(8), opset=14)
    ids, segments = whole(np.int32, 2, 3, high=5), whole(np.int32, 2, 3, high=2)
    shapes = [(5, 8), (6, 8), (2, 8), (8,), (8,)]
    tables = [fixed(*shape, seed=at) for at, shape in enumerate(shapes)]
    mask = int32([1, 1, 0], [1, 0, 0])
    yield runtime_case("embed", "EmbedLayerNormalization", ids, segments, *tables, mask, outputs=3)
    operands = ids, None, *tables[:2], None, *tables[3:], None, int32([4, 0, 2])
    yield runtime_case("embed_positions", "EmbedLayerNormalization", *operands, outputs=2)
    stored = [Fixed(whole(np.uint8, *shape)) for shape in shapes]
    both = [terms(0.01 * (at + 1), 120 + at) for at in range(5)]
    operands = ids, segments, *stored, mask, *(each[0] for each in both), *(z for _, z in both)
    yield runtime_case("embed_quantised", "QEmbedLayerNormalization", *operands, outputs=2)


def attention():
    def projected(name, *operands, x=TOKENS, width=24, **more):
        weights = Fixed(noise(8, width) / 3), fixed(width)
        return runtime_case(name, "Attention", x, *weights, *operands, num_heads=2, **more)

    yield projected("lengths", int32(3, 1), x=VARYING, scale=0.3)
    yield projected("starts", int32(3, 2, 1, 0), width=20, qkv_hidden_sizes=[8, 8, 4])
    mask, past = int32([1, 0, 1, 1, 1], [0, 1, 1, 1, 0]), noise(2, 2, 2, 2, 4)
    yield projected("past", mask, past, outputs=2, unidirectional=1, mask_filter_value=-2.0)
    yield projected(
        "biased",
        whole(np.int32, 2, 3, 3, high=2) | np.eye(3, dtype=np.int32),
        None,
        noise(1, 2, 3, 3),
    )
    stored = whole(np.uint8, 2, 3, 8), Fixed(whole(np.int8, 8, 24) // 2), fixed(24)
    operands = *stored, np.float32(0.01), scales(24), int32(2, 3), np.uint8(120)
    yield runtime_case("quantised", "QAttention", *operands, num_heads=2)

    def multi(name, *operands, **more):
        return runtime_case(name, "MultiHeadAttention", TOKENS, *operands, num_heads=2, **more)

    yield multi("cross", noise(2, 5, 8), noise(2, 5, 6), fixed(22), mask, noise(2, 1, 3, 5))
    yield multi("cross_split", noise(2, 2, 5, 4), noise(2, 2, 5, 4, seed=1), fixed(24))
    operands = noise(2, 3, 8, seed=1), noise(2, 3, 8, seed=2), None, None, None, *past
    yield multi("decoder", *operands, outputs=3, unidirectional=1)
    for keys in (2, 5):
        operands = noise(2, keys, 8, seed=1), noise(2, keys, 8, seed=2)
        yield multi(f"causal_{keys}_keys", *operands, unidirectional=1)
    yield multi("causal_past", *operands, None, None, None, *past, outputs=3, unidirectional=1)
    for queries in (1, 3):
        operands = Bounded(noise(1, queries, 8), {1: "steps"}), noise(1, 5, 8), noise(1, 5, 4)
        more = {"num_heads": 2, "unidirectional": 1}
        yield runtime_case(f"causal_{queries}_queries", "MultiHeadAttention", *operands, **more)


def angles(pairs):
    return Fixed(np.cos(noise(9, pairs))), Fixed(np.sin(noise(9, pairs)))


def grouped(name, steps, stored, lengths, *others, packed=False, **more):
    parts = [noise(2, steps, width, seed=at) for at, width in enumerate((32, 16, 16))]
    parts = [np.concatenate(parts, 2), None, None] if packed else parts
    past = [noise(2, 1, stored, 16, seed=at) if stored else None for at in range(2)]
    sizes = int32(*lengths) - 1, Fixed(np.int32(max(lengths)))
    more |= {"outputs": 3, "num_heads": 2, "kv_num_heads": 1}
    return runtime_case(name, "GroupQueryAttention", *parts, *past, *sizes, *others, **more)


def bounded_cache(name, steps, stored):
    """Every length is known only at run time."""
    packed = Bounded(noise(1, steps, 64), {1: "steps"})
    past = [Bounded(noise(1, 1, stored, 16, seed=at), {2: "stored"}) for at in range(2)]
    sizes = int32(steps + stored - 1), np.int32(steps + stored)
    operands = packed, None, None, *past, *sizes, *angles(8)
    more = {"outputs": 3, "num_heads": 2, "kv_num_heads": 1, "do_rotary": 1}
    return runtime_case(name, "GroupQueryAttention", *operands, **more)


def rotary():
    positions = whole(np.int64, 2, 3, high=9)
    yield runtime_case("rotary", "RotaryEmbedding", TOKENS, positions, *angles(2), interleaved=1)
    yield runtime_case("rotary_offset", "RotaryEmbedding", VARYING, np.array([2]), *angles(2))
    operands = noise(2, 2, 3, 6), positions, *angles(2)
    yield runtime_case(
        "rotary_part", "RotaryEmbedding", *operands, rotary_embedding_dim=4, num_heads=2
    )
    yield grouped("prompt", 3, 0, (3, 3), *angles(8), packed=True, do_rotary=1, softcap=1.5)
    yield grouped("prompt_padded", 3, 5, (3, 2), smooth_softmax=1)
    yield grouped("token", 1, 4, (5, 3), *angles(8), do_rotary=1, rotary_interleaved=1)
    others = *angles(8), np.array([[7], [2]]), noise(2, 1, 1, 5), fixed(2)
    yield grouped("token_in_buffer", 1, 7, (4, 5), *others, do_rotary=1, local_window_size=3)
    yield bounded_cache("first_call", 3, 0)
    yield bounded_cache("later_call", 2, 4)


def quantised():
    weights = Fixed(whole(np.int8, 8, 5) // 2)
    yield runtime_case(
        "dynamic", "DynamicQuantizeMatMul", TOKENS, weights, scales(5), None, fixed(5)
    )
    operands = whole(np.uint8, 2, 3, 8), Fixed(whole(np.uint8, 8, 5)), np.float32(0.1), scales(5)
    operands += np.uint8(9), Fixed(whole(np.uint8, 5)), fixed(5)
    yield runtime_case("to_float", "MatMulIntegerToFloat", *operands)
    for name, x in {"zeros": np.zeros(5, np.float32), "ones": np.ones(5, np.float32)}.items():
        yield case(f"range_of_{name}", "DynamicQuantizeLinear", x, outputs=3)
    for bits, zero in ((2, None), (4, whole(np.uint8, 5, 2)), (4, noise(5, 3)), (8, None)):
        operands = noise(2, 40), Fixed(whole(np.uint8, 5, 3, 2 * bits)), scales(5, 3)
        operands += None if zero is None else Fixed(zero), None, fixed(5)
        name = f"bits_{bits}_{getattr(zero, 'dtype', None)}"
        yield runtime_case(name, "MatMulNBits", *operands, K=40, N=5, bits=bits, block_size=16)
    sides = whole(np.uint8, 3, 8), *terms(0.11, 100), whole(np.uint8, 8), *terms(0.07, 3)
    yield runtime_case("where", "QLinearWhere", TOKENS > 0, *sides, *terms(0.13, 90))
    operands = whole(np.uint8, 1, 4, 4, 3), *terms(0.11, 100), Fixed(whole(np.uint8, 2, 3, 2, 2))
    operands += *terms(0.013, 128), *terms(0.7, 120)
    yield runtime_case("channels_last", "QLinearConv", *operands, channels_last=1)


def dynamic_lstm(name, x, way, lengths=None, state=None, cell=None, **more):
    """Weights have 7 bits, past which ONNX Runtime's x86 kernels may saturate."""
    ways = 2 if way == "bidirectional" else 1
    stored = [Fixed(whole(np.int8, ways, size, 12) // 2) for size in (8, 3)]
    by_row = scales(ways, 12), Fixed(np.zeros((ways, 12), np.int8))
    by_direction = scales(ways), Fixed(np.zeros(ways, np.int8))
    rest = fixed(ways, 24), lengths, state, cell, None, *by_row, *by_direction
    more |= {"hidden_size": 3, "direction": way, "outputs": 3}
    return runtime_case(name, "DynamicQuantizeLSTM", x, *stored, *rest, **more)


def recurrent():
    yield dynamic_lstm("lstm_alone", noise(4, 1, 8), "bidirectional")
    # Its range is that of the steps that count.
    yield dynamic_lstm(
        "lstm_cut_short",
        noise(4, 1, 8) * np.float32([[[1]], [[1]], [[9]], [[9]]]),
        "reverse",
        int32(2),
    )
    # The sequences' states have different ranges, and are all rounded by the widest.
    batch = noise(4, 3, 8) * np.float32([[3], [0.3], [0.03]])
    yield dynamic_lstm("lstm_batch", batch, "bidirectional")
    yield dynamic_lstm(
        "lstm_batch_from_state", batch, "forward", None, noise(1, 3, 3), noise(1, 3, 3, seed=1)
    )
    yield dynamic_lstm("lstm_batch_bounded", Bounded(batch, {0: "steps", 1: "batch"}), "reverse")
    yield dynamic_lstm(
        "lstm_batch_shifted", batch, "forward", activations=["Sigmoid", "Tanh", "Sigmoid"]
    )


def equivalents():
    """Pairs of a node and the standard one whose answer it has to give."""
    operands = whole(np.uint8, 2, 3, 7), *terms(0.11, 100), *terms(0.07, 90)
    yield (
        runtime_case("mean", "QLinearReduceMean", *operands, axes=[-1], keepdims=1),
        runtime_case("mean", "QLinearGlobalAveragePool", *operands),
    )


FAMILIES = (layers, norms, attention, rotary, quantised, recurrent)
PAIRS = [*((each, each) for family in FAMILIES for each in family()), *equivalents()]


@pytest.fixture(scope="module")
def wanted(tmp_path_factory):
    return peer_outputs([oracle for _, oracle in PAIRS], tmp_path_factory.mktemp("peer"))


@pytest.fixture(scope="module")
def outcomes():
    return dict(run_cases(ETCH, [each for each, _ in PAIRS], BUILD))


@needs_peer
@pytest.mark.parametrize("name", [each.name for each, _ in PAIRS])
def test_agrees_with_onnx_runtime(name, wanted, outcomes):
    assert_outcome(outcomes[name], wanted[name])


def test_length_past_the_cache_gives_a_status(tmp_path):
    each = grouped("token", 1, 4, (5, 3))
    inputs = each.inputs | {"x5": int32(5, 2)}
    assert "out of range" in failure(each.model, tmp_path, inputs, *BUILD)


PROJECTION = TOKENS, fixed(8, 24), fixed(24)
REFUSED = [
    runtime_case('activation = "Mish"', "FusedGemm", noise(2, 2), noise(2, 2), activation="Mish"),
    runtime_case("do_rotary = 1", "Attention", *PROJECTION, num_heads=2, do_rotary=1),
    runtime_case("this form", "Attention", *PROJECTION, whole(np.int32, 8), num_heads=2),
    runtime_case("packed", "MultiHeadAttention", noise(1, 2, 2, 3, 4), num_heads=2),
    runtime_case("g_idx", "MatMulNBits", *PROJECTION, None, int32(0)),
    runtime_case(
        "cos_cache needs half as many columns, but has 4",
        "RotaryEmbedding",
        TOKENS,
        np.array([0]),
        *angles(4),
        rotary_embedding_dim=4,
        num_heads=1,
    ),
    dynamic_lstm("sequence_lens needs a batch of 1", noise(4, 2, 8), "forward", int32(4, 2)),
    grouped("k_scale", 1, 4, (5, 5), *[None] * 5, fixed(1)),
    grouped("k_quant_type", 1, 4, (5, 5), k_quant_type="PER_TENSOR"),
]


@pytest.mark.parametrize("refused", REFUSED, ids=lambda each: each.name)
def test_refusal_names_what_is_missing(refused, tmp_path):
    assert refused.name in refusal(refused.model, tmp_path)
