"""Draws speed ratios as an SVG bar chart."""

import math
from html import escape

LABELS = 170
PLOT = 440
ROW = 20
TOP = 34


def bar_chart(ratios: dict[str, float]) -> str:
    most = math.ceil(max(*ratios.values(), 1))
    bottom = TOP + ROW * len(ratios)
    title = "Times as fast as ONNX Runtime"
    parts = [f'<text x="{LABELS}" y="18" font-weight="bold">{title}</text>']
    for row, (name, ratio) in enumerate(sorted(ratios.items(), key=lambda item: -item[1])):
        y, width = TOP + ROW * row, PLOT * ratio / most
        parts += [
            f'<text x="{LABELS - 8}" y="{y + 13}" text-anchor="end">{escape(name)}</text>',
            f'<rect x="{LABELS}" y="{y + 2}" width="{width:.1f}" height="14" fill="#4878b8"/>',
            f'<text x="{LABELS + width + 5:.1f}" y="{y + 13}">{ratio:.2f}</text>',
        ]
    even = LABELS + PLOT / most
    parts += [
        f'<path d="M{even:.1f} {TOP - 4}V{bottom + 4}" stroke="#222" stroke-dasharray="3 3"/>',
        f'<text x="{even:.1f}" y="{bottom + 18}" text-anchor="middle">equal</text>',
    ]
    size = f'width="{LABELS + PLOT + 50}" height="{bottom + 28}"'
    return "\n".join(
        [
            f'<svg xmlns="http://www.w3.org/2000/svg" {size} style="font: 12px sans-serif">',
            f'<rect {size} fill="#fff"/>',
            *parts,
            "</svg>\n",
        ]
    )
