"""A model's inputs and outputs, and the check of arrays against them."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ._command import Error
from ._dtypes import dtype_called

Array = NDArray[Any]
Feed = Mapping[str, Array]


@dataclass(frozen=True)
class Port:
    """An extent that varies is a name, or for an output an expression, and has a bound."""

    name: str
    dtype: np.dtype[Any]
    shape: tuple[int | str, ...]
    bounds: tuple[int, ...]
    scale: float | None = None  # real = scale * (stored - zero_point)
    zero_point: int | None = None

    def __str__(self) -> str:
        pairs = zip(self.shape, self.bounds, strict=True)
        extents = (str(bound) if each == bound else f"{each} <= {bound}" for each, bound in pairs)
        return f"{self.dtype}[{', '.join(extents)}]"


def _port(name: str, dtype: str, shape: list[int | str], bounds: list[int], **scale: Any) -> Port:
    return Port(name, dtype_called(dtype), tuple(shape), tuple(bounds), **scale)


class Signature:
    """From what `etch prepare` prints."""

    def __init__(self, description: Mapping[str, Any]) -> None:
        self.inputs = [_port(**each) for each in description["inputs"]]
        self.outputs = [_port(**each) for each in description["outputs"]]
        self.sizes: list[str] = description["sizes"]
        self.has_state: bool = description["has_state"]
        self._statuses: list[str] = description["statuses"]
        self.extent_count = sum(len(p.shape) for p in self.outputs if p.shape != p.bounds)

    def checked(self, feed: Feed) -> tuple[list[Array], list[int]]:
        """The inputs in order and dense, and the sizes that their shapes give."""
        if not isinstance(feed, dict | Mapping):
            names = [port.name for port in self.inputs]
            raise TypeError(f"run takes a dictionary of {names}, not {type(feed).__name__}")
        if len(feed) != len(self.inputs):
            self._refuse_names(feed)
        arrays = []
        sizes: dict[str, int] = {}
        for port in self.inputs:
            if port.name not in feed:
                self._refuse_names(feed)
            array = feed[port.name]
            if not isinstance(array, np.ndarray | np.generic):
                kind = type(array).__name__
                raise TypeError(f"the input {port.name!r} takes a NumPy array, not {kind}")
            if array.dtype != port.dtype or array.shape != port.shape:
                _learn_sizes(port, array, sizes)
            array = np.asarray(array, order="C")
            arrays.append(array if array.flags.aligned else array.copy())
        return arrays, [sizes.get(name, 0) for name in self.sizes]

    def trimmed(self, buffers: list[Array], extents: list[int]) -> list[Array]:
        """Outputs are dense at their actual sizes, in buffers with room for their bounds."""
        for index, port in enumerate(self.outputs):
            if port.shape != port.bounds:
                shape, extents = extents[: len(port.shape)], extents[len(port.shape) :]
                buffers[index] = buffers[index].reshape(-1)[: int(np.prod(shape))].reshape(shape)
        return buffers

    def fault(self, code: int, where: bytes) -> Error:
        place = where.decode(errors="replace")
        return Error(f"the model returned an error: {self._statuses[code]}: {place}")

    def _refuse_names(self, feed: Feed) -> None:
        names = [port.name for port in self.inputs]
        for name in feed:
            if name not in names:
                raise ValueError(f"the model has no input {name!r}; its inputs are {names}")
        port = next(port for port in self.inputs if port.name not in feed)
        raise ValueError(f"no array is given for the input {port.name!r}, {port}")


def _learn_sizes(port: Port, array: Array, sizes: dict[str, int]) -> None:
    def conflict(more: str = "") -> ValueError:
        given = f"{array.dtype}{list(array.shape)}"
        return ValueError(f"the input {port.name!r} is {port}, but its array is {given}{more}")

    if array.dtype != port.dtype or array.ndim != len(port.shape):
        raise conflict()
    for size, extent, bound in zip(array.shape, port.shape, port.bounds, strict=True):
        if size > bound or (isinstance(extent, int) and size != extent):
            raise conflict()
        if isinstance(extent, str) and sizes.setdefault(extent, size) != size:
            raise conflict(f", and {extent} is already {sizes[extent]}")
