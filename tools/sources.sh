# shellcheck shell=bash
# Lists the project's files that match the given patterns, from among `selected` if that has any.

selected=("$@")

sources() {
  local file
  git ls-files --cached --others --exclude-standard -- "$@" ':!single_include' | while read -r file; do
    if [[ -f $file ]] && { ((${#selected[@]} == 0)) || [[ " ${selected[*]} " == *" $file "* ]]; }; then
      printf '%s\0' "$file"
    fi
  done
}
