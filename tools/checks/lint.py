"""Runs every formatter and linter that has files to look at."""

from __future__ import annotations

import argparse
import os
import subprocess
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from tools.bindgen import stub
from tools.checks import languages, tidy
from tools.checks.abi import headers
from tools.setup import cache, conda, pip


def _run(*command: str | Path) -> bool:
    return subprocess.run(command, check=False).returncode == 0


def _clang_format(files: list[Path], fix: bool) -> bool:
    mode = ["-i"] if fix else ["--dry-run", "-Werror"]
    return _run(pip.environment("lint") / "bin/clang-format", *mode, *files)


def _clang_tidy(files: list[Path], _fix: bool) -> bool:
    return tidy.check(pip.environment("lint") / "bin/clang-tidy", files)


def _buildifier(files: list[Path], fix: bool) -> bool:
    program = conda.environment("buildifier") / "bin/buildifier"
    # The rules are Bazel's built-in ones, since rule sets would have to be downloaded.
    built_in = """cc-binary cc-common cc-import cc-info cc-library cc-test py sh-binary sh-library
                  sh-test"""
    warnings = "--warnings=" + ",".join(f"-native-{name}" for name in built_in.split())
    if fix:
        _run(program, "--lint=fix", warnings, *files)
    return _run(program, "--mode=check", "--lint=warn", warnings, *files)


def _ruff(files: list[Path], fix: bool) -> bool:
    ruff = pip.environment("dev") / "bin/ruff"
    common = ["--quiet", "--no-cache"]
    if fix:
        _run(ruff, "check", "--fix-only", *common, *files)
    formatted = _run(ruff, "format", *([] if fix else ["--check"]), *common, *files)
    return _run(ruff, "check", "--output-format=concise", *common, *files) and formatted


def _write_stub() -> None:
    """Puts the types of the calls into C where mypy and editors look for them, without a build."""
    package = cache.CHECKOUT / "bindings/python/shardwise"
    text = stub.render(sorted(headers.FOLDER.glob("*.h")), sorted(package.rglob("*.py")))
    (package / "_calls.pyi").write_text(text, encoding="utf-8")


def _mypy(files: list[Path], _fix: bool) -> bool:
    _write_stub()
    stored = cache.root() / "mypy" / cache.digest(cache.CHECKOUT)
    options = ["--no-error-summary", "--follow-imports=silent", f"--cache-dir={stored}"]
    return _run(pip.environment("dev") / "bin/mypy", *options, *files)


def _shellcheck(files: list[Path], _fix: bool) -> bool:
    return _run(pip.environment("lint") / "bin/shellcheck", "--format=gcc", *files)


def _is_shell(file: Path) -> bool:
    if file.suffix or not os.access(file, os.X_OK):
        return file.suffix == ".sh"
    with file.open("rb") as stream:
        return stream.readline().rstrip().endswith(b"sh")


def _is_typed(file: Path) -> bool:
    return file.suffix in (".py", ".pyi") and file.parts[0] != "tests"


def _named(*patterns: str) -> Callable[[Path], bool]:
    return lambda file: any(map(file.match, patterns))


@dataclass(frozen=True)
class _Linter:
    name: str
    wants: Callable[[Path], bool]
    check: Callable[[list[Path], bool], bool]


_LINTERS = [
    _Linter("clang-format", _named("*.c", "*.cc", "*.h", "*.proto"), _clang_format),
    _Linter("buildifier", _named("BUILD", "BUILD.bazel", "WORKSPACE", "*.bzl"), _buildifier),
    _Linter("ruff", _named("*.py", "*.pyi", "tools/setup/launch"), _ruff),
    _Linter("shellcheck", _is_shell, _shellcheck),
    _Linter("mypy", _is_typed, _mypy),
    _Linter("rust", _named("*.rs"), languages.rust),
    _Linter("go", _named("*.go"), languages.go),
    _Linter("java", _named("*.java"), languages.java),
    _Linter("javascript", _named("*.js", "*.cjs", "*.mjs"), languages.javascript),
    _Linter("clang-tidy", _named("*.c", "*.cc", "*.h"), _clang_tidy),
]


def _files(paths: list[Path]) -> list[Path]:
    command = ["git", "ls-files", "-z", "--cached", "--others", "--exclude-standard", "--"]
    patterns = [*map(str, paths or [Path()]), ":!tests/abi/baseline"]
    listing = subprocess.check_output([*command, *patterns], text=True)
    return sorted({Path(name) for name in listing.split("\0") if Path(name).is_file()})


def main(arguments: list[str]) -> int:
    """Runs the command line."""
    names = [linter.name for linter in _LINTERS]
    parser = argparse.ArgumentParser(prog="tools/lint", description=__doc__)
    parser.add_argument("--fix", action="store_true", help="format, and apply the safe fixes")
    parser.add_argument("--only", action="append", choices=names, help="run just these")
    parser.add_argument("--skip", action="append", choices=names, default=[], help="omit these")
    parser.add_argument("paths", nargs="*", type=Path, help="files or folders; by default, all")
    options = parser.parse_args(arguments)
    if missing := [path for path in options.paths if not path.exists()]:
        parser.error(f"{missing[0]} does not exist")
    paths = [path.resolve() for path in options.paths]
    os.chdir(cache.CHECKOUT)

    files = _files(paths)
    failed = False
    for linter in _LINTERS:
        chosen = linter.name in (options.only or names) and linter.name not in options.skip
        if chosen and (wanted := list(filter(linter.wants, files))):
            start = time.monotonic()
            clean = linter.check(wanted, options.fix)
            verdict, seconds = "ok" if clean else "FAILED", time.monotonic() - start
            print(f"{linter.name}: {verdict} ({len(wanted)} files, {seconds:.0f} s)", flush=True)
            failed |= not clean
    return int(failed)
