"""Draws how a batch of graphs is made, compiled and built. The same seed gives the same draw."""

import random
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

from random_graphs.generate import generate
from random_graphs.graph import Graph
from random_graphs.ports import with_cut, with_quantised_state, with_state
from random_graphs.rows import generate_rows
from random_graphs.runner import Runner

# With a budget for flash, a desktop too keeps weights narrow.
PLACINGS = [
    [],
    ["--reuse-inputs"],
    ["--max-flash=1G", "--memory=fast=4K", "--memory=slow=1G"],
    ["--io-in-arena"],
]
SCHEDULES = ["chained", "chained", "chained", "balanced", "balanced", "smallest"]
LEVELS = ["-O0", "-O0", "-O0", "-Og", "-O1", "-O2", "-Os", "-O3"]
# None is the target's usual one.
COMPILERS: dict[str, list[str | None]] = {
    "host": [None, "g++-12", "clang++-19"],
    "cortex-m4": [None, "clang++-19"],
    "cortex-m55": [None, "arm-none-eabi-g++"],
}


@dataclass(frozen=True)
class Trial:
    runner: Runner
    make: Callable[[int], Graph]
    shrinks: bool


def value_of(option: str, words: list[str]) -> str | None:
    if option in words[:-1]:
        return words[words.index(option) + 1]
    return next((w.partition("=")[2] for w in words if w.startswith(f"{option}=")), None)


def draw_tools(runner: Runner, draw: random.Random) -> Runner:
    target = value_of("--target", runner.options) or "host"
    is_c = draw.random() < 0.25 and not value_of("--language", runner.options)
    language = ["--language=c"] if is_c else []
    return replace(
        runner,
        options=[*runner.options, *language],
        flags=[draw.choice(LEVELS), *runner.flags],
        compiler=runner.compiler or draw.choice(COMPILERS.get(target, [None])),
    )


def draw_trial(runner: Runner, seed: int, rows: str | None, everything: bool) -> Trial:
    """Adds to the options that `runner` has."""
    draw = random.Random(f"options {seed}")
    if everything:
        runner = draw_tools(runner, draw)
        rows = rows or draw.choice([None, None, "chains", "streams"])
    is_c = value_of("--language", runner.options) == "c"
    words = [*runner.options, *draw.choice(PLACINGS)]
    if not value_of("--schedule", words):
        words.append(f"--schedule={'chained' if rows == 'chains' else draw.choice(SCHEDULES)}")
    is_threaded = not is_c and not value_of("--target", words)
    for option, is_possible in (
        ("--yield", True),
        ("--threads=2", is_threaded),
        ("--weights-at-run-time", True),
    ):
        is_given = any(word.startswith(option.partition("=")[0]) for word in words)
        words += [option] if draw.random() < 0.2 and is_possible and not is_given else []
    is_tight = "--schedule=balanced" in words and draw.random() < 0.5
    runner = replace(runner, options=words, is_tight=is_tight)

    along_rows = partial(generate_rows, family=seed)
    if rows == "streams":
        is_open = draw.random() < 0.5
        streamer = replace(
            runner,
            chunks=draw.choice([1, 1, 2, 3, 4, 5, 12]),
            has_max_chunk=draw.random() < 0.25,
            other_lengths=(draw.randint(8, 23), draw.randint(61, 200)) if is_open else (),
        )
        return Trial(streamer, partial(along_rows, streams=True, is_open=is_open), False)
    if rows and draw.random() < 0.3:
        return Trial(replace(runner, by_rows=True), along_rows, False)
    make = along_rows if rows else generate
    if draw.random() < 0.6:
        return Trial(runner, make, True)
    change = draw.choice([with_state, with_quantised_state, with_cut])
    return Trial(runner, lambda own: change(make(own), random.Random(own)), False)
