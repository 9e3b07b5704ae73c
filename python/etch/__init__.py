"""Compiles ONNX and TensorFlow Lite models for firmware, and runs them here or on another core."""

from typing import TYPE_CHECKING, Any

from ._command import Error
from ._model import Inspection, Model, compile
from ._ports import Port

if TYPE_CHECKING:
    from ._quantise import quantise as quantise

__all__ = ["Error", "Inspection", "Model", "Port", "compile"]


def __getattr__(name: str) -> Any:
    """Loads the quantiser on first use, since what it needs is optional and slow to import."""
    if name != "quantise":
        raise AttributeError(f"module 'etch' has no attribute {name!r}")
    try:
        from ._quantise import quantise
    except ModuleNotFoundError as missing:
        package = str(missing.name).partition(".")[0]
        raise ModuleNotFoundError(
            f"etch.quantise needs {package}: pip install onnx onnxruntime", name=missing.name
        ) from missing
    return quantise
