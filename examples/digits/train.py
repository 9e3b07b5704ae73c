"""Trains the demo's classifier, and writes digits.onnx and held_out.txt beside this file.

Needs numpy, onnx and scikit-learn, which ships the data: the 8x8 handwritten digits of E. Alpaydin
and C. Kaynak (UCI Machine Learning Repository, CC BY 4.0).
"""

from pathlib import Path

import numpy as np
import onnx
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray
from onnx import numpy_helper
from sklearn.datasets import load_digits

Array = NDArray[np.float64]
Weights = dict[str, Array]

HELD_OUT = 360
EPOCHS = 40
BATCH = 32
SHAPES = {
    "conv1_weights": (16, 1, 3, 3),
    "conv2_weights": (32, 16, 3, 3),
    "squeeze_weights": (8, 32, 1, 1),
    "excite_weights": (32, 8, 1, 1),
    "dense_weights": (10, 32 * 4 * 4),
}
GRAPH = """
<ir_version: 8, opset_import: ["": 17]>
digits (float[1, 1, 8, 8] image) => (float[1, 10] probabilities) {
  conv1 = Conv <pads = [1, 1, 1, 1]> (image, conv1_weights, conv1_bias)
  edges = Relu(conv1)
  conv2 = Conv <pads = [1, 1, 1, 1], strides = [2, 2]> (edges, conv2_weights, conv2_bias)
  features = Relu(conv2)
  pooled = GlobalAveragePool(features)
  squeeze = Conv(pooled, squeeze_weights, squeeze_bias)
  summary = Relu(squeeze)
  excite = Conv(summary, excite_weights, excite_bias)
  gate = Sigmoid(excite)
  scaled = Mul(features, gate)
  flat = Flatten(scaled)
  scores = Gemm <transB = 1> (flat, dense_weights, dense_bias)
  probabilities = Softmax(scores)
}
"""


def windows(x: Array, stride: int) -> Array:
    padded = np.pad(x, [(0, 0), (0, 0), (1, 1), (1, 1)])
    return sliding_window_view(padded, (3, 3), axis=(2, 3))[:, :, ::stride, ::stride]


def contract(formula: str, a: Array, b: Array) -> Array:
    return np.asarray(np.einsum(formula, a, b, optimize=True))


def gradients(w: Weights, image: Array, labels: NDArray[np.int64]) -> Weights:
    """The gradients of the mean cross-entropy, for the network of GRAPH."""
    squeeze, excite = w["squeeze_weights"][:, :, 0, 0], w["excite_weights"][:, :, 0, 0]
    windows1 = windows(image, 1)
    conv1 = contract("nchwij,fcij->nfhw", windows1, w["conv1_weights"])
    edges = np.maximum(conv1 + w["conv1_bias"][:, None, None], 0)
    windows2 = windows(edges, 2)
    conv2 = contract("nchwij,fcij->nfhw", windows2, w["conv2_weights"])
    features = np.maximum(conv2 + w["conv2_bias"][:, None, None], 0)
    pooled = features.mean(axis=(2, 3))
    summary = np.maximum(pooled @ squeeze.T + w["squeeze_bias"], 0)
    gate = 1 / (1 + np.exp(-(summary @ excite.T + w["excite_bias"])))
    flat = (features * gate[:, :, None, None]).reshape(len(image), -1)
    scores = flat @ w["dense_weights"].T + w["dense_bias"]
    powers = np.exp(scores - scores.max(axis=1, keepdims=True))

    d_scores = (powers / powers.sum(axis=1, keepdims=True) - np.eye(10)[labels]) / len(image)
    d_scaled = (d_scores @ w["dense_weights"]).reshape(features.shape)
    d_excite = (d_scaled * features).sum(axis=(2, 3)) * gate * (1 - gate)
    d_squeeze = (d_excite @ excite) * (summary > 0)
    d_pooled = (d_squeeze @ squeeze)[:, :, None, None] / 16
    d_conv2 = (d_scaled * gate[:, :, None, None] + d_pooled) * (features > 0)
    d_padded = np.zeros((len(image), 16, 10, 10))
    for i, j in np.ndindex(3, 3):
        tap = w["conv2_weights"][:, :, i, j]
        d_padded[:, :, i : i + 8 : 2, j : j + 8 : 2] += contract("nfhw,fc->nchw", d_conv2, tap)
    d_conv1 = d_padded[:, :, 1:-1, 1:-1] * (edges > 0)
    return {
        "conv1_weights": contract("nfhw,nchwij->fcij", d_conv1, windows1),
        "conv1_bias": d_conv1.sum(axis=(0, 2, 3)),
        "conv2_weights": contract("nfhw,nchwij->fcij", d_conv2, windows2),
        "conv2_bias": d_conv2.sum(axis=(0, 2, 3)),
        "squeeze_weights": (d_squeeze.T @ pooled)[:, :, None, None],
        "squeeze_bias": d_squeeze.sum(axis=0),
        "excite_weights": (d_excite.T @ summary)[:, :, None, None],
        "excite_bias": d_excite.sum(axis=0),
        "dense_weights": d_scores.T @ flat,
        "dense_bias": d_scores.sum(axis=0),
    }


def train(images: Array, labels: NDArray[np.int64], random: np.random.Generator) -> Weights:
    w: Weights = {}
    for name, shape in SHAPES.items():
        w[name] = random.standard_normal(shape) * np.sqrt(2 / np.prod(shape[1:]))
        w[name.replace("weights", "bias")] = np.zeros(shape[0])
    velocity = {name: np.zeros_like(value) for name, value in w.items()}
    for epoch in range(EPOCHS):
        rate = 0.05 * (1 - epoch / EPOCHS)
        for batch in np.array_split(random.permutation(len(images)), len(images) // BATCH):
            for name, gradient in gradients(w, images[batch], labels[batch]).items():
                velocity[name] = 0.9 * velocity[name] - rate * (gradient + 1e-3 * w[name])
                w[name] += velocity[name]
    return w


def main() -> None:
    random = np.random.default_rng(0)
    data = load_digits()
    order = random.permutation(len(data.target))
    held_out, training = order[:HELD_OUT], order[HELD_OUT:]
    weights = train(data.images[training, None] / 16, data.target[training], random)

    model = onnx.parser.parse_model(GRAPH)
    for node in model.graph.node:
        node.name = f"/{node.output[0]}/{node.op_type}"
    for name, value in weights.items():
        model.graph.initializer.append(numpy_helper.from_array(value.astype(np.float32), name))
    onnx.checker.check_model(model, full_check=True)
    folder = Path(__file__).parent
    onnx.save(model, folder / "digits.onnx")
    rows = np.column_stack([data.target[held_out], data.data[held_out]])
    np.savetxt(folder / "held_out.txt", rows, fmt="%d")


if __name__ == "__main__":
    main()
