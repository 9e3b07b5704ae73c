"""Checks the program that speak.sh has built against ONNX Runtime, with both noise scales at 0."""

import json
import subprocess
import sys
import tempfile
import wave
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
from phonemes import ids_of

FOLDER = Path(__file__).resolve().parents[2] / "build" / "speech"
VOICE = FOLDER / "en_US-ljspeech-medium.onnx"
TOLERANCE = 1e-3  # of the peak
SENTENCES = [
    "Hi.",
    "This voice runs without a heap.",
    "It was compiled once, for stated upper bounds, and it decides the length of its own output.",
    "A size that passes its bound is an error that names the dimension; nothing is truncated, "
    "nothing is written out of bounds, and the next call works as if nothing had happened.",
]


def spoken(ids: list[int]) -> Any:
    with tempfile.NamedTemporaryFile(suffix=".wav") as file:
        line = " ".join(map(str, ids)) + "\n"
        subprocess.run([FOLDER / "speak", file.name, "0", "0"], input=line, text=True, check=True)
        with wave.open(file.name) as sound:
            return np.frombuffer(sound.readframes(sound.getnframes()), "<i2") / 32767


def main() -> int:
    voice = json.loads(VOICE.with_suffix(".onnx.json").read_text(encoding="utf-8"))
    session = onnxruntime.InferenceSession(VOICE)
    failures = 0
    for sentence in SENTENCES:
        ids = ids_of(sentence, voice)
        inputs = {
            "input": np.array([ids], np.int64),
            "input_lengths": np.array([len(ids)], np.int64),
            "scales": np.array([0, 1, 0], np.float32),
        }
        wanted = session.run(None, inputs)[0].ravel()
        got = spoken(ids)
        error = np.inf if got.size != wanted.size else abs(got - wanted).max() / abs(wanted).max()
        failures += not error <= TOLERANCE
        print(f"  ONNX Runtime gives {wanted.size} samples; they differ by {error:.1e} of the peak")
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
