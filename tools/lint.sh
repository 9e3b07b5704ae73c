#!/usr/bin/env bash
# Checks the format and lint of the sources, or of the named files.
set -euo pipefail
# shellcheck source=tools/sources.sh
source tools/sources.sh

sources '*.hpp' '*.cpp' '*.h' '*.c' | xargs -0 -r clang-format --dry-run -Werror
sources '*.py' | xargs -0 -r ruff format --quiet --check
sources '*.py' | xargs -0 -r ruff check --quiet
sources '*.py' ':!tests' | xargs -0 -r mypy
sources dev .ci/run '*.sh' | xargs -0 -r shellcheck --external-sources

# Headers are checked through the files that include them.
cmake --build build --target build.ninja >/dev/null
sources '*.cpp' | while read -r -d '' file; do
  if grep -qF "\"file\": \"$PWD/$file\"" build/compile_commands.json; then printf '%s\0' "$file"; fi
done | xargs -0 -r -n 1 -P "$(nproc)" \
  clang-tidy -p build --quiet --extra-arg=-Wno-unknown-warning-option \
  --extra-arg=-Wno-ignored-gch --extra-arg="-idirafter$PWD/build/env/include"
(($# > 0)) || PYTHONPATH=tools python tests/backends/tidy.py
echo "lint: clean"
