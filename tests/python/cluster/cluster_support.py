"""Helpers for the tests that start real servers."""

import contextlib
import os
import subprocess
import time
from pathlib import Path

import pytest


def eventually(condition):
    deadline = time.monotonic() + 120
    while not (result := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.01)
    return result


def is_running(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    except (FileNotFoundError, ProcessLookupError):
        return False


def thread_states(pid):
    stats = Path(f"/proc/{pid}/task").glob("*/stat")
    return [stat.read_text().rpartition(")")[2].split()[0] for stat in stats]


@contextlib.contextmanager
def started(*command, env=None, **options):
    """Runs a process for the length of the block."""
    environment = {**os.environ, **(env or {})}
    with subprocess.Popen(
        list(map(str, command)), env=environment, stdout=subprocess.PIPE, text=True, **options
    ) as process:
        try:
            yield process
        finally:
            process.kill()


def run(*command, env=None, **options):
    environment = {**os.environ, **(env or {})}
    return subprocess.run(
        list(map(str, command)),
        env=environment,
        capture_output=True,
        text=True,
        timeout=240,
        **options,
    )


def private_network():
    """Returns a command prefix for programs that listen everywhere: they get only loopback.

    They also get a process tree of their own, which ends with them.
    """
    prefix = ["unshare", "--map-root-user", "--net", "--pid", "--kill-child", "--mount-proc"]
    prefix += ["sh", "-c", 'ip link set lo up && "$@"', "sh"]
    with contextlib.suppress(FileNotFoundError):
        if run(*prefix, "true").returncode == 0:
            return prefix
    pytest.skip("needs unshare and ip, and the right to make namespaces")
