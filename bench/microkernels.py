"""Prints what a multiply-accumulate costs with each int8 microkernel of the back ends."""

import argparse
import struct
import tempfile
from pathlib import Path

from bare_program import TOOLCHAINS, Program

MEASUREMENT = struct.Struct("<32s3iI")
DEFAULT_TARGETS = ["host", "cortex-m0", "cortex-m4", "cortex-m55", "hexagon", "riscv32", "riscv64v"]


def main() -> None:
    parser = argparse.ArgumentParser(prog="./dev bench --microkernels", description=__doc__)
    parser.add_argument("targets", nargs="*", metavar="TARGET", default=DEFAULT_TARGETS)
    targets = parser.parse_args().targets
    if unknown := set(targets) - TOOLCHAINS.keys():
        parser.error(f"there is no target called {unknown.pop()}")
    print(f"{'target':12}{'microkernel':28}{'pixels':>7}{'depth':>7}{'filters':>8}{'cost':>9}")
    for target in targets:
        toolchain = TOOLCHAINS[target]
        source = Path(__file__).resolve().with_suffix(".cpp")
        with tempfile.TemporaryDirectory() as folder:
            program = Program(
                toolchain, toolchain["compilers"][0], source, Path(folder), ["-DETCH_NO_XSIMD"]
            )
            status, response = program.run(b"")
        if status != 0:
            raise SystemExit(f"the benchmark failed on {target}, with status {status}")
        unit = "ns" if target == "host" else "packets" if target == "hexagon" else "instructions"
        for packing, pixels, depth, filters, cost in MEASUREMENT.iter_unpack(response):
            name = packing.rstrip(b"\0").decode()
            each = cost / (pixels * depth * filters)
            print(f"{target:12}{name:28}{pixels:7}{depth:7}{filters:8}{each:9.3f} {unit}")


if __name__ == "__main__":
    main()
