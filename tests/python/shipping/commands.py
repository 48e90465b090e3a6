"""Runs programs for the tests of what is shipped."""

import os
import shlex
import subprocess


def run(*command, cwd=None, env=None, timeout=1800):
    """Returns a command's output. It sees nothing of the checkout's Python package."""
    words = [str(word) for word in command]
    environment = {**os.environ, "PYTHONPATH": "", **(env or {})}
    result = subprocess.run(
        words, cwd=cwd, env=environment, capture_output=True, text=True, timeout=timeout
    )
    assert result.returncode == 0, f"{shlex.join(words)}\n{result.stdout}\n{result.stderr}"
    return result.stdout


def dynamic_entries(file, tag):
    """Returns the values of one tag, such as NEEDED, in an ELF file's dynamic section."""
    lines = run("readelf", "--dynamic", file).splitlines()
    return [line.split("[")[1].rstrip("]") for line in lines if f"({tag})" in line]
