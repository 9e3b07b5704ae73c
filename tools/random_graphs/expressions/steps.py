"""The steps by which an expression grows. Each takes a term and gives a larger one."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar

import numpy as np

from random_graphs.expressions import functions
from random_graphs.expressions.elements import (
    BOOL,
    ELEMENTS,
    FIXED,
    FLOAT,
    SIGNED,
    Array,
    Element,
    each,
)
from random_graphs.expressions.memory import Memory, extents, sizes
from random_graphs.expressions.term import Term, exact, require, rounded

T = TypeVar("T")
# Below, at and above the lengths of vectors and of unrolled loops.
LENGTHS = [1, 2, 3, 4, 5, 7, 8, 9, 15, 16, 17, 31, 32, 33, 48, 64, 65, 127, 130, 257]


@dataclass
class Draft:
    memory: Memory
    is_bounded: bool
    earlier: list[Term] = field(default_factory=list)

    def choose(self, items: Sequence[T]) -> T:
        require(items)
        return items[int(self.memory.random.integers(len(items)))]

    def chance(self, probability: float) -> bool:
        return self.memory.random.random() < probability

    def axis(self, term: Term) -> tuple[int, int]:
        """An axis, and how the code names it, which may be from the end."""
        axis = self.choose(range(term.rank))
        return axis, axis - term.rank * self.chance(0.3)

    def tensor(self, element: Element, shape: tuple[int, ...], may_be_bounded: bool = True) -> Term:
        is_bounded = self.is_bounded and may_be_bounded
        return self.memory.read(self.memory.place(element, shape, is_bounded, self.chance(0.2)))

    def literal(self, element: Element) -> Term:
        value = element.draw(self.memory.random, ())
        require(element.kind != "float" or np.isfinite(value))
        return exact(element.literal(value[()]), element, value, ())

    def operand(self, element: Element, like: Term) -> Term:
        """Something that broadcasts with `like`."""
        if self.chance(0.2):
            return self.literal(element)
        same = [t for t in self.earlier if t.element == element and t.shape == like.shape]
        if same and self.chance(0.3):
            return self.choose(same)
        shape = like.shape
        if self.chance(0.4):
            shape = tuple(
                self.choose([1, 1, 3, 8]) if size == 1 else self.choose([1, size, size])
                for size in shape[self.choose(range(like.rank + 1)) :]
            )
        return self.tensor(element, shape)


def listed(numbers: Sequence[Any]) -> str:
    return ", ".join(map(str, numbers))


def elementwise(draft: Draft, term: Term) -> Term:
    function = draft.choose([f for f in functions.FUNCTIONS if term.element.kind in f.kinds])
    others = [draft.operand(term.element, term) for _ in range(function.arity - 1)]
    operands = [*others, term] if draft.chance(0.3) else [term, *others]
    return functions.apply(function, *operands)


def shift(draft: Draft, term: Term) -> Term:
    element = term.element
    require(element.kind in functions.WHOLE)
    whole = SIGNED[FIXED.index(element)] if element.kind == "fixed" else element
    bits = draft.choose(range(element.width + 1))
    distance = exact(str(bits), whole, np.array(bits, object), ())
    if draft.chance(0.5):
        distance = draft.operand(whole, term)
    return functions.apply(draft.choose(functions.SHIFTS), term, distance)


def compare(draft: Draft, term: Term) -> Term:
    function = draft.choose(functions.COMPARISONS)
    return functions.apply(function, term, draft.operand(term.element, term))


def select(draft: Draft, term: Term) -> Term:
    condition = compare(draft, term) if draft.chance(0.7) else draft.operand(BOOL, term)
    return functions.where(condition, term, draft.operand(term.element, term))


def cast(draft: Draft, term: Term) -> Term:
    return functions.cast(term, draft.choose(ELEMENTS))


def same_bits(_: Draft, term: Term) -> Term:
    for whole, fixed in zip(SIGNED, FIXED, strict=False):
        if term.element == fixed:
            return replace(term, code=f"etch::as_integers({term.code})", element=whole)
    require(term.element in SIGNED[:3])
    fixed = FIXED[SIGNED.index(term.element)]
    return replace(term, code=f"etch::as_fixed({term.code})", element=fixed)


def moved(term: Term, code: str, move: Callable[[Array], Array], spare: Sequence[int]) -> Term:
    values, error = np.asarray(move(term.values)), np.asarray(move(term.error))
    require(values.size > 0 and values.ndim <= 5)
    return replace(term, code=f"etch::{code}", values=values, error=error, spare=tuple(spare))


def transpose(draft: Draft, term: Term) -> Term:
    require(term.rank > 1)
    order = draft.memory.random.permutation(term.rank).tolist()
    code = f"transpose<{listed(order)}>({term.code})"
    return moved(term, code, lambda a: a.transpose(order), [term.spare[axis] for axis in order])


def slice_axis(draft: Draft, term: Term) -> Term:
    axis, named = draft.axis(term)
    size, step = term.shape[axis], draft.choose([1, 1, 2, 3, -1, -2])
    ends = [draft.choose(range(size // 3 + 1)), size + 1 - draft.choose(range(size // 3 + 2))]
    start, stop = (
        end - size * (end < size and draft.chance(0.3)) for end in ends[:: np.sign(step)]
    )
    kept = range(size)[start:stop:step]
    require(kept)
    spare = list(term.spare)
    if draft.chance(0.3):
        spare[axis] = 2 * draft.is_bounded
        [extent] = extents((len(kept),), (spare[axis],))
        code = f"subrange<{named}, {extent}, {step}>({term.code}, {kept[0]}, {len(kept)})"
    else:
        spare[axis] += (size - len(kept)) * (spare[axis] > 0)
        code = f"slice<{named}, {start}, {stop}, {step}>({term.code})"
    return moved(term, code, lambda a: np.take(a, kept, axis), spare)


def reshape(draft: Draft, term: Term) -> Term:
    shape, rest = [], term.values.size
    for _ in range(draft.choose(range(3))):
        shape.append(draft.choose([size for size in range(1, rest + 1) if rest % size == 0]))
        rest //= shape[-1]
    shape.append(rest)
    spare = tuple(draft.choose([0, 1]) * draft.is_bounded for _ in shape)
    arguments = listed([term.code, *sizes(tuple(shape), spare)])
    code = f"reshape<{listed(extents(tuple(shape), spare))}>({arguments})"
    return moved(term.in_scratch(), code, lambda a: a.reshape(shape), spare)


def add_or_drop_axis(draft: Draft, term: Term) -> Term:
    spare = list(term.spare)
    if 1 in term.shape:
        axis = term.shape.index(1)
        del spare[axis]
        return moved(term, f"squeeze<{axis}>({term.code})", lambda a: a.squeeze(axis), spare)
    axis = draft.choose(range(term.rank + 1))
    spare.insert(axis, 0)
    return moved(term, f"unsqueeze<{axis}>({term.code})", lambda a: np.expand_dims(a, axis), spare)


def broadcast(draft: Draft, term: Term) -> Term:
    shape = tuple(draft.choose([1, 2, 5]) if size == 1 else size for size in (1, *term.shape))
    spare = tuple(draft.choose([0, 1]) * draft.is_bounded for _ in shape)
    code = (
        f"broadcast<{listed(extents(shape, spare))}>({listed([term.code, *sizes(shape, spare)])})"
    )
    return moved(term, code, lambda a: np.broadcast_to(a, shape), spare)


def pad(draft: Draft, term: Term) -> Term:
    require(term.rank > 0)
    amounts = [(draft.choose([0, 0, 1, 3]), draft.choose([0, 0, 2])) for _ in term.shape]
    mode: Any = draft.choose(["constant", "reflect", "edge", "wrap"])
    pads = listed([pair[side] for side in (0, 1) for pair in amounts])
    code = f"pad<etch::pads<{pads}>, etch::pad_mode::{mode}>({term.code})"
    return moved(term, code, lambda a: np.pad(a, amounts, mode), term.spare).in_scratch()


def concat(draft: Draft, term: Term) -> Term:
    axis, named = draft.axis(term)
    shape = (*term.shape[:axis], draft.choose(LENGTHS[:8]), *term.shape[axis + 1 :])
    a, b = [term, draft.tensor(term.element, shape)][:: draft.choose([1, -1])]
    values, error = (
        np.concatenate([a.values, b.values], axis),
        np.concatenate([a.error, b.error], axis),
    )
    spare = tuple(x + y for x, y in zip(a.spare, b.spare, strict=True))
    code = f"etch::concat<{named}>({a.code}, {b.code})"
    return Term(code, term.element, values, error, spare, term.scratch).in_scratch()


def summed(
    element: Element, total: Array, bulk: Array, error: Array, terms: int
) -> tuple[Array, Array]:
    """A float sum in any order, where `bulk` is the sum of the terms' magnitudes."""
    is_finite = np.isfinite(total)
    # Halves are added up as floats. Beside an infinity, a finite term could overflow first.
    require(np.isfinite(element.in_range(2 * bulk[is_finite])).all())
    error = error + (terms + 1) * min(element.epsilon, FLOAT.epsilon) * bulk
    return rounded(element, total, np.where(is_finite, error, 0))


def reduce(draft: Draft, term: Term) -> Term:
    axes = tuple(axis for axis in range(term.rank) if draft.chance(0.5))
    over = axes or tuple(range(term.rank))
    name = draft.choose(
        "sum sum sum mean mean product reduce_max reduce_min argmax last_argmin any".split()
    )
    element, count = term.element, int(np.prod([term.shape[axis] for axis in over]))
    shape = tuple(1 if axis in over else size for axis, size in enumerate(term.shape))

    def in_rows(values: Array) -> Array:
        return np.moveaxis(values, over, range(-len(over), 0)).reshape(*shape, count)

    rows, errors = in_rows(term.values), in_rows(term.error)
    error = np.zeros(shape, np.longdouble)
    if name in ("reduce_max", "reduce_min"):
        values, error = rows.max(-1) if name == "reduce_max" else rows.min(-1), errors.max(-1)
    elif name == "any":
        element, values = BOOL, in_rows(functions.cast(term, BOOL).values).max(-1)
    elif "arg" in name:
        require(not errors.any())
        found = rows.argmax(-1) if name == "argmax" else count - 1 - rows[..., ::-1].argmin(-1)
        element, values = SIGNED[3], each(int, found)
    elif name == "product":
        require(element.kind == "integer")
        values = element.in_range(rows.prod(-1))
    elif element.kind == "float":
        rows, errors = (rows / count, errors / count) if name == "mean" else (rows, errors)
        values, error = summed(element, rows.sum(-1), abs(rows).sum(-1), errors.sum(-1), count)
    else:
        require(element != BOOL)
        total = np.asarray(rows.sum(-1), object)
        if name == "mean" and element.kind == "fixed":
            total = (2 * total + count) // (2 * count)
        elif name == "mean":
            total = element.in_range(total) if element.size == 8 else total
            total = each(lambda whole: functions.toward_zero(whole, count), total)
        values = element.in_range(total)
    spare = tuple(0 if axis in over else more for axis, more in enumerate(term.spare))
    code = f"etch::{name}<{listed(axes)}>({term.code})"
    values = np.asarray(values, np.longdouble if element.kind == "float" else object)
    # Its sums may be 64 bits wide.
    return Term(code, element, values, np.asarray(error), spare, term.scratch).in_scratch(
        8 // element.size
    )


def matmul(draft: Draft, term: Term) -> Term:
    element = term.element
    require(term.rank > 0 and element != BOOL)
    other = [draft.choose(LENGTHS[:14])][: draft.choose([0, 1, 1, 1])]
    batch = term.shape[:-2] if other and draft.chance(0.5) else ()
    if draft.chance(0.5):
        a, b = term, draft.tensor(element, (*batch, term.shape[-1], *other))
    else:
        a, b = draft.tensor(element, (*batch, *other, term.shape[max(term.rank - 2, 0)])), term
    total = np.asarray(a.values @ b.values, a.values.dtype)
    error = np.zeros(total.shape, np.longdouble)
    if element.kind == "float":
        x, y = abs(a.values), abs(b.values)
        require(np.isfinite(total).all())
        values, error = summed(
            element, total, np.asarray(x @ y), x @ b.error + a.error @ (y + b.error), a.shape[-1]
        )
    else:
        values = element.in_range((total + element.one // 2) // element.one)
    spare = (max(*a.spare, *b.spare),) * total.ndim
    # Halves are copied as floats, and the right operand is packed in panels of 16.
    scratch = a.in_scratch(3).scratch + b.in_scratch(3).scratch + 128 * (a.shape[-1] + max(b.spare))
    code = f"etch::matmul({a.code}, {b.code})"
    return Term(code, element, values, error, spare, scratch, True).in_scratch(2)


WITHOUT_SCRATCH = [*[elementwise] * 8, shift, compare, select, cast, cast, same_bits]
WITHOUT_SCRATCH += [transpose, slice_axis, slice_axis, add_or_drop_axis, broadcast]
STEPS = [*WITHOUT_SCRATCH, reshape, pad, concat, *[reduce] * 4, *[matmul] * 4]
