"""The headers on every supported compiler, the single header, and the default fault handler."""

import shutil
import signal
import subprocess
from pathlib import Path

import pytest
from compilers import ARM_GCC, CLANG, GCC, LIBRARIES, ROOT, SYSTEM_GCC

import single_include

PROGRAM = Path(__file__).with_name("portability.cpp")
FIRMWARE = ["-fno-exceptions", "-fno-rtti"]
XSIMD = ["-idirafter", LIBRARIES]


@pytest.mark.parametrize(
    ("compiler", "flags"),
    [(GCC, ["-Ofast"]), (SYSTEM_GCC, ["-O2", "-march=native"]), (CLANG, ["-O2", "-march=native"])],
    ids=["gcc-fast-math", "system-gcc", "clang"],
)
def test_hosted_compilers_give_right_results(compiler, flags, tmp_path):
    compiler.output_of(PROGRAM, tmp_path, "-std=c++17", *flags, *FIRMWARE, *XSIMD)


@pytest.mark.parametrize(
    "compiler", [GCC, SYSTEM_GCC, CLANG, ARM_GCC], ids=lambda each: each.command
)
def test_headers_are_also_cpp20(compiler):
    compiler.build(PROGRAM, "-std=c++20", "-fsyntax-only", *FIRMWARE, *XSIMD)


def test_firmware_needs_no_heap_streams_or_libm(tmp_path):
    output = tmp_path / "program.o"
    ARM_GCC.build(PROGRAM, "-std=c++17", "-O2", "-fno-math-errno", *FIRMWARE, "-c", "-o", output)
    listing = subprocess.check_output(["arm-none-eabi-nm", "--undefined-only", output], text=True)
    needed = {line.split()[-1] for line in listing.splitlines()}
    assert {name for name in needed if not name.startswith(("mem", "__aeabi_"))} == set()


def test_single_header_is_up_to_date():
    assert single_include.OUTPUT.read_text() == single_include.generate(), "run ./dev format"


def test_single_header_works_alone(tmp_path):
    shutil.copytree(ROOT / "single_include", tmp_path / "alone")
    GCC.output_of(PROGRAM, tmp_path, "-std=c++17", "-DETCH_NO_XSIMD", include=tmp_path / "alone")


def test_header_included_under_a_condition_is_pasted_again(tmp_path):
    (tmp_path / "etch").mkdir()
    (tmp_path / "etch/part.hpp").write_text("#pragma once\nint part;\n")
    twice = '#if 0\n#include "etch/part.hpp"\n#endif\n' + '#include "etch/part.hpp"\n' * 2
    (tmp_path / "etch/etch.hpp").write_text(twice)
    assert single_include.generate(tmp_path).count("int part;") == 2


def test_default_handler_stops_a_release_build_with_a_message(tmp_path):
    source = tmp_path / "fault.cpp"
    source.write_text(
        "#include <etch/etch.hpp>\n"
        "int main() { etch::tensor<int, etch::upto(4)> a{1, 2}, b{1, 2, 3}; a = a + b; }\n"
    )
    GCC.build(source, "-O2", "-DNDEBUG", "-DETCH_NO_XSIMD", "-o", tmp_path / "fault")
    outcome = subprocess.run([tmp_path / "fault"], capture_output=True, text=True, check=False)
    assert outcome.returncode == -signal.SIGABRT
    assert outcome.stderr == "etch: run-time sizes disagree\n"
