"""Convolutional networks through each float kernel and rewrite, on each kind of target."""

import json
import subprocess

import numpy as np
import pytest
from support import (
    AARCH64,
    CORTEX_M,
    check,
    etch,
    inspect,
    model_from,
    needs_cortex_m,
    noise,
    saved,
)


def network():
    return model_from(
        """g (float[1,3,21,26] x) => (float[] scores, float[] map, float[] line) {
        padded = Pad(x, border)
        c1 = Conv<strides=[1,2]>(padded, w1)
        n1 = BatchNormalization(c1, scale, shift, shift, variance)
        r1 = Relu(n1)
        c2 = Conv<pads=[1,1,1,1]>(r1, w2, shift)
        sum = Add(c2, r1)
        s2 = Sigmoid(sum)  a2 = Mul(sum, s2)
        c3 = Conv<pads=[2,2,2,2], dilations=[2,2]>(a2, w2)
        e3 = Erf(c3)  g3 = Add(e3, one)  a3 = Mul(c3, g3)
        d4 = Conv<group=24, pads=[1,1,1,1], strides=[2,2]>(a3, w4)
        p4 = MaxPool<kernel_shape=[3,3], strides=[2,2], pads=[1,1,1,1]>(a3)
        both = Concat<axis=1>(d4, p4)
        map = Conv(both, w5)
        gate = GlobalAveragePool(map)
        scaled = Mul(map, gate)
        flat = Flatten(scaled)
        logits = Gemm<transB=1>(flat, w6)
        scores = Softmax(logits)
        row = Reshape(a2, long)
        line = Conv<pads=[2,2]>(row, w7) }""",
        border=[0, 0, 1, 0, 0, 0, 1, 2],
        long=[1, 24, -1],
        one=np.float32(1),
        scale=noise(24, seed=1),
        shift=noise(24, seed=2),
        variance=np.abs(noise(24)) + 1,
        w1=noise(24, 3, 3, 3) / 5,
        w2=noise(24, 24, 3, 3) / 15,
        w4=noise(24, 1, 3, 3) / 3,
        w5=noise(5, 48, 1, 1) / 7,
        w6=noise(10, 5 * 11 * 7) / 20,
        w7=noise(70, 24, 5) / 11,
    )


@pytest.mark.parametrize(
    "options",
    [
        pytest.param(["--threads", "2", "--reuse-inputs"], id="host"),
        pytest.param(
            ["--target", "cortex-m4"],
            id="cortex-m4",
            marks=CORTEX_M,
        ),
        pytest.param(
            ["--target", "aarch64"],
            id="aarch64",
            marks=AARCH64,
        ),
    ],
)
def test_network_matches_the_reference(options, tmp_path):
    check(network(), tmp_path, {"x": noise(1, 3, 21, 26)}, *options)


def test_layers_are_fused(tmp_path):
    layers = [layer["operation"] for layer in inspect(network(), tmp_path)["layers"]]
    assert layers[:5] == [
        "conv+add+relu",
        "winograd+add+add+silu",
        "winograd+composed_erf",
        "depthwise",
        "max_pool",
    ]
    assert "copy" not in layers[:9]


def test_the_same_model_gives_the_same_source(tmp_path):
    for folder in ("first", "second"):
        etch("compile", saved(network(), tmp_path), "-o", tmp_path / folder)
    for file in (tmp_path / "first").glob("model*"):
        assert file.read_bytes() == (tmp_path / "second" / file.name).read_bytes()


@needs_cortex_m
def test_firmware_needs_no_allocator_exceptions_or_start_up_code(tmp_path):
    etch("compile", saved(network(), tmp_path), "-o", tmp_path, "--target", "cortex-m4")
    core = ["-mcpu=cortex-m4", "-mfpu=fpv4-sp-d16", "-mfloat-abi=hard", "-mthumb"]
    flags = ["-std=c++17", "-O2", "-fno-exceptions", "-fno-rtti", "-Wall", "-Wextra", "-Werror"]
    subprocess.run(
        ["arm-none-eabi-g++", *core, *flags, "-I.", "-c", "model.cpp"], cwd=tmp_path, check=True
    )
    listing = subprocess.check_output(["arm-none-eabi-nm", "model.o"], cwd=tmp_path, text=True)
    symbols = [line.split()[-2:] for line in listing.splitlines()]
    assert ["T", "model_run"] in symbols
    assert {name for kind, name in symbols if kind == "U"} <= {"memcpy", "memmove", "memset"}
    assert [name for kind, name in symbols if kind in "bBdD" or "GLOBAL__sub" in name] == []


@needs_cortex_m
def test_bench_counts_instructions_per_layer(tmp_path):
    model = model_from("g (float[1,64] x) => (float[] y) { y = MatMul(x, w) }", w=noise(64, 32))
    report = json.loads(
        etch("bench", saved(model, tmp_path), "--target=cortex-m4", "--json").stdout
    )
    assert report["instructions"] > report["layers"][0]["instructions"] > 64 * 32
    assert report["flash_bytes"] > 64 * 32 * 4
    assert report["ram_bytes"] == (64 + 32) * 4
    assert report["stack_bytes"] > 0


def test_a_missing_compiler_is_named_with_its_package(tmp_path, monkeypatch):
    model = saved(model_from("g (float[2] x) => (float[] y) { y = Relu(x) }"), tmp_path)
    monkeypatch.setenv("PATH", str(tmp_path))
    assert "gcc-arm-none-eabi" in etch("bench", model, "--target=cortex-m4", status=1).stderr


def test_a_desktops_tiles_for_odd_filters_shuffled_channels_and_dilations(tmp_path):
    model = model_from(
        """g (float[1,3,9,N] x) => (float[] a, float[] b, float[] c, float[] d) {
        wide = Conv<pads=[1,1,1,1]>(x, first)
        odd = Slice(wide, one, end, one, two)
        a = Conv(odd, second)
        b = Conv<group=40, dilations=[2,3], pads=[2,7,1,0]>(wide, third)
        spread = Conv<group=40, dilations=[1,2], pads=[0,4,0,4]>(wide, fourth)
        c = Sigmoid(spread)
        d = Conv(wide, fifth) }""",
        first=noise(40, 3, 3, 3),
        second=noise(22, 20, 1, 1),
        third=noise(40, 1, 3, 3),
        fourth=noise(40, 1, 1, 5),
        fifth=noise(24, 40, 1, 1),
        one=[1],
        two=[2],
        end=[40],
    )
    check(model, tmp_path, {"x": noise(1, 3, 9, 29)}, "--max=N=31", "--flag=-O1")
