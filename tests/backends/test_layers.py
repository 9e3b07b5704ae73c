"""Sets the float and recurrent layers of every back end beside plain loops."""

from pathlib import Path

import pytest
from bare import Program
from test_kernels import BUILDS

CORES = [name for name in BUILDS if name.startswith(("cortex-", "hexagon", "riscv"))]


@pytest.mark.parametrize("build", ["host", "neon", *CORES])
def test_layers(build, tmp_path):
    toolchain, rank, flags, _ = BUILDS[build]
    source = Path(__file__).with_name("layers.cpp")
    program = Program(toolchain, toolchain["compilers"][rank], source, tmp_path, flags)
    status, response = program.run(b"")
    lines = response.decode().splitlines()
    assert [line for line in lines if not line.startswith("ok ")] == ["done"], lines[-1:]
    assert status == 0
