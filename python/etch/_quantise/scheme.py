"""Divides a graph into layers, and finds which tensors can be rounded and which share a scale."""

from collections import defaultdict
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field

import numpy as np
import onnx
from onnx import numpy_helper

from .._ports import Array
from .graphs import all_nodes, attribute, operator, result_of

# These are worth converting a float input for.
PRODUCTS = {"Conv", "ConvTranspose", "Gemm", "MatMul"}
RECURRENT = {"RNN", "GRU", "LSTM"}
# These are integer layers where their inputs are integers already. The first kind takes operands
# of any width, constants included. The second needs an input and a result of one width.
COMBINERS = {"Add", "Sub", "Mul", "Concat"}
ROUTINES = {
    *("AveragePool", "GlobalAveragePool", "ReduceMean", "Softmax", "PRelu", "Resize"),
    *("LayerNormalization", "RMSNormalization", "InstanceNormalization", "GroupNormalization"),
}
# Any run of these on one tensor and on single numbers is one lookup table, which rounds once.
ELEMENTWISE = {
    *("Add", "Sub", "Mul", "Div", "Pow", "Min", "Max", "Neg", "Abs", "Sqrt", "Reciprocal", "Exp"),
    *("Log", "Erf", "Relu", "Clip", "LeakyRelu", "Elu", "Selu", "Celu", "Gelu", "Mish", "Tanh"),
    *("Sigmoid", "HardSigmoid", "HardSwish", "Softplus", "Softsign", "Swish"),
}
# These only move or choose values of their first input, so they keep its scale.
MOVERS = {
    *("Reshape", "Flatten", "Squeeze", "Unsqueeze", "Transpose", "Identity", "Slice", "Split"),
    *("Gather", "MaxPool", "GlobalMaxPool", "DepthToSpace", "SpaceToDepth", "Pad", "Resize"),
    "ReduceMax",
}
# A constant as large as this is a mask, beside which every other value would round to one step.
MASK = 1e4

FLOAT = 32
# Bits by the name of a group of activations, or of a weight. What is not there stays float.
Widths = Mapping[str, int]


@dataclass(eq=False)
class Layer:
    """Nodes with no rounding between them: a product with its bias and limits, or a table."""

    nodes: list[onnx.NodeProto]
    kind: str  # product, combiner, routine, table, mover, or other if it has no integer form
    weights: list[str] = field(default_factory=list)

    @property
    def name(self) -> str:
        return str(self.nodes[0].name or self.result)

    @property
    def result(self) -> str:
        return result_of(self.nodes[-1])

    @property
    def inputs(self) -> list[str]:
        made = {"", *(name for node in self.nodes for name in node.output)}
        return list(dict.fromkeys(n for node in self.nodes for n in node.input if n not in made))


class Scheme:
    def __init__(self, graph: onnx.GraphProto) -> None:
        self.graph = graph
        self.constants: dict[str, Array] = {
            each.name: numpy_helper.to_array(each) for each in graph.initializer
        }
        self.outputs = [each.name for each in graph.output]
        self.makers = {name: node for node in graph.node for name in node.output if name}
        self.readers: dict[str, list[onnx.NodeProto]] = defaultdict(list)
        for node in all_nodes(graph):
            for name in dict.fromkeys(node.input):
                self.readers[name].append(node)
        # By a node's result and an input's position: the axis of the scales, or None for one scale.
        self.weights = {
            (result_of(node), at): axis
            for node in graph.node
            for at, axis in self._weight_axes(node).items()
        }
        self.layers: list[Layer] = []
        # Each activation that can be rounded, and its group, which is named for its first member.
        self.groups: dict[str, str] = {}
        # A group that only goes into a Concat is best rounded straight to the scale of that.
        self.joins: dict[str, str] = {}
        self.users: dict[str, list[Layer]] = defaultdict(list)  # of each group and each weight
        self.sources: dict[str, Layer] = {}  # the integer layer that makes a group, if one does

    def is_real_constant(self, name: str) -> bool:
        array = self.constants.get(name)
        if array is None or array.dtype != np.float32 or array.size == 0:
            return False
        return bool(np.abs(array).max() < MASK)

    def sole_reader(self, tensor: str) -> onnx.NodeProto | None:
        readers = self.readers[tensor]
        is_private = tensor not in self.outputs and len(readers) == 1
        return readers[0] if is_private and result_of(readers[0]) in self.makers else None

    def bias_of(self, product: onnx.NodeProto) -> tuple[onnx.NodeProto, int] | None:
        """The node and the position of the constant that is added to each filter's sums."""
        if len(product.input) > 2 and product.input[2]:
            return (product, 2) if product.input[2] in self.constants else None
        adder = self.sole_reader(product.output[0])
        if adder is None or operator(adder) != "Add":
            return None
        at = int(adder.input[0] == product.output[0])
        is_bias = self.is_real_constant(adder.input[at]) and self._is_per_filter(product, adder, at)
        return (adder, at) if is_bias else None

    def groups_of(self, layer: Layer) -> list[str]:
        """Those that it reads, and its result's."""
        names = [*layer.inputs, layer.result]
        return list(dict.fromkeys(self.groups[name] for name in names if name in self.groups))

    def owned_by(self, layer: Layer) -> list[str]:
        """What is rounded on its account: its weights, its result, and inputs that it converts."""
        return layer.weights + [
            group
            for group in self.groups_of(layer)
            if layer is self.sources.get(group, next(iter(self.users[group]), None))
            or (group not in self.sources and not self.users[group] and group == layer.result)
        ]

    def divide(
        self, finite: Collection[str], ports: Collection[str], states: Mapping[str, str]
    ) -> None:
        """Only `finite` tensors are rounded, and `ports` have to be. `states` share a scale."""

        def add(name: str) -> None:
            if name in finite and name not in self.constants:
                self.groups.setdefault(name, name)

        for node in self.graph.node:
            for name in node.input[:2] if operator(node) in PRODUCTS else ():
                add(name)
        for name in ports:
            add(name)
        taken: set[str] = set()
        for node in self.graph.node:
            if result_of(node) in taken:
                continue
            layer = self._layer_from(node)
            taken.update(map(result_of, layer.nodes))
            self.layers.append(layer)
            if layer.kind == "mover" and node.input[0] in self.groups:
                for name in filter(finite.__contains__, node.output):
                    self.groups[name] = self.groups[node.input[0]]
            elif layer.kind not in ("mover", "other") and not self._only_floats_read(layer):
                add(layer.result)
        for name, source in states.items():
            kept, merged = self.groups[name], self.groups[source]
            self.groups = {key: kept if was == merged else was for key, was in self.groups.items()}
        self._connect(
            {self.groups[name] for name in (*ports, *self.outputs) if name in self.groups}
        )

    def _connect(self, exposed: Collection[str]) -> None:
        for layer in self.layers:
            read = [self.groups[name] for name in layer.inputs if name in self.groups]
            for name in dict.fromkeys(layer.weights + (read if layer.kind != "mover" else [])):
                self.users[name].append(layer)
            if layer.kind not in ("mover", "other") and layer.result in self.groups:
                self.sources[self.groups[layer.result]] = layer
        for group in self.sources:
            users = self.users[group]
            if len(users) == 1 and group not in exposed and users[0].nodes[0].op_type == "Concat":
                if users[0].kind == "combiner" and users[0].result in self.groups:
                    self.joins[group] = self.groups[users[0].result]

    def _only_floats_read(self, layer: Layer) -> bool:
        """Rounding would gain nothing then, and might turn a small divisor into zero."""
        readers = self.readers[layer.result]
        return (
            layer.kind == "table"
            and layer.result not in self.outputs
            and all(operator(node) in ("Div", "Pow", "Log", "Reciprocal") for node in readers)
        )

    def _layer_from(self, node: onnx.NodeProto) -> Layer:
        kind = operator(node)
        weights = [n for at, n in enumerate(node.input) if (result_of(node), at) in self.weights]
        if self._moves(node):
            return Layer([node], "mover", weights)
        if kind in PRODUCTS:
            bias = self.bias_of(node)
            nodes = [node, bias[0]] if bias and bias[1] != 2 else [node]
            return Layer(self._with_limits(nodes), "product", weights)
        if table := self._table_from(node):
            return Layer(table, "table")
        data = node.input[:] if kind in COMBINERS else node.input[:1]
        varying = [name for name in data if not self.is_real_constant(name)]
        if kind in COMBINERS | ROUTINES and varying and all(n in self.groups for n in varying):
            return Layer(self._with_limits([node]), "combiner" if kind in COMBINERS else "routine")
        return Layer([node], "other", weights)

    def _with_limits(self, nodes: list[onnx.NodeProto]) -> list[onnx.NodeProto]:
        while (reader := self.sole_reader(nodes[-1].output[0])) is not None:
            limits = [name for name in reader.input[1:] if name]
            if operator(reader) not in ("Relu", "Clip") or not set(limits) <= self.constants.keys():
                break
            nodes.append(reader)
        return nodes

    def _operands(self, node: onnx.NodeProto) -> set[str]:
        """Its inputs, other than single numbers."""
        constants = self.constants
        return {n for n in node.input if n and (n not in constants or constants[n].size != 1)}

    def _table_from(self, first: onnx.NodeProto) -> list[onnx.NodeProto]:
        """The longest function of one rounded tensor whose inner results nothing else reads."""
        known = self._operands(first)
        if operator(first) not in ELEMENTWISE or len(known) != 1 or not known <= self.groups.keys():
            return []
        nodes: list[onnx.NodeProto] = []
        length, later = 0, False
        unread: dict[str, int] = {}  # how many readers of each result are still to come
        for node in self.graph.node:
            later = later or result_of(node) == result_of(first)
            operands = self._operands(node) if later and operator(node) in ELEMENTWISE else set()
            if not operands or not operands <= known:
                continue
            if nodes and not operands & unread.keys():
                continue  # another function of the same tensor
            nodes.append(node)
            for name in operands & unread.keys():
                unread[name] -= 1
            if not any(unread.values()):
                length = len(nodes)
            known.add(result := node.output[0])
            unread[result] = len(self.readers[result]) + (result in self.outputs)
        return nodes[:length]

    def _is_per_filter(self, product: onnx.NodeProto, adder: onnx.NodeProto, at: int) -> bool:
        bias, weights = self.constants[adder.input[at]], self.constants.get(product.input[1])
        if weights is None:
            return False
        if bias.size == 1:
            # The 1e-6 of log(x + 1e-6) is no bias: it has to be added after x is rounded.
            readers = self.readers[adder.output[0]]
            return not any(
                operator(node) in ("Log", "Sqrt", "Pow", "Div", "Reciprocal") for node in readers
            )
        from_end = weights.ndim - 1 if product.op_type.startswith("Conv") else 1
        return bias.ndim >= from_end and bool(bias.shape[-from_end] == bias.size)

    def _weight_axes(self, node: onnx.NodeProto) -> dict[int, int | None]:
        axes: dict[int, int | None] = {}
        ranks = [self.constants[name].ndim if name in self.constants else 0 for name in node.input]
        match operator(node):
            case "Conv":
                axes = {1: 0}
            case "ConvTranspose":
                axes = {1: 1 if attribute(node, "group", 1) == 1 else None}
            case "Gemm":
                axes = {0: None, 1: 0 if attribute(node, "transB", 0) else 1}
            case "MatMul":
                axes = {0: None, 1: ranks[1] - 1 if ranks[1] > 1 else None}
            case "RNN" | "GRU" | "LSTM":
                axes = {1: 1, 2: 1}
            case "Gather" if ranks[0] > 1:
                axes = {0: None}
        return {at: axis for at, axis in axes.items() if self.is_real_constant(node.input[at])}

    def _moves(self, node: onnx.NodeProto) -> bool:
        if node.op_type == "Pad" and len(node.input) > 2 and node.input[2]:
            return node.input[2] in self.constants and not self.constants[node.input[2]].any()
        if node.op_type == "Resize":
            return bool(attribute(node, "mode", b"nearest") == b"nearest")
        return operator(node) in MOVERS
