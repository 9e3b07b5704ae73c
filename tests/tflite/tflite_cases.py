"""One case or more for each operator. It imports nothing of the oracles', so the tests can list it.

A case is a function that adds operators to a `Builder` and gives their results.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

F, B, W, U = "float32", "int8", "int16", "uint8"
SAME, VALID = 0, 1
RELU, RELU_N1_TO_1, RELU6, TANH = 1, 2, 3, 4


@dataclass
class Case:
    name: str
    kind: str
    build: Callable
    is_micro: bool  # or else TensorFlow Lite Micro cannot run it, and LiteRT is the oracle
    steps: int  # by which a quantised result may differ
    tolerance: float  # of a float result, as a share of the largest


CASES = []


def case(name, build, micro=(F, B, W), litert=(), steps=1, wide_steps=None, tolerance=1e-5):
    for kind in (*micro, *litert):
        own = wide_steps if kind == W and wide_steps is not None else steps
        CASES.append(Case(name, kind, build, kind in micro, own, tolerance))


def cases(*arguments, **options):
    """As a decorator."""
    return lambda build: case(build.__name__, build, *arguments, **options)


def image(m, height=5, width=6, channels=4):
    """An input that is known as an image, since a pooling that changes nothing has made it."""
    x = m.input(1, height, width, channels)
    ones = dict.fromkeys(["strideW", "strideH", "filterWidth", "filterHeight"], 1)
    return m.op("MAX_POOL_2D", x, like=x, **ones)


def in_both_layouts(name, build, *arguments, **options):
    """`build` takes a tensor of [1, 5, 6, 4], which etch keeps channels-first if it is an image."""
    case(
        name,
        lambda m: np.hstack([build(m, m.input(1, 5, 6, 4)), build(m, image(m))]),
        *arguments,
        **options,
    )


# ---- Element-wise operators


def unary(op, *kinds, low=-2.0, high=3.0, fixed=None, options=None, **limits):
    def build(m):
        x = m.input(3, 17, low=low, high=high)
        return m.op(op, x, quantisation=(fixed or {}).get(m.kind), **(options or {}))

    case("_".join([op.lower(), *(options or {})]), build, *kinds, **limits)


SHARES = {B: (1 / 256, -128), W: (1 / 32768, 0), U: (1 / 256, 0)}
for name in "CEIL COS FLOOR NEG ROUND SIN SQUARE".split():
    unary(name, [F])
unary("ABS")
unary("ELU", [F, B])
unary("EXP", [F], [B])
unary("GELU", [], [F, B])
unary("GELU", [], [F], options={"approximate": True})
unary("HARD_SWISH", [F, B])
unary("LEAKY_RELU", options={"alpha": 0.3})
unary("LOG", [F], low=0.1)
unary("LOGISTIC", [F, B, W], [U], fixed=SHARES)
unary("LOG_SOFTMAX", [F, B], fixed={B: (1 / 16, 127)})
unary("L2_NORMALIZATION", [F, B], fixed={B: (1 / 128, 0)})
unary("RELU")
unary("RELU6", [F], [B], high=8.0)
unary("RELU_0_TO_1", [], [F, B])
unary("RELU_N1_TO_1", [], [F, B])
unary("RSQRT", [F, B], low=0.5)
unary("SIGN", [], [F])
unary("SOFTMAX", [F, B, W], [U], fixed=SHARES, options={"beta": 0.7})
unary("SQRT", [F], low=0.0)
# The oracle interpolates in a table of 256 entries.
unary("TANH", fixed={B: (1 / 128, 0), W: (1 / 32768, 0)}, wide_steps=2)


def binary(op, *kinds, low=-2.0, dtype=None, keeps=False, wide_steps=None, **options):
    def build(m, x):
        others = [m.input(1, 5, 6, 4, low=low), m.constant(4, low=low), m.constant(6, 1, low=low)]
        return [m.op(op, x, y, dtype=dtype, like=x if keeps else None, **options) for y in others]

    in_both_layouts(op.lower(), build, *kinds, wide_steps=wide_steps)


binary("ADD", [F, B, W], [U], fusedActivationFunction=RELU, potScaleInt16=False)
binary("SUB", fusedActivationFunction=RELU_N1_TO_1, potScaleInt16=False)
binary("MUL", fusedActivationFunction=RELU6)
binary("DIV", [F, B], low=1.0)
binary("FLOOR_DIV", [F])
binary("FLOOR_MOD", [F])
binary("SQUARED_DIFFERENCE", wide_steps=2)  # the oracle rounds the difference first
binary("MAXIMUM", keeps=True)
binary("MINIMUM", keeps=True)
for name in "EQUAL NOT_EQUAL GREATER GREATER_EQUAL LESS LESS_EQUAL".split():
    binary(name, [F, B], dtype="bool")
in_both_layouts(
    "prelu", lambda m, x: m.op("PRELU", x, m.constant(1, 1, 4, low=-0.5, high=0.9)), [F, B]
)
case("pow", lambda m: m.op("POW", m.input(9, low=0.1), m.input(9)), [], [F])
# TensorFlow Lite Micro's ADD_N and CUMSUM start from the stored value 0, so that has to mean 0.
case("add_n", lambda m: m.op("ADD_N", *(m.input(2, 7, high=2.0) for _ in range(3))), [F, B])


@cases([], [F])
def whole_numbers(m):
    x, y = m.input(12, low=-30, high=30, dtype="int32"), m.ints([7, -7, 3, -3] * 3)
    ops = "ADD SUB MUL DIV FLOOR_DIV FLOOR_MOD MAXIMUM".split()
    return [m.op(op, x, y, dtype="int32") for op in ops]


@cases([F])
def logic(m):
    x, y = m.input(3, 4, dtype="bool"), m.input(4, dtype="bool")
    both = [m.op(op, x, y, dtype="bool") for op in ("LOGICAL_AND", "LOGICAL_OR")]
    every = m.op("REDUCE_ALL", x, m.ints([1]), dtype="bool")
    return [*both, every, m.op("LOGICAL_NOT", x, dtype="bool")]


@cases()
def select_v2(m):
    x = image(m)
    return m.op("SELECT_V2", m.input(6, 1, dtype="bool"), x, m.constant(4), like=x)


@cases([], [F])
def select_rows(m):
    flags = m.input(3, dtype="bool")
    return [
        m.op("SELECT", flags, m.input(3, 3), m.input(3, 3)),
        m.op("REDUCE_ANY", flags, m.ints([0]), dtype="bool", keepDims=True),
    ]


@cases([F])
def cast(m):
    whole = m.op("CAST", m.input(9, low=-9.0, high=9.0), dtype="int32")
    return [whole, m.op("CAST", whole), m.op("CAST", m.input(5, dtype="bool"))]


@cases([F])
def conversions(m):
    def into(x, dtype, quantisation):
        return m.op("QUANTIZE", x, to=[m.tensor([11], dtype, quantisation)])

    x = into(m.input(11), B, (0.02, -20))
    wide = into(x, W, (0.0001, 0))
    floats = m.op("DEQUANTIZE", wide, to=[m.tensor([11], F)])
    return [
        x,
        wide,
        floats,
        into(x, B, (0.03, 5)),
        into(x, U, (0.02, 108)),
        into(wide, "int32", (0.01, 0)),
    ]


# ---- Reductions


def reduction(op, *kinds, keeps=False):
    def build(m, x):
        return [
            m.op(op, x, m.ints(axes), like=x if keeps else None, keepDims=keeps_axes)
            for axes, keeps_axes in (([1, 2], False), ([2, -3, 1], True), (-1, False))
        ]

    in_both_layouts(op.lower(), build, *kinds)


reduction("MEAN")
reduction("SUM")
reduction("REDUCE_MAX", [F, B], keeps=True)
reduction("REDUCE_MIN", [F, B], keeps=True)
reduction("REDUCE_PROD", [], [F])
case(
    "arg_max", lambda m: m.op("ARG_MAX", image(m), m.ints(-1), dtype="int32", outputType=2), [F, B]
)
case(
    "arg_min",
    lambda m: m.op("ARG_MIN", m.input(4, 9), m.ints([0]), dtype="int32", outputType=2),
    [F, B],
)
case("cumsum", lambda m: m.op("CUMSUM", m.input(3, 5, high=2.0), m.ints(1), exclusive=True), [F, B])
case("cumsum_back", lambda m: m.op("CUMSUM", m.input(3, 5), m.ints(-2), reverse=True), [F])


@cases([], [F, B])
def top_k(m):
    x = m.input(2, 9)
    return m.op("TOPK_V2", x, m.ints(3), to=[m.like(x, [2, 3]), m.tensor([2, 3], "int32")])


# ---- Movement


def moved(name, op, *operands, kinds=(F, B, W), litert=(), **options):
    def build(m, x):
        return m.op(op, x, *map(m.ints, operands), like=x, **options)

    in_both_layouts(name, build, kinds, litert, steps=0)


PADS = [[0, 0], [1, 2], [3, 0], [0, 1]]
moved("reshape", "RESHAPE", [2, -1, 3])
moved("reshape_by_option", "RESHAPE", newShape=[30, 4])
moved("squeeze", "SQUEEZE")
moved("squeeze_listed", "SQUEEZE", squeezeDims=[-4])
moved("expand_dims", "EXPAND_DIMS", -2)
moved("transpose", "TRANSPOSE", [3, 1, 0, 2])
moved("broadcast_to", "BROADCAST_TO", [2, 5, 6, 4])
moved("tile", "TILE", [2, 1, 3, 1], kinds=[], litert=[F, B])
in_both_layouts(
    "slice",
    lambda m, x: m.op(
        "SLICE", x, m.ints([0, 1, 2, 1]), m.ints([1, -1, 3, 2]), to=[m.like(x, [1, 4, 3, 2])]
    ),
    steps=0,
)
moved("strided_slice", "STRIDED_SLICE", [0, -2, 1, 3], [1, 0, 6, 0], [1, -1, 2, -2], endMask=8)
moved(
    "strided_slice_single",
    "STRIDED_SLICE",
    [0, 1, -1, 0],
    [0, 4, 0, 3],
    [1] * 4,
    beginMask=1,
    endMask=1,
    shrinkAxisMask=4,
)
moved(
    "strided_slice_ellipsis",
    "STRIDED_SLICE",
    [0, 0, 0, 1, 0],
    [0, 0, 0, 2, 0],
    [1] * 5,
    kinds=[],
    litert=[F],
    newAxisMask=21 - 4,
    ellipsisMask=4,
    beginMask=2,
    endMask=2,
)
moved("reverse", "REVERSE_V2", [2])
moved("pad", "PAD", PADS, litert=[U])
moved("mirror_pad", "MIRROR_PAD", PADS, kinds=[F, B])
moved("mirror_pad_symmetric", "MIRROR_PAD", PADS, kinds=[F, B], mode=1)
moved("gather", "GATHER", [[3, 0], [5, 3]], kinds=[F, B], axis=2)
moved("gather_batch", "GATHER", [[3, 0, 1]], kinds=[F, B], axis=-2, batchDims=1)
moved("gather_nd", "GATHER_ND", [[0, 3], [0, 1]], kinds=[F, B])
# TensorFlow Lite Micro pads with whatever its arena held.
moved("space_to_batch", "SPACE_TO_BATCH_ND", [2, 3], [[1, 0], [1, 2]], kinds=[], litert=[F, B])
moved("unpack", "UNPACK", outputs=4, num=4, axis=-1)
moved("split_v", "SPLIT_V", [1, -1, 2], 2, outputs=3, numSplits=3)
moved("zeros_like", "ZEROS_LIKE", kinds=[F, B])
in_both_layouts(
    "split", lambda m, x: m.op("SPLIT", m.ints(-1), x, like=x, outputs=2, numSplits=2), steps=0
)
in_both_layouts(
    "pad_v2", lambda m, x: m.op("PADV2", x, m.ints(PADS), m.constant(1), like=x), steps=0
)
case(
    "embedding",
    lambda m: m.op(
        "EMBEDDING_LOOKUP", m.input(5, low=0, high=7, dtype="int32"), m.weights(7, 3, dtype=B)
    ),
    [F],
)


@cases(steps=0)
def concatenation(m):
    x = image(m)
    return [
        m.op("CONCATENATION", x, m.input(*shape), like=x, axis=axis)
        for shape, axis in (((1, 2, 6, 4), 1), ((1, 5, 6, 3), -1))
    ]


@cases([], [U])
def concatenation_of_scales(m):
    return m.op("CONCATENATION", m.input(2, 3), m.input(2, 5, high=9.0), axis=1)


@cases(steps=0)
def pack(m):
    x = m.input(2, 3)
    return m.op("PACK", x, m.input(2, 3), like=x, valuesCount=2, axis=-2)


@cases([F, B], steps=0)
def blocks(m):
    x, line = m.input(6, 2, 4, 8), m.input(4, 6, 3)
    return [
        m.op("DEPTH_TO_SPACE", x, like=x, blockSize=2),
        m.op("SPACE_TO_DEPTH", x, like=x, blockSize=2),
        m.op("BATCH_TO_SPACE_ND", x, m.ints([2, 3]), m.ints([[1, 0], [2, 1]]), like=x),
        m.op("BATCH_TO_SPACE_ND", line, m.ints([2]), m.ints([[0, 1]]), like=line),
        m.op("SPACE_TO_BATCH_ND", line, m.ints([2]), m.ints([[0, 0]]), like=line),
    ]


@cases([F])
def shapes(m):
    return [
        m.op("SHAPE", m.input(2, 3, 5), dtype="int32", outType=2),
        m.op("BROADCAST_ARGS", m.ints([3, 1, 2]), m.ints([4, 1]), dtype="int32"),
        m.op("FILL", m.ints([2, 3]), m.input()),
    ]


@cases([], [F])
def computed_shapes(m):
    """As Keras writes a Reshape that keeps an open batch."""
    x = m.input(1, 3, 4)
    x.fields.shapeSignature = [-1, 3, 4]
    shape = m.op("SHAPE", x, dtype="int32", outType=2)
    batch = m.op(
        "STRIDED_SLICE", shape, *map(m.ints, ([0], [1], [1])), like=shape, shrinkAxisMask=1
    )
    wanted = m.op("PACK", batch, m.ints(12), like=shape, valuesCount=2)
    return [m.op("RESHAPE", x, wanted), m.op("RANGE", batch, m.ints(9), m.ints(3), like=shape)]


@cases([F, B], steps=0)
def moving_windows(m):
    x = m.input(5, 6, 2)
    inside = m.fed([[0, 0, 0], [3, 1, 0], [1, 3, 0], [2, 2, 0]], "int32")
    anywhere = m.fed([[0, 0, 0], [4, 1, 0], [-1, 9, 1], [2, 2, 0]], "int32")
    return [
        m.op("SLICE", x, inside, m.ints([2, 3, 2]), to=[m.like(x, [2, 3, 2])]),
        m.op("DYNAMIC_UPDATE_SLICE", x, m.input(2, 3, 2), anywhere, like=x),
    ]


# ---- Layers


def convolution(m, x, shape=(6, 3, 2, 4), dtype=None, has_bias=True, **options):
    weights = m.weights(*shape, axis=0, dtype=dtype)
    bias = m.bias(shape[0], x, weights) if has_bias else None
    return m.op("CONV_2D", x, weights, bias, **{"strideW": 1, "strideH": 1} | options)


def depthwise(m, x, multiplier=1, dtype=None, **options):
    weights = m.weights(1, 3, 2, 4 * multiplier, axis=3, dtype=dtype)
    options = {"strideW": 1, "strideH": 1, "depthMultiplier": multiplier} | options
    return m.op("DEPTHWISE_CONV_2D", x, weights, m.bias(4 * multiplier, x, weights), **options)


def dense(m, x, outputs, inputs, axis=None, dtype=None, **options):
    weights = m.weights(outputs, inputs, axis=axis, dtype=dtype)
    return m.op("FULLY_CONNECTED", x, weights, m.bias(outputs, x, weights), **options)


@cases([F, B, W], [U])
def convolutions(m):
    x = m.input(2, 7, 8, 4)
    padded = m.op("PAD", x, m.ints([[0, 0], [1, 1], [0, 1], [0, 0]]), like=x)
    return [
        convolution(m, x, strideH=2, strideW=3, fusedActivationFunction=RELU6),
        convolution(m, x, padding=VALID, dilationHFactor=2, dilationWFactor=3),
        convolution(m, padded, padding=VALID, fusedActivationFunction=RELU),
        depthwise(m, x, strideH=2, fusedActivationFunction=RELU_N1_TO_1),
        depthwise(m, x, 2, padding=VALID, dilationWFactor=2),
    ]


case("grouped_convolution", lambda m: convolution(m, image(m), (6, 3, 3, 2)), [F, B])
# LiteRT, which runs the trial, needs a bias.
case("convolution_without_bias", lambda m: convolution(m, image(m), has_bias=not m.trial), [F, B])


@cases([F, B, W], [U])
def fully_connected(m):
    return [
        dense(m, image(m), 7, 120, fusedActivationFunction=RELU),
        dense(m, m.input(2, 3, 10), 4, 5),
        dense(m, m.input(2, 3, 10), 4, 10, axis=0, keepNumDims=True),
    ]


def narrow_layers(dtype):
    def build(m):
        x, own = m.input(1, 5, 6, 4), dtype if m.trial else None
        return [
            convolution(m, x, dtype=own),
            depthwise(m, x, dtype=own),
            dense(m, x, 3, 15, dtype=own),
        ]

    return build


case("four_bit_weights", narrow_layers("int4"), [B])
# LiteRT rounds these layers' inputs to bytes, and etch does not.
case("hybrid_weights", narrow_layers("int8"), [], [F], tolerance=0.02)


@cases([], [F])
def half_precision_weights(m):
    weights = m.op("DEQUANTIZE", m.weights(5, 3, 3, 4, dtype="float16"))
    return m.op("CONV_2D", image(m), weights, m.weights(5), strideW=1, strideH=1)


@cases()
def transposed_convolutions(m):
    x = m.input(1, 3, 4, 2)
    results = []
    for window, size, padding, has_bias in (
        ((3, 4), (6, 12), SAME, True),
        ((3, 2), (5, 10), SAME, False),
        ((4, 2), (9, 12), VALID, True),
    ):
        weights = m.weights(5, *window, 2, axis=0)
        bias = [m.bias(5, x, weights)] * has_bias
        options = {
            "strideH": 2,
            "strideW": 3,
            "padding": padding,
            "fusedActivationFunction": has_bias,
        }
        results.append(m.op("TRANSPOSE_CONV", m.ints([1, *size, 5]), weights, x, *bias, **options))
    return results


@cases([], [F])
def transposed_convolution_of_open_size(m):
    x = m.input(1, 3, 4, 2)
    shape = m.op(
        "MUL", m.op("SHAPE", x, dtype="int32", outType=2), m.ints([1, 2, 2, 1]), dtype="int32"
    )
    y = m.op("TRANSPOSE_CONV", shape, m.weights(2, 5, 3, 2), x, strideH=2, strideW=2)
    x.fields.shapeSignature = y.fields.shapeSignature = [1, -1, -1, 2]
    return y


def pooling(op, *kinds):
    def build(m):
        x = m.input(2, 7, 8, 3)
        window = {"filterHeight": 3, "filterWidth": 2, "like": x}
        return [
            m.op(op, x, **window, strideH=2, strideW=1, fusedActivationFunction=RELU_N1_TO_1),
            m.op(op, x, **window, strideH=1, strideW=3, padding=VALID),
        ]

    case(op.lower(), build, *kinds)


pooling("AVERAGE_POOL_2D", [F, B, W], [U])
pooling("MAX_POOL_2D")
pooling("L2_POOL_2D", [F])


@cases()
def batch_matmul(m):
    x = m.input(2, 3, 5)
    return [
        m.op("BATCH_MATMUL", x, m.input(2, 5, 4)),
        m.op("BATCH_MATMUL", x, m.input(1, 4, 3), adjX=True, adjY=True),
    ]


def resizing(op, *kinds, **limits):
    def build(m):
        x = m.input(1, 4, 6, 2)
        return [
            m.op(op, x, m.ints(size), like=x, **options)
            for size in ([8, 18], [7, 4])
            for options in ({}, {"alignCorners": True}, {"halfPixelCenters": True})
        ]

    case(op.lower(), build, *kinds, **limits)


resizing("RESIZE_BILINEAR", [F, B])
resizing("RESIZE_NEAREST_NEIGHBOR", steps=0)


# ---- State and control flow


def lstm(m, cell_clip, is_time_major, bias_shift=0.0):
    x = m.input(5, 2, 6, low=-1.0, high=1.0)
    units, batch = 7, 2 if is_time_major else 5
    by_input = [m.weights(units, 6) for _ in range(4)]
    by_state = [m.weights(units, units) for _ in range(4)]
    biases = [m.bias(units, x, each, bias_shift) for each in by_input]
    hidden = m.tensor([batch, units], m.kind, m.fitted(-0.9, 1), isVariable=True)
    is_float = m.kind == F
    cell = m.tensor(
        [batch, units], F if is_float else W, None if is_float else (2**-12, 0), isVariable=True
    )
    inputs = [x, *by_input, *by_state, *[None] * 3, *biases, None, None, hidden, cell, *[None] * 4]
    options = {"fusedActivationFunction": TANH, "cellClip": cell_clip, "timeMajor": is_time_major}
    return m.op(
        "UNIDIRECTIONAL_SEQUENCE_LSTM", *inputs, to=[m.like(hidden, [5, 2, units])], **options
    )


# The oracle rounds the gates and the states at each step, and etch only between calls. Its cells
# are in units of 2^-12, which is 8 steps of an int16 result.
case("lstm", lambda m: lstm(m, 10.0, False), steps=2, wide_steps=8)
case("lstm_that_clips", lambda m: lstm(m, 0.6, True, 2.0), steps=2, wide_steps=8)


def svdf(m, rank, state_type):
    x = m.input(2, 5)
    state_type = F if m.kind == F else state_type
    state = m.tensor([2, 6 * 3], state_type, m.fitted(-4, 5, state_type), isVariable=True)
    features, over_time = m.weights(6, 5), m.weights(6, 3, dtype=state_type, size=0.3)
    bias = m.bias(6 // rank, state, over_time)
    return m.op(
        "SVDF", x, features, over_time, bias, state, rank=rank, fusedActivationFunction=RELU
    )


case("svdf", lambda m: svdf(m, 2, W), [F, B])
case("svdf_of_bytes", lambda m: svdf(m, 1, B), [B])


def handle(m, name):
    return m.op(
        "VAR_HANDLE", to=[m.tensor([], "resource")], container="", sharedName=m.prefix + name
    )


def initialise(m, **values):
    def body():
        for name, value in values.items():
            m.op("ASSIGN_VARIABLE", handle(m, name), value(), to=[])
        return []

    m.op("CALL_ONCE", to=[], initSubgraphIndex=m.subgraph(body))


def cached(m, name, x, steps):
    """The latest steps of an image, as streaming models keep them."""
    variable, (_, added, *rest) = handle(m, name), x.fields.shape
    kept = m.op("READ_VARIABLE", variable, to=[m.like(x, [1, steps, *rest])])
    whole = m.op("CONCATENATION", kept, x, to=[m.like(x, [1, steps + added, *rest])], axis=1)
    bounds = map(m.ints, ([0, -steps, 0, 0], [0] * 4, [1] * 4))
    latest = m.op("STRIDED_SLICE", whole, *bounds, to=[m.like(kept)], beginMask=13, endMask=15)
    m.op("ASSIGN_VARIABLE", variable, latest, to=[])
    return whole


@cases([F, B, W], [U])
def variables(m):
    x = m.input(1, 1, 2, 4)
    zeros = m.stored(np.zeros((1, 2, 2, 4)), m.kind, x.quantisation)
    initialise(
        m, zero=lambda: m.like(x, zeros.shape, data=zeros), other=lambda: m.constant(1, 3, 2, 4)
    )
    return [convolution(m, cached(m, "zero", x, 2), padding=VALID), cached(m, "other", x, 3)]


case("variable_that_is_never_set", lambda m: cached(m, "unset", m.input(1, 1, 2, 4), 1), [F, B])


def stated(m, op, x, *others, **options):
    """For a subgraph, whose results the trial does not see."""
    return m.op(op, x, *others, to=[m.like(x)], **options)


def add_to(m, name, x):
    variable = handle(m, name)
    total = stated(m, "ADD", m.op("READ_VARIABLE", variable, to=[m.like(x)]), x)
    m.op("ASSIGN_VARIABLE", variable, total, to=[])
    return total


@cases([F])
def branch(m):
    x, flag = m.input(2, 3), m.fed([[True], [False], [True], [False]], "bool")
    initialise(m, total=lambda: m.constant(2, 3))
    yes = m.subgraph(lambda x: [add_to(m, "total", x)], x)
    no = m.subgraph(lambda x: [stated(m, "MUL", x, m.constant(3))], x)
    y = m.op("IF", flag, x, to=[m.like(x)], thenSubgraphIndex=yes, elseSubgraphIndex=no)
    return [y, m.op("READ_VARIABLE", handle(m, "total"), to=[m.like(x)])]


@cases([F])
def loop(m):
    carried = [m.fed([[0], [2], [5], [1]], "int32"), m.input(2, 3), m.constant(3)]
    initialise(m, total=lambda: m.constant(2, 3))

    def goes_on(count, *_):
        return [m.op("LESS", count, m.ints([3]), to=[m.tensor([1], "bool")])]

    def body(count, x, factors):
        return [
            stated(m, "ADD", count, m.ints([1])),
            add_to(m, "total", stated(m, "MUL", x, factors)),
            factors,
        ]

    indices = {
        "condSubgraphIndex": m.subgraph(goes_on, *carried),
        "bodySubgraphIndex": m.subgraph(body, *carried),
    }
    return m.op("WHILE", *carried, to=[m.like(each) for each in carried], **indices)


@cases([], [F])
def loop_that_fills_a_list(m):
    """As Keras's GRU is converted: each step is put between two slices of sizes that vary."""
    x = m.input(4, 1, 3)
    carried = [m.ints(0), m.constant(4, 1, 3), m.constant(1, 3), x]

    def whole(op, shape, *operands, **options):
        return m.op(op, *operands, to=[m.tensor(shape, "int32")], **options)

    def varying(op, *operands, **options):
        return m.op(op, *operands, to=[m.like(x, [1, 1, 3], shapeSignature=[-1] * 3)], **options)

    def goes_on(step, *_):
        return [m.op("LESS", step, m.ints(4), to=[m.tensor([], "bool")])]

    def body(step, results, state, steps):
        state = stated(m, "ADD", m.op("GATHER", steps, step, to=[m.like(state)]), state)
        following = stated(m, "ADD", step, m.ints(1))
        at, after = (whole("RESHAPE", [1], each, m.ints([1])) for each in (step, following))
        sizes = whole("CONCATENATION", [3], at, m.ints([-1, -1]))
        starts = whole("CONCATENATION", [3], after, m.ints([0, 0]))
        parts = [
            varying("SLICE", results, m.ints([0, 0, 0]), sizes),
            m.op("EXPAND_DIMS", state, m.ints(0), to=[m.like(x, [1, 1, 3])]),
            varying("SLICE", results, starts, m.ints([-1] * 3)),
        ]
        return [following, varying("CONCATENATION", *parts), state, steps]

    indices = {
        "condSubgraphIndex": m.subgraph(goes_on, *carried),
        "bodySubgraphIndex": m.subgraph(body, *carried),
    }
    return m.op("WHILE", *carried, to=[m.like(each) for each in carried], **indices)[1:3]
