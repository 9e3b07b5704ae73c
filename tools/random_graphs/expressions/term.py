"""A piece of C++, together with the value that it has to have."""

from dataclasses import dataclass, replace

import numpy as np

from random_graphs.expressions.elements import Array, Element

# Scratch is on the stack, of which the emulated boards have 64 KiB.
MOST_SCRATCH = 12 * 1024


class UnsuitableError(Exception):
    """The step does not apply, or the library's rules leave its result open."""


def require(holds: object) -> None:
    if not holds:
        raise UnsuitableError


@dataclass(frozen=True)
class Term:
    code: str
    element: Element
    values: Array
    # How far each float may be from its value, since sums may be regrouped and products fused.
    error: Array
    # For each axis: 0 if its extent is static, or else the most by which its bound can exceed it.
    spare: tuple[int, ...]
    scratch: int = 0  # at least the bytes that it needs
    has_product: bool = False  # whose result cannot be broadcast along a bounded axis

    @property
    def shape(self) -> tuple[int, ...]:
        return self.values.shape

    @property
    def rank(self) -> int:
        return self.values.ndim

    @property
    def most_bytes(self) -> int:
        bounds = [size + spare for size, spare in zip(self.shape, self.spare, strict=True)]
        return int(np.prod(bounds)) * self.element.size + 64

    def in_scratch(self, copies: int = 1) -> "Term":
        return replace(self, scratch=self.scratch + copies * self.most_bytes)


def exact(code: str, element: Element, values: Array, spare: tuple[int, ...]) -> Term:
    values = np.asarray(values)
    return Term(code, element, values, np.zeros(values.shape, np.longdouble), spare)


def rounded(element: Element, real: Array, error: Array) -> tuple[Array, Array]:
    """The values and the error of a float result, which is within `error` of `real` unrounded."""
    real = np.asarray(real, np.longdouble)
    values = element.in_range(real)
    is_finite = np.isfinite(real)
    error = np.where(is_finite | np.isnan(error) | (error > 0), error, 0)
    require(np.isfinite(error).all())
    # A fused step may not overflow where the reference does, and some cores flush denormals.
    require(np.isfinite(element.in_range(2 * (abs(real) + error)[is_finite])).all())
    require(not ((real != 0) & (abs(real) < 1e-30)).any())
    is_exact = ~is_finite | ((values == real) & (error == 0))
    step = np.maximum(element.epsilon * (abs(real) + error), 2**-24 if element.size == 2 else 1e-37)
    error = np.where(is_exact, 0, error + step)
    # An error that swamps the values would leave nothing to check.
    require(np.mean(error > abs(values) / 8) < 0.25)
    return values, np.asarray(error, np.longdouble)
