"""Models as exporters write them, and the refusal of those that cannot be compiled."""

import numpy as np
import onnx
import pytest
from onnx import helper
from support import (
    assert_same,
    check,
    etch,
    failure,
    inspect,
    model_from,
    noise,
    refusal,
    run,
    saved,
)


def shapes(report):
    return {tensor["name"]: (tensor["dtype"], tensor["shape"]) for tensor in report["tensors"]}


def test_shape_arithmetic_folds_under_integer_rules(tmp_path):
    model = model_from(
        """g (float[2,5] x) => (float[] y) {
        shape = Shape(x)  width = Gather(shape, one)  half = Div(width, two)
        minus = Neg(width)  start = Div(minus, two)
        front = Slice(x, zero, half, one)  y = Slice(x, start, width, one)  z = Add(front, y) }""",
        zero=[0], one=[1], two=[2],
    )  # fmt: skip
    found = shapes(inspect(model, tmp_path, "--outputs", "z"))
    assert found["half"] == ("int64", [1])
    assert found["front"] == found["y"] == ("float", [2, 2])


def test_awkward_graphs_give_the_right_answers(tmp_path):
    names = ['a/b:0', 'class', 'x */ "y"\n#error \\', 'größe', 'a_b_0', '1']  # fmt: skip
    special = np.array([np.inf, -np.inf, np.nan, 1e-42, -0.0, 1 / 3], np.float32)
    model = model_from(
        """g (float[2,6] x, int64[3] n) => (float[] x, float[] k, float[] y, float[] y,
                float[] empty, int64[] q, float[] branch, float[] called, float[] wide) {
        y = Relu(x)  empty = Slice(x, one, one)  q = Div(n, two)  wide = Cast<to=1>(half)
        branch = If(yes) <then_branch = t () => (float[] r) { r = Neg(y) },
                          else_branch = e () => (float[] r) { r = com.example.Missing(y) }>
        called = local.Scale<by=3.0>(y) }
        <domain: "local", opset_import: ["": 18]>
        Scale <by> (v) => (w) { k = Constant<value_float: float=@by>()  w = Mul(v, k) }""",
        k=special, one=[1], two=[2], yes=True, half=np.float16([6e-8, 1.5]),
    )  # fmt: skip
    model.opset_import.append(helper.make_opsetid("local", 1))
    previous = "x"
    for name in names:
        model.graph.node.append(helper.make_node("Softmax", [previous], [name], name=name))
        previous = name
    model.graph.output.append(helper.make_empty_tensor_value_info(previous))
    model.graph.node.reverse()
    model.graph.value_info.append(helper.make_tensor_value_info("y", 1, [7, 7]))

    x = noise(2, 6)
    results = run(model, tmp_path, {"x": x, "n": np.array([5, -5, 1])})
    y, soft = np.maximum(x, 0), x
    for _ in names:
        soft = np.exp(soft) / np.exp(soft).sum(1, keepdims=True)
    half = np.float16([6e-8, 1.5]).astype(np.float32)
    wanted = [x, special, y, y, x[:0], np.array([2, -2, 0]), -y, 3 * y, half, soft]
    for got, expected in zip(results, wanted, strict=True):
        assert_same(got, expected)
    assert results[1].tobytes() == special.tobytes()


def test_a_model_is_cut_around_an_unknown_operator(tmp_path):
    model = model_from(
        "g (float[3] x) => (float[] y) { a = Relu(x)  b = com.example.Odd(a)  y = Neg(b) }"
    )
    assert shapes(inspect(model, tmp_path, "a")) == {"a": ("float", [3])}
    report = inspect(model, tmp_path, "--inputs", "b", "--shape", "b=4")
    assert shapes(report) == {"b": ("float", [4]), "y": ("float", [4])}
    partial = etch("inspect", saved(model, tmp_path), status=1)
    assert "float[3]" in partial.stdout and "com.example.Odd" in partial.stderr


@pytest.mark.parametrize(
    ("graph", "words"),
    [
        (
            "g (float[2,3] x, float[4] w) => (float[] y) { a = Relu(x)  y = Mul(a, w) }",
            ['node "y" (Mul)', "3 and 4", 'float[2, 3], from node "a" (Relu)'],
        ),
        ("g (float[2] x, int64[2] n) => (float[] y) { y = Add(x, n) }", ["float and int64"]),
        ("g (float[1,h,w] x) => (float[] y) { y = Relu(x) }", ["--dim h=N --dim w=N"]),
        ("g (float[1] x, int64[2] s) => (float[] y) { y = Expand(x, s) }", ["--const s=VALUE"]),
        ("g (float[2] x) => (float[] y) { a = p.One(x)  y = p.Two(a) }", ["p.One", "p.Two"]),
        ("g (float[2] x) => (float[] y) { y = Relu<slope=1>(x) }", ["slope"]),
        ("g (float[2] x) => (float[] y) { y = Add(x, z)  z = Relu(y) }", ["cycle"]),
        ("g (float[2] x) => (float[] y) { x = Neg(x)  y = Relu(x) }", ["already an input"]),
        ("g (float[2] x) => (float[] y) { y = Add(x, ghost) }", ['"ghost"']),
        ("g (string[2] x) => (string[] y) { y = Identity(x) }", ["string"]),
        ("g (float[1,1,1,1,1,1,1,1,1] x) => (float[] y) { y = Relu(x) }", ["limit is 8"]),
        ("g (float[65536,65536] x) => (float[] y) { y = Relu(x) }", ["limit of 2147483647"]),
        (
            """g (float[2] x) => (float[] y) { y = l.F(x) }
            <domain: "l", opset_import: ["": 18]> F (a) => (b) { b = l.F(a) }""",
            ["more than 32 deep"],
        ),
    ],
)
def test_refusals_name_their_cause(graph, words, tmp_path):
    message = refusal(model_from(graph), tmp_path)
    for word in words:
        assert word in message


def test_files_that_are_not_whole_models(tmp_path):
    whole = model_from("g (float[9] x) => (float[] y) { y = Add(x, w) }", w=noise(9))
    cases = {
        b"": "empty",
        whole.SerializeToString()[:40]: "truncated",
        b"version https://git-lfs.github.com/spec/v1\n": "git lfs pull",
        b"\x1c\0\0\0TFL3\0\0": "TensorFlow Lite file is truncated",
    }
    for contents, word in cases.items():
        (tmp_path / "broken.onnx").write_bytes(contents)
        message = etch("inspect", tmp_path / "broken.onnx", status=1).stderr
        assert "broken.onnx" in message and word in message


def test_external_data_is_read_only_from_the_folder_of_the_model(tmp_path):
    folder = tmp_path / "modèle \"à\" 'lire'"
    folder.mkdir()
    weights = noise(400)
    model = model_from("g (float[400] x) => (float[] y) { y = Add(x, w) }", w=weights)
    onnx.save(model, folder / "m.onnx", save_as_external_data=True, location="w.bin")
    assert_same(run(model, folder, {"x": weights})[0], 2 * weights)

    (folder / "w.bin").rename(tmp_path / "elsewhere.bin")
    assert "w.bin" in refusal(model, folder)
    (folder / "w.bin").symlink_to(tmp_path / "elsewhere.bin")
    assert "outside the model's folder" in refusal(model, folder)


def test_npy_files_as_numpy_saves_them(tmp_path):
    model = model_from(
        """g (float[2,3] a, int64[2,3] b, float16[2,3] c) => (float[] x, int64[] y, float16[] z) {
        x = Neg(a)  y = Neg(b)  z = Neg(c) }"""
    )
    values = np.arange(6).reshape(2, 3)
    arrays = [
        np.asfortranarray(values, "<f4"),
        values.astype(">i8"),
        np.asfortranarray(values, ">f2"),
    ]
    files = [tmp_path / f"{index}.npy" for index in range(3)]
    for version, (file, array) in enumerate(zip(files, arrays, strict=True), 1):
        with open(file, "wb") as stream:
            np.lib.format.write_array(stream, array, (version, 0))
    etch("run", saved(model, tmp_path), *files, "-o", tmp_path)
    for index in range(3):
        np.testing.assert_array_equal(np.load(tmp_path / f"output_{index}.npy"), -values)

    np.save(files[0], np.zeros((3, 2)))
    message = etch("run", tmp_path / "model.onnx", *files, "-o", tmp_path, status=1).stderr
    assert "double[3, 2]" in message and "float[2, 3]" in message


def test_pinned_inputs_and_symbolic_dimensions(tmp_path):
    model = model_from("g (float[batch,n] x, int64[2] s) => (float[] y) { y = Reshape(x, s) }")
    done = etch("inspect", saved(model, tmp_path), "y", "--dim", "n=6", "--const", "s=3,-1")
    assert "float[3, 2]" in done.stdout and '"batch" as 1' in done.stderr
    etch("inspect", tmp_path / "model.onnx", "--dim", "n=six", status=2)
    check(model, tmp_path, {"x": noise(2, 3), "s": np.array([-1, 2])}, "--target", "portable")


def test_reshape_copies_a_bounded_extent_as_it_is(tmp_path):
    model = model_from("g (float[n,6] x) => (float[] y) { y = Reshape(x, s) }", s=[0, 2, -1])
    assert shapes(inspect(model, tmp_path, "--max", "n=9"))["y"] == ("float", ["n", 2, 3])


def test_a_computed_zero_in_a_shape_never_gives_another_shape_than_onnx(tmp_path):
    model = model_from(
        """g (float[4,n] x) => (float[] y) {
        length = Shape<start=1>(x)  s = Concat<axis=0>(length, rest)  y = Reshape(x, s) }""",
        rest=[-1],
    )
    check(model, tmp_path, {"x": noise(4, 3)}, "--max=n=5", "--flag=-O0")
    assert "n must be from 1" in failure(
        model, tmp_path, {"x": noise(4, 0)}, "--max=n=5", "--flag=-O0"
    )
