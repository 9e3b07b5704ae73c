"""Opsets 28 and 29, which libonnx does not know, and those past them."""

import re
import subprocess
from pathlib import Path

import numpy as np
import onnx
from cases import PEER, STRICT_BUILD, case, needs_peer
from conformance.batches import Case, run_cases
from onnx import numpy_helper
from support import ETCH, inspect, noise, refusal

PINNED = {"HammingWindow": 0, "Unpack": 1}  # inputs that decide a shape


def load(file):
    model, inputs = onnx.load(file), dict(np.load(file.with_suffix(".inputs.npz")))
    node = model.graph.node[0]
    if node.op_type in PINNED:
        name = node.input[PINNED[node.op_type]]
        model.graph.initializer.append(numpy_helper.from_array(inputs.pop(name), name))
    # The same opset lets them share a build. Only this operator's meaning depends on it.
    if node.op_type != "HammingWindow":
        model.opset_import[0].version = 29
    return Case(file.stem, model, inputs)


@needs_peer
def test_node_tests_of_the_newer_onnx(tmp_path):
    subprocess.run([PEER, Path(__file__).with_name("later_node_tests.py"), tmp_path], check=True)
    cases = [load(file) for file in sorted(tmp_path.glob("*.onnx"))]
    lacked = [each for each in cases if is_lacked(each.model.graph.node[0])]
    for each in lacked:
        assert re.search("v_num_heads|output", refusal(each.model, tmp_path))
    others = [each for each in cases if each not in lacked]
    assert len(others) > 100
    faults = {}
    for name, outcome in run_cases(ETCH, others, [*STRICT_BUILD, "--target=portable"]):
        try:
            assert outcome.outputs is not None, outcome.message
            wanted = np.load(tmp_path / f"{name}.outputs.npz").values()
            for got, expected in zip(outcome.outputs, wanted, strict=True):
                assert (got.dtype, got.shape) == (expected.dtype, expected.shape)
                if expected.dtype.kind != "f":
                    np.testing.assert_array_equal(got, expected)
                else:
                    np.testing.assert_allclose(got, expected, 1e-3, 1e-7)
        except AssertionError as error:
            faults[name] = str(error)[:400]
    assert faults == {}


def is_lacked(node):
    terms = {each.name: each.i for each in node.attribute}
    has_value_heads = terms.get("v_num_heads", 0) not in (0, terms.get("kv_num_heads"))
    return node.op_type == "LinearAttention" and (has_value_heads or len(node.output) > 2)


def test_a_later_attribute_needs_its_opset(tmp_path):
    early = case("early", "SpaceToDepth", noise(1, 2, 2, 2), opset=27, blocksize=2, mode="CRD")
    assert "mode" in refusal(early.model, tmp_path)


def test_past_the_newest_opset_the_operator_is_named(tmp_path):
    message = refusal(case("future", "Relu", noise(3), opset=30).model, tmp_path)
    assert all(word in message for word in ("Relu", "opset 30", "up to 29"))


def test_other_domains_are_unchanged_by_a_future_opset(tmp_path):
    model = case("future", "Binarizer", noise(3), opset=30, domain="ai.onnx.ml").model
    model.opset_import.add(domain="ai.onnx.ml", version=1)
    assert inspect(model, tmp_path)["outputs"][0]["shape"] == [3]
