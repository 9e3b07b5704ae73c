"""Cross-layer equalisation: evens out the channels of a tensor that lies between two products.

One scale serves all of a tensor's channels, so a quiet channel gets few of its steps. Multiplying a
filter of the first product by a gain, and dividing the second's weights for that channel by it,
leaves the model's results as they were. The first product has a scale for each filter and loses
nothing. The second's weights may become less even, so the gains go only as far as helps both.
"""

from collections.abc import Collection
from dataclasses import dataclass

import numpy as np
import onnx
from onnx import numpy_helper

from .._ports import Array
from .calibration import activations
from .graphs import attribute, operator
from .samples import Samples
from .scheme import Scheme
from .weights import as_filters, from_filters

# Each of these gives gain * f(x) for gain * x, a channel at a time.
PASS_GAINS = {"Relu", "LeakyRelu", "PRelu"}
PASS_GAINS_IN_IMAGES = {"MaxPool", "AveragePool", "GlobalAveragePool", "GlobalMaxPool"}
# A channel that is quiet in the samples may be louder in use, and would then be clipped. So the
# predicted noise counts this many times more at full strength.
CAUTION = 2
# The gains are the ratios between the channels' peaks, to one of these powers.
STRENGTHS = (0, 0.25, 0.5, 0.75)
LARGEST_RATIO = 32


@dataclass
class _Pair:
    first: onnx.NodeProto
    second: onnx.NodeProto
    bias: str | None
    peaks: Array
    power: Array


def _has_own_weights(scheme: Scheme, node: onnx.NodeProto) -> bool:
    return (
        operator(node) in ("Conv", "Gemm", "MatMul")
        and (node.output[0], 1) in scheme.weights
        and len(scheme.readers[node.input[1]]) == 1
        and (node.op_type == "Conv" or scheme.constants[node.input[1]].ndim == 2)
        and not attribute(node, "transA", 0)
    )


def _pair_from(scheme: Scheme, first: onnx.NodeProto) -> _Pair | None:
    if not _has_own_weights(scheme, first):
        return None
    channels = len(np.concatenate(as_filters(first, scheme.constants[first.input[1]])))
    last, bias = first, None
    if place := scheme.bias_of(first):
        last, bias = place[0], place[0].input[place[1]]
        if len(scheme.readers[bias]) != 1 or scheme.constants[bias].size != channels:
            return None
        if first.op_type == "Gemm" and scheme.constants[bias].shape[-1:] != (channels,):
            return None
    elif any(first.input[2:]):
        return None
    passing = PASS_GAINS | (PASS_GAINS_IN_IMAGES if first.op_type == "Conv" else set())
    while (reader := scheme.sole_reader(last.output[0])) and reader.input[0] == last.output[0]:
        if operator(reader) not in passing:
            is_alike = (reader.op_type == "Conv") == (first.op_type == "Conv")
            if is_alike and _has_own_weights(scheme, reader):
                return _Pair(first, reader, bias, np.zeros(channels), np.zeros(channels))
            break
        last = reader
    return None


def _by_channel(pair: _Pair, weights: Array) -> Array:
    """The second product's, as (groups, filters, channels, taps)."""
    filters = as_filters(pair.second, weights)
    return filters.reshape(*filters.shape[:2], len(pair.peaks) // len(filters), -1)


def _best_gains(pair: _Pair, weights: Array, weight_bits: int) -> Array:
    groups = len(weights)

    def noise(gains: Array) -> float:
        """In the second product's sums, from rounding its inputs and from rounding its weights."""
        scaled = weights / gains.reshape(groups, 1, -1, 1)
        input_step = (pair.peaks * gains).max() / 255
        weight_steps = np.abs(scaled).max((2, 3)) / (2 ** (weight_bits - 1) - 1)
        power = (pair.power * gains**2).reshape(groups, -1).sum(1) * weights.shape[3]
        return float(input_step**2 * (scaled**2).sum() + (weight_steps**2).sum(1) @ power)

    ratios = pair.peaks.max() / np.maximum(pair.peaks, pair.peaks.max() / LARGEST_RATIO)
    ratios[pair.peaks == 0] = 1
    gains: Array = ratios ** min(STRENGTHS, key=lambda each: noise(ratios**each) * CAUTION**each)
    return gains


def equalise(
    model: onnx.ModelProto, samples: Samples, weight_bits: int, left_alone: Collection[str]
) -> None:
    """Changes the model's constants, but not those of the nodes that `left_alone` names."""
    scheme = Scheme(model.graph)
    pairs = [
        pair
        for node in model.graph.node
        if (pair := _pair_from(scheme, node))
        and not {pair.first.name, pair.second.name} & set(left_alone)
    ]
    if not pairs:
        return
    for tensors in activations(model, samples, (p.second.input[0] for p in pairs), "equalising"):
        for pair in pairs:
            tensor = tensors[pair.second.input[0]]
            rows = np.moveaxis(tensor, 1 if pair.second.op_type == "Conv" else -1, 0)
            rows = rows.reshape(len(pair.peaks), -1)
            pair.peaks = np.maximum(pair.peaks, np.abs(rows).max(1, initial=0))
            pair.power += np.square(rows, dtype=float).sum(1) / max(rows.shape[1], 1) / len(samples)

    constants, changed = scheme.constants, set()
    # From the last, so that each pair sees the second product's filters at their final sizes.
    for pair in reversed(pairs):
        if not 0 < pair.peaks.max() < np.inf:
            continue
        first, second = pair.first.input[1], pair.second.input[1]
        later = _by_channel(pair, constants[second])
        gains = _best_gains(pair, later, weight_bits)
        later = later / gains.reshape(len(later), 1, -1, 1)
        constants[second] = from_filters(pair.second, later, constants[second].shape)
        earlier = as_filters(pair.first, constants[first])
        earlier = earlier * gains.reshape(len(earlier), -1, 1)
        constants[first] = from_filters(pair.first, earlier, constants[first].shape)
        if pair.bias:
            constants[pair.bias] = constants[pair.bias] * gains.reshape(constants[pair.bias].shape)
        changed |= {first, second, pair.bias}
    for each in model.graph.initializer:
        if each.name in changed:
            each.CopyFrom(numpy_helper.from_array(constants[each.name].astype("f4"), each.name))
