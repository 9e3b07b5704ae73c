#!/usr/bin/env bash
# usage: demo.sh ETCH FOLDER
# Compiles the digit classifier into FOLDER, builds it and runs it.
set -euo pipefail
example=$(dirname "${BASH_SOURCE[0]}")
etch=$1
folder=$2

"$etch" compile "$example/digits.onnx" -o "$folder"
g++ -std=c++17 -O2 -march=native -Wall -Wextra -Werror -I "$folder" \
  "$example/main.cpp" "$folder/digits.cpp" -o "$folder/classify"

echo "The squeeze-excitation block multiplies 1x32x4x4 by 1x32x1x1. From $folder/digits.cpp:"
echo
# Blank lines part the layers, and only this one has the operator *.
awk -v RS= '/etch::assign.* \* / { print; found = 1 } END { exit !found }' "$folder/digits.cpp"
echo
"$folder/classify" <"$example/held_out.txt"
