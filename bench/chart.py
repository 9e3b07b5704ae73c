"""Draws speed ratios as SVG bar charts."""

import math
from html import escape

CHARACTER = 7  # the width that a label's character may take
PLOTS = 450  # the width of all the panels' bars together
ROW = 20
TOP = 52


def panel(title: str, ratios: dict[str, float], left: int, unit: float) -> list[str]:
    """One list of bars. They start at `left`, and a ratio of 1 is `unit` long."""
    bottom, even = TOP + ROW * len(ratios), left + unit
    parts = [
        f'<text x="{left}" y="{TOP - 10}" font-weight="bold">{escape(title)}</text>',
        f'<text x="{even:.1f}" y="{bottom + 18}" text-anchor="middle">equal</text>',
    ]
    for row, (name, ratio) in enumerate(ratios.items()):
        y, width = TOP + ROW * row, unit * ratio
        parts += [
            f'<text x="{left - 8}" y="{y + 13}" text-anchor="end">{escape(name)}</text>',
            f'<rect x="{left}" y="{y + 2}" width="{width:.1f}" height="14" fill="#4878b8"/>',
            f'<text x="{left + max(width, unit) + 5:.1f}" y="{y + 13}">{ratio:.2f}</text>',
        ]
    line = f'<path d="M{even:.1f} {TOP - 4}V{bottom + 4}" stroke="#222" stroke-dasharray="3 3"/>'
    return [*parts, line]


def bar_chart(title: str, panels: dict[str, dict[str, float]]) -> str:
    """The panels stand side by side, on one scale."""
    unit = PLOTS / len(panels) / math.ceil(max(max(each.values()) for each in panels.values()))
    parts, right = [f'<text x="8" y="18" font-size="14">{escape(title)}</text>'], 0
    for name, ratios in panels.items():
        left = right + 16 + CHARACTER * max(map(len, ratios))
        parts += panel(name, ratios, left, unit)
        right = left + max(round(unit * max(1, *ratios.values())) + 40, CHARACTER * len(name))
    size = f'width="{right + 28}" height="{TOP + ROW * max(map(len, panels.values())) + 28}"'
    return "\n".join(
        [
            f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" '
            'font-size="12">',
            f'<rect {size} fill="#fff"/>',
            *parts,
            "</svg>\n",
        ]
    )
