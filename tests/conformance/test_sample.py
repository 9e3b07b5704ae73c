"""A fixed sample of ONNX's node tests. `./dev conformance` runs them all."""

import onnx
import pytest
from conformance import suite
from support import ETCH

KNOWN_FAILURES = suite.known_failures()
# Each opset takes a build of its own, and most operators' tests are written in one of these.
SAMPLED_OPSETS = (13, 18, 22, 25)


def first_test_of_each_operator():
    chosen = {}
    for name in suite.all_names():
        model = onnx.load(suite.FOLDER / name / "model.onnx")
        opset = model.opset_import[0].version
        if len(model.graph.node) == 1 and opset in SAMPLED_OPSETS and suite.is_core(model):
            chosen.setdefault(model.graph.node[0].op_type, name)
    return list(chosen.values())


SAMPLE = sorted({*first_test_of_each_operator(), *list(KNOWN_FAILURES)[3::20]})


@pytest.fixture(scope="module")
def verdicts():
    return dict(suite.run_tests(ETCH, SAMPLE, ["--target=portable", "--flag=-O0"]))


@pytest.mark.parametrize("name", SAMPLE)
def test_outcome_is_as_listed(name, verdicts):
    assert verdicts[name].kind == KNOWN_FAILURES.get(name, "passed"), verdicts[name].detail


def test_every_listed_test_exists():
    assert set(KNOWN_FAILURES) <= set(suite.all_names())
