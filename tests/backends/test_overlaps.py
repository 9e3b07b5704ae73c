"""A statement that overlaps its destination works on every core, however large it is."""

import sys
from pathlib import Path

import pytest
from bare import TOOLCHAINS, Program

# A desktop's transforms take twice the scratch, so its limit is twice that of firmware.
HOST = ["-DETCH_STACK_SCRATCH_BYTES=8192", f"-idirafter{Path(sys.prefix) / 'include'}"]
BUILDS = {
    "host": [*HOST, "-O0", "-fsanitize=address,undefined", "-fno-sanitize-recover=all"],
    "cortex-m0": [],
    "cortex-m4": [],
    "cortex-m55": [],
    "hexagon": [],
    "riscv64v": [],
}


@pytest.mark.parametrize("target", BUILDS)
def test_overlaps(target, tmp_path):
    toolchain = TOOLCHAINS[target]
    source = Path(__file__).with_name("overlaps.cpp")
    program = Program(toolchain, toolchain["compilers"][0], source, tmp_path, BUILDS[target])

    status, response = program.run(b"")
    lines = response.decode().splitlines()
    assert [line for line in lines if not line.startswith("ok ")] == ["done"], lines[-1:]
    assert status == 0
