"""Compiles seeded random graphs and compares their results with ONNX Runtime's.

The arena is filled with garbage and each model runs twice in a row. A graph that fails is shrunk
and printed as ONNX text. Options that this does not know go to `etch run`.
"""

import argparse
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnx

from random_graphs.generate import Generator
from random_graphs.graph import Array, Graph, model_of

MOST_REFUSED = 0.02


@dataclass(frozen=True)
class Fault:
    message: str
    is_refusal: bool = False


def differs(got: Array, wanted: Array) -> bool:
    if (got.dtype, got.shape) != (wanted.dtype, wanted.shape):
        return True
    if wanted.dtype.kind != "f":
        return bool(np.any(np.abs(got.astype(np.int64) - wanted) > 1))
    return not np.allclose(got, wanted, rtol=1e-3, atol=1e-3 * np.abs(wanted).mean() + 1e-5)


@dataclass(frozen=True)
class Runner:
    etch: str
    options: list[str]

    def call(self, verb: str, graphs: list[Graph], folder: Path, words: list[str]) -> Fault | None:
        onnx.save(model_of(graphs), folder / "model.onnx")
        bounds = [
            f"--max={name}={bound}" for graph in graphs for name, bound in graph.bounds.items()
        ]
        command = [self.etch, verb, str(folder / "model.onnx"), *bounds, *words]
        done = subprocess.run(command, capture_output=True, text=True, check=False)
        is_refusal = done.returncode == 1 and done.stderr.startswith("etch: node ")
        return Fault(done.stderr[:3000], is_refusal) if done.returncode != 0 else None

    def import_fault(self, graph: Graph) -> Fault | None:
        with tempfile.TemporaryDirectory() as scratch:
            return self.call("inspect", [graph], Path(scratch), [])

    def faults(self, graphs: list[Graph]) -> list[Fault | None]:
        with tempfile.TemporaryDirectory() as scratch:
            folder = Path(scratch)
            words = [*self.options, "-o", scratch]
            if "--reuse-inputs" not in self.options:
                words.append("--flag=-DHARNESS_EARLIER_CALLS=1")
            for graph in graphs:
                for name in graph.inputs:
                    np.save(folder / f"{name}.npy", graph.values[name])
                    words.append(f"{name}={folder / name}.npy")
            if fault := self.call("run", graphs, folder, words):
                if len(graphs) == 1:
                    return [fault]
                half = len(graphs) // 2
                parts = self.faults(graphs[:half]) + self.faults(graphs[half:])
                return parts if any(parts) else [fault] * len(graphs)
            files = (folder / f"output_{index}.npy" for index in range(sys.maxsize))
            wrong = [
                [n for n in g.outputs if differs(np.load(next(files)), g.values[n])] for g in graphs
            ]
            return [Fault(f"wrong outputs: {names}") if names else None for names in wrong]

    def shrunk(self, graph: Graph) -> Graph:
        """Keeps one output if that is enough, then makes inputs of ever later tensors."""

        def fails(candidate: Graph) -> bool:
            return bool(self.import_fault(candidate) or self.faults([candidate])[0])

        results = [node.output[0] for node in graph.nodes]
        graph = next(filter(fails, (graph.reduced([name]) for name in results)), graph)
        for name in reversed(results):
            candidate = graph.reduced(graph.outputs, cut=name)
            if 0 < len(candidate.nodes) < len(graph.nodes) and fails(candidate):
                graph = candidate
        return graph


def report(seed: int, graph: Graph, fault: Fault) -> None:
    model = model_of([graph])
    for tensor in model.graph.initializer:
        if np.prod(tensor.dims) > 8:
            tensor.ClearField("raw_data")
    print(f"{'refused' if fault.is_refusal else 'FAILED'} seed {seed}: {fault.message}")
    if not fault.is_refusal:
        print(f"bounds {graph.bounds}\n{onnx.printer.to_text(model)}", flush=True)


def main() -> int:
    parser = argparse.ArgumentParser(prog="./dev random", description=__doc__, allow_abbrev=False)
    parser.add_argument("count", type=int)
    parser.add_argument("--seed", type=int, default=0, help="of the first graph")
    parser.add_argument("--batch", type=int, default=10, help="graphs to a build")
    parser.add_argument("--no-shrink", action="store_true")
    parser.add_argument("--etch", default="build/bin/etch")
    arguments, options = parser.parse_known_args()
    runner = Runner(arguments.etch, options)

    seeds = range(arguments.seed, arguments.seed + arguments.count)
    failed = refused = 0
    for start in range(0, len(seeds), arguments.batch):
        graphs = {seed: Generator(seed).grow() for seed in seeds[start : start + arguments.batch]}
        faults = {seed: runner.import_fault(graph) for seed, graph in graphs.items()}
        if imported := [seed for seed, fault in faults.items() if fault is None]:
            faults.update(zip(imported, runner.faults([graphs[s] for s in imported]), strict=True))
        for seed, fault in faults.items():
            if fault is not None:
                refused += fault.is_refusal
                failed += not fault.is_refusal
                as_it_is = fault.is_refusal or arguments.no_shrink
                report(seed, graphs[seed] if as_it_is else runner.shrunk(graphs[seed]), fault)
    print(f"{len(seeds) - failed - refused} right, {failed} failed, {refused} refused")
    return 1 if failed > 0 or refused > MOST_REFUSED * len(seeds) else 0


if __name__ == "__main__":
    sys.exit(main())
