"""The files from which the fuzzers start."""

import io
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import onnx
import onnx.backend.test.case.node
from onnx import TensorProto, helper, numpy_helper
from random_graphs.generate import generate
from random_graphs.graph import model_of
from random_graphs.rows import generate_rows

EXTERNAL_FILE = "weights.bin"
MOST_BYTES = 6000


def external_tensor() -> TensorProto:
    tensor = TensorProto(name="e", data_type=TensorProto.FLOAT, dims=[2, 3])
    tensor.data_location = TensorProto.EXTERNAL
    for key, value in {"location": EXTERNAL_FILE, "offset": "8", "length": "24"}.items():
        tensor.external_data.add(key=key, value=value)
    return tensor


def rarities() -> onnx.ModelProto:
    """What neither the node tests nor the random graphs have."""
    model = onnx.parser.parse_model("""<ir_version: 10, opset_import: ["": 18, "local": 1]>
        g (float[2,3] x) => (float[] y) { a = Add(x, e)  b = Mul(a, s)  y = local.Twice<by=3.0>(b) }
        <domain: "local", opset_import: ["": 18, "local": 1]>
        Twice <by> (v) => (w) { u = local.Scale<by: float=@by>(v)  w = local.Scale<by=2.0>(u) }
        <domain: "local", opset_import: ["": 18]>
        Scale <by> (v) => (w) { k = Constant<value_float: float=@by>()  w = Mul(v, k) }""")
    model.graph.initializer.append(external_tensor())
    values = numpy_helper.from_array(np.ones(2, np.float32), "s")
    indices = numpy_helper.from_array(np.array([1, 4]))
    model.graph.sparse_initializer.append(helper.make_sparse_tensor(values, indices, [2, 3]))
    return model


def node_tests() -> Iterator[onnx.ModelProto]:
    """Each as it is, with its integers stored, and with all of its inputs stored."""
    with np.errstate(all="ignore"):
        # None asks for every operator, though older releases annotate the argument as a string.
        cases = onnx.backend.test.case.node.collect_testcases(None)  # type: ignore[arg-type]
    for case in cases:
        if "expanded" in case.name or case.model is None or not case.data_sets:
            continue
        yield case.model
        for kinds in ("iub", "iubf"):
            model = onnx.ModelProto()
            model.CopyFrom(case.model)
            for declared, value in zip(model.graph.input, case.data_sets[0][0], strict=False):
                if isinstance(value, np.ndarray | np.generic) and value.dtype.kind in kinds:
                    stored = numpy_helper.from_array(np.asarray(value), declared.name)
                    model.graph.initializer.append(stored)
                else:
                    for dimension in declared.type.tensor_type.shape.dim[-1:]:
                        dimension.dim_param = "n"
            yield model


def models() -> Iterator[bytes]:
    graphs = (model_of([generate(seed)]) for seed in range(400))
    along_rows = (model_of([generate_rows(seed, family=seed)]) for seed in range(200))
    for model in (rarities(), *node_tests(), *graphs, *along_rows):
        if model.ByteSize() <= MOST_BYTES:
            yield model.SerializeToString()


def tflite_files() -> Iterator[bytes]:
    """One for each of the tests' cases."""
    with tempfile.TemporaryDirectory() as folder:
        script = "tests/tflite/tflite_samples.py"
        subprocess.run(["build/tflite/bin/python", script, folder, "--seeds"], check=True)
        for file in sorted(Path(folder).glob("*.tflite")):
            yield file.read_bytes()


def tensors() -> Iterator[bytes]:
    yield external_tensor().SerializeToString()
    for code in ("?", "i1", "u2", "i4", "u8", "f2", "f4", "f8"):
        array = np.arange(6).reshape(1, 2, 3).astype(code)
        yield numpy_helper.from_array(array).SerializeToString()
        onnx_type = helper.np_dtype_to_tensor_dtype(array.dtype)
        yield helper.make_tensor("t", onnx_type, [6], array.ravel()).SerializeToString()
        swapped = array.astype(array.dtype.newbyteorder(">"))
        for version, form in enumerate((array, np.asfortranarray(array), swapped), 1):
            stream = io.BytesIO()
            np.lib.format.write_array(stream, form, (version, 0))
            yield stream.getvalue()
