"""The compilers that the library supports, for the tests that run them."""

import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
# Under ./dev, Python comes from the same environment as xsimd and xtensor.
LIBRARIES = Path(sys.prefix) / "include"
WARNINGS = ["-Wall", "-Wextra", "-Wpedantic", "-Wshadow", "-Werror"]


@dataclass(frozen=True)
class Compiler:
    command: str
    package: str
    flags: tuple[str, ...] = ()

    def run(self, *arguments, include=ROOT / "include"):
        if shutil.which(self.command) is None:
            pytest.skip(f"needs the Debian package {self.package}")
        command = [self.command, *self.flags, f"-I{include}", *map(str, arguments)]
        return subprocess.run(command, capture_output=True, text=True, check=False)

    def build(self, *arguments, **options):
        outcome = self.run(*WARNINGS, *arguments, **options)
        assert outcome.returncode == 0, outcome.stderr[:6000]

    def output_of(self, source, folder, *arguments, **options):
        """Builds and runs a program, which has to succeed."""
        program = folder / "program"
        self.build(source, "-o", program, *arguments, **options)
        outcome = subprocess.run([program], capture_output=True, text=True, check=False)
        assert outcome.returncode == 0, outcome.stdout + outcome.stderr
        return outcome.stdout


GCC = Compiler("g++", "g++")
SYSTEM_GCC = Compiler("/usr/bin/g++", "g++")
CLANG = Compiler("clang++-19", "clang-19")
ARM_GCC = Compiler(
    "arm-none-eabi-g++",
    "gcc-arm-none-eabi libnewlib-arm-none-eabi libstdc++-arm-none-eabi-newlib",
    ("-mcpu=cortex-m4", "-mthumb", "-mfpu=fpv4-sp-d16", "-mfloat-abi=hard"),
)
