"""Runs `etch bench` on the suite, and keeps its reports on disk."""

import hashlib
import json
import subprocess
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

ROOT = Path(__file__).parents[2]
ETCH = ROOT / "build/bin/etch"
FOLDER = ROOT / "build/costs"
CORES = ("cortex-m0", "cortex-m4", "cortex-m55", "hexagon", "riscv32", "riscv64v")
LANGUAGES = ("c++", "c")

Report = dict[str, Any]


@cache
def sources_digest() -> str:
    """It changes with the code that a model is made of."""
    digest = hashlib.sha256()
    for folder in ("include", "importer/emit"):
        for path in sorted((ROOT / folder).rglob("*.?pp")):
            digest.update(path.read_bytes())
    return digest.hexdigest()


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
        command = [str(ETCH), verb, str(FOLDER / f"{self.model}.onnx"), "--json"]
        return subprocess.run([*command, *words], capture_output=True, text=True, check=False)

    def stored(self) -> Report | None:
        path = FOLDER / f"{self}.json"
        return json.loads(path.read_text()) if path.exists() else None

    def measure(self) -> None:
        """Does nothing if the stored report is of today's model and sources."""
        model = hashlib.sha256((FOLDER / f"{self.model}.onnx").read_bytes()).hexdigest()
        stamp = [sources_digest(), model, *self.options]
        if (self.stored() or {}).get("stamp") == stamp:
            return
        done = self.ask("bench")
        if done.returncode == 0:
            report = json.loads(done.stdout) | {"stamp": stamp}
            (FOLDER / f"{self}.json").write_text(json.dumps(report))
        print(self, done.stderr[:300].strip(), flush=True)
