"""A fixed set of the graphs that `./dev random` makes, and that tool's own checks."""

import subprocess

import pytest
from support import ETCH, ROOT, needs


def with_peer(*words):
    command = [ROOT / "build/peer/bin/python", *words]
    done = subprocess.run(command, cwd=ROOT / "tools", capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def test_random_graphs_match_onnx_runtime():
    options = ["--batch=8", "--jobs=1", "--no-shrink", "--flag=-O0", f"--etch={ETCH}"]
    assert with_peer("-m", "random_graphs", "16", *options) == "16 right, 0 failed, 0 refused\n"


@pytest.mark.parametrize("rows, seed", [("chains", 40), ("streams", 20)])
def test_random_graphs_run_by_rows(rows, seed):
    options = [f"--rows={rows}", f"--seed={seed}", "--jobs=1", "--flag=-O0", f"--etch={ETCH}"]
    assert (
        with_peer("-m", "random_graphs", "10", "--batch=10", *options)
        == "10 right, 0 failed, 0 refused\n"
    )


SPOILT = """
import sys
from random_graphs.__main__ import as_text
from random_graphs.generate import generate
from random_graphs.runner import Runner
from random_graphs.shrink import shrunk

def has_conv(graph):
    return any(node.op_type == "Conv" for node in graph.nodes)

graph = next(g for g in map(generate, range(99)) if has_conv(g) and len(g.nodes) > 25)
small = shrunk(graph, has_conv)
assert [node.op_type for node in small.nodes] == ["Conv"], as_text(small)

runner = Runner(sys.argv[1], ["--target=portable"], ["-O0"])
assert runner.faults([small]) == [None]
result = small.values[small.outputs[0]]
result.flat[-1] += 0.01 * abs(result).max()
print(runner.faults([small])[0].message, as_text(small))
"""


def test_a_failing_graph_is_shrunk_and_one_wrong_element_is_seen():
    report = with_peer("-c", SPOILT, ETCH)
    assert report.startswith("wrong outputs") and " = Conv <" in report


ON_A_BOARD = """
import sys
from random_graphs.generate import generate
from random_graphs.runner import Runner

graphs = map(generate, range(99))
graph = next(g for g in graphs if any(node.op_type == "LeakyRelu" for node in g.nodes))
options = ["--language=c", "--weights-at-run-time", "--memory=fast=4K", "--memory=slow=1G"]
runner = Runner(sys.argv[1], options, ["-O0"], has_custom=True, on_board=True)
assert runner.custom_options([graph])
print(runner.faults([graph]))
"""


def test_a_graph_with_a_custom_operator_runs_as_firmware_behind_a_serial_port():
    assert with_peer("-c", ON_A_BOARD, ETCH) == "[None]\n"


@needs("xtensa-lx106-elf-gcc", "gcc-xtensa-lx106 picolibc-xtensa-lx106-elf")
@needs("qemu-xtensa", "qemu-user")
def test_random_graphs_as_c_on_xtensa():
    assert with_peer("-m", "random_graphs.xtensa", "100", f"--etch={ETCH}") == "100 of 100 right\n"
