"""The element-wise functions and casts, as docs/library.md defines them."""

import itertools
import math
import operator
from collections.abc import Callable
from dataclasses import dataclass
from fractions import Fraction
from typing import Any

import numpy as np

from random_graphs.expressions.elements import BOOL, DOUBLE, FLOAT, Array, Element, each
from random_graphs.expressions.term import Term, require, rounded


@dataclass(frozen=True)
class Function:
    form: str
    kinds: str  # of the elements that it takes
    # Takes the element type and the operands. For floats those are arrays, and otherwise integers.
    reference: Callable[..., Any]
    ulps: int = 0  # of a float32 result, beyond its rounding

    @property
    def arity(self) -> int:
        return self.form.count("{}")


def toward_zero(a: int, b: int) -> int:
    return int(Fraction(a, b)) if b else 0


def multiply(element: Element, a: Any, b: Any) -> Any:
    return (a * b + element.one // 2) // element.one if element.kind == "fixed" else a * b


def divide_fixed(element: Element, a: int, b: int) -> int:
    if b == 0:
        return a * 2 * element.one
    return (2 * abs(a) * element.one + abs(b)) // (2 * abs(b)) * (1 if (a < 0) == (b < 0) else -1)


def power(element: Element, base: int, exponent: int) -> int:
    if exponent < 0 and abs(base) != 1:
        return 0
    return pow(base, abs(exponent), 1 << element.width)


def shift_left(element: Element, a: int, distance: int) -> int:
    return a << (distance if 0 <= distance < element.width else element.width)


def shift_right(element: Element, a: int, distance: int) -> int:
    return a >> (distance if 0 <= distance < element.width else element.width)


def plain(function: Callable[..., Any]) -> Callable[..., Any]:
    return lambda _, *operands: function(*operands)


REALS = "integer fixed float"
WHOLE = "integer fixed"
ARITHMETIC = [
    Function("({} + {})", REALS, plain(operator.add)),
    Function("({} - {})", REALS, plain(operator.sub)),
    Function("({} * {})", REALS, multiply),
]
SHIFTS = [Function("({} << {})", WHOLE, shift_left), Function("({} >> {})", WHOLE, shift_right)]
FUNCTIONS = [
    *ARITHMETIC * 4,
    Function("({} / {})", "integer", plain(toward_zero)),
    Function("({} / {})", "fixed", divide_fixed),
    Function("({} / {})", "float", plain(operator.truediv)),
    Function("({} % {})", "integer", lambda _, a, b: a - toward_zero(a, b) * b if b else 0),
    Function("etch::mod({}, {})", "integer", lambda _, a, b: a % b if b else 0),
    Function("etch::pow({}, {})", "integer", power),
    Function("(-{})", REALS, plain(operator.neg)),
    Function("etch::abs({})", REALS, plain(abs)),
    Function("etch::square({})", REALS, lambda element, a: multiply(element, a, a)),
    Function("etch::sign({})", WHOLE, lambda element, a: ((a > 0) - (a < 0)) * element.one),
    Function("etch::sign({})", "float", plain(np.sign)),
    Function("etch::max({}, {})", f"bool {WHOLE}", plain(max)),
    Function("etch::min({}, {})", f"bool {WHOLE}", plain(min)),
    Function("etch::max({}, {})", "float", plain(np.maximum)),
    Function("etch::min({}, {})", "float", plain(np.minimum)),
    Function("etch::relu({})", WHOLE, lambda _, a: max(a, 0)),
    Function("etch::relu({})", "float", lambda _, a: np.maximum(a, 0)),
    Function("etch::clip({}, {}, {})", WHOLE, lambda _, a, low, high: min(max(a, low), high)),
    Function("etch::leaky_relu({}, {})", WHOLE, lambda t, a, b: a if a > 0 else multiply(t, a, b)),
    Function("({} & {})", "integer", plain(operator.and_)),
    Function("({} | {})", "integer", plain(operator.or_)),
    Function("({} ^ {})", "integer", plain(operator.xor)),
    Function("(~{})", "integer", plain(operator.invert)),
    Function("({} && {})", "bool", plain(min)),
    Function("({} || {})", "bool", plain(max)),
    Function("(!{})", "bool", lambda _, a: 1 - a),
    Function("etch::logical_xor({}, {})", "bool", plain(operator.xor)),
    Function("etch::sqrt({})", "fixed", lambda t, a: (math.isqrt(4 * max(a, 0) * t.one) + 1) // 2),
    Function("etch::floor({})", "float", plain(np.floor)),
    Function("etch::ceil({})", "float", plain(np.ceil)),
    Function("etch::round({})", "float", plain(np.rint)),
    Function("etch::sqrt({})", "float", plain(np.sqrt), 1),
    Function("etch::exp({})", "float", plain(np.exp), 2),
    Function("etch::log({})", "float", plain(np.log), 2),
    Function("etch::atan({})", "float", plain(np.arctan), 3),
    Function("etch::tanh({})", "float", plain(np.tanh), 8),
]
COMPARISONS = [
    Function("({} == {})", f"bool {REALS}", plain(operator.eq)),
    Function("({} != {})", f"bool {REALS}", plain(operator.ne)),
    Function("({} < {})", REALS, plain(operator.lt)),
    Function("({} <= {})", REALS, plain(operator.le)),
    Function("({} > {})", REALS, plain(operator.gt)),
    Function("({} >= {})", REALS, plain(operator.ge)),
]


def require_broadcast(*operands: Term) -> None:
    for sizes in itertools.zip_longest(*(term.shape[::-1] for term in operands), fillvalue=1):
        require(len({*sizes, 1}) <= 2)


def combined(code: str, element: Element, values: Array, error: Array, *operands: Term) -> Term:
    """The result of operands that broadcast together."""
    shape = values.shape
    spare = np.zeros(len(shape), int)
    for term in operands:
        own = slice(len(shape) - term.rank, None)
        is_stretched = (np.array(term.shape) != shape[own]) & (np.array(term.spare) > 0)
        require(not (term.has_product and is_stretched.any()))
        spare[own] = np.maximum(spare[own], term.spare)
    scratch = sum(term.scratch for term in operands)
    has_product = any(term.has_product for term in operands)
    error = np.broadcast_to(np.asarray(error, np.longdouble), shape)
    return Term(code, element, values, error, tuple(spare.tolist()), scratch, has_product)


def at_corners(function: Callable[..., Array], operands: list[Term]) -> list[Array]:
    """Its results when each operand is at either end of its error."""
    ends = [(term.values - term.error, term.values + term.error) for term in operands]
    return [function(*corner) for corner in itertools.product(*ends)]


def apply(function: Function, *operands: Term) -> Term:
    element = operands[0].element
    require(element.kind in function.kinds)
    require_broadcast(*operands)
    code = function.form.format(*(term.code for term in operands))
    values = [term.values for term in operands]

    def reference(*arguments: Any) -> Any:
        return function.reference(element, *arguments)

    if function in COMPARISONS:
        if element.kind == "float":
            a, b = operands
            require(
                not (
                    (abs(a.values - b.values) <= a.error + b.error) & (a.error + b.error > 0)
                ).any()
            )
        return combined(code, BOOL, each(int, each(reference, *values)), np.zeros(()), *operands)
    if element.kind != "float":
        result = element.in_range(each(reference, *values))
        return combined(code, element, result, np.zeros(()), *operands)

    # Doubles call libm, which a bare core lacks.
    require(function.ulps == 0 or element != DOUBLE)
    real = np.asarray(reference(*values))
    # The sign of a zero is left open, and so is that of a quotient by one.
    require(
        "/" not in function.form or (abs(values[1]) > operands[1].error)[~np.isnan(values[1])].all()
    )
    error = np.where(np.isfinite(real), function.ulps * FLOAT.epsilon * abs(real), 0)
    corners = at_corners(reference, list(operands))
    moved = [
        np.where((real == c) | np.isnan(real) & np.isnan(c), 0, abs(real - c)) for c in corners
    ]
    # A long double does not hold the whole product of two doubles.
    unseen = (
        np.where(np.isfinite(real), abs(real) * 2.0**-62, 0)
        * (element == DOUBLE)
        * (function.reference is multiply or "square" in function.form)
    )
    return combined(
        code, element, *rounded(element, real, error + unseen + np.max(moved, axis=0)), *operands
    )


def where(condition: Term, yes: Term, no: Term) -> Term:
    require_broadcast(condition, yes, no)
    holds = condition.values.astype(bool)
    values, error = np.where(holds, yes.values, no.values), np.where(holds, yes.error, no.error)
    code = f"etch::where({condition.code}, {yes.code}, {no.code})"
    return combined(code, yes.element, values, error, condition, yes, no)


def float_to_whole(to: Element, value: Any) -> int:
    if to == BOOL:
        return int(value != 0)
    if np.isnan(value):
        return 0
    steps = np.rint(value * to.one) if to.kind == "fixed" else np.trunc(value)
    return min(max(int(np.clip(steps, -(2.0**65), 2.0**65)), to.lowest), to.highest)


def cast(term: Term, to: Element) -> Term:
    source, code = term.element, f"etch::cast<{to.name}>({term.code})"
    if to.kind == "float":
        real = (
            term.values if source.kind == "float" else each(np.longdouble, term.values) / source.one
        )
        return combined(code, to, *rounded(to, real, term.error), term)
    if source.kind == "float":

        def convert(values: Array) -> Array:
            return each(lambda value: float_to_whole(to, value), values)

        values = convert(term.values)
        require(all((corner == values).all() for corner in at_corners(convert, [term])))
        require(to != BOOL or not ((abs(term.values) <= term.error) & (term.error > 0)).any())
    elif to == BOOL:
        values = each(lambda bits: int(bits != 0), term.values)
    elif to.kind == "fixed":
        values = to.in_range((term.values * to.one + source.one // 2) // source.one)
    elif source.kind == "fixed":
        values = each(lambda bits: max(toward_zero(bits, source.one), to.lowest), term.values)
    else:
        values = to.in_range(term.values)
    return combined(code, to, values, np.zeros(()), term)
