"""The archive, the wheel and FetchContent, used from outside the checkout."""

import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
from projects import (
    CMAKE,
    DIGITS,
    NINJA,
    build_project,
    needs_gcc,
    shell,
    write_project,
)
from support import BUILD, ROOT, needs

OURS = sorted({str(path.resolve()) for path in (ROOT, BUILD, Path(sys.prefix))}, reverse=True)


def out_of_reach():
    """A command prefix that hides the checkout, the build and the environment.

    Where mount namespaces are forbidden it is empty, and the checks on what is loaded must serve.
    """
    hide = 'until [ "$1" = -- ]; do mount -t tmpfs none "$1"; shift; done; shift; exec "$@"'
    words = ["unshare", "--map-root-user", "--mount", "sh", "-ec", hide, "sh", *OURS, "--"]
    return words if subprocess.run([*words, "true"], cwd="/").returncode == 0 else []


def assert_stands_alone(prefix, folder):
    command = prefix / "bin/etch"
    for library in re.findall(r"=> (.*) \(0x", shell("ldd", command)):
        is_c_library = re.fullmatch(r"lib(c|m|dl|rt|pthread)\.so.*", Path(library).name)
        assert is_c_library or Path(library).resolve().is_relative_to(prefix), library
    for path in (prefix / "share/etch").rglob("*"):
        assert not path.is_symlink(), path
        assert path.is_dir() or not any(ours.encode() in path.read_bytes() for ours in OURS), path
    licences = prefix / "share/etch/licences"
    for name in re.findall(r"`([\w-]+\.txt)`", (licences / "README.md").read_text()):
        assert (licences / name).stat().st_size > 0

    label, *pixels = np.loadtxt(DIGITS / "held_out.txt", max_rows=1)
    np.save(folder / "image.npy", np.reshape(pixels, (1, 1, 8, 8)).astype(np.float32) / 16)
    shutil.copy(DIGITS / "digits.onnx", folder)
    (folder / "linked").symlink_to(command)
    shell(*out_of_reach(), "./linked", "run", "digits.onnx", "image.npy", "-o", "out", cwd=folder)
    assert np.load(folder / "out/output_0.npy")[0, int(label)] > 0.9


@needs_gcc
def test_the_archive_works_wherever_it_is_unpacked(tmp_path):
    cpack = Path(CMAKE).with_name("cpack")
    shell(cpack, "--config", BUILD / "CPackConfig.cmake", "-B", tmp_path / "dist")
    (archive,) = (tmp_path / "dist").glob("etch-*.tar.gz")
    prefix = tmp_path / "my tööls"
    prefix.mkdir()
    shell("tar", "-xf", archive, "--strip-components=1", "-C", prefix)
    shutil.rmtree(tmp_path / "dist")
    assert_stands_alone(prefix, tmp_path)


@needs_gcc
def test_the_wheel_gives_the_command_and_the_cmake_package(tmp_path):
    subprocess.run([sys.executable, ROOT / "tools/make_wheel.py", BUILD, tmp_path], check=True)
    (wheel,) = tmp_path.glob("etch-*.whl")
    prefix = tmp_path / "venv"
    shell(sys.executable, "-m", "venv", "--without-pip", prefix)
    pip = [sys.executable, "-m", "pip", "--python", prefix / "bin/python"]
    shell(*pip, "install", "--no-index", wheel)
    assert_stands_alone(prefix, tmp_path)

    shell(CMAKE, "-S", ROOT / "examples/host", "-B", tmp_path / "build", *NINJA, prefix=prefix)
    assert f"={prefix}/bin/etch\n" in (tmp_path / "build/CMakeCache.txt").read_text()

    shell(*pip, "uninstall", "--yes", "etch")
    assert [path for path in prefix.rglob("*etch*") if path.is_file()] == []


@needs_gcc
@needs("git", "git")
def test_fetch_content_gives_the_headers_with_no_dependencies(tmp_path):
    # A repository of the working tree, so that what is tested need not be committed yet.
    origin = tmp_path / "origin"
    for folder in ("cmake", "importer", "include"):
        shutil.copytree(ROOT / folder, origin / folder)
    shutil.copy(ROOT / "CMakeLists.txt", origin)
    git = ["git", "-C", origin, "-c", "user.name=test", "-c", "user.email=test@localhost"]
    for command in (["init", "-b", "main"], ["add", "."], ["commit", "-m", "Add etch"]):
        shell(*git, *command)

    write_project(
        tmp_path / "user",
        f"""include(FetchContent)
        FetchContent_Declare(etch GIT_REPOSITORY {origin.as_uri()} GIT_TAG main)
        FetchContent_MakeAvailable(etch)
        add_executable(gate main.cpp)
        target_link_libraries(gate PRIVATE etch::etch)
        if(NOT COMMAND etch_add_model)
          message(FATAL_ERROR "no etch_add_model")
        endif()
        """,
        (ROOT / "examples/headers/main.cpp").read_text(),
    )
    build_project(tmp_path / "user", tmp_path / "build", *NINJA, prefix=None)
    assert shell(tmp_path / "build/gate").split() == ["55.9", "104.0", "152.1"]
    assert not re.search("ONNX|Protobuf", (tmp_path / "build/CMakeCache.txt").read_text())
