"""Takes graphs through the etch command, and compares the results with the reference's."""

import json
import subprocess
import tempfile
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import onnx

from random_graphs.board import firmware_fault, serial_port
from random_graphs.graph import Array, Graph, model_of
from random_graphs.rows import at_length

CAPACITY = 4  # of the extents that depend on data: the rounds of a loop
PLAIN = "--schedule=fastest"
# A state or a cut is drawn from actual shapes, which etch may not be able to prove.
REFUSALS = ("etch: node ", "etch: --language", "etch: --state", "etch: the file gives no shape")
# Bounds multiply where the branches of an If differ in shape, at times past a board's RAM.
TOO_LARGE = "region `RAM' overflowed"


@dataclass(frozen=True)
class Fault:
    message: str
    is_refusal: bool = False


def differs(got: Array, wanted: Array, steps: int) -> bool:
    if (got.dtype, got.shape) != (wanted.dtype, wanted.shape):
        return True
    if wanted.dtype.kind != "f":
        return bool(np.any(np.abs(got.astype(np.int64) - wanted) > steps))
    return not np.allclose(got, wanted, rtol=1e-3, atol=1e-3 * np.abs(wanted).mean() + 1e-5)


def value_of(option: str, words: list[str]) -> str | None:
    if option in words[:-1]:
        return words[words.index(option) + 1]
    return next((w.partition("=")[2] for w in words if w.startswith(f"{option}=")), None)


def inspected(command: list[str], *figures: str) -> int:
    """Their sum. A graph that is refused has no figures, and is refused again in its turn."""
    inspect = [command[0], "inspect", *command[2:], "--json"]
    done = subprocess.run(inspect, capture_output=True, text=True, check=False)
    if done.returncode != 0:
        return 1 << 16
    return sum(json.loads(done.stdout).get(each, 0) for each in figures)


def port_options(graphs: list[Graph]) -> list[str]:
    words = [f"--state={name}={next}" for graph in graphs for name, next in graph.states.items()]
    if any(graph.whole for graph in graphs):
        words += [f"--inputs={name}" for graph in graphs for name in graph.inputs]
        words += [f"--outputs={name}" for graph in graphs for name in graph.outputs]
    return words


@dataclass(frozen=True)
class Runner:
    etch: str
    options: list[str]  # of the model
    flags: list[str]  # of the compiler
    compiler: str | None = None
    by_rows: bool = False  # the first graph's input
    chunks: int = 0  # to stream, in this many times the least chunk
    has_max_chunk: bool = False
    other_lengths: tuple[int, ...] = ()  # at which a stream whose length is open is run too
    is_tight: bool = False  # give --max-ram, between the least and the usual
    has_custom: bool = False  # supply LeakyRelu with --custom
    on_board: bool = False  # run firmware with --self-test and --probe, if there is no state

    def __str__(self) -> str:
        rows = {"by rows": self.by_rows, f"in {self.chunks} chunks": self.chunks}
        rows |= {"max-chunk": self.has_max_chunk, "open": bool(self.other_lengths)}
        rows |= {"custom": self.has_custom, "on a board": self.on_board}
        ways = [name for name, holds in (rows | {"tight": self.is_tight}).items() if holds]
        return " ".join([*self.options, *self.flags, self.compiler or "", *ways])

    def row_options(self, graphs: list[Graph], command: list[str]) -> list[str]:
        names = [next(iter(graph.inputs), "") for graph in graphs]
        if self.by_rows:
            return [f"--by-rows={names[0]}"]
        streams = [f"--stream={name}=2" for name in names if self.chunks]
        if not self.chunks:
            return []
        chunk = inspected([*command, *streams], "chunk") * self.chunks
        most = [f"--max-chunk={3 * chunk}"] if self.has_max_chunk else []
        return [*streams, f"--chunk={chunk}", *most]

    def custom_options(self, graphs: list[Graph]) -> list[str]:
        is_used = any(node.op_type == "LeakyRelu" for graph in graphs for node in graph.nodes)
        name = "leaky_relu.h" if value_of("--language", self.options) == "c" else "leaky_relu.hpp"
        header = Path(__file__).with_name(name)
        return [f"--custom=LeakyRelu={header}"] if self.has_custom and is_used else []

    def budget(self, command: list[str]) -> list[str]:
        if not self.is_tight:
            return []
        plans = [
            [word.replace("=balanced", way) for word in command]
            for way in ("=smallest", "=fastest")
        ]
        needs = [inspected(plan, "ram_bytes", "estimated_stack_bytes") for plan in plans]
        return [f"--max-ram={sum(needs) // 2}"]

    def call(self, verb: str, graphs: list[Graph], folder: Path, words: list[str]) -> Fault | None:
        onnx.save(model_of(graphs), folder / "model.onnx")
        bounds = [f"--max={name}={bound}" for g in graphs for name, bound in g.bounds.items()]
        command = [self.etch, verb, str(folder / "model.onnx"), f"--max={CAPACITY}", *bounds]
        command += ["--verify-passes", *port_options(graphs), *self.options]
        command += self.custom_options(graphs)
        command += self.row_options(graphs, command)
        command += [*(self.budget(command) if verb != "inspect" else []), *words]
        done = subprocess.run(command, capture_output=True, text=True, check=False)
        is_refusal = done.returncode == 1 and (
            done.stderr.startswith(REFUSALS) or TOO_LARGE in done.stderr
        )
        return Fault(done.stderr[:3000], is_refusal) if done.returncode != 0 else None

    def import_fault(self, graph: Graph) -> Fault | None:
        with tempfile.TemporaryDirectory() as scratch:
            return self.call("inspect", [graph], Path(scratch), [])

    def run_in_harness(self, graphs: list[Graph], folder: Path, inputs: list[str]) -> Fault | None:
        kept = ["-DHARNESS_KEEPS_STATE"] if any(graph.states for graph in graphs) else []
        words = [f"--flag={flag}" for flag in ("-DHARNESS_REHEARSES", *kept, *self.flags)]
        words += [f"--compiler={self.compiler}"] if self.compiler else []
        return self.call("run", graphs, folder, [*words, *inputs, "-o", str(folder)])

    def run_on_board(self, graphs: list[Graph], folder: Path, inputs: list[str]) -> Fault | None:
        firmware = folder / "firmware"
        words = ["-o", str(firmware), "--name=net", "--probe", "--self-test", *inputs]
        if fault := self.call("compile", graphs, folder, words):
            return fault
        if message := firmware_fault(firmware, [self.compiler or "g++", *self.flags]):
            return Fault(message)
        with serial_port(firmware) as port:
            words = [*inputs, "-o", str(folder), f"--port={port}", "--timeout=120"]
            return self.call("run", graphs, folder, words)

    def results(self, graphs: list[Graph]) -> dict[str, Array] | Fault:
        with tempfile.TemporaryDirectory() as scratch:
            folder = Path(scratch)
            inputs = []
            for graph in graphs:
                for name in graph.inputs.keys() - graph.states.keys():
                    np.save(folder / f"{name}.npy", graph.values[name])
                    inputs.append(f"{name}={folder / name}.npy")
            names = [name for graph in graphs for name in graph.outputs]
            # A state is checked over two calls, which only the harness makes.
            on_board = self.on_board and inputs and not any(graph.states for graph in graphs)
            run = self.run_on_board if on_board else self.run_in_harness
            return run(graphs, folder, inputs) or {
                name: np.load(folder / f"output_{index}.npy") for index, name in enumerate(names)
            }

    def run_faults(self, graphs: list[Graph]) -> list[Fault | None]:
        """The graphs share one build. If that fails as a whole, they are halved."""
        results = self.results(graphs)
        if isinstance(results, Fault):
            if len(graphs) == 1:
                return [results]
            half = len(graphs) // 2
            parts = self.run_faults(graphs[:half]) + self.run_faults(graphs[half:])
            return parts if any(parts) else [results] * len(graphs)
        exact = [graph for graph in graphs if graph.is_compared_with_plain and graph.has_results]
        varied = ("--schedule", "--language", "--threads")
        options = [word for word in self.options if not word.startswith(varied)]
        plain = replace(self, options=[*options, PLAIN], by_rows=False, chunks=0, is_tight=False)
        same = replace(plain, on_board=False).results(exact) if exact else {}
        if isinstance(same, Fault):
            return [same] * len(graphs)

        def is_wrong(graph: Graph, name: str) -> bool:
            if not graph.has_results:
                return False
            got = results[name]
            if name in graph.latest:
                got = got[:, :, got.shape[2] - graph.values[name].shape[2] :]
            if name in same and name in graph.unrounded:
                last_bits = 1e-6 * np.abs(same[name]).max()
                return not np.allclose(got, same[name], rtol=0, atol=last_bits)
            if name in same:
                return not np.array_equal(got, same[name])
            return differs(got, graph.values[name], name in graph.rounded)

        wrong = [[name for name in graph.outputs if is_wrong(graph, name)] for graph in graphs]
        return [Fault(f"wrong outputs: {names}") if names else None for names in wrong]

    def faults(self, graphs: list[Graph]) -> list[Fault | None]:
        refusals = [self.import_fault(graph) for graph in graphs]
        imported = [graph for graph, fault in zip(graphs, refusals, strict=True) if not fault]
        faults = self.run_faults(imported) if imported else []
        for length in self.other_lengths if imported else ():
            more = self.run_faults([at_length(graph, length) for graph in imported])
            faults = [
                fault or (other and replace(other, message=f"at {length} steps: {other.message}"))
                for fault, other in zip(faults, more, strict=True)
            ]
        rest = iter(faults)
        return [fault or next(rest) for fault in refusals]
