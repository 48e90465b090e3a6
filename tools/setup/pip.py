"""Virtual environments, and wheels."""

from __future__ import annotations

import shutil
import sys
from pathlib import Path

from tools.setup import cache

# An isolated build of our wheel hides pip and the standard paths through PYTHONPATH.
_PLAIN = {"PYTHONPATH": ""}


def _pip(folder: Path) -> list[str | Path]:
    return [folder / "bin/python", "-m", "pip", "--disable-pip-version-check"]


def environment(name: str) -> Path:
    """Returns a virtual environment that has the packages of pins/`name`.pip.txt."""
    packages = cache.read_pins(f"{name}.pip.txt")

    def install(into: cache.Installation) -> None:
        into.run(sys.executable, "-m", "venv", into.path / "env", env=_PLAIN)
        into.run(*_pip(into.path / "env"), "install", "--no-deps", *packages, env=_PLAIN)

    return cache.ensure(name, (packages, sys.base_prefix), install) / "env"


def run_script(into: cache.Installation, name: str, script: str, *arguments: str | Path) -> None:
    """Runs a script of this folder in the environment `name`."""
    # Isolated, or this file would be what the script imports as pip.
    into.run(environment(name) / "bin/python", "-I", Path(__file__).with_name(script), *arguments)


def sources() -> Path:
    """Returns a folder with the archives of pins/sources.pip.txt, each under its package's name."""
    pins = cache.read_pins("sources.pip.txt")

    def install(into: cache.Installation) -> None:
        for pin, sha256 in map(str.split, pins):
            folder = into.path / pin.partition("==")[0]
            run_script(into, "pip", "fetch_sources.py", pin, sha256, folder)

    return cache.ensure("sources", pins, install)


def _download(into: cache.Installation, packages: list[str]) -> list[Path]:
    """Returns these packages' x86-64 wheels, whatever this machine is."""
    options = ["--no-deps", "--only-binary=:all:", "--python-version=3.10"]
    options += [f"--platform=manylinux_2_{minor}_x86_64" for minor in (17, 27, 28)]
    into.run(*_pip(environment("pip")), "download", *options, *packages, env=_PLAIN)
    return sorted(into.scratch.glob("*.whl"))


def wheels(name: str) -> list[Path]:
    """Returns the wheels of pins/`name`.pip.txt, downloaded once."""
    packages = cache.read_pins(f"{name}.pip.txt")

    def install(into: cache.Installation) -> None:
        for wheel in _download(into, packages):
            shutil.move(wheel, into.path)

    return sorted(cache.ensure(name, packages, install).glob("*.whl"))
