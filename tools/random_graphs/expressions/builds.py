"""Builds many statements into one program, runs that on a core, and checks each statement."""

import platform
import random
import struct
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

from bare_program import ROOT, TOOLCHAINS, BuildError, Program

from random_graphs.expressions.memory import MEMORY_BYTES
from random_graphs.expressions.statement import Statement, draw_statement
from random_graphs.expressions.term import MOST_SCRATCH
from random_graphs.options import COMPILERS
from random_graphs.runner import Fault, Runner, value_of

LEVELS = ["-O0", "-Og", "-O1", "-O2", "-O2", "-Os", "-O3"]
HOST_VECTORS = ["-march=native", "-march=native", "-march=x86-64", "-march=x86-64-v3"]
# So little that overlapping statements have to be reordered, or go past the limit.
NO_SCRATCH = 64

PROGRAM = """\
#include <etch/etch.hpp>

#include "platform.hpp"

alignas(64) unsigned char memory[{memory}];

template <class T>
T* at(int position) {{
  return reinterpret_cast<T*>(memory) + position;
}}

template <class T>
void copy(T* to, const T* from, int count) {{
  for (int each = 0; each < count; ++each) to[each] = from[each];
}}

{functions}
// Each request is the number of a statement, the size of its memory, and that memory.
int harness_main() {{
  void (*const statements[])() = {{{names}}};
  for (std::uint32_t request[2]; platform::read(request, sizeof request);) {{
    platform::read(memory, request[1]);
    statements[request[0]]();
    platform::write(memory, request[1]);
  }}
  return 0;
}}
"""


def function_of(statement: Statement) -> str:
    body = "".join(f"  {line}\n" for line in statement.lines)
    return f"ETCH_NOINLINE void seed{statement.seed}() {{\n{body}}}\n"


@dataclass(frozen=True)
class Build:
    target: str
    compiler: str | None
    flags: list[str]

    def __str__(self) -> str:
        return " ".join([self.target, self.compiler or "", *self.flags])

    def program(self, statements: list[Statement], folder: Path) -> Program:
        source = folder / "statements.cpp"
        functions = "\n".join(map(function_of, statements))
        names = ", ".join(f"seed{statement.seed}" for statement in statements)
        source.write_text(PROGRAM.format(memory=MEMORY_BYTES, functions=functions, names=names))
        toolchain = TOOLCHAINS[self.target]
        known = {each["command"]: each for each in toolchain["compilers"]}
        usual = toolchain["compilers"][0]
        compiler = known.get(self.compiler, {**usual, "command": self.compiler or usual["command"]})
        return Program(toolchain, compiler, source, folder, self.flags)

    def faults(self, statements: list[Statement]) -> list[str | None]:
        """The statements share one build. If that fails, they are halved."""
        with tempfile.TemporaryDirectory() as scratch:
            try:
                program = self.program(statements, Path(scratch))
            except BuildError as failure:
                if len(statements) == 1:
                    errors = [line for line in str(failure).splitlines() if "error" in line.lower()]
                    return ["it does not build: " + "\n".join(errors)[:1500]]
                half = len(statements) // 2
                parts = self.faults(statements[:half]) + self.faults(statements[half:])
                return parts if any(parts) else [str(failure)[-1500:]] * len(statements)
            return [run(program, number, each) for number, each in enumerate(statements)]


def run(program: Program, number: int, statement: Statement) -> str | None:
    before = statement.before
    try:
        status, after = program.run(struct.pack("<II", number, len(before)) + before)
    except subprocess.TimeoutExpired:
        return "it does not end"
    return (
        statement.fault(after)
        if len(after) == len(before) and status == 0
        else f"it stopped with status {status}"
    )


def check_expressions(runner: Runner, batch: int, seeds: range) -> list[Fault | None]:
    """Draws the batch's compiler and flags, where `runner` leaves them open."""
    draw = random.Random(f"expressions {batch}")
    target = value_of("--target", runner.options) or "host"
    has_scratch = draw.random() < 0.75
    # A step that was drawn and dropped leaves its operands unused.
    flags = [draw.choice(LEVELS), "-Wno-unused-variable", "-Wno-unused-but-set-variable"]
    flags += [f"-DETCH_STACK_SCRATCH_BYTES={5 * MOST_SCRATCH // 2 if has_scratch else NO_SCRATCH}"]
    if target == "host":
        flags += [f"-idirafter{ROOT / 'build/env/include'}"]  # for xsimd
        flags += [draw.choice(HOST_VECTORS)] if platform.machine() == "x86_64" else []
    # Only the usual compiler is installed with its sanitisers.
    sanitises = any(flag.startswith("-fsanitize") for flag in runner.flags)
    compiler = runner.compiler or draw.choice(
        [None] if sanitises else COMPILERS.get(target, [None])
    )
    build = Build(target, compiler, [*flags, *runner.flags])

    statements = [draw_statement(seed, has_scratch) for seed in seeds]
    faults = build.faults(statements)
    for statement, fault in zip(statements, faults, strict=True):
        if fault:
            print(
                f"FAILED seed {statement.seed} {build}: {fault}\n{function_of(statement)}",
                flush=True,
            )
    print(f"checked seeds {seeds.start} to {seeds.stop - 1}", file=sys.stderr)
    return [Fault(fault) if fault else None for fault in faults]
