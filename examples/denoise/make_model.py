"""Writes a denoiser for clips of one second, in float and in int8. It needs etch-onnx[quantise]."""

from pathlib import Path
from typing import Literal

import etch
import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import numpy_helper

HERE = Path(__file__).parent
RATE, FRAME, HOP = 8000, 128, 64
BINS, FRAMES = FRAME // 2 + 1, RATE // HOP + 1

# The nodes are those of torch.stft, a network that gives each bin a gain, and an inverse by fold.
TEXT = f"""<ir_version: 9, opset_import: ["": 18]>
denoise (int16[1,{RATE}] noisy) => (int16[1,{RATE}] clean) {{
    samples = Cast<to=1>(noisy)  centred = Pad<mode="reflect">(samples, half_frames)
    signal = Unsqueeze(centred, last)  spectrum = STFT(signal, hop, window)
    power = ReduceSumSquare<keepdims=0>(spectrum, last)  positive = Add(power, floor)
    level = Log(positive)  bins = Transpose<perm=[0,2,1]>(level)
    [smooth] recent = Conv<pads=[2,0], group={BINS}>(bins, fading)
    [gate] evidence = Conv(recent, neighbours, threshold)  gain = Sigmoid(evidence)
    by_frame = Transpose<perm=[0,2,1]>(gain)  gains = Unsqueeze(by_frame, last)
    kept = Mul(spectrum, gains)  frames = DFT<axis=2, inverse=1, onesided=1>(kept, frame)
    real = Squeeze(frames, last)  shaped = Mul(real, window)
    columns = Transpose<perm=[0,2,1]>(shaped)
    sum = Col2Im<strides=[1,{HOP}]>(columns, image, block)  flat = Flatten(sum)
    cropped = Slice(flat, start, end, last)  even = Div(cropped, envelope)
    limited = Clip(even, lowest, highest)  clean = Cast<to=5>(limited) }}"""


def float_model() -> onnx.ModelProto:
    """Its weights are set, not trained: a bin passes if it has lately stood above a fixed level."""
    window = np.hanning(FRAME + 1)[:-1]
    distance = np.abs(np.subtract.outer(np.arange(BINS), np.arange(BINS)))
    neighbours = np.maximum(2 - distance, 0) ** 2.0
    weights = {
        "half_frames": [0, HOP, 0, HOP],
        "last": [-1],
        "hop": HOP,
        "frame": FRAME,
        "window": window,
        "floor": 1e4,
        "fading": np.tile([0.2, 0.3, 0.5], (BINS, 1, 1)),
        "neighbours": 3 * (neighbours / neighbours.sum(1, keepdims=True))[..., None],
        "threshold": np.full(BINS, -3 * 19.0),
        "image": [1, RATE + FRAME],
        "block": [1, FRAME],
        "start": [HOP],
        "end": [HOP + RATE],
        "envelope": np.tile(window[:HOP] ** 2 + window[HOP:] ** 2, FRAMES - 1),
        "lowest": -32768.0,
        "highest": 32767.0,
    }
    model = onnx.parser.parse_model(TEXT)
    for name, value in weights.items():
        array = np.asarray(value)
        stored = array.astype(np.float32 if array.dtype.kind == "f" else np.int64)
        model.graph.initializer.append(numpy_helper.from_array(stored, name))
    return model


def noisy_tone(seed: int) -> NDArray[np.int16]:
    random = np.random.default_rng(seed)
    tone = np.sin(2 * np.pi * random.uniform(200, 3500) * np.arange(RATE) / RATE)
    clip = random.uniform(2000, 16000) * tone + random.uniform(-2000, 2000, RATE)
    return np.asarray(clip[None], np.int16)


if __name__ == "__main__":
    onnx.save(float_model(), HERE / "float.onnx")
    clips = ({"noisy": noisy_tone(seed)} for seed in range(20))
    layers: dict[str, Literal["int8", "float"]] = {"*": "float"}
    for name in ("bins", "smooth", "gate", "gain", "by_frame"):
        layers[name] = "int8"
    print(etch.quantise(HERE / "float.onnx", HERE / "int8.onnx", clips, layers=layers))
