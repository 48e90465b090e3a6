#!/usr/bin/env bash
# Installs the tool, the headers and the libraries: tools/bazel run //tools:install -- PREFIX
set -euo pipefail
umask 022

tree=$(realpath "$1")
version=$(sed -n 's/.*kVersion\[\] = "\(.*\)".*/\1/p' "$2")
shift 2
if [[ $# -ne 1 || -z $1 || $1 == -* ]]; then
  echo "usage: tools/bazel run //tools:install -- PREFIX" >&2
  exit 2
fi
cd "${BUILD_WORKING_DIRECTORY:-.}"
mkdir -p "$1"
prefix=$(realpath "$1")

# `install` replaces a file instead of writing into it, so programs that are running carry on.
while IFS= read -r -d '' file; do
  case $file in
    lib/libshardwise.so.1) install -D "$tree/$file" "$prefix/lib/libshardwise.so.$version" ;;
    bin/* | lib/*.so) install -D "$tree/$file" "$prefix/$file" ;;
    *) install -D -m 644 "$tree/$file" "$prefix/$file" ;;
  esac
done < <(find -L "$tree" -type f -printf '%P\0')

ln -sf "libshardwise.so.$version" "$prefix/lib/libshardwise.so.1"
ln -sf libshardwise.so.1 "$prefix/lib/libshardwise.so"
sed -i "s/@VERSION@/$version/" "$prefix/lib/pkgconfig/shardwise.pc" "$prefix"/lib/cmake/shardwise/*
echo "Installed Shardwise $version in $prefix"
