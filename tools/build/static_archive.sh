#!/usr/bin/env bash
# static_archive.sh TOOLS OUT EXPORTS LINKER_INPUTS...
#
# Links the inputs and the C++ runtime into one object in which only the symbols that match EXPORTS
# are global, so the archive goes into a program that has its own Abseil, Protobuf, gRPC or runtime.
set -euo pipefail
tools=$1
out=$2
exports=$3
shift 3

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

# Dissolving the section groups keeps the final link from swapping our inline functions for the
# program's own copies.
"$tools/cc" -fuse-ld=lld -r -nostdlib -o "$work/all.o" -Wl,--force-group-allocation \
  -Wl,--gc-sections "-Wl,--undefined-glob=$exports" "$@" -l:libstdc++.a -lgcc_eh -lgcc

# GNU-unique symbols cannot be made local, so they get names that nobody else uses.
"$tools/nm" "$work/all.o" | awk '$2 == "u" { print $3, $3 ".shardwise" }' >"$work/unique"
"$tools/objcopy" --strip-debug --remove-section=.llvm_addrsig --redefine-syms="$work/unique" \
  --wildcard --keep-global-symbol="$exports" "$work/all.o" "$work/shardwise.o"
"$tools/ar" rcsD "$out" "$work/shardwise.o"
