"""Generated code includes single headers, so each has to bring what it needs."""

import subprocess
from concurrent.futures import ThreadPoolExecutor

from support import ROOT


def test_each_operators_header_compiles_alone():
    def errors(header):
        command = ["g++", "-std=c++17", "-fsyntax-only", "-DETCH_NO_XSIMD", "-I.", "-xc++", "-"]
        source = f"#include <{header.relative_to(ROOT / 'include')}>\n"
        done = subprocess.run(
            command, input=source, cwd=ROOT / "include", capture_output=True, text=True, check=False
        )
        return done.stderr[:1000]

    headers = sorted((ROOT / "include/etch/ops").rglob("*.hpp"))
    with ThreadPoolExecutor(2) as pool:
        assert headers and not "".join(pool.map(errors, headers))
