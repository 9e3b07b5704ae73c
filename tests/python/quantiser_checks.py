"""What test_quantise.py runs beside ONNX Runtime: quantiser_checks.py FUNCTION, in any folder."""

import contextlib
import io
import re
import resource
import shutil
import signal
import sys
import tracemalloc
import warnings
from pathlib import Path
from unittest import mock

import architectures
import etch
import numpy as np
import onnx
import onnxruntime
from architectures import (
    ATTENTION,
    DETECTOR,
    GRU,
    INVERTED_RESIDUAL,
    LOG_POWER,
    LSTM,
    PERCEPTRON,
    TEMPORAL,
)
from onnx import TensorProto, numpy_helper
from onnxruntime.quantization import quant_pre_process, quantize_static

ROOT = Path(__file__).parents[2]


def prepared(model, count=48):
    """Saves it as float.onnx, and gives samples."""
    onnx.save(model, "float.onnx")
    random = np.random.default_rng(1)
    shapes = {
        e.name: [d.dim_value for d in e.type.tensor_type.shape.dim] for e in model.graph.input
    }
    return [
        {name: random.uniform(-1, 1, shape).astype("f4") for name, shape in shapes.items()}
        for _ in range(count)
    ]


def first_outputs(path, samples):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    session = onnxruntime.InferenceSession(path, options)
    return np.array([session.run(None, each)[0] for each in samples], np.float64)


def snr(path, samples):
    wanted = first_outputs("float.onnx", samples)
    return 10 * np.log10((wanted**2).sum() / ((first_outputs(path, samples) - wanted) ** 2).sum())


def quantised(samples, **keywords):
    """The report and the model, which has to be standard and to load with every optimisation."""
    report = etch.quantise("float.onnx", "out.onnx", iter(samples), **keywords)
    model = onnx.load("out.onnx")
    onnx.checker.check_model(model, full_check=True)
    assert {node.domain for node in model.graph.node} == {""}
    onnxruntime.InferenceSession("out.onnx")
    return report, model


def stored_bytes(model):
    return sum(len(each.raw_data) for each in model.graph.initializer)


def types_of(model):
    """Of the stored matrices, and of what QuantizeLinear makes."""
    stored = {each.name: each for each in model.graph.initializer}
    made = {stored[n.input[2]].data_type for n in model.graph.node if n.op_type == "QuantizeLinear"}
    return {each.data_type for each in stored.values() if len(each.dims) > 1}, made


def more_accurate_than_quantize_static():
    class Reader:
        def get_next(self):
            return next(feeds, None)

    digits = onnx.load(ROOT / "examples/digits/digits.onnx")
    gains = []
    for model in (digits, INVERTED_RESIDUAL, TEMPORAL, ATTENTION, PERCEPTRON):
        both = prepared(model, 400)
        samples, unseen = both[:200], both[200:]
        feeds = iter(samples)
        onnx.save(onnx.version_converter.convert_version(model, 18), "newer.onnx")
        quant_pre_process("newer.onnx", "folded.onnx", skip_symbolic_shape=True)
        quantize_static("folded.onnx", "theirs.onnx", Reader(), per_channel=True)
        report, _ = quantised(samples)
        ours, theirs = snr("out.onnx", unseen), snr("theirs.onnx", unseen)
        print(f"{ours:.2f} dB, and quantize_static has {theirs:.2f}")
        gains.append(ours - theirs)
        assert abs(next(iter(report.snr.values())) - snr("out.onnx", samples)) < 0.01
    assert min(gains) > -0.5 and np.mean(gains) > 1


def every_layer_runs_in_integers():
    for model in (PERCEPTRON, INVERTED_RESIDUAL, TEMPORAL):
        samples = prepared(model)
        report, _ = quantised(samples, integer_inputs=True, integer_outputs=True)
        built = etch.compile("out.onnx", target="portable", flag="-O0")
        assert not any(layer["through_float"] for layer in built.inspect()["layers"])
        (x,), (y,) = built.inputs, built.outputs
        assert x.dtype == y.dtype == np.int8
        stored = (np.rint(each["x"] / x.scale) + x.zero_point for each in samples)
        got = np.array([built.run({"x": each.clip(-128, 127).astype("i1")})[0] for each in stored])
        wanted = first_outputs("float.onnx", samples)
        noise = (y.scale * (got.astype(float) - y.zero_point) - wanted) ** 2
        assert abs(10 * np.log10((wanted**2).sum() / noise.sum()) - report.snr["y"]) < 0.5


def keywords_choose_the_types():
    samples = prepared(INVERTED_RESIDUAL)
    found = {}
    for activations, weights, types in [
        ("int8", "int8", ({TensorProto.INT8}, {TensorProto.INT8})),
        ("int16", "int8", ({TensorProto.INT8}, {TensorProto.INT16})),
        ("int8", "int4", ({TensorProto.INT4}, {TensorProto.INT8})),
        ("float", "int8", ({TensorProto.INT8}, set())),
    ]:
        report, model = quantised(samples, activations=activations, weights=weights)
        assert types_of(model) == types
        assert [layer.weights for layer in report.layers if layer.weights] == [weights] * 3
        found[activations, weights] = report.snr["y"]
    assert 15 < found["int8", "int4"] < found["int8", "int8"] < found["int16", "int8"]
    assert abs(found["int16", "int8"] - found["float", "int8"]) < 0.1
    for method in ("minmax", "percentile", "entropy"):
        assert quantised(samples, calibration=method)[0].snr["y"] > 25


def recurrent_weights_and_states():
    for model, state in ((GRU, {"h": "h_next"}), (LSTM, {"h": "h_next", "c": "c_next"})):
        samples = [{"x": each["x"]} for each in prepared(model)]
        report, result = quantised(samples, state=state, integer_states=True)
        print(f"{stored_bytes(result) / stored_bytes(model):.0%} of the float constants")
        assert stored_bytes(result) < 0.4 * stored_bytes(model)
        assert min(report.snr.values()) > 30
        ports = {e.name: e.type.tensor_type.elem_type for e in result.graph.input}
        assert ports == {"x": TensorProto.FLOAT} | dict.fromkeys(state, TensorProto.INT8)
        (read,) = (node for node in result.graph.node if "h" in node.input)
        (written,) = (node for node in result.graph.node if "h_next" in node.output)
        assert read.input[1:] == written.input[1:], "a state keeps its scale"


def with_outlier(size):
    """One large value makes the first layer's result coarse, and the second layer ignores it."""
    random = np.random.default_rng(2)
    first, second, third = (random.standard_normal((16, 16)).astype("f4") / 4 for _ in "123")
    second[0] = 0
    return architectures.model(
        "(float[1, 16] x) => (float[1, 16] y)",
        """a = Gemm<transB = 1>(x, first, shift) column = Reshape(a, tall)
           b = Gemm<transA = 1>(column, second) c = Tanh(b) y = Gemm<transB = 1>(c, third)""",
        first=first, shift=np.eye(16, dtype="f4")[0] * size, second=second, third=third,
        tall=[16, 1],
    )  # fmt: skip


def results_of(report):
    return {layer.name: layer.activations for layer in report.layers if layer.runs}


def runs_of(report):
    return {layer.name: layer.runs for layer in report.layers if layer.runs}


def a_least_ratio_widens_only_the_worst():
    samples = prepared(with_outlier(20))
    assert 20 < quantised(samples)[0].snr["y"] < 30
    report, _ = quantised(samples, least_snr=33, target="cortex-m0")
    assert snr("out.onnx", samples) >= 33
    assert results_of(report) == {"a": "int16", "b": "int8", "c": "int8", "y": "float"}
    assert runs_of(report) == {"a": "int16", "b": "int16", "c": "int8", "y": "int8"}
    quantised(samples, weights="int4", least_snr=55)
    assert snr("out.onnx", samples) >= 55
    report, _ = quantised(samples, least_snr=110)
    assert snr("out.onnx", samples) >= 110 and "float" in runs_of(report).values()
    Path("out.onnx").unlink()
    fails(
        etch.Error, "cannot be met: the output 'y' has", samples, least_snr=99, integer_inputs=True
    )


def a_least_ratio_leaves_states_alone():
    model = architectures.model(
        "(float[1, 8] x, float[1, 8] h) => (float[1, 8] y, float[1, 8] h_next)",
        "h_next = MatMul(x, w1) faint = Mul(h, small) a = MatMul(x, w2) y = Add(a, faint)",
        w1=architectures.weights(8, 8), w2=architectures.weights(8, 8), small=np.float32(1e-3),
    )  # fmt: skip
    samples = [{"x": each["x"]} for each in prepared(model)]
    report, _ = quantised(samples, state={"h": "h_next"}, integer_states=True, least_snr=60)
    assert report.snr["y"] >= 60 > report.snr["h_next"]


def a_power_spectrum_stays_in_float():
    random = np.random.default_rng(3)
    samples = [{"x": e["x"] * 10 ** random.uniform(-3, 0)} for e in prepared(LOG_POWER, 96)]
    report, _ = quantised(samples[:48])
    assert snr("out.onnx", samples[48:]) > 30
    assert [runs_of(report)[name] for name in ("bands", "a", "y")] == ["float", "int8", "int8"]
    # ONNX Runtime's fusions must not round it after all.
    wanted = first_outputs("float.onnx", samples)
    session = onnxruntime.InferenceSession("out.onnx")
    noise = np.array([session.run(None, each)[0] for each in samples]) - wanted
    assert (noise**2).sum() < 0.01 * (wanted**2).sum()


def results_stay_finite():
    weights = np.abs(architectures.weights(8, 8))
    for body in (
        "a = MatMul(x, w) b = Add(a, least) y = Log(b)",
        "a = MatMul(x, w) b = Add(a, least) y = Div(x, b)",
        "a = Gemm(x, w, leasts) y = Div(x, a)",
    ):
        model = architectures.model(
            "(float[1, 8] x) => (float[1, 8] y)",
            body, w=weights, least=np.float32(1e-6), leasts=np.full(8, 1e-6, "f4"),
        )  # fmt: skip
        loud = [{"x": np.abs(each["x"]) + 0.5} for each in prepared(model, 80)]
        quiet = {"x": loud[0]["x"] * 1e-4}
        # A constant that guards against 0 has to hold even if no sample comes near 0.
        quantised(loud if "Add" in body else [*loud[:41], quiet, *loud[41:]])
        assert np.isfinite(first_outputs("out.onnx", [quiet])).all(), body
    Path("out.onnx").unlink()
    fails(etch.Error, "not finite", [*loud, quiet], layers={"*": "int8"}, activations="float")


def each_part_of_an_output_is_kept():
    samples = prepared(DETECTOR)
    report, _ = quantised(samples)
    wanted, got = (first_outputs(path, samples)[:, :, 4:] for path in ("float.onnx", "out.onnx"))
    ratio = 10 * np.log10((wanted**2).sum() / ((wanted - got) ** 2).sum())
    assert ratio > 35 and abs(report.parts["y[:, 4:7]"] - ratio) < 0.01
    # The class that never occurs is no reason to widen anything else.
    assert [name for name, kind in results_of(report).items() if kind != "int8"] == ["y"]
    with warnings.catch_warnings(record=True) as said:
        _, model = quantised(samples, integer_outputs=True)
    assert "'y' is int16" in str(said[0].message)
    assert model.graph.output[0].type.tensor_type.elem_type == TensorProto.INT16

    # Without a Concat, and with a choice after it.
    sizes = np.float32([1000, 1000, 1, 1])
    for output, last in (("float[1, 4]", "Neg(a)"), ("int64[1, 1]", "ArgMax<axis = 1>(small)")):
        model = architectures.model(
            f"(float[1, 8] x) => ({output} y)",
            f"a = MatMul(x, w) large, small = Split<axis = 1>(a) y = {last}",
            w=architectures.weights(8, 4) * sizes,
        )
        samples = prepared(model)
        quantised(samples)
        wanted, got = (first_outputs(path, samples)[..., -1] for path in ("float.onnx", "out.onnx"))
        assert np.mean(np.abs(wanted - got) < 0.05) > 0.95


def no_file_is_lost():
    samples = prepared(PERCEPTRON, 4)
    original = Path("float.onnx").read_bytes()
    Path("link.onnx").symlink_to("float.onnx")
    onnx.save(onnx.load("float.onnx"), "split.onnx", save_as_external_data=True, location="data")
    for source, output in [
        ("float.onnx",) * 2,
        ("float.onnx", "link.onnx"),
        ("split.onnx", "data"),
    ]:
        with raises(ValueError, "holds the float model"):
            etch.quantise(source, output, samples)
    assert Path("float.onnx").read_bytes() == original

    # The disk fills up after the model's first kilobyte.
    Path("out.onnx").write_text("the last good model")
    before, save = set(Path().iterdir()), etch._quantise.save
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    signal.signal(signal.SIGXFSZ, signal.SIG_IGN)

    def save_on_a_full_disk(*arguments):
        resource.setrlimit(resource.RLIMIT_FSIZE, (1024, limits[1]))
        save(*arguments)

    with mock.patch("etch._quantise.save", save_on_a_full_disk), raises(OSError, "too large"):
        etch.quantise("float.onnx", "out.onnx", samples)
    resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert Path("out.onnx").read_text() == "the last good model" and set(Path().iterdir()) == before
    with raises(FileNotFoundError, "no such folder"):
        etch.quantise("float.onnx", "absent/out.onnx", samples)


def layers_take_the_types_that_are_given():
    samples = prepared(INVERTED_RESIDUAL)
    plain = runs_of(quantised(samples)[0])
    assert plain == dict.fromkeys("acefy", "int8")
    for layers, changed in [
        ({"c": "float"}, {"c": "float"}),
        ({"c": "int16"}, {"c": "int16"}),
        ({"BatchNormalization": "int16"}, {"a": "int16"}),  # which is folded into that Conv
        ({"Co*": "float", "e": "int8"}, {"a": "float", "c": "float"}),
    ]:
        report, _ = quantised(samples, layers=layers)
        assert runs_of(report) == plain | changed, report
    report, _ = quantised(samples, weights="int4", layers={"a": "int8", "c": "float"})
    assert [layer.weights for layer in report.layers[:3]] == ["int8", "float", "int4"]
    report, _ = quantised(samples, activations="float", layers={"e": "int8"})
    assert runs_of(report) == dict.fromkeys("acfy", "float") | {"e": "int8"}

    # Widening the layer that the report names has to help, though the next one reads its result.
    samples = prepared(with_outlier(20))
    report, _ = quantised(samples)
    assert report.ranked[0].name == "a"
    for kind in ("int16", "float"):
        assert quantised(samples, layers={"a": kind})[0].snr["y"] > report.snr["y"] + 6


def scales_pin_an_input():
    unit = [{"x": np.abs(each["x"])} for each in prepared(PERCEPTRON)]
    for scale, zero, dtype in [
        (1 / 255, 0, np.uint8),
        (1 / 255, -128, np.int8),
        (1 / 32768, 0, np.int16),
        (1 / 100, np.uint8(0), np.uint8),
    ]:
        report, _ = quantised(unit, scales={"x": (scale, zero)}, least_snr=30)
        assert "float" not in runs_of(report).values()
        built = etch.compile("out.onnx", target="portable", flag="-O0")
        (x,) = built.inputs
        assert (x.dtype, np.float32(x.scale), x.zero_point) == (dtype, np.float32(scale), zero)
        (got,) = built.run({"x": (np.rint(unit[0]["x"] / scale) + zero).astype(dtype)})
        assert np.allclose(got, first_outputs("float.onnx", unit[:1]), atol=0.05)
    quantised(unit, scales={"x": (1 / 32768, 0)}, least_snr=65)


def a_metric_is_kept_at_least_cost():
    samples = prepared(with_outlier(20), 96)
    wanted = first_outputs("float.onnx", samples)

    def error(run):
        return np.abs(np.array([run(each)[0] for each in samples]) - wanted).mean()

    loose, _ = quantised(samples, metric=error, most_loss=1)
    assert set(runs_of(loose).values()) == {"int8"} and loose.float_score == 0
    # An error and an accuracy get worse in opposite directions.
    for metric in (error, lambda run: 1 - error(run)):
        report, _ = quantised(samples, metric=metric, most_loss=loose.score / 2, target="cortex-m0")
        assert np.abs(first_outputs("out.onnx", samples) - wanted).mean() <= loose.score / 2
        assert runs_of(report) == {"a": "int16", "b": "int16", "c": "int8", "y": "int8"}


def the_report_has_every_layer():
    model = onnx.ModelProto()
    model.CopyFrom(LOG_POWER)
    model.graph.node[0].name = "<b>power</b>"
    report, _ = quantised(prepared(model))
    operations = "+".join(layer.operation for layer in report.layers).split("+")
    assert operations == [node.op_type for node in model.graph.node]
    ratios = [layer.snr_alone for layer in report.ranked]
    assert ratios == sorted(ratios) and report.ranked[0].name in repr(report).splitlines()[1]
    assert all(layer.cycles > 0 for layer in report.layers if layer.weights)
    page = report._repr_html_()
    assert page.count("<tr>") == len(report.layers) + 1 and "&lt;b&gt;power" in page

    # The types in the file are not all that decides: etch has no Softmax on 16 bits.
    report, _ = quantised(prepared(ATTENTION), activations="int16")
    assert (results_of(report)["p"], runs_of(report)["p"]) == ("int16", "float")
    assert "p runs in float: " in repr(report)


def weights_are_rounded_against_their_inputs():
    for model, shape in (
        ("(float[1, 64] x) => (float[1, 16] y) | y = Gemm<transB = 1>(x, w)", (16, 64)),
        ("(float[1, 8, 9] x) => (float[1, 16, 5] y) | y = Conv<group = 2, strides = [2], "
         'auto_pad = "SAME_LOWER">(x, w)', (16, 4, 6)),
    ):  # fmt: skip
        weights = architectures.weights(*shape)
        model = architectures.model(*model.split("|"), w=weights)
        samples = [{"x": e["x"].cumsum(-1) + 3} for e in prepared(model, 400)]
        quantised(samples[:200], weights="int4", activations="float")
        scales = np.abs(weights).max(tuple(range(1, len(shape))), keepdims=True) / 7
        model.graph.initializer[0].raw_data = (np.rint(weights / scales) * scales).tobytes()
        onnx.save(model, "nearest.onnx")
        assert snr("out.onnx", samples[200:]) > snr("nearest.onnx", samples[200:]) + 6


def uneven_channels_are_equalised():
    sizes = np.geomspace(1, 0.03, 16, dtype="f4").reshape(16, 1, 1)
    model = architectures.model(
        "(float[1, 8, 40] x) => (float[1, 16, 38] y)",
        "a = Conv(x, w1) b = Relu(a) y = Conv<group = 16>(b, w2)",
        w1=architectures.weights(16, 8, 1) * sizes, w2=architectures.weights(16, 1, 3) / sizes,
    )  # fmt: skip
    samples = prepared(model, 96)
    quantised(samples[:48])
    equalised = snr("out.onnx", samples[48:])
    with mock.patch("etch._quantise.equalise"):
        quantised(samples[:48])
    assert equalised > snr("out.onnx", samples[48:]) + 6


def calibration_takes_any_lengths_and_masks():
    model = architectures.model(
        "(float[n, 8] x, bool[n, 8] keep) => (float[n, 8] y)",
        "a = MatMul(x, w) b = Where(keep, a, masked) c = Softmax(b) y = MatMul(c, w)",
        w=architectures.weights(8, 8), masked=np.float32(-np.inf),
    )  # fmt: skip
    onnx.save(model, "float.onnx")
    random = np.random.default_rng(4)
    samples = [
        {"x": random.laplace(size=(n, 8)).astype("f4"), "keep": np.tile(np.arange(8) < 6, (n, 1))}
        for n in range(400, 500)
    ]
    samples[0]["x"][0, 0] = 40
    scales = {}
    for method in ("minmax", "percentile", "entropy"):
        report, result = quantised(samples, calibration=method)
        assert report.snr["y"] > 20
        (scale,) = (each for each in result.graph.initializer if each.name == "x_scale")
        scales[method] = numpy_helper.to_array(scale)
    assert max(scales["percentile"], scales["entropy"]) < 0.6 * scales["minmax"], scales


def memory_does_not_grow_with_the_samples():
    onnx.save(INVERTED_RESIDUAL, "float.onnx")
    random = np.random.default_rng(5)

    def peak(count, method):
        samples = ({"x": random.random((1, 8, 10, 10), "f4")} for _ in range(count))
        tracemalloc.start()
        etch.quantise("float.onnx", "out.onnx", samples, calibration=method)
        most = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return most

    peak(1, "error")  # imports what it needs
    for method in ("error", "entropy"):
        # The samples alone would take 3,200 bytes each.
        assert peak(340, method) - peak(40, method) < 300 * 500


def the_walk_through_runs():
    page = (ROOT / "docs/python.md").read_text()
    section = page[page.index("## When accuracy drops") :].split("\n### ")[0]
    shutil.copy(ROOT / "examples/quantised/spot.onnx", ".")
    names = {}
    with contextlib.redirect_stdout(io.StringIO()):
        for code in re.findall(r"```python\n(.*?)```", section, re.DOTALL):
            exec(code, names)

    def accuracy(path):
        return np.mean(first_outputs(path, names["tests"]).argmax(-1).ravel() == names["answers"])

    assert accuracy("int8.onnx") < 0.9 and names["report"].ranked[0].name == "contrast"
    assert accuracy("spot.onnx") == accuracy("mended.onnx") == accuracy("searched.onnx") == 1


def random_numbers_are_not_noise():
    model = architectures.model(
        "(float[1, 8] x) => (float[1, 8] y)",
        "drawn = RandomNormalLike(x) a = Add(x, drawn) y = MatMul(a, w)",
        w=architectures.weights(8, 8),
    )
    report, _ = quantised(prepared(model))
    assert report.snr["y"] > 30 and runs_of(report)["y"] == "int8"


def names_reach_into_subgraphs():
    samples = prepared(
        architectures.model(
            "(float[1, 8] x) => (float[1, 8] y)",
            """a = MatMul(x, w) top = ReduceMax<keepdims = 0>(a) c = Greater(top, one)
               y = If(c) <then_branch = t () => (float[1, 8] u) { u = Add(a, x) },
                          else_branch = e () => (float[1, 8] v) { v = MatMul(x, w) }>""",
            w=architectures.weights(8, 8), one=np.float32(1),
        )
    )  # fmt: skip
    report, model = quantised(samples, integer_inputs=True)
    assert report.snr["y"] > 30
    assert numpy_helper.to_array(next(e for e in model.graph.initializer if e.name == "w")).any()


@contextlib.contextmanager
def raises(kind, words):
    try:
        yield
    except kind as error:
        assert words in str(error), error
    else:
        raise AssertionError(f"no error that says {words}")


def fails(kind, words, samples, source="float.onnx", **keywords):
    with raises(kind, words):
        etch.quantise(source, "out.onnx", samples, **keywords)
    assert not Path("out.onnx").exists()


def bad_input_is_named():
    samples = prepared(PERCEPTRON, 2)
    x = samples[0]["x"]
    fails(ValueError, "there are no samples", [])
    fails(TypeError, "sample 0 has to be a dictionary of ['x']", [x])
    fails(ValueError, "sample 2 has ['z']; the inputs are ['x']", [*samples, {"z": x}])
    fails(ValueError, "'x' is float32, not float64", [{"x": x.astype(float)}])
    fails(ValueError, "'x' is not finite", [{"x": x * np.nan}])
    fails(ValueError, "sample 0 does not suit the model", [{"x": x[:, :5]}])
    fails(ValueError, "weights is 'int3'", samples, weights="int3")
    fails(ValueError, "state has 'h': 'y'", samples, state={"h": "y"})
    fails(ValueError, "not float", samples, activations="float", integer_inputs=True)
    fails(ValueError, "'conv*', which matches no node", samples, layers={"conv*": "float"})
    fails(ValueError, "layers['Gemm'] is 'half'", samples, layers={"Gemm": "half"})
    fails(ValueError, "the float inputs are ['x']", samples, scales={"z": (1, 0)})
    fails(ValueError, "not a positive scale", samples, scales={"x": 0.5})
    fails(ValueError, "does not fit uint8", samples, scales={"x": (0.01, np.uint8(0))})
    fails(ValueError, "need each other", samples, most_loss=0.1)
    fails(TypeError, "has to give a number", samples, metric=lambda run: None, most_loss=0.1)
    Path("text.onnx").write_text("not a model")
    fails(etch.Error, "text.onnx is not an ONNX model", samples, "text.onnx")
    etch.quantise("float.onnx", "once.onnx", samples)
    fails(etch.Error, "already quantised", samples, "once.onnx")


if __name__ == "__main__":
    globals()[sys.argv[1]]()
