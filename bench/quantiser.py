"""Compares etch.quantise with ONNX Runtime's quantize_static. Run it with ./dev peer.

Beside each MODEL.onnx is MODEL.npz, with a stack of samples for each input. Both quantisers get the
first half, and the ratios are measured on the second.
"""

import argparse
import logging
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import etch
import numpy as np
import onnx
import onnxruntime
from numpy.typing import NDArray
from onnxruntime.quantization import QuantType, quant_pre_process, quantize_static

Feed = dict[str, NDArray[Any]]


class Reader:
    def __init__(self, samples: Sequence[Feed]) -> None:
        self.samples = iter(samples)

    def get_next(self) -> Feed | None:
        return next(self.samples, None)


def outputs_of(model: Path, samples: Sequence[Feed]) -> list[NDArray[Any]]:
    """Unoptimised, since ONNX Runtime's own integer kernels can saturate."""
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(model, options)
    results = [session.run(None, each) for each in samples]
    return [np.array(output, float) for output in zip(*results, strict=True)]


def ratio(wanted: Sequence[NDArray[Any]], got: Sequence[NDArray[Any]]) -> float:
    """In decibels: the mean over the outputs."""
    pairs = zip(wanted, got, strict=True)
    return float(np.mean([10 * np.log10((a**2).sum() / ((a - b) ** 2).sum()) for a, b in pairs]))


def by_onnx_runtime(model: Path, output: Path, samples: Sequence[Feed], bits: int) -> None:
    source = onnx.load(model)
    opset = max(each.version for each in source.opset_import if each.domain in ("", "ai.onnx"))
    if opset < (least := 13 if bits == 8 else 21):
        source = onnx.version_converter.convert_version(source, least)
        source.ir_version = 10
    onnx.save(source, output)
    quant_pre_process(output, output, skip_symbolic_shape=True)
    weights = QuantType.QInt8 if bits == 8 else QuantType.QInt4
    quantize_static(output, output, Reader(samples), per_channel=True, weight_type=weights)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="+", type=Path)
    parser.add_argument("--bits", type=int, choices=(4, 8), default=8, help="of the weights")
    arguments = parser.parse_args()
    logging.disable(logging.WARNING)
    onnxruntime.set_default_logger_severity(3)
    print(f"{'model':24} {'etch, dB':>9} {'theirs':>7} {'gain':>6}  cycles in int8")
    for model in arguments.models:
        stacks = dict(np.load(model.with_suffix(".npz")))
        samples = [dict(zip(stacks, e, strict=True)) for e in zip(*stacks.values(), strict=True)]
        seen, unseen = samples[: len(samples) // 2], samples[len(samples) // 2 :]
        wanted = outputs_of(model, unseen)
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "quantised.onnx")
            report = etch.quantise(
                model, path, seen, weights="int8" if arguments.bits == 8 else "int4"
            )
            ours = ratio(wanted, outputs_of(path, unseen))
            by_onnx_runtime(model, path, seen, arguments.bits)
            theirs = ratio(wanted, outputs_of(path, unseen))
        cycles = [(layer.cycles, layer.runs == "int8") for layer in report.layers]
        share = sum(n for n, is_int8 in cycles if is_int8) / max(sum(n for n, _ in cycles), 1)
        print(f"{model.stem:24} {ours:9.1f} {theirs:7.1f} {ours - theirs:6.1f}  {share:.0%}")


if __name__ == "__main__":
    main()
