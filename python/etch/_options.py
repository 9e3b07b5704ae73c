"""Turns keywords into the command's options."""

import functools
import os
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from ._command import call
from ._dtypes import saved

Words = dict[str, list[str]]  # by keyword


@functools.cache
def keywords_of(verb: str) -> frozenset[str]:
    """Read from the command's help, so that the two cannot disagree."""
    listed = re.findall(r"^ {1,12}(?:-\w, *)?--([\w-]+)", call(verb, "--help")[0], re.MULTILINE)
    names = frozenset(name.replace("-", "_") for name in listed)
    return names - {"help", "json", "html", "output"}


def _text(value: Any, folder: Path) -> str:
    if isinstance(value, np.ndarray):
        return str(saved(value, folder))
    if isinstance(value, list | tuple):
        return ",".join(_text(each, folder) for each in value)
    return os.path.abspath(value) if isinstance(value, os.PathLike) else str(value)


def words_for(keyword: str, value: Any, folder: Path) -> Iterator[str]:
    """An array becomes a file in `folder`."""
    option = "--" + keyword.replace("_", "-")
    if value is True:
        yield option
    elif isinstance(value, Mapping):
        yield from (f"{option}={name}={_text(each, folder)}" for name, each in value.items())
    elif isinstance(value, list | tuple):
        for each in value:
            yield from words_for(keyword, each, folder)
    elif value is not None and value is not False:
        if not (text := _text(value, folder)):
            raise ValueError(f"{keyword} is empty")
        yield f"{option}={text}"
