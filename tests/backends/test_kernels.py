"""Runs one kernel test on every back end, on the host or in QEMU."""

import platform
import resource
import subprocess
from pathlib import Path

import pytest
from bare import TOOLCHAINS, Program, borrowed, require
from bare_program import ROOT

HOST = TOOLCHAINS["host"]
NEON = {
    "platform": HOST["platform"],
    "compilers": [
        {
            "command": "aarch64-linux-gnu-g++",
            "package": "g++-aarch64-linux-gnu",
            "compile": ["-O1"],
            "link": ["-static"],
        }
    ],
    "emulator": {"package": "qemu-user", "command": ["qemu-aarch64", "-cpu", "max"]},
}
SMALL_AND_ALIGNED = ["-Os", "-fno-omit-frame-pointer", "-mno-unaligned-access"]
# The name of a build, then its toolchain, which of the compilers, more flags, and its back end.
BUILDS = {
    "host": (HOST, 0, [], "desktop"),
    "vnni-model": (HOST, 0, ["-DETCH_NO_XSIMD", "-O0", "-DMODEL_VNNI"], "desktop"),
    "neon": (NEON, 0, ["-DETCH_NO_XSIMD"], "desktop"),
    "sdot": (NEON, 0, ["-DETCH_NO_XSIMD", "-march=armv8.2-a+dotprod"], "desktop"),
    "i8mm": (NEON, 0, ["-DETCH_NO_XSIMD", "-march=armv8.2-a+dotprod+i8mm"], "desktop"),
    "cortex-m0": (TOOLCHAINS["cortex-m0"], 0, ["-O1"], "thumb1"),
    "cortex-m0-other-flags": (TOOLCHAINS["cortex-m0"], 0, SMALL_AND_ALIGNED, "thumb1"),
    "cortex-m4": (TOOLCHAINS["cortex-m4"], 0, [], "arm_dsp"),
    "cortex-m4-other-flags": (TOOLCHAINS["cortex-m4"], 1, SMALL_AND_ALIGNED, "arm_dsp"),
    "cortex-m4-trapv": (
        TOOLCHAINS["cortex-m4"],
        0,
        ["-ftrapv", "-mno-unaligned-access"],
        "arm_dsp",
    ),
    "cortex-m55": (TOOLCHAINS["cortex-m55"], 0, [], "helium"),
    "cortex-m55-other-compiler": (TOOLCHAINS["cortex-m55"], 1, [], "helium"),
    "hexagon": (TOOLCHAINS["hexagon"], 0, [], "hvx"),
    "riscv32": (TOOLCHAINS["riscv32"], 0, ["-O1"], "rv32"),
    "riscv64v": (TOOLCHAINS["riscv64v"], 0, ["-O1"], "rvv"),
}
if platform.machine() == "x86_64":
    CHECKED = ["-O0", "-fsanitize=undefined", "-fno-sanitize-recover", "-DCHECK_FOREIGN_PACKINGS"]
    BUILDS["sse2"] = (HOST, 0, ["-DETCH_NO_XSIMD", "-march=x86-64", *CHECKED], "desktop")
    # The levels below the host's own.
    FEATURES = Path("/proc/cpuinfo").read_text().split() if platform.system() == "Linux" else []
    for feature, level in {
        "avx2": ["-march=x86-64-v3"],
        "avx_vnni": ["-march=x86-64-v3", "-mavxvnni"],
        "avx512bw": ["-march=x86-64-v4"],
    }.items():
        if feature in FEATURES:
            BUILDS[feature] = (HOST, 0, ["-O1", *level], "desktop")


def program_for(build, name, folder):
    """The source of that name beside this file, built as `BUILDS` says."""
    toolchain, rank, flags, _ = BUILDS[build]
    source = Path(__file__).with_name(name)
    return Program(toolchain, toolchain["compilers"][rank], source, folder, flags)


@pytest.mark.parametrize("build", BUILDS)
def test_kernels(build, tmp_path):
    toolchain, _, _, backend = BUILDS[build]
    program = program_for(build, "kernels.cpp", tmp_path)

    status, response = program.run(b"k")
    lines = response.decode().splitlines()
    assert [line for line in lines if not line.startswith("ok ")] == [
        f"{backend}_packing",
        "done",
    ], lines[-1]
    assert status == 0
    if build == "riscv64v":
        assert program.run(b"k", vector_bits=256) == (status, response)

    if backend != "thumb1":
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        assert program.run(b"f")[0] != 0, "a read past a buffer has to fault"
    if toolchain["platform"] != HOST["platform"]:
        count = int.from_bytes(program.run(b"c")[1], "little")
        assert 1000 <= count < 1250, "1000 instructions and one reading of the counter"


@pytest.mark.parametrize(
    "build", [name for name in BUILDS if name not in ("vnni-model", "sdot", "i8mm")]
)
@pytest.mark.parametrize("part", ["lanes", "filters"])
def test_library(part, build, tmp_path):
    status, response = program_for(build, f"{part}.cpp", tmp_path).run(b"")
    lines = response.decode().splitlines()
    assert [line for line in lines if not line.startswith("ok ")] == ["done"], lines[-1:]
    assert status == 0


DENSE_LAYER = """#include "etch/etch.hpp"
using namespace etch;
using packing = simd::native::integers::packing;
void run(tensor<int8_t, 4, 8>& y, const tensor<int8_t, 4, 8>& x,
         quantised::filters<packing, quantised::form::plain, 1, 8, 8> weights) {
  y = matmul(x, weights);
}
"""


@pytest.mark.parametrize(
    ("relative", "flags"),
    [("riscv32", ["-march=rv32i", "-mabi=ilp32"]), ("cortex-m0", ["-mcpu=arm7tdmi"])],
    ids=["rv32i", "arm7tdmi"],
)
def test_a_core_gets_no_assembly_with_instructions_that_it_lacks(relative, flags, tmp_path):
    compiler = TOOLCHAINS[relative]["compilers"][0]
    require(compiler)
    libraries = borrowed(compiler["borrows"]) if "borrows" in compiler else []
    command = [compiler["command"], "-std=c++17", *compiler["compile"], *flags, *libraries]
    command += [f"-I{ROOT / 'include'}", "-O1", "-c", "-xc++", "-", "-o", tmp_path / "layer.o"]
    done = subprocess.run(command, input=DENSE_LAYER, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr[:2000]
