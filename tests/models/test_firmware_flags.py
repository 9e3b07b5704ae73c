"""Integer layers give the same bits under the flags that firmware is built with."""

import re
import subprocess

import numpy as np
import pytest
from support import (
    CLANG,
    CORTEX_M,
    ROOT,
    assert_outputs,
    etch,
    model_from,
    needs_cortex_m,
    run,
    saved,
)

GCC = "--compiler=arm-none-eabi-g++"
WITHOUT_HELIUM = f"{GCC} --flag=-mcpu=cortex-m55+nomve"
AS_IN_ZEPHYR = f"{GCC} --flag=-Werror=double-promotion --flag=-includeZEPHYR"
BUILDS = {
    "cortex-m4 --flag=-ftrapv": CORTEX_M,
    "cortex-m4 --flag=-mno-unaligned-access": CORTEX_M,
    "cortex-m4 --flag=-mno-unaligned-access --language=c": CORTEX_M,
    "cortex-m4 --flag=-mno-unaligned-access --compiler=clang++-19": [*CORTEX_M, CLANG],
    "cortex-m55 --flag=-ftrapv --compiler=arm-none-eabi-g++": CORTEX_M,
    "cortex-m55 --flag=-mcpu=cortex-m55+nofp": [*CORTEX_M, CLANG],
    f"cortex-m55 {WITHOUT_HELIUM}": CORTEX_M,
    f"cortex-m55 {AS_IN_ZEPHYR}": CORTEX_M,
}


@pytest.fixture(scope="module")
def layers(tmp_path_factory):
    """Each routine in assembly and each copy of bytes, at odd sizes, with the portable results."""
    random = np.random.default_rng(0)

    def draw(*shape):
        return random.integers(-128, 128, shape, np.int8)

    model = model_from(
        """g (int8[1,3,9,7] x, int8[1,75] v, int8[2,5,11] m, int64[3] picks) =>
             (int8[] sum, int8[] dense, int8[] square, int8[] picked, int8[] joined) {
        a = QLinearConv<pads=[1,1,1,1]>(x, unit, zero, filters, step, zero, unit, zero)
        b = QLinearConv<pads=[1,1,1,1], group=8>(a, unit, zero, depthwise, step, zero, unit, zero)
        ra = DequantizeLinear(a, unit, zero)  rb = DequantizeLinear(b, unit, zero)
        real = Add(ra, rb)  sum = QuantizeLinear(real, wide, zero)
        dense = QLinearMatMul(v, unit, zero, matrix, step, zero, unit, zero)
        turned = Transpose<perm=[0,2,1]>(m)
        square = QLinearMatMul(m, unit, zero, turned, step, zero, unit, zero)
        picked = Gather<axis=1>(m, picks)
        joined = Concat<axis=2>(m, square) }""",
        unit=np.float32(0.1),
        wide=np.float32(0.17),
        step=np.float32(0.0021),
        zero=np.int8(0),
        filters=draw(8, 3, 3, 3),
        depthwise=draw(8, 1, 3, 3),
        matrix=draw(75, 13),
    )
    inputs = {"x": draw(1, 3, 9, 7), "v": draw(1, 75), "m": draw(2, 5, 11)}
    inputs["picks"] = np.int64([3, 1, 2])
    folder = tmp_path_factory.mktemp("portable")
    return model, inputs, run(model, folder, inputs, "--target=portable", "--flag=-O0")


@pytest.mark.parametrize("build", [pytest.param(each, marks=BUILDS[each]) for each in BUILDS])
def test_integer_layers_keep_their_bits(layers, build, tmp_path):
    model, inputs, wanted = layers
    words = [word.replace("ZEPHYR", str(ROOT / "tests/models/zephyr.h")) for word in build.split()]
    assert_outputs(model, run(model, tmp_path, inputs, "--target", *words), wanted)


@needs_cortex_m
def test_without_helium_the_products_are_the_dsp_extensions(layers, tmp_path):
    path = saved(layers[0], tmp_path)
    etch("compile", path, "-o", tmp_path / "out", "--target=cortex-m55", "--only-used-headers")
    core = ["-mcpu=cortex-m55+nomve+nofp", "-O1", "-I.", "-S", "-o-", "model.cpp"]
    code = subprocess.check_output(["arm-none-eabi-g++", *core], cwd=tmp_path / "out", text=True)
    assert "smlad" in code and "vldrb" not in code


def test_nothing_is_computed_while_registers_are_bound():
    """include/etch/simd/thumb.hpp says why."""
    text = "".join(path.read_text() for path in (ROOT / "include").rglob("*.hpp"))
    values = re.findall(r'\bregister [^;]* asm\("\w+"\) = ([^;]*);', text)
    assert values
    assert [value for value in values if not value.isidentifier()] == []
