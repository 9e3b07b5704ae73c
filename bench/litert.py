"""Runs a .tflite file in LiteRT on seeded noise, and prints the nanoseconds that a call takes.

LiteRT has an environment of its own, so models.py starts this as a program. It leaves the inputs
and the outputs of the first call in a folder, as input_N.npy and wanted_N.npy.
"""

import argparse
import importlib
import time
from pathlib import Path

import numpy as np


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("folder", type=Path)
    parser.add_argument("--threads", type=int, required=True)
    parser.add_argument("--seconds", type=float, required=True)
    arguments = parser.parse_args()
    litert = importlib.import_module("ai_edge_litert.interpreter")
    interpreter = litert.Interpreter(arguments.model, num_threads=arguments.threads)
    interpreter.allocate_tensors()

    for index, port in enumerate(interpreter.get_input_details()):
        noise = np.random.default_rng(index).standard_normal(port["shape"])
        if np.dtype(port["dtype"]).kind != "f":
            # Integers with no scale are often indices, which 0 and 1 suit.
            is_quantised = port["quantization"][0] != 0
            noise = np.clip(noise * 30, -128, 127).astype(np.int8) if is_quantised else noise > 0
        value = np.asarray(noise).astype(port["dtype"])
        interpreter.set_tensor(port["index"], value)
        np.save(arguments.folder / f"input_{index}.npy", value)
    interpreter.invoke()
    for index, port in enumerate(interpreter.get_output_details()):
        np.save(arguments.folder / f"wanted_{index}.npy", interpreter.get_tensor(port["index"]))

    ticks = [time.perf_counter_ns()]
    while len(ticks) < 4 or ticks[-1] - ticks[0] < arguments.seconds * 1e9:
        interpreter.invoke()
        ticks.append(time.perf_counter_ns())
    print(np.median(np.diff(ticks)))


if __name__ == "__main__":
    main()
