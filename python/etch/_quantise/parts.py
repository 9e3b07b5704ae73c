"""Finds what the noise is measured on: the model's results, and their parts of unlike sizes.

One ratio for a whole output hides the loss of its small values. A detector's output may hold boxes
of up to 640 pixels beside scores of up to 1, and has 45 dB even if every score is rounded to 0.
"""

from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, field

import numpy as np
import onnx

from .._ports import Array
from .graphs import all_nodes, operator
from .scheme import PRODUCTS, RECURRENT, Scheme

# The slightest noise can reorder what these choose, so it is their inputs that are judged.
CHOICES = {"ArgMax", "ArgMin", "Compress", "NonMaxSuppression", "NonZero", "TopK", "Unique"}
PROBABILITIES = {"Sigmoid", "HardSigmoid", "Softmax"}
# Slices whose root mean squares are within this factor of each other make one part.
ALIKE = 8
# With fewer values than this, a slice may be small by chance.
FEWEST_VALUES = 8


@dataclass(frozen=True, eq=False)
class Part:
    tensor: str
    axis: int = 0
    indices: Array | None = None  # along that axis; None for the whole tensor
    centre: float = 0  # its mean, where only the departures from that carry information

    def of(self, array: Array) -> Array:
        return array if self.indices is None else array.take(self.indices, self.axis)

    @property
    def name(self) -> str:
        if self.indices is None:
            return self.tensor
        runs = np.split(self.indices, np.flatnonzero(np.diff(self.indices) != 1) + 1)
        texts = [f"{run[0]}:{run[-1] + 1}" for run in runs[:4]] + ["..."] * (len(runs) > 4)
        return f"{self.tensor}[{':, ' * self.axis}{' '.join(texts)}]"


def _downstream(graph: onnx.GraphProto, operators: Collection[str]) -> set[str]:
    """The results of those operators, and what is made from them without a product."""
    found: set[str] = set()
    for node in graph.node:
        passes = operator(node) not in PRODUCTS | RECURRENT and not found.isdisjoint(node.input)
        if passes or operator(node) in operators:
            found.update(filter(None, node.output))
    return found


def judged_tensors(scheme: Scheme, floats: Collection[str], states: Collection[str]) -> list[str]:
    """The outputs, or the last floats before a choice. A state counts only by what it affects."""
    chosen = _downstream(scheme.graph, CHOICES)
    reached = [name for name in scheme.outputs if name not in states] or list(scheme.outputs)
    judged = []
    for name in reached:
        maker = scheme.makers.get(name)
        if name in floats and name not in chosen:
            judged.append(name)
        elif maker is not None and operator(maker) not in ("Shape", "Size"):
            nodes = all_nodes(onnx.GraphProto(node=[maker]))
            read = dict.fromkeys(each for node in nodes for each in node.input)
            reached += [each for each in read if each in scheme.makers and each not in reached]
    return judged


@dataclass
class _Slices:
    """Of one tensor along one axis: rows of counts, sums, squares, and values outside [0, 1]."""

    totals: Array = field(default_factory=lambda: np.zeros((4, 0)))
    varies: bool = False

    def add(self, rows: Array) -> None:
        finite = np.isfinite(rows)
        rows = np.where(finite, rows, 0).astype(float)
        more = np.stack([e.sum(1) for e in (finite, rows, rows**2, (rows < 0) | (rows > 1))])
        self.varies |= self.totals.size > 0 and self.totals.shape != more.shape
        self.totals = more + self.totals if self.totals.shape == more.shape else more

    def parts(self, tensor: str, axis: int, has_probabilities: bool) -> Iterator[Part]:
        counts, sums, squares, outside = self.totals
        if self.varies or not squares.any():
            return
        sizes = np.sqrt(squares / np.maximum(counts, 1))
        live = sizes > 0
        classes = np.floor(np.log(sizes.max() / np.where(live, sizes, 1)) / np.log(ALIKE))
        classes[counts < FEWEST_VALUES] = 0
        # Probabilities share a unit: the score of a class that no sample has may round to 0.
        classes[(outside == 0) & has_probabilities] = -1
        kinds = np.unique(classes[live])
        for kind in kinds if len(kinds) > 1 or axis < 0 else ():
            indices = np.flatnonzero(live & (classes == kind))
            count = counts[indices].sum()
            mean, power = sums[indices].sum() / count, squares[indices].sum() / count
            is_centred = kind >= 0 and count >= FEWEST_VALUES and power > mean**2 * (1 + 1e-9)
            yield Part(tensor, axis, indices if axis >= 0 else None, mean if is_centred else 0)


def find_parts(
    graph: onnx.GraphProto, tensors: Collection[str], results: Iterable[Mapping[str, Array]]
) -> list[Part]:
    """Each whole tensor, and along each axis the slices of each size, if there are several."""
    slices: dict[tuple[str, int], _Slices] = {}
    for result in results:
        for name in tensors:
            array = result[name]
            slices.setdefault((name, -1), _Slices()).add(array.reshape(1, -1))
            for axis, length in enumerate(array.shape if array.size else ()):
                rows = np.moveaxis(array, axis, 0).reshape(length, -1)
                slices.setdefault((name, axis), _Slices()).add(rows)
    probabilities = _downstream(graph, PROBABILITIES)
    return [
        part
        for (name, axis), each in slices.items()
        for part in each.parts(name, axis, name in probabilities)
    ]
