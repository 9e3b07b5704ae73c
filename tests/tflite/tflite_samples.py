"""Writes whole files for the tests of how etch takes them, and for the fuzzer to start from.

usage: tflite_samples.py FOLDER [--seeds], in the oracles' environment
"""

import sys
from pathlib import Path

import numpy as np
from flatbuffers import flexbuffers
from tflite_builder import Builder, trial_of
from tflite_cases import (
    CASES,
    RELU,
    VALID,
    cached,
    convolution,
    dense,
    depthwise,
    initialise,
    lstm,
    stated,
)


def named(tensor, name):
    tensor.fields.name = name
    return tensor


def wake_word(m):
    x = m.input(1, 1, 2, 4)
    zeros = m.stored(np.zeros((1, 2, 2, 4)), m.kind, x.quantisation)
    if not m.trial:  # LiteRT, which runs that, needs a variable to be set before it is read
        initialise(
            m, **dict.fromkeys(["first", "second"], lambda: m.like(x, zeros.shape, data=zeros))
        )
    first = convolution(
        m, cached(m, "first", x, 2), (4, 3, 1, 4), padding=VALID, fusedActivationFunction=RELU
    )
    first.fields.shape = [1, 1, 2, 4]
    second = depthwise(m, cached(m, "second", named(first, "first"), 2), padding=VALID)
    named(x, "features")
    m.feeds = {"features": m.feeds.popitem()[1]}
    return named(dense(m, second, 3, 4), "scores")


def custom(m):
    y = stated(m, "Gain", named(stated(m, "ABS", m.input(2, 3)), "sizes"))
    m.graph.operators[-1].customOptions = flexbuffers.Dumps(
        {"gain": 2.5, "offset": 3, "unit": "dB"}
    )
    return y


def repeated_names(m):
    x = named(m.input(3), "x")
    y = named(stated(m, "NEG", x), "x")
    return [named(stated(m, "ABS", y), ""), x, named(stated(m, "ADD", y, y), "x")]


def calls_itself(m):
    flag = m.input(1, dtype="bool")
    return stated(m, "IF", flag, flag, thenSubgraphIndex=0, elseSubgraphIndex=0)


def short_weights(m):
    weights = m.constant(4)
    weights.fields.shape = [5]
    return stated(m, "ADD", m.input(5), weights)


def projected_lstm(m):
    y = lstm(m, 0.0, False)
    m.graph.operators[-1].inputs[16] = m.weights(7, 7).index
    return y


def weights_after_the_tables():
    """As converters write large files: a buffer is then an offset in the file."""
    m = Builder().add_case(
        "late", lambda m: stated(m, "ADD", named(m.input(4), "x"), m.constant(4))
    )
    buffer = m.model.buffers[-1]
    buffer.data, buffer.offset, buffer.size = None, 1024, 16
    return m.bytes().ljust(1024, b"\0") + np.float32([1, 2, 3, 4]).tobytes()


SAMPLES = {
    "custom": custom,
    "repeated_names": repeated_names,
    "calls_itself": calls_itself,
    "short_weights": short_weights,
    "projected_lstm": projected_lstm,
    "unknown": lambda m: stated(m, "MATRIX_DIAG", stated(m, "Sin", m.input(3))),
    "vela": lambda m: stated(m, "ethos-u", m.input(3)),
}


def main(folder, with_seeds=False):
    files = {name: Builder().add_case(name, build).bytes() for name, build in SAMPLES.items()}
    files["late"] = weights_after_the_tables()
    wake = Builder("int8").add_case("wake", wake_word, trial_of("wake", wake_word))
    files["wake"] = wake.bytes()
    np.savez(Path(folder, "wake.npz"), scores=wake.run_micro()[0], **wake.feeds)
    for case in CASES if with_seeds else []:
        alone = Builder(case.kind).add_case("x", case.build, trial_of("x", case.build))
        files[f"{case.kind}_{case.name}"] = alone.bytes()
    for name, contents in files.items():
        Path(folder, f"{name}.tflite").write_bytes(contents)


if __name__ == "__main__":
    main(*sys.argv[1:])
