"""Builds a small ONNX network a layer at a time, in any of the number formats that etch runs."""

from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

ACTIVATION_TYPES: dict[str, Any] = {"int8": np.int8, "int16": np.int16}
WEIGHT_LIMITS = {"int8": 127, "int16": 127, "w8": 127, "w4": 7, "w16": 32767}
WEIGHT_TYPES = {7: TensorProto.INT4, 127: TensorProto.INT8, 32767: TensorProto.INT16}


class Network:
    """Tensors are names. `numbers` is float, double, int8, int16, or for float activations with
    narrow weights, w8, w4 or half. With dynamic, a dense layer quantises its input as it runs.

    A suffix changes the weights: int8_w4 and int16_w16 give their width, int8_pruned makes
    most of them zero, int8_offset gives them zero points, and w4_blocked a scale for every 16."""

    def __init__(self, numbers: str) -> None:
        self.numbers, _, self.variant = numbers.partition("_")
        self.real = np.float64 if numbers == "double" else np.float32
        self.random = np.random.default_rng(0)
        self.nodes: list[onnx.NodeProto] = []
        self.constants: list[TensorProto] = []
        self.inputs: list[onnx.ValueInfoProto] = []

    def named(self, operand: Any) -> str:
        if isinstance(operand, str):
            return operand
        values = self.real(operand) if isinstance(operand, float) else operand
        name = f"constant{len(self.constants)}"
        self.constants.append(numpy_helper.from_array(np.asarray(values), name))
        return name

    def results(self, count: int, op: str, *operands: Any, **attributes: Any) -> list[str]:
        names = [f"{op}{len(self.nodes)}_{index}" for index in range(count)]
        inputs = [self.named(operand) for operand in operands]
        self.nodes.append(helper.make_node(op, inputs, names, name=names[0], **attributes))
        return names

    def node(self, op: str, *operands: Any, **attributes: Any) -> str:
        return self.results(1, op, *operands, **attributes)[0]

    def rounded(self, real: str) -> str:
        """In a quantised network, the tensor after a trip through integers."""
        if (stored := ACTIVATION_TYPES.get(self.numbers)) is None:
            return real
        scaling = self.random.uniform(3, 5) / np.iinfo(stored).max, stored(-3 * (stored is np.int8))
        return self.node("DequantizeLinear", self.node("QuantizeLinear", real, *scaling), *scaling)

    def layer(self, op: str, *operands: Any, **attributes: Any) -> str:
        return self.rounded(self.node(op, *operands, **attributes))

    def input(self, *shape: int | str, dtype: Any = None) -> str:
        name = f"x{len(self.inputs)}"
        is_bytes = dtype is None and self.numbers == "int8"
        element = helper.np_dtype_to_tensor_dtype(
            np.dtype(np.int8 if is_bytes else dtype or self.real)
        )
        self.inputs.append(helper.make_tensor_value_info(name, element, shape))
        if is_bytes:
            return self.node("DequantizeLinear", name, 0.02, np.int8(-3))
        return name if dtype else self.rounded(name)

    def noise(self, *shape: int, size: float = 1) -> Any:
        return self.random.uniform(-size, size, shape).astype(self.real)

    def weights(self, *shape: int, axis: int = 0) -> Any:
        """`axis` counts the filters."""
        values = self.noise(*shape, size=2 / np.sqrt(np.prod(shape) / shape[axis]))
        if self.variant == "pruned":
            values *= self.random.random(shape) < self.random.uniform(0.05, 0.2)
        if self.numbers == "half":
            return self.node("Cast", values.astype(np.float16), to=TensorProto.FLOAT)
        if (limit := WEIGHT_LIMITS.get(self.variant, WEIGHT_LIMITS.get(self.numbers))) is None:
            return values
        scale = np.abs(values).max() / limit
        stored = helper.tensor_dtype_to_np_dtype(WEIGHT_TYPES[limit])
        scales = np.float32(scale * self.random.uniform(0.8, 1, shape[axis]))
        whole = np.round(values / scale).astype(np.int16).astype(stored)
        if self.variant == "blocked":
            blocks = np.tile(scales, (-(-shape[0] // 16), 1))
            blocks *= self.random.uniform(0.8, 1, blocks.shape)
            return self.node("DequantizeLinear", whole, blocks, axis=0, block_size=16)
        zeros = [np.full(shape[axis], 5, stored)] if self.variant == "offset" else []
        return self.node("DequantizeLinear", whole, scales, *zeros, axis=axis)

    def conv(self, x: str, channels: int, filters: int, *window: int, **options: Any) -> str:
        """With a bias and a ReLU. It pads to keep the size, or in one dimension to be causal."""
        reach = [(taps - 1) * options.get("dilations", [1])[0] for taps in window]
        pads = [*reach, 0] if len(window) == 1 else [each // 2 for each in reach] * 2
        weights = self.weights(filters, channels // options.get("group", 1), *window)
        sums = self.node("Conv", x, weights, self.noise(filters, size=0.2), pads=pads, **options)
        return self.layer("Relu", sums)

    def dense(self, x: str, depth: int, columns: int) -> str:
        if self.numbers == "dynamic":
            stored, scale, zero = self.results(3, "DynamicQuantizeLinear", x)
            weights = self.noise(depth, columns, size=127).astype(np.int8)
            whole = self.node("MatMulInteger", stored, weights, zero, np.int8(0))
            real = self.node("Cast", whole, to=TensorProto.FLOAT)
            sums = self.node("Mul", real, self.node("Mul", scale, 0.002))
        else:
            sums = self.node("MatMul", x, self.weights(depth, columns, axis=1))
        return self.layer("Add", sums, self.noise(columns, size=0.2))

    def model(self, outputs: list[str]) -> onnx.ModelProto:
        makers = {node.output[0]: node for node in self.nodes}
        if self.numbers == "int8":
            outputs = [
                makers[name].input[0] if name.startswith("DequantizeLinear") else name
                for name in outputs
            ]
        results = [helper.make_empty_tensor_value_info(name) for name in outputs]
        graph = helper.make_graph(self.nodes, "network", self.inputs, results, self.constants)
        opsets = [helper.make_opsetid("", 21), helper.make_opsetid("ai.onnx.ml", 3)]
        return helper.make_model(graph, opset_imports=opsets, ir_version=10)
