"""Draws single layers for the sweep of the cores, and counts the work that each cannot avoid.

Images come and go with their channels last, as they lie between the layers of a network.
"""

import math
import random
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from core_limits import Work
from fit_costs.network import ACTIVATION_TYPES, Network
from onnx import TensorProto

CHANNELS = (1, 2, 3, 4, 5, 8, 12, 16, 19, 24, 32, 50, 64)
PRODUCTS = 200_000  # what a layer's size aims at
ELEMENTS = 8_000  # likewise, of its input or of its output


@dataclass(frozen=True)
class Drawn:
    description: str
    output: str
    work: Work


class Drawing:
    """Adds one layer to a network, whose `numbers` are the layer's."""

    def __init__(self, network: Network, dice: random.Random) -> None:
        self.network = network
        self.dice = dice
        self.stored = ACTIVATION_TYPES.get(network.numbers)
        self.numbers = network.numbers if self.stored else "float"

    def pick(self, *choices: Any) -> Any:
        return self.dice.choice(choices)

    def input(self, *shape: int) -> str:
        if self.stored is None:
            return self.network.input(*shape)
        whole = self.network.input(*shape, dtype=self.stored)
        zero = self.stored(-3 if self.stored is np.int8 else 0)
        return self.network.node("DequantizeLinear", whole, 3 / np.iinfo(self.stored).max, zero)

    def image_size(self, pixels: float, least: int = 1) -> list[int]:
        """The height and the width. One time in four there is a single row."""
        if self.dice.random() < 0.25:
            return [1, max(round(pixels), least)]
        height = max(round(math.sqrt(pixels) * self.dice.uniform(0.6, 1.4)), least)
        return [height, max(round(pixels / height), least)]

    def image_shape(self, elements: float = ELEMENTS) -> list[int]:
        channels = self.pick(*CHANNELS)
        return [1, channels, *self.image_size(elements / channels, 4)]

    def image(self, shape: list[int]) -> str:
        return self.network.node(
            "Transpose", self.input(1, *shape[2:], shape[1]), perm=[0, 3, 1, 2]
        )

    def matrix_shape(self) -> list[int]:
        width = self.pick(2, 3, 7, 10, 33, 64, 250, ELEMENTS)
        return [ELEMENTS // width, width]

    def stored_result(self, real: str) -> str:
        if self.stored is None:
            return real
        zero = self.stored(5 if self.stored is np.int8 else 0)
        return self.network.node("QuantizeLinear", real, 4 / np.iinfo(self.stored).max, zero)

    def moved_result(self, real: str) -> str:
        """With the scale of the inputs, so that nothing has to be computed."""
        if self.stored is None:
            return real
        zero = self.stored(-3 if self.stored is np.int8 else 0)
        return self.network.node("QuantizeLinear", real, 3 / np.iinfo(self.stored).max, zero)

    def channels_last(self, image: str) -> str:
        return self.network.node("Transpose", image, perm=[0, 2, 3, 1])

    def work(self, accesses: float, results: float = 0, operations: float = 0) -> Work:
        """`results` are those that an integer layer has to requantise."""
        return {
            f"{self.numbers} access": accesses,
            f"{self.numbers} operation": operations,
            "requantisation": results if self.stored else 0,
        }

    def products(self, count: float, inputs: float, results: float, shared: bool) -> Work:
        unit = f"{self.numbers} {'' if shared else 'unshared '}product"
        return {**self.work(inputs + results, results, 2 * results), unit: count}


def sizes(shape: list[int]) -> str:
    return "x".join(map(str, shape))


def convolution(d: Drawing, kind: str = "plain") -> Drawn:
    channels, filters, groups = d.pick(*CHANNELS), d.pick(*CHANNELS), 1
    if kind == "depthwise":
        groups = channels = max(channels, 2)
        filters = channels * d.pick(1, 1, 1, 2)
    elif kind == "grouped":
        groups = d.pick(2, 4)
        channels, filters = groups * d.pick(2, 3, 8), groups * d.pick(1, 3, 8)
    taps, stride = d.pick(3, 3, 5, *[1] * (kind != "depthwise")), d.pick(1, 1, 2)
    pixels = min(PRODUCTS / (filters * channels / groups * taps**2), ELEMENTS / filters)
    size = d.image_size(pixels * stride**2, 2)
    window = [taps if size[0] > 1 else 1, taps]
    dilation = d.pick(1, 1, 1, 2) if stride == 1 and taps > 1 else 1
    weights = d.network.weights(filters, channels // groups, *window)
    options = {"strides": [stride] * 2, "dilations": [dilation] * 2, "group": groups}
    options["pads"] = [each // 2 * dilation for each in window] * 2
    x = d.image([1, channels, *size])
    y = d.network.node("Conv", x, weights, d.network.noise(filters, size=0.2), **options)
    results = filters * math.prod(-(-each // stride) for each in size)
    count = results * channels // groups * math.prod(window)
    return Drawn(
        f"{channels} to {filters} on {sizes(size)}, window {sizes(window)} stride {stride} "
        f"dilation {dilation} groups {groups}",
        d.channels_last(d.stored_result(d.network.node("Relu", y))),
        d.products(count, channels * math.prod(size), results, filters // groups >= 4),
    )


def transposed_convolution(d: Drawing) -> Drawn:
    channels, filters, taps = d.pick(*CHANNELS), d.pick(*CHANNELS), d.pick(2, 4)
    pixels = min(PRODUCTS / (channels * filters * taps**2), ELEMENTS / filters / 4)
    size = d.image_size(pixels, 2)
    weights = d.network.weights(channels, filters, taps, taps, axis=1)
    options = {"strides": [2, 2], "pads": [taps // 2 - 1] * 4}
    y = d.network.node("ConvTranspose", d.image([1, channels, *size]), weights, **options)
    inputs, results = channels * math.prod(size), 4 * filters * math.prod(size)
    return Drawn(
        f"{channels} to {filters} on {sizes(size)}, window {taps}x{taps}",
        d.channels_last(d.stored_result(y)),
        d.products(inputs * filters * taps**2, inputs, results, True),
    )


def dense(d: Drawing) -> Drawn:
    depth, columns = d.pick(3, 17, 64, 130, 400), d.pick(1, 2, 10, 33, 64, 128)
    most = min(PRODUCTS // (depth * columns), ELEMENTS // max(depth, columns))
    rows = d.pick(1, 3, most) if depth * columns > 4000 else most
    y = d.network.node("MatMul", d.input(rows, depth), d.network.weights(depth, columns, axis=1))
    y = d.network.node("Add", y, d.network.noise(columns, size=0.2))
    work = d.products(rows * depth * columns, rows * depth, rows * columns, min(rows, columns) >= 4)
    return Drawn(f"{rows}x{depth} by {depth}x{columns}", d.stored_result(y), work)


def matmul(d: Drawing) -> Drawn:
    rows, depth, columns = d.pick(1, 9, 32), d.pick(8, 17, 64), d.pick(9, 16, 50)
    heads = min(max(PRODUCTS // 2 // (rows * depth * columns), 1), 16)
    right = d.input(heads, depth, columns)
    if turned := d.pick(False, True):
        right = d.network.node("Transpose", d.input(heads, columns, depth), perm=[0, 2, 1])
    y = d.network.node("MatMul", d.input(heads, rows, depth), right)
    results = heads * rows * columns
    work = d.products(results * depth, heads * depth * (rows + columns), results, rows >= 4)
    words = f"{heads} of {rows}x{depth} by {depth}x{columns}{' transposed' * turned}"
    return Drawn(words, d.stored_result(y), work)


def recurrent(d: Drawing) -> Drawn:
    op, gates = d.pick(("LSTM", 4), ("GRU", 3))
    depth, units = d.pick(3, 16, 40), d.pick(4, 9, 16, 48)
    steps = min(max(PRODUCTS // (gates * units * (depth + units)), 1), 20)
    weights = [d.network.weights(1, gates * units, each, axis=1) for each in (depth, units)]
    y = d.network.node(op, d.input(steps, 1, depth), *weights, hidden_size=units)
    work = d.products(steps * gates * units * (depth + units), 0, steps * gates * units, False)
    work["float function"] = steps * units * (gates + (op == "LSTM"))
    return Drawn(f"{op} {depth} to {units}, {steps} steps", y, work)


def pooling(d: Drawing) -> Drawn:
    op, (taps, stride) = d.pick("MaxPool", "AveragePool"), d.pick((2, 2), (3, 2), (3, 1))
    shape = d.image_shape()
    window = [taps if shape[2] > 1 else 1, taps]
    y = d.network.node(op, d.image(shape), kernel_shape=window, strides=[stride] * 2)
    pairs = zip(shape[2:], window, strict=True)
    results = shape[1] * math.prod((extent - each) // stride + 1 for extent, each in pairs)
    reads = results * math.prod(window)
    y = d.moved_result(y) if op == "MaxPool" else d.stored_result(y)
    work = d.work(reads + results, results * (op != "MaxPool"), reads)
    words = f"{op} of {sizes(shape)}, window {sizes(window)} stride {stride}"
    return Drawn(words, d.channels_last(y), work)


def global_pooling(d: Drawing) -> Drawn:
    shape = d.image_shape()
    y = d.stored_result(d.network.node("GlobalAveragePool", d.image(shape)))
    return Drawn(sizes(shape), y, d.work(math.prod(shape), shape[1], math.prod(shape)))


def binary(d: Drawing) -> Drawn:
    op, shape = d.pick("Add", "Mul", "Mul", "Sub"), d.image_shape()
    other = d.pick(shape, [1, shape[1], 1, 1], [1, 1, *shape[2:]])
    y = d.stored_result(d.network.node(op, d.image(shape), d.image(other)))
    count = math.prod(shape)
    work = d.work(2 * count + math.prod(other), count, count * (3 if d.stored else 1))
    return Drawn(f"{op} of {sizes(shape)} and {sizes(other)}", d.channels_last(y), work)


def activation(d: Drawing) -> Drawn:
    simple = {"Relu": 2, "LeakyRelu": 3, "HardSwish": 6, "Abs": 1}
    op = d.pick(*simple, "Sigmoid", "Tanh", "Gelu", "Exp", "Elu", "Softplus", "Sin")
    count = d.pick(ELEMENTS, ELEMENTS - 1)
    work = d.work(2 * count)
    if d.stored:
        work["scattered access"] = count * (1 if d.stored is np.int8 else 2)
        work["requantisation"] = count * (d.stored is np.int16)
    elif op in simple:
        work["float operation"] = count * simple[op]
    else:
        work["float function"] = count * (2 if op == "Softplus" else 1)
    y = d.stored_result(d.network.node(op, d.input(count)))
    return Drawn(f"{op} of {count}", y, work)


def conversion(d: Drawing) -> Drawn:
    work: Work = {**d.work(ELEMENTS), "float access": ELEMENTS, "float operation": 3 * ELEMENTS}
    if d.pick(False, True):
        return Drawn("to float", d.network.node("Identity", d.input(ELEMENTS)), work)
    work["float operation"] = 6 * ELEMENTS
    return Drawn("from float", d.stored_result(d.network.input(ELEMENTS, dtype=np.float32)), work)


def selection(d: Drawing) -> Drawn:
    shape = d.matrix_shape()
    x, count = d.input(*shape), math.prod(shape)
    test = d.network.node("Greater", x, d.input(shape[1]))
    work = d.work(3 * count, 0, 3 * count)
    if d.pick(False, True):
        return Drawn(f"Where of {sizes(shape)}", d.network.node("Where", test, x, 0.5), work)
    return Drawn(
        f"mask of {sizes(shape)}", d.network.node("Cast", test, to=TensorProto.FLOAT), work
    )


def reduction(d: Drawing) -> Drawn:
    op, shape = d.pick("ReduceMean", "ReduceSum", "ReduceMax", "ArgMax"), d.matrix_shape()
    axis = d.pick(0, 1) if shape[0] > 1 else 1
    x, count, results = d.input(*shape), math.prod(shape), shape[1 - axis]
    if op == "ArgMax":
        y, work = d.network.node(op, x, axis=axis), d.work(count, 0, 3 * count)
        work["scattered access"] = 2 * results
    elif op == "ReduceMax":
        y, work = (
            d.moved_result(d.network.node(op, x, [axis])),
            d.work(count + results, 0, 2 * count),
        )
    else:
        y = d.stored_result(d.network.node(op, x, [axis]))
        work = d.work(count + results, results, count + results)
    return Drawn(f"{op} of {sizes(shape)} along {axis}", y, work)


def softmax(d: Drawing) -> Drawn:
    shape = d.matrix_shape()
    axis, count = d.pick(1, 1, 0) if shape[0] > 1 else 1, math.prod(shape)
    y = d.network.node("Softmax", d.input(*shape), axis=axis)
    work = d.work(4 * count, count, 4 * count)
    work["scattered access" if d.stored else "float function"] = count * (2 if d.stored else 1)
    work["float division"] = shape[1 - axis]
    return Drawn(f"{sizes(shape)} along {axis}", d.stored_result(y), work)


def normalisation(d: Drawing) -> Drawn:
    n = d.network
    if d.stored or d.pick(False, True):
        shape = d.matrix_shape()
        op, lines, terms = "LayerNormalization", shape[0], shape[1]
        y = d.stored_result(n.node(op, d.input(*shape), n.noise(terms), n.noise(terms)))
    else:
        shape = d.image_shape()
        op, lines = "InstanceNormalization", shape[1]
        y = d.channels_last(n.node(op, d.image(shape), n.noise(lines), n.noise(lines)))
    count = math.prod(shape)
    work = d.work(6 * count, 2 * count, 7 * count)
    work["float division"] = 2 * lines
    return Drawn(f"{op} of {sizes(shape)}", y, work)


def resize(d: Drawing) -> Drawn:
    mode, factor = d.pick("nearest", "linear"), d.pick(2, 2, 1.5, 0.5, 2 / 3)
    shape = d.image_shape(ELEMENTS / max(factor, 1) ** 2)
    resized = [*shape[:2], *(max(round(each * factor), 1) for each in shape[2:])]
    y = d.network.node("Resize", d.image(shape), "", "", resized, mode=mode)
    count, pixels = math.prod(resized), math.prod(resized[2:])
    if mode == "nearest":
        y, work = d.moved_result(y), d.work(2 * count)
    else:
        y, work = d.stored_result(y), d.work(5 * count, count)
        work[f"{d.numbers} unshared product"] = 4 * count
    work["scattered access"] = pixels
    return Drawn(f"{mode} {sizes(shape)} to {sizes(resized)}", d.channels_last(y), work)


def copy_work(d: Drawing, count: int, run: int) -> Work:
    """Of copying `count` elements that lie together in runs. Each run starts somewhere else."""
    return {**d.work(2 * count), "scattered access": 2 * count / run}


def transpose(d: Drawing) -> Drawn:
    shape = d.image_shape()
    order = d.pick([0, 2, 3, 1], [0, 3, 1, 2], [0, 2, 1, 3])
    y = d.moved_result(d.network.node("Transpose", d.input(*shape), perm=order))
    work = copy_work(d, math.prod(shape), shape[3] if order[3] == 3 else 1)
    return Drawn(f"{sizes(shape)} to {order}", y, work)


def rearrangement(d: Drawing) -> Drawn:
    op, shape = d.pick("Concat", "Pad", "Slice", "DepthToSpace"), d.image_shape()
    count, run, n = math.prod(shape), shape[1], d.network
    if op == "Concat":
        y, count = n.node(op, d.image(shape), d.image(shape), axis=1), 2 * count
    elif op == "Pad":
        mode = d.pick("constant", "edge", "reflect")
        y = n.node(op, d.image(shape), [0, 0, 0, 2] * 2, mode=mode)
        op, run = f"{mode} Pad", shape[1] * shape[3]
    elif op == "Slice":
        y, count = n.node(op, d.image(shape), [0], [shape[3]], [3], [2]), count // 2
    else:
        shape = [1, 4 * shape[1], -(-shape[2] // 2), shape[3] // 2]
        y, count = n.node(op, d.image(shape), blocksize=2), math.prod(shape)
    y = d.channels_last(d.moved_result(y))
    return Drawn(f"{op} of {sizes(shape)}", y, copy_work(d, count, run))


def gather(d: Drawing) -> Drawn:
    shape = d.matrix_shape()
    axis = d.pick(0, 1) if shape[0] > 1 else 1
    indices = d.network.random.permutation(shape[axis])
    y = d.moved_result(d.network.node("Gather", d.input(*shape), indices, axis=axis))
    work = copy_work(d, math.prod(shape), 1 if axis else shape[1])
    work["scattered access"] += shape[axis]
    return Drawn(f"{sizes(shape)} along {axis}", y, work)


def running_sum(d: Drawing) -> Drawn:
    shape = d.matrix_shape()
    axis, count = d.pick(0, 1), math.prod(shape)
    y = d.network.node("CumSum", d.input(*shape), np.int64(axis))
    work: Work = {"scattered access": 2 * count, "float operation": count}
    return Drawn(f"{sizes(shape)} along {axis}", y, work)


def top(d: Drawing) -> Drawn:
    rows, width, kept = d.pick((1, 4000, 5), (1, 1000, 50), (40, 100, 3))
    y = d.network.results(2, "TopK", d.input(rows, width), [kept])[0]
    # A heap takes about this many of the elements, and each sinks through its levels.
    steps = rows * kept * (1 + math.log(width / kept)) * math.log2(2 * kept)
    work: Work = {"scattered access": 2 * rows * width + 8 * steps}
    return Drawn(f"{kept} of {rows}x{width}", y, work)


def fourier(d: Drawing) -> Drawn:
    length = d.pick(64, 256, 400, 512)
    count = ELEMENTS // 2 // length * length
    y = d.network.node("DFT", d.input(count // length, length, 1), onesided=1)
    passes = math.log2(length)
    work = d.work(count * passes, 0, 2 * count * passes)
    return Drawn(f"{count // length} of {length}", y, work)


ALL = ("float", "int8", "int16")
# For each kind of layer, how it is drawn and the numbers that it comes in. With w8 and w4, the
# weights are narrow and the rest is float.
KINDS: dict[str, tuple[Callable[[Drawing], Drawn], tuple[str, ...]]] = {
    "conv": (convolution, (*ALL, "w8")),
    "depthwise": (lambda d: convolution(d, "depthwise"), ALL),
    "grouped conv": (lambda d: convolution(d, "grouped"), ALL[:2]),
    "transposed conv": (transposed_convolution, ALL[:2]),
    "dense": (dense, (*ALL, "w8", "w4")),
    "matmul": (matmul, ALL[:2]),
    "recurrent": (recurrent, ("float", "w8")),
    "pool": (pooling, ALL),
    "global pool": (global_pooling, ALL),
    "binary": (binary, ALL),
    "activation": (activation, ALL),
    "conversion": (conversion, ALL[1:]),
    "selection": (selection, ALL[:1]),
    "reduction": (reduction, ALL[:2]),
    "softmax": (softmax, ALL[:2]),
    "norm": (normalisation, ALL[:2]),
    "resize": (resize, ALL[:2]),
    "transpose": (transpose, ALL),
    "rearrangement": (rearrangement, ALL[:2]),
    "gather": (gather, ALL[:2]),
    "running sum": (running_sum, ALL[:1]),
    "top": (top, ALL[:1]),
    "fourier": (fourier, ALL[:1]),
}
