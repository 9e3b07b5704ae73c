"""Grows a random graph from a seed. Each step adds a node or an idiom to an earlier tensor."""

import contextlib
import random
from collections.abc import Callable
from typing import Any

import numpy as np

from random_graphs.graph import Array, Graph, Unsuitable

SIZES = [1, 1, 2, 3, 3, 4, 5, 7, 8, 9, 13, 16, 17, 24]


class Generator:
    def __init__(self, seed: int) -> None:
        self.random = random.Random(seed)
        self.numbers = np.random.default_rng(seed)
        self.graph = Graph(f"g{seed}")
        self.add = self.graph.add
        self.constant = self.graph.constant
        self.pool: list[str] = []
        self.weights: list[str] = []

    def shape(self, x: str) -> list[int]:
        return list(self.graph.values[x].shape)

    def chance(self, share: float) -> bool:
        return self.random.random() < share

    def noise(self, shape: list[int]) -> Array:
        return np.asarray(self.numbers.standard_normal(shape), np.float32)

    def axes(self, x: str) -> list[int]:
        """The extents of a tensor that has at least one."""
        if not self.shape(x):
            raise Unsuitable
        return self.shape(x)

    def axis(self, x: str) -> int:
        return self.random.randrange(len(self.axes(x)))

    def new_input(self, value: Array) -> str:
        name = self.graph.input(value)
        if value.ndim > 0 and self.chance(0.15):
            axis = self.random.choice([a for a in range(value.ndim) if a != 1 or value.ndim < 3])
            symbol = f"{self.graph.prefix}n{value.shape[axis]}"
            self.graph.bounds.setdefault(symbol, value.shape[axis] + self.random.choice([0, 1, 6]))
            self.graph.inputs[name][axis] = symbol
        return name

    def weight(self, shape: list[int], scale: float = 1) -> str:
        shared = [name for name in self.weights if self.shape(name) == shape]
        if shared and self.chance(0.5):
            return self.random.choice(shared)
        value = self.noise(shape) * np.float32(scale)
        name = self.graph.input(value) if self.chance(0.1) else self.constant(value, np.float32)
        self.weights.append(name)
        return name

    def partner(self, x: str) -> str:
        """A tensor that broadcasts with x: an earlier one if possible."""
        shape = self.shape(x)
        fitting = [
            name
            for name in self.pool
            if all(
                a == b or 1 in (a, b)
                for a, b in zip(shape[::-1], self.shape(name)[::-1], strict=False)
            )
        ]
        if self.chance(0.6):
            return self.random.choice(fitting or [x])
        own = [extent if self.chance(0.5) else 1 for extent in shape]
        return self.weight(own[self.random.randint(0, len(own)) :])

    def unary(self, x: str) -> str:
        op = self.random.choice(
            [
                "Relu",
                "Relu",
                "Sigmoid",
                "Tanh",
                "Neg",
                "Abs",
                "HardSwish",
                "LeakyRelu",
                "Erf",
                "Clip",
                "Identity",
            ]
        )
        limits = [self.constant(v, np.float32) for v in (-0.5, 1.5)] if op == "Clip" else []
        return self.add(op, x, *limits)

    def binary(self, x: str) -> str:
        operands = [x, self.partner(x)]
        self.random.shuffle(operands)
        return self.add(self.random.choice(["Add", "Add", "Sub", "Mul", "Max", "Min"]), *operands)

    def gated(self, x: str) -> str:
        gate = self.add(self.random.choice(["Sigmoid", "Tanh"]), x)
        return self.add(
            "Mul", x, self.add("Add", gate, self.partner(x)) if self.chance(0.5) else gate
        )

    def select(self, x: str) -> str:
        if np.any(np.abs(self.graph.values[x] - 0.3) < 1e-3):
            raise Unsuitable
        above = self.add("Greater", x, self.constant(0.3, np.float32))
        return (
            self.add("Where", above, self.partner(x), x)
            if self.chance(0.7)
            else self.add("Cast", above, to=1)
        )

    def transpose(self, x: str) -> str:
        rank = len(self.axes(x))
        return self.add("Transpose", x, perm=self.random.sample(range(rank), rank))

    def reshape(self, x: str) -> str:
        shape, axis = self.shape(x), self.axis(x)
        factors = [f for f in range(1, shape[axis] + 1) if shape[axis] % f == 0]
        if self.chance(0.5):
            shape[axis : axis + 1] = [self.random.choice(factors), -1]
        else:
            shape[axis : axis + 2] = [-1]
        kept = [0 if at < axis and self.chance(0.7) else extent for at, extent in enumerate(shape)]
        return self.add("Reshape", x, self.constant(kept))

    def slice(self, x: str) -> str:
        axis = self.axis(x)
        extent, step = self.shape(x)[axis], self.random.choice([1, 1, 1, 2, 3, -1, -2])
        start = self.random.randint(-extent, extent - 1)
        stop = self.random.choice([self.random.randint(-extent, extent), 2**62 * np.sign(step)])
        return self.add("Slice", x, *(self.constant([v]) for v in (start, stop, axis, step)))

    def split(self, x: str) -> str:
        parts = self.graph.add_many("Split", [x], 2, axis=self.axis(x), num_outputs=2)
        self.pool.append(parts[0])
        return parts[1]

    def concat(self, x: str) -> str:
        axis = self.axis(x)
        others = [
            n
            for n in self.pool
            if np.delete(self.shape(x), axis).tolist()
            == [e for a, e in enumerate(self.shape(n)) if a != axis]
            and len(self.shape(n)) > axis
        ]
        parts = [x, *self.random.choices([*others, self.unary(x)], k=self.random.randint(1, 2))]
        self.random.shuffle(parts)
        return self.add("Concat", *parts, axis=axis)

    def pad(self, x: str) -> str:
        mode = self.random.choice(["constant", "constant", "reflect", "edge"])
        axis = self.axis(x)
        most = 2 if mode != "reflect" else min(2, self.shape(x)[axis] - 1)
        amounts = [self.random.randint(-1 if mode == "constant" else 0, most) for _ in range(2)]
        return self.add("Pad", x, self.constant(amounts), "", self.constant([axis]), mode=mode)

    def expand(self, x: str) -> str:
        if self.chance(0.5):
            return self.add("Expand", x, self.add("Shape", self.partner(x)))
        return self.add(
            "Tile", x, self.constant([self.random.choice([1, 1, 2]) for _ in self.shape(x)])
        )

    def gather(self, x: str) -> str:
        axis = self.axis(x)
        extent = self.shape(x)[axis]
        indices = np.asarray(
            self.numbers.integers(-extent, extent, self.random.choice([(), (2,), (3,), (2, 2)]))
        )
        return self.add(
            "Gather",
            x,
            self.graph.input(indices) if self.chance(0.3) else self.constant(indices),
            axis=axis,
        )

    def scatter(self, x: str) -> str:
        extent = self.axes(x)[0]
        rows = self.random.sample(range(extent), self.random.randint(1, min(extent, 3)))
        updates = self.unary(self.add("Gather", x, self.constant(rows[::-1])))
        return self.add("ScatterND", x, self.constant([[row] for row in rows]), updates)

    def reduce(self, x: str) -> str:
        op = self.random.choice(["ReduceMean", "ReduceMean", "ReduceSum", "ReduceMax", "ReduceL2"])
        axes = self.constant(sorted({self.axis(x), self.axis(x)}))
        return self.add(op, x, axes, keepdims=self.random.randint(0, 1))

    def normalise(self, x: str) -> str:
        shape, axis = self.shape(x), self.axis(x)
        if self.chance(0.5):
            return self.add(self.random.choice(["Softmax", "LogSoftmax"]), x, axis=axis)
        return self.add(
            "LayerNormalization",
            x,
            self.weight(shape[axis:]),
            self.weight(shape[axis:]),
            axis=axis,
            epsilon=0.1,
        )

    def matmul(self, x: str) -> str:
        depth = self.axes(x)[-1]
        others = [name for name in self.pool if self.shape(name)[-2:-1] == [depth]]
        if others and self.chance(0.4):
            return self.add("MatMul", x, self.random.choice(others))
        return self.add("MatMul", x, self.weight([depth, self.random.choice(SIZES)], depth**-0.5))

    def window(self, x: str) -> dict[str, Any]:
        rank = len(self.shape(x)) - 2
        if not 1 <= rank <= 3:
            raise Unsuitable
        sizes = self.random.choices([1, 2, 3, 3, 3, 5], k=rank)
        if self.chance(0.5):
            sizes = sizes[:1] * rank
        pads = [self.random.randint(0, size - 1) for size in sizes * 2]
        padded = np.add(self.shape(x)[2:], np.add(pads[:rank], pads[rank:]))
        dilations = self.random.choices([1, 1, 1, 2], k=rank)
        if np.any(padded <= (np.array(sizes) - 1) * dilations):
            raise Unsuitable
        strides = self.random.choices([1, 1, 2, 3], k=rank) if self.chance(0.4) else [1] * rank
        return {"kernel_shape": sizes, "pads": pads, "strides": strides, "dilations": dilations}

    def filters(self, x: str, window: dict[str, Any]) -> tuple[int, list[int]]:
        channels = self.shape(x)[1]
        groups = self.random.choice([1, 1, 1, channels, 2 - channels % 2])
        count = groups * self.random.choice(SIZES + [32] if groups == 1 else [1, 1, 1, 3])
        return groups, [count, channels // groups, *window["kernel_shape"]]

    def conv(self, x: str) -> str:
        window = self.window(x)
        groups, shape = self.filters(x, window)
        bias = [self.weight(shape[:1])] if self.chance(0.7) else []
        y = self.add(
            "Conv", x, self.weight(shape, np.prod(shape[1:]) ** -0.5), *bias, group=groups, **window
        )
        if self.chance(0.8):
            return y
        variance = self.constant(np.abs(self.noise(shape[:1])) + 0.5, np.float32)
        return self.add(
            "BatchNormalization", y, *(self.weight(shape[:1]) for _ in range(3)), variance
        )

    def conv_transpose(self, x: str) -> str:
        window = self.window(x)
        shape = [self.shape(x)[1], self.random.choice(SIZES[:8]), *window["kernel_shape"]]
        return self.add(
            "ConvTranspose", x, self.constant(self.noise(shape) * 0.3, np.float32), **window
        )

    def pool_layer(self, x: str) -> str:
        window = self.window(x) | {"dilations": None}
        if self.chance(0.5):
            return self.add("MaxPool", x, **window)
        return self.add("AveragePool", x, count_include_pad=self.random.randint(0, 1), **window)

    def resize(self, x: str) -> str:
        if len(self.shape(x)) != 4:
            raise Unsuitable
        scales = self.constant([1, 1, *self.random.choices([1, 2, 3], k=2)], np.float32)
        return self.add("Resize", x, "", scales, mode=self.random.choice(["nearest", "linear"]))

    def quantised(self, x: str) -> str:
        """A layer between 8-bit tensors. Rounding may differ by a step, so nothing follows it."""
        dtype: Any = self.random.choice([np.int8, np.uint8])
        limits = np.iinfo(dtype)

        def parameters(scale: float) -> list[str]:
            zero = self.random.randint(limits.min, limits.max)
            return [
                self.constant(scale * self.random.uniform(0.5, 2), np.float32),
                self.constant(zero, dtype),
            ]

        def source(shape: list[int]) -> str:
            values = np.asarray(
                self.numbers.integers(limits.min, limits.max, shape, dtype, endpoint=True)
            )
            return self.add("DequantizeLinear", self.graph.input(values), *parameters(0.02))

        def stored(shape: list[int], axis: int) -> str:
            values = self.constant(self.numbers.integers(-127, 128, shape), np.int8)
            scales = self.constant(self.numbers.uniform(0.5, 2, shape[axis]) * 0.002, np.float32)
            return self.add(
                "DequantizeLinear",
                values,
                scales,
                self.constant([0] * shape[axis], np.int8),
                axis=axis,
            )

        y, kind = (
            source(self.shape(x)),
            self.random.choice(["Conv", "Conv", "Conv", "MatMul", "Add", "Mul", "Pool", "Tanh"]),
        )
        if kind == "Conv":
            window = self.window(y)
            groups, shape = self.filters(y, window)
            y = self.add("Conv", y, stored(shape, 0), group=groups, **window)
        elif kind == "MatMul":
            y = self.add("MatMul", y, stored([self.axes(y)[-1], self.random.choice(SIZES)], 1))
        elif kind in ("Add", "Mul"):
            y = self.add(
                kind, y, source([extent if self.chance(0.6) else 1 for extent in self.shape(y)])
            )
        else:
            y = self.pool_layer(y) if kind == "Pool" else self.add("Tanh", y)
        y = self.add("Relu", y) if self.chance(0.3) else y
        self.graph.outputs.append(self.add("QuantizeLinear", y, *parameters(0.04)))
        return x

    def grow(self) -> Graph:
        steps: list[Callable[[str], str]] = [
            *[self.unary, self.binary, self.conv] * 4,
            *[self.transpose, self.reshape, self.concat, self.slice, self.quantised] * 2,
            *[
                self.gated,
                self.select,
                self.split,
                self.pad,
                self.expand,
                self.gather,
                self.scatter,
            ],
            *[
                self.reduce,
                self.normalise,
                self.matmul,
                self.conv_transpose,
                self.pool_layer,
                self.resize,
            ],
        ]
        for _ in range(self.random.randint(1, 2)):
            shape = self.random.choices(SIZES, k=self.random.choice([1, 2, 3, 3, 4, 4, 4, 4, 5]))
            shape[0] = self.random.choice([1, 1, 2]) if len(shape) > 2 else shape[0]
            while np.prod(shape) > 3000:
                shape[self.random.randrange(len(shape))] = 3
            self.pool.append(self.new_input(self.noise(shape)))
        wanted = self.random.randint(5, 36)
        while len(self.graph.nodes) < wanted:
            x = self.pool[-1] if self.chance(0.65) else self.random.choice(self.pool)
            with contextlib.suppress(Unsuitable):
                if (y := self.random.choice(steps)(x)) != x:
                    self.pool.append(y)
        read = {name for node in self.graph.nodes for name in node.input}
        ends = [name for name in self.pool if name not in read or self.chance(0.08)]
        return self.graph.reduced([*self.graph.outputs, *ends] or self.pool[-1:])
