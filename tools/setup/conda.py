"""Environments of conda-forge packages."""

from __future__ import annotations

import json
import shutil
from pathlib import Path

from tools.setup import cache, pip


def create(into: cache.Installation, packages: list[str]) -> Path:
    """Creates an environment inside `into`, and returns its prefix."""
    prefix = into.path / "env"
    # The user's own client knows the user's mirrors.
    if client := next(filter(None, map(shutil.which, ("micromamba", "mamba", "conda"))), None):
        channel = ["--override-channels", "--channel", "conda-forge"]
        into.run(client, "create", "--yes", "--quiet", "--prefix", prefix, *channel, *packages)
    else:
        pip.run_script(into, "rattler", "create_environment.py", prefix, *packages)
    return prefix


def environment(name: str, **blanks: str) -> Path:
    """Returns the prefix that has the packages of pins/`name`.conda.txt."""
    packages = [pin.format(**blanks) for pin in cache.read_pins(f"{name}.conda.txt")]

    def install(into: cache.Installation) -> None:
        create(into, packages)

    return cache.ensure(name, packages, install) / "env"


def licenses(prefix: Path, package: str) -> Path:
    """Returns the folder of a package's licences, which is in the client's cache."""
    (record,) = prefix.glob(f"conda-meta/{package}-[0-9]*.json")
    return Path(json.loads(record.read_text())["extracted_package_dir"], "info/licenses")
