"""Compiles seeded random graphs and compares their results with ONNX Runtime's.

The arena is filled with garbage and each model runs twice in a row. Each build draws its own
options. A graph that fails is shrunk and printed as ONNX
text. Options that this does not know, such as --target=hexagon, go to etch.
"""

import argparse
import os
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx

from random_graphs.expressions.builds import check_expressions
from random_graphs.graph import Graph, model_of
from random_graphs.options import Trial, draw_trial
from random_graphs.runner import Fault, Runner
from random_graphs.shrink import shrunk

MOST_REFUSED = 0.02


def as_text(graph: Graph) -> str:
    model = model_of([graph])
    for tensor in model.graph.initializer:
        if np.prod(tensor.dims) > 8:
            tensor.ClearField("raw_data")
    actual = {name: graph.values[name].shape for name in graph.inputs}
    return f"bounds {graph.bounds}, actual shapes {actual}\n{onnx.printer.to_text(model)}"


def check(trial: Trial, seeds: range, shrinks: bool) -> list[Fault | None]:
    runner = trial.runner

    def fails(graph: Graph) -> bool:
        [fault] = runner.faults([graph])
        return fault is not None and not fault.is_refusal

    graphs = [trial.make(seed) for seed in seeds]
    faults = runner.faults(graphs)
    for seed, graph, fault in zip(seeds, graphs, faults, strict=True):
        if fault and fault.is_refusal:
            print(f"refused seed {seed}: {fault.message}", flush=True)
        elif fault:
            text = as_text(shrunk(graph, fails) if shrinks and trial.shrinks else graph)
            print(f"FAILED seed {seed} {runner}: {fault.message}\n{text}", flush=True)
    print(f"checked seeds {seeds.start} to {seeds.stop - 1}", file=sys.stderr)
    return faults


def main() -> int:
    os.environ["ETCH_ESTIMATE"] = "1"  # or each call of `inspect` would build its graph
    parser = argparse.ArgumentParser(prog="./dev random", description=__doc__, allow_abbrev=False)
    parser.add_argument("count", type=int)
    parser.add_argument("--seed", type=int, default=0, help="of the first graph")
    parser.add_argument("--batch", type=int, default=20, help="graphs to a build and its options")
    parser.add_argument("--jobs", type=int, default=os.cpu_count(), help="builds at once")
    parser.add_argument("--flag", action="append", default=[], help="for the compiler")
    parser.add_argument("--compiler", help="to build with")
    parser.add_argument("--sanitise", action="store_true", help="run under ASan and UBSan")
    parser.add_argument(
        "--rows",
        choices=["chains", "streams"],
        help="graphs that go along one axis, run in chains or streamed",
    )
    parser.add_argument(
        "--everything",
        action="store_true",
        help="also draw the kind of graph, the language, the compiler and its level",
    )
    parser.add_argument(
        "--expressions",
        action="store_true",
        help="instead of graphs, statements of the library as written by hand, against NumPy",
    )
    parser.add_argument("--no-shrink", action="store_true")
    parser.add_argument("--etch", default="build/bin/etch")
    given, options = parser.parse_known_args()
    if given.sanitise:
        given.flag[:0] = ["-O0", "-fsanitize=address,undefined", "-fno-sanitize-recover=all"]

    seeds = range(given.seed, given.seed + given.count)
    runner = Runner(given.etch, options, given.flag, given.compiler)

    def check_from(start: int) -> list[Fault | None]:
        batch, own = (given.seed + start) // given.batch, seeds[start : start + given.batch]
        if given.expressions:
            return check_expressions(runner, batch, own)
        trial = draw_trial(runner, batch, given.rows, given.everything)
        return check(trial, own, not given.no_shrink)

    with ThreadPoolExecutor(given.jobs) as workers:
        batches = workers.map(check_from, range(0, len(seeds), given.batch))
        faults = [fault for batch in batches for fault in batch if fault]
    refused = sum(fault.is_refusal for fault in faults)
    print(f"{len(seeds) - len(faults)} right, {len(faults) - refused} failed, {refused} refused")
    return 1 if len(faults) > refused or refused > MOST_REFUSED * len(seeds) else 0


if __name__ == "__main__":
    sys.exit(main())
