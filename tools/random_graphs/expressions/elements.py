"""The element types, and their values as the reference holds them.

Integers, bools and the bits of fixed-point numbers are Python's integers, which never overflow.
Floats are long doubles.
"""

from dataclasses import dataclass
from typing import Any

import ml_dtypes
import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
float_info: Any = ml_dtypes.finfo  # which, unlike NumPy's, knows bfloat16


@dataclass(frozen=True)
class Element:
    name: str  # in C++
    kind: str  # bool, integer, fixed or float
    stored: Any  # NumPy's type for its bytes

    @property
    def size(self) -> int:
        return int(np.dtype(self.stored).itemsize)

    @property
    def width(self) -> int:
        return 8 * self.size

    @property
    def lowest(self) -> int:
        return 0 if self.kind == "bool" else int(np.iinfo(self.stored).min)

    @property
    def highest(self) -> int:
        return 1 if self.kind == "bool" else int(np.iinfo(self.stored).max)

    @property
    def one(self) -> int:
        """The bits that would stand for 1."""
        return -self.lowest if self.kind == "fixed" else 1

    @property
    def epsilon(self) -> float:
        return float(float_info(self.stored).eps)

    def in_range(self, exact: Array) -> Array:
        """Integers wrap, fixed point saturates, and floats round."""
        if self.kind == "float":
            return np.asarray(exact).astype(np.float64).astype(self.stored).astype(np.longdouble)
        if self.kind == "integer":
            return each(lambda x: (int(x) - self.lowest) % 2**self.width + self.lowest, exact)
        return each(lambda x: min(max(int(x), self.lowest), self.highest), exact)

    def to_stored(self, values: Array) -> Array:
        return (values.astype(np.float64) if self.kind == "float" else values).astype(self.stored)

    def from_stored(self, stored: Array) -> Array:
        if self.kind == "float":
            return stored.astype(np.float64).astype(np.longdouble)
        return each(int, stored)

    def draw(self, random: np.random.Generator, shape: tuple[int, ...]) -> Array:
        """Small values, or any of the type, with its extremes among them."""
        is_small = random.random() < 0.3
        if self.kind == "float":
            values = random.integers(-8, 9, shape) / 2 if is_small else random.normal(size=shape)
            if not is_small and random.random() < 0.3:
                reach = min(float_info(self.stored).maxexp * 3 // 4, 200)
                values = np.ldexp(values, random.integers(-reach, reach, shape))
            special = random.choice([np.nan, np.inf, -np.inf, 0], shape)
            share = random.choice([0, 0, 0, 0.1])
            return self.in_range(np.where(random.random(shape) < share, special, values))
        low, high = self.lowest, self.highest
        if is_small:
            low, high = max(low, -9), min(high, 40)
        values = random.integers(low, high, shape, self.stored, endpoint=True)
        extremes = np.array([low, high, 0, min(1, high), max(-1, low)], self.stored)
        return each(
            int, np.where(random.random(shape) < 0.2, random.choice(extremes, shape), values)
        )

    def literal(self, value: Any) -> str:
        if self.kind == "float":
            return float(value).hex()
        if self.kind == "fixed":
            return float(value / self.one).hex()
        if self.kind == "bool":
            return "true" if value else "false"
        return "INT64_MIN" if value == -(2**63) else f"{value}U" if value >= 2**63 else str(value)


def each(function: Any, *arrays: Array) -> Array:
    """A function of Python's numbers, element by element."""
    return np.asarray(np.frompyfunc(function, len(arrays), 1)(*arrays), dtype=object)


BOOL = Element("bool", "bool", np.bool_)
FLOAT = Element("float", "float", np.float32)
DOUBLE = Element("double", "float", np.float64)
HALVES = [
    Element("etch::float16", "float", np.float16),
    Element("etch::bfloat16", "float", ml_dtypes.bfloat16),
]
SIGNED = [Element(f"std::int{bits}_t", "integer", f"i{bits // 8}") for bits in (8, 16, 32, 64)]
UNSIGNED = [Element(f"std::uint{bits}_t", "integer", f"u{bits // 8}") for bits in (8, 16, 32, 64)]
FIXED = [Element(f"etch::q{bits - 1}", "fixed", f"i{bits // 8}") for bits in (8, 16, 32)]
# Those with the most vector code come more often.
ELEMENTS = [BOOL, DOUBLE, *HALVES, *SIGNED, *UNSIGNED, *SIGNED[:3], *FIXED, *FIXED, *[FLOAT] * 5]
