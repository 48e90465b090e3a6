"""The linters of Rust, Go, Java and JavaScript. Each returns True if it finds nothing."""

from __future__ import annotations

import subprocess
import tempfile
from pathlib import Path

from tools.setup import cache, toolchains


def _run(language: str, *command: str | Path, cwd: Path | None = None, **variables: str) -> bool:
    environment = toolchains.environment(language) | variables
    return subprocess.run(command, cwd=cwd, env=environment, check=False).returncode == 0


def _projects(files: list[Path], manifest: str) -> list[Path]:
    """Returns the nearest folder with a `manifest` above each file."""
    nearest = (next(up for up in file.parents if (up / manifest).exists()) for file in files)
    return sorted(set(nearest))


def rust(files: list[Path], fix: bool) -> bool:
    """rustfmt and Clippy, crate by crate."""
    commands = [
        ["cargo", "fmt", *([] if fix else ["--check"])],
        ["cargo", "clippy", "--quiet", "--all-targets", "--", "--deny=warnings"],
    ]
    crates = _projects(files, "Cargo.toml")
    results = [_run("rust", *command, cwd=crate) for crate in crates for command in commands]
    return all(results)


def go(files: list[Path], fix: bool) -> bool:
    """gofmt, and go vet module by module."""
    # Some versions of gofmt succeed even when they show a difference.
    gofmt = ["gofmt", "-w" if fix else "-d", *map(str, files)]
    result = subprocess.run(
        gofmt, env=toolchains.environment("go"), stdout=subprocess.PIPE, text=True, check=False
    )
    print(result.stdout, end="", flush=True)
    vetted = [_run("go", "go", "vet", "./...", cwd=module) for module in _projects(files, "go.mod")]
    return result.returncode == 0 and not result.stdout and all(vetted)


def java(files: list[Path], _fix: bool) -> bool:
    """javac's warnings, but for the one that every use of the foreign function API draws."""
    with tempfile.TemporaryDirectory() as classes:
        return _run("java", "javac", "-Xlint:all,-restricted", "-Werror", "-d", classes, *files)


def javascript(files: list[Path], fix: bool) -> bool:
    """ESLint's recommended rules."""
    packages = cache.read_pins("eslint.npm.txt")

    def install(into: cache.Installation) -> None:
        options = ["--prefix", str(into.path), "--no-audit", "--no-fund", "--ignore-scripts"]
        into.run("npm", "install", *options, *packages, env=toolchains.environment("node"))

    modules = cache.ensure("eslint", packages, install) / "node_modules"
    options = ["--config=tools/checks/eslint.config.cjs", "--max-warnings=0", *["--fix"] * fix]
    return _run("node", modules / ".bin/eslint", *options, *files, NODE_PATH=str(modules))
