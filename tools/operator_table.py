"""Rewrites the table at the end of docs/operators.md from `etch ops --markdown`."""

import subprocess
from pathlib import Path

ROOT = Path(__file__).parents[1]
PAGE = ROOT / "docs/operators.md"


def current_page(etch: Path) -> str:
    table = subprocess.check_output([etch, "ops", "--markdown"], text=True)
    header = table[: table.index("\n")]
    return PAGE.read_text().split(header)[0] + table


if __name__ == "__main__":
    PAGE.write_text(current_page(ROOT / "build/bin/etch"))
