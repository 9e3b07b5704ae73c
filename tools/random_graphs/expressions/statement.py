"""Draws one statement from a seed, and says whether memory is right after it."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from random_graphs.expressions import functions
from random_graphs.expressions.elements import ELEMENTS, Array
from random_graphs.expressions.memory import Memory, Place
from random_graphs.expressions.steps import LENGTHS, STEPS, WITHOUT_SCRATCH, Draft
from random_graphs.expressions.term import MOST_SCRATCH, Term, UnsuitableError, require


@dataclass(frozen=True)
class Statement:
    seed: int
    lines: list[str]
    before: bytes  # the memory
    destination: Place
    result: Term

    def fault(self, after: bytes) -> str | None:
        element, positions = self.destination.element, self.destination.positions
        count = len(self.before) // element.size
        stored = np.frombuffer(after, element.stored, count)[positions]
        got = element.from_stored(np.asarray(stored))
        wanted = np.broadcast_to(self.result.values, got.shape)
        is_right: Array = np.asarray(got == wanted)
        if element.kind == "float":
            with np.errstate(invalid="ignore"):
                is_right |= (abs(got - wanted) <= self.result.error) | np.isnan(got) & np.isnan(
                    wanted
                )
        if not is_right.all():
            at = tuple(np.argwhere(~is_right)[0].tolist())
            return f"{(~is_right).sum()} of {got.size} wrong: {at} is {got[at]}, not {wanted[at]}"
        changed = np.frombuffer(after, np.uint8) != np.frombuffer(self.before, np.uint8)
        if not np.isin(np.flatnonzero(changed) // element.size, positions).all():
            return "it wrote outside its destination"
        return None


def first_shape(draft: Draft) -> tuple[int, ...]:
    shape: list[int] = []
    for _ in range(draft.choose([0, *[1, 2, 2, 3] * 4, 4])):
        shape.append(draft.choose([size for size in LENGTHS if size * np.prod(shape) <= 600]))
    return tuple(draft.memory.random.permutation(shape).tolist())


def grown(draft: Draft, term: Term, step: Callable[[Draft, Term], Term]) -> Term:
    larger = step(draft, term)
    require(max(larger.scratch, larger.most_bytes) <= MOST_SCRATCH and len(larger.code) < 900)
    return larger


def try_statement(seed: int, random: np.random.Generator, has_scratch: bool) -> Statement:
    memory = Memory(random)
    draft = Draft(memory, is_bounded=random.random() < 0.3)
    term = draft.tensor(draft.choose(ELEMENTS), first_shape(draft))
    steps = draft.choose(range(1, 7))
    for _ in range(40):
        if len(draft.earlier) == steps:
            break
        with suppress(UnsuitableError):
            smaller, term = (
                term,
                grown(draft, term, draft.choose(STEPS if has_scratch else WITHOUT_SCRATCH)),
            )
            draft.earlier.append(smaller)

    # With no room for a temporary, an overlap of bounded shapes may rightly be refused.
    overlaps = draft.chance(0.6) and (has_scratch or not draft.is_bounded)
    pairs = zip(term.shape, term.spare, strict=True)
    stretches = not draft.is_bounded and draft.chance(0.15)
    shape = tuple(3 if stretches and pair == (1, 0) else pair[0] for pair in pairs)
    same = [p for p in memory.places if p.element == term.element and p.positions.shape == shape]
    if overlaps and same and draft.chance(0.5):
        destination = draft.choose(same)
    else:
        destination = memory.place(term.element, shape, draft.is_bounded, overlaps)
    old, line = memory.read(destination), f"{destination.code} = {term.code};"
    require(max(old.most_bytes, term.most_bytes) <= MOST_SCRATCH)
    if term.element.kind != "bool" and draft.chance(0.15):
        function = draft.choose(functions.ARITHMETIC)
        line = line.replace(" = ", f" {function.form[4]}= ", 1)
        term = functions.apply(function, old, term)
    lines = [*memory.declarations, line, *memory.write_backs]
    return Statement(seed, lines, bytes(memory.contents), destination, term)


def draw_statement(seed: int, has_scratch: bool) -> Statement:
    random = np.random.default_rng(seed)
    with np.errstate(all="ignore"):
        while True:
            with suppress(UnsuitableError):
                return try_statement(seed, random, has_scratch)
