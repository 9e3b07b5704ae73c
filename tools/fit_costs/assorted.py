"""Models that have one kind of layer in many shapes, from tiny to large.

A kernel's cost has a part for each call, a part for each pixel, a part for each product, and so on.
The fit can tell those apart only if it sees shapes in which each of them is the largest. The layers
of a model are independent of each other, and share it only because that makes one build.
"""

from typing import Any

import numpy as np

from fit_costs.network import Network


def gemvs(n: Network) -> list[str]:
    sizes = ((4, 3), (8, 48), (30, 1), (64, 10), (16, 200), (300, 32), (128, 128))
    return [n.dense(n.input(1, depth), depth, columns) for depth, columns in sizes]


def gemms(n: Network) -> list[str]:
    sizes = ((2, 8, 8), (3, 64, 24), (40, 4, 32), (50, 32, 2), (7, 20, 13), (16, 96, 64))
    return [n.dense(n.input(rows, depth), depth, columns) for rows, depth, columns in sizes]


def image(n: Network, channels: int, *extents: int) -> str:
    """Channels-last in memory, as the tensors inside a network are."""
    rank = len(extents)
    return n.node(
        "Transpose", n.input(1, *extents, channels), perm=[0, rank + 1, *range(1, rank + 1)]
    )


def convolved(
    n: Network, extents: list[int], channels: int, filters: int, taps: int, **options: Any
) -> str:
    x = n.conv(image(n, channels, *extents), channels, filters, *[taps] * len(extents), **options)
    return n.layer("Transpose", x, perm=[0, *range(2, len(extents) + 2), 1])


def convolutions(n: Network) -> list[str]:
    return [
        convolved(n, [3, 3], 2, 3, 3),
        convolved(n, [20, 20], 1, 8, 3),
        convolved(n, [16, 16], 3, 12, 5, strides=[2, 2]),
        convolved(n, [6, 7], 32, 24, 3),
        convolved(n, [10, 10], 16, 2, 3),
        convolved(n, [2], 24, 32, 3),
        convolved(n, [60], 8, 16, 7),
        convolved(n, [100], 4, 1, 9),
        convolved(n, [8, 8], 16, 16, 3, group=4),
        n.conv(n.input(1, 12, 9, 9), 12, 6, 3, 3),
    ]


def wide_convolutions(n: Network) -> list[str]:
    """With flash to spare, some cores compute these by Winograd's algorithm."""
    sizes = ((16, 16, 16), (8, 32, 64), (12, 64, 16), (4, 64, 64))
    return [convolved(n, [side, side], channels, filters, 3) for side, channels, filters in sizes]


def large_layers(n: Network) -> list[str]:
    """Each has enough weights to be stored sparsely, if they are pruned."""
    sizes = ((1, 64, 32), (1, 256, 100), (12, 129, 20), (30, 32, 64))
    dense = [n.dense(n.input(rows, depth), depth, columns) for rows, depth, columns in sizes]
    return [*dense, convolved(n, [8, 8], 16, 24, 3), convolved(n, [20], 48, 16, 5)]


def depthwise_convolutions(n: Network) -> list[str]:
    sizes = (
        ([3, 3], 4, 3, 1),
        ([16, 16], 8, 3, 1),
        ([6, 6], 96, 3, 1),
        ([14, 14], 32, 3, 2),
        ([8, 8], 24, 5, 1),
        ([40], 6, 9, 1),
        ([2], 64, 3, 1),
    )
    return [
        convolved(n, extents, depth, depth, taps, group=depth, strides=[stride] * len(extents))
        for extents, depth, taps, stride in sizes
    ]


def pools(n: Network) -> list[str]:
    sizes = ((4, 1, 3, 1), (20, 2, 2, 2), (12, 32, 2, 2), (9, 16, 3, 2), (6, 48, 6, 1))
    pooled = [
        n.layer(op, image(n, channels, side, side), kernel_shape=[taps] * 2, strides=[stride] * 2)
        for op in ("MaxPool", "AveragePool")
        for side, channels, taps, stride in sizes
    ]
    return [n.layer("Transpose", each, perm=[0, 2, 3, 1]) for each in pooled]


def matmuls(n: Network) -> list[str]:
    sizes = (
        (1, 2, 3, 2),
        (4, 1, 8, 20),
        (6, 5, 4, 5),
        (1, 16, 24, 16),
        (2, 1, 64, 40),
        (3, 40, 8, 38),
        (1, 10, 100, 12),
    )
    return [
        n.layer("MatMul", n.input(batch, rows, depth), n.input(batch, depth, columns))
        for batch, rows, depth, columns in sizes
    ]


def recurrent(n: Network, op: str, units: int, steps: int) -> str:
    rows = {"GRU": 3, "LSTM": 4}[op] * units
    weights = [n.weights(1, rows, depth, axis=1) for depth in (20, units)]
    options = {"linear_before_reset": 1} if op == "GRU" and steps > 1 else {}
    start = "" if n.numbers == "int8" else n.input(1, 1, units)
    operands = n.input(steps, 1, 20), *weights, n.noise(1, 2 * rows), "", start
    return n.layer(op, *operands, hidden_size=units, **options)


def recurrences(n: Network) -> list[str]:
    sizes = (("GRU", 6, 12), ("GRU", 64, 2), ("LSTM", 8, 1), ("LSTM", 24, 5))
    return [recurrent(n, *each) for each in sizes]


def loops(n: Network) -> list[str]:
    shapes = (
        ([3], [3]),
        ([2, 12], [2, 12]),
        ([1000], [1000]),
        ([60, 4], [4]),
        ([8, 200], [8, 1]),
        ([20, 48], [48]),
        ([600], [1]),
    )
    results = [
        n.layer("Mul" if index % 2 else "Add", n.input(*left), n.input(*right))
        for index, (left, right) in enumerate(shapes)
    ]
    crossed = n.layer("Add", n.input(20, 30), n.node("Transpose", n.input(30, 20)))
    joined = [n.layer("Concat", n.input(*s), n.input(*s), axis=1) for s in ([1, 500], [30, 3])]
    return [
        *results,
        crossed,
        *joined,
        n.layer("Sigmoid", n.input(5)),
        n.layer("Tanh", n.input(400)),
    ]


def reductions(n: Network) -> list[str]:
    cases = (([1, 12], 1), ([100, 3], 1), ([8, 300], 1), ([50, 32], 0), ([3, 200], 0))
    reduced = [
        n.node(op, n.input(*shape), [axis])
        for op in ("ReduceMean", "ReduceMax")
        for shape, axis in cases
    ]
    return [*reduced, *(n.node("ArgMax", n.input(*shape), axis=axis) for shape, axis in cases[::2])]


def normalisations(n: Network) -> list[str]:
    shapes = ((1, 3), (60, 4), (4, 200))
    return [
        *(n.layer("Softmax", n.input(*shape)) for shape in shapes),
        *(n.layer("LayerNormalization", n.input(*shape), n.noise(shape[1])) for shape in shapes),
    ]


def gathers(n: Network) -> list[str]:
    sizes = ((1, 1), (1, 128), (80, 1), (12, 32))
    rows = [
        n.node("Gather", n.weights(40, width), n.input(count, dtype=np.int64))
        for count, width in sizes
    ]
    picked = [
        n.node("GatherElements", n.input(count, 5), n.input(count, 2, dtype=np.int64), axis=1)
        for count in (1, 40)
    ]
    return [*rows, *picked, *(n.node("CumSum", n.input(length), 0) for length in (4, 300))]


def transforms(n: Network) -> list[str]:
    sizes = ((16, 10), (64, 1), (400, 2), (512, 1))
    return [
        n.node("STFT", n.input(1, frames * size, 1), size, np.hanning(size).astype(n.real), size)
        for size, frames in sizes
    ]


def selections(n: Network) -> list[str]:
    found = [n.node("NonZero", n.node("Greater", n.input(count), 0.0)) for count in (8, 300)]
    kept = [
        n.node("NonMaxSuppression", n.input(1, boxes, 4), n.input(1, 1, boxes), [8], 0.5, 0.0)
        for boxes in (10, 150)
    ]
    return [*found, *kept, *(n.results(2, "TopK", n.input(size), [3])[0] for size in (6, 200))]


def resize_to_width(n: Network) -> list[str]:
    """The positions and weights of its taps are computed at run time."""
    x, like = n.input(1, 2, 4, 6), n.input(1, 2, 4, "width")
    return [n.node("Add", like, n.node("Resize", x, "", "", n.node("Shape", like), mode="linear"))]


def short_stream(n: Network) -> list[str]:
    """So little work for each call that the rings and the counters are much of it."""
    first = n.conv(n.input(1, 3, 24), 3, 4, 2)
    x = n.conv(n.conv(first, 4, 16, 3, dilations=[2]), 16, 16, 3, dilations=[4])
    ahead = n.layer("Conv", x, n.weights(4, 16, 3), pads=[1, 1])
    return [n.layer("Add", first, ahead)]


def streamed_spectrogram(n: Network) -> list[str]:
    """It reads a long run of samples from a ring, and has a constant on the left of a MatMul."""
    bins = n.node("STFT", n.input(1, 320, 1), 32, np.hanning(128).astype(n.real), 128)
    power = n.node("Transpose", n.node("ReduceSumSquare", bins, [3], keepdims=0), perm=[0, 2, 1])
    return [n.node("MatMul", n.weights(20, 65), power)]


def row_by_row(n: Network) -> list[str]:
    """MatMuls with few rows and an epilogue, whose code is large for their size."""
    x = n.input(3, 6)
    for depth, columns in ((6, 8), (8, 4)):
        x = n.node("Mul", n.node("LeakyRelu", n.node("MatMul", x, n.weights(depth, columns))), 0.5)
    return [x]
