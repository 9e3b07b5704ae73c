"""etch.compile, in process and on an emulated core."""

import os
import re
import sys

import etch
import ml_dtypes
import numpy as np
import onnx
import pytest
from support import CORTEX_M, ETCH, assert_same, model_from, noise, saved

os.environ["ETCH_COMMAND"] = str(ETCH)
# A running total of the rows that `picks` chooses, and those rows.
TOTALS = """g (float[n, 3] x, int64[2] picks, float[3] total)
    => (float[3] next, float[3] sum, float[n, 3] y) {
    picked = Gather(x, picks)
    step = ReduceSum<keepdims = 0>(picked, axes)
    next = Add(total, step)
    sum = Identity(next)
    y = Neg(x)
}"""
OPTIONS = {"max": {"n": 20000}, "state": {"total": "next"}, "flag": ["-O0"]}
PICKS = np.array([0, 1])


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    folder = tmp_path_factory.mktemp("a, 'b' $c")
    return saved(model_from(TOTALS, axes=np.array([0])), folder, "-totals.onnx")


@pytest.fixture(scope="module", params=["host", pytest.param("cortex-m4", marks=CORTEX_M)])
def built(request, path):
    with etch.compile(path, target=request.param, **OPTIONS) as model:
        yield model


@pytest.fixture
def model(built):
    built.reset()
    return built


def test_the_state_lasts_from_call_to_call_until_a_reset(model):
    # The last is larger than a pipe's buffer.
    samples = [{"x": noise(rows, 3), "picks": PICKS} for rows in (2, 5, 20000)]
    total = np.zeros(3, np.float32)
    for sample, (got, negated) in zip(samples, model.run_all(samples), strict=True):
        total = total + sample["x"][:2].sum(0)
        assert_same(got, total)
        assert_same(negated, -sample["x"])
    model.reset()
    assert_same(model.run(samples[0])[0], samples[0]["x"].sum(0))


def test_arrays_may_have_any_layout(model):
    x = noise(3, 8).T[::2]
    assert_same(model.run({"picks": PICKS, "x": x})[1], -x)


def test_a_failed_call_names_its_cause_and_the_next_one_works(model):
    x = noise(2, 3)
    with pytest.raises(etch.Error, match="an index is out of range"):
        model.run({"x": x, "picks": np.array([0, 7])})
    assert_same(model.run({"x": x, "picks": PICKS})[0], x.sum(0))


@pytest.mark.parametrize(
    "change, error, words",
    [
        (
            {"x": np.zeros((2, 3))},
            ValueError,
            "'x' is float32[n <= 20000, 3], but its array is float64",
        ),
        ({"x": noise(2, 4)}, ValueError, "'x' is float32[n <= 20000, 3]"),
        ({"x": noise(20001, 3)}, ValueError, "its array is float32[20001, 3]"),
        ({"picks": PICKS[:1]}, ValueError, "'picks' is int64[2]"),
        ({"picks": [0, 1]}, TypeError, "'picks' takes a NumPy array, not list"),
        ({"picks": None}, ValueError, "no array is given for the input 'picks'"),
        ({"total": noise(3)}, ValueError, "no input 'total'; its inputs are ['x', 'picks']"),
    ],
)
def test_a_wrong_array_is_named(model, change, error, words):
    feed = {"x": noise(2, 3), "picks": PICKS} | change
    with pytest.raises(error, match=re.escape(words)):
        model.run({name: array for name, array in feed.items() if array is not None})


def test_two_models_from_one_file_have_a_state_each(path):
    first, second = etch.compile(path, **OPTIONS), etch.compile(path, **OPTIONS)
    feed = {"x": np.ones((2, 3), np.float32), "picks": PICKS}
    first.run(feed)
    assert (first.run(feed)[0][0], second.run(feed)[0][0]) == (4, 2)
    first.close()
    with pytest.raises(ValueError, match="closed"):
        first.run(feed)
    assert second.run(feed)[0][0] == 4


def test_inspect_bench_and_save_take_the_same_options(model, tmp_path):
    report = model.inspect()
    assert [each["name"] for each in report["inputs"]] == ["x", "picks"]
    assert "<svg" in report.page and "&lt;svg" in report._repr_html_()
    figures = model.bench({"x": noise(2, 3), "picks": PICKS})
    assert figures["ram_bytes"] == report["ram_bytes"]
    model.save(tmp_path / "out", name="totals")
    assert "totals_state" in (tmp_path / "out/totals.h").read_text()


def test_an_array_can_be_a_constant(path):
    model = etch.compile(path, const={"picks": np.array([1, 1])}, **OPTIONS)
    assert_same(model.run({"x": (x := noise(2, 3))})[0], 2 * x[1])


def test_refusals_carry_the_commands_message(path):
    with pytest.raises(etch.Error, match=r"^the model needs [\d,]+ bytes of RAM"):
        etch.compile(path, max_ram="1K", **OPTIONS)
    with pytest.raises(etch.Error, match="--target: z80 not in"):
        etch.compile(path, target="z80")
    with pytest.raises(TypeError, match="no option 'targte'; there are .* target,"):
        etch.compile(path, targte="host")


def test_later_calls_are_about_the_model_that_was_built(tmp_path, monkeypatch):
    def write(seed):
        text = "g (float[1,300] x, float[3] b) => (float[] y) { t = MatMul(x, w) y = Add(t, b) }"
        (tmp_path / "net.data").unlink(missing_ok=True)
        layers = model_from(text.replace("Add", ["Add", "Sub"][seed]), w=noise(300, 3, seed=seed))
        onnx.save(layers, "net.onnx", save_as_external_data=True, location="net.data")
        np.save("b.npy", noise(3, seed=seed))

    def generated(folder):
        model.save(folder)
        return {path.name: path.read_text() for path in (tmp_path / folder).glob("net*pp")}

    monkeypatch.chdir(tmp_path)
    write(0)
    model = etch.compile("net.onnx", const={"b": "b.npy"}, flag=["-O0"])
    before, layers = generated("before"), model.inspect()["layers"]
    write(1)
    assert len(before) == 3 and generated("after") == before
    for file in ("net.onnx", "net.data", "b.npy"):
        (tmp_path / file).unlink()
    assert model.inspect()["layers"] == layers


def test_a_file_that_changes_during_the_build_is_an_error(tmp_path):
    file = saved(model_from("g (float[2] x) => (float[] y) { y = Neg(x) }"), tmp_path)
    compiler = tmp_path / "compiler"
    compiler.write_text(f'#!/bin/sh\ntouch "{file}"\nexec g++ "$@"\n')
    compiler.chmod(0o755)
    with pytest.raises(etch.Error, match="model.onnx changed while the model was being built"):
        etch.compile(file, compiler=compiler, language="c", flag=["-O0"])


def test_types_that_numpy_lacks_are_those_of_ml_dtypes(tmp_path, monkeypatch):
    codes = [onnx.TensorProto.BFLOAT16, *range(onnx.TensorProto.FLOAT8E4M3FN, 27)]
    types = [onnx.helper.tensor_dtype_to_np_dtype(code) for code in codes]
    feed = {}
    for at, dtype in enumerate(types):
        is_integer = "int" in dtype.name
        values = [ml_dtypes.iinfo(dtype).min, 1] if is_integer else [0.5, 4]
        feed[f"x{at}"] = np.array(values).astype(dtype)
    names = [onnx.TensorProto.DataType.Name(code).lower() for code in codes]
    ports = (f"{name}[2] x{at}" for at, name in enumerate(names))
    nodes = (
        f"f{at} = Cast<to=1>(x{at}) y{at} = Cast<to={code}>(f{at})" for at, code in enumerate(codes)
    )
    outputs = (f"float[2] f{at}, {name}[2] y{at}" for at, name in enumerate(names))
    text = f"g ({', '.join(ports)}) => ({', '.join(outputs)}) {{ {' '.join(nodes)} }}"
    file = saved(model_from(text, opset=25), tmp_path)

    pinned = dict([feed.popitem()])
    model = etch.compile(file, const=pinned, target="portable", flag=["-O0"])
    results = model.run(feed)
    for array, real, same in zip(
        (feed | pinned).values(), results[::2], results[1::2], strict=True
    ):
        assert_same(real, array.astype(np.float32))
        assert (same.dtype, same.tolist()) == (array.dtype, array.tolist())

    monkeypatch.setitem(sys.modules, "ml_dtypes", None)
    with pytest.raises(etch.Error, match="bfloat16 needs ml_dtypes: pip install ml_dtypes"):
        etch.compile(file, const=pinned, target="portable", flag=["-O0"])
