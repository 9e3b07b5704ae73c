"""--language c: the same plan, printed as C99."""

import ctypes
import math
import re
import subprocess

import numpy as np
import onnx
import pytest
from c_models import Result, called, every_integer_layer, generated
from support import (
    CLANG,
    CORTEX_M,
    HEXAGON,
    ROOT,
    assert_outputs,
    check,
    failure,
    model_from,
    needs,
    noise,
    refusal,
    run,
)

C = "--language=c"
GCC = ["gcc", "-std=c99", "-pedantic", "-Wall", "-Wextra", "-Werror", "-O1"]


def test_integer_results_are_the_bits_of_the_cpp(tmp_path):
    model = onnx.load(ROOT / "examples/quantised/digits_int8.onnx")
    inputs = {"image": np.random.default_rng(0).integers(-128, 128, (1, 1, 8, 8), np.int8)}
    wanted = run(model, tmp_path, inputs, "--target=portable", "--flag=-O0")
    np.testing.assert_array_equal(run(model, tmp_path, inputs, C, "--schedule=chained"), wanted)


@pytest.mark.parametrize(
    "op, gates, more", [("GRU", 3, ""), ("GRU", 3, ", linear_before_reset=1"), ("LSTM", 4, "")]
)
def test_recurrent_layers(tmp_path, op, gates, more):
    model = model_from(
        f"""g (float[5,2,3] x) => (float[] y, float[] h) {{
        y, h = {op}<hidden_size=7, direction="bidirectional"{more}>(x, w, r, b) }}""",
        w=noise(2, gates * 7, 3),
        r=noise(2, gates * 7, 7),
        b=noise(2, gates * 14),
    )
    inputs = {"x": noise(5, 2, 3)}
    wanted = run(model, tmp_path, inputs, "--target=portable", "--flag=-O0")
    assert_outputs(model, run(model, tmp_path, inputs, C), wanted)


def test_recurrent_layers_with_lengths_peepholes_and_other_activations(tmp_path):
    model = model_from(
        """g (float[5,3,2] x, int32[3] n) => (y, h, c, gy, gh, ry) {
        y, h, c = LSTM<hidden_size=3, direction="bidirectional">(x, w, r, , n, , start, peepholes)
        gy, gh = GRU<hidden_size=4, direction="bidirectional", clip=0.8,
            activations=["HardSigmoid", "ScaledTanh", "Affine", "ThresholdedRelu"],
            activation_alpha=[0.3, 1.5, -0.5, 0.1], activation_beta=[0.4, 0.7, 0.6]>(x, w, g, b, n)
        wide = Cast<to=11>(x)  ry = RNN<hidden_size=2, activations=["Softsign"]>(wide, d, d) }""",
        w=noise(2, 12, 2),
        r=noise(2, 12, 3),
        g=noise(2, 12, 4),
        b=noise(2, 24),
        start=noise(2, 3, 3),
        peepholes=noise(2, 9),
        d=np.float64(noise(1, 2, 2)),
    )
    inputs = {"x": noise(5, 3, 2), "n": np.int32([3, 0, 5])}
    wanted = run(model, tmp_path, inputs, "--target=portable", "--flag=-O0")
    generated(model, tmp_path)
    assert_outputs(model, called(GCC, tmp_path, inputs, wanted), wanted)
    assert "not allow" in failure(model, tmp_path, inputs | {"n": np.int32([3, 6, 5])}, C)


def test_resizing_at_run_time_gives_what_the_tables_of_fixed_sizes_give(tmp_path):
    mappings = "half_pixel half_pixel_symmetric pytorch_half_pixel align_corners asymmetric"
    modes = ['mode="linear"', 'mode="cubic"', 'mode="cubic", exclude_outside=1']
    modes += [f'nearest_mode="{each}"' for each in ("floor", "ceil", "round_prefer_ceil")]
    ways = [
        f'{mode}, coordinate_transformation_mode="{mapping}"'
        for mode in [*modes, 'mode="nearest"']
        for mapping in [*mappings.split(), "tf_crop_and_resize"]
    ]
    nodes = [f"Resize<{way}>(x, roi, , sizes)" for way in ways]
    nodes += ['Resize<mode="linear", antialias=1>(x, , scales)', "Resize(x, , scales)"]
    outputs = ", ".join(f"y{at}" for at in range(len(nodes)))
    body = "  ".join(f"y{at} = {node}" for at, node in enumerate(nodes))
    model = model_from(
        f"g (float[2,n] x, float[2,m] like) => ({outputs}) {{ sizes = Shape(like)  {body} }}",
        roi=np.float32([0, -0.25, 1, 0.875]),
        scales=np.float32([1, 0.4]),
    )
    for n, m in ((6, 9), (12, 1)):
        inputs = {"x": noise(2, n), "like": noise(2, m)}
        wanted = run(model, tmp_path, inputs, C, "--flag=-O0")
        got = run(model, tmp_path, inputs, C, "--flag=-O0", "--max=n=12", "--max=m=9")
        assert_outputs(model, got, wanted)


def test_a_spectrum_and_an_index_over_two_axes(tmp_path):
    model = model_from(
        """g (float[1,40,2] x) => (float[] y, int64[] z) {
        y = STFT<onesided=0>(x, hop, window)  flat = Flatten(x)  z = ArgMax<axis=1>(flat) }""",
        hop=np.int64(5),
        window=noise(12),
    )
    inputs = {"x": noise(1, 40, 2)}
    wanted = run(model, tmp_path, inputs, "--target=portable", "--flag=-O0")
    assert_outputs(model, run(model, tmp_path, inputs, C), wanted)


def test_halves_and_integers_keep_their_rules(tmp_path):
    model = model_from("""g (float[6] x, int64[6] a, int64[6] b)
        => (float16[] h, float[] back, int64[] q, int64[] m) {
        h = Cast<to=10>(x)  back = Cast<to=1>(h)  q = Div(a, b)  m = Mod(a, b) }""")
    x = np.float32([0, -1e-7, 6.1e-5, 0.3333, 2049, 65519])
    inputs = {"x": x, "a": np.array([5, -5, 5, -5, 0, 2**40]), "b": np.array([2, 2, -2, -2, 3, -1])}
    h, back, q, m = run(model, tmp_path, inputs, C)
    assert h.tobytes() == x.astype(np.float16).tobytes()
    np.testing.assert_array_equal(back, h.astype(np.float32))
    assert (list(q), list(m)) == ([2, -2, -2, 2, 0, -(2**40)], [1, 1, -1, -1, 0, 0])


def test_a_chain_may_end_in_an_integer_mean_and_a_scale_may_be_found_as_it_runs(tmp_path):
    model = model_from(
        """g (int8[1,2,24,24] q, float[40] x, float s, int8 z) => (int8[] mean, int8[] y) {
        a = DequantizeLinear(q, unit, zero)  w = DequantizeLinear(bytes, unit)  c = Conv(a, w)
        cq = QuantizeLinear(c, step, zero)  b = DequantizeLinear(cq, step, zero)
        m = GlobalAveragePool(b)  mean = QuantizeLinear(m, unit, zero)
        y = QuantizeLinear(x, s, z) }""",
        unit=np.float32(0.02),
        step=np.float32(0.2),
        zero=np.int8(-5),
        bytes=np.int8(noise(16, 2, 3, 3) * 25),
    )
    inputs = {"q": np.int8(noise(1, 2, 24, 24) * 25), "x": noise(40)}
    inputs |= {"s": np.array(0.01, np.float32), "z": np.array(9, np.int8)}
    wanted = run(model, tmp_path, inputs, "--target=portable", "--flag=-O0", "--schedule=fastest")
    assert "mean_of_sums" in generated(model, tmp_path, "--schedule=chained").read_text()
    assert_outputs(model, called(GCC, tmp_path, inputs, wanted), wanted)


@needs("tcc", "tcc")
def test_every_integer_layer_gives_the_bits_of_the_cpp(tmp_path):
    model, inputs = every_integer_layer()
    wanted = run(model, tmp_path, inputs, "--target=portable", "--flag=-O0")
    assert all(len(np.unique(each)) > 3 for each in wanted)
    assert "float" not in generated(model, tmp_path).read_text()
    for compiler in (GCC, ["tcc", "-Wall", "-Werror"], ["g++", "-xc++", "-std=c++11", *GCC[2:]]):
        for pair in zip(called(compiler, tmp_path, inputs, wanted), wanted, strict=True):
            np.testing.assert_array_equal(*pair)


@needs("tcc", "tcc")
def test_functions_of_floats_need_only_the_square_root_from_libm(tmp_path):
    unary = {op: getattr(np, op.lower()) for op in "Exp Log Sqrt Floor Ceil Abs".split()}
    for op in "Sin Cos Tan Sinh Cosh Tanh".split():
        unary |= {op: getattr(np, op.lower()), f"A{op.lower()}": getattr(np, f"arc{op.lower()}")}
    unary |= {"Round": np.rint, "Erf": np.vectorize(math.erf)}
    unary["Softplus"] = lambda x: np.logaddexp(0, x)
    unary["Elu"] = lambda x: np.where(x < 0, np.expm1(x), x)
    sizes = [0, 1e-42, 1e-20, 0.5, 1, 1.5, 2, 2.5, 3, 89, 1e30, 3e38, np.inf, np.nan]
    sizes += list(np.geomspace(1e-4, 1e9, 60)) + list(np.linspace(0.01, 4, 60))
    x = np.float32([*sizes, *np.negative(sizes)])
    nodes = " ".join(f"y{op} = {op}(x)" for op in unary)
    outputs = ", ".join(f"float[] y{op}" for op in unary)
    model = model_from(
        f"""g (float[{len(x)}] x, float[{len(x)},1] z)
        => ({outputs}, float[] p, float[] m)
        {{ {nodes} p = Pow(x, z)  m = Mod<fmod=1>(table, z) }}""",
        table=x,
    )
    with np.errstate(all="ignore"):
        exact = x.astype(np.float64)
        wanted = [function(exact) for function in unary.values()]
        wanted += [function(exact, exact[:, None]) for function in (np.power, np.fmod)]
        wanted = [each.astype(np.float32) for each in wanted]

    source = generated(model, tmp_path)
    for compiler in (GCC, ["tcc", "-Wall", "-Werror"]):
        results = called(compiler, tmp_path, {"x": x, "z": x}, wanted)
        for name, *pair in zip([*unary, "Pow", "Mod"], results, wanted, strict=True):
            np.testing.assert_allclose(*pair, rtol=1e-6, atol=3e-45, err_msg=name)
    subprocess.run(["gcc", "-fno-builtin", "-c", source], cwd=tmp_path, check=True)
    needed = subprocess.check_output(["nm", "-uj", "net.o"], cwd=tmp_path, text=True).split()
    assert set(needed) - {"__stack_chk_fail"} == {"memcpy", "sqrtf"}


@pytest.mark.parametrize("bits", [4, 8, 16])
def test_weights_keep_their_width(tmp_path, bits):
    stored = np.random.default_rng(0).integers(-8, 8, (128, 64))
    nodes = "w = Cast<to=1>(q)" if bits == 16 else "w = DequantizeLinear<axis=1>(q, scales)"
    model = model_from(
        f"g (float[1,128] x) => (float[] y) {{ {nodes}  y = MatMul(x, w) }}",
        opset=21,
        q=stored.astype({4: onnx.helper.tensor_dtype_to_np_dtype(22), 8: "i1", 16: "f2"}[bits]),
        scales=np.abs(noise(64)),
    )
    x = noise(1, 128)
    wanted = np.float32(x @ stored * (1 if bits == 16 else np.abs(noise(64))))
    source = generated(model, tmp_path)
    assert_outputs(model, called(GCC, tmp_path, {"x": x}, [wanted]), [wanted])
    subprocess.run([*GCC, "-c", source], cwd=tmp_path, check=True)
    listing = subprocess.check_output(["size", "net.o"], cwd=tmp_path, text=True)
    assert 0 < int(listing.split()[6]) - stored.size * bits // 8 < 2000


def test_scatters_ranking_and_8_bit_floats(tmp_path):
    model = model_from(
        """g (float[3,9] x, int64[2,9] i, float[2,9] u, int64[2,1] rows)
        => (float[] s, float[] n, float[] e, float[] top, int64[] at, float[] back) {
        s = ScatterElements<reduction="add">(x, i, u)  n = ScatterND(x, rows, u)
        e = GatherElements(x, i)  top, at = TopK(x, k)
        small = Cast<to=17>(u)  back = Cast<to=1>(small) }""",
        opset=21,
        k=[4],
    )
    indices = np.random.default_rng(0).integers(-3, 3, (2, 9))
    inputs = {"x": noise(3, 9).round(), "i": indices, "u": noise(2, 9) ** 9, "rows": [[2], [0]]}
    check(model, tmp_path, {name: np.array(each) for name, each in inputs.items()}, C, "--flag=-O0")


@CLANG
def test_a_broadcast_product_is_one_loop_nest_which_clang_vectorises(tmp_path):
    model = model_from("""g (float[1,8,1,208] x) => (float[] y) {
        mean = GlobalAveragePool(x)  gate = Sigmoid(mean)  y = Mul(x, gate) }""")
    source = generated(model, tmp_path)
    lines = source.read_text().splitlines()
    [start] = [at for at, line in enumerate(lines) if line.startswith("ETCH_STEP void step_mul")]
    loops = [at + 1 for at in range(start, lines.index("}", start)) if "for (" in lines[at]]
    assert len(loops) == 2
    assert int(re.findall(r"ARENA_BYTES (\d+)", (tmp_path / "net.h").read_text())[0]) < 208 * 4
    clang = ["clang-19", "-O2", "-Rpass=loop-vectorize", "-c", "net.c"]
    remarks = subprocess.run(clang, cwd=tmp_path, capture_output=True, text=True, check=True).stderr
    assert re.search(rf"net.c:{loops[1]}:\d+: remark: vectorized loop", remarks)


@pytest.mark.parametrize("core", [pytest.param("cortex-m4", marks=CORTEX_M)])
def test_gcc_keeps_a_step_that_transposes_within_the_arena(core, tmp_path):
    model = model_from(
        """g (int8[1,4,4,24] x, int8[5,4,2,12] rest) => (y, z) {
        pooled = MaxPool<kernel_shape=[1,1], strides=[2,2]>(x)  z = Abs(pooled)
        negated = Neg(rest)  all = Concat<axis=0>(pooled, negated)  y = Neg(all) }"""
    )
    inputs = {"x": np.int8(noise(1, 4, 4, 24) * 30), "rest": np.int8(noise(5, 4, 2, 12) * 30)}
    check(model, tmp_path, inputs, C, "--target", core)


@pytest.mark.parametrize("core", [pytest.param("hexagon", marks=HEXAGON)])
def test_a_core_with_no_libm_is_lent_an_exact_square_root(core, tmp_path):
    x = np.random.default_rng(0).integers(0, 1 << 31, 2000, np.uint32).view(np.float32)
    x[:7] = [0, -0.0, -1, np.inf, 1e-45, 4, 2]
    model = model_from("g (float[2000] x) => (y) { y = Sqrt(x) }")
    with np.errstate(invalid="ignore"):
        wanted = np.sqrt(x)
    np.testing.assert_array_equal(run(model, tmp_path, {"x": x}, C, "--target", core)[0], wanted)


@pytest.mark.parametrize("core", [pytest.param("hexagon", marks=HEXAGON)])
def test_and_the_activations_of_a_network_in_doubles(core, tmp_path):
    sizes = [0, 1e-310, 1e-20, *np.geomspace(1e-4, 700, 40), 709.7, 750, 1e300, np.inf, np.nan]
    x = np.float64([*sizes, *np.negative(sizes)])
    functions = {"Exp": np.exp, "Log": np.log, "Tanh": np.tanh, "Sqrt": np.sqrt, "Abs": np.abs}
    functions["Sigmoid"] = lambda x: 1 / (1 + np.exp(-x))
    functions["Softplus"] = lambda x: np.logaddexp(0, x)
    functions["Elu"] = lambda x: np.where(x < 0, np.expm1(x), x)
    nodes = "  ".join(f"y{op} = {op}(x)" for op in functions)
    model = model_from(f"g (double[{len(x)}] x) => (y{', y'.join(functions)}) {{ {nodes} }}")
    results = run(model, tmp_path, {"x": x}, C, "--target", core)
    with np.errstate(all="ignore"):
        for (op, function), got in zip(functions.items(), results, strict=True):
            np.testing.assert_allclose(got, function(x), rtol=2e-15, atol=1e-320, err_msg=op)


@pytest.mark.parametrize("options", [[], ["--io-in-arena"]])
def test_many_tensors_are_checked_for_overlaps_in_a_few_lines_each(tmp_path, options):
    outputs = ", ".join(f"y{at}" for at in range(60))
    nodes = "  ".join(f"y{at} = LeakyRelu<alpha={at}.0>(x)" for at in range(60))
    model = model_from(f"g (float[4] x) => ({outputs}) {{ {nodes} }}")
    assert generated(model, tmp_path, *options).read_text().count("overlap(") < 70
    x = np.float32([-1, 0, 1, 2])
    np.testing.assert_array_equal(called(GCC, tmp_path, {"x": x}, [x] * 60)[59], [-59, 0, 1, 2])

    net_run = ctypes.CDLL(tmp_path / "gcc.so").net_run
    net_run.restype = Result
    arena, rows = np.zeros(4096, np.uint8), np.zeros((60, 4), np.float32)
    places = [arena, x, *rows[:59], rows[7]]
    outcome = net_run(*(ctypes.c_void_p(each.ctypes.data) for each in places))
    assert (b"in the place of another" if options else b"overlaps") in outcome.where


@pytest.mark.parametrize("options", [[], ["--io-in-arena"]])
def test_a_state_that_lies_in_the_arena_is_an_error(tmp_path, options):
    model = model_from(
        """g (float[4] x, float[4] sum) => (y, next) {
        shares = Softmax(x)  next = Add(shares, sum)  y = Softmax(next) }"""
    )
    generated(model, tmp_path, "--state=sum=next", *options)
    subprocess.run([*GCC, "-shared", "-fPIC", "net.c", "-o", "net.so"], cwd=tmp_path, check=True)
    net_run = ctypes.CDLL(tmp_path / "net.so").net_run
    net_run.restype = Result
    arena, apart, x, y = np.zeros((4, 256), np.float32)
    for state, code in ((apart, 0), (arena, 4)):
        places = (arena, state, x, y)
        assert net_run(*(ctypes.c_void_p(each.ctypes.data) for each in places)).code == code


def test_a_chain_is_plain_c_and_cpp(tmp_path):
    model = onnx.load(ROOT / "examples/quantised/digits_int8.onnx")
    source = generated(model, tmp_path, "--schedule=chained")
    assert not (tmp_path / "etch").exists()
    for language in (["gcc", "-std=c99"], ["g++", "-std=c++11", "-xc++"]):
        subprocess.run([*language, *GCC[2:], "-O2", "-c", source], cwd=tmp_path, check=True)


def test_what_it_cannot_print_is_refused_by_node(tmp_path):
    model = model_from("g (float[3,3] x) => (float[] y) { [volume] y = Det(x) }")
    assert 'node "volume" (Det): --language c has no' in refusal(model, tmp_path, C)
