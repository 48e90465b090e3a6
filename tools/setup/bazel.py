"""Finds or installs the pinned Bazel, and builds its command line."""

from __future__ import annotations

import contextlib
import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import NoReturn

from tools.setup import archives, cache, compiler, conda, libraries

VERSION = (cache.CHECKOUT / ".bazelversion").read_text().strip()


def _on_path() -> str | None:
    program = shutil.which("bazel")
    if program is None:
        return None
    # Outside a workspace, so that a launcher does not hand over to tools/bazel, which is us.
    result = subprocess.run(
        [program, "--version"], cwd="/", capture_output=True, text=True, check=False
    )
    return program if result.stdout.split() == ["bazel", VERSION] else None


def _program() -> list[str]:
    if program := _on_path():
        return [program]
    prefix = conda.environment("bazel")
    # conda-forge's own wrapper loses quoting, and its helpers work only under this user root.
    return [
        f"{prefix}/bin/bazel-real",
        f"--output_user_root={prefix}/share/bazel",
        f"--server_javabase={prefix}/lib/jvm",
    ]


def _settings() -> Path:
    """Returns a bazelrc file with the flags that depend on this machine."""
    prefix = libraries.prefix()
    lines = [
        f"common --repo_env=SHARDWISE_LIBRARIES={prefix}",
        f"common --repo_env=SHARDWISE_ARCHIVES={archives.folder()}",
        f"common --repo_env=CC={prefix}/bin/cc",
        f"common --repo_env=AR={prefix}/bin/ar",
        f"build --define=tools={prefix}/bin",
        f"test --test_env=ASAN_SYMBOLIZER_PATH={compiler.program('llvm-symbolizer')}",
        f"build --define=python={os.path.realpath(sys.executable)}",
        f"build --disk_cache={cache.root() / 'actions'}",
    ]
    if not sys.stderr.isatty():  # A log keeps every line of progress.
        lines.append("build:quiet --show_progress_rate_limit=60")

    def write(into: cache.Installation) -> None:
        quoted = ("{} '{}'\n".format(*line.split(" ", 1)) for line in lines)
        (into.path / "bazelrc").write_text("".join(quoted))

    return cache.ensure("settings", lines, write, quiet=True) / "bazelrc"


def _workspace() -> Path:
    here = Path.cwd()
    folders = (here, *here.parents)
    return next((folder for folder in folders if (folder / "WORKSPACE").is_file()), here)


def output_base(workspace: Path = cache.CHECKOUT) -> Path:
    """Returns the folder of one workspace's build outputs, for one processor."""
    return cache.root() / "outputs" / cache.digest(str(workspace), compiler.machine())


def command(outputs: Path | None = None) -> list[str]:
    """Returns Bazel with its start-up options. `outputs` is this checkout's folder by default."""
    return [*_program(), f"--output_base={outputs or output_base()}", f"--bazelrc={_settings()}"]


def _run(words: list[str], workspace: Path) -> int:
    """Runs Bazel. In a log, which keeps every line, it leaves out those about loading."""
    if sys.stderr.isatty():
        return subprocess.run(words, cwd=workspace, stdout=sys.stderr, check=False).returncode
    with subprocess.Popen(
        words, cwd=workspace, stdout=sys.stderr, stderr=subprocess.PIPE
    ) as process:
        for line in process.stderr or ():
            if line.strip() and not line.startswith(
                (b"Computing main", b"Loading:", b"Analyzing:")
            ):
                sys.stderr.buffer.write(line)
                sys.stderr.flush()
    return process.returncode


def _check(words: list[str], workspace: Path, targets: tuple[str, ...]) -> None:
    if _run(words, workspace) != 0:
        raise cache.SetupError(f"cannot build {' '.join(targets)}")


def build(*targets: str) -> Path:
    """Builds targets of this checkout, showing only progress and faults. Returns bazel-bin."""
    _check([*command(), "build", "--config=quiet", *targets], cache.CHECKOUT, targets)
    return (cache.CHECKOUT / "bazel-bin").resolve()


@contextlib.contextmanager
def build_once(workspace: Path, *targets: str) -> Iterator[Path]:
    """Builds targets and yields bazel-bin, then leaves neither outputs nor a server behind."""
    with tempfile.TemporaryDirectory(prefix="shardwise-build-") as scratch:
        links = Path(scratch, "bazel-")
        bazel = command(Path(scratch, "outputs"))
        try:
            _check([*bazel, "build", f"--symlink_prefix={links}", *targets], workspace, targets)
        finally:
            subprocess.run([*bazel, "shutdown"], cwd=workspace, check=False)
        yield Path(f"{links}bin")


def main(arguments: list[str]) -> NoReturn:
    """Becomes Bazel, for the workspace around the current folder."""
    words = [*command(output_base(_workspace())), *arguments]
    if arguments[:2] == ["build", "--config=quiet"]:
        sys.exit(_run(words, Path.cwd()))
    os.execv(words[0], words)
