"""Runs clang-tidy on what the host's build never sees: the harness, and other cores' back ends."""

import os
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from bare import FLAGS, HARNESS, ROOT, TOOLCHAINS, borrowed

CORES = ["cortex-m4", "cortex-m55", "hexagon", "riscv64v"]
NEWEST = {
    "aarch64": ["--target=aarch64-linux-gnu", "-march=armv8.2-a+dotprod+i8mm", "--sysroot=/"],
    "avx512": ["-march=icelake-server"],
}
# What the runner generates for each model.
BINDING = """#include <etch/core/status.hpp>
#include <cstdint>
void etch_probe(int step);
namespace binding {
constexpr int given_count = 1, extent_count = 1, step_count = 1, input_count = 1, tensor_count = 2;
constexpr bool reuses_inputs = true;
inline unsigned char arena[3];
constexpr struct { unsigned char* data; std::size_t bytes; } tensors[] = {{arena, 1}, {}};
inline std::int64_t missing_steps;
void reset();
template <class Address>
etch::result call(const std::int64_t*, std::int64_t*, Address) { return {}; }
}
"""


def units(folder):
    (folder / "binding.hpp").write_text(BINDING)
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
