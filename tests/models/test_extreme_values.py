"""Infinities, NaN and huge values give what the operators define, and spoil no other output."""

import numpy as np
import pytest
from support import assert_outputs, failure, inspect, model_from, noise, run


def products_of(model, folder):
    return {layer["operation"] for layer in inspect(model, folder)["layers"]} - {"copy"}


def spoilt(x):
    """One image for each kind of trouble, with one that is quiet but for a patch."""
    middle = tuple(extent // 2 for extent in x.shape[2:])
    for image, value in enumerate([np.inf, -np.inf, np.nan, 1e12, -3e37]):
        x[(image, 3, *middle)] = value
    x[5, ..., :4] *= 1e6
    x[6, ..., 3:] = 0
    return x


def assert_right_everywhere(got, wanted, scale):
    """`scale` is the size that each output's own inputs give it."""
    ordinary = np.isfinite(wanted)
    np.testing.assert_array_equal(got[~ordinary], wanted[~ordinary])
    assert np.all(np.abs(got[ordinary] - wanted[ordinary]) <= 1e-4 * scale[ordinary])
    assert 0 < (~ordinary).sum() < ordinary.size / 4


def convolved(x, w, dilation):
    """Conv that keeps the size. ONNX's reference dilates with zeros, which an infinity spoils."""
    reach = [(taps // 2 * dilation,) * 2 for taps in w.shape[2:]]
    padded = np.pad(x.astype(np.float64), [(0, 0), (0, 0), *reach])
    y = 0
    for tap in np.ndindex(w.shape[2:]):
        under = [
            slice(at * dilation, at * dilation + size)
            for at, size in zip(tap, x.shape[2:], strict=True)
        ]
        y = y + np.einsum("nc...,kc->nk...", padded[(..., *under)], w[(..., *tap)])
    return y


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("options", [[], ["--threads=2"]])
def test_winograd(options, tmp_path):
    text = """g (float[7,36,11,13] x, float[7,36,61] v) => (float[] y, float[] d, float[] line) {
        y = Conv<pads=[1,1,1,1]>(x, w)
        d = Conv<pads=[2,2,2,2], dilations=[2,2]>(x, w)
        line = Conv<pads=[2,2]>(v, u) }"""
    weights = {"w": noise(70, 36, 3, 3) / 20, "u": noise(70, 36, 5) / 20}
    inputs = {"x": spoilt(noise(7, 36, 11, 13)), "v": spoilt(noise(7, 36, 61))}
    model = model_from(text, **weights)
    assert products_of(model, tmp_path) == {"winograd"}

    x, v, w, u = inputs["x"], inputs["v"], weights["w"], weights["u"]
    results = run(model, tmp_path, inputs, *options)
    for got, (image, filters, dilation) in zip(
        results, [(x, w, 1), (x, w, 2), (v, u, 1)], strict=True
    ):
        typical = np.full_like(filters, np.abs(filters).mean())
        scale = convolved(np.abs(image), typical, dilation)
        assert_right_everywhere(got, convolved(image, filters, dilation), scale)


def test_winograd_weighs_channels_of_different_scales(tmp_path):
    x, w = noise(1, 32, 16, 16), noise(32, 32, 3, 3) / 20
    x[0, 0] *= 1e6
    w[:, 0] *= 1e-6
    x[0, 1, 5, 5] = 1e7
    model = model_from(
        "g (float[1,32,16,16] x) => (float[] y) { y = Conv<pads=[1,1,1,1]>(x, w) }", w=w
    )
    assert products_of(model, tmp_path) == {"winograd"}
    error = np.abs(run(model, tmp_path, {"x": x})[0] - convolved(x, w, 1))
    typical = np.abs(w).mean((0, 2, 3), keepdims=True) * np.ones_like(w)
    assert np.all(error <= 1e-5 * convolved(np.abs(x), typical, 1))


def test_winograd_leaves_infinite_weights_alone(tmp_path):
    w = noise(32, 32, 3, 3)
    model = "g (float[1,32,20,20] x) => (float[] y) { y = Conv(x, w) }"
    assert products_of(model_from(model, w=w), tmp_path) == {"winograd"}
    w[0, 0, 1, 1] = np.inf
    assert products_of(model_from(model, w=w), tmp_path) == {"conv"}


def scattered(x, w, stride, dilation):
    """ConvTranspose by its definition: each input adds its filters to the result."""
    size = (np.array(x.shape[2:]) - 1) * stride + (np.array(w.shape[2:]) - 1) * dilation + 1
    y = np.zeros((len(x), w.shape[1], *size))
    for row, column in np.ndindex(w.shape[2:]):
        target = y[:, :, row * dilation :: stride, column * dilation :: stride]
        terms = x[:, :, None] * w[None, :, :, row, column, None, None].astype(np.float64)
        target[:, :, : x.shape[2], : x.shape[3]] += terms.sum(1)
    return y


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_conv_transpose(tmp_path):
    forms = [(2, 1), (3, 2), (4, 1), (2, 2)]
    nodes = [
        f"y{s}{d} = ConvTranspose<strides=[{s},{s}], dilations=[{d},{d}]>(x, w)" for s, d in forms
    ]
    outputs = ", ".join(f"float[] y{s}{d}" for s, d in forms)
    x, w = spoilt(noise(7, 4, 5, 6)), noise(4, 3, 3, 2) / 4
    model = model_from(f"g (float[7,4,5,6] x) => ({outputs}) {{ {'  '.join(nodes)} }}", w=w)
    for got, form in zip(run(model, tmp_path, {"x": x}, "--flag=-O0"), forms, strict=True):
        assert_right_everywhere(got, scattered(x, w, *form), scattered(np.abs(x), np.abs(w), *form))


def test_norms_keep_a_small_variance_beside_a_large_mean(tmp_path):
    text = """g (float[1,4] x) => (float[] y, float[] mean, float[] inverse, float[] plain) {
        y, mean, inverse = LayerNormalization<epsilon=0.0>(x, s)
        plain = MeanVarianceNormalization<axes=[1]>(x) }"""
    model = model_from(text, s=np.ones(4, np.float32))
    x = np.float32([[8191, 8191, 8192, 8192]])
    y = np.float32([[-1, -1, 1, 1]])
    wanted = [y, np.float32([[8191.5]]), np.float32([[2]]), y]
    assert_outputs(model, run(model, tmp_path, {"x": x}, "--flag=-O0"), wanted)


def test_rms_norm_gives_the_type_of_its_scale(tmp_path):
    text = "g (float16[1,2] x) => (float[] y) { y = RMSNormalization<epsilon=0.0>(x, s) }"
    model = model_from(text, opset=23, s=np.float32([1e6, 2]))
    results = run(model, tmp_path, {"x": np.float16([[300, -300]])}, "--flag=-O0")
    assert_outputs(model, results, [np.float32([[1e6, -2]])])


def test_integer_ranges_are_exact(tmp_path):
    late, top = 1_700_000_000_000_000_000, 2**63 - 1
    ranges = [
        (late, late + 9, 2),
        (late, late - 10, -5),
        (-top, top, top),
        (top, -top, -top - 1),
        (5, 2, 1),
        (2, 5, -1),
    ]
    inputs = {
        f"{part}{at}": np.array(number)
        for at, each in enumerate(ranges)
        for part, number in zip("abd", each, strict=True)
    }
    arguments = ", ".join(f"int64 {name}" for name in inputs)
    outputs = ", ".join(f"int64[] y{at}" for at in range(len(ranges)))
    nodes = "  ".join(f"y{at} = Range(a{at}, b{at}, d{at})" for at in range(len(ranges)))
    model = model_from(f"g ({arguments}) => ({outputs}) {{ {nodes} }}")
    options = ["--max=8", "--flag=-O0"]
    wanted = [np.int64(list(range(*each))) for each in ranges]
    assert_outputs(model, run(model, tmp_path, inputs, *options), wanted)
    assert "delta is 0" in failure(model, tmp_path, inputs | {"d4": np.array(0)}, *options)


def test_constants_are_regrouped_only_where_it_cannot_show(tmp_path):
    text = """g (float[3,1] x, float[2,1] tiny) => (float[] rounded, float[] scaled) {
        m = MatMul(x, one)  shifted = Add(m, quarter)
        up = Add(shifted, magic)  rounded = Add(up, back)
        p = MatMul(tiny, huge)  scaled = Mul(p, large) }"""
    numbers = {
        "one": 1,
        "quarter": 0.25,
        "magic": 3 << 22,
        "back": -3 << 22,
        "huge": 1e30,
        "large": 1e10,
    }
    model = model_from(text, **{name: np.float32([[number]]) for name, number in numbers.items()})
    inputs = {"x": np.float32([[0.3], [1.7], [2.2]]), "tiny": np.float32([[0], [1e-30]])}
    wanted = [np.float32([[1], [2], [2]]), np.float32([[0], [1e10]])]
    assert_outputs(model, run(model, tmp_path, inputs, "--flag=-O0"), wanted)


def test_operands_keep_their_precision_and_sign(tmp_path):
    text = """g (float[2] a, int64[2] b, float16[2] h, float[n] e) => (
          float[] power, float16[] leaky, float[] negated, float[] joined) {
        power = Pow(a, b)
        leaky = LeakyRelu<alpha=1e-8>(h)
        s = Shape(e)  size = Cast<to=1>(s)
        minus = Neg(size)  negated = Reciprocal(minus)
        both = Concat<axis=0>(minus_zero, size)  joined = Reciprocal(both) }"""
    model = model_from(text, minus_zero=np.float32([-0.0]))
    inputs = {
        "a": np.float32([-1, -1]),
        "b": np.int64([2**24 + 1, 2]),
        "h": np.float16([-60000, -np.inf]),
        "e": noise(0),
    }
    wanted = [
        np.float32([-1, 1]),
        np.float16([-6e-4, -np.inf]),
        np.float32([-np.inf]),
        np.float32([-np.inf, np.inf]),
    ]
    assert_outputs(model, run(model, tmp_path, inputs, "--max=n=4", "--flag=-O0"), wanted)


def test_sums_and_factors_keep_their_range(tmp_path):
    text = """g (float16[9000,2] x, int64[9000] t, int64[1,1] big, float[1,2,3] theta) => (
          float16[] loss, int64[] doubled, float[] grid) {
        loss = NegativeLogLikelihoodLoss<ignore_index=-100>(x, t)
        doubled = Gemm<alpha=2.0>(big, one)
        grid = AffineGrid<align_corners=1>(theta, size) }"""
    model = model_from(text, opset=20, one=[[1]], size=[1, 1, 1, 2])
    inputs = {
        "x": np.full((9000, 2), -10, np.float16),
        "t": np.zeros(9000, np.int64),
        "big": np.int64([[2**55 + 1]]),
        "theta": np.eye(2, 3, dtype=np.float32)[None],
    }
    wanted = [np.float16(10), np.int64([[2**56 + 2]]), np.float32([[[[-1, 0], [1, 0]]]])]
    assert_outputs(model, run(model, tmp_path, inputs, "--flag=-O0"), wanted)


def test_a_maximum_of_no_bytes_is_the_lowest(tmp_path):
    text = """g (int8[2,n] x, int8[1,1,1] p) => (int8[] y, int8[] q) {
        a = DequantizeLinear(x, s, z)  c = ReduceMax(a, second)  y = QuantizeLinear(c, t, z)
        b = DequantizeLinear(p, s, z)
        d = MaxPool<kernel_shape=[2], dilations=[2], pads=[1,1]>(b)
        q = QuantizeLinear(d, t, z) }"""
    model = model_from(text, s=np.float32(0.1), t=np.float32(0.23), z=np.int8(3), second=[1])
    inputs = {"x": np.zeros((2, 0), np.int8), "p": np.int8([[[5]]])}
    wanted = [np.int8([[-128], [-128]]), np.int8([[[-128]]])]
    assert_outputs(model, run(model, tmp_path, inputs, "--max=n=4", "--flag=-O0"), wanted)
