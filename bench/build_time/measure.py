"""Prints the compiler's CPU time for a small program, and for each statement of a long one.

Run it as `./dev exec python bench/build_time/measure.py`.
"""

import resource
import subprocess
import sys
import tempfile
from pathlib import Path

HERE = Path(__file__).resolve().parent
COMMAND = ["g++", "-std=c++20", "-O2", "-march=native", f"-I{HERE.parents[1]}/include", "-c"]
LIBRARIES = ["-isystem", f"{sys.prefix}/include"]
STATEMENTS = [
    ("y", "relu(x * bias + y)"),
    ("y", "relu(conv<pads<1, 1, 1, 1>>(x, weights) + bias)"),
    ("planar", "x"),
    ("pooled", "mean<2, 3>(x)"),
    ("y", "softmax<1>(x)"),
    ("y", "x * sigmoid(x) + bias"),
]


def seconds(source: Path, *flags: str, tries: int = 3) -> float:
    def once() -> float:
        before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
        with tempfile.TemporaryDirectory() as folder:
            subprocess.run([*COMMAND, *LIBRARIES, *flags, source], cwd=folder, check=True)
        return float(sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before)

    return min(once() for _ in range(tries))


def model(count: int, planned: bool, bounded: bool) -> str:
    """A function per statement. No two have the same shapes, which is the compiler's worst case."""
    lines = ["#include <etch/etch.hpp>", "using namespace etch;"]
    for index in range(count):
        channels = 24 + 8 * index
        image = f"float, 1, {channels}, 7, {'upto(40)' if bounded else 40}"
        size = ", width" if bounded else ""
        destination, source = STATEMENTS[index % len(STATEMENTS)]
        operands = {
            "x": f"channels_last<{image}> x(a{size});",
            "y": f"channels_last<{image}> y(b{size});",
            "planar": f"view<{image}> planar(b{size});",
            "pooled": f"view<float, 1, {channels}, 1, 1> pooled(b);",
            "bias": f"view<const float, {channels}, 1, 1> bias(c);",
            "weights": f"packed<float, 16, {channels}, {channels}, 3, 3> weights{{c}};",
        }
        lines.append(f"void layer{index}(float* a, float* b, float* c, index_t width) {{")
        lines += [text for name, text in operands.items() if name in destination + source]
        if planned:
            lines.append(f"assign({destination}, {source}, scratch<1 << 24>{{c}}); }}")
        else:
            lines.append(f"{destination} = {source}; }}")
    return "\n".join(lines)


def statement_milliseconds(planned: bool, bounded: bool) -> float:
    few, many = 12, 132
    times = []
    with tempfile.TemporaryDirectory() as folder:
        source = Path(folder) / "model.cpp"
        for count in (few, many):
            source.write_text(model(count, planned, bounded))
            times.append(seconds(source, tries=1))
    return (times[1] - times[0]) / (many - few) * 1000


def main() -> None:
    print(f"xtensor with xsimd  {seconds(HERE / 'with_xtensor.cpp'):.2f} s")
    print(f"etch with xsimd     {seconds(HERE / 'with_etch.cpp'):.2f} s")
    print(f"etch, portable      {seconds(HERE / 'with_etch.cpp', '-DETCH_NO_XSIMD'):.2f} s")
    for planned in (True, False):
        for bounded in (False, True):
            kind = f"{'etch::assign' if planned else '='}, {'bounded' if bounded else 'static'}"
            print(f"{kind:22} {statement_milliseconds(planned, bounded):.0f} ms a statement")


if __name__ == "__main__":
    main()
