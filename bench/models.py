"""Times etch, ONNX Runtime and perhaps OpenVINO in turns on every ONNX model in some folders.
For a .tflite file, the peer is LiteRT.

An ONNX model's inputs come from a test_data_set_0 folder beside it, and any others are seeded
noise. A model is timed only if both give the same outputs. Options that this does not know go to
etch.
"""

import argparse
import functools
import importlib
import json
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime as ort
from chart import bar_chart
from numpy.typing import NDArray
from onnx import helper, numpy_helper

Feed = dict[str, NDArray[Any]]
Run = Callable[[], object]

ROUNDS = 3
SECONDS = 0.5
TOLERANCE = 5e-3
QUANTISED_STEPS = 25  # one differently rounded tie spreads through the later layers
IDLE = onnx.parser.parse_model(
    '<ir_version: 8, opset_import: ["": 17]> m (float[1] a) => (float[1] b) {b = Identity(a)}'
)
IDLE_FEED: Feed = {"a": np.zeros(1, np.float32)}


class NotComparable(Exception):
    """The model was refused, or the outputs differ."""


@dataclass(frozen=True)
class Timing:
    name: str
    etch: float
    peer: float
    openvino: float | None = None

    @property
    def ratio(self) -> float:
        return self.peer / self.etch


def load_peer(model: bytes | Path, threads: int) -> Any:
    options = ort.SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = 3
    return ort.InferenceSession(model, options)


def bind(peer: Any, feed: Feed) -> Run:
    bound = peer.io_binding()
    for name, value in feed.items():
        bound.bind_cpu_input(name, value)
    for output in peer.get_outputs():
        bound.bind_output(output.name)
    return lambda: peer.run_with_iobinding(bound)


def idle_peer() -> Run:
    """A model that does nothing. What a call of it takes is taken off a peer's times."""
    return bind(load_peer(IDLE.SerializeToString(), 1), IDLE_FEED)


def load_openvino(model: bytes | Path, feed: Feed, threads: int) -> Run:
    """With the feed's shapes fixed, and in float where it would otherwise choose bfloat16."""
    core = importlib.import_module("openvino").Core()
    graph = core.read_model(model)
    names = {port.any_name for port in graph.inputs}
    graph.reshape({name: list(feed[name].shape) for name in names if feed[name].ndim > 0})
    settings = {
        "INFERENCE_NUM_THREADS": threads,
        "INFERENCE_PRECISION_HINT": "f32",
        "PERFORMANCE_HINT": "LATENCY",
        "ENABLE_CPU_PINNING": False,
    }
    request = core.compile_model(graph, "CPU", settings).create_infer_request()
    request.infer({name: feed[name] for name in names})
    return lambda: request.infer(share_outputs=True)


def nanoseconds(run: Run) -> float:
    ticks = [time.perf_counter_ns()]
    while len(ticks) < 4 or ticks[-1] - ticks[0] < SECONDS * 1e9:
        run()
        ticks.append(time.perf_counter_ns())
    return float(np.median(np.diff(ticks)))


@functools.cache
def overhead(of_openvino: bool) -> float:
    if of_openvino:
        return nanoseconds(load_openvino(IDLE.SerializeToString(), IDLE_FEED, 1))
    return nanoseconds(idle_peer())


def feed_for(model: Path, peer: Any, sizes: dict[str, int]) -> Feed:
    feed: Feed = {}
    declared = {
        value.name: value for value in onnx.load(model, load_external_data=False).graph.input
    }
    for index, each in enumerate(peer.get_inputs()):
        stored = model.parent / "test_data_set_0" / f"input_{index}.pb"
        if stored.exists():
            feed[each.name] = numpy_helper.to_array(onnx.load_tensor(stored)).copy()
            continue
        dtype = helper.tensor_dtype_to_np_dtype(declared[each.name].type.tensor_type.elem_type)
        shape = [e if isinstance(e, int) else sizes.get(e, 1) for e in each.shape]
        noise = np.random.default_rng(index).standard_normal(shape)
        feed[each.name] = np.asarray(noise if dtype.kind == "f" else np.abs(noise) > 0, dtype)
    return feed


def agree(
    got: NDArray[Any],
    wanted: NDArray[Any],
    tolerance: float = TOLERANCE,
    steps: int = QUANTISED_STEPS,
) -> bool:
    if got.shape != wanted.shape:
        return False
    if wanted.dtype.kind == "f":
        got, wanted = got.astype(np.float64), wanted.astype(np.float64)
        typical = np.abs(np.nan_to_num(wanted, posinf=0, neginf=0)).mean() if wanted.size else 0
        return bool(np.allclose(got, wanted, tolerance, tolerance * typical, equal_nan=True))
    steps = steps if wanted.dtype in (np.int8, np.uint8) else 0
    return bool(np.all(np.abs(got.astype(np.int64) - wanted) <= steps))


def call(command: list[str]) -> str:
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    if done.returncode != 0:
        raise NotComparable(done.stderr.strip())
    return done.stdout


def race(model: Path, arguments: argparse.Namespace, options: list[str], scratch: Path) -> Timing:
    sizes = {name: int(size) for name, size in (word.rsplit("=", 1) for word in arguments.dim)}
    peer = load_peer(model, arguments.threads)
    feed = feed_for(model, peer, sizes)
    words = [str(model), f"--threads={arguments.threads}", *options]
    for index, (name, value) in enumerate(feed.items()):
        np.save(scratch / f"input_{index}.npy", value)
        words.append(
            f"{'--const=' if name in arguments.pin else ''}{name}={scratch}/input_{index}.npy"
        )

    call([arguments.etch, "run", *words, "-o", str(scratch)])
    for index, wanted in enumerate(peer.run(None, feed)):
        if not agree(np.load(scratch / f"output_{index}.npy"), wanted, arguments.tolerance):
            raise NotComparable(f"output {index} differs from ONNX Runtime's")
    peers = [bind(peer, feed)]
    if arguments.openvino:
        try:
            peers.append(load_openvino(model, feed, arguments.threads))
        except RuntimeError as error:
            print(f"{model}: OpenVINO: {str(error).strip().splitlines()[-1]}", file=sys.stderr)
    rounds = [
        [json.loads(call([arguments.etch, "bench", *words, "--json"]))["nanoseconds"]]
        + [nanoseconds(run) - overhead(index > 0) for index, run in enumerate(peers)]
        for _ in range(ROUNDS)
    ]
    return Timing(name_of(model), *np.min(rounds, axis=0))


def race_litert(
    model: Path, arguments: argparse.Namespace, options: list[str], scratch: Path
) -> Timing:
    threads = f"--threads={arguments.threads}"
    script = str(Path(__file__).with_name("litert.py"))
    peer = [arguments.litert_python, script, str(model), str(scratch), threads]
    call([*peer, "--seconds=0"])
    count = len(list(scratch.glob("input_*.npy")))
    words = [str(model), *(f"{scratch}/input_{index}.npy" for index in range(count))]
    words += [threads, *options]
    call([arguments.etch, "run", *words, "-o", str(scratch)])
    for wanted in scratch.glob("wanted_*.npy"):
        got = wanted.with_name(wanted.name.replace("wanted", "output"))
        if not agree(np.load(got), np.load(wanted), arguments.tolerance):
            raise NotComparable(f"{got.stem} differs from LiteRT's")
    rounds = [
        [
            json.loads(call([arguments.etch, "bench", *words, "--json"]))["nanoseconds"],
            float(call([*peer, f"--seconds={SECONDS}"])),
        ]
        for _ in range(ROUNDS)
    ]
    return Timing(name_of(model), *np.min(rounds, axis=0))


def name_of(model: Path) -> str:
    return model.parent.name if model.stem == "model" else model.stem


def columns(etch: float, peer: float | None) -> str:
    return " | |" if peer is None else f" {peer / 1e3:,.1f} | {peer / etch:.2f} |"


def table(
    models: list[Path], peers: list[str], arguments: argparse.Namespace, options: list[str]
) -> list[Timing]:
    """Prints a row for each model as it is timed."""
    print("| model | etch, us |" + "".join(f" {peer}, us | ratio |" for peer in peers))
    print("| --- | --: |" + " --: | --: |" * len(peers))
    timings = []
    for model in models:
        try:
            with tempfile.TemporaryDirectory() as scratch:
                timing = (race_litert if model.suffix == ".tflite" else race)(
                    model, arguments, options, Path(scratch)
                )
        except Exception as error:  # ONNX Runtime's errors have no common base of their own
            print(f"{model}: not timed: {error}", file=sys.stderr)
            continue
        timings.append(timing)
        times = [timing.peer, timing.openvino][: len(peers)]
        others = "".join(columns(timing.etch, each) for each in times)
        print(f"| {timing.name} | {timing.etch / 1e3:,.1f} |{others}", flush=True)
    ratios = [[t.ratio for t in timings], [t.openvino / t.etch for t in timings if t.openvino]]
    means = "".join(f" | {statistics.geometric_mean(each):.2f} |" for each in ratios if each)
    print(f"| geometric mean | |{means}")
    return timings


def main() -> int:
    parser = argparse.ArgumentParser(prog="./dev bench", description=__doc__, allow_abbrev=False)
    parser.add_argument("folders", nargs="+", type=Path, help="folders of models, or models")
    parser.add_argument("--etch", default="etch")
    parser.add_argument("--litert-python", default=sys.executable, help="one that has LiteRT")
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--dim", action="append", default=[], metavar="NAME=N", help="for noise")
    parser.add_argument(
        "--pin", action="append", default=[], metavar="INPUT", help="make it constant"
    )
    parser.add_argument("--openvino", action="store_true", help="time that too, if it is installed")
    parser.add_argument("--tolerance", type=float, default=TOLERANCE, help="of float outputs")
    parser.add_argument("--chart", type=Path, help="write the ratios as an SVG file")
    arguments, options = parser.parse_known_args()
    models = [m for f in arguments.folders for m in (sorted(f.rglob("*")) if f.is_dir() else [f])]
    tflite = [model for model in models if model.suffix == ".tflite"]
    others = [m for m in models if m.suffix == ".onnx" or m in set(arguments.folders) - {*tflite}]

    peers = [f"ONNX Runtime {ort.__version__}", *["OpenVINO"] * arguments.openvino]
    by_peer = {"ONNX Runtime": table(others, peers, arguments, options)} if others else {}
    if tflite:
        print("\n" if others else "", end="")
        by_peer["LiteRT"] = table(tflite, ["LiteRT"], arguments, options)
    timings = [timing for own in by_peer.values() for timing in own]
    if timings and arguments.chart:
        panels = {
            peer: {each.name: each.ratio for each in sorted(own, key=lambda each: -each.ratio)}
            for peer, own in by_peer.items()
            if own
        }
        arguments.chart.write_text(bar_chart("Times as fast as", panels))
    return 0 if timings and len(timings) == len(others) + len(tflite) else 1


if __name__ == "__main__":
    sys.exit(main())
