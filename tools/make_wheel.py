"""Packs an installation of etch as a wheel: make_wheel.py BUILD_FOLDER OUTPUT_FOLDER.

Beside the Python package, the wheel's data is the installed tree. pip lays that out under the
environment's prefix, where the command finds its libraries and CMake finds the package.

This is also the build back end that pyproject.toml names, so that pip can install a checkout.
"""

import os
import platform
import re
import shutil
import struct
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
METADATA = """\
Metadata-Version: 2.4
Name: etch-onnx
Version: {version}
Summary: Compiles ONNX models to C++ that needs no runtime and no heap
License-File: README.md
Requires-Python: >=3.10
Requires-Dist: numpy>=1.23
Provides-Extra: quantise
Requires-Dist: onnx>=1.19; extra == "quantise"
Requires-Dist: onnxruntime>=1.21; extra == "quantise"
"""
WHEEL = """\
Wheel-Version: 1.0
Generator: make_wheel.py
Root-Is-Purelib: false
Tag: py3-none-{platform}
"""


def version() -> str:
    return str(re.findall(r"project\(etch VERSION (\S+)", (ROOT / "CMakeLists.txt").read_text())[0])


def stem() -> str:
    """How the distribution's files are named. On PyPI, plain `etch` is another project."""
    return f"etch_onnx-{version()}"


def binaries(prefix: Path) -> list[Path]:
    return [prefix / "bin/etch", *(prefix / "lib/etch").iterdir()]


def rename_cxx_library(prefix: Path) -> None:
    """Gives the bundled libstdc++ a file name and symbol versions of its own.

    Under the usual ones, auditwheel takes it for the system's, which may be older. Each new name is
    as long as the old, so nothing in a binary moves.
    """
    bundled = prefix / "lib/etch/libstdc++.so.6"
    if not bundled.exists():
        return
    bundled.rename(bundled.with_name("libetch++.so.6"))
    for file in binaries(prefix):
        contents = file.read_bytes().replace(b"\0libstdc++.so.6\0", b"\0libetch++.so.6\0")
        contents = re.sub(rb"\0GLIBCXX_(?=\d)", b"\0ETCHCXX_", contents)
        file.write_bytes(re.sub(rb"\0CXXABI_(?=\d)", b"\0ETCABI_", contents))


def manylinux_tag(prefix: Path) -> str:
    """Named for the newest glibc that a binary asks for, since every other library is bundled."""
    asked = (re.findall(rb"\0GLIBC_2\.(\d+)", file.read_bytes()) for file in binaries(prefix))
    return f"manylinux_2_{max(int(each) for some in asked for each in some)}_{platform.machine()}"


def drop_isa_level(program: Path) -> None:
    """conda-forge's start-up object says that it needs x86-64-v2, which it has none of.

    The linker copies that claim, and the loader and auditwheel then believe it.
    """
    isa_needed, baseline, version_2 = 0xC0008002, 1, 2
    claim = struct.pack("<III", isa_needed, 4, baseline | version_2)
    truth = struct.pack("<III", isa_needed, 4, baseline)
    program.write_bytes(program.read_bytes().replace(claim, truth, 1))


def make_wheel(build: Path, output: Path) -> None:
    output.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as folder:
        caches = shutil.ignore_patterns("__pycache__")
        shutil.copytree(ROOT / "python/etch", Path(folder, "etch"), ignore=caches)
        prefix = Path(folder, f"{stem()}.data", "data")
        install = ["cmake", "--install", str(build), "--strip", "--prefix", str(prefix)]
        subprocess.run(install, check=True, stdout=subprocess.DEVNULL)
        rename_cxx_library(prefix)
        drop_isa_level(prefix / "bin/etch")
        information = Path(folder, f"{stem()}.dist-info")
        shutil.copytree(prefix / "share/etch/licences", information / "licenses")
        (information / "METADATA").write_text(METADATA.format(version=version()))
        (information / "WHEEL").write_text(WHEEL.format(platform=manylinux_tag(prefix)))
        subprocess.run([sys.executable, "-m", "wheel", "pack", folder, "-d", output], check=True)


def build_wheel(
    wheel_directory: str, config_settings: object = None, metadata_directory: str | None = None
) -> str:
    # pip's isolation would hide its own packages from the Python that ./dev installs.
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    with tempfile.TemporaryDirectory() as folder:
        subprocess.run(["bash", ROOT / "dev", "wheel", folder], check=True, env=environment)
        (wheel,) = Path(folder).iterdir()
        shutil.copy(wheel, wheel_directory)
    return wheel.name


def prepare_metadata_for_build_wheel(
    metadata_directory: str, config_settings: object = None
) -> str:
    """So that pip can resolve the dependencies before the long build."""
    information = Path(metadata_directory, f"{stem()}.dist-info")
    information.mkdir()
    (information / "METADATA").write_text(METADATA.format(version=version()))
    return information.name


def build_sdist(sdist_directory: str, config_settings: object = None) -> str:
    listed = subprocess.check_output(["git", "ls-files", "-z"], cwd=ROOT, text=True)
    with (
        tempfile.TemporaryDirectory() as folder,
        tarfile.open(Path(sdist_directory, f"{stem()}.tar.gz"), "w:gz") as archive,
    ):
        for name in filter(None, listed.split("\0")):
            archive.add(ROOT / name, f"{stem()}/{name}")
        information = Path(folder, prepare_metadata_for_build_wheel(folder))
        archive.add(information / "METADATA", f"{stem()}/PKG-INFO")
    return f"{stem()}.tar.gz"


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    make_wheel(Path(sys.argv[1]), Path(sys.argv[2]))
