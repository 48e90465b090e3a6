"""Runs Python with the pinned packages and this checkout's `shardwise`."""

from __future__ import annotations

import os
from pathlib import Path
from typing import NoReturn

from tools.setup import bazel, cache, conda, pip

_SOURCES = cache.CHECKOUT / "bindings/python/shardwise"
_BUILT = ("_native.abi3.so", "bin", "include", "lib")


def _link(link: Path, target: Path) -> None:
    """Points `link` at `target` in one step, since other runs may be importing through it."""
    if not link.is_symlink() or link.readlink() != target:
        temporary = link.with_name(f".{link.name}.{os.getpid()}")
        temporary.symlink_to(target)
        temporary.replace(link)


def _live_package(build: bool) -> Path:
    """Returns a folder for PYTHONPATH in which edits to Python sources show without a build."""
    package = bazel.output_base() / "python/shardwise"
    package.mkdir(parents=True, exist_ok=True)
    outputs = bazel.build("//bindings/python:package") if build else cache.CHECKOUT / "bazel-bin"
    for name in _BUILT:
        _link(package / name, outputs.resolve() / "bindings/python/package/shardwise" / name)
    for source in _SOURCES.glob("[!.]*"):
        if source.name != "__pycache__":
            _link(package / source.name, source)
    return package.parent


def command(*, frameworks: bool, build: bool) -> tuple[Path, dict[str, str]]:
    """Returns an interpreter, and the variables with which it and its children find the package."""
    prefix = conda.environment("frameworks") if frameworks else pip.environment("dev")
    paths = [str(_live_package(build)), os.environ.get("PYTHONPATH", "")]
    return prefix / "bin/python", {
        **os.environ,
        "PATH": f"{prefix}/bin:{os.environ.get('PATH', os.defpath)}",
        "PYTHONPATH": ":".join(filter(None, paths)),
        "PYTHONNOUSERSITE": "1",
        "SHARDWISE_ENVIRONMENT": "frameworks" if frameworks else "dev",
    }


def main(arguments: list[str]) -> NoReturn:
    """Becomes Python, after taking our own options off the front."""
    options = set()
    while arguments and arguments[0] in ("--frameworks", "--no-build"):
        options.add(arguments.pop(0))
    python, environment = command(
        frameworks="--frameworks" in options, build="--no-build" not in options
    )
    os.execve(python, [str(python), *arguments], environment)
