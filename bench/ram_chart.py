"""Draws the arena during one call, with and without chains: ram_chart.py MODEL [OPTION...]

docs/ram.svg is of examples/camera/red_spot.onnx --target cortex-m4 --reuse-inputs.
"""

import json
import subprocess
import sys

LEFT, TOP, WIDTH, HEIGHT = 60, 30, 560, 180
PLANS = {"fastest": ("a layer at a time", "#b8b8b8"), "balanced": ("in chains", "#4878b8")}


def steps_of(schedule: str) -> list[tuple[float, int]]:
    """Each layer's share of the work, and what the arena then holds."""
    command = ["etch", "inspect", *sys.argv[1:], "--json", "--estimate", f"--schedule={schedule}"]
    layers = json.loads(subprocess.run(command, capture_output=True, check=True).stdout)["layers"]
    total = sum(layer["multiply_accumulates"] for layer in layers)
    return [(layer["multiply_accumulates"] / total, layer["live_bytes"]) for layer in layers]


def main() -> None:
    plans = {schedule: steps_of(schedule) for schedule in PLANS}
    most = max(size for _, size in plans["fastest"])
    size = f'width="{LEFT + WIDTH + 20}" height="{TOP + HEIGHT + 30}"'
    print(f'<svg xmlns="http://www.w3.org/2000/svg" {size} style="font: 12px sans-serif">')
    print(f'<rect {size} fill="#fff"/>')
    for row, (schedule, (label, colour)) in enumerate(PLANS.items()):
        heights = [(WIDTH * share, HEIGHT * size / most) for share, size in plans[schedule]]
        outline = "".join(f"V{TOP + HEIGHT - high:.1f}h{wide:.1f}" for wide, high in heights)
        outline = f"M{LEFT} {TOP + HEIGHT}{outline}V{TOP + HEIGHT}"
        print(f'<path d="{outline}" fill="{colour}" opacity=".8"/>')
        peak = max(size for _, size in plans[schedule])
        level = TOP + HEIGHT * (1 - peak / most) + 4
        print(f'<text x="{LEFT - 6}" y="{level:.1f}" text-anchor="end">{peak / 1000:.0f} KB</text>')
        x, y = LEFT + 200 + 150 * row, 6
        print(f'<rect x="{x}" y="{y}" width="14" height="14" fill="{colour}"/>')
        print(f'<text x="{x + 20}" y="{y + 12}">{label}</text>')
    print(f'<text x="{LEFT}" y="18" font-weight="bold">RAM in use</text>')
    middle, below = LEFT + WIDTH / 2, TOP + HEIGHT + 18
    print(f'<text x="{middle}" y="{below}" text-anchor="middle">the work of one call</text></svg>')


if __name__ == "__main__":
    main()
