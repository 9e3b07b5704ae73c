"""A graph that is being grown, and the random choices that its steps share."""

import contextlib
import random
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import numpy as np

from random_graphs.graph import Array, Graph, Unsuitable

SIZES = [1, 1, 2, 3, 3, 4, 5, 7, 8, 9, 13, 16, 17, 24]
# How far a float has to be from where a result jumps, for rounding not to matter.
MARGIN = 2e-4

T = TypeVar("T")
Step = Callable[["Draft", str], str]


def require(condition: Any) -> None:
    if not condition:
        raise Unsuitable


class Draft:
    def __init__(self, name: str, seed: int, is_static: bool = False) -> None:
        self.is_static = is_static  # no shape may depend on the data
        self.random = random.Random(seed)
        self.numbers = np.random.default_rng(seed)
        self.graph = Graph(name)
        self.add = self.graph.add
        self.constant = self.graph.constant
        self.pool: list[str] = []  # the floats that later steps may read
        self.weights: list[str] = []

    def value(self, x: str) -> Array:
        return self.graph.values[x]

    def shape(self, x: str) -> list[int]:
        return list(self.value(x).shape)

    def chance(self, share: float) -> bool:
        return self.random.random() < share

    def pick(self, *choices: T) -> T:
        return self.random.choice(choices)

    def noise(self, shape: list[int]) -> Array:
        return np.asarray(self.numbers.standard_normal(shape), np.float32)

    def floats(self, value: Any) -> str:
        return self.constant(value, np.float32)

    def axis(self, x: str) -> int:
        require(self.shape(x))
        return self.random.randrange(len(self.shape(x)))

    def keep_clear(self, distances: Array, x: str) -> None:
        require(np.all(np.abs(distances) > MARGIN * (np.abs(self.value(x)).max() + 1)))

    def new_input(self, value: Array, share: float = 0.25) -> str:
        """Some of its axes may be bounded, the channels apart."""
        name = self.graph.input(value)
        bounded = self.chance(share)
        for axis, extent in enumerate(value.shape):
            if bounded and (axis != 1 or value.ndim < 3) and self.chance(0.5):
                symbol = f"{self.graph.prefix}n{extent}{self.pick('', '', 'b')}"
                self.graph.bounds.setdefault(symbol, extent + self.pick(0, 1, 6))
                self.graph.inputs[name][axis] = symbol
        return name

    def given(self, value: Any, share: float = 0.3) -> str:
        """Integers, as a constant or as an input."""
        return self.graph.input(np.array(value)) if self.chance(share) else self.constant(value)

    def weight(self, shape: list[int], scale: float = 1) -> str:
        shared = [name for name in self.weights if self.shape(name) == shape]
        if shared and self.chance(0.5):
            return self.random.choice(shared)
        value = np.asarray(self.noise(shape) * np.float32(scale))
        self.weights.append(self.graph.input(value) if self.chance(0.1) else self.floats(value))
        return self.weights[-1]

    def partner(self, x: str) -> str:
        """A tensor that broadcasts with x: often an earlier one."""
        shape = self.shape(x)

        def fits(name: str) -> bool:
            pairs = zip(shape[::-1], self.shape(name)[::-1], strict=False)
            return all(a == b or 1 in (a, b) for a, b in pairs)

        if self.chance(0.6):
            return self.random.choice([name for name in self.pool if fits(name)] or [x])
        own = [extent if self.chance(0.5) else 1 for extent in shape]
        own = own[self.random.randint(0, len(own)) :]
        return self.new_input(self.noise(own)) if self.chance(0.25) else self.weight(own)

    def chain(self, x: str, steps: Sequence[Step], count: int) -> str:
        """Applies up to `count` of the steps in a row."""
        for _ in range(count):
            with contextlib.suppress(Unsuitable):
                x = self.random.choice(steps)(self, x)
        return x
