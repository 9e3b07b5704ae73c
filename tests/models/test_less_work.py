"""Work that the importer leaves out. Each test asks that it is gone, and that results stay."""

import numpy as np
import onnx
import pytest
from support import assert_same, check, etch, inspect, model_from, noise, run, saved

QUICK = ["--target=portable", "--flag=-O0"]
SPECIAL = np.float32([-np.inf, -3, -0.7, -0.0, 0, 1e-20, 0.3, 2, 1e19, np.inf, np.nan])


def graph_of(model, folder, *options):
    return etch("inspect", saved(model, folder), "--graph=rewrite", *options).stdout


def pruned(*shape, density=0.1):
    return noise(*shape) * (np.random.default_rng(1).random(shape) < density)


def pruned_layers():
    text = """g (float[7, 50] rows, float[1, 50] row, float[2, 6, 5, 7] image) => (a, b, c, d, e) {
        p = Gemm(rows, w, bias)  a = Relu(p)  b = MatMul(row, w)
        t = Transpose(rows)  c = MatMul(left, t)
        d = Conv<pads = [1, 0, 1, 2], strides = [1, 2]>(image, filters)
        e = Conv<dilations = [2, 3]>(image, filters) }"""
    w = pruned(50, 33)
    w[:, 4] = 0
    return model_from(text, w=w, bias=noise(33), left=pruned(30, 50), filters=pruned(21, 6, 3, 3))


@pytest.mark.parametrize("options", [QUICK, ["--max-flash=20000", "--flag=-O0"]])
def test_skipped_zeros_still_make_nan_of_infinities(options, tmp_path):
    model = pruned_layers()
    inputs = {"rows": noise(7, 50), "row": noise(1, 50), "image": noise(2, 6, 5, 7)}
    inputs["rows"][1, 3] = inputs["rows"][6, [0, 49]] = inputs["row"][0, 8] = np.inf
    inputs["rows"][2, 9] = inputs["image"][1, 2, 0, 3] = np.nan
    inputs["image"][0, 0, 4, 6] = -np.inf
    assert graph_of(model, tmp_path, *options[:1]).count("= sparse_") == 5
    with np.errstate(invalid="ignore"):
        check(model, tmp_path, inputs, *options)


def test_a_pruned_layer_shrinks(tmp_path):
    w = pruned(200, 100)
    model = model_from("g (float[1, 200] x) => (y) { y = MatMul(x, w) }", w=w)
    (layer,) = inspect(model, tmp_path, "--target=cortex-m4")["layers"]
    assert layer["weight_bytes"] <= 6 * (np.count_nonzero(w) + 100)


@pytest.mark.parametrize("option", ["--weights-at-run-time", "--language=c"])
def test_zeros_are_kept_for_a_file_of_weights_and_for_c(option, tmp_path):
    assert "sparse" not in graph_of(pruned_layers(), tmp_path, "--target=cortex-m4", option)


@pytest.mark.parametrize("language", ["c++", "c"])
def test_small_powers_are_products_with_the_special_values_of_pow(language, tmp_path):
    exponents = [4, 5, 7, 16, -1, -2, -3, 0.5, -0.5, 1.5]
    names = [f"y{at}" for at in range(len(exponents))]
    nodes = " ".join(f"{name} = Pow(x, to_{name})" for name in names)
    constants = {f"to_{name}": np.float32(e) for name, e in zip(names, exponents, strict=True)}
    model = model_from(f"g (float[11] x) => ({', '.join(names)}) {{ {nodes} }}", **constants)
    assert "pow" not in graph_of(model, tmp_path)
    results = run(model, tmp_path, {"x": SPECIAL}, *QUICK, f"--language={language}")
    for got, exponent in zip(results, exponents, strict=True):
        with np.errstate(all="ignore"):
            # An array of exponents, since NumPy takes `sqrt` for a single 0.5.
            wanted = np.power(np.float64(SPECIAL), np.full(11, exponent)).astype(np.float32)
        np.testing.assert_allclose(got, wanted, 2e-6, 1e-44, err_msg=str(exponent))
        numbers = ~np.isnan(wanted)
        np.testing.assert_array_equal(np.signbit(got[numbers]), np.signbit(wanted[numbers]))


def test_the_square_of_a_root_is_neither_unless_its_rounding_shows(tmp_path):
    text = """g (float[11] x, float[3, 4, 2] z) => (y, power) {
        r = Sqrt(x)  y = Mul(r, r)
        size = ReduceL2<keepdims = 0>(z, last)  t = Transpose(size)  power = Pow(t, two) }"""
    model = model_from(text, last=[-1], two=np.float32(2))
    assert "sqrt" not in graph_of(model, tmp_path)
    z = noise(3, 4, 2)
    y, power = run(model, tmp_path, {"x": SPECIAL, "z": z}, *QUICK)
    np.testing.assert_array_equal(y, np.where(SPECIAL < 0, np.nan, SPECIAL))
    assert_same(power, (z**2).sum(-1).T)
    floored = "g (float[3] x) => (y) { r = Sqrt(x)  s = Mul(r, r)  y = Floor(s) }"
    assert "sqrt" in graph_of(model_from(floored), tmp_path)


UNPACKING = """wide = Cast<to = 6>(image)  negative = Less(wide, zero)  flipped = Neg(wide)
    chosen = Where(negative, flipped, wide)  low = BitwiseAnd(chosen, mask)
    a = Cast<to = 1>(low)  b = Cast<to = 1>(wide)  c = Mul(b, gains)
    planes = Concat<axis = 1>(a, c)"""


def unpacking(ending, outputs="y", pixels="uint16"):
    constants = {"zero": np.int32(0), "mask": np.int32(31), "gains": noise(12)}
    constants |= {"first": [9, 1], "end": [2, 7], "axes": [3, 2], "steps": [-2, 1]}
    constants |= {"scales": np.float32([1, 1, 0.5, 0.75]), "columns": [7, -1, 0]}
    text = f"g ({pixels}[1, 1, 10, 12] image) => ({outputs}) {{ {UNPACKING} {ending} }}"
    return model_from(text, **constants)


@pytest.mark.parametrize(
    ("ending", "shape"),
    [
        ("y = Slice(planes, first, end, axes, steps)", "[1, 1, 6, 4]"),
        ('y = Resize(planes, "", scales)', "[1, 1, 5, 9]"),
        ("y = Gather<axis = 3>(planes, columns)", "[1, 1, 10, 3]"),
    ],
)
def test_a_selection_goes_before_the_work_that_feeds_it(ending, shape, tmp_path):
    model = unpacking(ending)
    work = [line for line in graph_of(model, tmp_path).splitlines() if "= cast(" in line]
    assert len(work) == 4  # the first is repeated for each of its two users
    assert all(line.endswith(shape) for line in work)
    image = np.random.default_rng(0).integers(0, 65536, (1, 1, 10, 12), np.uint16)
    check(model, tmp_path, {"image": image}, *QUICK, "--language=c")


def test_work_that_is_also_needed_whole_is_done_once(tmp_path):
    model = unpacking("y = Slice(planes, first, end, axes, steps)", "y, c")
    assert graph_of(model, tmp_path).count("= multiply(") == 1


@pytest.mark.parametrize(("pixels", "chooses"), [("uint16", False), ("int16", True)])
def test_unsigned_pixels_are_never_negative(pixels, chooses, tmp_path):
    model = unpacking("y = Identity(planes)", pixels=pixels)
    assert ("where" in graph_of(model, tmp_path)) == chooses


def test_pixels_are_scaled_without_a_division_and_to_the_same_bits(tmp_path):
    text = """g (uint8[256] bytes, int16[65536] samples) => (a, b, c) {
        x = Cast<to = 1>(bytes)  a = Div(x, white)  b = Div(x, grey)
        y = Cast<to = 1>(samples)  c = Div(y, loudest) }"""
    divisors = {"white": np.float32(255), "grey": np.float32(127.5), "loudest": np.float32(32767)}
    model = model_from(text, **divisors)
    assert "divide" not in graph_of(model, tmp_path)
    inputs = {"bytes": np.arange(256, dtype=np.uint8), "samples": np.arange(65536).astype(np.int16)}
    results = run(model, tmp_path, inputs, *QUICK)
    dividends = [inputs["bytes"], *inputs.values()]
    for got, x, divisor in zip(results, dividends, divisors.values(), strict=True):
        np.testing.assert_array_equal(got, np.float32(x) / divisor)


def isolation_trees(rows, ending):
    """Three stumps on columns of their own, whose leaves are looked up as skl2onnx has it."""
    nodes = ""
    for tree in range(3):
        nodes += f"""x{tree} = Gather<axis = 1>(x, columns{tree})
            leaf{tree} = ai.onnx.ml.TreeEnsembleRegressor<n_targets = 1, nodes_treeids = [0, 0, 0],
                nodes_nodeids = [0, 1, 2], nodes_modes = ["BRANCH_LEQ", "LEAF", "LEAF"],
                nodes_featureids = [{tree % 2}, 0, 0], nodes_values = [0.0, 0.0, 0.0],
                nodes_truenodeids = [1, 0, 0], nodes_falsenodeids = [2, 0, 0],
                target_treeids = [0, 0], target_nodeids = [1, 2], target_ids = [0, 0],
                target_weights = [1.0, 2.0]>(x{tree})
            key{tree} = Cast<to = 7>(leaf{tree})
            size{tree} = ai.onnx.ml.LabelEncoder<keys_int64s = [5, 1], default_float = 9.0,
                values_floats = [3.0, {tree + 2}.0]>(key{tree})
            depth{tree} = Log(size{tree}) """
    columns = {"columns0": [4, 0, 1], "columns1": [1, 3], "columns2": [-3, 0, 4]}
    model = model_from(f"g (float[{rows}, 5] x) => (y) {{ {nodes} {ending} }}", **columns)
    model.opset_import.append(onnx.helper.make_opsetid("ai.onnx.ml", 3))
    return model


@pytest.mark.parametrize(
    ("rows", "ending", "combine"),
    [
        (1, "y = Sum(depth0, depth1, depth2)", sum),
        ("n", "y = Sum(depth0, depth1, depth2)", sum),
        (6, "y = Concat<axis = 1>(depth0, depth1, depth2)", np.hstack),
        (6, "y = Concat<axis = 0>(depth0, depth1, depth2)", np.vstack),
    ],
)
def test_trees_that_come_one_by_one_are_one_table(rows, ending, combine, tmp_path):
    model, bound = isolation_trees(rows, ending), ["--max=n=8"] * (rows == "n")
    graph = graph_of(model, tmp_path, *bound)
    assert graph.count("sum_trees") == 1
    assert "gather" not in graph
    assert "log" not in graph
    x = noise(1 if rows == 1 else 6, 5)
    depths = [np.log(np.where(x[:, [at]] <= 0, t + 2, 9)) for t, at in enumerate([4, 3, 2])]
    (y,) = run(model, tmp_path, {"x": x}, *QUICK, "--language=c", *bound)
    assert_same(y, np.float32(combine(depths)))
