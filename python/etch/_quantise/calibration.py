"""Chooses the range of each group of activations, from a histogram of its values on the samples."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass

import numpy as np
import onnx
from onnx import helper

from .._ports import Array
from .._progress import counted, progress
from .graphs import Evaluator, attribute
from .samples import Samples
from .scheme import Layer, Scheme

METHODS = ("error", "minmax", "percentile", "entropy")
BINS = 4096
PERCENTILE = 99.999
# The shares of the whole range that are tried for each of its ends.
SHARES = 0.96 ** np.arange(64)
# Clipping errs the same way on neighbouring values, and on the ones that matter most, while the
# errors of rounding cancel in the next layer's sums. New inputs also go further than the samples.
CLIPPING_WEIGHT = 32
# Logits that are this far below the largest, beyond the logarithm of their number, are together
# less than half a step of the Softmax's result.
IGNORED_LOGITS = 7
SMALLEST_SCALE = 1e-30
Range = tuple[float, float]


@dataclass(frozen=True)
class Scaling:
    """real = scale * (stored - zero_point)"""

    scale: float
    zero_point: int
    dtype: np.dtype[np.integer]

    @property
    def bits(self) -> int:
        return 8 * self.dtype.itemsize


def scaling_for(low: float, high: float, bits: int) -> Scaling:
    """At 16 bits kernels want a zero point of 0."""
    low, high, half = min(low, 0), max(high, 0), 2 ** (bits - 1)
    scale = max(-low, high) / (half - 1) if bits == 16 else (high - low) / (2 * half - 1)
    dtype = np.dtype(f"int{bits}")
    if scale < SMALLEST_SCALE:
        return Scaling(1, 0, dtype)
    return Scaling(float(np.float32(scale)), 0 if bits == 16 else round(-half - low / scale), dtype)


def activations(
    model: onnx.ModelProto, samples: Samples, names: Iterable[str], work: str
) -> Iterator[dict[str, Array]]:
    """For each sample, the float32 tensors among the inputs, the outputs and `names`."""
    inputs = {each.name for each in model.graph.input}
    evaluate = Evaluator(model, (name for name in names if name not in inputs))
    with progress(work) as shown:
        for feed in counted(samples, shown):
            tensors = {**feed, **evaluate(feed)}.items()
            yield {n: a for n, a in tensors if isinstance(a, np.ndarray) and a.dtype == np.float32}


def extremes(model: onnx.ModelProto, samples: Samples) -> dict[str, Range]:
    """Of every float32 tensor, with 0 inside. They are not finite for a mask or a NaN."""
    found: dict[str, Range] = {}
    names = [name for node in model.graph.node for name in node.output if name]
    for tensors in activations(model, samples, names, "finding the ranges"):
        for name, array in tensors.items():
            low, high = found.get(name, (0, 0))
            found[name] = float(array.min(initial=low)), float(array.max(initial=high))
    return found


class Histogram:
    """Leaves out zeros, which every scale holds exactly."""

    def __init__(self, low: float, high: float) -> None:
        self.low, self.high = low, high
        self.width = max(high - low, SMALLEST_SCALE) / BINS
        self.centres = low + (np.arange(BINS) + 0.5) * self.width
        self.counts = np.zeros(BINS)

    def add(self, array: Array) -> None:
        bins = (array[array != 0] / np.float32(self.width) - self.low / self.width).astype(np.intp)
        self.counts += np.bincount(bins.clip(0, BINS - 1), minlength=BINS)

    def percentiles(self) -> Range:
        below = self.counts.cumsum()
        tail = below[-1] * (100 - PERCENTILE) / 200
        first, last = np.searchsorted(below, [tail, below[-1] - tail])
        return self.low + first * self.width, self.low + (last + 1) * self.width

    def best(self, loss: Callable[[float, float], float]) -> Range:
        """Moves each end in turn to where the loss is least."""
        low, high = self.low, self.high
        for _ in range(2 if low < 0 < high else 1):
            if high > 0:
                high = min(self.high * SHARES, key=lambda end: loss(low, end))
            if low < 0:
                low = min(self.low * SHARES, key=lambda end: loss(end, high))
        return float(low), float(high)

    def least_error(self, seen: Array) -> Range:
        """`seen` is what the tensor's reader makes of each bin's centre."""
        steepness = self.counts * np.square(np.gradient(seen, self.width))

        def error(low: float, high: float) -> float:
            inside = (self.centres >= low) & (self.centres <= high)
            rounding = steepness[inside].sum() * ((high - low) / 255) ** 2 / 12
            at_low, at_high = np.interp([low, high], self.centres, seen)
            clipped = np.where(self.centres < low, at_low, at_high) - seen
            return float(rounding + CLIPPING_WEIGHT * (self.counts * clipped**2)[~inside].sum())

        return self.best(error)

    def least_divergence(self) -> Range:
        """Kullback-Leibler, between the clipped values and what 256 levels keep of those inside."""

        def divergence(low: float, high: float) -> float:
            first, end = np.searchsorted(self.centres, [low, high])
            inside = self.counts[first:end]
            if len(inside) < 256 or not inside.any():
                return np.inf
            clipped = inside.copy()
            clipped[0] += self.counts[:first].sum()
            clipped[-1] += self.counts[end:].sum()
            level, used = np.arange(len(inside)) * 256 // len(inside), clipped > 0
            kept = np.bincount(level, inside)[level[used]] / np.bincount(level, used)[level[used]]
            wanted, kept = clipped[used], np.maximum(kept, 0.01)
            return float((wanted * np.log(wanted / kept)).sum())

        return self.best(divergence)


def _through_table(model: onnx.ModelProto, table: Layer, scheme: Scheme, points: Array) -> Array:
    (argument,) = (name for name in table.inputs if name not in scheme.constants)
    graph = helper.make_graph(
        table.nodes,
        "table",
        [helper.make_tensor_value_info(argument, onnx.TensorProto.FLOAT, None)],
        [onnx.ValueInfoProto(name=table.result)],
        [each for each in model.graph.initializer if each.name in table.inputs],
    )
    alone = helper.make_model(graph, opset_imports=model.opset_import, ir_version=model.ir_version)
    values = Evaluator(alone)({argument: points.astype(np.float32)})[table.result]
    return values.ravel().astype(float) if np.isfinite(values).all() else points


def calibrate(
    model: onnx.ModelProto,
    scheme: Scheme,
    samples: Samples,
    ends: Mapping[str, Range],
    method: str,
    unclipped: Iterable[str],
) -> dict[tuple[str, int], Scaling]:
    """By group and by bits. The default method clips none of the `unclipped` tensors."""
    whole: dict[str, Range] = {}
    for name, group in scheme.groups.items():
        both = (*whole.get(group, ()), *ends[name])
        whole[group] = min(both), max(both)
    fixed = {scheme.groups.get(name) for name in unclipped if method == "error"}
    for group, layer in scheme.sources.items():
        if layer.nodes[-1].op_type == "Softmax" and whole[group][0] == 0:
            whole[group] = (0, max(1, whole[group][1]))  # the samples may all be in doubt
            fixed.add(group)

    free = [] if method == "minmax" else [group for group in whole if group not in fixed]
    histograms = {group: Histogram(*whole[group]) for group in free}
    # A group is judged where it is read: after a MaxPool, only the largest values are left.
    read = {n for group in free for layer in scheme.users[group] for n in layer.inputs}
    read.update(scheme.outputs)
    counted_in = {n: g for n, g in scheme.groups.items() if g in histograms and n in read}
    floors: dict[str, float] = {}  # below which no logit counts
    for tensors in activations(model, samples, counted_in, "calibrating") if counted_in else ():
        for name, group in counted_in.items():
            histograms[group].add(tensors[name])
            readers = [layer.nodes[0] for layer in scheme.users[group]]
            if [node.op_type for node in readers] == ["Softmax"] and tensors[name].size:
                logits, axis = tensors[name], attribute(readers[0], "axis", -1)
                floor = logits.max(axis).min() - np.log(logits.shape[axis]) - IGNORED_LOGITS
                floors[group] = min(floors.get(group, 0), float(floor))

    narrow = dict(whole)
    for group, histogram in histograms.items():
        users, seen = scheme.users[group], histogram.centres
        if not histogram.counts.any():
            continue
        if method == "percentile":
            narrow[group] = whole[group] = histogram.percentiles()
        elif method == "entropy":
            narrow[group] = histogram.least_divergence()
        elif group in floors:
            narrow[group] = max(histogram.low, floors[group]), histogram.high
        else:
            if len(users) == 1 and users[0].kind == "table":
                seen = _through_table(model, users[0], scheme, seen)
            narrow[group] = histogram.least_error(seen)
    return {
        (group, bits): scaling_for(*ranges[group], bits)
        for bits, ranges in ((8, narrow), (16, whole))
        for group in whole
    }
