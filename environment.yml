name: etch
channels:
  - conda-forge
dependencies:
  - cxx-compiler
  - cmake
  - ninja
  - libonnx=1.22
  - libprotobuf
  - xtensor=0.27
  - xsimd=13.2
  - catch2=3
  - benchmark
  - cli11
  - fmt
  - nlohmann_json
  - miniz
  - flatbuffers
  - eigen
  - onnx=1.22
  - clang-tools=22
  - clang-22  # the built-in headers that clang-tidy needs
  - ruff
  - mypy
  - shellcheck
  - pytest
  - pytest-xdist
  - pip
