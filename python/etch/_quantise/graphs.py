"""Loads a float model in the plain form that is quantised, and evaluates and saves models."""

import errno
import os
import shutil
import tempfile
import zlib
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime
from onnx import version_converter

from .._command import Error
from .._ports import Array, Feed

PROVIDERS = ["CPUExecutionProvider"]
RANDOM = {"RandomNormal", "RandomNormalLike", "RandomUniform", "RandomUniformLike", "Multinomial"}
LEVELS = onnxruntime.GraphOptimizationLevel


def all_nodes(graph: onnx.GraphProto) -> Iterator[onnx.NodeProto]:
    """Those of its subgraphs too."""
    for node in graph.node:
        yield node
        for attribute in node.attribute:
            if attribute.type == onnx.AttributeProto.GRAPH:
                yield from all_nodes(attribute.g)


def attribute(node: onnx.NodeProto, name: str, default: Any) -> Any:
    found = (onnx.helper.get_attribute_value(each) for each in node.attribute if each.name == name)
    return next(found, default)


def operator(node: onnx.NodeProto) -> str:
    """Empty for an operator that is not ONNX's own, whose name says nothing of what it does."""
    return node.op_type if node.domain in ("", "ai.onnx") else ""


def result_of(node: onnx.NodeProto) -> str:
    """Identifies a node in every copy of the model."""
    return next(filter(None, node.output), "")


def _options(level: object) -> onnxruntime.SessionOptions:
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = level
    options.log_severity_level = 4
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    return options


class Evaluator:
    """Runs each node as it is written, so that a QDQ model gives what the standard says."""

    def __init__(self, model: onnx.ModelProto, also: Iterable[str] = ()) -> None:
        exposed = onnx.ModelProto()
        exposed.CopyFrom(model)
        # Two copies of a model have to draw the same numbers, or the difference would be noise.
        for node in all_nodes(exposed.graph):
            if operator(node) in RANDOM and attribute(node, "seed", None) is None:
                seed = float(zlib.crc32(node.name.encode()) % 2**20)
                node.attribute.append(onnx.helper.make_attribute("seed", seed))
        self.names = list(dict.fromkeys([*(each.name for each in model.graph.output), *also]))
        known = {each.name for each in model.graph.output}
        exposed.graph.output.extend(
            onnx.ValueInfoProto(name=name) for name in self.names if name not in known
        )
        try:
            self._session = onnxruntime.InferenceSession(
                exposed.SerializeToString(), _options(LEVELS.ORT_DISABLE_ALL), PROVIDERS
            )
        except Exception as error:  # its exceptions share no other base
            raise Error(f"ONNX Runtime cannot load the model: {error}") from error

    def __call__(self, feed: Feed) -> dict[str, Array]:
        return dict(zip(self.names, self._session.run(self.names, dict(feed)), strict=True))


def load(path: str | os.PathLike[str]) -> onnx.ModelProto:
    try:
        model = onnx.load(path)
    except OSError:
        raise
    except Exception as error:
        raise Error(f"{os.fspath(path)} is not an ONNX model: {error}") from error
    for node in all_nodes(model.graph):
        if "QuantizeLinear".lower() in node.op_type.lower() or node.op_type.startswith("QLinear"):
            raise Error(f"{os.fspath(path)} is already quantised: it has a {node.op_type}")
    # Old exporters list the weights among the inputs, which would keep them from being folded.
    stored = {each.name for each in model.graph.initializer}
    inputs = [each for each in model.graph.input if each.name not in stored]
    del model.graph.input[:]
    model.graph.input.extend(inputs)
    model.ir_version = max(model.ir_version, 4)
    # The report and `layers=` know a node by its name, so one that has none takes its result's.
    taken = {node.name for node in all_nodes(model.graph)}
    for node in model.graph.node:
        if not node.name:
            node.name = result_of(node)
            while node.name in taken:
                node.name += "_"
            taken.add(node.name)
    return model


def check_destination(model: str | os.PathLike[str], output: str | os.PathLike[str]) -> None:
    """Says before the long work what would go wrong after it."""
    path = Path(output)
    if not path.resolve().parent.is_dir():
        raise FileNotFoundError(errno.ENOENT, "there is no such folder", str(path.parent))
    if path.is_dir():
        raise IsADirectoryError(errno.EISDIR, "the output has to be a file", str(path))
    if not path.exists():
        return
    if not os.access(path, os.W_OK):
        raise PermissionError(errno.EACCES, "the output is read-only", str(path))
    stored = onnx.load(model, load_external_data=False).graph.initializer
    beside = {e.value for tensor in stored for e in tensor.external_data if e.key == "location"}
    if any(map(path.samefile, [model, *(Path(model).parent / name for name in beside)])):
        raise ValueError(f"the output {path} holds the float model, which would be lost")


def save(model: onnx.ModelProto, output: str | os.PathLike[str]) -> None:
    """The file is replaced in one step, so a write that fails leaves it as it was."""
    if os.path.exists(output) and not os.path.isfile(output):
        Path(output).write_bytes(model.SerializeToString())  # a pipe or a device
        return
    path = Path(output).resolve()
    with tempfile.TemporaryDirectory(prefix=".etch-", dir=path.parent) as folder:
        with open(draft := Path(folder, path.name), "wb") as file:
            file.write(model.SerializeToString())
            file.flush()
            os.fsync(file.fileno())
        if path.exists():
            shutil.copymode(path, draft)
        draft.replace(path)


def at_opset(model: onnx.ModelProto, opset: int, feed: Feed) -> onnx.ModelProto:
    """The model at that opset or a later one."""
    now = max((e.version for e in model.opset_import if e.domain in ("", "ai.onnx")), default=opset)
    if now >= opset:
        return model
    advice = f"this quantisation needs opset {opset}; export the model at that, and not at {now}"
    try:
        converted = version_converter.convert_version(model, opset)
        least = onnx.helper.find_min_ir_version_for(converted.opset_import, ignore_unknown=True)
        converted.ir_version = max(converted.ir_version, least)
        after = Evaluator(converted)(feed)
    except Exception as error:
        raise Error(f"{advice}, since ONNX cannot convert it: {error}") from error
    # The converter changes the meaning of some old nodes, such as Upsample.
    for name, before in Evaluator(model)(feed).items():
        if not isinstance(before, np.ndarray) or before.dtype.kind not in "fiub":
            continue
        margin = 1e-4 * float(np.abs(before[np.isfinite(before)].astype(float)).max(initial=0))
        if before.shape != after[name].shape or not np.allclose(before, after[name], 1e-4, margin):
            raise Error(f"{advice}, since ONNX's converter changes the output {name!r}")
    return converted


def simplified(model: onnx.ModelProto, opset: int, feed: Feed) -> onnx.ModelProto:
    """With constants and batch normalisation folded, in standard operators, and with types."""
    model = at_opset(model, opset, feed)
    with tempfile.TemporaryDirectory() as folder:
        options = _options(LEVELS.ORT_ENABLE_BASIC)
        options.optimized_model_filepath = str(Path(folder, "folded.onnx"))
        # That fusion would rename the user's nodes, and etch takes the Add as a bias anyway.
        onnxruntime.InferenceSession(
            model.SerializeToString(), options, PROVIDERS, disabled_optimizers=["MatMulAddFusion"]
        )
        folded = onnx.load(options.optimized_model_filepath)
    # ONNX Runtime lists every domain that it knows.
    del folded.opset_import[:]
    folded.opset_import.extend(model.opset_import)
    return onnx.shape_inference.infer_shapes(folded)
