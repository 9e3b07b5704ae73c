"""The emulated cores fault on a misaligned access wherever real ones would."""

from pathlib import Path

import pytest
from bare import TOOLCHAINS, Program

M55 = TOOLCHAINS["cortex-m55"]
# The letters of alignment.cpp, and the alignment that each access needs.
HELIUM = {"b": 1, "h": 2, "H": 2, "w": 4, "s": 4, "g": 4, "i": 2}


def program(folder, *flags):
    source = Path(__file__).with_name("alignment.cpp")
    return Program(M55, M55["compilers"][0], source, folder, flags)


def test_helium_needs_aligned_elements(tmp_path, capfd):
    built = program(tmp_path)
    for letter, needed in HELIUM.items():
        for offset in (1, 2, 4):
            status, _ = built.run(letter.encode() + bytes([offset]))
            said = "faults on a real core" in capfd.readouterr().err
            assert (status != 0, said) == (offset % needed != 0,) * 2, (letter, offset)


@pytest.mark.parametrize(("flags", "faults"), [([], False), (["-mno-unaligned-access"], True)])
def test_a_build_for_aligned_accesses_runs_with_the_trap_set(tmp_path, flags, faults):
    built = program(tmp_path, *flags)
    assert built.run(b"r\4")[0] == 0
    assert (built.run(b"r\1")[0] != 0) == faults
