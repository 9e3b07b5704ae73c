"""A file of weights has another fingerprint exactly when its bytes mean something else."""

import itertools
import json
import re
import shutil
import zlib

import ml_dtypes
import numpy as np
import pytest
from projects import needs_gcc, shell
from support import BUILD, ETCH, ROOT, etch, model_from, saved

TOOLCHAINS = json.loads((ROOT / "importer/runner/harness/toolchains.json").read_text())
TARGETS = ["portable", *TOOLCHAINS]


def pattern(*shape, dtype=np.float32):
    """Elements that differ from their neighbours, and are the same with any version of NumPy."""
    whole = (np.arange(1, np.prod(shape) + 1) * 7919 % 251 - 125).reshape(shape)
    return whole.astype(dtype) if np.dtype(dtype).kind == "i" else (whole / 127).astype(dtype)


def scales(count):
    return np.float32(np.arange(count) + 20) / np.float32(16384)


def graph(text, **weights):
    model = model_from(text, 21, **weights)
    model.opset_import.add(domain="ai.onnx.ml", version=3)
    return model


def weights_file(model, folder, *options):
    out = folder / "out"
    shutil.rmtree(out, ignore_errors=True)
    etch("compile", saved(model, folder), "-o", out, "--weights-at-run-time", *options)
    [file] = out.glob("*.weights")
    return file.read_bytes()


def fingerprint(model, folder, *options):
    return weights_file(model, folder, "--target=portable", *options)[24:32]


def classifier(first="cat", second="dog", name="scores", before="Relu(x)"):
    return graph(f"""g (float[1,2] x) => (string[1] label, float[1,2] {name}) {{ t = {before}
        label, {name} = ai.onnx.ml.LinearClassifier<coefficients=[1.0, 2.0, 3.0, -4.0],
            intercepts=[0.5, 0.25], classlabels_strings=["{first}", "{second}"]>(t) }}""")


def test_class_names_ports_and_layers_count(tmp_path):
    models = [classifier(), classifier("dog", "cat"), classifier("cat", "fox")]
    models += [classifier(name="logits"), classifier(before="Tanh(x)")]
    models += [classifier(before=f"LeakyRelu<alpha={alpha}>(x)") for alpha in (0.5, 0.25)]
    files = [weights_file(model, tmp_path, "--target=portable") for model in models]
    # The slope is a weight, so the last two fit the same firmware.
    assert files[-1] != files[-2] and files[-1][24:32] == files[-2][24:32]
    assert len({file[24:32] for file in files}) == len(models) - 1


def test_a_number_that_is_in_the_code_counts(tmp_path):
    text = "g (int64[4] x, float[9] t) => (int64[] y, float[] z) { y = Mul(x, n) z = Gather(t, n) }"
    assert len({fingerprint(graph(text, n=np.int64(n)), tmp_path) for n in (3, 5)}) == 2


def test_how_the_model_is_named_and_called_does_not_count(tmp_path):
    ways = [[], ["--name=other"], ["--yield"], ["--io-in-arena"]]
    assert len({fingerprint(classifier(), tmp_path, *options) for options in ways}) == 1


def test_the_text_of_the_library_does_not_count(tmp_path):
    shutil.copytree(BUILD / "share", tmp_path / "share", ignore=shutil.ignore_patterns("c++"))
    (tmp_path / "bin").mkdir()
    shutil.copy(ETCH, tmp_path / "bin")
    with (tmp_path / "share/etch/include/etch/ops/matmul.hpp").open("a") as header:
        header.write("// A remark.\ninline int unrelated() { return 1; }\n")
    wanted = fingerprint(classifier(), tmp_path)
    options = ["--weights-at-run-time", "--target=portable", "-o", "edited"]
    shell("bin/etch", "compile", "model.onnx", *options, cwd=tmp_path)
    assert "A remark" in (tmp_path / "edited/etch/ops/matmul.hpp").read_text()
    assert next(tmp_path.glob("edited/*.weights")).read_bytes()[24:32] == wanted


def test_a_custom_operator_counts_without_its_comments(tmp_path):
    def with_header(text):
        (tmp_path / "mine.hpp").write_text(text)
        return fingerprint(classifier(), tmp_path, f"--custom=Relu={tmp_path}/mine.hpp")

    plain = with_header('auto mode = "a//b";\n')
    assert with_header('auto /* why */ mode =\n    "a//b";  // and how\n') == plain
    assert with_header('auto mode = "a//c";\n') != plain


DENSE = graph("g (float[1,2] x) => (float[1,2] y) { y = MatMul(x, w) }", w=pattern(2, 2))
# What version 0.1 wrote for DENSE and the portable target.
RELEASED_FILE = """
657463682e77747301000000ee6b25ce4000000000000000005e83a39317c20e
47a3d13d269349bf00000000000000006532993e5d2e17bf0000000000000000
"""
FIRMWARE = """#include <cstdio>
#include "out/net.cpp"
alignas(NET_WEIGHTS_ALIGNMENT) unsigned char file[1024];
int main(int, char** words) {
  const std::size_t bytes = std::fread(file, 1, sizeof file, std::fopen(words[1], "rb"));
  return net_check_weights(file, bytes).code;
}"""


@needs_gcc
def test_a_file_of_the_last_release_is_foreign(tmp_path):
    weights_file(DENSE, tmp_path, "--target=portable", "--name=net")
    (tmp_path / "released.weights").write_bytes(bytes.fromhex(RELEASED_FILE))
    (tmp_path / "main.cpp").write_text(FIRMWARE)
    shell("g++", "-std=c++17", "-Iout", "main.cpp", "-o", "check", cwd=tmp_path)
    shell("./check", "out/net.weights", cwd=tmp_path)
    shell("./check", "released.weights", cwd=tmp_path, status=8)


def on_floats(layer, shape, **weights):
    return graph(f"g (float{shape} x) => (float[] y) {{ {layer} }}", **weights)


def on_integers(layer, shape, dtype=np.int8, **weights):
    """The layer makes `r` from `a`, between tensors of that type."""
    kind = np.dtype(dtype).name
    return graph(
        f"""g ({kind}{shape} x) => ({kind}[] y) {{
        a = DequantizeLinear(x, xs, xz)  {layer}  y = QuantizeLinear(r, ys, yz) }}""",
        xs=np.float32(3 / np.iinfo(dtype).max),
        ys=np.float32(5 / np.iinfo(dtype).max),
        xz=dtype(3),
        yz=dtype(-7),
        **weights,
    )


def integer_layers(dtype):
    for depth, groups, has_zeros in ((18, 1, 0), (18, 1, dtype == np.int8), (9, 2, 0), (1, 18, 0)):
        yield on_integers(
            f"f = DequantizeLinear<axis=0>(w, ws, wz)  r = Conv<group={groups}>(a, f, b)",
            [1, 18, 5, 5],
            dtype,
            w=pattern(18, depth, 3, 3, dtype=np.int8),
            ws=scales(18),
            wz=pattern(18, dtype=np.int8) // 16 * np.int8(has_zeros),
            b=pattern(18),
        )
    few = "f = DequantizeLinear<axis=0>(w, ws)  r = Conv<group=2>(a, f)"
    yield on_integers(few, [1, 2, 5, 5], dtype, w=pattern(2, 1, 3, 3, dtype=np.int8), ws=scales(2))
    dense = "f = DequantizeLinear(w, ws)  r = MatMul(a, f)"
    yield on_integers(dense, [1, 37], dtype, w=pattern(37, 70, dtype=np.int8), ws=scales(70))


def image_layer():
    layer = "f = DequantizeLinear<axis=0>(w, ws)  r = Conv(a, f)"
    return on_integers(layer, [1, 18, 6, 6], w=pattern(18, 18, 3, 3, dtype=np.int8), ws=scales(18))


def dense_layer(dtype, factor):
    weights = np.floor(pattern(37, 70, dtype=np.int8) * float(factor)).astype(dtype)
    dense = "f = DequantizeLinear(w, ws)  r = MatMul(a, f)"
    return on_integers(dense, [1, 37], w=weights, ws=np.float32(scales(70) / factor))


def dynamic_layer():
    layer = """q, s, z = DynamicQuantizeLinear(x)  a = DequantizeLinear(q, s, z)
        f = DequantizeLinear(w, ws)  y = MatMul(a, f)"""
    return on_floats(layer, [3, 37], w=pattern(37, 21, dtype=np.int8), ws=scales(21))


def float_layers():
    yield on_floats("y = MatMul(x, w)", [3, 37], w=pattern(37, 21))
    for depth, groups in ((18, 1), (9, 2), (1, 18)):
        layer = f"y = Conv<group={groups}, strides=[2,2]>(x, w)"
        yield on_floats(layer, [1, 18, 5, 5], w=pattern(18, depth, 3, 3))
    yield on_floats("y = Conv(x, w)", [1, 2, 40, 40], w=pattern(2, 2, 3, 3))


def winograd_layers():
    for side, window in ((8, (3, 3)), (30, (3, 3)), (30, (1, 5))):
        yield on_floats("y = Conv(x, w)", [1, 48, side, side], w=pattern(48, 48, *window))


def narrow_layers():
    product = "y = MatMul(x, f)"
    yield on_floats(f"f = Cast<to=1>(w) {product}", [2, 64], w=pattern(64, 19, dtype=np.float16))
    whole = pattern(64, 19, dtype=np.int8)
    terms = {"ws": scales(19), "wz": whole[0] // 16}
    yield on_floats(f"f = DequantizeLinear(w, ws, wz) {product}", [2, 64], w=whole, **terms)
    blocks = f"f = DequantizeLinear<axis=0, block_size=32>(w, ws) {product}"
    for dtype, divisor in ((np.int8, 1), (ml_dtypes.int4, 16)):
        stored = (whole // divisor).astype(dtype)
        yield on_floats(blocks, [2, 64], w=stored, ws=scales(38).reshape(2, 19))


def integer_routines():
    for dtype in (np.int8, np.int16):
        for layer in ("Tanh(a)", "Add(a, t)", "Mul(a, t)"):
            yield on_integers(f"t = Transpose<perm=[0,1,3,2]>(a) r = {layer}", [1, 2, 3, 3], dtype)
        terms = {"g": pattern(9), "b": pattern(9) / 2}
        yield on_integers("r = LayerNormalization(a, g, b)", [2, 9], dtype, **terms)
        linear = 'r = Resize<mode="linear">(a, "", s)'
        yield on_integers(linear, [1, 2, 3, 3], dtype, s=np.float32([1, 1, 2, 2]))
    yield on_integers("r = Softmax(a)", [2, 9])
    yield on_integers("t = Transpose(a) r = MatMul(a, t)", [2, 9])
    for op, gates in (("GRU", 3), ("LSTM", 4)):
        yield on_integers(
            f"""f = DequantizeLinear(w, ws)  h = DequantizeLinear(v, ws)
            r = {op}<hidden_size=5>(a, f, h, b)""",
            [3, 1, 6],
            w=pattern(1, 5 * gates, 6, dtype=np.int8),
            v=pattern(1, 5 * gates, 5, dtype=np.int8),
            ws=scales(5 * gates),
            b=pattern(1, 10 * gates),
        )


def float_recurrence(op, gates):
    matrices = {"w": pattern(1, 5 * gates, 6), "v": pattern(1, 5 * gates, 5)}
    layer = f"y = {op}<hidden_size=5>(x, w, v, b)"
    return on_floats(layer, [3, 1, 6], b=pattern(1, 10 * gates), **matrices)


def tree(aggregate):
    layer = f"""y = ai.onnx.ml.TreeEnsembleRegressor<n_targets=2, aggregate_function="{aggregate}",
        nodes_treeids=[0,0,0,0,0], nodes_nodeids=[0,1,2,3,4], nodes_featureids=[1,0,2,0,0],
        nodes_modes=["BRANCH_LEQ","LEAF","BRANCH_GT","LEAF","LEAF"],
        nodes_values=[0.5,0.0,-1.5,0.0,0.0], nodes_missing_value_tracks_true=[1,0,0,0,0],
        nodes_truenodeids=[1,0,3,0,0], nodes_falsenodeids=[2,0,4,0,0], target_treeids=[0,0,0],
        target_nodeids=[1,3,4], target_ids=[0,1,0], target_weights=[1.0,2.0,3.0]>(x)"""
    return on_floats(layer, [2, 3])


def samples():
    """Each is a pattern for the word that marks a format, models that use it, and their targets."""
    packings = [*integer_layers(np.int8), dynamic_layer()]
    yield r"(?<=filters<etch::simd::)\w+", packings, TARGETS
    yield "etch::packed<", float_layers(), ["portable", "host"]
    yield "etch::winograd<", winograd_layers(), ["host"]
    yield "etch::narrow::", narrow_layers(), ["portable"]
    yield "etch::quantised::wide::filters<", integer_layers(np.int16), ["portable"]
    yield "filters_of<std::int16_t", [dense_layer(np.int16, 255)], ["portable"]
    yield "encoding::nibbles", [dense_layer(ml_dtypes.int4, 1 / 16)], ["portable"]
    yield "encoding::winograd", [image_layer()], ["cortex-m4 --max-flash=1M"]
    yield "etch::quantised::", integer_routines(), ["portable"]
    average = on_integers("r = AveragePool<kernel_shape=[2,2]>(a)", [1, 2, 3, 3])
    yield "etch::average_pool<", [average], ["portable"]
    yield "etch::gru<", [float_recurrence("GRU", 3)], ["portable"]
    yield "etch::lstm<", [float_recurrence("LSTM", 4)], ["portable"]
    yield "_trees", [tree("SUM"), tree("MAX")], ["portable"]
    transforms = [on_floats("y = DFT(x)", [1, length, 1]) for length in (16, 12)]
    yield "etch::stft", transforms, ["portable"]
    cubic = 'y = Resize<mode="cubic">(x, "", s)'
    yield "etch::resample", [on_floats(cubic, [1, 5], s=np.float32([1, 2]))], ["portable"]


def test_no_format_changes_without_the_fingerprint(tmp_path):
    contents = {}
    for marker, models, targets in samples():
        for model, target in itertools.product(models, targets):
            file = weights_file(model, tmp_path, *f"--target={target}".split(), "--name=net")
            code = "".join(path.read_text() for path in tmp_path.glob("out/net*pp"))
            words = re.findall(marker, "".join(code.split()))
            assert words, f"a sample for {target} no longer uses {marker}"
            contents.setdefault(words[0], set()).add(file[32:])
    rows = [
        f'{{"{word}", {zlib.crc32(b"".join(sorted(files))):#010x}}},'
        for word, files in sorted(contents.items())
    ]
    source = (ROOT / "importer/emit/fingerprint.cpp").read_text()
    if re.findall(r'\{"\S+", 0x\w+\},', source) != rows:
        table = "\n".join(rows)
        pytest.fail(
            "Weights are stored in a new way, which deployed firmware would misread. So that it "
            f"refuses them, give `formats` in importer/emit/fingerprint.cpp these rows:\n{table}"
        )
