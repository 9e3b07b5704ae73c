"""Measures etch on the emulated cores, and rewrites the tables of docs/targets.md and the charts.

The counts are exact, so a busy machine does no harm. Somewhere beneath the folders, each of these
models has to be NAME.onnx or NAME/model.onnx:
"""

import argparse
import json
import os
import re
import subprocess
import sys
import tempfile
from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import onnx
from chart import bar_chart

ROOT = Path(__file__).resolve().parents[1]
PAGE = ROOT / "docs/targets.md"
CAMERA, SOUND = ROOT / "examples/camera/red_spot.onnx", ROOT / "examples/sound/beep.onnx"

TINY = {name: f"mlperf-{name}-int8" for name in ("kws", "vww", "resnet8", "anomaly")}
OTHERS = {"kws": TINY["kws"], "GRU": "denoise-gru-w8", "transformer": "tiny-transformer-int8"}
OTHER_CORES = ("cortex-m4", "cortex-m55", "hexagon", "riscv64v")

# The peers' figures, in the order of TINY. The page says how they were found.
CMSIS_NN = {
    ("cortex-m4", "instructions"): (7_222_112, 22_599_341, 28_502_086, 570_111),
    ("cortex-m55", "instructions"): (1_692_771, 6_024_783, 4_417_331, 60_307),
    ("cortex-m4", "flash_bytes"): (51_592, 266_872, 100_404, 276_124),
    ("cortex-m4", "ram_bytes"): (16_000, 55_296, 49_728, 768),
}
PUBLISHED_MEGACYCLES = {
    "cortex-m0": ("Cortex-M0+", (30.4, 90.5, 97.4, 2.62)),
    "cortex-m4": ("Cortex-M4", (5.21, 10.72, 19.88, 0.486)),
    "cortex-m33": ("Cortex-M33", (4.64, 9.48, 16.69, 0.495)),
    "cortex-m7": ("Cortex-M7", (3.17, 6.67, 11.44, 0.303)),
}
DSP_UNITS = {"cortex-m0": "instructions", "cortex-m4": "cycles", "cortex-m55": "instructions"}
RAM_OPTIONS = [
    (CAMERA, "--schedule fastest"),
    (CAMERA, "--schedule balanced"),
    (CAMERA, "--by-rows image"),
    (SOUND, "--schedule balanced"),
    (SOUND, "--stream pcm=1"),
]


@dataclass(frozen=True)
class Statement:
    """Hand-written code from `a` and `b` to `y`, and CMSIS-DSP's cost on each of DSP_UNITS."""

    name: str
    code: str
    operand: str
    result: str
    peer: tuple[int | None, ...]


def filtering(kind: str, shape: str, coefficients: Iterable[float]) -> str:
    operands = "as_fixed(y), as_fixed(a)" if "q15" in kind else "y, a"
    listed = ", ".join(f"{each:.6f}F" for each in coefficients)
    return f"static {kind} filter(tensor<{shape}>{{{listed}}}); filter.process({operands});"


TAPS = [(min(tap, 63 - tap) + 1) / 1056 for tap in range(64)]  # a triangle with a gain of 1
LOW_PASS = [0.2066, 0.4131, 0.2066, 1, -0.3695, 0.1958]
FLOATS, SHORTS = "float[256]", "int16[256]"
STATEMENTS = [
    Statement("float FIR 64", filtering("fir<float, 64>", "float, 64", TAPS),
              FLOATS, FLOATS, (None, 45_057, 10_182)),
    Statement("float rfft 512", "y = rfft(a);",
              "float[512]", "float[257, 2]", (None, 28_477, 5_489)),
    Statement("q15 product", "as_fixed(y) = as_fixed(a) * as_fixed(b);",
              SHORTS, SHORTS, (2_734, 1_831, 173)),
    Statement("q15 FIR 64", filtering("fir<q15, 64>", "q15, 64", TAPS),
              SHORTS, SHORTS, (241_658, 43_100, 7_626)),
    Statement("q15 4 biquads", filtering("biquad_cascade<q15, 4>", "float, 4, 6", LOW_PASS * 4),
              SHORTS, SHORTS, (82_155, 20_699, 5_141)),
    Statement("q15 rfft 512", "as_fixed(y) = rfft(as_fixed(a));",
              "int16[512]", "int16[257, 2]", (67_360, 21_893, 3_129)),
]  # fmt: skip
# What the model around a statement costs, which is taken off the others.
EMPTY = Statement("an empty statement", "", "float[1]", "float[1]", (1, 1, 1))
OPERATOR = """#include <etch/etch.hpp>
template <class Y, class A, class B, class Attributes>
etch::status custom_bench_statement([[maybe_unused]] Y y, [[maybe_unused]] A a,
                                    [[maybe_unused]] B b, const Attributes&, void*) {
  using namespace etch;
  %s
  return status::ok;
}
"""

Report = dict[str, Any]
# What `bench` gave, by the name of a model or a statement, and the core.
Reports = dict[tuple[str, str], Report]


def report_of(*command: object) -> Report:
    words = [*map(str, command), "--json"]
    done = subprocess.run(words, capture_output=True, text=True, check=False)
    if done.returncode != 0:
        sys.exit(f"{' '.join(words)} failed:\n{done.stderr}")
    return dict(json.loads(done.stdout))


def find_model(name: str, folders: Sequence[Path]) -> Path:
    for folder in folders:
        for path in (*folder.rglob(f"{name}.onnx"), *folder.rglob(f"{name}/model.onnx")):
            return path
    sys.exit(f"no folder has {name}.onnx or {name}/model.onnx")


def as_model(statement: Statement, stem: Path) -> list[object]:
    """Makes it a custom operator, so that `bench` can count it. Gives the command's arguments."""
    model, header = stem.with_suffix(".onnx"), stem.with_suffix(".hpp")
    text = f"""<ir_version: 9, opset_import: ["": 18, "bench": 1]>
        g ({statement.operand} a, {statement.operand} b) => ({statement.result} y) {{
          y = bench.Statement(a, b) }}"""
    onnx.save(onnx.parser.parse_model(text), model)
    header.write_text(OPERATOR % statement.code)
    return [model, f"--custom=bench.Statement={header}"]


def measure(etch: str, folders: Sequence[Path], scratch: Path) -> Reports:
    tiny_cores = [*PUBLISHED_MEGACYCLES, "cortex-m55"]
    pairs = [(name, core) for name in TINY.values() for core in tiny_cores]
    pairs += [(name, core) for name in OTHERS.values() for core in OTHER_CORES]
    jobs: dict[tuple[str, str], list[object]] = {
        (name, core): [find_model(name, folders), "--reuse-inputs"] for name, core in pairs
    }
    for index, statement in enumerate([EMPTY, *STATEMENTS]):
        arguments = as_model(statement, scratch / f"statement_{index}")
        for core, peer in zip(DSP_UNITS, statement.peer, strict=True):
            if peer:
                jobs[statement.name, core] = arguments

    def bench(job: tuple[str, str]) -> Report:
        print(*job, sep=" on ", file=sys.stderr)
        return report_of(etch, "bench", *jobs[job], f"--target={job[1]}")

    with ThreadPoolExecutor(os.cpu_count()) as pool:
        return dict(zip(jobs, pool.map(bench, jobs), strict=True))


def title_of(core: str) -> str:
    return {"riscv64v": "RVV, 128 bits"}.get(core, core.title())


def table(heading: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [heading, ["---", *["--:"] * (len(heading) - 1)], *rows]
    return "".join(f"| {' | '.join(line)} |\n" for line in lines)


def cmsis_nn_table(reports: Reports) -> str:
    rows = []
    for (core, field), peers in CMSIS_NN.items():
        what = field.replace("_", " ").replace("ram", "RAM")
        ours = [reports[name, core][field] for name in TINY.values()]
        rows.append([f"{title_of(core)} {what}, etch", *(f"{each:,}" for each in ours)])
        rows.append(["CMSIS-NN", *(f"{each:,}" for each in peers)])
    return table(["", *TINY], rows)


def published_table(reports: Reports) -> str:
    def estimated(core: str) -> list[str]:
        millions = [reports[name, core]["cycles"] / 1e6 for name in TINY.values()]
        cells = (f"{each:.{3 if each < 1 else 2}f}" for each in millions)
        return [f"{title_of(core)}, etch", *cells]

    rows = []
    for core, (chip, best) in PUBLISHED_MEGACYCLES.items():
        rows += [estimated(core), [f"best published {chip}", *map(str, best)]]
    return table(["", *TINY], [*rows, estimated("cortex-m55")])


def others_table(reports: Reports) -> str:
    rows = [
        [title_of(core), *(f"{reports[name, core]['instructions']:,}" for name in OTHERS.values())]
        for core in OTHER_CORES
    ]
    return table(["", *OTHERS], rows)


def dsp_cost(reports: Reports, statement: Statement, core: str) -> int:
    unit = DSP_UNITS[core]
    return int(reports[statement.name, core][unit] - reports[EMPTY.name, core][unit])


def dsp_ratio(reports: Reports, statement: Statement, core: str) -> float:
    peer = statement.peer[list(DSP_UNITS).index(core)]
    assert peer is not None
    return peer / dsp_cost(reports, statement, core)


def cmsis_dsp_table(reports: Reports) -> str:
    def cell(statement: Statement, core: str) -> str:
        if (statement.name, core) not in reports:
            return ""
        return f"{dsp_cost(reports, statement, core):,} ({dsp_ratio(reports, statement, core):.2f})"

    heading = ["", *(f"{title_of(core)} {unit}" for core, unit in DSP_UNITS.items())]
    rows = [[each.name, *(cell(each, core) for core in DSP_UNITS)] for each in STATEMENTS]
    return table(heading, rows)


def ram_table(etch: str) -> str:
    rows = []
    for model, options in RAM_OPTIONS:
        words = [model, "--target=cortex-m4", "--estimate", *options.split()]
        report = report_of(etch, "inspect", *words)
        rows.append([f"`{model.name} {options}`", f"{report['ram_bytes']:,}"])
    return table(["model and options", "bytes"], rows)


def peers_chart(reports: Reports) -> str:
    panels = {}
    for core in ("cortex-m4", "cortex-m55"):
        peers = zip(TINY.items(), CMSIS_NN[core, "instructions"], strict=True)
        panels[f"CMSIS-NN, {title_of(core)}"] = {
            label: peer / reports[name, core]["instructions"] for (label, name), peer in peers
        }
    panels["CMSIS-DSP, Cortex-M4"] = {
        each.name: dsp_ratio(reports, each, "cortex-m4") for each in STATEMENTS
    }
    title = "etch's speed-up in QEMU: MLPerf Tiny by instructions, signals by estimated cycles"
    return bar_chart(title, panels)


def arena_chart(etch: str) -> str:
    script = [sys.executable, str(ROOT / "bench/ram_chart.py")]
    command = [*script, str(CAMERA), "--target=cortex-m4", "--reuse-inputs"]
    path = f"{Path(etch).parent}:{os.environ['PATH']}"
    return subprocess.check_output(command, env={**os.environ, "PATH": path}, text=True)


def with_table(page: str, name: str, text: str) -> str:
    """The table goes under its marker, in place of any that is there."""
    marker = f"<!-- figures: {name} -->\n"
    page, count = re.subn(rf"{marker}(\n(\|.*\n)+)?", lambda _: f"{marker}\n{text}", page)
    if count != 1:
        sys.exit(f"{PAGE} needs the line {marker.strip()}, once")
    return page


def main() -> None:
    names = ", ".join(dict.fromkeys([*TINY.values(), *OTHERS.values()]))
    parser = argparse.ArgumentParser(prog="./dev figures", description=f"{__doc__} {names}.")
    parser.add_argument("folders", nargs="+", type=Path, metavar="FOLDER")
    parser.add_argument("--etch", required=True, help="the path of the command")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        reports = measure(arguments.etch, arguments.folders, Path(scratch))
    tables = {
        "cmsis-nn": cmsis_nn_table(reports),
        "published": published_table(reports),
        "others": others_table(reports),
        "cmsis-dsp": cmsis_dsp_table(reports),
        "ram": ram_table(arguments.etch),
    }
    page = PAGE.read_text()
    for name, text in tables.items():
        page = with_table(page, name, text)
    arena = arena_chart(arguments.etch)
    PAGE.write_text(page)
    PAGE.with_name("peers.svg").write_text(peers_chart(reports))
    PAGE.with_name("ram.svg").write_text(arena)


if __name__ == "__main__":
    main()
