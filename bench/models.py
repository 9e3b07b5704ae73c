"""Times etch and ONNX Runtime in turns on every ONNX model in some folders.

Inputs come from a test_data_set_0 folder beside the model, or are seeded noise. A model is timed
only if both give the same outputs. Options that this does not know go to etch.
"""

import argparse
import json
import statistics
import subprocess
import sys
import tempfile
import time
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

ROUNDS = 3
SECONDS = 0.5
TOLERANCE = 5e-3
QUANTISED_STEPS = 25  # one differently rounded tie spreads through the later layers


class NotComparable(Exception):
    """The model was refused, or the outputs differ."""


@dataclass(frozen=True)
class Timing:
    name: str
    etch: float
    peer: float
    ratio: float


def load_peer(model: bytes | Path, threads: int) -> Any:
    options = ort.SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = 3
    return ort.InferenceSession(model, options)


def peer_nanoseconds(peer: Any, feed: Feed) -> float:
    bound = peer.io_binding()
    for name, value in feed.items():
        bound.bind_cpu_input(name, value)
    for output in peer.get_outputs():
        bound.bind_output(output.name)
    ticks = [time.perf_counter_ns()]
    while len(ticks) < 4 or ticks[-1] - ticks[0] < SECONDS * 1e9:
        peer.run_with_iobinding(bound)
        ticks.append(time.perf_counter_ns())
    return float(np.median(np.diff(ticks)))


def python_overhead() -> float:
    """What ONNX Runtime takes for a model that does nothing. It is taken off its times."""
    text = (
        '<ir_version: 8, opset_import: ["": 17]> m (float[1] a) => (float[1] b) {b = Identity(a)}'
    )
    peer = load_peer(onnx.parser.parse_model(text).SerializeToString(), 1)
    return peer_nanoseconds(peer, {"a": np.zeros(1, np.float32)})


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


def agree(got: NDArray[Any], wanted: NDArray[Any]) -> bool:
    if got.shape != wanted.shape:
        return False
    if wanted.dtype.kind == "f":
        typical = np.abs(np.nan_to_num(wanted, posinf=0, neginf=0)).mean() if wanted.size else 0
        return bool(np.allclose(got, wanted, TOLERANCE, TOLERANCE * typical, equal_nan=True))
    steps = QUANTISED_STEPS if wanted.dtype in (np.int8, np.uint8) else 0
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
        if not agree(np.load(scratch / f"output_{index}.npy"), wanted):
            raise NotComparable(f"output {index} differs from ONNX Runtime's")
    overhead = python_overhead()
    ours, theirs = [], []
    for _ in range(ROUNDS):
        ours.append(json.loads(call([arguments.etch, "bench", *words, "--json"]))["nanoseconds"])
        theirs.append(peer_nanoseconds(peer, feed) - overhead)
    name = model.parent.name if model.name == "model.onnx" else model.stem
    return Timing(name, min(ours), min(theirs), float(np.median(np.divide(theirs, ours))))


def main() -> int:
    parser = argparse.ArgumentParser(prog="./dev bench", description=__doc__, allow_abbrev=False)
    parser.add_argument("folders", nargs="+", type=Path, help="folders of models, or models")
    parser.add_argument("--etch", default="etch")
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--dim", action="append", default=[], metavar="NAME=N", help="for noise")
    parser.add_argument(
        "--pin", action="append", default=[], metavar="INPUT", help="make it constant"
    )
    parser.add_argument("--chart", type=Path, help="write the ratios as an SVG file")
    arguments, options = parser.parse_known_args()
    models = [
        m for f in arguments.folders for m in (sorted(f.rglob("*.onnx")) if f.is_dir() else [f])
    ]

    print(f"| model | etch, us | ONNX Runtime {ort.__version__}, us | ratio |")
    print("| --- | --: | --: | --: |")
    timings = []
    for model in models:
        try:
            with tempfile.TemporaryDirectory() as scratch:
                timing = race(model, arguments, options, Path(scratch))
        except Exception as error:  # ONNX Runtime's errors have no common base of their own
            print(f"{model}: not timed: {error}", file=sys.stderr)
            continue
        timings.append(timing)
        times = f"{timing.etch / 1e3:,.1f} | {timing.peer / 1e3:,.1f}"
        print(f"| {timing.name} | {times} | {timing.ratio:.2f} |", flush=True)
    if timings:
        print(f"| geometric mean | | | {statistics.geometric_mean(t.ratio for t in timings):.2f} |")
    if timings and arguments.chart:
        arguments.chart.write_text(bar_chart({timing.name: timing.ratio for timing in timings}))
    return 0 if timings and len(timings) == len(models) else 1


if __name__ == "__main__":
    sys.exit(main())
