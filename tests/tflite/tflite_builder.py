"""Builds TensorFlow Lite files and runs them. It needs the oracles' environment, build/tflite."""

from dataclasses import dataclass

import flatbuffers
import numpy as np
from ai_edge_litert.interpreter import Interpreter, OpResolverType
from tflite_micro import runtime
from tflite_micro.tensorflow.lite.micro.python import schema_py_generated as schema

CALLS = 4
# The tables of options that are not named after their operator.
OPTIONS = {
    "AVERAGE_POOL_2D": "Pool2D",
    "L2_POOL_2D": "Pool2D",
    "MAX_POOL_2D": "Pool2D",
    "L2_NORMALIZATION": "L2Norm",
} | dict.fromkeys(
    "MEAN SUM REDUCE_ALL REDUCE_ANY REDUCE_MAX REDUCE_MIN REDUCE_PROD".split(), "Reducer"
)


@dataclass
class Tensor:
    index: int
    fields: schema.TensorT
    dtype: str

    @property
    def scale(self):
        return self.fields.quantization.scale[0]

    @property
    def quantisation(self):
        return self.fields.quantization and (self.scale, self.fields.quantization.zeroPoint[0])


class Builder:
    """Adds cases to one file. `kind` is the type of their activations: float32, int8, int16, uint8.

    A case states no shapes or scales for its operators' results. They are taken from `trial`, the
    results of the same operators when LiteRT ran the case in float.
    """

    def __init__(self, kind="float32"):
        self.kind = kind
        self.model = schema.ModelT(version=3, operatorCodes=[], subgraphs=[])
        self.model.buffers = [schema.BufferT()]
        self.graph = self.new_graph()
        self.feeds = {}  # for each input, the values of every call
        self.results = []  # of the operators that state no shape

    def add_case(self, name, case, trial=None):
        self.prefix, self.trial = name, trial and iter(trial)
        self.random = np.random.default_rng(list(name.encode()))
        results = case(self)
        self.graph.outputs += [each.index for each in np.atleast_1d(results)]
        return self

    def new_graph(self):
        self.model.subgraphs.append(
            schema.SubGraphT(tensors=[], inputs=[], outputs=[], operators=[])
        )
        return self.model.subgraphs[-1]

    def subgraph(self, body, *like):
        """The index of a new subgraph, whose inputs are like these tensors."""
        outer, self.graph = self.graph, self.new_graph()
        index = len(self.model.subgraphs) - 1
        inputs = [self.like(each) for each in like]
        self.graph.inputs = [each.index for each in inputs]
        self.graph.outputs = [each.index for each in body(*inputs)]
        self.graph = outer
        return index

    def tensor(self, shape, dtype, quantisation=None, data=None, axis=0, **fields):
        name = f"{self.prefix}:{len(self.graph.tensors)}"
        code = getattr(schema.TensorType, dtype.upper())
        tensor = schema.TensorT(shape=list(shape), type=code, name=name, **fields)
        if quantisation:
            scales, zeros = (
                each.tolist() for each in np.broadcast_arrays(*np.atleast_1d(*quantisation))
            )
            tensor.quantization = schema.QuantizationParametersT(
                scale=scales, zeroPoint=zeros, quantizedDimension=axis
            )
        if data is not None:
            tensor.buffer = len(self.model.buffers)
            self.model.buffers.append(schema.BufferT(np.frombuffer(data.tobytes(), np.uint8)))
        self.graph.tensors.append(tensor)
        return Tensor(len(self.graph.tensors) - 1, tensor, dtype)

    def like(self, other, shape=None, **fields):
        shape = other.fields.shape if shape is None else shape
        return self.tensor(shape, other.dtype, other.quantisation, **fields)

    def fitted(self, low, high, dtype=None):
        """The scale and zero point that a converter would give this range."""
        dtype = dtype or self.kind
        low, high = min(float(low), 0), max(float(high), 1e-3)
        if dtype == "float32":
            return None
        if dtype == "int16":
            return max(-low, high) / 32767, 0
        scale = (high - low) / 255
        return scale, round(-low / scale) + int(np.iinfo(dtype).min)

    @staticmethod
    def stored(reals, dtype, quantisation):
        if quantisation is None:
            return np.asarray(reals).astype(dtype)
        steps = np.round(reals / quantisation[0]) + quantisation[1]
        return np.clip(steps, np.iinfo(dtype).min, np.iinfo(dtype).max).astype(dtype)

    def fed(self, values, dtype, quantisation=None):
        tensor = self.tensor(np.shape(values)[1:], dtype, quantisation)
        self.graph.inputs.append(tensor.index)
        self.feeds[tensor.fields.name] = self.stored(values, dtype, quantisation)
        return tensor

    def input(self, *shape, low=-2.0, high=3.0, dtype=None):
        dtype = dtype or self.kind
        quantisation = None if dtype in ("int32", "bool") else self.fitted(low, high, dtype)
        values = self.random.uniform(low, high, (CALLS, *shape))
        return self.fed(values > 0.5 if dtype == "bool" else values, dtype, quantisation)

    def ints(self, values, dtype="int32"):
        return self.tensor(np.shape(values), dtype, data=np.array(values, dtype))

    def constant(self, *shape, low=-2.0, high=3.0):
        quantisation = self.fitted(low, high)
        data = self.stored(self.random.uniform(low, high, shape), self.kind, quantisation)
        return self.tensor(shape, self.kind, quantisation, data)

    def weights(self, *shape, axis=None, dtype=None, size=0.5):
        """Symmetric, with a scale for each position of `axis`. Old uint8 models have neither."""
        if self.kind == "uint8":
            return self.constant(*shape, low=-size, high=size / 2)
        reals = self.random.uniform(-size, size, shape)
        dtype = dtype or ("float32" if self.kind == "float32" else "int8")
        if dtype.startswith("float"):
            return self.tensor(shape, dtype, data=reals.astype(dtype))
        others = tuple(each for each in range(len(shape)) if each != axis)
        scales = np.abs(reals).max(others, keepdims=True) / (2 ** (int(dtype[3:]) - 1) - 1)
        data = np.round(reals / scales).astype("int8" if dtype == "int4" else dtype).ravel()
        if dtype == "int4":
            pairs = np.append(data, data[: data.size % 2] * 0).view(np.uint8) & 15
            data = pairs[0::2] | pairs[1::2] << 4
        return self.tensor(shape, dtype, (scales.ravel(), 0), data, axis or 0)

    def bias(self, count, x, weights, shift=0.0):
        reals = self.random.uniform(-1, 1, count) + shift
        if x.quantisation is None:
            return self.tensor([count], "float32", data=reals.astype(np.float32))
        dtype = "int64" if self.kind == "int16" else "int32"
        scales = x.scale * np.array(weights.fields.quantization.scale)
        return self.tensor([count], dtype, (scales, 0), np.round(reals / scales).astype(dtype))

    def result(self, like=None, dtype=None, quantisation=None):
        values = next(self.trial) if self.trial else np.zeros((1, 1))
        dtype = dtype or (like.dtype if like else self.kind)
        if like:
            quantisation = like.quantisation
        elif dtype in ("int8", "uint8", "int16") and self.trial:
            quantisation = quantisation or self.fitted(values.min(), values.max(), dtype)
        self.results.append(
            self.tensor(values.shape[1:], dtype, None if dtype == "float32" else quantisation)
        )
        return self.results[-1]

    def op(
        self, name, *inputs, to=None, outputs=1, like=None, dtype=None, quantisation=None, **options
    ):
        """Gives its result, or a list. `like` keeps a tensor's scale; `to` lists ready results."""
        results = (
            to
            if to is not None
            else [self.result(like, dtype, quantisation) for _ in range(outputs)]
        )
        code = getattr(schema.BuiltinOperator, name, schema.BuiltinOperator.CUSTOM)
        custom = name if code == schema.BuiltinOperator.CUSTOM else None
        version = 2 if name == "BROADCAST_TO" else 1
        self.model.operatorCodes.append(schema.OperatorCodeT(min(code, 127), custom, version, code))
        operator = schema.OperatorT(
            opcodeIndex=len(self.model.operatorCodes) - 1,
            inputs=[each.index if each else -1 for each in inputs],
            outputs=[each.index for each in results],
        )
        table = OPTIONS.get(name, name.replace("_", "")).lower() + "options"
        for own, number in vars(schema.BuiltinOptions).items():
            if own.lower() == table:
                operator.builtinOptionsType = number
                operator.builtinOptions = getattr(schema, own + "T")(**options)
        assert operator.builtinOptions or not options, name
        self.graph.operators.append(operator)
        return results[0] if len(results) == 1 else results

    def bytes(self):
        builder = flatbuffers.Builder()
        builder.Finish(self.model.Pack(builder), b"TFL3")
        return bytes(builder.Output())

    def run_micro(self):
        """Each output's values over all the calls."""
        interpreter = runtime.Interpreter.from_bytes(self.bytes(), arena_size=1 << 20)
        calls = []
        for call in range(CALLS):
            for index, values in enumerate(self.feeds.values()):
                interpreter.set_input(np.array(values[call]), index)
            interpreter.invoke()
            calls.append(
                [interpreter.get_output(at).copy() for at in range(len(self.graph.outputs))]
            )
        return [np.stack(each) for each in zip(*calls, strict=True)]

    def run_litert(self, indices=None):
        """The same by LiteRT's reference kernels, or the values of any other tensors."""
        interpreter = Interpreter(
            model_content=self.bytes(),
            experimental_op_resolver_type=OpResolverType.BUILTIN_REF,
            experimental_preserve_all_tensors=True,
        )
        interpreter.allocate_tensors()
        calls = []
        for call in range(CALLS):
            for index, values in zip(self.graph.inputs, self.feeds.values(), strict=True):
                interpreter.set_tensor(index, values[call])
            interpreter.invoke()
            calls.append([interpreter.get_tensor(at) for at in indices or self.graph.outputs])
        return [np.stack(each) for each in zip(*calls, strict=True)]


def trial_of(name, case):
    floats = Builder().add_case(name, case)
    return floats.results and floats.run_litert([each.index for each in floats.results])
