"""Environments of conda-forge packages."""

from __future__ import annotations

import json
import platform
import shutil
from pathlib import Path

from tools.setup import cache, pip


def subdir_of(machine: str) -> str:
    """Returns conda's name for Linux on a processor."""
    if machine not in ("x86_64", "aarch64"):
        raise cache.SetupError(f"Shardwise is built on and for x86_64 and aarch64, not {machine}")
    return "linux-64" if machine == "x86_64" else "linux-aarch64"


def _create(into: cache.Installation, packages: list[str], subdir: str) -> None:
    prefix = into.path / "env"
    # The user's own client knows the user's mirrors.
    if client := next(filter(None, map(shutil.which, ("micromamba", "mamba", "conda"))), None):
        channel = ["--override-channels", "--channel", "conda-forge"]
        options = ["--yes", "--quiet", "--prefix", str(prefix), *channel]
        into.run(client, "create", *options, *packages, env={"CONDA_SUBDIR": subdir})
    else:
        pip.run_script(into, "rattler", "create_environment.py", prefix, subdir, *packages)


def _keep_licenses(folder: Path) -> None:
    """Copies each package's licences to licenses/NAME, since the client may clear its cache."""
    for file in folder.glob("env/conda-meta/*.json"):
        record = json.loads(file.read_text())
        texts = Path(record.get("extracted_package_dir") or folder, "info/licenses")
        if texts.is_dir():
            shutil.copytree(texts, folder / "licenses" / record["name"])


def environment(name: str, machine: str = platform.machine(), **blanks: str) -> Path:
    """Returns the prefix that has the packages of pins/`name`.conda.txt, for a processor."""
    packages = [pin.format(**blanks) for pin in cache.read_pins(f"{name}.conda.txt")]

    def install(into: cache.Installation) -> None:
        _create(into, packages, subdir_of(machine))
        _keep_licenses(into.path)

    inputs = packages if machine == platform.machine() else (packages, machine)
    return cache.ensure(name, inputs, install) / "env"
