"""The one compiler: conda-forge's clang, with the C library of glibc 2.28 for either processor."""

from __future__ import annotations

import os
import platform
from pathlib import Path

from tools.setup import conda

GLIBC = "2.28"


def machine() -> str:
    """Returns the processor to build for: $SHARDWISE_MACHINE, or this one."""
    return os.environ.get("SHARDWISE_MACHINE") or platform.machine()


def program(name: str) -> Path:
    """Returns one of LLVM's programs, such as "llvm-ar"."""
    return conda.environment("compiler") / "bin" / name


def clang() -> Path:
    """Returns the compiler, for C, C++ and linking."""
    return program("clang-21")


def sysroot() -> Path:
    """Returns a root folder with the headers and libraries of glibc 2.28."""
    prefix = conda.environment("sysroot", platform=conda.subdir_of(machine()))
    return prefix / f"{machine()}-conda-linux-gnu/sysroot"


def flags() -> list[str]:
    """Returns the flags that keep this system's headers and libraries out of the build."""
    (runtime,) = sysroot().parents[1].glob("lib/gcc/*/*.*")
    return [
        "--no-default-config",
        f"--target={machine()}-conda-linux-gnu",
        f"--sysroot={sysroot()}",
        f"--gcc-install-dir={runtime}",
    ]
