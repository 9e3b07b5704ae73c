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
