#!/usr/bin/env bash
# The compiler as Bazel sees it: clang, with common_headers.h precompiled, which halves a build.
#
# Set-up copies this to bin/cc, beside a link to clang and a file of flags. The header
# is compiled once for each set of flags that changes its meaning.
set -euo pipefail
here=${BASH_SOURCE[0]%/*}
clang=("$(readlink "$here/clang")" "@$here/flags")

source=
flags=()
for word in "$@"; do
  case $word in
    *.cc) source=$word ;;
    -frandom-seed=*) ;;
    -[DOUfgm]* | -std=*) flags+=("$word") ;;
  esac
done
if [[ -z $source || $source == external/* ]]; then
  exec "${clang[@]}" "$@"
fi

if [[ $source == *_test.cc ]]; then
  flags+=(-DSHARDWISE_PRECOMPILE_GTEST)
fi
read -r name _ < <(sha256sum <<<"${flags[*]}")
header=$here/precompiled/$name.pch
if [[ ! -e $header ]]; then
  (
    flock 9
    [[ -e $header ]] || "${clang[@]}" "${flags[@]}" -w -o "$header" \
      -fpch-instantiate-templates -Xclang -fno-pch-timestamp -x c++-header "$here/../include/common_headers.h"
  ) 9>"$header.lock"
fi
exec "${clang[@]}" -include-pch "$header" "$@"
