# shellcheck shell=bash
# Installs and builds what ./dev needs. Sourced from the root of the checkout.

environment=$PWD/build/env

jobs_count() { getconf _NPROCESSORS_ONLN; }

conda_client() {
  local clients
  clients=$(type -P micromamba mamba conda "${MAMBA_EXE:-}" "${CONDA_EXE:-}" || true)
  if [[ -z $clients ]]; then
    echo "./dev needs a conda-forge client: install micromamba (https://mamba.readthedocs.io)." >&2
    return 1
  fi
  echo "${clients%%$'\n'*}"
}

# install_environment FILE FOLDER: the conda environment that the file describes.
install_environment() {
  cmp -s "$1" "$2/installed.yml" && return
  local client
  client=$(conda_client) || exit 1
  rm -rf "$2"
  mkdir -p build
  CONDA_ALWAYS_YES=true MAMBA_ALWAYS_YES=true \
    "$client" env create --quiet --prefix "$PWD/$2" --file "$1" >&2
  cp "$1" "$2/installed.yml"
}

activate() {
  if ! cmp -s environment.yml "$environment/installed.yml"; then
    echo "Installing the compiler and libraries into build/env ..." >&2
    rm -rf build/peer build/tflite build/checkers build/wheel build/fuzz build/CMakeCache.txt
    install_environment environment.yml build/env
  fi
  [[ $PATH == "$environment/bin:"* ]] || export PATH=$environment/bin:$PATH
}

configure() {
  activate
  [[ -f build/CMakeCache.txt && -f build/build.ninja ]] ||
    cmake -S . -B build -G Ninja --log-level=WARNING \
      -DCMAKE_CXX_COMPILER="$environment/bin/g++" -DCMAKE_PREFIX_PATH="$environment" \
      -DPython3_EXECUTABLE="$environment/bin/python" -DCMAKE_EXPORT_COMPILE_COMMANDS=ON \
      -DETCH_BUILD_TESTS=ON -DETCH_BUILD_BENCHMARKS=ON >&2
}

build() {
  configure
  cmake --build build --parallel "$(jobs_count)" --target "$@" >&2
}

# build_fuzzer NAME: that fuzzer and what it needs, by Clang and with sanitisers, in build/fuzz.
build_fuzzer() {
  activate
  [[ -f build/fuzz/build.ninja ]] ||
    cmake -S . -B build/fuzz -G Ninja --log-level=WARNING -DETCH_FUZZ=ON \
      -DCMAKE_CXX_COMPILER="$environment/bin/clang++-22" -DCMAKE_PREFIX_PATH="$environment" >&2
  cmake --build build/fuzz --parallel "$(jobs_count)" --target "fuzz_$1" >&2
}

# install_python FOLDER PACKAGE...: a virtual environment with those in it.
install_python() {
  activate
  local folder=$1
  shift
  [[ -f $folder/installed && $(<"$folder/installed") == "$*" ]] && return
  [[ -x $folder/bin/python ]] || python -m venv "$folder"
  "$folder/bin/python" -m pip install --quiet "$@" >&2
  echo "$*" >"$folder/installed"
}

# ONNX Runtime brings its own protobuf, so it lives apart from the importer's. Beside it are the
# libraries whose exports the tests import.
install_peer() {
  install_python build/peer numpy onnx onnxruntime scikit-learn skl2onnx onnxmltools xgboost-cpu lightgbm \
    huggingface_hub onnx_ir sympy
}

# TensorFlow Lite Micro and LiteRT, the oracles for .tflite files.
install_tflite() { install_python build/tflite tflite-micro ai-edge-litert; }

# Other ecosystems' own tools, which judge the wheel and the packages.
install_checkers() { install_python build/checkers auditwheel idf-component-manager kconfiglib; }

install_wheel_builder() { install_python build/wheel scikit-build-core; }

# install_debian WHAT PACKAGE...: installs those that are missing, or says what has to do without.
install_debian() {
  local needed_by=$1 missing=() package elevate=()
  shift
  for package in "$@"; do
    [[ $(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null) == installed ]] ||
      missing+=("$package")
  done
  ((${#missing[@]} > 0)) || return 0
  ((EUID == 0)) || elevate=(sudo --non-interactive)
  if ! { "${elevate[@]}" apt-get update -qq &&
    "${elevate[@]}" env DEBIAN_FRONTEND=noninteractive \
      apt-get install -y -qq --no-install-recommends "${missing[@]}"; } >/dev/null 2>&1; then
    echo "$needed_by that need these Debian packages will be skipped: ${missing[*]}" >&2
  fi
}

install_cross_tools() {
  install_debian Tests gcc-arm-none-eabi libnewlib-arm-none-eabi libstdc++-arm-none-eabi-newlib \
    libstdc++-arm-none-eabi-dev qemu-system-arm qemu-user clang-19 lld-19 libomp-19-dev g++ g++-aarch64-linux-gnu \
    qemu-system-misc gcc-riscv64-unknown-elf picolibc-riscv64-unknown-elf arduino-builder tcc cppcheck
}

# A second emulator, which has an STM32's peripherals.
install_renode() { install_environment tools/renode/environment.yml build/renode; }

install_fftw() { install_debian Benchmarks libfftw3-single3; }

# The oldest compilers that etch supports, and those for Windows and WebAssembly.
install_other_compilers() {
  install_debian Tests gcc-xtensa-lx106 picolibc-xtensa-lx106-elf \
    clang-14 g++-mingw-w64-x86-64-posix wine wine64 nodejs wasi-libc \
    libc++-19-dev-wasm32 libc++abi-19-dev-wasm32 libclang-rt-19-dev-wasm32
  local client version
  client=$(conda_client) || exit 1
  for version in 7 9; do
    [[ -x build/gcc-$version/bin/x86_64-conda-linux-gnu-g++ ]] ||
      "$client" create --yes --quiet --prefix "$PWD/build/gcc-$version" --override-channels \
        --channel conda-forge "gxx_impl_linux-64=$version" >&2
  done
}
