"""The memory of one statement, and the tensors and views that are declared over it."""

from dataclasses import dataclass, field

import numpy as np

from random_graphs.expressions.elements import Array, Element
from random_graphs.expressions.term import Term, exact, require

MEMORY_BYTES = 1 << 17


def extents(shape: tuple[int, ...], spare: tuple[int, ...]) -> list[str]:
    pairs = zip(shape, spare, strict=True)
    return [f"etch::upto({size + more})" if more else str(size) for size, more in pairs]


def sizes(shape: tuple[int, ...], spare: tuple[int, ...]) -> list[str]:
    return [str(size) for size, more in zip(shape, spare, strict=True) if more]


@dataclass(frozen=True)
class Place:
    """Elements in memory, as a view that can be read or written."""

    code: str
    element: Element
    positions: Array  # from the start of the memory, in elements
    spare: tuple[int, ...]


@dataclass
class Memory:
    random: np.random.Generator
    contents: bytearray = field(default_factory=bytearray)
    declarations: list[str] = field(default_factory=list)
    write_backs: list[str] = field(default_factory=list)
    shared: list[tuple[Element, int, int]] = field(default_factory=list)  # first and end
    places: list[Place] = field(default_factory=list)

    def allocate(self, element: Element, count: int) -> int:
        """Random elements at any address that suits the type, with some more on each side."""
        margin = int(self.random.integers(4, 12))
        self.contents += bytes(-len(self.contents) % element.size)
        first = len(self.contents) // element.size + margin
        values = element.draw(self.random, (count + 2 * margin,))
        self.contents += element.to_stored(values).tobytes()
        require(len(self.contents) <= MEMORY_BYTES)
        return first

    def declare(
        self, element: Element, shape: tuple[int, ...], spare: tuple[int, ...], first: int | None
    ) -> Place:
        """A view at `first`. Without that, a view or a tensor of new elements."""
        name, count = f"t{len(self.declarations)}", int(np.prod(shape))
        owns = first is None and count <= 64 and self.random.random() < 0.3
        if first is None:
            first = self.allocate(element, count)
            self.shared += [] if owns else [(element, first, first + count)]
        address = f"at<{element.name}>({first})"
        order = list(range(len(shape)))
        arguments = [element.name, *extents(shape, spare)]
        given = sizes(shape, spare)
        if owns:
            resize = f" {name}.resize({', '.join(given)});" if given else ""
            line = f"etch::tensor<{', '.join(arguments)}> {name};{resize}"
            line += f" copy({name}.data(), {address}, {count});"
            self.write_backs.append(f"copy({address}, {name}.data(), {count});")
        else:
            kind = "view"
            if len(shape) > 1 and self.random.random() < 0.2:
                kind, order = "ordered_view", self.random.permutation(order).tolist()
                arguments.insert(1, f"etch::order<{', '.join(map(str, order))}>")
            line = f"etch::{kind}<{', '.join(arguments)}> {name}({', '.join([address, *given])});"
        self.declarations.append(line)
        stored = (first + np.arange(count)).reshape([shape[axis] for axis in order])
        return Place(name, element, stored.transpose(np.argsort(order).tolist()), spare)

    def place(
        self, element: Element, shape: tuple[int, ...], is_bounded: bool, overlaps: bool = False
    ) -> Place:
        """Elements of this shape, perhaps as a slice and a transpose of others."""
        random, rank = self.random, len(shape)
        order = random.permutation(rank).tolist() if random.random() < 0.25 else list(range(rank))
        whole = [shape[axis] for axis in np.argsort(order).tolist()]
        axis = int(random.integers(max(rank, 1)))
        step = int(random.choice([1, 2, -1, -2])) if rank and random.random() < 0.3 else 0
        if step:
            whole[axis] = whole[axis] * abs(step) + 1
        spare = tuple(int(random.integers(3)) * is_bounded for _ in whole)
        first = self.overlapping(element, int(np.prod(whole))) if overlaps else None
        found = self.declare(element, tuple(whole), spare, first)
        code, positions = found.code, found.positions
        if step:
            start, stop = (1, "etch::to_end") if step > 0 else (-2, "etch::to_front")
            code = f"etch::slice<{axis}, {start}, {stop}, {step}>({code})"
            positions = positions[(*[slice(None)] * axis, slice(start, None, step))]
            spare = tuple(more + 2 * (more > 0 and at == axis) for at, more in enumerate(spare))
        if order != sorted(order):
            code = f"etch::transpose<{', '.join(map(str, order))}>({code})"
        place = Place(code, element, positions.transpose(order), tuple(spare[at] for at in order))
        self.places.append(place)
        return place

    def overlapping(self, element: Element, count: int) -> int | None:
        """Where so many elements can start, at or near those of an earlier view."""
        fitting = [(a, b) for kind, a, b in self.shared if kind == element and b - a + 4 >= count]
        if not fitting:
            return None
        first, end = fitting[self.random.integers(len(fitting))]
        near = int(self.random.integers(first - 4, end + 5 - count))
        return first if self.random.random() < 0.5 else near

    def read(self, place: Place) -> Term:
        element = place.element
        count = len(self.contents) // element.size
        stored = np.frombuffer(bytes(self.contents), element.stored, count)[place.positions]
        return exact(place.code, element, element.from_stored(np.asarray(stored)), place.spare)
