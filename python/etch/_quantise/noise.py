"""Measures the noise that rounding adds to a model's results."""

import math
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from .._ports import Array
from .graphs import Evaluator
from .parts import Part
from .samples import Samples
from .scheme import FLOAT, Widths
from .writer import Calibrated

# Ranking runs the model once for each layer, so it makes do with a few of the samples.
RANKING_SAMPLES = 32


def decibels(share: float) -> float:
    """The signal-to-noise ratio, from the noise's power as a share of the signal's."""
    return math.inf if share == 0 else -10 * math.log10(share)


@dataclass(frozen=True)
class Noise:
    shares: dict[Part, float]  # the noise's power over the signal's
    is_finite: bool  # wherever the float model is
    worst_sample: int

    def worst(self, parts: Collection[Part]) -> float:
        return max((self.shares[part] for part in parts), default=0) if self.is_finite else math.inf


def _not_finite(array: Array) -> int:
    return int(np.count_nonzero(~np.isfinite(array)))


def _powers(part: Part, wanted: Array, got: Array) -> tuple[float, float]:
    """Of the signal and of the noise."""
    if wanted.size == 0:
        return 0, 0
    # A result of another size, as after a threshold, counts as wholly lost.
    got = part.of(got) if got.shape == wanted.shape else np.zeros_like(part.of(wanted))
    wanted = part.of(wanted)
    finite = np.isfinite(wanted)
    signal = wanted[finite].astype(float)
    noise = float(np.square(signal - got[finite]).sum())
    return float(np.square(signal - part.centre).sum()), math.inf if math.isnan(noise) else noise


class Meter:
    """Compares quantised models with the float one, on `parts` and on each float output."""

    def __init__(
        self, calibrated: Calibrated, samples: Samples, parts: Sequence[Part], floats: Iterable[str]
    ) -> None:
        self.calibrated, self.samples, self.parts = calibrated, samples, parts
        self.floats = set(floats)  # the names of all float32 activations
        self.outputs = [Part(name) for name in calibrated.scheme.outputs if name in self.floats]
        self._measured: dict[frozenset[tuple[str, int]], Noise] = {}
        self.rank_on(None)

    def rank_on(self, sample: int | None) -> None:
        """Chooses the few samples that `harm` uses, with this one among them."""
        self._few = self.samples.few(RANKING_SAMPLES, sample)
        self._wanted: list[dict[str, Array]] = []
        self._harms: dict[frozenset[tuple[str, int]], float] = {}

    def noise(self, widths: Widths, also: Sequence[Part] = ()) -> Noise:
        """On all of the samples."""
        key = frozenset(widths.items())
        if key not in self._measured or also:
            parts = [*self.parts, *self.outputs, *also]
            reference = Evaluator(self.calibrated.model, (part.tensor for part in parts))
            self._measured[key] = self._compare(widths, parts, self.samples, reference)
        return self._measured[key]

    def harm(self, widths: Widths) -> float:
        """The share of noise in the worst part, on a few samples, if only these are rounded."""
        key = frozenset((name, bits) for name, bits in widths.items() if bits != FLOAT)
        if key and key not in self._harms:
            if not self._wanted:
                reference = Evaluator(self.calibrated.model, (part.tensor for part in self.parts))
                self._wanted = list(self._few.results(reference))
            found = self._compare(widths, self.parts, self._few, self._wanted)
            self._harms[key] = found.worst(self.parts)
        return self._harms.get(key, 0)

    def _compare(
        self,
        widths: Widths,
        parts: Sequence[Part],
        samples: Samples,
        reference: Evaluator | Sequence[Mapping[str, Array]],
    ) -> Noise:
        tested = Evaluator(self.calibrated.write(widths), (part.tensor for part in parts))
        references = samples.results(reference) if isinstance(reference, Evaluator) else reference
        totals, is_finite = np.zeros((len(parts), 2)), True
        peaks, noisiest = np.zeros(len(parts)), np.zeros(len(parts), int)
        results = zip(references, samples.results(tested), strict=True)
        for index, (wanted, got) in enumerate(results):
            powers = np.reshape(
                [_powers(p, wanted[p.tensor], got[p.tensor]) for p in parts], (-1, 2)
            )
            totals += powers
            noisiest[powers[:, 1] > peaks] = index
            peaks = np.maximum(peaks, powers[:, 1])
            for name in (part.tensor for part in self.outputs):
                # The float model may give infinities of its own, as masks.
                is_finite &= _not_finite(got[name]) <= _not_finite(wanted[name])
        shares = [
            noise / signal if signal else math.inf if noise else 0 for signal, noise in totals
        ]
        worst = int(noisiest[np.argmax(shares)]) if parts else 0
        return Noise(dict(zip(parts, map(float, shares), strict=True)), is_finite, worst)
