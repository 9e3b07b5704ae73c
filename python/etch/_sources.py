"""Copies of the files that a model was built from.

`save`, `inspect` and `bench` compile the model again. They read these copies, so that they are
about the model that `run` runs even when training has since written over its file.
"""

import os
import shutil
from collections.abc import Iterable
from pathlib import Path

from ._command import Error
from ._options import Words

WITH_FILES = ("const", "custom")  # their words are --OPTION=NAME=VALUE, where VALUE may be a file


def _value_in(word: str) -> str:
    return "".join(word.split("=", 2)[2:])


def _version(file: str) -> tuple[int, int, int] | None:
    if not os.path.isfile(file):
        return None
    status = os.stat(file)
    return status.st_ino, status.st_size, status.st_mtime_ns


class Sources:
    """Make it before the build, and call `keep` after that."""

    def __init__(self, model: str, options: Words) -> None:
        self.model, self.options = model, options
        values = [_value_in(word) for key in WITH_FILES for word in options.get(key, [])]
        self._versions = {file: _version(file) for file in filter(os.path.isfile, [model, *values])}

    def keep(self, folder: Path, external_data: Iterable[str]) -> None:
        """Copies the files into `folder`, and makes `model` and `options` name the copies."""

        def copy(file: str) -> str:
            # Under its whole path, so that the model finds its external data as before.
            kept = folder / os.path.abspath(file).lstrip(os.sep)
            kept.parent.mkdir(parents=True, exist_ok=True)
            return str(shutil.copyfile(file, kept))

        try:
            copies = {file: copy(file) for file in self._versions}
            for name in external_data:
                copy(os.path.join(os.path.dirname(self.model), name))
        except OSError as error:
            raise Error(f"cannot keep a copy of the model's files: {error}") from error
        for file, version in self._versions.items():
            if _version(file) != version:
                raise Error(f"{file} changed while the model was being built: compile it again")

        def redirected(word: str) -> str:
            value = _value_in(word)
            return word.removesuffix(value) + copies.get(value, value)

        self.model = copies.get(self.model, self.model)
        self.options = {
            key: [*map(redirected, words)] if key in WITH_FILES else words
            for key, words in self.options.items()
        }
