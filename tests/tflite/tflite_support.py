"""Runs the scripts that need the oracles, which have an environment of their own."""

import subprocess
from pathlib import Path

import pytest
from support import BUILD

ORACLE = BUILD / "tflite/bin/python"
needs_oracle = pytest.mark.skipif(not ORACLE.exists(), reason="./dev test installs the oracles")


def write_files(script, *arguments):
    subprocess.run([ORACLE, Path(__file__).with_name(script), *arguments], check=True)
