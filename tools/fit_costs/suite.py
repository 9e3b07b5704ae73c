"""The models that the rates are fitted to.

Between them they use every kernel that the cost model tells apart, at several sizes. Some have a
single layer, because only those show what a kernel alone takes of the stack and the flash. Those
of assorted.py have one kind of layer in many shapes.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import onnx
from onnx import TensorProto

from fit_costs import assorted
from fit_costs.network import Network


def one_sum(n: Network) -> list[str]:
    return [n.layer("Add", n.input(4, 50), n.input(4, 50))]


def one_dense(n: Network) -> list[str]:
    return [n.dense(n.input(1, 48), 48, 20)]


def one_conv(n: Network) -> list[str]:
    return [n.conv(n.input(1, 4, 12, 12), 4, 8, 3, 3)]


def one_operator(n: Network, op: str, *more: Any, **options: Any) -> list[str]:
    return [n.layer(op, n.input(1, 6, 10, 12), *more, **options)]


def one_depthwise(n: Network) -> list[str]:
    return [n.conv(n.input(1, 16, 12, 12), 16, 16, 3, 3, group=16)]


def small_steps(n: Network, rows: int | str = 2) -> list[str]:
    x = n.input(rows, 4)
    return [n.node("Add", x, n.noise(4)), n.node("Clip", n.node("Mul", x, 3.0), 0.0, 1.0)]


def float_ends(n: Network) -> list[str]:
    """As most exporters leave a quantised model, with conversions at both ends."""
    x = n.rounded(n.input(1, 3, 10, 10, dtype=np.float32))
    x = n.conv(n.conv(x, 3, 8, 3, 3), 8, 2, 3, 3)
    return [n.node("Identity", x), n.node("Identity", n.dense(n.layer("Flatten", x), 200, 8))]


def statistics(n: Network) -> list[str]:
    x = n.input(1, 24, 50)
    centred = n.node("Sub", x, n.node("ReduceMean", x, [2]))
    spread = n.node("Sqrt", n.node("ReduceSumSquare", centred, [2]))
    return [n.node("Div", centred, spread), n.node("ReduceMean", x, [1])]


def detector(n: Network) -> list[str]:
    """Many kernels with one use each."""
    x = n.conv(n.input(1, 1, 320), 1, 18, 64, strides=[32])
    x = n.conv(n.conv(x, 18, 32, 3, strides=[2]), 32, 20, 3)
    weights = n.weights(1, 96, 20), n.weights(1, 96, 24)
    x = n.node("LSTM", n.node("Transpose", x, perm=[2, 0, 1]), *weights, hidden_size=24)
    return [n.node("Sigmoid", n.dense(n.node("Relu", x), 24, 1))]


def perceptron(n: Network, rows: int | str = 1) -> list[str]:
    x = n.layer("Relu", n.dense(n.input(rows, 200), 200, 64))
    x = n.layer("Tanh", n.dense(x, 64, 128))
    return [n.layer("Softmax", n.dense(n.dense(x, 128, 16), 16, 10))]


def resizes(n: Network) -> list[str]:
    x, scales = n.input(1, 6, 10, 12), np.array([1, 1, 1.5, 0.7], np.float32)
    return [n.node("Resize", x, "", scales, mode=mode) for mode in ("nearest", "linear")]


def classify(n: Network, x: str, channels: int) -> str:
    pooled = n.layer("Flatten", n.layer("GlobalAveragePool", x))
    return n.layer("Softmax", n.dense(pooled, channels, 12))


def separable(n: Network) -> list[str]:
    x = n.conv(n.input(1, 3, 32, 32), 3, 8, 3, 3, strides=[2, 2])
    for channels, filters, stride in ((8, 16, 1), (16, 64, 2), (64, 64, 1), (64, 96, 2)):
        x = n.conv(x, channels, channels, 3, 3, group=channels, strides=[stride] * 2)
        x = n.conv(x, channels, filters, 1, 1)
    return [classify(n, x, 96)]


def residual(n: Network) -> list[str]:
    x = n.conv(n.input(1, 1, 24, 20), 1, 16, 5, 5)
    x = n.layer("MaxPool", x, kernel_shape=[2, 2], strides=[2, 2])
    x = n.layer("Add", x, n.conv(n.conv(x, 16, 16, 3, 3), 16, 16, 3, 3))
    x = n.layer("AveragePool", x, kernel_shape=[3, 3], strides=[2, 2])
    x = n.conv(n.conv(x, 16, 40, 3, 3), 40, 40, 5, 5, group=40)
    gate = n.layer("Sigmoid", n.conv(n.layer("GlobalAveragePool", x), 40, 40, 1, 1))
    return [n.dense(n.layer("Flatten", n.layer("Mul", x, gate)), 800, 10)]


def heat_map(n: Network) -> list[str]:
    """Layers of one or two filters have kernels of their own."""
    x = n.conv(n.input(1, 4, 24, 32), 4, 2, 3, 3)
    x = n.layer("MaxPool", x, kernel_shape=[2, 2], strides=[2, 2])
    return [n.layer("AveragePool", n.conv(x, 2, 1, 5, 5), kernel_shape=[3, 3])]


def temporal(n: Network, steps: int | str = 48) -> list[str]:
    x = n.conv(n.input(1, 10, steps), 10, 24, 5)
    for dilation in (1, 4):
        wide = n.conv(x, 24, 24, 3, dilations=[dilation], group=24 if dilation == 1 else 1)
        x = n.layer("Add", x, n.conv(wide, 24, 24, 1))
    return [n.layer("Sigmoid", n.conv(x, 24, 3, 1))]


def waveform(n: Network) -> list[str]:
    x = n.conv(n.conv(n.input(1, 1, 512), 1, 1, 31), 1, 6, 16, strides=[4])
    x = n.layer("MaxPool", n.layer("LeakyRelu", x), kernel_shape=[4], strides=[4])
    return [n.conv(n.conv(x, 6, 32, 7), 32, 32, 3, group=4)]


def decoder(n: Network) -> list[str]:
    skip = n.conv(n.input(1, 8, 12, 12), 8, 8, 3, 3)
    x = n.conv(skip, 8, 16, 3, 3, strides=[2, 2])
    x = n.layer("ConvTranspose", x, n.weights(16, 8, 2, 2, axis=1), strides=[2, 2])
    x = n.conv(n.layer("Concat", x, skip, axis=1), 16, 4, 1, 1)
    twice = np.array([1, 1, 2, 2], np.float32)
    return [n.layer("Resize", x, "", twice, mode=mode) for mode in ("nearest", "linear")]


def small_lstm(n: Network) -> list[str]:
    weights = [n.weights(1, 32, depth, axis=1) for depth in (3, 8)]
    states = n.layer("LSTM", n.input(16, 1, 3), *weights, n.noise(1, 64), hidden_size=8)
    return [n.dense(n.node("Squeeze", states, [1]), 8, 1)]


def small_product(n: Network) -> list[str]:
    """Its rows fill no tile, so its sums go through a buffer on the stack."""
    product = n.layer("MatMul", n.input(3, 4), n.weights(4, 3, axis=1))
    return [n.layer("Mul", n.layer("Tanh", product), n.input(3, 3))]


def attention(n: Network, tokens: int | str = 12) -> list[str]:
    x = n.input(1, tokens, 32)
    normal = n.layer("LayerNormalization", x, n.noise(32), n.noise(32))

    def heads(*order: int) -> str:
        split = n.node("Reshape", n.dense(normal, 32, 32), [1, -1, 2, 16])
        return n.node("Transpose", split, perm=order)

    scores = n.layer("Softmax", n.layer("MatMul", heads(0, 2, 1, 3), heads(0, 2, 3, 1)))
    mixed = n.node("Transpose", n.layer("MatMul", scores, heads(0, 2, 1, 3)), perm=[0, 2, 1, 3])
    x = n.layer("Add", x, n.node("Reshape", mixed, [1, -1, 32]))
    return [n.dense(n.layer("Gelu", n.dense(x, 32, 96)), 96, 32)]


def spectrogram(n: Network, size: int) -> list[str]:
    window = np.hanning(size).astype(n.real)
    bins = n.node("STFT", n.input(1, 3 * size, 1), size // 2, window, size)
    power = n.node("ReduceSumSquare", bins, [3], keepdims=0)
    return [n.node("Log", n.node("Add", power, 1e-3))]


def functions(n: Network, names: str) -> list[str]:
    x, y = n.input(6, 40), n.input(6, 40)
    positive = n.node("Add", n.node("Abs", x), 0.1)
    binary = ("Div", "Pow", "Max", "Mul")
    return [n.node(op, *([positive, y] if op in binary else [positive])) for op in names.split()]


def movement(n: Network) -> list[str]:
    x = n.input(6, 10, 16)
    padded = n.node("Pad", x, [0, 1, 2, 0, 1, 2])
    halves = [n.node("Slice", x, [start], [16], [2], [2]) for start in (0, 1)]
    chosen = n.node("Where", n.node("Less", *halves), *halves)
    rows = n.node("Gather", n.weights(50, 24), n.input(20, dtype=np.int64))
    joined = n.node("Concat", x, x, axis=1)
    return [padded, chosen, rows, joined, n.node("Transpose", x, perm=[2, 0, 1])]


def reductions(n: Network) -> list[str]:
    x = n.input(8, 6, 40)
    ops = (("ReduceMean", 2), ("ReduceMax", 0), ("ReduceSum", 1))
    reduced = [n.layer(op, x, [axis]) for op, axis in ops]
    return [*reduced, n.node("ArgMax", x, axis=2), n.layer("LogSoftmax", x, axis=1)]


def routines(n: Network) -> list[str]:
    x = n.input(4, 100)
    values, places = n.results(2, "TopK", x, [5])
    picked = n.node("GatherElements", n.node("CumSum", x, 1), places, axis=1)
    return [values, picked, n.node("ScatterElements", x, places, values, axis=1)]


def integers(n: Network) -> list[str]:
    x = n.input(8, 50, dtype=np.uint8)
    wide = n.node("Cast", x, to=TensorProto.INT32)
    longer = n.node("Div", n.node("Cast", x, to=TensorProto.INT64), 7)
    real = n.node("Mul", n.node("Cast", x, to=TensorProto.FLOAT), 0.5)
    return [
        n.node("Add", n.node("Mul", wide, wide), wide),
        longer,
        real,
        n.node("Cast", real, to=TensorProto.INT64),
    ]


def forest(n: Network) -> list[str]:
    nodes = [(tree, node) for tree in range(20) for node in range(63)]
    leaves = [(tree, node) for tree, node in nodes if node >= 31]
    attributes: dict[str, Any] = {
        "nodes_treeids": [tree for tree, _ in nodes],
        "nodes_nodeids": [node for _, node in nodes],
        "nodes_featureids": [(tree + node) % 8 for tree, node in nodes],
        "nodes_modes": ["BRANCH_LEQ" if node < 31 else "LEAF" for _, node in nodes],
        "nodes_values": n.noise(len(nodes)).tolist(),
        "nodes_truenodeids": [(2 * node + 1) * (node < 31) for _, node in nodes],
        "nodes_falsenodeids": [(2 * node + 2) * (node < 31) for _, node in nodes],
        "target_treeids": [tree for tree, _ in leaves],
        "target_nodeids": [node for _, node in leaves],
        "target_ids": [0] * len(leaves),
        "target_weights": n.noise(len(leaves)).tolist(),
    }
    op = "TreeEnsembleRegressor"
    return [n.node(op, n.input(2, 8), domain="ai.onnx.ml", n_targets=1, **attributes)]


@dataclass(frozen=True)
class Family:
    name: str
    build: Callable[[Network], list[str]]
    formats: str
    options: tuple[str, ...] = ()
    # Not the default, whose choices depend on the rates that are being fitted.
    schedule: str = "fastest"


FAMILIES = [
    Family("sum", one_sum, "float int8"),
    Family("dense", one_dense, "float int8 w8"),
    Family("conv", one_conv, "float int8 int8_offset"),
    Family("depthwise", one_depthwise, "float int8"),
    Family("softmax", partial(one_operator, op="Softmax", axis=1), "float int8"),
    Family("max-pool", partial(one_operator, op="MaxPool", kernel_shape=[3, 3]), "float int8"),
    Family("pool", partial(one_operator, op="AveragePool", kernel_shape=[2, 2]), "float int8"),
    Family("norm", lambda n: one_operator(n, "LayerNormalization", n.noise(12)), "float"),
    Family("resize", resizes, "float"),
    Family("gather", lambda n: one_operator(n, "Gather", n.input(5, dtype=np.int64)), "float"),
    Family("steps", small_steps, "float"),
    Family("bounded-steps", partial(small_steps, rows="rows"), "float", ("--max=rows=8",)),
    Family("ends", float_ends, "int8"),
    Family("statistics", statistics, "float"),
    Family("detector", detector, "float"),
    Family("perceptron", perceptron, "float int8 int16 w4 dynamic double"),
    Family("batch", partial(perceptron, rows=6), "w8"),
    Family("bounded-batch", partial(perceptron, rows="rows"), "int8", ("--max=rows=6",)),
    Family("separable", separable, "float int8"),
    Family("residual", residual, "float int8 int16"),
    Family("chained", residual, "int8", schedule="smallest"),
    Family("chained-separable", separable, "float int8", schedule="smallest"),
    Family("heat-map", heat_map, "float"),
    Family("chained-heat-map", heat_map, "float", schedule="smallest"),
    Family("product", lambda n: [n.layer("MatMul", n.input(2, 9, 24), n.input(2, 24, 9))], "float"),
    Family("temporal", temporal, "int8 int16 w8"),
    Family("stream", temporal, "float int8", ("--stream=x0=2",)),
    Family("bounded-temporal", partial(temporal, steps="steps"), "float", ("--max=steps=32",)),
    Family("waveform", waveform, "float int8"),
    Family("decoder", decoder, "float int8"),
    Family("gru", lambda n: [assorted.recurrent(n, "GRU", units=96, steps=1)], "float w8 int8"),
    Family("lstm", lambda n: [assorted.recurrent(n, "LSTM", units=32, steps=6)], "float int8"),
    Family("small-lstm", small_lstm, "float", ("--stream=x0=0",)),
    Family("small-product", small_product, "float"),
    Family("attention", attention, "float int8"),
    Family("bounded-attention", partial(attention, tokens="n"), "float", ("--max=n=20",)),
    Family("spectrogram", partial(spectrogram, size=256), "float"),
    Family("activations", partial(functions, names="Exp Tanh Sigmoid Erf Softplus Mul"), "float"),
    Family("functions", partial(functions, names="Log Sqrt Div Pow Sin Atan Max"), "float double"),
    Family(
        "cheap", partial(functions, names="Relu Floor Round HardSwish HardSigmoid Neg"), "float"
    ),
    Family("movement", movement, "float w8"),
    Family("reductions", reductions, "float int8"),
    Family("routines", routines, "float"),
    Family("integers", integers, "float"),
    Family("forest", forest, "float"),
    Family("many-gemv", assorted.gemvs, "float int8 int8_w4 int16 int16_w16 w8 w4 w4_blocked half"),
    Family("many-gemm", assorted.gemms, "float int8 int16 w4"),
    Family("many-conv", assorted.convolutions, "float int8 int16 w8"),
    Family("many-sparse", assorted.large_layers, "float_pruned int8_pruned"),
    Family("many-wide", assorted.wide_convolutions, "int8", ("--max-flash=4M",)),
    Family("many-depthwise", assorted.depthwise_convolutions, "float int8"),
    Family("many-pool", assorted.pools, "float int8 int16"),
    Family("many-matmul", assorted.matmuls, "float int8"),
    Family("many-recurrent", assorted.recurrences, "float int8 w8 half"),
    Family("many-loop", assorted.loops, "float int8"),
    Family("many-reduction", assorted.reductions, "float"),
    Family("many-norm", assorted.normalisations, "float int8"),
    Family("many-gather", assorted.gathers, "float w8"),
    Family("many-transform", assorted.transforms, "float"),
    Family("bounded-selection", assorted.selections, "float"),
    Family("bounded-resize", assorted.resize_to_width, "float", ("--max=width=12",)),
    Family("stream-spectrogram", assorted.streamed_spectrogram, "float", ("--stream=x0=1",)),
    Family("chained-rows", assorted.row_by_row, "float", schedule="chained"),
    Family("short-stream", assorted.short_stream, "float int8", ("--stream=x0=2",)),
]


def suite() -> dict[str, tuple[onnx.ModelProto, tuple[str, ...]]]:
    """Each model and its options, by name."""
    models = {}
    for family in FAMILIES:
        for numbers in family.formats.split():
            network = Network(numbers)
            models[f"{family.name}-{numbers}"] = (
                network.model(family.build(network)),
                (*family.options, f"--schedule={family.schedule}"),
            )
    return models
