"""Runs random graphs as C on an emulated Xtensa core, which is no target of etch's own."""

import argparse
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from random_graphs.__main__ import check
from random_graphs.generate import generate
from random_graphs.graph import Array, Graph
from random_graphs.options import Trial
from random_graphs.runner import Fault, Runner

BATCH = 20
COMPILER = ["xtensa-lx106-elf-gcc", "-std=c99", "-Os", "-mlongcalls", "-mtext-section-literals"]
LINKING = ["-nostartfiles", "-lm"]

# It writes the outputs to standard output, and exits with the model's status.
PROGRAM = """#include "net.h"
static long system_call(long number, long first, const void* second, size_t third) {{
  register long a2 __asm__("a2") = number;
  register long a6 __asm__("a6") = first;
  register const void* a3 __asm__("a3") = second;
  register size_t a4 __asm__("a4") = third;
  __asm__ volatile("syscall" : "+r"(a2) : "r"(a6), "r"(a3), "r"(a4) : "memory");
  return a2;
}}
enum {{ system_write = 13, system_exit = 118 }};
static unsigned char arena[NET_ARENA_BYTES] NET_ARENA_ATTRIBUTES;
{tensors}
void _start(void) {{
  for (size_t at = 0; at < sizeof arena; ++at) arena[at] = 0xA5;
  const int code = net_run(arena, {arguments}).code;
  {writes}
  system_call(system_exit, code, NULL, 0);
}}
"""


def program_for(inputs: list[Array], outputs: list[Array]) -> str:
    contents = [",".join(map(str, each.tobytes())) for each in inputs] + [""] * len(outputs)
    tensors = [*inputs, *outputs]
    return PROGRAM.format(
        tensors="\n".join(
            f"static unsigned char t{at}[{each.nbytes + 1}] NET_ARENA_ATTRIBUTES = {{{text or 0}}};"
            for at, (each, text) in enumerate(zip(tensors, contents, strict=True))
        ),
        arguments=", ".join(f"(void*)t{at}" for at in range(len(tensors))),
        writes="\n".join(
            f"system_call(system_write, 1, t{at}, {each.nbytes});"
            for at, each in enumerate(outputs, len(inputs))
        ),
    )


@dataclass(frozen=True)
class XtensaRunner(Runner):
    def results(self, graphs: list[Graph]) -> dict[str, Array] | Fault:
        inputs = [graph.values[name] for graph in graphs for name in graph.inputs]
        wanted = {name: graph.values[name] for graph in graphs for name in graph.outputs}
        with tempfile.TemporaryDirectory() as scratch:
            folder = Path(scratch)
            if fault := self.call("compile", graphs, folder, ["-o", scratch, "--name=net"]):
                return fault
            (folder / "main.c").write_text(program_for(inputs, list(wanted.values())))
            sources = ["main.c", "net.c", str(Path(__file__).with_name("xtensa_arithmetic.c"))]
            for command in (
                [*COMPILER, *sources, *LINKING],
                ["qemu-xtensa", "-cpu", "lx106", "a.out"],
            ):
                done = subprocess.run(command, cwd=folder, capture_output=True, check=False)
                if done.returncode != 0:
                    return Fault(f"{command[0]} gave {done.returncode}: {done.stderr[:3000]!r}")
        ends = np.cumsum([each.nbytes for each in wanted.values()])
        return {
            name: np.frombuffer(done.stdout[end - each.nbytes : end], each.dtype).reshape(
                each.shape
            )
            for (name, each), end in zip(wanted.items(), ends, strict=True)
        }


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("count", type=int)
    parser.add_argument("--etch", default="build/bin/etch")
    given = parser.parse_args()
    faults = []
    for start in range(0, given.count, BATCH):
        schedule = "chained" if start // BATCH % 2 else "balanced"
        runner = XtensaRunner(given.etch, ["--language=c", f"--schedule={schedule}"], [])
        trial = Trial(runner, lambda seed: generate(seed, is_static=True), shrinks=False)
        faults += check(trial, range(start, min(start + BATCH, given.count)), shrinks=False)
    print(f"{faults.count(None)} of {given.count} right")
    return 1 if any(faults) else 0


if __name__ == "__main__":
    sys.exit(main())
