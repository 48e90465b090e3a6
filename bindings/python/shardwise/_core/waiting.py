"""Blocking waits that Ctrl-C can interrupt."""

from __future__ import annotations

import math
import time
from collections.abc import Callable

from shardwise._core.errors import InvalidArgumentError

_SLICE_SECONDS = 0.05


def wait_until(poll: Callable[[float], object], timeout: float | None = None) -> bool:
    """Calls `poll(seconds)`, a timed wait in C, until it is true. Returns False after `timeout`."""
    if timeout is not None and not timeout >= 0:
        raise InvalidArgumentError(f"the timeout is {timeout}; give 0 or more seconds, or None")
    left = math.inf if timeout is None else timeout
    deadline = time.monotonic() + left
    while not poll(min(left, _SLICE_SECONDS)):
        if (left := deadline - time.monotonic()) <= 0:
            return False
    return True
