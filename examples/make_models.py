"""Writes the small models of camera/, sound/, custom/ and quantised/, with weights that are set."""

from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import numpy_helper


def save(file: str, text: str, **weights: Any) -> None:
    header = '<ir_version: 9, opset_import: ["": 18, "acme": 1]>'
    model = onnx.parser.parse_model(header + text)
    for name, value in weights.items():
        array = np.asarray(value)
        array = array.astype(np.float32) if array.dtype.kind == "f" else array
        model.graph.initializer.append(numpy_helper.from_array(array, name))
    onnx.checker.check_model(model)
    onnx.save(model, Path(__file__).parent / file)


def main() -> None:
    redness = np.ones((2, 3, 3, 3)) * np.reshape([[1, -0.5, -0.5], [-0.5, 1, -0.5]], (2, 3, 1, 1))
    save(
        "camera/red_spot.onnx",
        """red_spot (uint8[1,96,96,3] image) => (int64[1,1] cell) {
            pixels = Cast<to=1>(image)  planes = Transpose<perm=[0,3,1,2]>(pixels)
            colours = Conv<pads=[1,1,1,1]>(planes, redness)  strong = Relu(colours)
            smooth = Conv<pads=[1,1,1,1], strides=[2,2], group=2>(strong, blur)
            coarse = MaxPool<kernel_shape=[4,4], strides=[4,4]>(smooth)
            heat = Conv(coarse, red_only)
            cells = AveragePool<kernel_shape=[4,4], strides=[4,4]>(heat)
            flat = Flatten(cells)  cell = ArgMax<axis=1>(flat) }""",
        redness=redness / 2295,
        blur=np.full((2, 1, 3, 3), 1 / 9),
        red_only=np.reshape([1.0, -1.0], (1, 2, 1, 1)),
    )
    # At 8 kHz, bin 8 of 64 is 1 kHz. It has to hold most of the power for four frames.
    contrast = np.where(abs(np.arange(33) - 8) <= 1, 1.0, -4.0)
    save(
        "sound/beep.onnx",
        """beep (int16[1,8000,1] pcm) => (float[1,1,249] beeping) {
            samples = Cast<to=1>(pcm)  spectrum = STFT(samples, hop, window)
            power = ReduceSumSquare<keepdims=0>(spectrum, last)
            bands = Transpose<perm=[0,2,1]>(power)
            evidence = Conv<pads=[3,0]>(bands, contrast, threshold)
            beeping = Sigmoid(evidence) }""",
        hop=32,
        window=np.hanning(64) / 32768,
        last=[-1],
        contrast=np.repeat(contrast.reshape(1, 33, 1), 4, axis=2),
        threshold=[-5.0],
    )
    save(
        "custom/despike.onnx",
        """despike (float[1,8] readings) => (float[1,8] smooth) <float[1,8] median> {
            median = acme.Median<reach=1>(readings)  smooth = Mul(median, gain) }""",
        gain=2.0,
    )
    # A row of 32 photodiodes finds the middle of a broad spot, whatever the ambient light.
    distance = np.subtract.outer(np.arange(32), np.arange(32))
    save(
        "quantised/spot.onnx",
        """spot (float[1,32] light) => (float[1,32] place) {
            contrast = Gemm(light, less_mean)  bright = Relu(contrast)
            place = Gemm(bright, blur) }""",
        less_mean=np.eye(32) - 1 / 32,
        blur=np.exp(-(distance**2) * 2.0),
    )


if __name__ == "__main__":
    main()
