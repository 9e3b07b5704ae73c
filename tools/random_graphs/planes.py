"""Steps on large planar images, which a desktop treats apart from the rest."""

import math

from random_graphs import layers
from random_graphs.draft import Draft, Step
from random_graphs.graph import MOST_ELEMENTS


def image(d: Draft) -> str:
    channels, width = d.pick(1, 2, 4, 6, 17), d.pick(16, 19, 33, 70)
    rows = d.pick(1500, 1500, 4500, MOST_ELEMENTS) // (channels * width)
    depth = d.pick(2, 3)
    sizes = d.pick([rows * width], [rows, width], [rows, width], [depth, rows // depth, width])
    return d.new_input(d.noise([1, channels, *(max(size, 1) for size in sizes)]))


def shuffle(d: Draft, x: str) -> str:
    channels = d.shape(x)[1]
    weights = d.weight([4 * d.pick(1, 3), channels, 3, 3], 1 / math.sqrt(9 * channels))
    y = d.add("Relu", d.add("Conv", x, weights, strides=[d.pick(1, 2), 1]))
    return d.add("DepthToSpace", y, blocksize=2, mode=d.pick("DCR", "CRD"))


def scale(d: Draft, x: str) -> str:
    _, channels, *sizes = d.shape(x)
    return d.add("Conv", x, d.weight([channels, 1, *[1] * len(sizes)]), group=channels)


def from_end_to_end(d: Draft, x: str) -> str:
    """One layer from an input to an output."""
    layer = d.pick(*[layers.conv] * 3, layers.pool, layers.conv_transpose, shuffle, scale)
    d.graph.outputs.append(layer(d, image(d)))
    return x


STEPS: list[Step] = [from_end_to_end] * 2
