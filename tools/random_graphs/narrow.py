"""Layers whose weights are narrower than their float inputs, and the 8-bit floats."""

from functools import partial
from typing import Any

import numpy as np
from onnx import TensorProto, helper

from random_graphs import layers, quantised
from random_graphs.draft import SIZES, Draft, require
from random_graphs.graph import MOST_ELEMENTS

SMALL_FLOATS = [
    TensorProto.FLOAT8E4M3FN,
    TensorProto.FLOAT8E4M3FNUZ,
    TensorProto.FLOAT8E5M2,
    TensorProto.FLOAT8E5M2FNUZ,
]


def byte_weights(d: Draft, shape: list[int], axis: int, ignored: Any = False) -> str:
    """The weights are exactly 0 wherever `ignored`, which broadcasts, is true."""
    dtype = d.pick(np.int8, np.int8, np.uint8)
    middle = np.iinfo(dtype).min + 128
    stored = d.numbers.integers(-128, 128, shape) + middle
    scales = d.numbers.uniform(0.5, 1, d.pick([], [shape[axis]], [shape[axis]]))
    scales /= 64 * np.sqrt(stored.size / shape[axis])
    zeros = middle + d.numbers.integers(-20, 20, scales.shape) * d.pick(0, 1)
    spread = np.reshape(zeros, [-1] + [1] * (len(shape) - axis - 1))
    stored = np.where(ignored, spread, stored)
    terms = [d.floats(scales), d.constant(zeros, dtype)]
    return d.add("DequantizeLinear", d.constant(stored, dtype), *terms, axis=axis)


def weights(d: Draft, shape: list[int], axis: int) -> str:
    if d.chance(0.7):
        return byte_weights(d, shape, axis)
    halves = d.constant(d.noise(shape) / np.sqrt(np.prod(shape) / shape[axis]), np.float16)
    return d.add("Cast", halves, to=TensorProto.FLOAT)


def conv(d: Draft, x: str, source: Any = weights) -> str:
    options = layers.window(d, x)
    groups, shape = layers.filters(d, x, options["kernel_shape"])
    bias = [d.weight(shape[:1])] if d.chance(0.5) else []
    return d.add("Conv", x, source(d, shape, 0), *bias, group=groups, **options)


def dense(d: Draft, x: str, source: Any = weights) -> str:
    require(d.shape(x))
    return d.add("MatMul", x, source(d, [d.shape(x)[-1], d.pick(*SIZES, 70)], 1))


def beside_outliers(d: Draft, x: str) -> str:
    """A new input has channels of any size up to 1e30, which the weights ignore."""
    shape = d.shape(x)
    require(shape)
    is_conv = len(shape) in (3, 4) and d.chance(0.5)
    axis = 1 if is_conv else len(shape) - 1
    # Enough weights that a convolution does not widen them, and perhaps several blocks.
    shape[axis] = d.pick(2, 9, 64, 150, 600)
    require(np.prod(shape) <= MOST_ELEMENTS)
    huge = np.zeros(shape[axis], bool)
    huge[d.numbers.integers(0, huge.size, d.pick(1, 1, 3))] = True
    require(not huge.all())
    huge = huge.reshape([-1] + [1] * (len(shape) - axis - 1))
    factor = 10 ** d.random.uniform(1, d.pick(8, 8, 30))
    given = d.new_input((d.noise(shape) * np.where(huge, factor, 1)).astype(np.float32))
    if not is_conv:
        return dense(d, given, partial(byte_weights, ignored=huge[:, None]))
    options = layers.window(d, given)
    filters = [d.pick(*SIZES), shape[1], *options["kernel_shape"]]
    return d.add("Conv", given, byte_weights(d, filters, 0, huge), **options)


def blocks(d: Draft, x: str) -> str:
    require(len(d.shape(x)) > 1)
    depth, width, block, bits = d.shape(x)[-1], d.pick(*SIZES), d.pick(16, 32), d.pick(2, 4, 4, 8)
    count = -(-depth // block)
    stored = d.numbers.integers(0, 256, [width, count, block * bits // 8])
    terms = [d.floats(d.noise([width * count]) / 2**bits)]
    if d.chance(0.5):
        terms.append(
            d.constant(d.numbers.integers(0, 256, width * -(-count * bits // 8)), np.uint8)
        )
    sizes = {"K": depth, "N": width, "bits": bits, "block_size": block}
    return d.add(
        "MatMulNBits", x, d.constant(stored, np.uint8), *terms, domain="com.microsoft", **sizes
    )


def embedding(d: Draft, x: str) -> str:
    """Its table may be the projection of x too."""
    require(d.shape(x))
    count = d.pick(5, 40)
    table = weights(d, [count, d.shape(x)[-1]], d.pick(0, 0, 1))
    d.graph.outputs.append(d.add("Gather", table, d.given(d.numbers.integers(-count, count, 3), 1)))
    return d.add("MatMul", x, d.add("Transpose", table)) if d.chance(0.5) else x


def dynamic(d: Draft, x: str) -> str:
    """Its input is a new one, since a float that rounded otherwise would move a byte."""
    rounded = d.graph.add_many("DynamicQuantizeLinear", [d.new_input(d.noise(d.shape(x)))], 3)
    return d.pick(conv, dense)(d, d.add("DequantizeLinear", *rounded), byte_weights)


def recurrent(d: Draft, x: str, source: Any = weights) -> str:
    require(len(d.shape(x)) == 3)
    op, gates = d.pick(("GRU", 3), ("LSTM", 4), ("RNN", 1))
    way, units = d.pick("forward", "reverse", "bidirectional"), d.pick(3, 8, 17)
    ways = 2 if way == "bidirectional" else 1
    options = {"linear_before_reset": d.pick(0, 1)} if op == "GRU" else {}
    matrices = [source(d, [ways, gates * units, depth], 1) for depth in (d.shape(x)[2], units)]
    biases = [ways, 2 * gates * units]
    bias = byte_weights(d, biases, 0) if d.chance(0.3) else d.weight(biases, 0.3)
    return d.add(op, x, *matrices, bias, direction=way, hidden_size=units, **options)


def integer_recurrent(d: Draft, x: str) -> str:
    given, made = (d.pick(np.int8, np.uint8, np.int16, np.uint16) for _ in range(2))
    shape = [d.pick(1, 4, 9), d.pick(1, 2), d.pick(*SIZES, 300)]
    inputs = quantised.source(d, shape, given, 0.02 / quantised.fineness(given))
    states = recurrent(d, inputs.name, byte_weights)
    terms = quantised.parameters(d, 0.008 / quantised.fineness(made), made)
    stored = d.add("QuantizeLinear", states, *terms, domain=quantised.domain(made))
    d.graph.rounded.add(stored)
    d.graph.outputs.append(stored)
    return x


def small_float(d: Draft, x: str) -> str:
    """NumPy gives the answers, since ONNX Runtime cannot hand these types over."""
    name = d.new_input(d.noise(d.shape(x)))
    for code in (d.pick(*SMALL_FLOATS), TensorProto.FLOAT):
        result = d.graph.name(d.value(name).astype(helper.tensor_dtype_to_np_dtype(code)))
        d.graph.nodes.append(helper.make_node("Cast", [name], [result], to=code))
        name = result
    return d.add("Add", x, name)


STEPS = [
    conv,
    conv,
    dense,
    beside_outliers,
    blocks,
    embedding,
    dynamic,
    recurrent,
    integer_recurrent,
    small_float,
]
