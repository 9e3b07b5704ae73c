"""Each TensorFlow Lite operator against TensorFlow Lite Micro, or LiteRT where that lacks it."""

import functools
import json
import re

import numpy as np
import pytest
from support import CORTEX_M, ROOT, etch
from tflite_cases import CASES
from tflite_support import needs_oracle, write_files

pytestmark = needs_oracle


def compared(folder, *options):
    """By case, the pairs of etch's outputs and the oracle's."""
    files = folder / "model.tflite", folder / "inputs.npz"
    etch("run", *files, "-o", folder / "out", "--flag=-O0", *options)
    answers = np.load(folder / "answers.npz").values()
    pairs = {}
    for index, (owner, wanted) in enumerate(
        zip(json.loads((folder / "owners.json").read_text()), answers, strict=True)
    ):
        pairs.setdefault(owner, []).append((np.load(folder / f"out/output_{index}.npy"), wanted))
    return pairs


def assert_agrees(case, pairs):
    for got, wanted in pairs:
        assert (got.dtype, got.shape) == (wanted.dtype, wanted.shape)
        if wanted.dtype.kind == "f":
            limit = case.tolerance * np.abs(wanted).max()
        else:
            limit = case.steps if wanted.dtype.name in ("int8", "uint8", "int16") else 0
        assert np.abs(got.astype(float) - wanted).max() <= limit


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    """All the cases of one kind share a file, and so a build."""

    @functools.cache
    def of_kind(kind):
        folder = tmp_path_factory.mktemp(kind)
        write_files("tflite_oracle.py", folder, kind)
        return compared(folder, "--target=portable")

    return of_kind


@pytest.mark.parametrize("case", CASES, ids=lambda case: f"{case.kind}-{case.name}")
def test_agrees_with_the_oracle(case, results):
    assert_agrees(case, results(case.kind)[case.name])


@pytest.mark.parametrize("kind", ["float32", "int8"])
@pytest.mark.parametrize(
    "option", ["--language=c", pytest.param("--target=cortex-m4", marks=CORTEX_M)]
)
def test_recurrent_layers_in_c_and_on_a_core(kind, option, tmp_path):
    own = [case for case in CASES if case.kind == kind and case.name.startswith(("lstm", "svdf"))]
    write_files("tflite_oracle.py", tmp_path, kind, *(case.name for case in own))
    pairs = compared(tmp_path, option)
    for case in own:
        assert_agrees(case, pairs[case.name])


def test_quantised_layers_stay_in_integers(tmp_path):
    layers = """convolutions grouped_convolution transposed_convolutions fully_connected
        batch_matmul four_bit_weights average_pool_2d max_pool_2d mean add sub mul prelu logistic
        softmax_beta hard_swish resize_bilinear concatenation pad lstm lstm_that_clips svdf_of_bytes
        variables"""
    write_files("tflite_oracle.py", tmp_path, "int8", *layers.split())
    assert set(json.loads((tmp_path / "owners.json").read_text())) == set(layers.split())
    graph = etch("inspect", tmp_path / "model.tflite", "--target=cortex-m4", "--graph=rewrite")
    assert "int8[" in graph.stdout and "float[" not in graph.stdout


def test_each_operator_has_a_case_and_is_in_the_manual(tmp_path):
    sources = (ROOT / "importer/load/tflite").glob("*.cpp")
    entry = re.compile(r'^ {6}\w*[({]"([A-Z][A-Z0-9_]*)"', re.MULTILINE)
    entries = {name for file in sources for name in entry.findall(file.read_text())}
    write_files("tflite_oracle.py", tmp_path, "float32")
    assert entries == set(json.loads((tmp_path / "operators.json").read_text()))
    page = (ROOT / "docs/importing.md").read_text()
    table = page.split("## Operators")[1].split("\n\n")[2]
    assert entries == set(re.findall(r"\b[A-Z][A-Z0-9_]+\b", table))
