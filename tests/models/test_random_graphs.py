"""A fixed set of the graphs that `./dev random` makes."""

import subprocess

from support import ETCH, ROOT


def test_random_graphs_match_onnx_runtime():
    command = [
        ROOT / "build/peer/bin/python",
        "-m",
        "random_graphs",
        "16",
        "--batch=16",
        "--no-shrink",
    ]
    done = subprocess.run(
        [*command, f"--etch={ETCH}", "--flag=-O0"],
        cwd=ROOT / "tools",
        capture_output=True,
        text=True,
        check=False,
    )
    assert done.stdout.endswith("16 right, 0 failed, 0 refused\n"), done.stdout + done.stderr
