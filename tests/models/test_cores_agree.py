"""NaN, infinities and exact arithmetic give the same results with every core and compiler.

Optimisers have special cases for comparisons and conversions, and some of them are wrong.
"""

import subprocess

import numpy as np
import pytest
from support import (
    AARCH64,
    CLANG,
    CORTEX_M,
    HEXAGON,
    RISCV,
    check,
    etch,
    inspect,
    model_from,
    noise,
    run,
    saved,
)

BUILDS = {
    "host": [],
    "aarch64": AARCH64,
    "aarch64 --flag=-Og": AARCH64,
    "cortex-m4": CORTEX_M,
    "cortex-m4 --compiler=clang++-19": [*CORTEX_M, CLANG],
    "cortex-m55": [*CORTEX_M, CLANG],
    "cortex-m55 --backend=portable": [*CORTEX_M, CLANG],
    "cortex-m55 --compiler=arm-none-eabi-g++": CORTEX_M,
    "hexagon": HEXAGON,
    "hexagon --flag=-Os": HEXAGON,
    "riscv64v": RISCV,
}
UNARY = """Abs Acos Acosh Asin Asinh Atan Atanh Ceil Celu Cos Cosh Elu Erf Exp Floor Gelu
    HardSigmoid HardSwish IsInf IsNaN LeakyRelu Log Mish Relu Round Selu Shrink Sigmoid Sign Sin
    Sinh Softplus Softsign Tan Tanh ThresholdedRelu"""
ALONG_ROWS = "ArgMax ArgMin Hardmax LogSoftmax Softmax"
PREDICATES = "Equal Greater GreaterOrEqual Less LessOrEqual"
BINARY = f"{PREDICATES} Max Min Mod<fmod=1> Pow PRelu"
CONDITIONS = [(op, other) for op in PREDICATES.split() for other in ("x", "zero", "s")]
# These are the same bit for bit.
EXACT = ["Add(x, y)", "Mul(x, y)", "Div(x, y)", "Reciprocal(x)", "Sqrt(x)"]
EXACT += ["RandomUniformLike<seed=1.0>(x)", "DequantizeLinear(bytes, sixteenth)"]
CALLS = [
    *EXACT,
    *(f"{op}(x)" for op in UNARY.split()),
    *(f"{op}<axis={axis}>(x)" for op in ALONG_ROWS.split() for axis in (2, 3)),
    *(f"{op}(x, {other})" for op in BINARY.split() for other in ("y", "zero", "s")),
    *(f"Reduce{op}(x, {axis})" for op in ("Max", "Min", "LogSumExp") for axis in ("down", "along")),
    *(f"Cast<to={to}>({source})" for to in (2, 3, 6, 7, 9, 10) for source in ("x", "half")),
    *(f"{op}(half)" for op in ("IsNaN", "Relu", "Sigmoid", "Sign")),
    *(f"Where({op}_{other}, y, s)" for op, other in CONDITIONS),
    "Where(missing, s, x)",
    "Where(either_side, y, s)",
    "Clip(x, zero, s)",
    "MaxPool<kernel_shape=[2,2]>(x)",
    "QuantizeLinear(x, step, middle)",
    "Relu(convolved)",
    "Relu(product)",
    "GridSample(y, grid)",
    "Sign(wide)",
    "Cast<to=10>(wide)",
    "Max(wide, other_wide)",
]


def special_values():
    steps = [f"{op}_{other} = {op}(x, {other})" for op, other in CONDITIONS]
    steps += [
        "half = Cast<to=10>(y)",
        "bytes = QuantizeLinear(y, sixteenth, middle)",
        "missing = IsNaN(x)",
        "either_side = Or(Less_zero, Greater_zero)",
        "convolved = Conv(x, filters)",
        "product = MatMul(x, matrix)",
        "grid = Reshape(x, pairs)",
        "wide = Cast<to=11>(x)",
        "other_wide = Cast<to=11>(y)",
    ]
    steps += [f"out{index} = {call}" for index, call in enumerate(CALLS)]
    outputs = ", ".join(f"out{index}" for index in range(len(CALLS)))
    model = model_from(
        f"g (float[1,1,8,37] x, float[1,1,8,37] y, float s) => ({outputs}) {{ {' '.join(steps)} }}",
        opset=20,
        zero=np.float32(0),
        step=np.float32(0.07),
        sixteenth=np.float32(1 / 16),
        middle=np.int8(3),
        down=[2],
        along=[3],
        pairs=[1, 4, 37, 2],
        filters=noise(5, 1, 2, 2),
        matrix=noise(37, 9),
    )
    x, y = noise(1, 1, 8, 37), noise(1, 1, 8, 37, seed=1)
    special = [np.nan, np.inf, -np.inf, 0.0, -0.0, 0.5]
    x[0, 0, 1, :36], y[0, 0, 1, :36] = (grid.ravel() for grid in np.meshgrid(special, special))
    x[0, 0, 3, 36], x[0, 0, 5, 9], x[0, 0, 7, 20] = np.nan, np.inf, -np.inf
    return model, {"x": x, "y": y, "s": np.float32(0.5)}


@pytest.fixture(scope="module")
def unoptimised(tmp_path_factory):
    model, inputs = special_values()
    results = run(
        model, tmp_path_factory.mktemp("plain"), inputs, "--target=portable", "--flag=-O0"
    )
    return dict(zip(CALLS, results, strict=True))


def test_the_unoptimised_build_follows_ieee(unoptimised):
    x, y, s = special_values()[1].values()
    for call, wanted in {
        "Relu(x)": np.maximum(x, 0),
        "Less(x, zero)": x < 0,
        "LessOrEqual(x, s)": x <= s,
        "Min(x, y)": np.minimum(x, y),
        "Where(missing, s, x)": np.where(np.isnan(x), s, x),
        "Where(either_side, y, s)": np.where((x < 0) | (x > 0), y, s),
    }.items():
        np.testing.assert_array_equal(unoptimised[call], wanted, err_msg=call)


@pytest.mark.parametrize("build", [pytest.param(each, marks=BUILDS[each]) for each in BUILDS])
def test_an_optimised_build_agrees(build, unoptimised, tmp_path):
    model, inputs = special_values()
    results = run(model, tmp_path, inputs, "--target", *build.split())
    wrong = []
    for call, got in zip(CALLS, results, strict=True):
        tolerance = 0 if call in EXACT else 1e-5
        if not np.allclose(got, unoptimised[call], tolerance, tolerance, equal_nan=True):
            wrong.append(call)
    assert wrong == []


@pytest.mark.parametrize("core", [pytest.param("riscv64v", marks=RISCV)])
@pytest.mark.parametrize("option", ["--flag=-O2", "--flag=-Os", "--language=c"])
def test_no_conversion_is_one_that_qemu_aborts_on(core, option, tmp_path):
    model = model_from(
        """g (float[1,200] x, float[13,1] column) => (y, whole, stored, real) {
        w = DequantizeLinear(bytes, step)  y = MatMul(x, w)  whole = Cast<to=6>(x)
        stored = QuantizeLinear(column, step, zero)
        other = QuantizeLinear(column, coarse, zero)
        real = DequantizeLinear(other, coarse, zero) }""",
        coarse=np.float32(0.03),
        zero=np.int8(-24),
        opset=19,
        bytes=np.int8(noise(200, 8) * 30),
        step=np.float32(0.01),
    )
    etch("prepare", saved(model, tmp_path), "-o", tmp_path / "built", "--target", core, option)
    [program] = (tmp_path / "built").glob("*.elf")
    code = subprocess.check_output(["riscv64-unknown-elf-objdump", "-d", program], text=True)
    assert "cvt.rtz" not in code and ("vsetivli" in code or option == "--language=c")


@pytest.mark.parametrize("core", [pytest.param("hexagon", marks=HEXAGON)])
def test_half_of_a_pair_of_registers_stays_alive(core, tmp_path):
    """With Clang 19's RDF pass, the program for this many tensors loses a load that it needs."""
    inputs = {f"x{at}": noise(at + 1) for at in range(40)}
    ports = ", ".join(f"float[{each.size}] {name}" for name, each in inputs.items())
    outputs = ", ".join(f"y{name}" for name in inputs)
    nodes = "  ".join(f"y{name} = Neg({name})" for name in inputs)
    model = model_from(f"g ({ports}) => ({outputs}) {{ {nodes} }}")
    options = ["--reuse-inputs", "--language=c", "--flag=-DHARNESS_REHEARSES"]
    check(model, tmp_path, inputs, "--target", core, *options)


@pytest.mark.parametrize("core", [pytest.param("riscv64v", marks=RISCV)])
def test_a_recurrent_layer_may_be_narrower_than_any_vector(core, tmp_path):
    model = model_from(
        "g (float[5,1,4] x) => (y) { y = LSTM<hidden_size=3>(x, w, r) }",
        w=noise(1, 12, 4),
        r=noise(1, 12, 3),
    )
    check(model, tmp_path, {"x": noise(5, 1, 4)}, "--target", core, "--flag=-O0")


@pytest.mark.parametrize(
    "build",
    [
        pytest.param(each, marks=BUILDS[each])
        for each in ("cortex-m55", "cortex-m55 --compiler=arm-none-eabi-g++")
    ],
)
def test_denormal_constants_are_not_flushed(build, tmp_path):
    model = model_from(
        """g (float[8,8] x, float[8,8] huge) => (scaled, after_product, shared, logarithm, sum) {
        scaled = Mul(huge, tiny)
        product = MatMul(huge, w)  after_product = Mul(product, tiny)
        small = Mul(huge, least)  gate = Tanh(small)  shared = Mul(small, gate)
        positive = Relu(x)  padded = Add(positive, least)  logarithm = Log(padded)
        terms = Mul(tiny, huge)  sum = ReduceMax(terms) }""",
        tiny=np.float32(np.arange(1, 9) * 1e-39),
        least=np.float32(1e-38),
        w=noise(8, 8),
    )
    inputs = {"x": noise(8, 8), "huge": noise(8, 8, seed=1) * np.float32(1e37)}
    check(model, tmp_path, inputs, "--target", *build.split())
    layers = inspect(model, tmp_path, "--target=cortex-m55")["layers"]
    assert "matmul" in [layer["operation"] for layer in layers]
