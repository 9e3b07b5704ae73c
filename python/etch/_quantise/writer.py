"""Writes a scheme into a model as QuantizeLinear and DequantizeLinear nodes."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from .._command import Error
from .._ports import Array, Feed
from .calibration import SMALLEST_SCALE, Scaling, scaling_for
from .graphs import all_nodes, at_opset, attribute, result_of
from .scheme import FLOAT, Layer, Scheme, Widths
from .weights import Rounder

TYPES = {4: TensorProto.INT4, 8: TensorProto.INT8, 16: TensorProto.INT16, 32: TensorProto.INT32}
PER_CHANNEL_OPSET, OTHER_WIDTHS_OPSET = 13, 21
# Half of int32's range, so that the products have the other half.
LARGEST_BIAS = 2**30


@dataclass
class Calibrated:
    """A float model, with all that it takes to write it at any widths."""

    model: onnx.ModelProto
    scheme: Scheme
    scalings: Mapping[tuple[str, int], Scaling]  # by group and bits
    rounder: Rounder
    example: Feed
    chosen: Mapping[Layer, int]  # the types that the user gave

    def write(self, widths: Widths, integer_ports: Collection[str] = ()) -> onnx.ModelProto:
        is_wide = any(self.bits_in(layer, widths) == 16 for layer in self.chosen)
        only_bytes = not is_wide and set(widths.values()) <= {8, FLOAT}
        source = self.model if only_bytes else self._for_other_widths
        return _Writer(source, self, widths).write(integer_ports)

    def bits_in(self, layer: Layer, widths: Widths) -> int:
        """What the layer computes in: the widest of its tensors."""
        groups, constants = self.scheme.groups, self.scheme.constants
        data = layer.nodes[0].input[: 2 if layer.kind == "product" else 1]
        data = layer.inputs if layer.kind in ("combiner", "table") else data
        bits = [widths.get(groups.get(name, ""), FLOAT) for name in data if name not in constants]
        bits += [max(widths.get(name, FLOAT), 8) for name in layer.weights]
        result = widths.get(groups.get(layer.result, ""), FLOAT)
        if layer.kind == "other" or not bits:
            return FLOAT
        # A product of bytes can give its exact sums, scaled to floats.
        if layer.kind != "product" or result != FLOAT or max(bits) > 8:
            bits.append(result)
        return max(*bits, self.chosen.get(layer, 0))

    def has_other_widths(self) -> bool:
        """ONNX cannot convert every model to the opset that has 16-bit integers."""
        try:
            return self._for_other_widths is not None
        except Error:
            return False

    @cached_property
    def _for_other_widths(self) -> onnx.ModelProto:
        return at_opset(self.model, OTHER_WIDTHS_OPSET, self.example)


def _doubled(by: Scaling) -> Scaling:
    """16 bits that hold each of those bytes exactly."""
    return Scaling(by.scale / 128, 0, np.dtype(np.int16))


class _Writer:
    def __init__(self, source: onnx.ModelProto, calibrated: Calibrated, widths: Widths) -> None:
        self.model = onnx.ModelProto()
        self.model.CopyFrom(source)
        self.graph, self.calibrated, self.scheme = self.model.graph, calibrated, calibrated.scheme
        self.widths = {name: bits for name, bits in widths.items() if bits != FLOAT}
        self.nodes: list[onnx.NodeProto] = []
        self.taken = {each.name for each in (*self.graph.input, *self.graph.initializer)}
        for node in all_nodes(self.graph):
            self.taken.update(node.output, [node.name])
        self.by_result = {result_of(node): node for node in self.graph.node}
        self.written: dict[object, str] = {}
        self.parameters: dict[tuple[str, Scaling], list[str]] = {}
        # The kernels of these take and give one width, so their 8-bit tensors are converted.
        self.wide = [
            layer
            for layer in self.scheme.layers
            if layer.kind in ("product", "routine") and calibrated.bits_in(layer, widths) == 16
        ]

    def fresh(self, name: str) -> str:
        while name in self.taken:
            name += "_"
        self.taken.add(name)
        return name

    def store(self, name: str, array: Array, bits: int | None = None) -> str:
        if bits is not None:
            array = array.astype(np.int64).astype(helper.tensor_dtype_to_np_dtype(TYPES[bits]))
        self.graph.initializer.append(numpy_helper.from_array(array, name := self.fresh(name)))
        return name

    def convert(self, kind: str, inputs: list[str], output: str, axis: int | None = None) -> None:
        name = self.fresh(f"{output}_{kind}")
        self.nodes.append(helper.make_node(kind, inputs, [output], name, axis=axis))

    def scaling_of(self, tensor: str, in_wide_layer: bool = False) -> Scaling | None:
        group = self.scheme.groups.get(tensor, "")
        if (bits := self.widths.get(group)) is None:
            return None
        while self.widths.get(self.scheme.joins.get(group, "")) == bits:
            group = self.scheme.joins[group]
        by = self.calibrated.scalings[group, bits]
        return _doubled(by) if in_wide_layer and bits == 8 else by

    def parameters_of(self, tensor: str, by: Scaling) -> list[str]:
        group = self.scheme.groups[tensor]
        if (group, by) not in self.parameters:
            self.parameters[group, by] = [
                self.store(f"{group}_scale", np.array(by.scale, np.float32)),
                self.store(f"{group}_zero_point", np.array(by.zero_point, by.dtype)),
            ]
        return self.parameters[group, by]

    def round_trip(self, real: str, tensor: str, by: Scaling, result: str | None = None) -> str:
        stored, result = self.fresh(f"{tensor}_quantised"), result or self.fresh(f"{tensor}_wide")
        self.convert("QuantizeLinear", [real, *self.parameters_of(tensor, by)], stored)
        self.convert("DequantizeLinear", [stored, *self.parameters_of(tensor, by)], result)
        return result

    def constant(
        self, name: str, values: Array, scales: Array, axis: int | None, bits: int, zero: int = 0
    ) -> str:
        """Layers that quantise one constant alike share the result."""
        key = (name, values.tobytes() if bits == 32 else None, scales.tobytes(), axis, bits, zero)
        if key not in self.written:
            half = 2 ** (bits - 1)
            steps = np.clip(np.rint(values.astype(np.float64) / scales) + zero, -half, half - 1)
            flat = scales.reshape(() if axis is None else -1)
            inputs = [
                self.store(f"{name}_quantised", steps, bits),
                self.store(f"{name}_scale", flat),
                self.store(f"{name}_zero_point", np.full(flat.shape, zero), bits),
            ]
            self.written[key] = self.fresh(f"{name}_dequantised")
            self.convert("DequantizeLinear", inputs, self.written[key], axis)
        return self.written[key]

    def write_bias(self, layer: Layer, scales: Array, shift: Array | None, bits: int) -> Array:
        """Gives the weights' scales, raised where the bias would not fit otherwise."""
        product = layer.nodes[0]
        place = self.scheme.bias_of(product)
        if place is None and shift is None:
            return scales
        adder, at = place or (product, 2)
        name = adder.input[at] if place else f"{product.input[1]}_bias"
        bias = self.scheme.constants[name] if place else np.float32(0)
        if shift is not None:
            is_image = product.op_type == "Conv" and at != 2
            bias = bias + shift.reshape(-1, *[1] * (scales.ndim - 2 if is_image else 0))
        node = self.by_result[result_of(adder)]
        node.input.extend([""] * (at + 1 - len(node.input)))

        by = self.scaling_of(product.input[0], layer in self.wide)
        is_plain = attribute(product, "alpha", 1.0) == attribute(product, "beta", 1.0) == 1
        if by is not None and at == 2 and bias.shape == (scales.size,) and is_plain:
            least = (np.abs(bias) / by.scale / LARGEST_BIAS).reshape(scales.shape)
            # At 8 bits only a dead filter meets that limit. At 16 live ones would lose precision.
            if 16 not in (bits, by.bits) or (least <= scales).all():
                scales = np.maximum(scales, np.maximum(least, SMALLEST_SCALE / by.scale))
                scales = scales.astype(np.float32)
                units = scales.ravel() * np.float32(by.scale)
                node.input[at] = self.constant(name, np.asarray(bias), units, 0, 32)
                return scales
        if shift is not None:
            node.input[at] = self.store(f"{name}_corrected", np.asarray(bias, np.float32))
        return scales

    def write_constants(self, layer: Layer) -> None:
        result = result_of(layer.nodes[0])
        for at, name in enumerate(layer.nodes[0].input):
            if (result, at) in self.scheme.weights and (bits := self.widths.get(name)):
                axis = self.scheme.weights[result, at]
                rounded = self.calibrated.rounder(name, axis, bits)
                scales = rounded.scales
                if at == 1 and layer.kind == "product":
                    scales = self.write_bias(layer, scales, rounded.bias_shift, bits)
                stored = self.constant(name, rounded.values, scales, axis, bits)
                self.by_result[result].input[at] = stored
            elif layer.kind == "combiner" and self.scheme.is_real_constant(name):
                if own := self.scaling_of(layer.result):
                    values = self.scheme.constants[name]
                    by = scaling_for(float(values.min()), float(values.max()), own.bits)
                    scale = np.array(by.scale, np.float32)
                    stored = self.constant(name, values, scale, None, by.bits, by.zero_point)
                    self.by_result[result].input[at] = stored

    def widen_inputs(self, node: onnx.NodeProto, original: onnx.NodeProto) -> None:
        for at, name in enumerate(original.input[:2]):
            if (by := self.scaling_of(name)) and by.bits == 8:
                if (name, 16) not in self.written:
                    self.written[name, 16] = self.round_trip(node.input[at], name, _doubled(by))
                node.input[at] = self.written[name, 16]

    def write(self, integer_ports: Collection[str]) -> onnx.ModelProto:
        """Inner tensors keep their names, for the values that their readers now see."""
        inputs = {e.name: by for e in self.graph.input if (by := self.scaling_of(e.name))}
        seen_as = {
            name: self.fresh(f"{name}_dequantised")
            for name in dict.fromkeys([*inputs, *integer_ports])
        }
        for name, by in inputs.items():
            if name in integer_ports:
                stored = [name, *self.parameters_of(name, by)]
                self.convert("DequantizeLinear", stored, seen_as[name])
            else:
                self.round_trip(name, name, by, seen_as[name])
        for layer in self.scheme.layers:
            self.write_constants(layer)
        for node in all_nodes(self.graph):
            node.input[:] = [seen_as.get(name, name) for name in node.input]
        read = {name for node in all_nodes(self.graph) for name in node.input}
        first_of_wide = {result_of(layer.nodes[0]): layer.nodes[0] for layer in self.wide}
        wide_results = {layer.result for layer in self.wide}
        for node in self.graph.node:
            if original := first_of_wide.get(result_of(node)):
                self.widen_inputs(node, original)
            self.nodes.append(node)
            for at, name in enumerate(node.output[:]):
                if (own := self.scaling_of(name)) is None:
                    continue
                real = node.output[at] = self.fresh(f"{name}_float")
                if name in wide_results and own.bits == 8:
                    real = self.round_trip(real, name, _doubled(own))
                if name not in integer_ports:
                    self.round_trip(real, name, own, name)
                    continue
                parameters = self.parameters_of(name, own)
                self.convert("QuantizeLinear", [real, *parameters], name)
                if seen_as[name] in read:
                    self.convert("DequantizeLinear", [name, *parameters], seen_as[name])
        for port in (*self.graph.input, *self.graph.output):
            if port.name in integer_ports and (own := self.scaling_of(port.name)):
                port.type.tensor_type.elem_type = helper.np_dtype_to_tensor_dtype(own.dtype)
        return self.finish()

    def finish(self) -> onnx.ModelProto:
        graph = helper.make_graph(self.nodes, self.graph.name, self.graph.input, self.graph.output)
        read = {name for node in all_nodes(graph) for name in node.input}
        read.update(each.name for each in graph.output)
        graph.initializer.extend(each for each in self.graph.initializer if each.name in read)
        graph.sparse_initializer.extend(self.graph.sparse_initializer)
        self.graph.CopyFrom(graph)
        return self.model
