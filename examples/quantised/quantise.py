"""Makes digits_int8.onnx, samples.h and ../board/digit.npz. Run it with `./dev peer`."""

import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import onnx
from numpy.typing import NDArray
from onnxruntime import InferenceSession
from onnxruntime.quantization import QuantType, quantize_static

HERE = Path(__file__).parent
DIGITS = HERE.parent / "digits"
CALIBRATION_SAMPLES = 180
Feed = dict[str, NDArray[np.float32]]


class Calibration:
    def __init__(self, pixels: NDArray[np.int64]) -> None:
        images = (pixels / 16).astype(np.float32).reshape(-1, 1, 1, 8, 8)
        self.feeds: Iterator[Feed] = ({"image": image} for image in images)

    def get_next(self) -> Feed | None:
        return next(self.feeds, None)


def take_and_give_int8(graph: onnx.GraphProto) -> None:
    """Drops the first QuantizeLinear and the last DequantizeLinear, as firmware usually wants."""
    (first,) = (node for node in graph.node if graph.input[0].name in node.input)
    (last,) = (node for node in graph.node if graph.output[0].name in node.output)
    renamed = {first.output[0]: first.input[0], last.input[0]: last.output[0]}
    graph.node.remove(first)
    graph.node.remove(last)
    for node in graph.node:
        node.input[:] = [renamed.get(name, name) for name in node.input]
        node.output[:] = [renamed.get(name, name) for name in node.output]
    del graph.value_info[:]
    for port in (graph.input[0], graph.output[0]):
        port.type.tensor_type.elem_type = onnx.TensorProto.INT8


def samples_header(rows: NDArray[np.int64]) -> str:
    """The first sample of each digit."""
    text = "/* Written by quantise.py: one image of each digit, with pixels from 0 to 16. */\n"
    text += (
        "#pragma once\n\n/* clang-format off */\nstatic const unsigned char samples[10][64] = {\n"
    )
    for digit in range(10):
        pixels = rows[rows[:, 0] == digit][0, 1:].reshape(4, 16)
        lines = [", ".join(f"{pixel:2}" for pixel in line) for line in pixels]
        text += "  {" + ",\n   ".join(lines) + "},\n"
    return text + "};\n"


def save_test_case(pixels: NDArray[np.int64]) -> None:
    """One image, with ONNX Runtime's answer, for `etch verify`. The model's scale is 1/255."""
    image = (np.rint(pixels / 16 * 255) - 128).astype(np.int8).reshape(1, 1, 8, 8)
    [answer] = InferenceSession(HERE / "digits_int8.onnx").run(None, {"image": image})
    np.savez(HERE.parent / "board/digit.npz", image=image, probabilities=answer)


def main() -> None:
    rows = np.loadtxt(DIGITS / "held_out.txt", dtype=np.int64)
    with tempfile.TemporaryDirectory() as folder:
        quantize_static(
            DIGITS / "digits.onnx",
            Path(folder, "model.onnx"),
            Calibration(rows[:CALIBRATION_SAMPLES, 1:]),
            per_channel=True,
            activation_type=QuantType.QInt8,
            weight_type=QuantType.QInt8,
        )
        model = onnx.load(Path(folder, "model.onnx"))
    take_and_give_int8(model.graph)
    onnx.checker.check_model(model, full_check=True)
    onnx.save(model, HERE / "digits_int8.onnx")
    (HERE / "samples.h").write_text(samples_header(rows[CALIBRATION_SAMPLES:]))
    save_test_case(rows[CALIBRATION_SAMPLES, 1:])


if __name__ == "__main__":
    main()
