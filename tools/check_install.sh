#!/usr/bin/env bash
# Installs the last commit as a user would, from its git URL and from the wheel that pip makes of
# that, each into a fresh virtual environment, and runs the script that opens Getting started.
set -euo pipefail

root=$PWD
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cp examples/digits/{digits.onnx,held_out.txt,accuracy.py} "$scratch"
cd "$scratch"

check() {
  python -m venv "$1"
  "$1/bin/pip" install --quiet --cache-dir cache "etch-onnx[quantise] @ $2"
  env PATH=/usr/bin:/bin "$1/bin/python" accuracy.py
}

# pip keeps the wheel that it builds from a URL with a commit in it.
check from_git "git+file://localhost$root@$(git -C "$root" rev-parse HEAD)"
check from_wheel "file://$(find "$scratch/cache" -name 'etch_onnx-*.whl')"
