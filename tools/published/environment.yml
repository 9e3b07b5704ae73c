name: etch-exporter
channels:
  - conda-forge
dependencies:
  - pytorch-cpu
  - transformers=4.46
  - onnx
