"""Calls a model that was built as a shared library for this machine."""

import ctypes
import weakref
from pathlib import Path
from typing import Any

import numpy as np

from ._command import Error
from ._ports import Array, Signature


class Native:
    """importer/runner/harness/in_process.cpp is the other side."""

    def __init__(self, file: Path, signature: Signature) -> None:
        try:
            self._library = ctypes.CDLL(str(file))
        except OSError as error:
            raise Error(f"cannot load the built model: {error}") from error
        handle = ctypes.c_void_p(self._library._handle)
        self.close = weakref.finalize(self, ctypes.CDLL(None).dlclose, handle)
        # At exit another thread may be in a call.
        self.close.atexit = False  # type: ignore[misc]
        self._call = self._library.etch_call
        self._signature = signature
        self._given = len(signature.inputs) + len(signature.outputs) + 1 + len(signature.sizes)
        self._words: Any = (ctypes.c_int64 * (self._given + signature.extent_count))()
        self._where = ctypes.c_char_p()
        self._where_address = ctypes.byref(self._where)

    def run(self, inputs: list[Array], sizes: list[int]) -> list[Array]:
        outputs = [np.empty(port.bounds, port.dtype) for port in self._signature.outputs]
        addresses = [array.ctypes.data for array in inputs + outputs]
        self._words[: self._given] = [*addresses, 0, *sizes]
        if code := self._call(self._words, self._where_address):
            raise self._signature.fault(code, self._where.value or b"")
        if self._signature.extent_count == 0:
            return outputs
        return self._signature.trimmed(outputs, self._words[self._given :])

    def reset(self) -> None:
        self._library.etch_reset()
