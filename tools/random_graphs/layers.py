"""Steps that combine many elements into each result."""

import math
from fractions import Fraction
from typing import Any

import numpy as np
from onnx import helper

from random_graphs.draft import SIZES, Draft, Step, require
from random_graphs.elementwise import unary
from random_graphs.graph import MOST_ELEMENTS


def reduce(d: Draft, x: str) -> str:
    op = d.pick("ReduceMean", "ReduceMean", "ReduceSum", "ReduceMax", "ReduceL2")
    return d.add(op, x, d.constant(sorted({d.axis(x), d.axis(x)})), keepdims=d.pick(0, 1))


def running_sum(d: Draft, x: str) -> str:
    axis = d.constant(d.axis(x))
    return d.add("CumSum", x, axis, exclusive=d.pick(0, 1), reverse=d.pick(0, 1))


def softmax(d: Draft, x: str) -> str:
    return d.add(d.pick("Softmax", "LogSoftmax"), x, axis=d.axis(x))


def normalise(d: Draft, x: str) -> str:
    axis = d.axis(x)
    scale, bias = (d.weight(d.shape(x)[axis:]) for _ in range(2))
    if d.chance(0.6):
        return d.add("LayerNormalization", x, scale, bias, axis=axis, epsilon=0.1)
    axes = d.constant([axis])
    centred = d.add("Sub", x, d.add("ReduceMean", x, axes))
    variance = d.add("ReduceMean", d.add("Mul", centred, centred), axes)
    spread = d.add("Sqrt", d.add("Add", variance, d.floats(0.1)))
    return d.add("Add", d.add("Mul", d.add("Div", centred, spread), scale), bias)


def matmul(d: Draft, x: str) -> str:
    require(d.shape(x))
    depth = d.shape(x)[-1]
    others = [name for name in d.pool if d.shape(name)[-2:-1] == [depth]]
    if others and d.chance(0.4):
        return d.add("MatMul", x, d.random.choice(others))
    width = d.pick(*SIZES, 40)
    if len(d.shape(x)) == 2 and d.chance(0.5):
        weights = d.weight([width, depth], depth**-0.5)
        return d.add("Gemm", x, weights, d.weight([width]), transB=1, alpha=d.pick(1.0, 0.5))
    return d.add("MatMul", x, d.weight([depth, width], depth**-0.5))


def recurrent(d: Draft, x: str) -> str:
    require(len(d.shape(x)) == 3)
    op, gates = d.pick(("LSTM", 4), ("GRU", 3))
    direction, ways = d.pick(("forward", 1), ("reverse", 1), ("bidirectional", 2))
    units = d.pick(1, 3, 5, 9)
    shapes = [[ways, gates * units, depth] for depth in (d.shape(x)[2], units)]
    weights = [d.weight(shape, 0.2) for shape in (*shapes, [ways, 2 * gates * units])]
    options: dict[str, Any] = {"hidden_size": units, "direction": direction}
    steps, batch = d.shape(x)[:2]
    if not d.graph.bounds and d.chance(0.3):
        weights.append(d.constant(d.numbers.integers(1, steps + 1, batch), np.int32))
    if op == "LSTM" and d.chance(0.3):
        weights += [""] * (6 - len(weights)) + [d.weight([ways, 3 * units], 0.2)]
    if d.chance(0.3):
        options["activations"] = ["HardSigmoid", "Softsign", "Tanh"][: gates - 1] * ways
        options |= {"activation_alpha": [0.3] * ways, "activation_beta": [0.4] * ways}
    results = d.graph.add_many(op, [x, *weights], 2, **options)
    return d.random.choice(results)


def window(d: Draft, x: str) -> dict[str, Any]:
    rank = len(d.shape(x)) - 2
    require(1 <= rank <= 3)
    sizes = d.random.choices([1, 2, 3, 3, 3, 5], k=rank)
    if d.chance(0.5):
        sizes = sizes[:1] * rank
    pads = [d.random.randint(0, size - 1) for size in sizes * 2]
    padded = np.add(d.shape(x)[2:], np.add(pads[:rank], pads[rank:]))
    dilations = d.random.choices([1, 1, 1, 2], k=rank)
    require(np.all(padded > (np.array(sizes) - 1) * dilations))
    strides = d.random.choices([1, 1, 2, 3], k=rank) if d.chance(0.4) else [1] * rank
    if set(dilations) == {1} and np.all(np.less_equal(strides, sizes)) and d.chance(0.15):
        padding = d.pick("SAME_UPPER", "SAME_LOWER")
        return {"kernel_shape": sizes, "strides": strides, "auto_pad": padding}
    return {"kernel_shape": sizes, "pads": pads, "strides": strides, "dilations": dilations}


def filters(d: Draft, x: str, sizes: list[int]) -> tuple[int, list[int]]:
    """A number of groups, and the shape of the weights."""
    channels = d.shape(x)[1]
    groups = d.pick(1, 1, 1, channels, 2 - channels % 2)
    count = d.pick(*SIZES, 32, 70) if groups == 1 else groups * d.pick(1, 1, 1, 3)
    return groups, [count, channels // groups, *sizes]


def conv(d: Draft, x: str) -> str:
    options = window(d, x)
    groups, shape = filters(d, x, options["kernel_shape"])
    bias = [d.weight(shape[:1])] if d.chance(0.7) else []
    y = d.add(
        "Conv", x, d.weight(shape, np.prod(shape[1:]) ** -0.5), *bias, group=groups, **options
    )
    if d.chance(0.8):
        return y
    variance = d.floats(np.abs(d.noise(shape[:1])) + 0.5)
    return d.add("BatchNormalization", y, *(d.weight(shape[:1]) for _ in range(3)), variance)


def residual(d: Draft, x: str) -> str:
    """Wide enough inside for Winograd's transforms to pay."""
    rank = len(d.shape(x)) - 2
    require(rank in (1, 2))
    y, reach, dilation = x, d.pick(1, 1, 2), d.pick(1, 1, 2)
    for count in (d.pick(20, 32), d.shape(x)[1]):
        shape = [count, d.shape(y)[1], *[2 * reach + 1] * rank]
        weights = d.weight(shape, np.prod(shape[1:]) ** -0.5)
        pads = [reach * dilation] * 2 * rank
        y = unary(d, d.add("Conv", y, weights, pads=pads, dilations=[dilation] * rank))
    return d.add("Add", x, y)


def excite(d: Draft, x: str) -> str:
    return d.add("Mul", x, unary(d, d.add(d.pick("GlobalAveragePool", "GlobalMaxPool"), x)))


def conv_transpose(d: Draft, x: str) -> str:
    options = window(d, x)
    channels = d.shape(x)[1]
    groups, own = d.pick(1, 1, channels, 2 - channels % 2), d.pick(*SIZES[:8])
    weights = d.weight([channels, own, *options["kernel_shape"]], 0.3)
    if "pads" in options:
        options["output_padding"] = [d.random.randrange(step) for step in options["strides"]]
    bias = [d.weight([groups * own])] if d.chance(0.5) else []
    return d.add("ConvTranspose", x, weights, *bias, group=groups, **options)


def pool(d: Draft, x: str) -> str:
    options = window(d, x) | {"dilations": None}
    if d.chance(0.5):
        return d.add("MaxPool", x, ceil_mode=int("pads" in options and d.chance(0.3)), **options)
    return d.add("AveragePool", x, count_include_pad=d.pick(0, 1), **options)


def resize(d: Draft, x: str) -> str:
    require(len(d.shape(x)) == 4)
    mode = d.pick("nearest", "linear")
    # ONNX Runtime leaves a tensor alone whose size a scale does not change.
    factors = [d.pick(1, 2, 3, *([0.5, 1.5] if extent > 1 else [])) for extent in d.shape(x)[2:]]
    return d.add("Resize", x, "", d.floats([1, 1, *factors]), mode=mode)


def resize_to_fit(d: Draft, x: str) -> str:
    """Nearest sampling that keeps the aspect ratio. ONNX Runtime works in float and misses some of
    its ties, so fractions give the answer."""
    require(len(d.shape(x)) >= 2 and not d.graph.bounds)
    half, sizes = Fraction(1, 2), [d.random.randint(1, 20) for _ in range(2)]
    policy, choose = d.pick(("not_larger", min), ("not_smaller", max))
    scale = choose(map(Fraction, sizes, d.shape(x)[-2:]))
    mapping = d.pick("half_pixel_symmetric", "half_pixel_symmetric", "half_pixel")
    mode, shift, rounded = d.pick(
        ("floor", 0 * half, math.floor),
        ("ceil", 0 * half, math.ceil),
        ("round_prefer_floor", -half, math.ceil),
        ("round_prefer_ceil", half, math.floor),
    )
    y = d.value(x)
    for axis in (-2, -1):
        length = y.shape[axis]
        count = math.floor(length * scale + half)
        require(0 < count * y.size // length <= MOST_ELEMENTS)
        first = half / scale - half
        if mapping == "half_pixel_symmetric":
            first = (length - 1 - (count - 1) / scale) * half
        y = y.take([rounded(first + at / scale + shift) for at in range(count)], axis, mode="clip")
    operands, result = [x, "", "", d.constant(sizes)], d.graph.name(y)
    ways: dict[str, Any] = {"keep_aspect_ratio_policy": policy, "nearest_mode": mode}
    ways |= {"coordinate_transformation_mode": mapping, "axes": [y.ndim - 2, y.ndim - 1]}
    d.graph.nodes.append(helper.make_node("Resize", operands, [result], **ways))
    return result


SMOOTH: list[Step] = [
    *[conv] * 6,
    *[reduce, matmul, pool, conv_transpose] * 2,
    *[running_sum, softmax, normalise, recurrent, residual, excite, resize],
]
