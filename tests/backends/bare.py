"""tools/bare_program.py for tests, which name the Debian package of any tool that is missing."""

import shutil

import bare_program
import pytest
from bare_program import HARNESS, TOOLCHAINS

__all__ = ["HARNESS", "TOOLCHAINS", "Program", "borrowed"]


def require(*tools):
    for tool in filter(None, tools):
        command = tool["command"] if isinstance(tool["command"], str) else tool["command"][0]
        if shutil.which(command) is None:
            pytest.skip(f"{command} is missing: install the Debian package {tool['package']}")
        require(tool.get("borrows"), tool.get("archives"))


def borrowed(lender):
    require(lender)
    return bare_program.borrowed(lender)


class Program(bare_program.Program):
    def __init__(self, toolchain, compiler, *arguments, **options):
        require(compiler, toolchain.get("emulator"))
        super().__init__(toolchain, compiler, *arguments, **options)
