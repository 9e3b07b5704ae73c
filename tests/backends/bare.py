"""Builds and runs a program on one of the cores in the runner's toolchains.json."""

import json
import os
import shutil
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
HARNESS = ROOT / "importer/runner/harness"
TOOLCHAINS = json.loads((HARNESS / "toolchains.json").read_text())
TRACER = Path(os.environ.get("ETCH_BUILD_DIR", ROOT / "build")) / "lib/etch/tracer.so"
FLAGS = ["-std=c++17", "-fno-exceptions", "-fno-rtti", "-Wall", "-Wextra", "-Werror"]


def require(command, package):
    if shutil.which(command) is None:
        pytest.skip(f"{command} is missing: install the Debian package {package}")


def ask(lender, *options):
    require(lender["command"][0], lender["package"])
    command = [*lender["command"], *options]
    return subprocess.run(command, input="", capture_output=True, text=True, check=True)


def borrowed(lender):
    """Flags that give a compiler the headers and libraries of others."""
    listing = ask(lender, "-xc++", "-E", "-v", "-").stderr.split("search starts here:\n")[-1]
    folders = listing.split("End of search list")[0].split()
    libraries = [
        ask(lender.get("archives", lender), f"-print-file-name={name}").stdout.strip()
        for name in ("libc.a", "libgcc.a")
    ]
    return [f"-idirafter{f}" for f in folders] + [f"-L{Path(each).parent}" for each in libraries]


class Program:
    def __init__(self, toolchain, compiler, source, folder, flags=()):
        self.folder = folder
        self.emulator = toolchain.get("emulator", {}).get("command", [])
        require(compiler["command"], compiler["package"])
        if self.emulator:
            require(self.emulator[0], toolchain["emulator"]["package"])
        if toolchain.get("emulator", {}).get("forgives_misalignment"):
            (folder / "tracer.so").symlink_to(TRACER)
            self.emulator = [self.emulator[0], "-plugin", "./tracer.so", *self.emulator[1:]]
        command = [compiler["command"], *FLAGS, *compiler["compile"], *flags]
        if "borrows" in compiler:
            command += borrowed(compiler["borrows"])
        command += [f"-I{ROOT / 'include'}", f"-I{HARNESS}", f"-L{HARNESS}", "-o", "program"]
        command += [source, HARNESS / toolchain["platform"], *compiler["link"]]
        subprocess.run(command, cwd=folder, check=True)

    def run(self, request, vector_bits=128):
        """Gives the exit status and the response."""
        emulator = [word.replace("vlen=128", f"vlen={vector_bits}") for word in self.emulator]
        response = self.folder / "response.bin"
        response.write_bytes(b"")
        (self.folder / "request.bin").write_bytes(request)
        done = subprocess.run([*emulator, "./program"], cwd=self.folder, timeout=300)
        return done.returncode, response.read_bytes()
