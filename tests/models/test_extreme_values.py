"""An infinity, a NaN or a huge input affects only the outputs that depend on it."""

import numpy as np
import pytest
from support import inspect, model_from, noise, run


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
        under = [slice(at * dilation, at * dilation + size) for at, size in zip(tap, x.shape[2:], strict=True)]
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
    assert {layer["operation"] for layer in inspect(model, tmp_path)["layers"]} == {"winograd"}

    x, v, w, u = inputs["x"], inputs["v"], weights["w"], weights["u"]
    results = run(model, tmp_path, inputs, *options)
    for got, (image, filters, dilation) in zip(results, [(x, w, 1), (x, w, 2), (v, u, 1)], strict=True):
        typical = np.full_like(filters, np.abs(filters).mean())
        scale = convolved(np.abs(image), typical, dilation)
        assert_right_everywhere(got, convolved(image, filters, dilation), scale)


def test_winograd_leaves_infinite_weights_alone(tmp_path):
    w = noise(32, 32, 3, 3)
    model = "g (float[1,32,20,20] x) => (float[] y) { y = Conv(x, w) }"
    assert inspect(model_from(model, w=w), tmp_path)["layers"][0]["operation"] == "winograd"
    w[0, 0, 1, 1] = np.inf
    assert inspect(model_from(model, w=w), tmp_path)["layers"][0]["operation"] == "conv"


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
