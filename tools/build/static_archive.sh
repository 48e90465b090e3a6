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
link=("$tools/cc" -fuse-ld=lld -r -nostdlib "-Wl,--force-group-allocation")
"${link[@]}" -o "$work/whole.o" "$@" -l:libstdc++.a -lgcc_eh -lgcc

# What the exports do not reach must go, since it refers to parts of gRPC that are left out.
roots=()
while read -r name _; do
  # shellcheck disable=SC2053 # It is a wildcard.
  if [[ $name == $exports ]]; then roots+=("-Wl,-u,$name"); fi
done < <("$tools/nm" --defined-only --extern-only --format=posix "$work/whole.o")
"${link[@]}" -o "$work/all.o" -Wl,--gc-sections "${roots[@]}" "$work/whole.o"

# GNU-unique symbols cannot be made local, so they get names that nobody else uses.
"$tools/nm" "$work/all.o" | awk '$2 == "u" { print $3, $3 ".shardwise" }' >"$work/unique"
"$tools/objcopy" --strip-debug --remove-section=.llvm_addrsig --redefine-syms="$work/unique" \
  --wildcard --keep-global-symbol="$exports" "$work/all.o" "$work/shardwise.o"
"$tools/ar" rcsD "$out" "$work/shardwise.o"
