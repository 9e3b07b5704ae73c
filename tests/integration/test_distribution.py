"""The archive, the wheel and FetchContent, used from outside the checkout."""

import ast
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from projects import (
    CMAKE,
    DIGITS,
    NINJA,
    build_project,
    needs_gcc,
    shell,
    write_project,
)
from support import BUILD, ROOT, needs, needs_cortex_m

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


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    subprocess.run(["bash", ROOT / "dev", "wheel", folder], check=True)
    (made,) = folder.glob("etch_onnx-*.whl")
    return made


def install(wheel, prefix):
    """Into a new virtual environment. Gives its pip."""
    shell(sys.executable, "-m", "venv", "--without-pip", prefix)
    pip = [sys.executable, "-m", "pip", "--python", prefix / "bin/python"]
    shell(*pip, "install", "--no-index", "--no-deps", wheel)
    return pip


@pytest.mark.skipif(not (BUILD / "checkers").exists(), reason="./dev test installs auditwheel")
def test_the_wheels_tag_names_the_newest_glibc_that_auditwheel_finds(wheel):
    """auditwheel's own tag is later, since it takes the bundled libstdc++ for the system's."""
    report = shell(BUILD / "checkers/bin/auditwheel", "show", wheel)
    newest = max(map(int, re.findall(r"GLIBC_2\.(\d+)", report)))
    assert f"-py3-none-manylinux_2_{newest}_" in wheel.name


@needs("qemu-x86_64", "qemu-user")
def test_the_wheel_runs_on_the_oldest_cpu_that_its_tag_allows(wheel, tmp_path):
    install(wheel, tmp_path)
    oldest = ["qemu-x86_64", "-cpu", "Opteron_G1"] if "x86_64" in wheel.name else []
    shell(*oldest, tmp_path / "bin/etch", "compile", DIGITS / "digits.onnx", "-o", tmp_path / "out")
    assert (tmp_path / "out/digits.h").exists()


@needs_gcc
@needs_cortex_m
@pytest.mark.skipif(not (BUILD / "peer").exists(), reason="./dev test installs ONNX Runtime")
def test_the_script_that_opens_getting_started(wheel, tmp_path):
    script = (DIGITS / "accuracy.py").read_text()
    page = (ROOT / "docs/getting-started.md").read_text()
    assert page.split("```python\n")[1].split("```")[0] == script
    assert len(script.splitlines()) <= 10

    install(wheel, prefix := tmp_path / "venv")
    # NumPy and ONNX Runtime are borrowed, so that the test needs no network.
    packages = "lib/python3.*/site-packages"
    (next(prefix.glob(packages)) / "peer.pth").write_text(str(next(BUILD.glob(f"peer/{packages}"))))
    folder = prefix / "share/doc/etch/examples/digits"
    host, emulated, figures = shell(prefix / "bin/python", "accuracy.py", cwd=folder).splitlines()
    assert float(host.removeprefix("host ")) == float(emulated.removeprefix("cortex-m4 ")) > 0.95
    assert ast.literal_eval(figures).keys() == {"ram_bytes", "flash_bytes", "cycles"}


@needs_gcc
def test_the_wheel_gives_the_command_and_the_cmake_package(wheel, tmp_path):
    pip = install(wheel, prefix := tmp_path / "venv")
    assert_stands_alone(prefix, tmp_path)
    assert shell(*pip, "list", "--format=freeze").startswith("etch-onnx==")

    shell(CMAKE, "-S", ROOT / "examples/host", "-B", tmp_path / "build", *NINJA, prefix=prefix)
    assert f"={prefix}/bin/etch\n" in (tmp_path / "build/CMakeCache.txt").read_text()

    shell(*pip, "uninstall", "--yes", "etch-onnx")
    assert [path for path in prefix.rglob("*etch*") if path.is_file()] == []


def test_nobody_is_told_to_install_another_project():
    """On PyPI, `etch` is somebody else's."""
    texts = [*ROOT.glob("*.md"), *ROOT.glob("python/**/*.py"), *ROOT.glob("tools/*.sh")]
    texts += [*ROOT.glob("docs/*.md"), *ROOT.glob("examples/**/*.md")]
    advice = re.compile(r"""\betch\[\w+\]|pip install ["']?etch(?![\w-])""")
    assert [path.name for path in texts if advice.search(path.read_text())] == []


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
