"""Small float models of different kinds."""

import numpy as np
import onnx
from onnx import numpy_helper

RANDOM = np.random.default_rng(0)


def weights(*shape, fan_in=None):
    return (RANDOM.standard_normal(shape) / np.sqrt(fan_in or np.prod(shape[1:]))).astype("f4")


def model(signature, body, opset=17, **stored):
    made = onnx.parser.parse_model(
        f'<ir_version: 9, opset_import: ["": {opset}]> g {signature} {{ {body} }}'
    )
    made.graph.initializer.extend(
        numpy_helper.from_array(np.asarray(array), name) for name, array in stored.items()
    )
    return made


def recurrent(kind, gates):
    inputs, outputs = ("h", "h_next") if kind == "GRU" else ("h, c", "h_next, c_next")
    states = [", ".join(f"float[1, 1, 48] {n}" for n in e.split(", ")) for e in (inputs, outputs)]
    return model(
        f"(float[4, 1, 24] x, {states[0]}) => (float[1, 6] y, {states[1]})",
        f"""all, {outputs} = {kind}<hidden_size = 48>(x, w, r, b, , {inputs})
            flat = Flatten(h_next)
            y = Gemm<transB = 1>(flat, head, head_bias)""",
        w=weights(1, gates * 48, 24, fan_in=24), r=weights(1, gates * 48, 48, fan_in=48),
        b=weights(1, gates * 96), head=weights(6, 48), head_bias=weights(6, fan_in=9),
    )  # fmt: skip


PERCEPTRON = model(
    "(float[1, 32] x) => (float[1, 8] y)",
    """a = MatMul(x, w1) b = Add(a, b1) c = Relu(b)
       d = Gemm<transB = 1>(c, w2, b2) e = Tanh(d) y = MatMul(e, w3)""",
    opset=11, w1=weights(32, 48), b1=weights(48, fan_in=9), w2=weights(24, 48),
    b2=weights(24, fan_in=9), w3=weights(24, 8),
)  # fmt: skip
INVERTED_RESIDUAL = model(
    "(float[1, 8, 10, 10] x) => (float[1, 8, 5, 5] y)",
    """a = Conv(x, w1) n = BatchNormalization(a, gain, shift, shift, gain) b = Clip(n, zero, six)
       c = Conv<group = 16, pads = [1, 1, 1, 1]>(b, w2, shift) d = Relu(c) e = Conv(d, w3)
       f = Add(e, x) y = MaxPool<kernel_shape = [2, 2], strides = [2, 2]>(f)""",
    w1=weights(16, 8, 1, 1), w2=weights(16, 1, 3, 3) * (np.arange(16) > 0).reshape(16, 1, 1, 1),
    w3=weights(8, 16, 1, 1), gain=np.linspace(0.5, 2, 16, dtype="f4"), shift=weights(16, fan_in=9),
    zero=np.float32(0), six=np.float32(6),
)  # fmt: skip
TEMPORAL = model(
    "(float[1, 6, 40] x) => (float[1, 24] y)",
    """a = Conv<pads = [2, 0]>(x, w1) b = LeakyRelu(a)
       c = Conv<dilations = [2], pads = [4, 0]>(b, w2) d = Sigmoid(c) e = Mul(b, d)
       f = Concat<axis = 1>(e, b) g = GlobalAveragePool(f) y = Flatten(g)""",
    w1=weights(12, 6, 3), w2=weights(12, 12, 3),
)  # fmt: skip
ATTENTION = model(
    "(float[1, 10, 16] x) => (float[1, 10, 16] y)",
    """q = MatMul(x, wq) k = MatMul(x, wk) v0 = MatMul(x, wv) v = Add(v0, shift)
       kt = Transpose<perm = [0, 2, 1]>(k) s = MatMul(q, kt) scaled = Mul(s, quarter)
       p = Softmax(scaled) o = MatMul(p, v) r = Add(o, x) y = LayerNormalization(r, gain)""",
    wq=weights(16, 16), wk=weights(16, 16), wv=weights(16, 16), shift=weights(16, fan_in=9),
    quarter=np.float32(0.25), gain=np.ones(16, "f4"),
)  # fmt: skip
# Boxes in pixels and scores up to 1 share one output.
DETECTOR = model(
    "(float[1, 4, 6, 6] x) => (float[1, 7, 6, 6] y)",
    """a = Conv(x, w1) b = Relu(a) c = Conv(b, w2) boxes = Mul(c, side)
       d = Conv(b, w3, rare) scores = Sigmoid(d) y = Concat<axis = 1>(boxes, scores)""",
    w1=weights(12, 4, 1, 1), w2=weights(4, 12, 1, 1), w3=weights(3, 12, 1, 1),
    side=np.float32(320), rare=np.float32([0, -1, -14]),
)  # fmt: skip
# The squares of samples that differ by 60 dB go through filters and a logarithm.
LOG_POWER = model(
    "(float[1, 32] x) => (float[1, 4] y)",
    """power = Mul(x, x) bands = MatMul(power, filters) raised = Add(bands, least)
       logs = Log(raised) a = Gemm<transB = 1>(logs, w1) b = Relu(a) y = Gemm<transB = 1>(b, w2)""",
    filters=np.repeat(np.eye(8, dtype="f4"), 4, 0), least=np.float32(1e-6),
    w1=weights(16, 8), w2=weights(4, 16),
)  # fmt: skip
GRU, LSTM = recurrent("GRU", 3), recurrent("LSTM", 4)
