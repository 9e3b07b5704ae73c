#!/usr/bin/env bash
# Rewrites the sources, or the named files, in the project's format.
set -euo pipefail
# shellcheck source=tools/sources.sh
source tools/sources.sh

sources '*.hpp' '*.cpp' '*.h' '*.c' | xargs -0 -r clang-format -i
sources '*.py' | xargs -0 -r ruff check --quiet --select I --fix
sources '*.py' | xargs -0 -r ruff format --quiet
if (($# == 0)); then
  python tools/single_include.py
  cmake --build build --target etch_command
  python tools/operator_table.py
fi
