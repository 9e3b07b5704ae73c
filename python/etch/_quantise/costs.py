"""Asks the compiler how it would run each layer of a quantised model, and at what cost."""

import json
import tempfile
from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

import onnx

from .._command import call
from .choices import TYPE_NAMES
from .scheme import Layer, Widths
from .writer import Calibrated


@dataclass
class Compiled:
    runs: str  # int8, int16 or float
    float_reason: str = ""
    cycles: int = 0


def inspect(
    calibrated: Calibrated, widths: Widths, ports: Collection[str], target: str
) -> dict[Layer, Compiled]:
    """Leaves out a layer that needs no code, such as a Reshape. A refusal is an `Error`."""
    with tempfile.TemporaryDirectory() as folder:
        onnx.save(calibrated.write(widths, ports), path := Path(folder, "model.onnx"))
        shapes = [
            f"--shape={name}={','.join(map(str, array.shape))}"
            for name, array in calibrated.example.items()
            if array.ndim > 0
        ]
        options = ["--json", "--estimate", f"--target={target}", "--schedule=fastest", *shapes]
        steps = json.loads(call("inspect", str(path), *options)[0])["layers"]
    layers = {node.name: layer for layer in calibrated.scheme.layers for node in layer.nodes}
    found: dict[Layer, Compiled] = {}
    cycles: Counter[Layer] = Counter()
    for step in steps:
        covered = [layers[name] for name in (step["node"], *step["nodes"]) if name in layers]
        # A step may be known by the conversion at its end.
        leader = layers.get(step["node"]) or next(
            (layer for layer in covered if layer.kind != "mover" and layer not in found), None
        )
        is_integer = step["operation"].startswith(("int8 ", "int16 "))
        for layer in covered:
            if layer is leader and is_integer:
                found[layer] = Compiled(step["operation"].split()[0])
            elif step["through_float"] and (layer is leader or layer.kind != "mover"):
                found[layer] = Compiled("float", step["float_reason"])
            elif layer is leader or layer.kind != "mover":
                # The compiler makes no remark on a layer that runs as it was written.
                found.setdefault(layer, Compiled(TYPE_NAMES[calibrated.bits_in(layer, widths)]))
        if leader is not None:
            cycles[leader] += step["rough_cycles"]
    for layer, each in found.items():
        each.cycles = cycles[layer]
    return found
