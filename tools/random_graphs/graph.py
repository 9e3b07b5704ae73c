"""A graph under construction. ONNX Runtime evaluates each node as it is added, one at a time and
without optimisation, so the graph is valid and knows its own answers."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import onnx
import onnxruntime as ort
from numpy.typing import NDArray
from onnx import helper, numpy_helper

Array = NDArray[Any]

OPSETS = [
    helper.make_opsetid(*each) for each in (("", 19), ("ai.onnx.ml", 3), ("com.microsoft", 1))
]
MOST_ELEMENTS = 8000
LARGEST_VALUE = 200


class Unsuitable(Exception):
    """The node is invalid, or its results are too large or too ill-conditioned to compare."""


def declare(name: str, value: Array, shape: list[Any] | None = None) -> onnx.ValueInfoProto:
    return helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(value.dtype), shape)


def names_read(node: onnx.NodeProto) -> set[str]:
    """The node's inputs, and what its subgraphs take from outside."""
    names = set(node.input)
    for body in (attribute.g for attribute in node.attribute if attribute.HasField("g")):
        own = {value.name for value in body.input} | {n for each in body.node for n in each.output}
        names |= {name for each in body.node for name in names_read(each)} - own
    return names - {""}


def evaluate(node: onnx.NodeProto, values: dict[str, Array]) -> list[Array]:
    feed = {name: values[name] for name in sorted(names_read(node))}
    inputs = [declare(name, value, list(value.shape)) for name, value in feed.items()]
    outputs = [helper.make_empty_tensor_value_info(name) for name in node.output]
    graph = helper.make_graph([node], "node", inputs, outputs)
    model = helper.make_model(graph, opset_imports=OPSETS, ir_version=9)
    options = ort.SessionOptions()
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    options.log_severity_level = 4
    try:
        return list(ort.InferenceSession(model.SerializeToString(), options).run(None, feed))
    except Exception as error:  # ONNX Runtime's errors have no common base of their own
        raise Unsuitable from error


@dataclass
class Graph:
    prefix: str
    values: dict[str, Array] = field(default_factory=dict)
    inputs: dict[str, list[int | str]] = field(default_factory=dict)
    bounds: dict[str, int] = field(default_factory=dict)
    constants: list[str] = field(default_factory=list)
    nodes: list[onnx.NodeProto] = field(default_factory=list)
    outputs: list[str] = field(default_factory=list)
    rounded: set[str] = field(default_factory=set)  # integers that may be a step from the reference
    states: dict[str, str] = field(default_factory=dict)  # each such input's next value
    whole: "Graph | None" = None  # that this one is cut from
    # Roundings add up over many 8-bit layers, so the reference is etch a layer at a time.
    is_compared_with_plain: bool = False
    # Results of float layers among those. Their last bits depend on the order of sums.
    unrounded: set[str] = field(default_factory=set)
    # The last few steps of a stream. They keep their number where a short clip has fewer.
    latest: set[str] = field(default_factory=set)
    has_results: bool = True  # `values` holds those of its outputs

    def name(self, value: Array) -> str:
        name = f"{self.prefix}t{len(self.values)}"
        self.values[name] = value
        return name

    def constant(self, value: Any, dtype: Any = np.int64) -> str:
        self.constants.append(self.name(np.array(value, dtype)))
        return self.constants[-1]

    def input(self, value: Array) -> str:
        name = self.name(value)
        self.inputs[name] = list(value.shape)
        return name

    def add_many(self, op: str, inputs: list[str], count: int, **attributes: Any) -> list[str]:
        names = [f"{self.prefix}t{len(self.values) + index}" for index in range(count)]
        node = helper.make_node(op, inputs, names, **attributes)
        results = evaluate(node, self.values)
        for result in results:
            if result.ndim > 6 or not 0 < result.size <= MOST_ELEMENTS:
                raise Unsuitable
            if result.dtype.kind == "f" and not np.all(np.abs(result) < LARGEST_VALUE):
                raise Unsuitable
        self.nodes.append(node)
        return [self.name(result) for result in results]

    def add(self, op: str, *inputs: str, **attributes: Any) -> str:
        return self.add_many(op, list(inputs), 1, **attributes)[0]

    def with_inputs(self, inputs: dict[str, Array]) -> "Graph":
        """The same graph on other data. If it cannot take them, it has no known results."""
        values = self.values | inputs
        try:
            for node in self.nodes:
                values |= zip(node.output, evaluate(node, values), strict=True)
                if not all(values[name].size for name in node.output):
                    raise Unsuitable
        except Unsuitable:
            return replace(self, values=self.values | inputs, has_results=False)
        return replace(self, values=values)

    def reduced(self, outputs: list[str], cut: str | None = None) -> "Graph":
        """Only what `outputs` need, with the tensor `cut` made an input."""
        needed, nodes = set(outputs), []
        for node in reversed(self.nodes):
            if needed.intersection(node.output) and cut not in node.output:
                nodes.append(node)
                needed.update(names_read(node))
        inputs = {name: shape for name, shape in self.inputs.items() if name in needed}
        for node in self.nodes:
            if cut in node.output:
                inputs |= {n: list(self.values[n].shape) for n in node.output if n in needed}
        symbols = {extent for shape in inputs.values() for extent in shape}
        return replace(
            self,
            inputs=inputs,
            bounds={name: bound for name, bound in self.bounds.items() if name in symbols},
            constants=[name for name in self.constants if name in needed],
            nodes=nodes[::-1],
            outputs=outputs,
        )


def model_of(graphs: list[Graph]) -> onnx.ModelProto:
    """The graphs side by side in one model, which is built once and has one arena."""
    graphs = [graph.whole or graph for graph in graphs]
    whole = helper.make_graph(
        [node for graph in graphs for node in graph.nodes],
        "random",
        [declare(n, g.values[n], shape) for g in graphs for n, shape in g.inputs.items()],
        [declare(n, g.values[n]) for g in graphs for n in [*g.outputs, *g.states.values()]],
        [numpy_helper.from_array(g.values[n], n) for g in graphs for n in g.constants],
    )
    return helper.make_model(whole, opset_imports=OPSETS, ir_version=9)
