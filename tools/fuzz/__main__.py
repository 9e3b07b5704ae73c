"""Fuzzes the importer (model), its reading of TensorFlow Lite files (tflite) or of input files
(tensor), or firmware's check of a file of weights (weights), under ASan and UBSan.

The corpus grows in build/fuzz/NAME, and whatever crashes, hangs or passes the memory limit is saved
in build/fuzz/found. Options that this does not know go to libFuzzer.
"""

import argparse
import os
import subprocess
import sys
from collections.abc import Callable, Iterator
from pathlib import Path

from fuzz import seeds

SEEDS: dict[str, Callable[[], Iterator[bytes]]] = {
    "model": seeds.models,
    "tflite": seeds.tflite_files,
    "tensor": seeds.tensors,
    "weights": lambda: iter([b"etch.wts"]),
}
FOLDER = Path("build/fuzz")
# The sanitisers slow the importer down about tenfold.
LIMITS = ["-timeout=25", "-rss_limit_mb=3000", "-max_len=8192"]
SANITISER_OPTIONS = [
    "detect_container_overflow=0",  # protobuf and libonnx are not instrumented
    "malloc_context_size=0",  # it would take a fifth of the time
]


def main() -> int:
    parser = argparse.ArgumentParser(prog="./dev fuzz", description=__doc__)
    parser.add_argument("name", choices=list(SEEDS))
    parser.add_argument("seconds", type=int, nargs="?", default=900)
    given, options = parser.parse_known_args()

    corpus = FOLDER / given.name
    if not corpus.exists():
        corpus.mkdir()
        for index, contents in enumerate(SEEDS[given.name]()):
            (corpus / f"seed{index}").write_bytes(contents)
    for name in ("found", "external"):
        (FOLDER / name).mkdir(exist_ok=True)
    (FOLDER / "external" / seeds.EXTERNAL_FILE).write_bytes(bytes(range(256)))

    program = (FOLDER / "tools/fuzz" / f"fuzz_{given.name}").resolve()
    command = [program, given.name, f"-max_total_time={given.seconds}", "-artifact_prefix=found/"]
    environment = os.environ | {"ASAN_OPTIONS": ":".join(SANITISER_OPTIONS)}
    command += [*LIMITS, "-entropic_scale_per_exec_time=1"]
    return subprocess.call([*command, *options], cwd=FOLDER, env=environment)


if __name__ == "__main__":
    sys.exit(main())
