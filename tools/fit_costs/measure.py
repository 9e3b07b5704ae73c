"""Runs `etch bench` on the suite, and keeps its reports on disk."""

import hashlib
import json
import re
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

ROOT = Path(__file__).parents[2]
ETCH = ROOT / "build/bin/etch"
FOLDER = ROOT / "build/costs"
CORES = ("cortex-m0", "cortex-m4", "cortex-m55", "hexagon", "riscv32", "riscv64v")
LANGUAGES = ("c++", "c")

Report = dict[str, Any]


@dataclass(frozen=True)
class Trial:
    """One model on one core, in one language."""

    model: str
    options: tuple[str, ...]
    core: str
    language: str

    def __str__(self) -> str:
        return f"{self.model}.{self.core}.{self.language}"

    def ask(self, verb: str, *more: str) -> subprocess.CompletedProcess[str]:
        words = [*self.options, f"--target={self.core}", f"--language={self.language}", *more]
        command = [str(ETCH), verb, str(FOLDER / f"{self.model}.onnx")]
        return subprocess.run([*command, *words], capture_output=True, text=True, check=False)

    def stored(self) -> Report | None:
        path = FOLDER / f"{self}.json"
        return json.loads(path.read_text()) if path.exists() else None

    def stamp(self) -> str:
        """A digest of the code that the model is built from, without its comments. That is the
        generated source and only the headers that it includes, so a change to one kernel leaves
        most of the measurements valid."""
        digest = hashlib.sha256()
        with tempfile.TemporaryDirectory() as folder:
            self.ask("compile", "--only-used-headers", f"--output={folder}")
            for path in sorted(Path(folder).rglob("*.[ch]*")):
                digest.update(re.sub(rb"//.*|\s", b"", path.read_bytes()))
        return digest.hexdigest()

    def measure(self) -> None:
        """Does nothing if the stored report is of today's code."""
        stamp = self.stamp()
        if (self.stored() or {}).get("stamp") == stamp:
            return
        done = self.ask("bench", "--json")
        if done.returncode == 0:
            report = json.loads(done.stdout) | {"stamp": stamp}
            (FOLDER / f"{self}.json").write_text(json.dumps(report))
        print(self, done.stderr[:300].strip(), flush=True)
