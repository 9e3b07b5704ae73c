"""Emulated boards at the end of a pty, over a line that can be told to go wrong."""

import fcntl
import os
import select
import struct
import subprocess
import threading
import time
import tty

from support import BUILD, ROOT, etch

EXAMPLE = ROOT / "examples/board"
RENODE = BUILD / "renode"
BAUD = 115200
TCGETS2 = 0x802C542A
CORE = ["-mcpu=cortex-m4", "-mthumb", "-mfloat-abi=hard", "-O2", "-ffunction-sections"]
WARNINGS = ["-Wall", "-Wextra", "-Wpedantic", "-Werror"]
# The example's main, with boot text. After !rst or !flt, the next call that is timed goes wrong.
MAIN = r"""#include "net.h"
#include "port.h"
static unsigned char arena[NET_ARENA_BYTES] NET_ARENA_ATTRIBUTES;
static uint32_t last_bytes, mishap, readings;
static void print(const char* text) { while (*text) write_byte((uint8_t)*text++); }
static int read_and_listen(void) {
  const int byte = read_byte();
  if (byte >= 0) last_bytes = last_bytes << 8 | (uint32_t)byte;
  if (last_bytes == 0x21727374 || last_bytes == 0x21666C74) mishap = last_bytes;
  return byte;
}
static uint32_t read_cycles_or_fail(void) {
  /* By the thirteenth reading, the model's layers are being timed. */
  if (mishap && ++readings == 13) {
    if (mishap == 0x21727374) for (REGISTER(0xE000ED0C) = 0x05FA0004;;) continue;
    print("bad pointer\n");
    __builtin_trap();
  }
  return read_cycles();
}
int main(void) {
  start_port();
  print("boot 1.0\n");
  for (;;) net_probe(arena, read_and_listen, write_byte, read_cycles_or_fail);
}
"""
STM32F4 = """
nvic: IRQControllers.NVIC @ sysbus 0xE000E000
    -> cpu@0
cpu: CPU.CortexM @ sysbus
    cpuType: "cortex-m4f"
    nvic: nvic
flash: Memory.MappedMemory @ sysbus 0x08000000
    size: 0x80000
sram: Memory.MappedMemory @ sysbus 0x20000000
    size: 0x18000
usart2: UART.STM32_UART @ sysbus <0x40004400, +0x100>
    -> nvic@38
dwt: Miscellaneous.DWT @ sysbus 0xE0001000
    frequency: 16000000
"""


def firmware(board, model, folder, *options, main=MAIN):
    """Links the model with the example's files for the board, which is mps2 or stm32f4."""
    out = folder / board
    etch("compile", model, "-o", out, "--name=net", "--target=cortex-m4", "--probe", *options)
    (out / "main.c").write_text(main)
    sources = [*out.glob("*.c"), *out.glob("*.cpp"), *out.glob("*.S")]
    sources += [EXAMPLE / f"{board}.c", ROOT / "examples/firmware/startup.c"]
    link = ["-nostartfiles", "-Wl,--gc-sections", "-lm", "-T", EXAMPLE / "board.ld"]
    origin = f"-Wl,--defsym=flash_origin={0x08000000 if board == 'stm32f4' else 0}"
    command = ["arm-none-eabi-gcc", *CORE, *WARNINGS, "-fno-exceptions", "-I.", f"-I{EXAMPLE}"]
    subprocess.run([*command, *sources, origin, *link, "-o", "net.elf"], cwd=out, check=True)
    return out / "net.elf"


def start_qemu(program):
    """Gives the process, and the descriptors from and to its UART."""
    words = "-M mps2-an386 -display none -monitor none -icount shift=7,sleep=off -serial stdio"
    words += " -semihosting-config enable=on,target=native -kernel"
    return start_process(["qemu-system-arm", *words.split(), program])


def start_process(command):
    pipe = subprocess.PIPE
    process = subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=subprocess.DEVNULL)
    return process, process.stdout.fileno(), process.stdin.fileno()


def start_renode(program):
    folder = program.parent
    (uart := folder / "uart").unlink(missing_ok=True)
    (folder / "board.repl").write_text(STM32F4)
    (folder / "board.resc").write_text(
        f'''mach create
machine LoadPlatformDescription @{folder}/board.repl
emulation CreateUartPtyTerminal "line" "{uart}"
connector Connect sysbus.usart2 line
logLevel 3
cpu PerformanceInMips 16
macro reset
"""
    sysbus LoadELF @{program}
    cpu VectorTableOffset 0x08000000
"""
runMacro $reset
start
'''
    )
    places = {"CONDA_PREFIX": RENODE, "DOTNET_ROOT": RENODE / "lib/dotnet", "HOME": folder}
    places |= {"XDG_CONFIG_HOME": folder, "PATH": "/usr/bin:/bin", "DOTNET_LTTNG": "0"}
    with (folder / "renode.log").open("w") as log:
        process = subprocess.Popen(
            [RENODE / "bin/renode", "--disable-gui", "--console", folder / "board.resc"],
            stdin=subprocess.PIPE, stdout=log, stderr=log, env=places, start_new_session=True,
        )  # fmt: skip
    deadline = time.monotonic() + 180
    while not uart.exists() and process.poll() is None and time.monotonic() < deadline:
        time.sleep(0.1)
    if not uart.exists():
        os.killpg(process.pid, 9)
        raise AssertionError((folder / "renode.log").read_text())
    descriptor = os.open(uart, os.O_RDWR | os.O_NOCTTY)
    tty.setraw(descriptor)
    return process, descriptor, descriptor


class Line:
    """`port` is for etch. `outward` and `inward` may change the bytes to and from the board."""

    def __init__(self, process, from_board, to_board):
        self.process, self._from_board, self._to_board = process, from_board, to_board
        self._master, self._slave = os.openpty()
        tty.setraw(self._slave)
        self.port = os.ttyname(self._slave)
        self.mend()
        self._is_open = True
        self._thread = threading.Thread(target=self._carry, daemon=True)
        self._thread.start()

    def mend(self):
        self.outward = self.inward = lambda data: data

    def send(self, data):
        os.write(self._to_board, data)

    def close(self):
        self._is_open = False
        self._thread.join()
        if self._from_board == self._to_board:
            os.killpg(self.process.pid, 9)  # Renode's script and its child
            os.close(self._to_board)
        self.process.kill()
        with self.process:
            os.close(self._master)
            os.close(self._slave)

    def _has_wrong_baud(self):
        speed = struct.unpack_from("I", fcntl.ioctl(self._slave, TCGETS2, bytes(44)), 40)[0]
        return speed != BAUD

    def _carry(self):
        watched = [self._master, self._from_board]
        while self._is_open:
            for ready in select.select(watched, [], [], 0.05)[0]:
                if not (data := os.read(ready, 4096)):
                    watched.remove(ready)
                elif ready == self._from_board:
                    os.write(self._master, self.inward(data))
                elif self._has_wrong_baud():
                    self.send(bytes(byte | 0xE0 for byte in data[::4]))
                elif self._from_board in watched:
                    self.send(self.outward(data))


def changing(positions, change):
    """For a Line: replaces the bytes at these places in the stream. It counts those in `done`."""

    def carry(data):
        first, carry.seen = carry.seen, carry.seen + len(data)
        carry.done += sum(first <= at < carry.seen for at in positions)
        return b"".join(
            change(byte) if at in positions else bytes([byte])
            for at, byte in enumerate(data, first)
        )

    carry.seen = carry.done = 0
    return carry
