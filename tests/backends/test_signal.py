"""Runs the signal front end's test on every kind of back end, on the host or in QEMU."""

import sys
from pathlib import Path

import pytest
from bare import TOOLCHAINS, Program

XSIMD = f"-idirafter{Path(sys.prefix) / 'include'}"
# The name of a build, then its toolchain, which of the compilers, and more flags.
BUILDS = {
    "host-fast-math": ("host", 0, ["-Ofast", XSIMD]),
    "host-portable": ("host", 0, ["-Ofast", "-DETCH_NO_XSIMD"]),
    "aarch64": ("aarch64", 0, [XSIMD]),
    "cortex-m0": ("cortex-m0", 0, []),
    "cortex-m4": ("cortex-m4", 0, []),
    "cortex-m55": ("cortex-m55", 0, []),
    "cortex-m55-other-compiler": ("cortex-m55", 1, ["-ffast-math"]),
    "hexagon": ("hexagon", 0, []),
    "riscv64v": ("riscv64v", 0, []),
}


TRANSFORM_BUILDS = {
    "host": ("host", 0, ["-O0", "-DMORE_LENGTHS", "-fsanitize=undefined", "-fno-sanitize-recover"]),
    "cortex-m4-other-compiler": ("cortex-m4", 1, ["-Os", "-mno-unaligned-access"]),
    **{name: build for name, build in BUILDS.items() if name.startswith("cortex")},
    "riscv64v": ("riscv64v", 0, ["-O1"]),
}


def assert_passes(name, target, rank, flags, folder):
    toolchain = TOOLCHAINS[target]
    source = Path(__file__).with_name(name)
    program = Program(toolchain, toolchain["compilers"][rank], source, folder, flags)

    status, response = program.run(b"")
    lines = response.decode().splitlines()
    assert [line for line in lines if not line.startswith("ok ")] == ["done"], lines[-1:]
    assert status == 0


@pytest.mark.parametrize("build", BUILDS)
def test_signal(build, tmp_path):
    assert_passes("signal.cpp", *BUILDS[build], tmp_path)


@pytest.mark.parametrize("build", TRANSFORM_BUILDS)
def test_transforms(build, tmp_path):
    assert_passes("transforms.cpp", *TRANSFORM_BUILDS[build], tmp_path)
