"""Runs clang-tidy on what the host's build never sees: the harness, and other cores' back ends."""

import os
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from bare_program import FLAGS, HARNESS, ROOT, TOOLCHAINS, borrowed

CORES = ["cortex-m4", "cortex-m55", "hexagon", "riscv64v"]
# The back ends of cores that are built only with GCC here borrow the flags of a larger one.
SMALLER = {
    "cortex-m4": ["-mcpu=cortex-m0", "-mfpu=none", "-mfloat-abi=soft"],
    "riscv64v": ["--target=riscv32-unknown-elf", "-march=rv32imac", "-mabi=ilp32"],
}
NEWEST = {
    "aarch64": ["--target=aarch64-linux-gnu", "-march=armv8.2-a+dotprod+i8mm", "--sysroot=/"],
    "avx512": ["-march=icelake-server"],
}
# What the runner generates for each model.
BINDING = """#include <cstdint>
#include <cstring>
#define PROBE_NOINLINE
enum { ETCH_OK };
struct etch_result { int code; const char* where; };
enum { probe_input_count = 1, probe_tensor_count = 2 };
constexpr int probe_step_count = 1;
inline std::int64_t probe_arguments[1], probe_extents[1];
void* probe_tensor(std::uint32_t index, std::size_t* bytes);
void probe_clear_arena();
void probe_restart_model();
std::uint32_t probe_weights_check();
etch_result probe_call_model(const std::int64_t*, std::int64_t*);
"""


def units(folder):
    (folder / "binding.h").write_text(BINDING)
    back_end = folder / "back_end.cpp"
    back_end.write_text('#include "etch/simd/native.hpp"\n')
    for name in ("main.cpp", "in_process.cpp", "hosted.cpp"):
        yield HARNESS / name, []
    for flags in NEWEST.values():
        yield back_end, flags
    for core in CORES:
        [clang] = (each for each in TOOLCHAINS[core]["compilers"] if "borrows" in each)
        headers = [flag for flag in borrowed(clang["borrows"]) if not flag.startswith("-L")]
        for source in (back_end, HARNESS / TOOLCHAINS[core]["platform"]):
            yield source, clang["compile"] + headers
        if core in SMALLER:
            yield back_end, clang["compile"] + headers + SMALLER[core]


def main():
    with tempfile.TemporaryDirectory() as folder, ThreadPoolExecutor(os.cpu_count()) as pool:

        def tidy(unit):
            source, flags = unit
            command = ["clang-tidy", "--quiet", f"--config-file={ROOT / '.clang-tidy'}", source]
            command += ["--", *FLAGS, *flags, f"-I{ROOT / 'include'}", f"-I{folder}"]
            return subprocess.run(command, check=False).returncode

        return int(any(list(pool.map(tidy, units(Path(folder))))))


if __name__ == "__main__":
    sys.exit(main())
