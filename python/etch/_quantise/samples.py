"""The user's samples: checked once, and kept in a file so that memory does not grow with them."""

import pickle
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import IO

import numpy as np
import onnx

from .._ports import Array, Feed
from .graphs import Evaluator


@dataclass(frozen=True)
class Samples:
    file: IO[bytes]
    offsets: Sequence[int]
    states: Mapping[str, str]  # each state's input, and the output that feeds it

    def __len__(self) -> int:
        return len(self.offsets)

    def __iter__(self) -> Iterator[Feed]:
        """Each with the states that the float model had at that call."""
        return (carried | given for carried, given in self._records())

    def results(self, evaluate: Evaluator) -> Iterator[dict[str, Array]]:
        """The model carries its own states, so their errors build up as they would in use."""
        own: dict[str, Array] = {}
        for carried, given in self._records():
            results = evaluate(carried | own | given)
            own = {name: results[source] for name, source in self.states.items()}
            yield results

    def few(self, count: int, including: int | None = None) -> "Samples":
        """Spread over all of them or, where there are states, successive."""
        total = len(self)
        if self.states:
            end = max(count, (total + count) // 2 if including is None else including + 1)
            return replace(self, offsets=self.offsets[end - count : end])
        chosen = {at * total // count for at in range(count)} | {including or 0}
        return replace(self, offsets=[self.offsets[at] for at in sorted(chosen)])

    def _records(self) -> Iterator[tuple[dict[str, Array], dict[str, Array]]]:
        for offset in self.offsets:
            self.file.seek(offset)
            yield pickle.load(self.file)


def initial_states(graph: onnx.GraphProto, states: Iterable[str]) -> dict[str, Array]:
    tensors = {each.name: each.type.tensor_type for each in graph.input}
    return {
        name: np.zeros(
            [e.dim_value if e.HasField("dim_value") else 1 for e in tensors[name].shape.dim],
            onnx.helper.tensor_dtype_to_np_dtype(tensors[name].elem_type),
        )
        for name in states
    }


def read_samples(
    model: onnx.ModelProto, samples: Iterable[Feed], states: Mapping[str, str], file: IO[bytes]
) -> Samples:
    """Checks each, and gives a state that it leaves out the value from the sample before."""
    inputs = {each.name: each for each in model.graph.input}
    outputs = [each.name for each in model.graph.output]
    for name, source in states.items():
        if name not in inputs or source not in outputs:
            raise ValueError(
                f"state has {name!r}: {source!r}, but the inputs are {list(inputs)} "
                f"and the outputs {outputs}"
            )
    evaluate = Evaluator(model)
    carried = initial_states(model.graph, states)
    offsets = []
    for index, sample in enumerate(samples):
        if not isinstance(sample, Mapping):
            kind = type(sample).__name__
            raise TypeError(f"sample {index} has to be a dictionary of {list(inputs)}, not {kind}")
        given = {name: np.asarray(array) for name, array in sample.items()}
        feed = carried | given
        if feed.keys() != inputs.keys():
            raise ValueError(f"sample {index} has {list(sample)}; the inputs are {list(inputs)}")
        for name, array in feed.items():
            wanted = onnx.helper.tensor_dtype_to_np_dtype(inputs[name].type.tensor_type.elem_type)
            if array.dtype != wanted:
                raise ValueError(
                    f"sample {index}: the input {name!r} is {wanted}, not {array.dtype}"
                )
            if array.dtype.kind == "f" and not np.isfinite(array).all():
                raise ValueError(f"sample {index}: the input {name!r} is not finite")
        try:
            results = evaluate(feed)
        except Exception as error:
            raise ValueError(f"sample {index} does not suit the model: {error}") from error
        for name, array in results.items():
            if isinstance(array, np.ndarray) and array.dtype.kind == "f" and np.isnan(array).any():
                raise ValueError(f"sample {index}: the float model's output {name!r} has a NaN")
        offsets.append(file.tell())
        pickle.dump((carried, given), file)
        carried = {name: results[source] for name, source in states.items()}
    if not offsets:
        raise ValueError("there are no samples")
    return Samples(file, offsets, states)
