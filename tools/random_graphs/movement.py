"""Steps that only move elements."""

import numpy as np

from random_graphs.draft import Draft, Step, require
from random_graphs.elementwise import above, unary


def transpose(d: Draft, x: str) -> str:
    rank = len(d.shape(x))
    require(rank > 1)
    return d.add("Transpose", x, perm=d.random.sample(range(rank), rank))


def extent_of(d: Draft, x: str, axis: int) -> str:
    return d.add("Shape", x, start=axis, end=axis + 1)


def reshape(d: Draft, x: str) -> str:
    shape, axis = d.shape(x), d.axis(x)
    if d.chance(0.2):
        return d.add("Unsqueeze", x, d.constant([axis]))
    if d.chance(0.25):
        return d.add("Reshape", x, d.add("Concat", extent_of(d, x, axis), d.constant([-1]), axis=0))
    if d.chance(0.5):
        factors = [f for f in range(1, shape[axis] + 1) if shape[axis] % f == 0]
        shape[axis : axis + 1] = [d.random.choice(factors), -1]
    else:
        shape[axis : axis + 2] = [-1]
    kept = [0 if at < axis and d.chance(0.7) else extent for at, extent in enumerate(shape)]
    return d.add("Reshape", x, d.constant(kept))


def shuffle_channels(d: Draft, x: str) -> str:
    batch, channels, *rest = [*d.shape(x), 0, 0][: max(len(d.shape(x)), 2)]
    require(rest and channels % 2 == 0)
    pairs = d.add("Reshape", x, d.constant([batch, 2, channels // 2, *rest]))
    turned = d.add("Transpose", pairs, perm=[0, 2, 1, *range(3, len(rest) + 3)])
    return d.add("Reshape", turned, d.add("Shape", x))


def blocks(d: Draft, x: str) -> str:
    if d.chance(0.5):
        return d.add("SpaceToDepth", x, blocksize=2)
    return d.add("DepthToSpace", x, blocksize=2, mode=d.pick("DCR", "CRD"))


def part(d: Draft, x: str) -> str:
    axis = d.axis(x)
    extent, step = d.shape(x)[axis], d.pick(1, 1, 1, 2, 3, -1, -2)
    start = d.given([d.random.randint(-extent, extent - 1)], 0 if d.is_static else 0.1)
    stop = d.constant([d.pick(d.random.randint(-extent, extent), 2**62 * np.sign(step))])
    if d.chance(0.15):
        stop = d.add("Div", extent_of(d, x, axis), d.constant([2]))
    return d.add("Slice", x, start, stop, d.constant([axis]), d.constant([step]))


def split(d: Draft, x: str) -> str:
    parts = d.graph.add_many("Split", [x], 2, axis=d.axis(x), num_outputs=2)
    d.pool.append(parts[0])
    return parts[1]


def concat(d: Draft, x: str) -> str:
    axis = d.axis(x)

    def rest(name: str) -> list[int | None]:
        return [None if at == axis else extent for at, extent in enumerate(d.shape(name))]

    others = [name for name in d.pool if rest(name) == rest(x)]
    parts = [x, *d.random.choices([*others, unary(d, x)], k=d.random.randint(1, 2))]
    d.random.shuffle(parts)
    return d.add("Concat", *parts, axis=axis)


def pad(d: Draft, x: str) -> str:
    mode, axis = d.pick("constant", "constant", "reflect", "edge"), d.axis(x)
    most = 2 if mode != "reflect" else min(2, d.shape(x)[axis] - 1)
    least = -1 if mode == "constant" and d.shape(x)[axis] > 2 else 0
    amounts = [d.random.randint(least, most) for _ in range(2)]
    return d.add("Pad", x, d.constant(amounts), "", d.constant([axis]), mode=mode)


def expand(d: Draft, x: str) -> str:
    if d.chance(0.5):
        return d.add("Expand", x, d.add("Shape", d.partner(x)))
    return d.add("Tile", x, d.constant([d.pick(1, 1, 2) for _ in d.shape(x)]))


def gather(d: Draft, x: str) -> str:
    axis = d.axis(x)
    extent = d.shape(x)[axis]
    if d.chance(0.2):
        indices = d.numbers.integers(-extent, extent, d.shape(x))
        return d.add("GatherElements", x, d.given(indices), axis=axis)
    indices = d.numbers.integers(-extent, extent, d.pick((), (2,), (3,), (2, 2)))
    return d.add("Gather", x, d.given(indices), axis=axis)


def scatter(d: Draft, x: str) -> str:
    require(d.shape(x))
    extent = d.shape(x)[0]
    rows = d.random.sample(range(extent), d.random.randint(1, min(extent, 3)))
    updates = unary(d, d.add("Gather", x, d.constant(rows[::-1])))
    indices = d.given([[row] for row in rows])
    return d.add("ScatterND", x, indices, updates, reduction=d.pick("none", "none", "add"))


def compress(d: Draft, x: str) -> str:
    """Keeps the slices that the data chooses. Convolutions need the channels to stay fixed."""
    axis = d.axis(x)
    require(axis != 1 and not d.is_static)
    others = d.constant([at for at in range(len(d.shape(x))) if at != axis])
    peaks = d.add("ReduceMax", x, others, keepdims=0, noop_with_empty_axes=1)
    return d.add("Compress", x, above(d, peaks), axis=axis)


def top(d: Draft, x: str) -> str:
    axis = d.axis(x)
    count = d.constant([d.random.randint(1, d.shape(x)[axis])])
    return d.graph.add_many("TopK", [x, count], 2, axis=axis, largest=d.pick(0, 1))[0]


SMOOTH: list[Step] = [
    *[transpose, reshape, concat, part] * 3,
    *[shuffle_channels, blocks, split, pad, pad, expand, gather, scatter, top],
]
JUMPING: list[Step] = [compress]
