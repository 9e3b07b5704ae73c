"""Follows a guide of the manual as its reader would, in a copy of the examples."""

import re
import shutil
from pathlib import Path

from projects import CMAKE, WARNINGS, shell
from support import BUILD, ROOT

BLOCK = re.compile(r"^```(\w+)\n(.*?)^```\n(?:\n```text\n(.*?)^```\n)?", re.DOTALL | re.MULTILINE)
PORT = "/dev/ttyACM0"


class Guide:
    """Its C and CMake have to be excerpts of its example. test_manual.py runs its C++."""

    def __init__(self, page, example, scratch, prefix=BUILD):
        shutil.copytree(ROOT / "examples", scratch / "examples", ignore=lambda *_: ["build"])
        self.folder = scratch / "examples" / example
        self._prefix = prefix
        blocks = BLOCK.findall((ROOT / "docs" / page).read_text())
        self._steps = [(code, printed) for kind, code, printed in blocks if kind == "sh"]
        for kind, code, _ in blocks:
            if file := {"c": "main.c", "cmake": "CMakeLists.txt"}.get(kind):
                source = " ".join((self.folder / file).read_text().split())
                assert " ".join(code.split()) in source

    def follow(self, port=None):
        """Runs the commands that need a board if there is a port, and otherwise the rest. Each has
        to succeed and to print what the guide shows. Gives all that they print."""
        settings = f"""PATH=$PATH:{Path(CMAKE).parent}
            export CMAKE_GENERATOR=Ninja ETCH_ESTIMATE=1 ETCH_CACHE_DIR={BUILD}/cache
            export CFLAGS='{" ".join(WARNINGS)}' CXXFLAGS='{" ".join(WARNINGS)}'\n"""
        steps = [step for step in self._steps if (PORT in step[0]) == bool(port)]
        assert steps
        outputs = []
        for code, printed in steps:
            script = settings + (code.replace(PORT, port) if port else code)
            outputs.append(shell("bash", "-ec", script, cwd=self.folder, prefix=self._prefix))
            assert printed in outputs[-1]
        return "".join(outputs)
