"""Rounds weights so that a layer's results change least, rather than the weights themselves.

A layer's inputs are correlated, so the error of one rounded weight can be made up by the weights
that are not rounded yet. This is GPTQ (Frantar and others, 2022). What error is left has a mean,
which is taken out of the bias.
"""

from dataclasses import dataclass

import numpy as np
import onnx

from .._ports import Array
from .calibration import SMALLEST_SCALE, activations
from .graphs import attribute, result_of
from .samples import Samples
from .scheme import RECURRENT, Scheme

# The covariance of a deeper layer's inputs takes too much memory, so it rounds to nearest.
DEEPEST = 2560
# About this many of a convolution's windows are looked at, over all the samples.
WINDOWS = 16384


@dataclass(frozen=True)
class Rounded:
    values: Array  # whole multiples of the scales
    scales: Array  # shaped to broadcast against the values
    bias_shift: Array | None  # for each filter


def _is_transposed(node: onnx.NodeProto) -> bool:
    return node.op_type == "MatMul" or (node.op_type == "Gemm" and not attribute(node, "transB", 0))


def as_filters(node: onnx.NodeProto, weights: Array) -> Array:
    """As (groups, filters, depth). The directions of a recurrent layer are its groups."""
    if node.op_type in RECURRENT:
        return weights
    matrix = weights.T if _is_transposed(node) else weights.reshape(len(weights), -1)
    return matrix.reshape(attribute(node, "group", 1), -1, matrix.shape[1])


def from_filters(node: onnx.NodeProto, filters: Array, shape: tuple[int, ...]) -> Array:
    return filters.reshape(shape[::-1]).T if _is_transposed(node) else filters.reshape(shape)


def _windows(
    node: onnx.NodeProto, image: Array, kernel: Array, count: int, random: np.random.Generator
) -> Array:
    """im2col of up to `count` positions, as (positions, channels, taps)."""
    rank, sizes = len(kernel), np.array(image.shape[2:])
    strides = np.array(attribute(node, "strides", [1] * rank))
    dilations = np.array(attribute(node, "dilations", [1] * rank))
    pads = np.reshape(attribute(node, "pads", [0] * 2 * rank), (2, rank))
    span = (kernel - 1) * dilations + 1
    if (mode := attribute(node, "auto_pad", b"")).startswith(b"SAME"):
        total = np.maximum((sizes - 1) // strides * strides + span - sizes, 0)
        before = (total + (mode == b"SAME_LOWER")) // 2
        pads = np.stack([before, total - before])
    padded = np.pad(image, [(0, 0), (0, 0), *pads.T])
    places = (len(image), *((sizes + pads.sum(0) - span) // strides + 1))
    every = int(np.prod(places))
    batch, *corner = np.unravel_index(random.choice(every, min(count, every), False), places)
    taps = np.indices(tuple(kernel)).reshape(rank, 1, -1) * dilations[:, None, None]
    at = np.array(corner)[:, :, None] * strides[:, None, None] + taps
    return np.swapaxes(padded[(batch[:, None], slice(None), *at)], 1, 2)


class _Moments:
    """The mean and the second moments of what one node's weights are multiplied by."""

    def __init__(self, node: onnx.NodeProto, at: int, weights: Array, has_bias: bool) -> None:
        self.node, self.shape, self.has_bias = node, weights.shape, has_bias
        self.tensor = node.input[0] if at == 1 else node.output[0]
        self.is_hidden = at == 2
        groups, _, depth = as_filters(node, weights).shape
        self.count = 0
        self.sums = np.zeros((groups, depth))
        self.products = np.zeros((groups, depth, depth)) if depth <= DEEPEST else None
        self.random = np.random.default_rng(0)

    def add(self, tensor: Array, most_windows: int) -> None:
        groups, depth = self.sums.shape
        if tensor.size == 0:
            return
        if self.node.op_type == "Conv":
            tensor = _windows(
                self.node, tensor, np.array(self.shape[2:]), most_windows, self.random
            )
        elif self.is_hidden and not attribute(self.node, "layout", 0):
            tensor = np.swapaxes(tensor, 1, 2)
        elif self.node.op_type in RECURRENT and not self.is_hidden:
            tensor = np.repeat(tensor.reshape(-1, 1, depth), groups, 1)
        elif attribute(self.node, "transA", 0):
            tensor = tensor.T
        rows = np.ascontiguousarray(np.swapaxes(tensor.reshape(-1, groups, depth), 0, 1), float)
        self.count += rows.shape[1]
        self.sums += rows.sum(1)
        if self.products is not None:
            self.products += np.swapaxes(rows, 1, 2) @ rows

    @property
    def means(self) -> Array:
        return self.sums / self.count

    def covariance(self) -> Array | None:
        """About the mean if a bias will take that up, and damped the more, the less was seen."""
        if self.products is None:
            return None
        depth = self.sums.shape[1]
        moments = self.products / self.count
        floor = 1e-6 * np.einsum("gii->g", moments) / depth + SMALLEST_SCALE
        if self.has_bias:
            moments -= self.means[:, :, None] * self.means[:, None, :]
        damping = (0.01 + 0.25 * depth / self.count) * np.einsum("gii->g", moments) / depth + floor
        damped: Array = moments + damping[:, None, None] * np.eye(depth)
        return damped


def _steps(weights: Array, scales: Array, bits: int) -> Array:
    """Bytes leave out -128, which some engines' kernels cannot take."""
    most = 2 ** (bits - 1) - 1
    steps: Array = np.clip(np.rint(weights / scales), -most - (bits == 4), most)
    return steps


def _scales(weights: Array, axis: int | None, bits: int, importance: Array | float = 1) -> Array:
    others = tuple(each for each in range(weights.ndim) if each != axis)
    peaks = np.abs(weights).max(others, keepdims=True)
    scales: Array = np.where(peaks > SMALLEST_SCALE, peaks, peaks.max() + SMALLEST_SCALE)
    scales = scales / (2 ** (bits - 1) - 1)
    if bits == 4:
        # With so few steps, clipping the largest weights costs less than it gains on the rest.
        trials = np.stack([scales * share for share in np.linspace(1, 0.5, 21)])
        errors = (importance * np.square(_steps(weights, e, bits) * e - weights) for e in trials)
        totals = np.stack([each.sum(others, keepdims=True) for each in errors])
        scales = np.take_along_axis(trials, totals.argmin(0)[None], 0)[0]
    return scales.astype(np.float32)


def _compensated(filters: Array, scales: Array, covariance: Array, bits: int) -> Array:
    """Rounds a column at a time, those with the strongest inputs first."""
    order = np.argsort(-np.einsum("gii->i", covariance), kind="stable")
    factor = np.linalg.cholesky(np.linalg.inv(covariance[:, order][:, :, order]))
    columns = np.swapaxes(filters, 1, 2)[:, order].astype(float)
    errors, rounded = np.zeros_like(columns), np.zeros_like(columns)
    for at, column in enumerate(order):
        wanted = columns[:, at] - (factor[:, at : at + 1, :at] @ errors[:, :at])[:, 0]
        # A pruned weight stays zero.
        rounded[:, column] = _steps(wanted, scales, bits) * scales * (columns[:, at] != 0)
        errors[:, at] = (wanted - rounded[:, column]) / factor[:, at, at, None]
    return np.swapaxes(rounded, 1, 2)


class Rounder:
    def __init__(self, model: onnx.ModelProto, scheme: Scheme, samples: Samples) -> None:
        self._constants = scheme.constants
        self._done: dict[tuple[str, int | None, int], Rounded] = {}
        self._moments: dict[str, _Moments] = {}
        for node in model.graph.node:
            for at, name in enumerate(node.input):
                if (result_of(node), at) in scheme.weights and self._suits(scheme, node, at):
                    self._moments[name] = _Moments(
                        node, at, scheme.constants[name], self._has_bias(scheme, node)
                    )
        names = [each.tensor for each in self._moments.values()]
        for tensors in activations(model, samples, names, "weighing the inputs") if names else ():
            for each in self._moments.values():
                each.add(tensors[each.tensor], WINDOWS // len(samples) + 1)

    def __call__(self, name: str, axis: int | None, bits: int) -> Rounded:
        if (name, axis, bits) not in self._done:
            self._done[name, axis, bits] = self._rounded(name, axis, bits)
        return self._done[name, axis, bits]

    @staticmethod
    def _suits(scheme: Scheme, node: onnx.NodeProto, at: int) -> bool:
        name = node.input[at]
        if len(scheme.readers[name]) != 1 or node.input[0] in scheme.constants:
            return False
        if node.op_type in RECURRENT:
            return at == 1 or bool(node.output[0])
        is_dense = node.op_type in ("Gemm", "MatMul") and scheme.constants[name].ndim == 2
        return at == 1 and (is_dense or node.op_type == "Conv")

    @staticmethod
    def _has_bias(scheme: Scheme, node: onnx.NodeProto) -> bool:
        """Or can be given one."""
        if node.op_type in RECURRENT:
            return False
        if not attribute(node, "alpha", 1.0) == attribute(node, "beta", 1.0) == 1:
            return False
        return bool(scheme.bias_of(node)) or (node.op_type != "MatMul" and not any(node.input[2:]))

    def _rounded(self, name: str, axis: int | None, bits: int) -> Rounded:
        weights, moments = self._constants[name], self._moments.get(name)
        if moments is None or moments.count == 0 or not np.isfinite(moments.sums).all():
            scales = _scales(weights, axis, bits)
            return Rounded(_steps(weights, scales, bits) * scales, scales, None)
        node, covariance = moments.node, moments.covariance()
        filters = as_filters(node, weights)
        if covariance is None:
            scales = _scales(weights, axis, bits)
            values = _steps(weights, scales, bits) * scales
        else:
            power = np.broadcast_to(np.einsum("gii->gi", covariance)[:, None], filters.shape)
            scales = _scales(weights, axis, bits, from_filters(node, power, weights.shape))
            by_filter = as_filters(node, np.broadcast_to(scales, weights.shape))[:, :, 0]
            rounded = _compensated(filters, by_filter, covariance, bits)
            values = from_filters(node, rounded, weights.shape).astype(np.float32)
        shift = ((filters - as_filters(node, values)) @ moments.means[:, :, None]).ravel()
        return Rounded(values, scales, shift if moments.has_bias else None)
