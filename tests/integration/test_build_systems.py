"""etch_add_model, the generated CMake target, and several models in one program."""

import platform
import re

import numpy as np
import onnx
import pytest
from projects import (
    CMAKE,
    NINJA,
    WARNINGS,
    assert_prints,
    build_project,
    calling,
    dense,
    needs_gcc,
    shell,
    snapshot,
    write_project,
)
from support import etch, needs, noise, saved

pytestmark = needs_gcc
LARGE = 50_000  # inputs of a dense model whose weights go in a binary file


@pytest.mark.parametrize(
    "generator",
    [NINJA, pytest.param(["-GUnix Makefiles"], marks=needs("make", "make"))],
    ids=["ninja", "make"],
)
def test_a_model_is_regenerated_when_it_or_its_data_changes(tmp_path, generator):
    source, build = tmp_path / "my 'pröject'", tmp_path / "my bü'ild"
    write_project(
        source,
        """find_package(etch REQUIRED)
        etch_add_model(2nd-net MODEL "wake word.onnx" TARGET portable)
        add_executable(user main.cpp)
        target_link_libraries(user PRIVATE 2nd-net)
        """,
        calling("model_2nd_net"),
    )
    model, wanted = dense()
    saved(model, source, "wake word.onnx")
    assert "model_2nd_net.hpp" in build_project(source, build, *generator)
    assert_prints(build / "user", wanted)
    assert "Generating" not in shell(CMAKE, "--build", build)

    (source / "wake word.onnx").touch()
    output = shell(CMAKE, "--build", build)
    assert "Generating" in output
    assert "Building" not in output

    model, wanted = dense(LARGE)
    onnx.save(model, source / "wake word.onnx", save_as_external_data=True, location="the data")
    shell(CMAKE, "--build", build)
    assert_prints(build / "user", wanted)

    weights = noise(LARGE, 3, seed=1)
    weights.tofile(source / "the data")
    shell(CMAKE, "--build", build)
    assert_prints(build / "user", weights.sum(axis=0))
    assert "Generating" not in shell(CMAKE, "--build", build)


@pytest.mark.skipif(platform.machine() != "x86_64", reason="the levels are x86's")
@needs("qemu-x86_64", "qemu-user")
def test_one_program_runs_on_old_cpus_and_uses_new_ones(tmp_path):
    model, wanted = dense(40, 32)
    etch("compile", saved(model, tmp_path, "net.onnx"), "-o", tmp_path / "generated")
    commands = "add_subdirectory(generated)\nadd_executable(user main.cpp)\n"
    write_project(tmp_path, commands + "target_link_libraries(user PRIVATE net)", calling("net"))
    build_project(tmp_path, tmp_path / "build", *NINJA)
    program, log = tmp_path / "build/user", tmp_path / "executed"
    assert_prints(program, wanted)
    assert "zmm" in shell("objdump", "-d", program)
    for cpu, is_new in [("qemu64", False), ("max", True)]:
        printed = shell("qemu-x86_64", "-cpu", cpu, "-d", "in_asm", "-D", log, program).split()
        np.testing.assert_allclose(np.float32(printed), wanted, rtol=1e-4, atol=1e-3)
        builds = set(re.findall(r"^IN: \w*?(b\d_\d{12})", log.read_text(), re.MULTILINE))
        assert any(name[6] in "67" for name in builds) == is_new, "the digit of AVX, AVX2 and FMA"


@needs("clang++-19", "clang-19")
@pytest.mark.parametrize(
    ("target", "triple", "is_hexagon"),
    [
        ("hexagon", "hexagon", True),
        ("portable", "hexagon", True),
        ("portable", "arm-none-eabi", False),
        ("cortex-m55", "arm-none-eabi", False),
    ],
)
def test_a_build_avoids_the_faults_of_llvm(tmp_path, target, triple, is_hexagon):
    model = saved(dense()[0], tmp_path, "net.onnx")
    etch("compile", model, "-o", tmp_path / "generated", "--target", target)
    write_project(tmp_path, "add_subdirectory(generated)\n", "")
    toolchain = {
        "SYSTEM_NAME": "Generic",
        "CXX_COMPILER": "clang++-19",
        "CXX_COMPILER_TARGET": triple,
        "TRY_COMPILE_TARGET_TYPE": "STATIC_LIBRARY",
    }
    options = [f"-DCMAKE_{name}={value}" for name, value in toolchain.items()]
    shell(CMAKE, "-S", tmp_path, "-B", tmp_path / "build", *NINJA, *options)
    rules = (tmp_path / "build/build.ninja").read_text()
    assert ("-mllvm -mno-pairing -mllvm -rdf-opt=false" in rules) == is_hexagon
    assert ("-mllvm -enable-arm-maskedgatscat=false" in rules) == (target == "cortex-m55")


def test_a_missing_command_is_explained(tmp_path):
    package = etch("--cmake-dir").stdout.strip()
    write_project(tmp_path, "find_package(etch)\netch_add_model(net MODEL net.onnx)\n", "")
    options = [f"-Detch_DIR={package}", "-DETCH_COMMAND=OFF"]
    output = shell(CMAKE, "-S", tmp_path, "-B", tmp_path / "build", *NINJA, *options, status=1)
    assert "-DETCH_COMMAND=/path/to/etch" in output


def test_a_folder_of_two_models_builds_optimised_in_any_project(tmp_path):
    (small, first), (large, second) = dense(), dense(LARGE)
    options = ["-o", tmp_path / "generated", "--target", "portable"]
    etch("compile", saved(small, tmp_path, "small_net.onnx"), *options)
    etch("compile", saved(large, tmp_path, "big.onnx"), *options, "--weights-section", ".slow")
    write_project(
        tmp_path,
        """add_compile_options(-O0 -ffast-math)
        add_subdirectory(generated)
        add_executable(user main.cpp)
        target_link_libraries(user PRIVATE small_net big)
        """,
        calling("small_net", "big"),
    )
    build_project(tmp_path, tmp_path / "build", *NINJA)
    assert_prints(tmp_path / "build/user", first, second)
    assert "-O0 -ffast-math -O2 -fno-fast-math" in (tmp_path / "build/build.ninja").read_text()
    sections = shell("size", "-A", tmp_path / "build/user").split()
    assert int(sections[sections.index(".slow") + 1]) >= LARGE * 3 * 4


@pytest.mark.parametrize(
    "compiler",
    [
        ["g++", "-O1"],
        ["g++", "-O2", "-flto"],
        pytest.param(
            ["clang++-19", "-O2", "-flto", "-fuse-ld=lld"],
            marks=[needs("clang++-19", "clang-19"), needs("ld.lld-19", "lld-19")],
        ),
    ],
    ids=" ".join,
)
def test_models_for_different_targets_link_into_one_program(tmp_path, compiler):
    (desktop, first), (core, second) = dense(LARGE), dense(LARGE, seed=1)
    assert not np.allclose(first, second)
    etch("compile", saved(desktop, tmp_path), "-o", tmp_path / "a", "--name", "desktop")
    options = ["--name", "core", "--target", "cortex-m4"]
    etch("compile", saved(core, tmp_path), "-o", tmp_path / "b", *options)
    (tmp_path / "main.cpp").write_text(calling("desktop", "core"))
    sources = [name for name in snapshot(tmp_path) if name.endswith((".cpp", ".S"))]
    shell(*compiler, "-std=c++17", *WARNINGS, "-Ib", "-Ia", *sources, "-o", "both", cwd=tmp_path)
    assert_prints(tmp_path / "both", first, second)
