"""Turns the user's `layers=` and `scales=` into widths and scalings."""

import fnmatch
import math
import numbers
from collections.abc import Collection, Mapping

import numpy as np
import onnx

from .calibration import SMALLEST_SCALE, Range, Scaling
from .graphs import result_of
from .scheme import FLOAT, Layer, Scheme

BITS = {"int4": 4, "int8": 8, "int16": 16, "float": FLOAT}
TYPE_NAMES = {bits: name for name, bits in BITS.items()}
SENSOR_TYPES = [np.dtype(name) for name in ("int8", "uint8", "int16", "uint16")]


def chosen_nodes(
    original: onnx.GraphProto, graph: onnx.GraphProto, layers: Mapping[str, str]
) -> dict[str, int]:
    """Bits by a node's name. A node also stands for those that were folded into it."""
    makers = {name: node for node in original.node for name in node.output if name}
    kept = {name for node in graph.node for name in node.output}
    kept.update(each.name for each in graph.initializer)
    labels: dict[str, set[str]] = {}
    for node in graph.node:
        folded = [result_of(node)] if result_of(node) in makers else []
        for name in folded:
            read = makers[name].input
            folded += [n for n in read if n in makers and n not in kept and n not in folded]
        nodes = [node, *(makers[name] for name in folded)]
        labels[node.name] = {text for e in nodes for text in (e.name, e.op_type, result_of(e))}
    chosen: dict[str, int] = {}
    for pattern, kind in layers.items():
        matched = [name for name, texts in labels.items() if pattern in texts] or [
            name for name, texts in labels.items() if fnmatch.filter(texts, pattern)
        ]
        if not matched:
            some = [node.name for node in graph.node[:8]]
            raise ValueError(
                f"layers has {pattern!r}, which matches no node's name or operator; "
                f"* stands for any text, and the first nodes are {some}"
            )
        for name in matched:
            chosen.pop(name, None)
            chosen[name] = BITS[kind]
    return chosen


def chosen_layers(scheme: Scheme, nodes: Mapping[str, int]) -> dict[Layer, int]:
    """Where a layer's nodes disagree, the later pattern holds."""
    layers = {node.name: layer for layer in scheme.layers for node in layer.nodes}
    return {layers[name]: bits for name, bits in nodes.items()}


def first_widths(
    scheme: Scheme,
    chosen: Mapping[Layer, int],
    activations: int,
    weights: int,
    float_outputs: Collection[str],
) -> tuple[dict[str, int], dict[str, int]]:
    """The widths before anything is measured, and the most that `chosen` lets each become."""
    widths, most = {}, {}
    for group in dict.fromkeys(scheme.groups.values()):
        source, users = scheme.sources.get(group), scheme.users[group]
        touching = [source, *users] if source else users
        types = [chosen.get(layer, activations) for layer in touching]
        widths[group] = min(types, default=activations)
        # A product of bytes gives its exact sums to a float output or float layers, at no cost.
        if source and source.kind == "product" and source.weights and types[0] == 8:
            is_wanted = group in float_outputs or any(layer in chosen for layer in users)
            if is_wanted and set(types[1:]) <= {FLOAT}:
                widths[group] = FLOAT
        most[group] = max(
            widths[group], min((chosen.get(e, FLOAT) for e in touching), default=FLOAT)
        )
    for layer, bits in chosen.items():
        if layer.kind in ("mover", "other") and layer.result in scheme.groups:
            group = scheme.groups[layer.result]
            if layer.kind == "mover" or bits != FLOAT:
                widths[group] = most[group] = bits
    for name in dict.fromkeys(name for layer in scheme.layers for name in layer.weights):
        types = [chosen[layer] for layer in scheme.users[name] if layer in chosen]
        widths[name] = FLOAT if FLOAT in types else 8 if types else weights
        most[name] = max(types, default=FLOAT)
    return widths, most


def check_scales(scales: Mapping[str, tuple[float, int]], inputs: Collection[str]) -> None:
    for name, pair in scales.items():
        if name not in inputs:
            raise ValueError(f"scales has {name!r}, but the float inputs are {list(inputs)}")
        match pair:
            case (numbers.Real(), numbers.Integral()) if SMALLEST_SCALE < pair[0] < math.inf:
                continue
        raise ValueError(
            f"scales has {name!r}: {pair!r}, which is not a positive scale and a whole zero point"
        )


def sensor_scaling(name: str, scale: float, zero_point: int, seen: Range) -> Scaling:
    """In the zero point's type if it has one, or else in the first that holds the samples."""
    own = getattr(zero_point, "dtype", None)
    types = [each for each in SENSOR_TYPES if own is not None and each == own] or SENSOR_TYPES
    low, high = (round(end / scale) + int(zero_point) for end in seen)
    for dtype in types:
        limits = np.iinfo(dtype)
        # Samples that were scaled to [-1, 1] reach one step past the largest integer.
        if limits.min <= min(low, zero_point) and max(high - 1, zero_point) <= limits.max:
            return Scaling(float(np.float32(scale)), int(zero_point), dtype)
    raise ValueError(
        f"scales has {name!r}: ({scale}, {zero_point}), at which the samples run from {low} to "
        f"{high}; that does not fit {' or '.join(map(str, types))}"
    )
