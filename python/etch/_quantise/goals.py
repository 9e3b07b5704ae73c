"""What a quantised model has to achieve: finite results, a ratio, or the user's own score."""

import functools
import math
import numbers
from collections.abc import Callable, Mapping

import numpy as np
import onnx
from onnx import numpy_helper

from .._command import Error
from .._ports import Array, Feed
from .graphs import Evaluator
from .noise import Meter, decibels
from .samples import initial_states
from .scheme import Widths
from .writer import Calibrated


class Run:
    """What a metric is given. It is called as `Model.run` is, but always takes and gives floats."""

    def __init__(self, model: onnx.ModelProto, states: Mapping[str, str]) -> None:
        self._evaluate, self._states = Evaluator(model), states
        self._carried = self._initial = initial_states(model.graph, states)

    def __call__(self, inputs: Feed) -> list[Array]:
        results = self._evaluate({**self._carried, **inputs})
        self._carried = {name: results[source] for name, source in self._states.items()}
        return [array for name, array in results.items() if name not in self._states.values()]

    def reset(self) -> None:
        self._carried = self._initial


Metric = Callable[[Run], float]


class Scorer:
    def __init__(self, metric: Metric, calibrated: Calibrated, states: Mapping[str, str]) -> None:
        self._metric, self._calibrated, self._states = metric, calibrated, states
        self._scores: dict[frozenset[tuple[str, int]], float] = {}
        self.in_float = self._score(calibrated.model)
        if not math.isfinite(self.in_float):
            raise ValueError(f"metric gives {self.in_float} for the float model")

    def score(self, widths: Widths) -> float:
        if (key := frozenset(widths.items())) not in self._scores:
            self._scores[key] = self._score(self._calibrated.write(widths))
        return self._scores[key]

    def is_within(self, widths: Widths, most_loss: float) -> bool:
        """A score that is better than the float model's is no loss."""
        change = self.score(widths) - self.in_float
        return abs(change) <= most_loss * (1 + 1e-9) or change * self._worsening < 0

    @functools.cached_property
    def _worsening(self) -> float:
        """Whether the metric is an accuracy or an error shows in how it scores a ruined model."""
        ruined, random = onnx.ModelProto(), np.random.default_rng(0)
        ruined.CopyFrom(self._calibrated.model)
        weights = {name for layer in self._calibrated.scheme.layers for name in layer.weights}
        for each in ruined.graph.initializer:
            if each.name in weights:
                values = numpy_helper.to_array(each)
                shuffled = random.permutation(values.ravel()).reshape(values.shape)
                each.CopyFrom(numpy_helper.from_array(shuffled, each.name))
        return self._score(ruined) - self.in_float

    def _score(self, model: onnx.ModelProto) -> float:
        score = self._metric(Run(model, self._states))
        if not isinstance(score, numbers.Real):
            raise TypeError(f"metric has to give a number, not {type(score).__name__}")
        return float(score)


class Goals:
    def __init__(
        self, meter: Meter, least_snr: float | None, scorer: Scorer | None, most_loss: float
    ) -> None:
        self.meter, self.least_snr, self.scorer, self.most_loss = (
            meter,
            least_snr,
            scorer,
            most_loss,
        )
        states = meter.samples.states.values()
        outputs = [part for part in meter.outputs if part.tensor not in states]
        tensors = {part.tensor for part in outputs}
        self.held = outputs + [
            part for part in meter.parts if part.indices is not None or part.tensor not in tensors
        ]

    def are_met(self, widths: Widths) -> bool:
        return self._fault(widths) is None

    def check_possible(self, widest: Widths) -> None:
        if fault := self._fault(widest):
            raise Error(
                f"{fault}, even with everything in float but the integer inputs, outputs and "
                "states, and the layers whose type is given"
            )

    def _fault(self, widths: Widths) -> str | None:
        if self.scorer and not self.scorer.is_within(widths, self.most_loss):
            return (
                f"most_loss={self.most_loss} cannot be met: the score goes from "
                f"{self.scorer.in_float:.6g} to {self.scorer.score(widths):.6g}"
            )
        noise = self.meter.noise(widths)
        if not noise.is_finite:
            return "the results are not finite"
        if self.least_snr is not None and decibels(noise.worst(self.held)) < self.least_snr:
            part = max(self.held, key=noise.shares.__getitem__)
            return (
                f"least_snr={self.least_snr} cannot be met: the output {part.name!r} has "
                f"{decibels(noise.shares[part]):.1f} dB"
            )
        return None
