"""What the coordinator's tests share."""

import contextlib
import os
import signal
import time
from pathlib import Path

import pytest

import shardwise as sw

CREDENTIALS = sw.Credentials(token="a token for these tests alone")


@contextlib.contextmanager
def raises(code, text=""):
    with pytest.raises(sw.Error, match=text or None) as caught:
        yield caught
    assert caught.value.code == code, caught.value


@contextlib.contextmanager
def frozen(pid):
    os.kill(pid, signal.SIGSTOP)
    try:
        eventually(lambda: is_stopped(pid))
        yield
    finally:
        os.kill(pid, signal.SIGCONT)


def is_stopped(pid):
    """A signal takes a moment to reach every thread."""
    with contextlib.suppress(FileNotFoundError, ProcessLookupError):
        stats = [stat.read_text() for stat in Path(f"/proc/{pid}/task").glob("*/stat")]
        return all(stat.rpartition(")")[2].split()[0] in "TZ" for stat in stats)
    return False


def eventually(condition):
    """Waits for something that will happen soon, however loaded the machine is."""
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.005)
