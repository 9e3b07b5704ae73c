"""Grows a random graph from a seed. Each step adds a node or an idiom to an earlier tensor."""

import numpy as np

from random_graphs import (
    control,
    domains,
    elementwise,
    integer_layers,
    layers,
    movement,
    narrow,
    planes,
    quantised,
    shortcuts,
)
from random_graphs.draft import SIZES, Draft
from random_graphs.graph import Graph, names_read

STEPS = [
    *control.SMOOTH,
    *control.STEPS,
    *elementwise.JUMPING,
    *movement.JUMPING,
    *domains.STEPS,
    *integer_layers.STEPS,
    *narrow.STEPS,
    *planes.STEPS,
    *shortcuts.STEPS,
    *[quantised.stretch] * 5,
    *[quantised.wide] * 3,
    quantised.halves,
    layers.resize_to_fit,
]
FEWEST_NODES, MOST_NODES = 5, 40


def attempt(d: Draft) -> Graph:
    for _ in range(d.random.randint(1, 2)):
        shape = d.random.choices(SIZES, k=d.pick(1, 2, 3, 3, 4, 4, 4, 4, 5))
        shape[0] = d.pick(1, 1, 2) if len(shape) > 2 else shape[0]
        while np.prod(shape) > 3000:
            shape[d.random.randrange(len(shape))] = 3
        d.pool.append(d.new_input(d.noise(shape)))
    wanted = d.random.randint(FEWEST_NODES, MOST_NODES)
    while len(d.graph.nodes) < wanted:
        x = d.pool[-1] if d.chance(0.65) else d.random.choice(d.pool)
        if (y := d.chain(x, STEPS, 1)) != x:
            d.pool.append(y)
    read = {name for node in d.graph.nodes for name in names_read(node)}
    ends = [name for name in d.pool if name not in read or d.chance(0.08)]
    return d.graph.reduced([*d.graph.outputs, *ends] or d.pool[-1:])


def generate(seed: int, is_static: bool = False) -> Graph:
    d = Draft(f"g{seed}", seed, is_static)
    while not FEWEST_NODES <= len((graph := attempt(d)).nodes) <= MOST_NODES:
        d = Draft(f"g{seed}", d.random.getrandbits(64), is_static)
    if is_static:
        graph.inputs = {name: list(graph.values[name].shape) for name in graph.inputs}
        graph.bounds = {}
    return graph
