"""Draws how a batch of graphs is made, compiled and built. The same seed gives the same draw."""

import random
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

from random_graphs.generate import generate
from random_graphs.graph import Graph
from random_graphs.ports import with_cut, with_quantised_state, with_state
from random_graphs.rows import generate_rows
from random_graphs.runner import Runner, value_of

# With a budget for flash, a desktop too keeps weights narrow, and a Cortex-M4 uses Winograd.
PLACINGS = [
    [],
    ["--reuse-inputs"],
    ["--max-flash=1G", "--memory=fast=4K", "--memory=slow=1G"],
    ["--io-in-arena"],
]
SCHEDULES = ["chained", "chained", "chained", "balanced", "balanced", "smallest", "fastest"]
LEVELS = ["-O0", "-O0", "-O0", "-Og", "-O1", "-O2", "-Os", "-O3"]
# Makes a compiler see all the steps of a model in C at once, as one with no `noinline` may.
INLINED = ["-fstrict-aliasing", "-DETCH_STEP=static inline __attribute__((always_inline))"]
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


def draw_tools(runner: Runner, draw: random.Random) -> Runner:
    target = value_of("--target", runner.options) or "host"
    is_c = draw.random() < 0.25 and not value_of("--language", runner.options)
    language = ["--language=c"] if is_c else []
    level = draw.choice(LEVELS)
    return replace(
        runner,
        options=[*runner.options, *language],
        flags=[level, *(INLINED if is_c and level in ("-Os", "-O3") else []), *runner.flags],
        compiler=runner.compiler or draw.choice(COMPILERS.get(target, [None])),
    )


def draw_product_options(
    runner: Runner, draw: random.Random, rows: str | None, may_use_board: bool
) -> Runner:
    """The options that firmware is shipped and checked with."""
    words = list(runner.options)
    if "--weights-at-run-time" not in words:
        sizes = [draw.choice(["1", "100", "4K", "1M"]) for _ in range(draw.choice([0, 0, 1, 2]))]
        words += [f"--flash=.rodata.bank{at}={size}" for at, size in enumerate(sizes)]
    elif draw.random() < 0.7:
        # The largest forest of `domains.trees` has 4 trees of 13 nodes.
        words.append(f"--reserve-nodes={draw.choice([52, 53, 1000])}")
        words += draw.choice([[], ["--reserve-trees=4"], ["--reserve-trees=9"]])
    return replace(
        runner,
        options=words,
        has_custom=not rows and draw.random() < 0.3,
        on_board=may_use_board and not value_of("--target", words) and draw.random() < 0.2,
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
    # A board takes two builds, which in C++ are slow.
    runner = draw_product_options(
        runner, random.Random(f"product {seed}"), rows, is_c or everything
    )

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
