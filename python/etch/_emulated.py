"""Calls a model in an emulator, or through a relay to a board, that stays running between calls."""

import contextlib
import os
import struct
import subprocess
import tempfile
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import IO

import numpy as np

from ._command import Error
from ._forks import cleanup
from ._ports import Array, Signature

MAGIC = b"\xe7\xc4\x01"
HEADER = struct.Struct("<3sBIIIQI")  # and then its CRC
HELLO, CLEAR, PUT, GET, CALL = range(5)
DONE = 6
ARGUMENTS, EXTENTS, FIRST_TENSOR = 0, 1, 3


def _stop(process: subprocess.Popen[bytes], log: IO[bytes]) -> None:
    process.kill()
    with contextlib.suppress(BrokenPipeError), log, process:
        pass  # leaving closes the pipes and waits


class Emulated:
    """importer/runner/harness/protocol.h describes what passes."""

    def __init__(self, command: list[str], folder: Path, signature: Signature) -> None:
        self._command = command
        self._folder = folder
        self._signature = signature
        folder.mkdir(exist_ok=True)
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
        self._is_paused = False
        self._ticket = 0
        with self._closing_on_failure():
            self._exchange(HELLO)

    def run(self, inputs: list[Array], sizes: list[int]) -> list[Array]:
        if self._is_paused:
            if self._state_has_moved:
                raise Error("bench has used the board, and the model's state is lost: call reset()")
            self._start()
        if not self.close.alive:
            raise Error("a call was cut short and the model's state is lost: call reset()")
        if self._starter != os.getpid():
            # This is the child of a fork. It needs an emulator of its own, which starts afresh.
            if self._state_has_moved:
                raise Error("the model's state stayed in the process that forked: call reset()")
            self._start()
        self._state_has_moved = self._signature.has_state
        with self._closing_on_failure():
            self._exchange(CLEAR)
            if sizes:
                self._exchange(PUT, ARGUMENTS, struct.pack(f"<{1 + len(sizes)}q", 0, *sizes))
            for part, array in enumerate(inputs, FIRST_TENSOR):
                self._exchange(PUT, part, array.tobytes())
            code, where = self._exchange(CALL)
            if code == 0:
                return self._receive_outputs()
        raise self._signature.fault(code, where)

    def reset(self) -> None:
        if self.close.alive and self._starter == os.getpid():
            with self._closing_on_failure():
                self._exchange(HELLO)
            self._state_has_moved = False
        else:
            self._start()

    def pause(self) -> None:
        """Lets another program have the board's port, until the next call."""
        self._is_paused = self._is_paused or self.close.alive
        self.close()

    @contextlib.contextmanager
    def _closing_on_failure(self) -> Iterator[None]:
        try:
            yield
        except BaseException:
            self.close()  # what it says next would be taken for the answer to another request
            raise

    def _receive_outputs(self) -> list[Array]:
        count = self._signature.extent_count
        extents = self._exchange(GET, EXTENTS, wanted=8 * count)[1] if count else b""
        outputs = []
        first = FIRST_TENSOR + len(self._signature.inputs)
        for part, port in enumerate(self._signature.outputs, first):
            size = int(np.prod(port.bounds)) * port.dtype.itemsize
            data = bytearray(self._exchange(GET, part, wanted=size)[1])
            outputs.append(np.frombuffer(data, port.dtype).reshape(port.bounds))
        return self._signature.trimmed(outputs, list(struct.unpack(f"<{count}q", extents)))

    def _exchange(
        self, kind: int, part: int = 0, payload: bytes = b"", wanted: int = 0
    ) -> tuple[int, bytes]:
        """Gives the reply's `part` and its payload. On a pipe, payloads have no CRC."""
        self._ticket = (self._ticket + 1) % 2**32
        header = HEADER.pack(MAGIC, kind, self._ticket, part, 0, len(payload) + wanted, 0)
        try:
            self._requests.write(header + struct.pack("<I", zlib.crc32(header)) + payload)
            self._requests.flush()
        except BrokenPipeError:
            raise self._failure() from None
        magic, kind, _, part, _, size, _ = HEADER.unpack_from(self._receive(HEADER.size + 4))
        if (magic, kind) != (MAGIC, DONE):
            raise Error("the model's program gave a wrong reply")
        return part, self._receive(size)

    def _receive(self, count: int) -> bytes:
        data: bytes = self._responses.read(count)
        if len(data) < count:
            raise self._failure()
        return data

    def _failure(self) -> Error:
        status = self._process.wait()
        self._log.seek(0)
        log = self._log.read().decode(errors="replace")
        self.close()
        if log.startswith("etch: "):
            return Error(log.removeprefix("etch: ").strip())
        return Error(f"the model's program failed (exit status {status})\n{log}".strip())
