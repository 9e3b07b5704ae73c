"""Runs each model in a folder with ONNX Runtime, which has an environment of its own."""

import sys
from pathlib import Path

import numpy as np
import onnxruntime

options = onnxruntime.SessionOptions()
options.intra_op_num_threads = 1
options.log_severity_level = 3
for model in sorted(Path(sys.argv[1]).glob("*.onnx")):
    print(model.stem, flush=True)
    outputs = onnxruntime.InferenceSession(model, options).run(
        None, dict(np.load(model.with_suffix(".inputs.npz")))
    )
    np.savez(model.with_suffix(".outputs.npz"), *outputs)
