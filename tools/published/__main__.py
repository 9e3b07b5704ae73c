"""Downloads published models, builds each with etch, and compares it with ONNX Runtime."""

import argparse
import subprocess
import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import etch
import numpy as np
import onnx
import onnxruntime as ort
from huggingface_hub import hf_hub_download
from numpy.typing import NDArray

Array = NDArray[Any]
Outcome = tuple[bool, str]

FOLDER = Path("build/published")
KOKORO = "onnx-community/Kokoro-82M-v1.0-ONNX"
KOKORO_FRAME = 600  # samples
PIPER = "rhasspy/piper-voices", "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"
TOLERANCE = 1e-3  # of the largest value


def exported(name: str) -> Path:
    path = FOLDER / f"{name}.onnx"
    if not path.exists():
        script = Path(__file__).with_name("export.py")
        partial_file = path.with_suffix(".part")
        subprocess.run(["build/exporter/bin/python", script, name, partial_file], check=True)
        partial_file.rename(path)
    return path


def error_of(got: Array, wanted: Array) -> float:
    if got.shape != wanted.shape:
        return np.inf
    return float(np.abs(got - wanted).max() / np.abs(wanted).max())


def band_levels(audio: Array) -> Array:
    """In decibels, for 16 bands of each stretch of 4,096 samples, down to 60 below the peak."""
    frames = audio.ravel()[: audio.size // 4096 * 4096].reshape(-1, 4096) * np.hanning(4096)
    power = (np.abs(np.fft.rfft(frames)[:, 1:]) ** 2).reshape(len(frames), 16, -1).mean(2)
    return np.asarray(10 * np.log10(np.maximum(power, power.max() * 1e-6)))


def without_phase(path: str) -> Path:
    """Kokoro, with its source's magnitudes in place of the phases that it takes from an Atan."""
    model = onnx.load(path)
    [join] = (node for node in model.graph.node if node.name.endswith("generator/Concat_3"))
    join.input[1] = join.input[0]
    onnx.save(model, FOLDER / "kokoro_without_phase.onnx")
    return FOLDER / "kokoro_without_phase.onnx"


def spoken(path: str | Path) -> tuple[Array, Array]:
    """etch's audio and ONNX Runtime's, for the same words."""
    feed = {
        "input_ids": np.array([[0, 50, 83, 54, 156, 57, 135, 16, 65, 156, 87, 158, 54, 46, 0]]),
        "style": (0.1 * np.random.default_rng(0).standard_normal((1, 256))).astype(np.float32),
        "speed": np.ones(1, np.float32),
    }
    [wanted] = ort.InferenceSession(path).run(None, feed)
    [got] = etch.compile(path, max=["sequence_length=24", 160]).run(feed)
    return got, wanted


def compare_audio(got: Array, wanted: Array, decibels: float, slack: int = 0) -> Outcome:
    """With `slack` the lengths may differ by that many samples. The sounds then do not line up in
    time, so only their mean spectra are compared."""
    lengths = f"{got.size:,} samples for {wanted.size:,}"
    if abs(got.size - wanted.size) > slack:
        return False, lengths
    if not np.isfinite(got).all():
        return False, "the audio is not finite"
    ours, theirs = band_levels(got), band_levels(wanted)
    distance = float(np.abs(ours.mean(0) - theirs.mean(0) if slack else ours - theirs).mean())
    return distance <= decibels, f"{lengths}; spectra differ by {distance:.2f} dB"


def kokoro(closely: bool) -> Outcome:
    """It takes the phase of bins that are 0 but for rounding, where etch's FFT gives exactly 0 and
    ONNX Runtime's gives noise. So the spectra are only alike, and a copy that leaves the phase out
    checks the rest of the model closely."""
    path = hf_hub_download(KOKORO, "onnx/model.onnx")
    if closely:
        return compare_audio(*spoken(without_phase(path)), decibels=0.1)
    return compare_audio(*spoken(path), decibels=5)


def kokoro_quantised() -> Outcome:
    """Each phoneme's duration is rounded to frames after many dynamically quantised layers, so one
    byte that rounds the other way can add or drop a frame. ONNX Runtime's own length differs from
    one CPU to another in that way."""
    path = hf_hub_download(KOKORO, "onnx/model_quantized.onnx")
    return compare_audio(*spoken(path), decibels=3, slack=3 * KOKORO_FRAME)


def optimised(source: str, path: Path) -> None:
    from onnxruntime.transformers.optimizer import optimize_model

    optimize_model(source, "bert", num_heads=12, hidden_size=384, opt_level=0).save_model_to_file(
        str(path)
    )


def in_four_bits(source: str, path: Path) -> None:
    from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer

    quantiser = MatMulNBitsQuantizer(onnx.load(source), block_size=32)
    quantiser.process()
    quantiser.model.save_model_to_file(str(path))


def minilm(convert: Callable[[str, Path], None]) -> Outcome:
    path = FOLDER / f"minilm_{convert.__name__}.onnx"
    convert(hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"), path)
    model = etch.compile(path, dim={"batch_size": 1}, max={"sequence_length": 128})
    peer = ort.InferenceSession(path)
    errors = []
    for length in (1, 17, 128):
        ids = np.random.default_rng(length).integers(1000, 20000, (1, length))
        mask = (np.arange(length) <= length * 3 // 4).astype(np.int64)[None]
        feed = {"input_ids": ids, "attention_mask": mask, "token_type_ids": np.zeros_like(ids)}
        errors.append(error_of(model.run(feed)[0], peer.run(None, feed)[0]))
    return max(errors) <= TOLERANCE, f"within {max(errors):.1e}"


def greedy_tokens(step: Callable[[Array], Array]) -> list[int]:
    tokens = [464, 3139, 286, 4881, 318]  # The capital of France is
    for position in range(len(tokens) + 19):
        logits = step(np.array([[tokens[position]]]))
        tokens += [int(logits.argmax())] if position + 1 == len(tokens) else []
    return tokens[-20:]


def distilgpt2() -> Outcome:
    path = exported("distilgpt2")
    peer = ort.InferenceSession(path)
    cache = {each.name: np.zeros((1, 12, 0, 64), np.float32) for each in peer.get_inputs()[1:]}

    def peer_step(token: Array) -> Array:
        logits, *presents = peer.run(None, {"token": token, **cache})
        cache.update(zip(list(cache), presents, strict=True))
        return np.asarray(logits)

    states = {name: name.replace("past", "present") for name in cache}
    model = etch.compile(path, state=states, max={"length": 64})
    got = greedy_tokens(lambda token: model.run({"token": token})[0])
    return got == greedy_tokens(peer_step), f"tokens {got}"


def in_chains(path: str | Path, feed: dict[str, Array], megabytes: int, **options: Any) -> Outcome:
    """The default plan beside the one that goes a layer at a time, in turns."""
    models = [etch.compile(path, schedule=way, **options) for way in ("balanced", "fastest")]
    error = error_of(models[0].run(feed)[0], ort.InferenceSession(path).run(None, feed)[0])
    seconds = [np.inf, np.inf]
    for turn in range(14):
        start = time.process_time()
        models[turn % 2].run(feed)
        seconds[turn % 2] = min(seconds[turn % 2], time.process_time() - start)
    arenas = [model.inspect()["arena_bytes"] / 1e6 for model in models]
    return error <= TOLERANCE and arenas[0] <= megabytes, (
        f"within {error:.1e}; {arenas[0]:.1f} MB and {seconds[0]:.3f} s, "
        f"or without chains {arenas[1]:.1f} MB and {seconds[1]:.3f} s"
    )


def whisper_encoder() -> Outcome:
    mel = (np.random.default_rng(0).standard_normal((1, 80, 3000)) / 2).astype(np.float32)
    return in_chains(exported("whisper-encoder"), {"mel": mel}, 20)


def piper() -> Outcome:
    feed = {
        "input": np.random.default_rng(0).integers(14, 60, (1, 120)),
        "input_lengths": np.array([120]),
        "scales": np.array([0, 1, 0], np.float32),
    }
    return in_chains(
        hf_hub_download(*PIPER), feed, 60, dim={"batch_size": 1}, max=["phonemes=512", 2048]
    )


CHECKS: dict[str, Callable[[], Outcome]] = {
    "minilm-optimised": partial(minilm, optimised),
    "minilm-4-bit": partial(minilm, in_four_bits),
    "distilgpt2": distilgpt2,
    "whisper-encoder": whisper_encoder,
    "piper": piper,
    "kokoro": partial(kokoro, closely=False),
    "kokoro-without-phase": partial(kokoro, closely=True),
    "kokoro-quantised": kokoro_quantised,
}


def main() -> int:
    parser = argparse.ArgumentParser(prog="./dev published", description=__doc__)
    parser.add_argument("names", nargs="*", choices=list(CHECKS), help="by default, all")
    FOLDER.mkdir(parents=True, exist_ok=True)
    failures = 0
    for name in parser.parse_args().names or CHECKS:
        try:
            holds, found = CHECKS[name]()
        except etch.Error as error:
            holds, found = False, str(error)
        print(f"{'ok  ' if holds else 'FAIL'} {name}: {found}", flush=True)
        failures += not holds
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
