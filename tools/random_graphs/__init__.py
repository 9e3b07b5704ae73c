"""Compares etch with ONNX Runtime on seeded random graphs."""
