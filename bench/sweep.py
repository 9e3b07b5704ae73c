"""Times single layers beside ONNX Runtime, and lists those on which etch does worst.

The layers are drawn from a seed, over type, operator, rank, channels, groups, kernel, stride and
dilation. Each is a model of its own, with ONNX's layout at both ends.

With --target, layers of every family run on emulated cores instead, and are set beside the limits
in core_limits.py. Options that this does not know then go to etch.
"""

import argparse
import ctypes
import json
import math
import os
import random
import re
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from core_limits import CORES
from core_sweep import sweep_cores
from models import Feed, Timing, agree, bind, call, idle_peer, load_peer
from numpy.typing import NDArray
from onnx import helper, numpy_helper

CHANNELS = (1, 2, 3, 4, 6, 8, 12, 16, 24, 32, 48, 64, 128, 256)
PRODUCTS = 8e6  # what a layer's size aims at
MOST_ELEMENTS = 3e5  # of its input, or of its output
LAYERS_PER_BUILD = 25
ROUNDS = 5
ROUND_SECONDS = 0.008


@dataclass(frozen=True)
class Layer:
    operator: str
    type: str
    channels: int
    filters: int
    groups: int = 1
    rank: int = 1
    kernel: int = 1
    stride: int = 1
    dilation: int = 1
    size: int = 1  # of the input along each spatial axis, or a product's rows

    def __str__(self) -> str:
        words = [self.type, self.operator, f"{self.channels} to {self.filters}"]
        words.append("on " + "x".join([str(self.size)] * self.rank))
        for option in ("kernel", "stride", "dilation", "groups"):
            if getattr(self, option) > 1 and not (option == "groups" and "Pool" in self.operator):
                words.append(f"{option} {getattr(self, option)}")
        return " ".join(words)

    def sized(self) -> "Layer":
        taps, steps = self.kernel**self.rank, self.stride**self.rank
        growth = steps if self.operator == "ConvTranspose" else 1 / steps
        products = self.channels * self.filters / self.groups * taps * min(growth, 1)
        elements = max(self.channels, self.filters * growth)
        pixels = min(PRODUCTS / products, MOST_ELEMENTS / elements)
        span = (self.kernel - 1) * self.dilation + 1
        return replace(self, size=max(round(pixels ** (1 / self.rank)), span, 4))


def draw(dice: random.Random) -> Layer:
    operator = dice.choice([*["Conv"] * 8, "MatMul", "ConvTranspose", "MaxPool", "AveragePool"])
    kind = dice.choice(["float", "float", "float", "float16", "int8", "int8"])
    channels, filters = dice.choice(CHANNELS), dice.choice(CHANNELS)
    if operator == "MatMul":
        return Layer(operator, kind, 4 * channels, filters).sized()
    rank = dice.choice([1, 2, 2, 2, 3])
    kernel = dice.choice({1: [1, 3, 5, 9, 31, 64], 2: [1, 3, 3, 3, 5, 7], 3: [1, 3, 3]}[rank])
    stride = dice.choice([1, 1, 2])
    if operator.endswith("Pool"):
        kind = "float" if operator == "AveragePool" else kind
        kernel, stride = dice.choice([(2, 2), (3, 2), (3, 1)])
        return Layer(operator, kind, channels, channels, channels, rank, kernel, stride).sized()
    groups = dice.choice([1, 1, 1, channels, channels, math.gcd(channels, dice.choice([2, 8]))])
    if groups > 1:
        filters = channels * dice.choice([1, 1, 1, 2])
    if operator == "ConvTranspose":
        return Layer(
            operator, "float", channels, filters, groups, rank, dice.choice([2, 4]), 2
        ).sized()
    dilation = dice.choice([1, 1, 1, 2, 4]) if kernel > 1 and stride == 1 else 1
    return Layer(operator, kind, channels, filters, groups, rank, kernel, stride, dilation).sized()


def layers(count: int, seed: int) -> list[Layer]:
    filters = [Layer("Conv", "float", n, n, n, kernel=64, size=4096) for n in (1, 2, 4, 8)]
    dice = random.Random(seed)
    return list(dict.fromkeys(filters + [draw(dice) for _ in range(count - len(filters))]))


def model_of(layer: Layer) -> tuple[onnx.ModelProto, NDArray[Any]]:
    """The layer, and an input for it."""
    noise = np.random.default_rng(0)
    window = [layer.kernel] * layer.rank
    shape = [1, layer.channels, *[layer.size] * layer.rank]
    weights = [layer.filters, layer.channels // layer.groups, *window]
    options: dict[str, Any] = {
        "kernel_shape": window,
        "strides": [layer.stride] * layer.rank,
        "pads": [(layer.kernel - 1) * layer.dilation // 2] * 2 * layer.rank,
    }
    if layer.operator.startswith("Conv"):
        options |= {"group": layer.groups, "dilations": [layer.dilation] * layer.rank}
    if layer.operator == "ConvTranspose":
        weights[:2] = layer.channels, layer.filters // layer.groups
    if layer.operator == "MatMul":
        shape, weights, options = [layer.size, layer.channels], [layer.channels, layer.filters], {}
    gain = (math.prod(weights) / layer.filters) ** -0.5

    operator, constants = layer.operator, list[Any]()
    x: NDArray[Any]
    if layer.type == "int8":
        # ONNX Runtime is fastest on unsigned inputs, and exact on any x86 with weights of 7 bits.
        x = noise.integers(0, 256, shape, np.uint8)
        if not operator.endswith("Pool"):
            operator = "QLinear" + operator
            activation = [np.float32(0.05), np.uint8(120)]
            values = noise.integers(-63, 64, weights, np.int8)
            constants = [*activation, values, np.float32(gain / 90), np.int8(0), *activation]
    else:
        x = noise.standard_normal(shape).astype("float32" if layer.type == "float" else "float16")
        if not operator.endswith("Pool"):
            constants = [(noise.standard_normal(weights) * gain).astype(x.dtype)]
    stored = [numpy_helper.from_array(np.asarray(c), f"c{i}") for i, c in enumerate(constants)]
    element = helper.np_dtype_to_tensor_dtype(x.dtype)
    graph = helper.make_graph(
        [helper.make_node(operator, ["x", *(each.name for each in stored)], ["y"], **options)],
        "layer",
        [helper.make_tensor_value_info("x", element, shape)],
        [helper.make_tensor_value_info("y", element, [None] * len(shape))],
        stored,
    )
    return helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 17)]), x


def build(batch: list[Layer], arguments: argparse.Namespace, folder: Path) -> ctypes.CDLL:
    """One library for many layers, since the headers are most of a build."""
    source = ""
    for index, layer in enumerate(batch):
        name = f"layer{index}"
        onnx.save(model_of(layer)[0], folder / f"{name}.onnx")
        call([arguments.etch, "compile", str(folder / f"{name}.onnx"), "-o", str(folder / "out")])
        source += f"""#include "{name}.cpp"
alignas(64) static char arena{index}[{name}::arena_bytes + 1];
extern "C" void repeat{index}(int count, {name.upper()}_X_TYPE* x, {name.upper()}_Y_TYPE* y) {{
  while (count-- > 0) {name}_run(arena{index}, x, y);
}}
"""
    (folder / "all.cpp").write_text(source)
    flags = [
        "-std=c++17",
        "-O2",
        f"-march={arguments.march}",
        "-fno-math-errno",
        "-fPIC",
        "-shared",
    ]
    sources = [folder / "all.cpp", *folder.glob("out/*.S")]
    command = [arguments.compiler, *flags, "-fvisibility-inlines-hidden", "-I.", *sources]
    subprocess.run([*command, "-o", folder / "all.so"], cwd=folder / "out", check=True)
    return ctypes.CDLL(str(folder / "all.so"))


def least_nanoseconds(run: Callable[[], object]) -> float:
    ticks = [time.perf_counter_ns()]
    while len(ticks) < 3 or ticks[-1] - ticks[0] < ROUND_SECONDS * 1e9:
        run()
        ticks.append(time.perf_counter_ns())
    return float(np.diff(ticks).min())


def aligned_like(array: NDArray[Any]) -> NDArray[Any]:
    room = np.zeros(array.nbytes + 64, np.uint8)
    start = -room.ctypes.data % 64
    copy = room[start : start + array.nbytes].view(array.dtype).reshape(array.shape)
    copy[...] = array
    return copy


def race(layer: Layer, repeat: Any, overhead: float) -> Timing:
    model, x = model_of(layer)
    x = aligned_like(x)
    peer = load_peer(model.SerializeToString(), 1)
    feed: Feed = {"x": x}
    wanted = peer.run(None, feed)[0]
    y = aligned_like(np.zeros_like(wanted))
    pointers = [ctypes.c_void_p(each.ctypes.data) for each in (x, y)]
    repeat(1, *pointers)
    if not agree(y, wanted, steps=1):
        sys.exit(f"{layer}: the output differs from ONNX Runtime's")
    run_peer = bind(peer, feed)
    ours, theirs = math.inf, math.inf
    for _ in range(ROUNDS):
        ours = min(ours, least_nanoseconds(lambda: repeat(2, *pointers)) / 2)
        theirs = min(theirs, least_nanoseconds(run_peer) - overhead)
    return Timing(str(layer), ours, theirs)


def main() -> int:
    parser = argparse.ArgumentParser(prog="./dev sweep", description=__doc__, allow_abbrev=False)
    parser.add_argument("--etch", default="etch")
    parser.add_argument("--compiler", default=os.environ.get("CXX", "c++"))
    parser.add_argument("--march", default="native")
    parser.add_argument("--count", type=int, default=150)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--only", default="", metavar="REGEX", help="the layers that match")
    parser.add_argument("--show", type=int, default=10, metavar="N", help="list the N worst")
    parser.add_argument("--json", type=Path, help="write every layer's times")
    parser.add_argument("--target", action="append", choices=CORES, help="may be repeated")
    arguments, options = parser.parse_known_args()
    if arguments.target:
        return sweep_cores(arguments, options)
    if options:
        parser.error(f"unrecognized arguments: {' '.join(options)}")
    chosen = [
        layer
        for layer in layers(arguments.count, arguments.seed)
        if re.search(arguments.only, str(layer))
    ]
    overhead = least_nanoseconds(idle_peer())
    timings = []
    for first in range(0, len(chosen), LAYERS_PER_BUILD):
        batch = chosen[first : first + LAYERS_PER_BUILD]
        with tempfile.TemporaryDirectory() as folder:
            library = build(batch, arguments, Path(folder))
            for index, layer in enumerate(batch):
                timings.append(race(layer, library[f"repeat{index}"], overhead))
    if arguments.json:
        arguments.json.write_text(json.dumps([vars(timing) for timing in timings], indent=1))

    # Shorter ones are lost in the cost of a call from Python.
    timings = sorted((t for t in timings if max(t.etch, t.peer) >= 20e3), key=lambda t: t.ratio)
    print("| layer | etch, us | ONNX Runtime, us | ratio |\n| --- | --: | --: | --: |")
    for each in timings[: arguments.show]:
        print(
            f"| {each.name} | {each.etch / 1e3:,.1f} | {each.peer / 1e3:,.1f} | {each.ratio:.2f} |"
        )
    if timings:
        mean = statistics.geometric_mean(each.ratio for each in timings)
        print(f"| geometric mean of {len(timings)} layers of 20 us or more | | | {mean:.2f} |")
    return 0


if __name__ == "__main__":
    sys.exit(main())
