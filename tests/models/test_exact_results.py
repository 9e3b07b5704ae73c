"""Models whose right answer a shortcut in the importer or a kernel would change."""

import itertools
import math
from fractions import Fraction

import numpy as np
import pytest
from support import check, inspect, model_from, noise, refusal, run

QUICK = ["--target=portable", "--flag=-O0"]


def operations(model, folder):
    return " ".join(layer["operation"] for layer in inspect(model, folder)["layers"])


@pytest.mark.parametrize(("trips", "wanted"), [("ten", 8), ("two", 4), ('""', 8)])
def test_a_loop_with_no_condition_input_stops_at_its_bodys(trips, wanted, tmp_path):
    text = f"""g (float x) => (y) {{ y = Loop({trips}, "", x) <body = b (int64 i, bool c, float v)
        => (bool on, float twice) {{ twice = Add(v, v)  on = Less(twice, five) }}> }}"""
    model = model_from(text, ten=np.int64(10), two=np.int64(2), five=np.float32(5))
    assert run(model, tmp_path, {"x": np.float32(1)}, *QUICK) == [wanted]


@pytest.mark.parametrize(
    ("scale", "ending", "is_winograd"),
    [
        (None, "y = Relu(c)", True),
        (1, "y = Relu(c)", False),
        (0.25, "y = Relu(c)", False),
        (None, "r = Relu(c)  t = Transpose(r)  y = Floor(t)", False),
        (None, "y = Cast<to = 6>(c)", False),
        (None, "y = Equal(c, x)", False),
        (None, "m = MatMul(c, trained)  y = Round(m)", True),
    ],
)
def test_winograd_is_not_used_where_its_errors_would_show(scale, ending, is_winograd, tmp_path):
    w = noise(32, 32, 3, 3)
    text = f"g (float[1, 32, 24, 24] x) => (y) {{ c = Conv<pads = [1, 1, 1, 1]>(x, w)  {ending} }}"
    model = model_from(text, w=w if scale is None else np.round(w) * scale, trained=noise(24, 2))
    assert ("winograd" in operations(model, tmp_path)) == is_winograd


def test_the_angle_of_a_zero_vector_is_zero(tmp_path):
    model = model_from("g (float[4] y, float[4] x) => (a) { q = Div(y, x)  a = Atan(q) }")
    inputs = {"y": np.float32([0, 1, 0, np.nan]), "x": np.float32([0, 0, 2, 0])}
    (angles,) = run(model, tmp_path, inputs, *QUICK)
    np.testing.assert_allclose(angles, [0, np.pi / 2, 0, np.nan], rtol=1e-6)


@pytest.mark.parametrize("options", [[], ["--target=portable"]])
def test_long_sums_do_not_drift_in_any_layout(options, tmp_path):
    length = 3 << 20
    text = f"""g (float[{length}, 3] x) => (down, all, shares) {{
        down = ReduceMean(x, first)  all = ReduceMean(x)
        s = Softmax<axis = 0>(x)  shares = ReduceMax(s, first) }}"""
    x = np.full((length, 3), 0.9, np.float32)
    x[0] = 1
    down, everything, shares = run(model_from(text, first=[0]), tmp_path, {"x": x}, *options)
    np.testing.assert_allclose([*down[0], everything.item()], 0.9, rtol=3e-5)
    np.testing.assert_allclose(shares, np.exp(0.1) / length, rtol=3e-5)


def test_a_factor_is_not_folded_into_weights_that_would_underflow(tmp_path):
    text = "g (float[1, 4] x) => (float[1, 3] y) { m = MatMul(x, w)  y = Mul(m, k) }"
    model = model_from(text, w=noise(4, 3) * np.float32(1e-25), k=np.float32(1e-22))
    check(model, tmp_path, {"x": noise(1, 4) * np.float32(1e30)}, *QUICK)


def test_a_pruned_filter_rounds_its_half_to_even(tmp_path):
    text = """g (int8[1, 1, 1, 1] x) => (y) { y = QLinearConv(x, one, zero, w, one, zero, two, zero,
        bias) }"""
    constants = {"one": np.float32(1), "two": np.float32(2), "zero": np.int8(0)}
    model = model_from(
        text, w=np.zeros((4, 1, 1, 1), np.int8), bias=np.int32([1, 3, 5, -5]), **constants
    )
    (y,) = run(model, tmp_path, {"x": np.ones((1, 1, 1, 1), np.int8)}, *QUICK)
    assert y.ravel().tolist() == [0, 2, 2, -2]


def test_symmetric_nearest_resize_lands_on_its_ties_when_it_keeps_the_aspect_ratio(tmp_path):
    """ONNX Runtime works in float and misses these, so fractions give the answers."""
    half = Fraction(1, 2)
    roundings = {
        "floor": math.floor,
        "ceil": math.ceil,
        "round_prefer_floor": lambda position: math.ceil(position - half),
        "round_prefer_ceil": lambda position: math.floor(position + half),
    }
    shapes = [((8, 7), (2, 10), min), ((9, 5), (3, 3), min), ((7, 12), (12, 12), max)]
    nodes, inputs, sizes, wanted = [], {}, {}, []
    for at, ((shape, size, pick), mode) in enumerate(itertools.product(shapes, roundings)):
        x = inputs[f"x{at}"] = np.arange(math.prod(shape), dtype=np.float32).reshape(shape)
        sizes[f"s{at}"] = np.int64(size)
        nodes.append(f"""y{at} = Resize<coordinate_transformation_mode = "half_pixel_symmetric",
            keep_aspect_ratio_policy = "{"not_larger" if pick is min else "not_smaller"}",
            nearest_mode = "{mode}">(x{at}, "", "", s{at})""")
        scale = pick(map(Fraction, size, shape))
        for axis, length in enumerate(shape):
            count = math.floor(length * scale + half)
            positions = (
                (k - (count - 1) * half) / scale + (length - 1) * half for k in range(count)
            )
            x = x.take([*map(roundings[mode], positions)], axis, mode="clip")
        wanted.append(x.tolist())
    declared = ", ".join(f"float{list(x.shape)} {name}" for name, x in inputs.items())
    outputs = ", ".join(f"y{at}" for at in range(len(nodes)))
    model = model_from(f"g ({declared}) => ({outputs}) {{ {' '.join(nodes)} }}", opset=19, **sizes)
    assert [got.tolist() for got in run(model, tmp_path, inputs, *QUICK)] == wanted


def test_symmetric_nearest_resize_lands_on_its_ties(tmp_path):
    sizes = [(10, 0.6), (6, 0.6), (12, 0.3), (9, 1.2)]
    resizes = "".join(
        f"""y{index} = Resize<coordinate_transformation_mode = "half_pixel_symmetric",
            nearest_mode = "round_prefer_ceil">(x{index}, "", s{index})\n"""
        for index in range(len(sizes))
    )
    inputs = {f"x{index}": np.arange(n, dtype=np.float32) for index, (n, _) in enumerate(sizes)}
    declared = ", ".join(f"float[{len(value)}] {name}" for name, value in inputs.items())
    scales = {f"s{index}": np.float32([scale]) for index, (_, scale) in enumerate(sizes)}
    model = model_from(f"g ({declared}) => (y0, y1, y2, y3) {{ {resizes} }}", opset=19, **scales)
    for (length, scale), got in zip(sizes, run(model, tmp_path, inputs, *QUICK), strict=True):
        offsets = (np.arange(len(got)) - (len(got) - 1) / 2) / scale
        wanted = np.floor(np.round(offsets + (length - 1) / 2, 6) + 0.5)
        assert got.tolist() == wanted.tolist()


@pytest.mark.parametrize("op", ["Div", "Mod"])
@pytest.mark.parametrize("dividend", ["x", "six"])
def test_an_integer_division_by_a_constant_zero_is_refused(op, dividend, tmp_path):
    text = f"g (int64[2] x) => (y) {{ [halve] y = {op}({dividend}, d) }}"
    said = refusal(model_from(text, six=[6], d=[2, 0]), tmp_path)
    assert '"halve"' in said and "division by 0" in said


def test_what_only_resembles_a_rewrites_pattern_keeps_its_meaning(tmp_path):
    model = model_from(
        """g (float[1,3,6,5] x) => (float[] scaled, float[] gated, float[] shifted, float[] means) {
        sums = Conv(x, w, bias)  scaled = Mul(sums, factors)
        gate = HardSigmoid<alpha=0.16666667, beta=0.25>(x)  gated = Mul(x, gate)
        m = ReduceMean(x, last)  d = Sub(x, m)  s = Mul(d, d)  v = ReduceMean(s, last)
        e = Add(v, least)  r = Sqrt(e)  normal = Div(d, r)
        once = Add(normal, offsets)  shifted = Mul(once, offsets)
        means = AveragePool<kernel_shape=[3,2], pads=[2,1,1,0], count_include_pad=1>(x) }""",
        w=noise(4, 3, 2, 2),
        bias=noise(4),
        factors=noise(4, 1, 1),
        last=[3],
        least=np.float32(1e-3),
        offsets=noise(5),
    )
    check(model, tmp_path, {"x": noise(1, 3, 6, 5)}, "--target=portable", "--flag=-O0")
