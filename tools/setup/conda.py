"""Environments of conda-forge packages."""

from __future__ import annotations

import shutil
from pathlib import Path

from tools.setup import cache


def client() -> str | None:
    """Returns the path of micromamba, mamba or conda, if there is one."""
    return next(filter(None, map(shutil.which, ("micromamba", "mamba", "conda"))), None)


def create(into: cache.Installation, packages: list[str]) -> Path:
    """Creates an environment inside `into`, and returns its prefix."""
    program = client()
    if program is None:
        raise cache.SetupError(f"{packages[0]} comes from conda-forge: install micromamba first")
    prefix = into.path / "env"
    channel = ["--override-channels", "--channel", "conda-forge"]
    into.run(program, "create", "--yes", "--quiet", "--prefix", prefix, *channel, *packages)
    return prefix


def environment(name: str) -> Path:
    """Returns the prefix that has the packages of pins/`name`.conda.txt."""
    packages = cache.read_pins(f"{name}.conda.txt")

    def install(into: cache.Installation) -> None:
        create(into, packages)

    return cache.ensure(name, packages, install) / "env"
