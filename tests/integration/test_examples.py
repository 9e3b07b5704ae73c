"""Builds and runs the examples as they are installed, against that installation."""

import re

import pytest
from guides import Guide
from projects import CMAKE, NINJA, WARNINGS, build_project, needs_gcc, shell
from support import BUILD, etch, needs, needs_cortex_m

EVERY_DIGIT = "The digits are 0 1 2 3 4 5 6 7 8 9\n"


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    folder = tmp_path_factory.mktemp("installed")
    shell(CMAKE, "--install", BUILD, "--prefix", folder)
    return folder


@pytest.fixture
def examples(prefix):
    return prefix / "share/doc/etch/examples"


@needs_gcc
def test_the_headers_alone(prefix, examples, tmp_path):
    build_project(examples / "headers", tmp_path, *NINJA, prefix=prefix)
    assert shell(tmp_path / "gate").split() == ["55.9", "104.0", "152.1"]


@needs_gcc
def test_a_host_program(prefix, examples, tmp_path):
    build_project(examples / "host", tmp_path, *NINJA, "-DETCH_MARCH=native", prefix=prefix)
    assert shell(tmp_path / "classify").startswith("a 7, with probability")
    assert "-march=native" in (tmp_path / "build.ninja").read_text()


@needs_cortex_m
@pytest.mark.parametrize("core, instruction", [("cortex-m4", "smlad"), ("cortex-m55", "vmla")])
def test_bare_metal_firmware(prefix, examples, tmp_path, core, instruction):
    package = shell(prefix / "bin/etch", "--cmake-dir").strip()
    options = ["--toolchain", "arm-none-eabi.cmake", f"-DCORE={core}", f"-Detch_DIR={package}"]
    build_project(examples / "firmware", tmp_path, *NINJA, *options, prefix=None)
    assert EVERY_DIGIT in shell(CMAKE, "--build", tmp_path, "--target", "emulate")

    listing = shell("arm-none-eabi-objdump", "-td", "-marmv8.1-m.main", tmp_path / "firmware.elf")
    assert f"\t{instruction}" in listing
    assert re.search(r"^21000000 .* \.model_arena\s.* arena$", listing, re.MULTILINE)
    assert re.search(r" \.model_weights\s.*digits.*weights", listing)
    assert not re.search("malloc|__cxa_|_Unwind|_GLOBAL__sub_I", listing)


@needs_cortex_m
def test_the_camera_guide(prefix, tmp_path):
    assert "cells 0 4 5 7" in Guide("guide-camera.md", "camera", tmp_path, prefix).follow()


@needs_cortex_m
def test_the_audio_guide(prefix, tmp_path):
    assert "Heard ....####....####" in Guide("guide-audio.md", "sound", tmp_path, prefix).follow()


@needs_cortex_m
def test_the_denoiser(prefix, examples, tmp_path):
    package = shell(prefix / "bin/etch", "--cmake-dir").strip()
    toolchain = ["--toolchain", examples / "firmware/arm-none-eabi.cmake", "-DCORE=cortex-m4"]
    build_project(
        examples / "denoise", tmp_path, *NINJA, *toolchain, f"-Detch_DIR={package}", prefix=None
    )
    assert "down by more than 10 dB" in shell(CMAKE, "--build", tmp_path, "--target", "emulate")


@needs_gcc
def test_the_demo_shows_the_statement_that_it_announces(prefix, examples, tmp_path):
    output = shell("bash", examples / "digits/demo.sh", "etch", tmp_path, prefix=prefix)
    announcement, layer, results = output.split("\n\n", 2)
    assert "multiplies 1x32x4x4 by 1x32x1x1" in announcement
    assert re.search(r"etch::assign<backend>\(\w+, \w+ \* \w+\);$", layer)
    assert layer in (tmp_path / "digits.cpp").read_text() and "etch::" not in results


def test_a_custom_operator(prefix, examples, tmp_path):
    build_project(examples / "custom", tmp_path, *NINJA, prefix=prefix)
    assert shell(tmp_path / "filter").split() == "2 2 4 4 4 4 6 6".split()


@needs("make", "make")
@needs("clang-19", "clang-19")
@needs("ld.lld-19", "lld-19")
@needs("qemu-hexagon", "qemu-user")
@needs("arm-none-eabi-g++", "gcc-arm-none-eabi")
def test_a_freestanding_hexagon_program(prefix, examples, tmp_path):
    make = ["make", "-C", examples / "hexagon", f"BUILD={tmp_path}"]
    output = shell(*make, "emulate", prefix=prefix)
    assert EVERY_DIGIT in output
    assert "warning" not in output  # generated code warns if it has to do without HVX
    assert b"hvx" in (tmp_path / "classify").read_bytes()
    shell(*make, "--question", prefix=prefix)


@needs("clang++-19", "clang-19")
@needs("arm-none-eabi-g++", "gcc-arm-none-eabi")
@pytest.mark.parametrize("model", ["digits/digits.onnx", "quantised/digits_int8.onnx"])
def test_a_core_with_no_back_end_needs_only_what_the_manual_lists(examples, tmp_path, model):
    etch("compile", examples / model, "-o", tmp_path, "--name", "net", "--target", "portable")
    search_list = shell("arm-none-eabi-g++", "-xc++", "-E", "-v", "/dev/null")
    headers = [f"-idirafter{each}" for each in re.findall(r"^ (/\S+)$", search_list, re.MULTILINE)]
    core = ["--target=riscv32-unknown-elf", "-march=rv32imafc", "-ffreestanding", "-nostdlibinc"]
    flags = ["-std=c++17", "-O2", "-fno-math-errno", "-fno-exceptions", *WARNINGS, "-I."]
    shell("clang++-19", *core, *headers, *flags, "-c", "net.cpp", cwd=tmp_path)
    called = shell("arm-none-eabi-nm", "--undefined-only", "-j", tmp_path / "net.o").split()
    assert set(called) <= {"memcpy", "memmove", "memset", "__udivdi3", "__divdi3"}
