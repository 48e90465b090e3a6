"""Chooses where the C and C++ dependencies come from."""

from __future__ import annotations

import os
import shutil
import zipfile
from pathlib import Path

from tools.setup import cache, conda, debian, pip

_DLPACK = "1.3"
_DLPACK_SHA256 = "62052bef24bd69bb7b52e95428f9e99bd7951783850c36c5f2a41e71fd63c2fc"


def prefix() -> Path:
    """Returns $SHARDWISE_PREFIX, else Debian's libraries on Debian 12, else conda-forge's."""
    if chosen := os.environ.get("SHARDWISE_PREFIX"):
        if chosen == "conda-forge":
            return conda.environment("libraries")
        if not Path(chosen, "include").is_dir():
            raise cache.SetupError(f"SHARDWISE_PREFIX is {chosen}, which has no include folder")
        return Path(chosen).resolve()
    return debian.prefix() if debian.is_host() else conda.environment("libraries")


def is_static(folder: Path) -> bool:
    """Says whether a prefix is one that set-up made of static archives."""
    return (folder / "lib/libabsl.a").exists()


def _install_dlpack(into: cache.Installation) -> None:
    header = into.path / "include/dlpack/dlpack.h"
    if conda.client():
        header.parent.mkdir(parents=True)
        shutil.copy(conda.create(into, [f"dlpack={_DLPACK}"]) / "include/dlpack/dlpack.h", header)
        shutil.rmtree(into.path / "env")
    else:
        url = f"https://raw.githubusercontent.com/dmlc/dlpack/v{_DLPACK}/include/dlpack/dlpack.h"
        cache.download(url, _DLPACK_SHA256, header)


def _extract_headers(into: cache.Installation, wheel: Path) -> None:
    with zipfile.ZipFile(wheel) as archive:
        for name in archive.namelist():
            header = name.partition("/include/")[2]
            if header.endswith(".h"):
                (into.path / "include" / header).parent.mkdir(parents=True, exist_ok=True)
                (into.path / "include" / header).write_bytes(archive.read(name))


def headers() -> Path:
    """Returns a prefix with the interfaces that need no library: DLPack, NumPy, MPI and PJRT."""
    packages = cache.read_pins("headers.pip.txt")

    def install(into: cache.Installation) -> None:
        _install_dlpack(into)
        for wheel in pip.download(into, packages):
            _extract_headers(into, wheel)

    return cache.ensure("headers", (_DLPACK, packages), install)
