"""Calls a model in an emulator that stays running, so that it starts once and keeps its state."""

import contextlib
import os
import struct
import subprocess
import tempfile
from pathlib import Path
from typing import IO

import numpy as np

from ._command import Error
from ._forks import cleanup
from ._ports import Array, Signature

CALL, RESET = 0, 2


def _numbers(*values: int) -> bytes:
    return struct.pack(f"<{len(values)}q", *values)


def _stop(process: subprocess.Popen[bytes], log: IO[bytes]) -> None:
    process.kill()
    with contextlib.suppress(BrokenPipeError), log, process:
        pass  # leaving closes the pipes and waits


class Emulated:
    """importer/runner/harness/protocol.hpp describes what passes."""

    def __init__(self, emulator: list[str], file: Path, signature: Signature) -> None:
        self._command = [*emulator, str(file)]
        self._folder = file.parent
        self._signature = signature
        (self._folder / "request.bin").symlink_to("/dev/stdin")
        (self._folder / "response.bin").symlink_to("/dev/stdout")
        self._start()

    def _start(self) -> None:
        if not self._folder.exists():
            raise Error("the process that compiled the model has closed it: compile it in this one")
        log = self._log = tempfile.TemporaryFile()
        # In a session of its own, or an interrupt between two calls would end it.
        process = subprocess.Popen(
            self._command,
            cwd=self._folder,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=log,
            start_new_session=True,
        )
        assert process.stdin is not None and process.stdout is not None
        self._process, self._requests, self._responses = process, process.stdin, process.stdout
        self.close = cleanup(self, lambda: _stop(process, log))
        self._starter = os.getpid()
        self._state_has_moved = False

    def run(self, inputs: list[Array], sizes: list[int]) -> list[Array]:
        if not self.close.alive:
            raise Error("a call was cut short and the model's state is lost: call reset()")
        if self._starter != os.getpid():
            # This is the child of a fork. It needs an emulator of its own, which starts afresh.
            if self._state_has_moved:
                raise Error("the model's state stayed in the process that forked: call reset()")
            self._start()
        self._state_has_moved = self._signature.has_state
        try:
            tensors = (_numbers(array.nbytes) + array.tobytes() for array in inputs)
            self._send(_numbers(CALL, *sizes) + b"".join(tensors))
            code, length = self._receive_numbers(2)
            where = self._receive(length)
            if code == 0:
                return self._receive_outputs()
        except BaseException:
            self.close()  # what it says next would be taken for the answer to another call
            raise
        raise self._signature.fault(code, where)

    def reset(self) -> None:
        if self.close.alive and self._starter == os.getpid():
            self._send(_numbers(RESET))
            self._state_has_moved = False
        else:
            self._start()

    def _receive_outputs(self) -> list[Array]:
        extents = self._receive_numbers(self._signature.extent_count)
        outputs = []
        for port in self._signature.outputs:
            data = bytearray(self._receive(int(np.prod(port.bounds)) * port.dtype.itemsize))
            outputs.append(np.frombuffer(data, port.dtype).reshape(port.bounds))
        return self._signature.trimmed(outputs, extents)

    def _send(self, data: bytes) -> None:
        try:
            self._requests.write(data)
            self._requests.flush()
        except BrokenPipeError:
            raise self._failure() from None

    def _receive(self, count: int) -> bytes:
        data: bytes = self._responses.read(count)
        if len(data) < count:
            raise self._failure()
        return data

    def _receive_numbers(self, count: int) -> list[int]:
        return list(struct.unpack(f"<{count}q", self._receive(8 * count)))

    def _failure(self) -> Error:
        status = self._process.wait()
        self._log.seek(0)
        log = self._log.read().decode(errors="replace")
        self.close()
        return Error(f"the model's program failed (exit status {status})\n{log}".strip())
