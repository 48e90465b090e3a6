"""The shared library and the files that ship beside it."""

from __future__ import annotations

from pathlib import Path

_PACKAGE = Path(__file__).parent.parent


def library_path() -> str:
    """Returns the path of the loaded libshardwise.so."""
    return str(_PACKAGE / "lib" / "libshardwise.so")


def include_path() -> str:
    """Returns the folder to give a C compiler for `#include <shardwise/shardwise.h>`."""
    return str(_PACKAGE / "include")


def tool_path() -> str:
    """Returns the path of the `shardwise` program."""
    return str(_PACKAGE / "bin" / "shardwise")
