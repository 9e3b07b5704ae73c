"""Post-training quantisation to standard QDQ ONNX."""

import math
import os
import tempfile
from collections.abc import Callable, Collection, Iterable, Mapping
from typing import Literal

import onnx

from .._command import Error
from .._ports import Feed
from .._progress import counted, progress
from . import choices, costs
from .calibration import METHODS, calibrate, extremes
from .choices import BITS, TYPE_NAMES
from .equalisation import equalise
from .goals import Goals, Metric, Scorer
from .graphs import Evaluator, check_destination, load, save, simplified
from .noise import Meter, decibels
from .parts import Part, find_parts, judged_tensors
from .report import Layer, Report
from .samples import Samples, read_samples
from .scheme import FLOAT, Scheme, Widths
from .search import Search
from .weights import Rounder
from .writer import OTHER_WIDTHS_OPSET, PER_CHANNEL_OPSET, Calibrated

LAYER_TYPES = ("int8", "int16", "float")
TARGETS = ("cortex-m0", "cortex-m4", "cortex-m55")


def quantise(
    model: str | os.PathLike[str],
    output: str | os.PathLike[str],
    samples: Iterable[Feed],
    *,
    activations: Literal["int8", "int16", "float"] = "int8",
    weights: Literal["int8", "int4"] = "int8",
    layers: Mapping[str, Literal["int8", "int16", "float"]] | None = None,
    integer_inputs: bool = False,
    integer_outputs: bool = False,
    integer_states: bool = False,
    scales: Mapping[str, tuple[float, int]] | None = None,
    state: Mapping[str, str] | None = None,
    least_snr: float | None = None,
    metric: Metric | None = None,
    most_loss: float | None = None,
    calibration: Literal["error", "minmax", "percentile", "entropy"] = "error",
    target: Literal["cortex-m0", "cortex-m4", "cortex-m55"] = "cortex-m4",
) -> Report:
    """Writes a quantised copy of a float model, and reports the harm and the cost of each layer.

    `samples` are real inputs, each as `Model.run` takes them. `state` maps an input to the output
    that feeds it, as for `etch.compile`; the samples are then successive calls. `layers` gives the
    type of the nodes whose name or operator matches a pattern, and `scales` the scale and the zero
    point of an integer input.

    `least_snr`, in decibels, and `most_loss`, in the units of `metric`, widen the layers that do
    the most harm for their cost on `target`. `metric` is given a function that runs a model, and
    gives that model's score.
    """
    state, layers, scales = state or {}, layers or {}, scales or {}
    _check_choice("activations", activations, LAYER_TYPES)
    _check_choice("weights", weights, ("int8", "int4"))
    _check_choice("calibration", calibration, METHODS)
    _check_choice("target", target, TARGETS)
    for pattern, kind in layers.items():
        _check_choice(f"layers[{pattern!r}]", kind, LAYER_TYPES)
    if activations == "float" and (integer_inputs or integer_outputs or integer_states):
        raise ValueError("integer inputs, outputs and states need activations that are not float")
    if integer_states and not state:
        raise ValueError("integer_states needs state={input: output}")
    if least_snr is not None and not math.isfinite(least_snr):
        raise ValueError(f"least_snr is {least_snr}, which is not a number of decibels")
    if (metric is None) != (most_loss is None):
        raise ValueError("metric and most_loss need each other")
    if most_loss is not None and not most_loss >= 0:
        raise ValueError(f"most_loss is {most_loss}, and has to be 0 or more")

    original = load(model)
    check_destination(model, output)
    choices.check_scales(scales, _float_ports(original.graph.input, lambda name: name not in state))
    of_state = {*state, *state.values()}
    ports = _float_ports(
        original.graph.input,
        lambda name: integer_states if name in of_state else integer_inputs or name in scales,
    ) + _float_ports(
        original.graph.output, lambda name: integer_states if name in of_state else integer_outputs
    )

    with tempfile.TemporaryFile() as file:
        with progress("reading the samples") as work:
            feeds = read_samples(original, counted(samples, work), state, file)
        only_bytes = weights == "int8" and "int16" not in (activations, *layers.values())
        opset = PER_CHANNEL_OPSET if only_bytes else OTHER_WIDTHS_OPSET
        source = simplified(original, opset, next(iter(feeds)))
        nodes = choices.chosen_nodes(original.graph, source.graph, layers)
        if activations == "int8":
            equalise(
                source, feeds, BITS[weights], [n for n, bits in nodes.items() if bits == FLOAT]
            )
        meter = _calibrated(source, feeds, nodes, ports, scales, calibration)
        calibrated, scheme = meter.calibrated, meter.calibrated.scheme

        float_outputs = set(scheme.outputs) - of_state - set(ports)
        widths, most = choices.first_widths(
            scheme, calibrated.chosen, BITS[activations], BITS[weights], float_outputs
        )
        for name in ports:
            group = scheme.groups[name]
            if name in scales:
                (widths[group],) = (bits for key, bits in calibrated.scalings if key == group)
            elif widths[group] == FLOAT:
                widths[group] = min(BITS[activations], 16)
            most[group] = widths[group] if name in scales else min(most[group], 16)
        if set(widths.values()) <= {FLOAT} and not layers:
            raise Error(
                "there is nothing to quantise: the main graph has no float32 layer with weights"
            )

        search = Search(meter, most, {scheme.groups[name] for name in ports}, target)
        scorer = Scorer(metric, calibrated, state) if metric else None
        goals = Goals(meter, least_snr, scorer, most_loss or 0)
        chosen = search.widen_borders(search.mend(widths))
        if not goals.are_met(chosen):
            goals.check_possible(search.widest(chosen))
            chosen = search.cheapest(chosen, goals.are_met)
        report = _report(meter, chosen, ports, scorer, target)
    save(calibrated.write(chosen, ports), output)
    return report


def _check_choice(keyword: str, value: str, allowed: Collection[str]) -> None:
    if value not in allowed:
        raise ValueError(f"{keyword} is {value!r}, and has to be one of {list(allowed)}")


def _float_ports(ports: Iterable[onnx.ValueInfoProto], wanted: Callable[[str], bool]) -> list[str]:
    floats = (e.name for e in ports if e.type.tensor_type.elem_type == onnx.TensorProto.FLOAT)
    return list(filter(wanted, floats))


def _calibrated(
    model: onnx.ModelProto,
    samples: Samples,
    chosen_nodes: Mapping[str, int],
    ports: Collection[str],
    scales: Mapping[str, tuple[float, int]],
    method: str,
) -> Meter:
    """Learns from the samples all that does not depend on the widths."""
    scheme, ends = Scheme(model.graph), extremes(model, samples)
    finite = {name for name, both in ends.items() if all(map(math.isfinite, both))}
    for name in ports:
        is_unused = not scheme.readers[name] and name not in scheme.outputs
        if name not in finite or name in scheme.constants or is_unused:
            raise Error(f"{name!r} cannot be an integer: it is unused, constant or not finite")
    scheme.divide(finite, ports, {i: o for i, o in samples.states.items() if i in ports})

    judged = judged_tensors(scheme, ends, samples.states.values())
    scalings = calibrate(model, scheme, samples, ends, method, [*judged, *scheme.outputs, *ports])
    for name, (scale, zero_point) in scales.items():
        pinned = choices.sensor_scaling(name, scale, zero_point, ends[name])
        del scalings[name, 8], scalings[name, 16]
        scalings[name, pinned.bits] = pinned
    calibrated = Calibrated(
        model,
        scheme,
        scalings,
        Rounder(model, scheme, samples),
        next(iter(samples)),
        choices.chosen_layers(scheme, chosen_nodes),
    )
    parts = find_parts(model.graph, judged, samples.results(Evaluator(model, judged)))
    return Meter(calibrated, samples, parts, ends)


def _report(
    meter: Meter, widths: Widths, ports: Collection[str], scorer: Scorer | None, target: str
) -> Report:
    calibrated, scheme = meter.calibrated, meter.calibrated.scheme
    results = {
        layer: Part(layer.result)
        for layer in scheme.layers
        if layer.result in meter.floats or not meter.floats.isdisjoint(layer.inputs)
        if layer.nodes[0].op_type not in ("Shape", "Size")
    }
    with progress("measuring the noise"):
        shares = meter.noise(
            widths, [e for e in results.values() if e.tensor in meter.floats]
        ).shares
    try:
        compiled, refusal = costs.inspect(calibrated, widths, ports, target), None
    except Error as error:
        compiled, refusal = {}, str(error)
    rows = []
    with progress("ranking the layers") as work:
        for layer in counted(results, work):
            stored = max((widths[name] for name in layer.weights), default=0)
            bits = widths.get(scheme.groups.get(layer.result, ""), FLOAT)
            built = compiled.get(layer)
            rows.append(
                Layer(
                    tensor=layer.result,
                    operation="+".join(node.op_type for node in layer.nodes),
                    activations=TYPE_NAMES[max(bits, calibrated.chosen.get(layer, 0))],
                    weights=TYPE_NAMES.get(stored),
                    snr=decibels(shares.get(results[layer], 0)),
                    name=layer.name,
                    snr_alone=decibels(meter.harm({n: widths[n] for n in scheme.owned_by(layer)})),
                    runs=built.runs if built else None,
                    float_reason=built.float_reason if built else "",
                    cycles=built.cycles if built else 0,
                )
            )
    snr = {part.name: decibels(shares[part]) for part in meter.outputs}
    parts = {part.name: decibels(shares[part]) for part in meter.parts if part.name not in snr}
    score, float_score = (scorer.score(widths), scorer.in_float) if scorer else (None, None)
    return Report(rows, snr, parts, score, float_score, refusal)
