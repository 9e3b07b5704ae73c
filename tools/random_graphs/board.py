"""A board that is a process: firmware with --self-test and --probe, behind a pseudo-terminal."""

import os
import re
import subprocess
import tty
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

# It runs the self-test in an arena of garbage. Given an argument, it then serves the model.
MAIN = """#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include "net.h"
static int read_byte(void) {{
  fflush(stdout);
  const int byte = getchar();
  if (byte == EOF) exit(0);
  return byte;
}}
static void write_byte(uint8_t byte) {{ putchar(byte); }}
static uint32_t read_cycles(void) {{ return 0; }}
{storage}
int main(int count, char** words) {{
  {garbage}
  const etch_result outcome = net_self_test({memory});
  if (outcome.code != ETCH_OK) fprintf(stderr, "self-test: %d at %s", outcome.code, outcome.where);
  while (count > 1) net_probe({memory}, read_byte, write_byte, read_cycles);
  return outcome.code;
}}
"""
WEIGHTS = r"""__asm__(".section .rodata\n.balign 128\nweights: .incbin \"net.weights\"\n.text");
extern const char weights[];"""


def main_for(folder: Path) -> str:
    regions = re.findall(r"#define (NET_ARENA\w*)_ATTRIBUTES", (folder / "net.h").read_text())
    regions = regions[1:] or regions  # the whole comes first, and its parts replace it
    names = [region.lower() for region in regions]
    storage = [
        f"static unsigned char {each.lower()}[{each}_BYTES] {each}_ATTRIBUTES;" for each in regions
    ]
    memory = "net_arena" if names == ["net_arena"] else f"(net_arenas){{{', '.join(names)}}}"
    if (folder / "net.weights").exists():
        storage.append(WEIGHTS)
        memory += ", weights"
    garbage = " ".join(f"memset({name}, 0xA5, sizeof {name});" for name in names)
    return MAIN.format(storage="\n".join(storage), garbage=garbage, memory=memory)


def firmware_fault(folder: Path, compiler: list[str]) -> str | None:
    """Builds the model `net` in that folder, and runs its self-test. Gives what went wrong."""
    (folder / "main.c").write_text(main_for(folder))
    in_c = [file.name for file in folder.glob("*.c")]
    others = [file.name for pattern in ("*.cpp", "*.S") for file in folder.glob(pattern)]
    build = [*compiler, "-I.", "-o", "firmware", *others, "-xc", *in_c]
    for command in (build, ["./firmware"]):
        done = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False)
        if done.returncode != 0:
            return f"{command[0]} gave {done.returncode}: {done.stderr[:3000]}"
    return None


@contextmanager
def serial_port(folder: Path) -> Iterator[str]:
    """Starts that firmware, and gives the device on which it answers."""
    board_end, host_end = os.openpty()
    tty.setraw(host_end)
    process = subprocess.Popen([folder / "firmware", "serve"], stdin=board_end, stdout=board_end)
    try:
        yield os.ttyname(host_end)
    finally:
        process.kill()
        process.wait()
        os.close(board_end)
        os.close(host_end)
