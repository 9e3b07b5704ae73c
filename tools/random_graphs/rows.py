"""Graphs whose every layer works along axis 2 of its input, for chains, --by-rows and --stream."""

import contextlib
from collections.abc import Callable
from typing import Any

import numpy as np

from random_graphs.causal import Causal
from random_graphs.draft import Draft, require
from random_graphs.graph import Graph, Unsuitable

LENGTHS = [24, 37, 48, 29, 60]
OPEN_LENGTH = "T"
STRIDES = [(1,), (1, 1, 2), (1, 1, 3), (1, 2, 2, 3)]


class Rows:
    def __init__(self, d: Draft, strides: tuple[int, ...], streams: bool, is_open: bool) -> None:
        self.d = d
        self.is_open = is_open  # the file does not say the length
        self.streams = streams
        self.strides = strides
        self.is_quantised = d.chance(0.4)

    def stored(self, x: str) -> str:
        """In a quantised graph, every layer's result goes through int8."""
        d = self.d
        if not self.is_quantised:
            return x
        scale = d.floats(np.abs(d.value(x)).max() / 110 + 1e-3)
        zero = d.constant(d.random.randint(-15, 15), np.int8)
        return d.add("DequantizeLinear", d.add("QuantizeLinear", x, scale, zero), scale, zero)

    def filters(self, shape: list[int]) -> str:
        d = self.d
        scale = float(np.prod(shape[1:])) ** -0.5
        if not self.is_quantised:
            return d.floats(d.noise(shape) * scale)
        stored = d.constant(d.numbers.integers(-127, 128, shape), np.int8)
        return d.add("DequantizeLinear", stored, d.floats(scale / 70))

    def window(self, x: str, keeps_shape: bool) -> dict[str, Any]:
        d = self.d
        rank = len(d.shape(x)) - 2
        sizes = [d.pick(1, 2, 3, 3, 5), *[d.pick(1, 3)] * (rank - 1)]
        dilations = [d.pick(1, 1, 2, 4), *[1] * (rank - 1)]
        reaches = [(size - 1) * step for size, step in zip(sizes, dilations, strict=True)]
        before = [d.random.randint(0, reach) for reach in reaches]
        after = [reach - pad for reach, pad in zip(reaches, before, strict=True)]
        strides = [1] * rank
        if not keeps_shape:
            after = [d.random.randint(0, reach) for reach in reaches]
            strides = [d.pick(*self.strides), *[d.pick(1, 2)] * (rank - 1)]
        return dict(kernel_shape=sizes, dilations=dilations, pads=before + after, strides=strides)

    def conv(self, x: str, keeps_shape: bool = False) -> str:
        d = self.d
        channels = d.shape(x)[1]
        groups = d.pick(1, 1, channels)
        count = channels if keeps_shape or groups > 1 else d.pick(1, 3, 4, 8)
        window = self.window(x, keeps_shape)
        inputs = [x, self.filters([count, channels // groups, *window["kernel_shape"]])]
        inputs += [] if self.is_quantised else [d.floats(d.noise([count]))]
        return self.stored(d.add("Conv", *inputs, group=groups, **window))

    def unpadded_conv(self, x: str) -> str:
        d = self.d
        window = self.window(x, False)
        del window["pads"]
        filters = self.filters([d.pick(1, 4), d.shape(x)[1], *window["kernel_shape"]])
        return self.stored(d.add("Conv", x, filters, **window))

    def pool(self, x: str) -> str:
        d = self.d
        window = self.window(x, False) | {"ceil_mode": int(d.chance(0.3))}
        window["dilations"] = [1] * len(window["dilations"])
        if d.chance(0.5):
            return self.stored(d.add("MaxPool", x, **window))
        counts_pads = int(d.chance(0.5) and not window["ceil_mode"])
        return self.stored(d.add("AveragePool", x, count_include_pad=counts_pads, **window))

    def branches(self, x: str) -> str:
        d = self.d
        left = self.conv(x, True) if d.chance(0.4) else x
        right = self.conv(self.conv(x, True) if d.chance(0.5) else x, True)
        if d.chance(0.3):
            return self.stored(d.add("Concat", left, right, axis=1))
        return self.stored(d.add(d.pick("Add", "Add", "Mul"), left, right))

    def activation(self, x: str) -> str:
        return self.stored(self.d.add(self.d.pick("Relu", "Tanh", "Sigmoid"), x))

    def upsample(self, x: str) -> str:
        d = self.d
        shape = d.shape(x)
        rest = [1] * (len(shape) - 3)
        if not self.streams and d.chance(0.4):
            ways = {
                "mode": d.pick("linear", "linear", "cubic", "nearest"),
                "coordinate_transformation_mode": d.pick(
                    "half_pixel", "asymmetric", "align_corners"
                ),
            }
            require(ways["mode"] != "cubic" or len(shape) == 4)
            require(ways["mode"] != "nearest" or "asymmetric" in ways.values())
            scales = d.floats([1, 1, d.pick(2, 2, 4, 0.5, 1.5), *[d.pick(1, 2) for _ in rest]])
            require(shape[2] % 2 == 0 or d.value(scales)[2] >= 2)
            return self.stored(d.add("Resize", x, "", scales, **ways))
        if d.chance(0.4):
            return self.stored(d.add("Resize", x, "", d.floats([1, 1, d.pick(2, 3), *rest])))
        if len(shape) == 4 and shape[1] % 4 == 0:
            return self.stored(d.add("DepthToSpace", x, blocksize=2, mode=d.pick("DCR", "CRD")))
        size, stride = d.pick(2, 3, 4, 5), d.pick(1, 2, 3)
        pads = [d.random.randrange(size), *[0] * len(rest)] * 2
        filters = self.filters([shape[1], d.pick(1, 4), size, *rest])
        return self.stored(d.add("ConvTranspose", x, filters, strides=[stride, *rest], pads=pads))

    def amount(self, x: str) -> int:
        """Of steps to pad or crop: mostly a few, and at times most of the sequence."""
        d = self.d
        return d.pick(0, 1, 2, 3) if d.chance(0.6) else d.random.randrange(d.shape(x)[2])

    def shift(self, x: str) -> str:
        d = self.d
        if d.chance(0.5):
            pads = d.constant([self.amount(x) * d.pick(1, 1, 2, -1) for _ in range(2)])
            return self.stored(d.add("Pad", x, pads, d.floats(d.pick(0, 0.5)), d.constant([2])))
        start = self.amount(x) * (1 if self.is_open else d.pick(1, 1, -1))
        end = -self.amount(x) or d.pick(2**31 - 1, 2**63 - 1)
        ends = [start], [end], [2], [d.pick(*self.strides)]
        return self.stored(d.add("Slice", x, *map(d.constant, ends)))

    def to_multiple(self, x: str) -> str:
        """Pads the end by an amount that depends on the length, and crops it off after a layer."""
        d = self.d
        require(self.is_open)
        length = d.add("Shape", x, start=2, end=3)
        extra = d.add("Mod", d.add("Neg", length), d.constant([d.pick(2, 3, 4)]))
        pads = d.add("Concat", d.constant([0]), extra, axis=0)
        y = self.conv(self.stored(d.add("Pad", x, pads, "", d.constant([2]))), True)
        if d.chance(0.3):
            return y
        return d.add("Slice", y, d.constant([0]), length, d.constant([2]))

    def within_steps(self, x: str) -> str:
        d = self.d
        rank = len(d.shape(x))
        y = d.add("Transpose", x, perm=[0, *range(2, rank), 1])
        y = self.stored(d.add("MatMul", y, self.filters([d.shape(x)[1], d.pick(4, 5)])))
        y = self.stored(d.add("Softmax", y)) if d.chance(0.5) else y
        return d.add("Transpose", y, perm=[0, rank - 1, *range(1, rank - 1)])

    def time_last(self, x: str) -> str:
        d = self.d
        require(len(d.shape(x)) == 4)
        y = d.add("Transpose", x, perm=[0, 1, 3, 2])
        filters = self.filters([3, d.shape(x)[1], 1, 3])
        y = self.stored(d.add("Conv", y, filters, pads=[0, d.pick(0, 2), 0, d.pick(0, 1)]))
        return d.add("Transpose", y, perm=[0, 1, 3, 2])

    def recurrent(self, x: str) -> str:
        d = self.d
        require(len(d.shape(x)) == 3 and not self.is_quantised)
        if d.chance(0.25):
            return d.add("Tanh", d.add("CumSum", x, d.constant(2)))
        op, gates = d.pick(("RNN", 1), ("GRU", 3), ("LSTM", 4))
        batch, channels, _ = d.shape(x)
        units = d.pick(3, 8)
        inputs = [d.add("Transpose", x, perm=[2, 0, 1])]
        inputs += [self.filters([1, gates * units, n]) for n in (channels, units)]
        inputs += ["", "", d.floats(d.noise([1, batch, units]))] if d.chance(0.4) else []
        y, last = d.graph.add_many(op, inputs, 2, hidden_size=units)
        if d.chance(0.3):
            d.graph.outputs.append(last)
        return d.add("Transpose", d.add("Squeeze", y, d.constant([1])), perm=[1, 2, 0])

    def head(self, x: str) -> str:
        d = self.d
        if self.is_open and d.chance(0.5):
            latest = [-d.random.randint(2, 4)], [2**63 - 1], [2]
            steps = self.stored(d.add("Slice", x, *map(d.constant, latest)))
            d.graph.latest.add(steps)
            return steps
        kind = 1 if self.is_open else d.pick(0, 0, 1, 2, 3)
        if kind == 0 and d.chance(0.3):
            return d.add(d.pick("AveragePool", "MaxPool"), x, kernel_shape=d.shape(x)[2:])
        if kind == 0:
            return d.add(d.pick("GlobalAveragePool", "GlobalMaxPool"), x)
        if kind == 1:
            return d.add("Gather", x, d.constant(-1), axis=2)
        if kind == 2:
            return d.add("ReduceSum", x, d.constant([2]))
        flat = d.add("Flatten", x)
        return d.add("MatMul", flat, self.filters([d.shape(flat)[1], 3]))

    def steps(self) -> list[Callable[[str], str]]:
        windows: list[Callable[[str], str]] = [self.conv, self.conv, self.pool]
        others = [self.activation, self.upsample, self.shift, self.within_steps, self.time_last]
        causal = Causal(self.d, self.is_open, self.stored, self.unpadded_conv)
        ends = (
            [self.shift, self.to_multiple, *causal.steps(self.is_quantised)] if self.streams else []
        )
        return [*windows, self.branches, self.branches, *others, self.recurrent, *ends]


def generate_rows(
    seed: int,
    family: int,
    may_be_bounded: bool = False,
    streams: bool = False,
    is_open: bool = False,
) -> Graph:
    """The graphs of a family have one length and one set of strides, so they can share a stream."""
    d = Draft(f"g{seed}", seed)
    rows = Rows(d, STRIDES[family % len(STRIDES)], streams, is_open)
    shape = [1, d.pick(1, 3, 4), LENGTHS[family % len(LENGTHS)], *d.pick([], [d.pick(1, 4, 7)])]
    x = d.new_input(d.noise(shape), 0.25 if may_be_bounded else 0)
    if is_open:
        d.graph.inputs[x][2] = OPEN_LENGTH
    x = rows.conv(rows.stored(x), True)
    for _ in range(d.random.randint(2, 7)):
        with contextlib.suppress(Unsuitable):
            y = d.random.choice(rows.steps())(x)
            require(d.shape(y)[2] >= 4)
            x = y
            if d.chance(0.08):
                d.graph.outputs.append(x)
    with contextlib.suppress(Unsuitable):
        head = rows.head(x) if d.chance(0.3) else x
        x = head if head == x or head in d.graph.latest else rows.stored(head)
    graph = d.graph.reduced(list(dict.fromkeys([*d.graph.outputs, x])))
    graph.is_compared_with_plain = rows.is_quantised
    return graph


def at_length(graph: Graph, length: int) -> Graph:
    """A graph whose length is open, on a sequence of that many steps."""
    [name] = graph.inputs
    shape = list(graph.values[name].shape)
    shape[2] = length
    data = np.random.default_rng(length).standard_normal(shape).astype(np.float32)
    return graph.with_inputs({name: data})
