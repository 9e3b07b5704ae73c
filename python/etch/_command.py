"""Finds the etch command, and calls it."""

import functools
import importlib.metadata
import os
import shutil
import subprocess
from pathlib import Path

NOTE = "etch: note: "


class Error(RuntimeError):
    """A model or an option was refused, or a call failed. The text says why."""


@functools.cache
def program() -> str:
    """The one that ETCH_COMMAND names, the one that came with this package, or the one on PATH."""
    if named := os.environ.get("ETCH_COMMAND"):
        if found := shutil.which(named):
            return os.path.abspath(found)
        raise Error(f"ETCH_COMMAND is {named!r}, which is not a program")
    beside = Path(__file__).parents[1]
    for distribution in importlib.metadata.distributions(name="etch-onnx", path=[str(beside)]):
        for file in distribution.files or []:
            # With `pip install --target` the record is wrong, and the tree is beside the package.
            for path in (Path(str(file.locate())), beside / "bin/etch"):
                if file.parts[-2:] == ("bin", "etch") and path.is_file():
                    return str(path)
    if found := shutil.which("etch"):
        return os.path.abspath(found)
    raise Error("cannot find the etch command: put it on PATH, or name it in ETCH_COMMAND")


def call(*words: str) -> tuple[str, list[str]]:
    """Gives what the command prints, and its notes."""
    with subprocess.Popen(
        [program(), *words],
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        encoding="utf-8",
        errors="replace",
    ) as process:
        try:
            output, messages = process.communicate()
        except KeyboardInterrupt:
            process.terminate()  # unlike a kill, this lets it stop its compiler and tidy up
            raise
    lines = messages.splitlines()
    if process.returncode != 0:
        fault = "\n".join(line for line in lines if not line.startswith(NOTE))
        raise Error(fault.removeprefix("etch: ") or f"etch ended with status {process.returncode}")
    return output, [line.removeprefix(NOTE) for line in lines]
