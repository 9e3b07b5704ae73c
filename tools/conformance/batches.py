"""Runs many small models as one, since most of the time of a build goes on the headers."""

import re
import subprocess
import tempfile
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import numpy_helper

Array = NDArray[Any]

# A batch of more nodes than this saves little, and makes the compiler slow and large.
MOST_NODES = 1500
MOST_CASES = 120
# What `etch run` says when it accepted a model and then went wrong.
BREAKDOWNS = re.compile("internal error|did not build|the model's program|the model returned")


@dataclass
class Case:
    name: str
    model: onnx.ModelProto
    inputs: dict[str, Array]
    bounds: dict[str, int] = field(default_factory=dict)  # of dimensions that stay variable


@dataclass
class Outcome:
    outputs: list[Array] | None = None
    message: str = ""
    refused: bool = False


def add_prefix(graph: onnx.GraphProto, prefix: str) -> None:
    """Renames every tensor, node and symbolic dimension."""
    for value in (*graph.input, *graph.output, *graph.value_info):
        value.name = prefix + value.name
        for dimension in value.type.tensor_type.shape.dim:
            if dimension.dim_param:
                dimension.dim_param = prefix + dimension.dim_param
    for tensor in graph.initializer:
        tensor.name = prefix + tensor.name
    for node in graph.node:
        node.name = node.name and prefix + node.name
        for names in (node.input, node.output):
            names[:] = [name and prefix + name for name in names]
        for attribute in node.attribute:
            if attribute.HasField("g"):
                add_prefix(attribute.g, prefix)


def write_batch(cases: Sequence[Case], folder: Path) -> list[str]:
    """Writes the merged model and its inputs, and returns the arguments that name them."""
    merged = onnx.ModelProto(ir_version=max(case.model.ir_version for case in cases))
    merged.opset_import.extend(cases[0].model.opset_import)
    arguments = ["model.onnx"]
    for index, case in enumerate(cases):
        prefix = f"case{index}_" if len(cases) > 1 else ""
        graph = onnx.GraphProto()
        graph.CopyFrom(case.model.graph)
        add_prefix(graph, prefix)
        merged.graph.MergeFrom(graph)
        for name, value in case.inputs.items():
            file = f"{len(arguments)}.pb"
            onnx.save_tensor(numpy_helper.from_array(np.asarray(value)), folder / file)
            arguments.append(f"{prefix}{name}={file}")
        arguments += [f"--max={prefix}{name}={bound}" for name, bound in case.bounds.items()]
    onnx.save(merged, folder / "model.onnx")
    return arguments


def run_batch(
    etch: Path, cases: Sequence[Case], options: Sequence[str]
) -> Iterator[tuple[str, Outcome]]:
    """A batch that fails loses the case that the message names, or else is halved."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        command = [str(etch), "run", *write_batch(cases, folder), "-o", "out", *options]
        done = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False)
        if done.returncode == 0:
            first = 0
            for case in cases:
                own = range(first, first := first + len(case.model.graph.output))
                yield case.name, Outcome([np.load(folder / f"out/output_{at}.npy") for at in own])
            return
    if len(cases) == 1:
        refused = done.returncode == 1 and not BREAKDOWNS.search(done.stderr)
        message = done.stderr.removeprefix("etch: ").strip() or f"status {done.returncode}"
        yield cases[0].name, Outcome(None, message, refused)
        return
    named = re.search(r"case(\d+)_", done.stderr)
    if named:
        suspect = int(named[1])
        parts = [[cases[suspect]], [*cases[:suspect], *cases[suspect + 1 :]]]
    else:
        parts = [list(cases[: len(cases) // 2]), list(cases[len(cases) // 2 :])]
    for part in parts:
        yield from run_batch(etch, part, options)


def run_cases(
    etch: Path, cases: Iterable[Case], options: Sequence[str]
) -> Iterator[tuple[str, Outcome]]:
    """Yields each case's name and outcome. Only models of the same opsets can be merged."""
    batches: dict[frozenset[tuple[str, int]], list[list[Case]]] = defaultdict(lambda: [[]])
    for case in cases:
        own = batches[frozenset((each.domain, each.version) for each in case.model.opset_import)]
        nodes = sum(len(each.model.graph.node) for each in own[-1])
        if nodes >= MOST_NODES or len(own[-1]) >= MOST_CASES:
            own.append([])
        own[-1].append(case)
    for own in batches.values():
        for batch in own:
            yield from run_batch(etch, batch, options)
