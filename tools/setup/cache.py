"""The folder that holds everything set-up installs, shared by all checkouts of one user."""

from __future__ import annotations

import fcntl
import hashlib
import os
import shlex
import shutil
import subprocess
import sys
from collections.abc import Callable, Mapping
from pathlib import Path

CHECKOUT = Path(__file__).resolve().parents[2]
PINS = Path(__file__).resolve().parent / "pins"


class SetupError(Exception):
    """A step failed; the message says why."""


def root() -> Path:
    """Returns $SHARDWISE_CACHE, or `shardwise` in the user's cache folder."""
    if chosen := os.environ.get("SHARDWISE_CACHE"):
        return Path(chosen).resolve()
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "shardwise"


def digest(*inputs: object) -> str:
    """Returns a short name for `inputs`."""
    return hashlib.sha256(repr(inputs).encode()).hexdigest()[:12]


def read_pins(name: str) -> list[str]:
    """Returns the lines of a file in pins/, without comments."""
    lines = (line.partition("#")[0].strip() for line in (PINS / name).read_text().splitlines())
    return [line for line in lines if line]


def progress(message: str) -> None:
    """Tells the user what is going on."""
    print(f"[set-up] {message}", file=sys.stderr, flush=True)


class Installation:
    """One folder of the cache while it is being filled."""

    def __init__(self, path: Path, lock: int) -> None:
        self.path = path
        self.scratch = path / "scratch"
        self._lock = lock

    def run(
        self, *command: str | Path, cwd: Path | None = None, env: Mapping[str, str] | None = None
    ) -> str:
        """Runs a command and returns its output, which is shown only if it fails."""
        words = [str(word) for word in command]
        try:
            # The child shares the lock, so nobody starts over while an orphan is still writing.
            result = subprocess.run(
                words,
                cwd=cwd or self.scratch,
                env={**os.environ, **(env or {})},
                stdin=subprocess.DEVNULL,
                capture_output=True,
                text=True,
                pass_fds=[self._lock],
                check=False,
            )
        except FileNotFoundError:
            raise SetupError(f"{words[0]} is not installed; see docs/building.md") from None
        if result.returncode != 0:
            output = (result.stdout + result.stderr)[-4000:]
            raise SetupError(f"this command failed:\n  {shlex.join(words)}\n{output}")
        return result.stdout


def ensure(
    name: str, inputs: object, install: Callable[[Installation], None], *, quiet: bool = False
) -> Path:
    """Returns the folder that `install` fills, calling it once for each value of `inputs`.

    Concurrent callers wait for the first. A folder counts only once it is stamped as complete, so
    an interrupted installation starts over. It is filled in place because environments of Python
    and conda cannot be moved.
    """
    path = root() / f"{name}-{digest(inputs)}"
    stamp = path / ".complete"
    if stamp.exists():
        return path
    report = (lambda _: None) if quiet else progress
    path.parent.mkdir(parents=True, exist_ok=True)
    with open(f"{path}.lock", "w") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            report(f"{name}: waiting for another set-up")
            fcntl.flock(lock, fcntl.LOCK_EX)
        if not stamp.exists():
            report(f"{name}: installing into {path}")
            shutil.rmtree(path, ignore_errors=True)
            installation = Installation(path, lock.fileno())
            installation.scratch.mkdir(parents=True)
            install(installation)
            shutil.rmtree(installation.scratch, ignore_errors=True)
            stamp.touch()
    return path
