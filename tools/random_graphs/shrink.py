"""Makes a failing graph as small as it can, for a person to read."""

from collections.abc import Callable

from random_graphs.graph import Graph


def shrunk(graph: Graph, fails: Callable[[Graph], bool]) -> Graph:
    """Keeps the earliest result that is enough, or else as few outputs as will do. Then it makes
    inputs of ever earlier tensors."""
    results = [name for node in graph.nodes for name in node.output]
    graph = next(filter(fails, (graph.reduced([name]) for name in results)), graph)
    for name in graph.outputs:
        others = [other for other in graph.outputs if other != name]
        if others and fails(graph.reduced(others)):
            graph = graph.reduced(others)
    for name in reversed(results):
        candidate = graph.reduced(graph.outputs, cut=name)
        if 0 < len(candidate.nodes) < len(graph.nodes) and fails(candidate):
            graph = candidate
    return graph
