"""Gives a graph a state, or ends that lie inside it."""

import random

import numpy as np

from random_graphs.graph import Graph, Unsuitable, names_read


def inner_floats(graph: Graph) -> list[str]:
    """Those of one node's making, whose shapes are sure to be static."""
    if graph.bounds or any(node.op_type in ("Loop", "Compress") for node in graph.nodes):
        return []
    made = [node.output[0] for node in graph.nodes if len(node.output) == 1]
    return [name for name in made if graph.values[name].dtype == np.float32]


def with_state(graph: Graph, draw: random.Random) -> Graph:
    """The second call finds in its state what the first has made of the same inputs."""
    if not (names := inner_floats(graph)):
        return graph
    kept = draw.choice(names)
    state = graph.input(graph.values[kept])
    try:
        graph.outputs.append(graph.add("Add", state, kept))
        if not any(kept in n.output and n.op_type == "DequantizeLinear" for n in graph.nodes):
            graph.unrounded.add(graph.outputs[-1])
        graph.states[state] = graph.add("Identity", kept)
    except Unsuitable:
        del graph.inputs[state]
    return graph


def with_quantised_state(graph: Graph, draw: random.Random) -> Graph:
    """An int8 state of two parts, read through views. One is replaced, and one keeps its start."""
    size = draw.randint(1, 6)
    zeros = [draw.randint(-128, 127) for _ in range(2)]
    zeros[1] = draw.choice(zeros)
    fresh = np.array([draw.randint(-128, 127) for _ in range(size)], np.int8)
    state = graph.input(np.stack([fresh, np.full(size, zeros[1], np.int8)]))
    if draw.random() < 0.5:
        parts = graph.add_many("Split", [state], 2, num_outputs=2)
    else:
        parts = [graph.add("Gather", state, graph.constant([index])) for index in range(2)]
    for part, zero in zip(parts, zeros, strict=True):
        zero_point = graph.constant(zero, np.int8)
        op, *operands = draw.choice(
            [
                ("Identity",),
                ("Transpose",),
                ("Pad", graph.constant([0, 1, 1, 2]), zero_point),
                ("Expand", graph.constant([3, size])),
                ("Tile", graph.constant([2, 2])),
            ]
        )
        moved = graph.add(op, part, *operands)
        scale = graph.constant(0.25, np.float32)
        graph.outputs.append(graph.add("DequantizeLinear", moved, scale, zero_point))
    graph.states[state] = graph.add("Concat", graph.constant([fresh], np.int8), parts[1], axis=0)
    return graph


def with_cut(graph: Graph, draw: random.Random) -> Graph:
    """The file holds the whole graph, and the options name the part that is wanted."""
    read = {name for node in graph.nodes for name in names_read(node)}
    if not (names := [name for name in inner_floats(graph) if name in read - set(graph.outputs)]):
        return graph
    part = graph.reduced(
        draw.sample(graph.outputs, -(-len(graph.outputs) // 2)), draw.choice(names)
    )
    part.whole = graph
    return part
