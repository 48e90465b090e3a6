#!/usr/bin/env bash
# static_archive.sh OUT EXPORTS LINKER_INPUTS...
#
# Links the inputs into one object in which only the symbols that match EXPORTS are global, so the
# archive goes into a program that has its own Abseil, Protobuf or gRPC.
set -euo pipefail
out=$1
exports=$2
shift 2

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

# Dissolving the section groups keeps the final link from swapping our inline functions for the
# program's own copies.
ld -r -d --force-group-allocation -o "$work/all.o" "$@"

# GNU-unique symbols cannot be made local, so they get names that nobody else uses.
nm "$work/all.o" | awk '$2 == "u" { print $3, $3 ".shardwise" }' >"$work/unique"
objcopy --strip-debug --redefine-syms="$work/unique" --wildcard --keep-global-symbol="$exports" \
  "$work/all.o" "$work/shardwise.o"
ar rcsD "$out" "$work/shardwise.o"
