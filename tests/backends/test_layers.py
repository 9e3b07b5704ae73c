"""Sets the float and recurrent layers of every back end beside plain loops."""

import pytest
from test_kernels import BUILDS, program_for

CORES = [name for name in BUILDS if name.startswith(("cortex-", "hexagon", "riscv"))]


@pytest.mark.parametrize("build", ["host", "neon", *CORES])
def test_layers(build, tmp_path):
    program = program_for(build, "layers.cpp", tmp_path)
    status, response = program.run(b"")
    lines = response.decode().splitlines()
    assert [line for line in lines if not line.startswith("ok ")] == ["done"], lines[-1:]
    assert status == 0
