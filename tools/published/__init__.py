"""Published models, run beside ONNX Runtime."""
