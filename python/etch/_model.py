"""A compiled model."""

import html
import json
import os
import shutil
import tempfile
import warnings
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import Any

from ._command import call, program
from ._dtypes import saved
from ._emulated import Emulated
from ._forks import call_lock, cleanup
from ._native import Native
from ._options import Words, keywords_of, words_for
from ._ports import Array, Feed, Signature
from ._progress import counted, progress
from ._sources import Sources

VERBS = ("prepare", "inspect", "bench", "compile")


class Inspection(dict[str, Any]):
    """The fields of `etch inspect --json`. A notebook shows it as the page of `--html`."""

    def __init__(self, fields: Mapping[str, Any], page: str) -> None:
        super().__init__(fields)
        self.page = page

    def _repr_html_(self) -> str:
        # In a frame, so that the page's styles stay out of the notebook's.
        style = "width: 100%; height: 40em; border: 0"
        return f'<iframe sandbox style="{style}" srcdoc="{html.escape(self.page)}"></iframe>'


def _words(options: Mapping[str, Any], folder: Path, *verbs: str) -> Words:
    for keyword in options:
        if not any(keyword in keywords_of(verb) for verb in verbs):
            known = sorted(frozenset().union(*map(keywords_of, verbs)))
            raise TypeError(f"there is no option {keyword!r}; there are {', '.join(known)}")
    return {key: list(words_for(key, value, folder)) for key, value in options.items()}


@contextmanager
def _scratch() -> Iterator[Path]:
    """A folder for the files of one call, which other threads and forked processes do not share."""
    with tempfile.TemporaryDirectory(prefix="etch-") as folder:
        yield Path(folder)


class Model:
    """What `etch.compile` gives. Calls from several threads take turns."""

    def __init__(self, path: str | os.PathLike[str], **options: Any) -> None:
        folder = Path(tempfile.mkdtemp(prefix="etch-"))
        self._remove_folder = cleanup(self, lambda: shutil.rmtree(folder, ignore_errors=True))
        self._folder = folder
        self._sources = Sources(os.path.abspath(path), _words(options, folder, *VERBS))
        self._notes: set[str] = set()
        self._lock = call_lock()

        built = folder / "built"
        description = json.loads(self._call("prepare", "building the model", {}, f"-o{built}"))
        self._sources.keep(folder / "sources", description["external_data"])
        self._signature = Signature(description)
        self.inputs, self.outputs = self._signature.inputs, self._signature.outputs
        self._is_on_board = "relay" in description
        self._program: Emulated | Native | None
        if self._is_on_board:
            self._program = Emulated([program(), *description["relay"]], built, self._signature)
        elif emulator := description["emulator"]:
            command = [*emulator, str(built / description["file"])]
            self._program = Emulated(command, built, self._signature)
        else:
            self._program = Native(built / description["file"], self._signature)

    def run(self, inputs: Feed) -> list[Array]:
        """One call, on an array for each input by name. Gives the outputs in order."""
        arrays, sizes = self._signature.checked(inputs)
        with self._lock:
            return self._open().run(arrays, sizes)

    def run_all(self, samples: Iterable[Feed]) -> list[list[Array]]:
        """Calls `run` on each sample in turn, and shows how far it has got."""
        with progress("running the model") as work:
            return [self.run(sample) for sample in counted(samples, work)]

    def reset(self) -> None:
        """Returns the state to where it started."""
        with self._lock:
            self._open().reset()

    def inspect(self) -> Inspection:
        with _scratch() as scratch:
            page = scratch / "page.html"
            fields = self._call("inspect", "inspecting the model", {}, "--json", f"--html={page}")
            return Inspection(json.loads(fields), page.read_text("utf-8", errors="replace"))

    def bench(self, inputs: Feed | None = None, **options: Any) -> dict[str, Any]:
        """The fields of `etch bench --json`, on these inputs or on made-up ones."""
        arrays = [] if inputs is None else self._signature.checked(inputs)[0]
        with _scratch() as scratch:
            # Files that have no names are taken in the inputs' order.
            files = [str(saved(array, scratch)) for array in arrays]
            more = _words(options, scratch, "bench")
            if "," in ",".join(more.get("target", [])):
                raise ValueError("bench takes one target at a time")
            with self._board_lent():
                figures = self._call("bench", "measuring the model", more, "--json", *files)
        return dict(json.loads(figures))

    def save(self, folder: str | os.PathLike[str], **options: Any) -> None:
        """Writes the source, or a package, as `etch compile` does."""
        with _scratch() as scratch:
            more = _words(options, scratch, "compile")
            if (self._sources.options | more).get("package") != ["--package=library"]:
                more = {"compiler": [], "flag": [], "float_abi": []} | more
            self._call("compile", "saving the model", more, f"--output={os.path.abspath(folder)}")

    def close(self) -> None:
        """Frees the built code and stops its emulator, without waiting to be collected."""
        with self._lock:
            if self._program is not None:
                self._program.close()
            self._program = None
            self._remove_folder()

    def __enter__(self) -> "Model":
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __repr__(self) -> str:
        inputs, outputs = (
            ", ".join(f"{port.name}: {port}" for port in ports)
            for ports in (self.inputs, self.outputs)
        )
        return f"<etch.Model {Path(self._sources.model).name} ({inputs}) -> ({outputs})>"

    @contextmanager
    def _board_lent(self) -> Iterator[None]:
        """Only one program can have a port open."""
        with self._lock if self._is_on_board else nullcontext():
            if self._is_on_board and isinstance(self._program, Emulated):
                self._program.pause()
            yield

    def _open(self) -> Emulated | Native:
        if self._program is None:
            raise ValueError("the model is closed")
        return self._program

    def _call(self, verb: str, work: str, more: Words, *words: str) -> str:
        if not self._remove_folder.alive:
            raise ValueError("the model is closed")
        if not self._folder.exists():
            raise ValueError("the process that compiled the model has closed it")
        options = self._sources.options | more
        given = [word for key in options if key in keywords_of(verb) for word in options[key]]
        with progress(work):
            output, notes = call(verb, self._sources.model, *given, *words)
        for note in notes:
            if note not in self._notes:
                warnings.warn(note, stacklevel=3)
        self._notes.update(notes)
        return output


def compile(model: str | os.PathLike[str], **options: Any) -> Model:
    """Builds an ONNX or .tflite file. Keywords are the command's options, with _ for -.

    True gives a flag, a list repeats an option, and a dictionary gives NAME=VALUE for each item:
    `compile("net.onnx", target="cortex-m4", reuse_inputs=True, shape={"x": (1, 3, 64, 64)})`.
    """
    return Model(model, **options)
