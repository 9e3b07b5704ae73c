"""Runs the node tests of the onnx package, and compares the outcome with the known failures."""

import argparse
import fnmatch
import os
import sys
import textwrap
from collections import Counter
from pathlib import Path

from conformance import suite

BUILD = Path(os.environ.get("ETCH_BUILD_DIR", Path(__file__).parents[2] / "build"))


def main() -> int:
    parser = argparse.ArgumentParser(prog="./dev conformance", description=__doc__)
    parser.add_argument("patterns", nargs="*", metavar="PATTERN", help="as in resize or 'gru_*s'")
    parser.add_argument("--target", default="portable", help="etch's target (default: portable)")
    parser.add_argument("--compiler", help="another of the target's compilers")
    parser.add_argument("--flag", action="append", help="a compiler flag (default: -O0)")
    parser.add_argument("--verbose", action="store_true", help="show the known failures too")
    arguments = parser.parse_args()
    names = [
        name
        for name in suite.all_names()
        if any(fnmatch.fnmatch(name, f"*{each}*") for each in arguments.patterns or ["*"])
    ]
    if not names:
        parser.error("no test has such a name")

    # etch keeps each program under a hash of its source, so only what changed is built again.
    os.environ.setdefault("ETCH_CACHE_DIR", str(BUILD / "cache"))
    options = [f"--target={arguments.target}"]
    options += [f"--flag={flag}" for flag in arguments.flag or ["-O0"]]
    if arguments.compiler:
        options.append(f"--compiler={arguments.compiler}")
    known = suite.known_failures()
    tallies: dict[bool, Counter[str]] = {True: Counter(), False: Counter()}
    surprises = 0
    for name, verdict in suite.run_tests(BUILD / "bin/etch", names, options):
        tallies[verdict.is_core][verdict.kind] += 1
        expected = known.get(name, "passed")
        surprises += verdict.kind != expected
        if verdict.kind != expected or (arguments.verbose and name in known):
            print(f"{name}: {verdict.kind}" + (f", listed as {expected}" if name in known else ""))
            print(textwrap.indent(verdict.detail, "    "), flush=True)
    for is_core, tally in tallies.items():
        counts = ", ".join(f"{count} {kind}" for kind, count in tally.most_common())
        print(f"{tally.total()} {'core' if is_core else 'other'} tests: {counts or 'none'}")
    if surprises:
        print(f"{surprises} outcomes are not as {suite.KNOWN_FAILURES.name} has them")
    return 1 if surprises else 0


if __name__ == "__main__":
    sys.exit(main())
