"""Steps that put a few others into a branch or a loop."""

from collections.abc import Callable

import numpy as np
import onnx
from onnx import helper

from random_graphs import elementwise, layers, movement
from random_graphs.draft import Draft, Step, require
from random_graphs.graph import declare

SMOOTH = [*elementwise.SMOOTH, *movement.SMOOTH, *layers.SMOOTH]


def subgraph(d: Draft, inputs: list[str], build: Callable[[], list[str]]) -> onnx.GraphProto:
    """What `build` adds becomes a graph of its own, which may read every earlier tensor."""
    first, pool = len(d.graph.nodes), list(d.pool)
    try:
        outputs = [d.add("Identity", name) for name in build()]
        nodes = d.graph.nodes[first:]
    finally:
        del d.graph.nodes[first:]
        d.pool = pool
    given, results = (
        [declare(n, d.value(n), None if d.shape(n) else []) for n in names]
        for names in (inputs, outputs)
    )
    return helper.make_graph(nodes, "body", given, results)


def branch(d: Draft, x: str) -> str:
    def side() -> list[str]:
        y = d.chain(x, SMOOTH, d.random.randint(0, 3))
        # Convolutions further on need the channels to stay fixed.
        require(len(d.shape(y)) == len(d.shape(x)) and d.shape(y)[1:2] == d.shape(x)[1:2])
        require(not d.is_static or d.shape(y) == d.shape(x))
        return [y]

    yes, no = (subgraph(d, [], side) for _ in range(2))
    return d.add("If", d.graph.input(np.array(d.chance(0.5))), then_branch=yes, else_branch=no)


def loop(d: Draft, x: str) -> str:
    """Carries two tensors that take turns, and stacks a third."""
    initial = [x, d.pick(x, elementwise.unary(d, x))]
    counter, going = (d.graph.name(np.array(value)) for value in (0, True))
    carried = [d.graph.name(d.value(name)) for name in initial]

    def body() -> list[str]:
        d.pool += carried
        y = d.chain(carried[0], SMOOTH, d.random.randint(1, 3))
        require(d.shape(y) == d.shape(x))
        return [going, d.pick(*carried), d.add("Tanh", y), d.pick(y, *carried)]

    rounds = d.given(d.random.randint(1, 3))
    graph = subgraph(d, [counter, going, *carried], body)
    first, *others = d.graph.add_many("Loop", [rounds, "", *initial], 3, body=graph)
    d.pool += others[:1] if d.is_static else others
    return first


STEPS: list[Step] = [branch, branch, loop, loop]
