"""Writes the node tests that the peer's newer onnx package has for what came after opset 27.

Each is a model, with its inputs and outputs as .npz files. It runs in the peer's environment.
"""

import importlib
import sys
from pathlib import Path

import numpy as np
import onnx
from onnx.backend.test.case import node as node_tests

MODULES = """attention bitshift causal_conv_with_state celu depthtospace expm1 gathernd geglu gemm
    groupedmatmul hammingwindow linear_attention log1p logcumsumexp meanvariancenormalization mod
    pack scatterelements scatternd spacetodepth swiglu unpack""".split()


def main(folder):
    for module in MODULES:
        importlib.import_module(f"{node_tests.__name__}.{module}")
    for test in node_tests._NodeTestCases:
        (inputs, outputs), graph = test.data_sets[0], test.model.graph
        is_old = graph.node[0].op_type == "Attention" and "window" not in test.name
        arrays = [np.asarray(each) for each in (*inputs, *outputs)]
        if (
            is_old
            or "expanded" in test.name
            or any(each.dtype.kind not in "biuf" for each in arrays)
        ):
            continue
        onnx.save(test.model, folder / f"{test.name}.onnx")
        names = [each.name for each in graph.input]
        np.savez(folder / f"{test.name}.inputs.npz", **dict(zip(names, arrays, strict=False)))
        np.savez(folder / f"{test.name}.outputs.npz", *arrays[len(inputs) :])


if __name__ == "__main__":
    main(Path(sys.argv[1]))
