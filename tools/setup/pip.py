"""Virtual environments, and wheels."""

from __future__ import annotations

import shutil
import sys
from pathlib import Path

from tools.setup import cache

# An isolated build of our wheel hides pip and the standard paths through PYTHONPATH.
_PLAIN = {"PYTHONPATH": ""}


def _create(into: cache.Installation, folder: Path) -> list[str | Path]:
    into.run(sys.executable, "-m", "venv", folder, env=_PLAIN)
    return [folder / "bin/python", "-m", "pip", "--disable-pip-version-check"]


def environment(name: str) -> Path:
    """Returns a virtual environment that has the packages of pins/`name`.pip.txt."""
    packages = cache.read_pins(f"{name}.pip.txt")

    def install(into: cache.Installation) -> None:
        into.run(*_create(into, into.path / "env"), "install", "--no-deps", *packages, env=_PLAIN)

    return cache.ensure(name, (packages, sys.base_prefix), install) / "env"


def download(into: cache.Installation, packages: list[str]) -> list[Path]:
    """Returns these packages' x86-64 wheels, whatever this machine is."""
    options = ["--no-deps", "--only-binary=:all:", "--python-version=3.10"]
    options += [f"--platform=manylinux_2_{minor}_x86_64" for minor in (17, 27, 28)]
    into.run(*_create(into, into.scratch / "pip"), "download", *options, *packages, env=_PLAIN)
    return sorted(into.scratch.glob("*.whl"))


def wheels(name: str) -> list[Path]:
    """Returns the wheels of pins/`name`.pip.txt, downloaded once."""
    packages = cache.read_pins(f"{name}.pip.txt")

    def install(into: cache.Installation) -> None:
        for wheel in download(into, packages):
            shutil.move(wheel, into.path)

    return sorted(cache.ensure(name, packages, install).glob("*.whl"))
