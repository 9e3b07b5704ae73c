"""One-node models, and what ONNX Runtime makes of them."""

import subprocess
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnx
import pytest
from conformance.batches import Case
from onnx import helper, numpy_helper
from support import BUILD, assert_same

STRICT_BUILD = ["--flag=-O0", "--flag=-Wall", "--flag=-Wextra", "--flag=-Werror"]
PEER = BUILD / "peer/bin/python"
needs_peer = pytest.mark.skipif(not PEER.exists(), reason="./dev test installs ONNX Runtime")


@dataclass
class Fixed:
    """An operand that is an initializer."""

    value: object


@dataclass
class Bounded:
    """An input whose named axes vary at run time, with room to spare."""

    value: np.ndarray
    names: dict


def floats(*values):
    return Fixed(np.array(values, np.float32))


def ints(*values):
    return Fixed(np.array(values, np.int64))


def case(name, op, *operands, opset=22, outputs=1, **attributes):
    """An operand is an array, Fixed, Bounded, or None where it is left out."""
    graph = helper.make_graph([], name, [], [])
    inputs, bounds, names = {}, {}, []
    for index, operand in enumerate(operands):
        names.append("" if operand is None else f"x{index}")
        if isinstance(operand, Fixed):
            graph.initializer.append(numpy_helper.from_array(np.asarray(operand.value), names[-1]))
        elif operand is not None:
            varying = operand if isinstance(operand, Bounded) else Bounded(operand, {})
            value = inputs[names[-1]] = np.asarray(varying.value)
            shape = [varying.names.get(axis, extent) for axis, extent in enumerate(value.shape)]
            bounds |= {symbol: value.shape[axis] + 3 for axis, symbol in varying.names.items()}
            element = helper.np_dtype_to_tensor_dtype(value.dtype)
            graph.input.append(helper.make_tensor_value_info(names[-1], element, shape))
    results = [f"y{index}" for index in range(outputs)]
    graph.node.append(helper.make_node(op, names, results, **attributes))
    graph.output.extend(onnx.ValueInfoProto(name=result) for result in results)
    model = helper.make_model(graph, ir_version=10, opset_imports=[helper.make_opsetid("", opset)])
    return Case(name, model, inputs, bounds)


def peer_outputs(cases, folder):
    for each in cases:
        onnx.save(each.model, folder / f"{each.name}.onnx")
        np.savez(folder / f"{each.name}.inputs.npz", **each.inputs)
    subprocess.run([PEER, Path(__file__).with_name("peer.py"), folder], check=True)
    return {
        each.name: list(np.load(folder / f"{each.name}.outputs.npz").values()) for each in cases
    }


def assert_outcome(outcome, wanted):
    assert outcome.outputs is not None, outcome.message
    for got, expected in zip(outcome.outputs, wanted, strict=True):
        assert_same(got, expected)
