"""Measures how the import's time, memory and source grow when a model grows tenfold.

Fails if any of them grows more than twelvefold. Each time is the best of three runs.
"""

import argparse
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

MOST_GROWTH = 12
RUNS = 3
# A child starts with its parent's peak memory, so a small process stands in between.
MEASURE = """import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True)
used = resource.getrusage(resource.RUSAGE_CHILDREN)
print(used.ru_utime + used.ru_stime, used.ru_maxrss / 1024)"""


class Model:
    def __init__(self, shape: list[int | str]) -> None:
        self.graph = onnx.GraphProto(name="growth")
        self.graph.input.append(helper.make_tensor_value_info("x", TensorProto.FLOAT, shape))
        self.numbers = np.random.default_rng(0)
        self.pending: list[str] = []  # results that are joined only at the end

    def add(self, op: str, *inputs: str, **attributes: Any) -> str:
        name = f"t{len(self.graph.node)}"
        self.graph.node.append(helper.make_node(op, inputs, [name], **attributes))
        return name

    def stored(self, value: Any) -> str:
        name = f"w{len(self.graph.initializer)}"
        self.graph.initializer.append(numpy_helper.from_array(np.asarray(value), name))
        return name

    def weights(self, *shape: int) -> str:
        return self.stored(self.numbers.random(shape, np.float32))


def dense(m: Model, x: str, width: int = 8) -> str:
    gate = m.add("Sigmoid", m.add("MatMul", x, m.weights(width, width)))
    return m.add("Add", m.add("Add", gate, x), "x")


def convolutional(m: Model, x: str, width: int = 8) -> str:
    y = m.add("Conv", x, m.weights(width, width, 3, 3), pads=[1] * 4)
    y = m.add("BatchNormalization", y, *(m.weights(width) for _ in range(4)))
    return m.add("Add", m.add("Relu", y), x)


def quantised(m: Model, x: str) -> str:
    terms = m.stored(np.float32(0.02)), m.stored(np.int8(3))
    filters = m.stored(m.numbers.integers(-99, 99, (8, 8, 3, 3), np.int8))
    y = m.add("Conv", x, m.add("DequantizeLinear", filters, *terms), pads=[1] * 4)
    return m.add("DequantizeLinear", m.add("QuantizeLinear", m.add("Relu", y), *terms), *terms)


def elementwise(m: Model, x: str) -> str:
    return m.add("Tanh", m.add("Mul", x, "x"))


def views(m: Model, x: str) -> str:
    backward = (m.stored([value]) for value in (-1, -99, 1, -1))
    return m.add("Transpose", m.add("Slice", x, *backward), perm=[0, 1, 3, 2])


def branches(m: Model, x: str) -> str:
    m.pending.append(m.add("Softmax", m.add("MatMul", "x", m.weights(8, 8))))
    return x


def build(block: Callable[[Model, str], str], shape: list[int | str], nodes: int) -> Model:
    m, x = Model(shape), "x"
    while len(m.graph.node) < nodes:
        x = block(m, x)
    x = m.add("Sum", x, *m.pending)
    m.graph.output.append(helper.make_empty_tensor_value_info(x))
    return m


def measure(etch: str, m: Model) -> tuple[float, float, float]:
    """Seconds of CPU time, MiB at the peak, and kB of source."""
    with tempfile.TemporaryDirectory() as scratch:
        file = Path(scratch, "model.onnx")
        onnx.save(helper.make_model(m.graph, opset_imports=[helper.make_opsetid("", 18)]), file)
        bounded = m.graph.input[0].type.tensor_type.shape.dim[0].dim_param
        command = [sys.executable, "-S", "-c", MEASURE, etch, "compile", str(file)]
        command += ["--max=n=9"] if bounded else []
        runs = [
            subprocess.check_output([*command, "-o", f"{scratch}/{run}"]) for run in range(RUNS)
        ]
        seconds, memory = min(tuple(map(float, run.split())) for run in runs)
        source = sum(each.stat().st_size for each in Path(scratch, "0").glob("model*"))
        return seconds, memory, source / 1000


def main() -> int:
    parser = argparse.ArgumentParser(prog="./dev growth", description=__doc__)
    parser.add_argument("--etch", default="build/bin/etch")
    etch = parser.parse_args().etch
    image: list[int | str] = [1, 8, 6, 6]
    # Each with the nodes of its smaller model. The last two have 20 MB of weights.
    cases: dict[str, tuple[Callable[[Model, str], str], list[int | str], int]] = {
        "dense layers": (dense, [4, 8], 2000),
        "bounded rows": (dense, ["n", 8], 2000),
        "convolutions": (convolutional, image, 2000),
        "int8 layers": (quantised, image, 2000),
        "element-wise": (elementwise, image, 2000),
        "views": (views, image, 2000),
        "parallel branches": (branches, [4, 8], 2000),
        "large matrices": (lambda m, x: dense(m, x, 1000), [4, 1000], 20),
        "large filters": (lambda m, x: convolutional(m, x, 236), [1, 236, 14, 14], 40),
    }
    print("| model | seconds | MiB | kB written | growth |\n| --- | --- | --- | --- | --- |")
    worst = 0.0
    for name, (block, shape, nodes) in cases.items():
        small, large = (measure(etch, build(block, shape, count)) for count in (nodes, 10 * nodes))
        growth = [after / before for before, after in zip(small, large, strict=True)]
        worst = max(worst, *growth)
        cells = [f"{a:,.{d}f}, {b:,.{d}f}" for a, b, d in zip(small, large, (2, 0, 0), strict=True)]
        factors = ", ".join(f"{factor:.1f}" for factor in growth)
        print(f"| {name} | {' | '.join(cells)} | {factors} |", flush=True)
    return 1 if worst > MOST_GROWTH else 0


if __name__ == "__main__":
    sys.exit(main())
