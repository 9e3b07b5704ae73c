"""Norms, choices and weights of other widths, which need no floats between integer tensors."""

import ml_dtypes
import numpy as np
import pytest
from quantised_models import Model, steps_between, through_float
from support import CORTEX_M, HEXAGON, inspect, run

i4, u4, i8, u8, i16, u16 = ml_dtypes.int4, ml_dtypes.uint4, np.int8, np.uint8, np.int16, np.uint16


def weights(m, shape, dtype, axis=0, density=1.0, zero=0):
    limits = ml_dtypes.iinfo(dtype)
    values = m.random.integers(limits.min, limits.max + 1, shape)
    values.flat[:2] = limits.min, limits.max
    values = np.where(m.random.random(shape) < density, values, zero).astype(dtype)
    size = np.sqrt(density * values.size / shape[axis]) * (limits.max - limits.min) / 2
    scales = m.random.uniform(0.5, 1, shape[axis]) / size
    return m.weights(values, scales, axis, np.full(shape[axis], zero, dtype))


def products(m):
    image = m.real(m.input(m.bytes((1, 14, 5, 6)), (0.03, i8(-9))))
    row = m.real(m.input(m.bytes((1, 601)), (0.03, i8(4))))
    fine = m.real(m.input(m.bytes((1, 4, 5, 6), i16), (1.2e-4, i16(-700))))
    long = m.real(
        m.input(i16([[32767] * 601, [-32768] * 601, [9, -7] * 300 + [1]]), (2e-5, i16(5)))
    )

    def conv(x, filters, scale=0.04, zero=i8(3), **options):  # noqa: B008
        return m.quantise(m.node("Conv", x, filters, pads=[1, 1, 1, 1], **options), scale, zero)

    def dense(x, matrix, scale=0.04, zero=i8(3)):  # noqa: B008
        return m.quantise(m.node("MatMul", x, matrix), scale, zero)

    wide = {"scale": 1.7e-4, "zero": i16(11)}
    return {
        "int4 Conv": conv(image, weights(m, (70, 14, 3, 3), i4)),
        "uint4 groups": conv(image, weights(m, (6, 7, 3, 1), u4, zero=6), group=2),
        "int4 depthwise": conv(image, weights(m, (14, 1, 3, 3), i4), group=14),
        "int4 dense": dense(row, weights(m, (601, 21), i4, 1)),
        "pruned Conv": conv(image, weights(m, (11, 14, 3, 3), i8, density=0.02)),
        "pruned dense": dense(row, weights(m, (601, 21), i8, 1, density=0.005)),
        "int16 Conv": conv(fine, weights(m, (6, 2, 3, 3), i16), group=2, **wide),
        "int16 depthwise": conv(fine, weights(m, (4, 1, 3, 3), i16), group=4, **wide),
        "uint16 dense": dense(long, weights(m, (601, 9), u16, 1, zero=32768), **wide),
        "int16 weights on bytes": dense(row, weights(m, (601, 21), i16, 1)),
        "from 16 bits to 8": conv(fine, weights(m, (5, 4, 3, 3), i8)),
    }


def norms(m):
    x = m.real(m.input(m.bytes((2, 6, 5, 7)), (0.031, i8(-37))))
    fine = m.real(m.input(m.bytes((3, 4, 9), i16), (1.2e-4, i16(-7000))))
    gains, offsets = np.float32(m.random.uniform(-1.5, 1.5, (2, 9)))

    def q(real, scale=0.033, zero=i8(11)):  # noqa: B008
        return m.quantise(real, scale, zero)

    def rms(values):
        power = m.node("ReduceMean", m.node("Pow", values, 2.0), np.int64([-1]))
        return m.node("Sqrt", m.node("Add", power, 1e-5))

    grouped = m.node("Reshape", x, np.int64([0, 2, -1]))
    normal = m.node("InstanceNormalization", grouped, np.float32([1, 1]), np.float32([0, 0]))
    normal = m.node("Mul", m.node("Reshape", normal, np.int64([2, 6, 5, 7])), gains[:6, None, None])
    mean = m.real(q(m.node("ReduceMean", x, np.int64([-1])), 0.02))
    centred = m.node("Sub", x, mean)
    # A mean whose scale is far finer than its input's, as TensorFlow Lite has for a mean of 0.
    nearly_even = m.input(i8([[3, -3, 0, 0], [3, -3, 1, 0], [3, -3, -1, 0]]), (0.25, i8(0)))
    return {
        "GroupNormalization": q(
            m.node("GroupNormalization", x, gains[:6], offsets[:6], num_groups=3)
        ),
        "InstanceNormalization": q(m.node("InstanceNormalization", x, gains[:6], offsets[:6])),
        "GroupNorm as exported": q(m.node("Relu", m.node("Add", normal, offsets[:6, None, None]))),
        "RMS": q(m.node("Mul", m.node("Div", x, rms(x)), gains[:7])),
        "int16 RMS": q(m.node("Mul", fine, m.node("Reciprocal", rms(fine))), 1e-4, i16(0)),
        "difference": q(centred),
        "squared difference": q(m.node("Mul", centred, centred), 0.05, i8(-128)),
        "mean of 0": q(m.node("ReduceMean", m.real(nearly_even), np.int64([-1])), 2.0**-27),
    }


def choices(m):
    scores = m.real(m.input(m.bytes((1, 5, 60), u8), (0.004, u8(3))))
    best = m.node("ReduceMax", scores, np.int64([1]))
    values, places = m.node("TopK", best, np.int64([7]), results=2)
    each_class = m.node("Expand", places, np.int64([1, 5, 7]))
    return {
        "TopK": m.quantise(values, 0.004, u8(3)),
        "places": places,
        "ArgMin": m.node("ArgMin", scores, axis=1),
        "GatherElements": m.quantise(
            m.node("GatherElements", scores, each_class, axis=2), 0.01, i8(0)
        ),
    }


def all_layers():
    m = Model(5)
    cases = products(m) | norms(m) | choices(m)
    m.outputs = [*cases.values()]
    return m, cases


@pytest.fixture(scope="module")
def portable_results(tmp_path_factory):
    m, _ = all_layers()
    folder = tmp_path_factory.mktemp("portable")
    return run(m.proto(), folder, m.feed, "--target=portable", "--flag=-O0")


def test_they_follow_onnx_with_no_floats(portable_results, tmp_path):
    m, cases = all_layers()
    for name, got, wanted in zip(cases, portable_results, m.expected(), strict=True):
        steps = steps_between(got, wanted)
        assert np.unique(wanted).size > 2, f"{name} tests nothing"
        assert np.abs(steps).max() <= (wanted.dtype != np.int64), name
        assert np.count_nonzero(steps) <= 1 + steps.size * 0.03, name
    report = inspect(m.proto(), tmp_path, "--target=cortex-m0")
    assert through_float(report) == []
    assert [each["operation"] for each in report["layers"] if "float" in each["result"]] == []


@pytest.mark.parametrize(
    "options",
    [
        ["--target=host", "--flag=-O1"],
        ["--target=portable", "--language=c"],
        pytest.param(["--target=cortex-m4"], marks=CORTEX_M),
        pytest.param(["--target=cortex-m55"], marks=CORTEX_M),
        pytest.param(["--target=hexagon"], marks=HEXAGON),
    ],
    ids=["host", "c", "cortex-m4", "cortex-m55", "hexagon"],
)
def test_every_target_gives_the_same_bits(options, portable_results, tmp_path):
    m, cases = all_layers()
    results = run(m.proto(), tmp_path, m.feed, *options)
    for name, got, wanted in zip(cases, results, portable_results, strict=True):
        np.testing.assert_array_equal(got, wanted, name, strict=True)


@pytest.mark.parametrize(
    ("dtype", "density", "share"), [(i4, 1, 0.5), (i8, 0.1, 0.2), (i8, 0.5, 1), (i16, 1, 2)]
)
def test_weights_take_only_the_room_that_they_need(dtype, density, share, tmp_path):
    m = Model()
    x = m.real(m.input(m.bytes((1, 512)), (0.03, i8(4))))
    matrix = weights(m, (512, 64), dtype, 1, density)
    m.outputs = [m.quantise(m.node("MatMul", x, matrix), 0.04, i8(3))]
    taken = inspect(m.proto(), tmp_path, "--target=cortex-m4")["weight_bytes"]
    assert 0.95 * share < taken / (512 * 64) < share + 0.07


def test_a_group_whose_squares_pass_32_bits(tmp_path):
    m = Model()
    values = m.random.choice(i8([-128, -128, -128, 127, 0]), (1, 1, 200_000))
    terms = np.float32([1]), np.float32([0])
    real = m.node("InstanceNormalization", m.real(m.input(values, (0.03, i8(0)))), *terms)
    m.outputs = [m.quantise(real, 0.02, i8(0))]
    assert through_float(inspect(m.proto(), tmp_path)) == []
    [got] = run(m.proto(), tmp_path, m.feed, "--target=portable", "--flag=-O0")
    assert np.abs(steps_between(got, m.expected()[0])).max() <= 1


def test_suppression_compares_the_stored_scores(tmp_path):
    """Each floor is a score, or the float just below one."""
    m = Model()
    stored = m.random.permutation(np.arange(-120, 120, 2)).reshape(1, 40, 3).astype(i8)
    scores = m.node("Transpose", m.real(m.input(stored, (0.0037, i8(-125)))), perm=[0, 2, 1])
    boxes = m.input(np.float32(m.random.uniform(0, 9, (1, 40, 4))))
    score = np.float32([185]) * np.float32(0.0037)
    for floor in (score, np.nextafter(score, np.float32(0)), m.input(score)):
        terms = np.int64([40]), np.float32([0.9]), floor
        m.outputs.append(m.node("NonMaxSuppression", boxes, scores, *terms))
    wanted = m.expected()
    assert len(wanted[1]) == len(wanted[0]) + 1
    results = run(m.proto(), tmp_path, m.feed, "--target=portable", "--flag=-O0")
    for got, expected in zip(results, wanted, strict=True):
        np.testing.assert_array_equal(got, expected)
    layers = inspect(m.proto(), tmp_path)["layers"]
    assert not [each for each in layers if each["result"].startswith("float[1, 3, 40")]
