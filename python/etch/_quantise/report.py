"""What `etch.quantise` gives back, as data, as a table and as a notebook's chart."""

import html
import math
from dataclasses import dataclass

HEADINGS = (
    "Alone, dB",
    "So far, dB",
    "Result",
    "Weights",
    "Runs in",
    "Cycles",
    "Operation",
    "Layer",
)


@dataclass(frozen=True)
class Layer:
    tensor: str  # its result
    operation: str
    activations: str  # the type of that result
    weights: str | None
    snr: float  # of that result in decibels, with the noise of the layers before it
    name: str  # as `layers=` takes it
    snr_alone: float  # of the worst part of the model's results, if only this layer is quantised
    runs: str | None  # what etch computes it in; None if it needs no code
    float_reason: str
    cycles: int


@dataclass(frozen=True, repr=False)
class Report:
    layers: list[Layer]  # in the model's order
    snr: dict[str, float]  # by float output
    parts: dict[str, float]  # the same for each part of one, and for what a choice is made on
    score: float | None
    float_score: float | None
    refusal: str | None  # why etch cannot compile the model, if it cannot

    @property
    def ranked(self) -> list[Layer]:
        """The most harmful first."""
        return sorted(self.layers, key=lambda layer: layer.snr_alone)

    def __repr__(self) -> str:
        rows = [HEADINGS, *map(_cells, self.ranked)]
        width = max(len(row[6]) for row in rows)
        lines = [
            f"{a:>9}  {b:>10}  {c:<7} {d:<8} {e:<8} {f:>10}  {g:<{width}}  {h}"
            for a, b, c, d, e, f, g, h in rows
        ]
        return "\n".join(lines + self._summary())

    def _repr_html_(self) -> str:
        harms = [10 ** (-max(layer.snr_alone, -100) / 10) for layer in self.ranked]
        most_harm = max(harms, default=0) or 1
        most_cycles = max((layer.cycles for layer in self.layers), default=0) or 1
        rows = ["".join(f"<th>{text}</th>" for text in ("Harm", "Cost", *HEADINGS))]
        for layer, harm in zip(self.ranked, harms, strict=True):
            bars = _bar(harm / most_harm, "#d55e00") + _bar(layer.cycles / most_cycles, "#0072b2")
            rows.append(bars + "".join(f"<td>{html.escape(text)}</td>" for text in _cells(layer)))
        table = "".join(f"<tr>{row}</tr>" for row in rows)
        summary = "".join(f"<div>{html.escape(line)}</div>" for line in self._summary())
        return f"<table>{table}</table>{summary}"

    def _summary(self) -> list[str]:
        ratios = self.snr | self.parts
        lines = [f"{_printable(name)} has {ratio:.1f} dB" for name, ratio in ratios.items()]
        if self.score is not None:
            lines.append(f"The score is {self.score:.6g}, and {self.float_score:.6g} in float")
        lines += [
            f"{_printable(layer.name)} runs in float: {layer.float_reason}"
            for layer in self.layers
            if layer.float_reason and layer.activations != "float"
        ]
        return lines + ([f"etch cannot compile it: {self.refusal}"] if self.refusal else [])


def _printable(name: str) -> str:
    return name if name.isprintable() else repr(name)


def _cells(layer: Layer) -> tuple[str, ...]:
    ratios = ("" if each == math.inf else f"{each:.1f}" for each in (layer.snr_alone, layer.snr))
    types = (layer.activations, layer.weights or "", layer.runs or "")
    cycles = f"{layer.cycles:,}" if layer.cycles else ""
    return (*ratios, *types, cycles, _printable(layer.operation), _printable(layer.name))


def _bar(share: float, colour: str) -> str:
    style = f"height: 1em; width: {100 * share:.0f}%; background: {colour}"
    return f'<td style="min-width: 8em"><div style="{style}"></div></td>'
