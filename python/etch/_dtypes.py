"""Element types by the command's names for them, and arrays as files that the command reads."""

import importlib
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ._command import Error

# NumPy lacks these. The package ml_dtypes has them, each stored as etch stores it.
ML_DTYPES = {
    "bfloat16": "bfloat16",
    "float8e4m3fn": "float8_e4m3fn",
    "float8e4m3fnuz": "float8_e4m3fnuz",
    "float8e5m2": "float8_e5m2",
    "float8e5m2fnuz": "float8_e5m2fnuz",
    "float8e8m0": "float8_e8m0fnu",
    "float4e2m1": "float4_e2m1fn",
    "int4": "int4",
    "uint4": "uint4",
    "int2": "int2",
    "uint2": "uint2",
}


def _package_for(purpose: str, package: str) -> ModuleType:
    try:
        return importlib.import_module(package)
    except ModuleNotFoundError as missing:
        raise Error(f"{purpose} needs {package}: pip install {package}") from missing


def dtype_called(name: str) -> np.dtype[Any]:
    if name not in ML_DTYPES:
        return np.dtype("float32" if name == "float" else name)
    purpose = f"an input or output of type {name}"
    element = getattr(_package_for(purpose, "ml_dtypes"), ML_DTYPES[name], None)
    if element is None:
        raise Error(f"{purpose} needs a newer ml_dtypes: pip install --upgrade ml_dtypes")
    found: np.dtype[Any] = np.dtype(element)
    return found


def saved(array: NDArray[Any], folder: Path) -> Path:
    """A new file in `folder`. A .npy file cannot name the types that NumPy lacks."""
    stem = folder / f"array_{len(list(folder.iterdir()))}"
    if array.dtype.name not in ML_DTYPES.values():
        np.save(file := stem.with_suffix(".npy"), array)
        return file
    onnx = _package_for(f"passing an array of {array.dtype} to the command", "onnx")
    onnx.save_tensor(onnx.numpy_helper.from_array(array), file := stem.with_suffix(".pb"))
    return file
