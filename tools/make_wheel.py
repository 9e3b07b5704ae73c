"""Packs an installation of etch as a wheel: make_wheel.py BUILD_FOLDER OUTPUT_FOLDER.

The wheel holds no Python. Its data is the installed tree, which pip lays out under the
environment's prefix, where the command finds its libraries and CMake finds the package.
"""

import shutil
import subprocess
import sys
import sysconfig
import tempfile
from pathlib import Path

METADATA = """\
Metadata-Version: 2.4
Name: etch
Version: {version}
Summary: Compiles ONNX models to C++ that needs no runtime and no heap
License-File: README.md
"""
WHEEL = """\
Wheel-Version: 1.0
Generator: make_wheel.py
Root-Is-Purelib: false
Tag: py3-none-{platform}
"""


def make_wheel(build: Path, output: Path) -> None:
    version = subprocess.check_output([build / "bin/etch", "--version"], text=True).split()[-1]
    platform = sysconfig.get_platform().replace("-", "_")
    output.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as folder:
        prefix = Path(folder, f"etch-{version}.data", "data")
        install = ["cmake", "--install", str(build), "--strip", "--prefix", str(prefix)]
        subprocess.run(install, check=True, stdout=subprocess.DEVNULL)
        information = Path(folder, f"etch-{version}.dist-info")
        shutil.copytree(prefix / "share/etch/licences", information / "licenses")
        (information / "METADATA").write_text(METADATA.format(version=version))
        (information / "WHEEL").write_text(WHEEL.format(platform=platform))
        subprocess.run([sys.executable, "-m", "wheel", "pack", folder, "-d", output], check=True)


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    make_wheel(Path(sys.argv[1]), Path(sys.argv[2]))
