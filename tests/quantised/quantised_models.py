"""Builds small quantised models node by node, and evaluates them with ONNX's reference."""

import numpy as np
from onnx import helper, numpy_helper
from onnx.reference import ReferenceEvaluator


class Model:
    """Tensors are names. A quantised one remembers its scale and zero point."""

    def __init__(self, seed=0):
        self.random = np.random.default_rng(seed)
        self.nodes, self.constants, self.outputs = [], [], []
        self.feed, self.scalings = {}, {}

    def bytes(self, shape, dtype=np.int8):
        limits = np.iinfo(dtype)
        return self.random.integers(limits.min, limits.max + 1, shape).astype(dtype)

    def input(self, values, scaling=None):
        name = f"input{len(self.feed)}"
        self.feed[name] = np.asarray(values)
        self.scalings[name] = scaling
        return name

    def named(self, operand):
        if isinstance(operand, str):
            return operand
        values = np.float32(operand) if isinstance(operand, float) else operand
        name = f"constant{len(self.constants)}"
        self.constants.append(numpy_helper.from_array(np.asarray(values), name))
        return name

    def node(self, op, *operands, results=1, **attributes):
        names = [f"{op}{len(self.nodes)}_{index}" for index in range(results)]
        inputs = [self.named(operand) for operand in operands]
        self.nodes.append(helper.make_node(op, inputs, names, name=names[0], **attributes))
        return names[0] if results == 1 else names

    def quantise(self, real, scale, zero):
        stored = self.node("QuantizeLinear", real, scale, zero)
        self.scalings[stored] = (scale, zero)
        return stored

    def real(self, stored):
        return self.node("DequantizeLinear", stored, *self.scalings[stored])

    def weights(self, values, scales, axis=0, zeros=None):
        scales = np.asarray(scales, np.float32)
        zeros = np.zeros(scales.shape, values.dtype) if zeros is None else zeros
        return self.node("DequantizeLinear", values, scales, zeros, axis=axis)

    def conv(self, stored, values, scales=None, zeros=None, bias=None, **attributes):
        """The real result of a QDQ convolution with one scale per filter and an int32 bias."""
        if scales is None:
            scales = self.random.uniform(0.5, 1, len(values)) / 128 / np.sqrt(values[0].size)
        if bias is None:
            bias = self.random.integers(-2000, 2000, len(values))
        units = np.float32(scales) * np.float32(self.scalings[stored][0])
        operands = self.weights(values, scales, 0, zeros), self.weights(np.int32(bias), units)
        return self.node("Conv", self.real(stored), *operands, **attributes)

    def proto(self, outputs=None):
        def port(name, values):
            dtype = helper.np_dtype_to_tensor_dtype(values.dtype)
            return helper.make_tensor_value_info(name, dtype, values.shape)

        inputs = [port(name, values) for name, values in self.feed.items()]
        results = [helper.make_empty_tensor_value_info(name) for name in outputs or self.outputs]
        graph = helper.make_graph(self.nodes, "quantised", inputs, results, self.constants)
        opsets = [helper.make_opsetid("", 21), helper.make_opsetid("com.microsoft", 1)]
        return helper.make_model(graph, opset_imports=opsets)

    def expected(self, outputs=None):
        """Evaluates only what the outputs need, so other nodes may be unknown to ONNX."""
        model = self.proto(outputs)
        needed = {result.name for result in model.graph.output}
        for node in reversed(list(model.graph.node)):
            if needed.isdisjoint(node.output):
                model.graph.node.remove(node)
            else:
                needed.update(node.input)
        return ReferenceEvaluator(model).run(None, self.feed)


def steps_between(got, wanted):
    assert (got.dtype, got.shape) == (wanted.dtype, wanted.shape)
    return got.astype(int) - wanted.astype(int)


def through_float(report):
    return [layer["nodes"] for layer in report["layers"] if layer["through_float"]]
