"""Builds and runs a C++ program on one of the cores in the runner's toolchains.json."""

import json
import os
import subprocess
from collections.abc import Sequence
from pathlib import Path
from typing import Any

ROOT = Path(__file__).parents[1]
HARNESS = ROOT / "importer/runner/harness"
TOOLCHAINS = json.loads((HARNESS / "toolchains.json").read_text())
TRACER = Path(os.environ.get("ETCH_BUILD_DIR", ROOT / "build")) / "lib/etch/tracer.so"
FLAGS = ["-std=c++17", "-fno-exceptions", "-fno-rtti", "-Wall", "-Wextra", "-Werror"]

Entry = dict[str, Any]  # of toolchains.json


def ask(lender: Entry, *options: str) -> subprocess.CompletedProcess[str]:
    command = [*lender["command"], *options]
    return subprocess.run(command, input="", capture_output=True, text=True, check=True)


def borrowed(lender: Entry) -> list[str]:
    """Flags that give a compiler the headers and libraries of others."""
    listing = ask(lender, "-xc++", "-E", "-v", "-").stderr.split("search starts here:\n")[-1]
    folders = listing.split("End of search list")[0].split()
    libraries = [
        ask(lender.get("archives", lender), f"-print-file-name={name}").stdout.strip()
        for name in ("libc.a", "libgcc.a")
    ]
    return [f"-idirafter{f}" for f in folders] + [f"-L{Path(each).parent}" for each in libraries]


class BuildError(Exception):
    """Its message is what the compiler printed."""


class Program:
    def __init__(
        self,
        toolchain: Entry,
        compiler: Entry,
        source: Path,
        folder: Path,
        flags: Sequence[str] = (),
    ) -> None:
        self.folder = folder
        self.emulator = toolchain.get("emulator", {}).get("command", [])
        if toolchain.get("emulator", {}).get("forgives_misalignment"):
            (folder / "tracer.so").symlink_to(TRACER)
            self.emulator = [self.emulator[0], "-plugin", "./tracer.so", *self.emulator[1:]]
        command = [compiler["command"], *FLAGS, *compiler["compile"], *flags]
        if "borrows" in compiler:
            command += borrowed(compiler["borrows"])
        command += [f"-I{ROOT / 'include'}", f"-I{HARNESS}", f"-L{HARNESS}", "-o", "program"]
        command += [source, HARNESS / toolchain["platform"], *compiler["link"]]
        done = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False)
        if done.returncode != 0:
            raise BuildError(done.stderr)

    def run(self, request: bytes, vector_bits: int = 128) -> tuple[int, bytes]:
        """Gives the exit status and the response."""
        emulator = [word.replace("vlen=128", f"vlen={vector_bits}") for word in self.emulator]
        response = self.folder / "response.bin"
        response.write_bytes(b"")
        (self.folder / "request.bin").write_bytes(request)
        done = subprocess.run([*emulator, "./program"], cwd=self.folder, timeout=300, check=False)
        return done.returncode, response.read_bytes()
