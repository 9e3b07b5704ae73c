"""Single layers between integer tensors that the stretches of quantised.py leave out.

Some of these round twice, so each result is an output that may be a step from the reference.
"""

from collections.abc import Callable
from typing import Any

import ml_dtypes
import numpy as np
from onnx import helper

from random_graphs import layers
from random_graphs.domains import RUNTIME
from random_graphs.draft import SIZES, Draft, require
from random_graphs.graph import MOST_ELEMENTS
from random_graphs.quantised import domain, fineness, parameters, source

TYPES = (np.int8, np.int8, np.uint8, np.int16, np.uint16)
# Each with the middle of its range, and half of that range's size.
WEIGHT_TYPES: list[tuple[Any, int, int]] = [
    *[(ml_dtypes.int4, 0, 8), (np.int8, 0, 128)] * 2,
    (ml_dtypes.uint4, 8, 8),
    (np.int16, 0, 2**15),
    (np.uint16, 2**15, 2**15),
]


def real_input(d: Draft, shape: list[int], dtype: Any) -> str:
    require(np.prod(shape) <= MOST_ELEMENTS)
    return source(d, shape, dtype, d.random.uniform(0.01, 0.04) / fineness(dtype)).name


def give_rounded(d: Draft, name: str, dtype: Any) -> None:
    name = d.add("Relu", name) if d.chance(0.3) else name
    scale = (np.abs(d.value(name)).max() + 0.5) / d.pick(100, 200) / fineness(dtype)
    result = d.add("QuantizeLinear", name, *parameters(d, scale, dtype), domain=domain(dtype))
    d.graph.rounded.add(result)
    d.graph.outputs.append(result)


def stored_weights(d: Draft, shape: list[int], axis: int) -> str:
    """Of 4, 8 or 16 bits, and perhaps pruned. NumPy dequantises them, for the sake of the 4."""
    dtype, middle, half = d.random.choice(WEIGHT_TYPES)
    stored = d.numbers.integers(middle - half, middle + half, shape)
    if dtype is np.int8 or d.chance(0.2):
        density = d.pick(0.002, 0.03, 0.1, 0.2, 0.3)
        stored = np.where(d.numbers.random(shape) < density, stored, middle)
    scales = d.numbers.uniform(1, 2, d.pick([], [shape[axis]]))
    scales = np.asarray(scales / half / np.sqrt(stored.size / shape[axis]), np.float32)
    zeros = middle + d.numbers.integers(-3, 4, np.shape(scales)) * d.pick(0, 0, 0, 1)
    along = [-1] + [1] * (len(shape) - axis - 1)
    inputs = [d.constant(stored, dtype), d.floats(scales), d.constant(zeros, dtype)]
    real = d.graph.name(
        np.asarray((stored - np.reshape(zeros, along)) * scales.reshape(along), np.float32)
    )
    node = helper.make_node("DequantizeLinear", inputs, [real], axis=axis, domain=RUNTIME)
    d.graph.nodes.append(node)
    return real


def image_layer(d: Draft, x: str) -> str:
    """One with enough work for Winograd's form, or for a microkernel of its own. Its weights and
    inputs may lie at the ends of their range."""
    channels, count = d.pick(8, 13, 16, 35, 70), d.pick(7, 8, 16, 21)
    real = real_input(d, [d.pick(1, 1, 2), channels, d.pick(2, 5, 8), d.pick(3, 4, 8, 11)], np.int8)
    side = d.pick(1, 3, 3)
    shape, lowest = [count, channels, side, side], d.pick(-128, -127, -127)
    stored = d.numbers.integers(lowest, 128, shape)
    stored = np.where(stored < d.pick(-100, 0), lowest, 127) if d.chance(0.3) else stored
    scales = d.numbers.uniform(1, 2, count) / 128 / np.sqrt(stored.size / count)
    filters = d.add("DequantizeLinear", d.constant(stored, np.int8), d.floats(scales), axis=0)
    pads = [d.pick(1, 1, 0, 2) * (side // 2) for _ in range(4)]
    give_rounded(d, d.add("Conv", real, filters, d.floats(d.noise([count])), pads=pads), np.int8)
    return x


def product(d: Draft, x: str) -> str:
    shape = d.shape(x)
    require(shape)
    is_conv = len(shape) in (3, 4) and d.chance(0.6)
    # Enough weights for several slabs of nibbles, and for gaps of more than 255.
    shape[1 if is_conv else -1] = d.pick(*SIZES, 48, 48, 300)
    real = real_input(d, shape, dtype := d.pick(np.int8, np.int8, *TYPES))
    if is_conv:
        options = layers.window(d, real)
        groups, filters = layers.filters(d, real, options["kernel_shape"])
        bias = [d.floats(d.noise(filters[:1]))] if d.chance(0.5) else []
        name = d.add("Conv", real, stored_weights(d, filters, 0), *bias, group=groups, **options)
    else:
        name = d.add("MatMul", real, stored_weights(d, [shape[-1], d.pick(*SIZES, 70, 70)], 1))
    if d.chance(0.1):
        return name
    give_rounded(d, name, d.pick(dtype, dtype, dtype, *TYPES))
    return x


def affine(d: Draft, x: str) -> str:
    """A factor and an offset, each along any of the axes."""
    for op in ("Mul", "Add"):
        if d.chance(0.7):
            shape = [extent if d.chance(0.4) else 1 for extent in d.shape(x)]
            x = d.add(op, x, d.floats(d.noise(shape[d.pick(0, 1) :])))
    return x


def group_norm(d: Draft, x: str) -> str:
    """As PyTorch exports it. With a group for each channel it is an instance normalisation."""
    shape = d.shape(x)
    require(len(shape) > 2)
    groups = d.pick(*(count for count in range(1, shape[1] + 1) if shape[1] % count == 0))
    grouped = d.add("Reshape", x, d.constant([0, groups, -1]))
    terms = [d.floats(d.noise([groups])) for _ in range(2)]
    normal = d.add("InstanceNormalization", grouped, *terms, epsilon=0.1)
    return d.add("Reshape", normal, d.constant([0, *shape[1:]]))


def spelt_out_norm(d: Draft, x: str) -> str:
    """RMS or layer normalisation."""
    axes = d.constant(list(range(d.axis(x) % len(d.shape(x)), len(d.shape(x)))))
    values = d.add("Sub", x, d.add("ReduceMean", x, axes)) if d.chance(0.3) else x
    square = d.add("Mul", values, values) if d.chance(0.5) else d.add("Pow", values, d.floats(2))
    root = d.add("Sqrt", d.add("Add", d.add("ReduceMean", square, axes), d.floats(0.1)))
    if d.chance(0.5):
        return d.add("Div", values, root)
    return d.add("Mul", values, d.add("Reciprocal", root))


def norm(d: Draft, x: str) -> str:
    real = real_input(d, d.shape(x), dtype := d.pick(*TYPES))
    give_rounded(d, affine(d, d.pick(group_norm, spelt_out_norm)(d, real)), d.pick(dtype, *TYPES))
    return x


def squared_difference(d: Draft, x: str) -> str:
    other = [extent if d.chance(0.6) else 1 for extent in d.shape(x)]
    operands = [real_input(d, shape, d.pick(np.int8, np.uint8)) for shape in (d.shape(x), other)]
    difference = d.add(d.pick("Sub", "Sub", "Add"), *operands)
    if d.chance(0.3):
        give_rounded(d, difference, np.int8)
    give_rounded(d, d.add("Mul", difference, difference), d.pick(np.int8, np.uint8))
    return x


def choice(d: Draft, x: str) -> str:
    """Equal integers are common, so the order of ties is tested too."""
    real = real_input(d, d.shape(x), d.pick(*TYPES))
    axis = d.axis(real)
    if d.chance(0.3):
        real = d.add(d.pick("ReduceMax", "ReduceMin"), real, d.constant([d.axis(real)]))
    if d.chance(0.3):
        options = {"axis": axis, "select_last_index": d.pick(0, 1)}
        d.graph.outputs.append(d.add(d.pick("ArgMax", "ArgMin"), real, **options))
        return x
    count = d.constant([d.random.randint(1, min(d.shape(real)[axis], 5))])
    values, places = d.graph.add_many("TopK", [real, count], 2, axis=axis, largest=d.pick(0, 1))
    other = real_input(d, d.shape(real), d.pick(*TYPES))
    d.graph.outputs += [places, d.add("GatherElements", other, places, axis=axis)]
    return values


def suppression(d: Draft, x: str) -> str:
    require(not d.is_static)
    count, classes = d.pick(1, 7, 40), d.pick(1, 3)
    # Corners on a grid keep every overlap clear of the limit.
    boxes = d.new_input(d.numbers.integers(0, 6, [1, count, 4]).astype(np.float32), 0)
    scores = real_input(d, [1, count, classes], d.pick(*TYPES))
    require(len(np.unique(d.value(scores))) == count * classes)
    scores = d.add("Transpose", scores, perm=[0, 2, 1])
    floor = d.random.choice(d.value(scores).ravel()) + d.pick(0, 0, 1e-3, -1e-3)
    terms = [d.constant([d.pick(1, 4)]), d.floats([0.4037]), d.floats([floor])]
    d.graph.outputs.append(d.add("NonMaxSuppression", boxes, scores, *terms[: d.pick(2, 3, 3)]))
    return x


STEPS: list[Callable[[Draft, str], str]] = [
    *[product] * 3,
    *[norm] * 2,
    image_layer,
    squared_difference,
    choice,
    suppression,
]
