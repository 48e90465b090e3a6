"""The toolchains of the other languages: the one on PATH if new enough, else conda-forge's."""

from __future__ import annotations

import functools
import os
import re
import shutil
import subprocess

from tools.setup import cache, conda

# Language: (the command that prints its version, the oldest that will do).
_TOOLCHAINS = {
    "rust": (["cargo", "--version"], (1, 85)),
    "go": (["go", "version"], (1, 24)),
    "java": (["javac", "--version"], (22, 0)),
    "node": (["node", "--version"], (20, 19)),
}


def _is_on_path(language: str) -> bool:
    command, oldest = _TOOLCHAINS[language]
    if not shutil.which(command[0]):
        return False
    output = subprocess.run(command, capture_output=True, text=True, check=False).stdout
    version = re.search(r"(\d+)(?:\.(\d+))?", output)
    return version is not None and (int(version[1]), int(version[2] or 0)) >= oldest


@functools.cache
def environment(language: str) -> dict[str, str]:
    """Returns variables under which the programs of "rust", "go", "java" or "node" are found."""
    variables = {"CARGO_TARGET_DIR": str(cache.root() / "cargo-target"), **os.environ}
    if not _is_on_path(language):
        variables["PATH"] = f"{conda.environment(language)}/bin:{variables.get('PATH', os.defpath)}"
        for stale in ("GOROOT", "JAVA_HOME"):
            variables.pop(stale, None)
    return variables
