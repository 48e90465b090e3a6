"""Frees the reference cycles that dropped functions leave on a worker.

A function that is unpickled with a helper forms a cycle with their globals, which also hold its
arrays and datasets. Python schedules collections by the number of objects, not by their size, so a
few large ones could stay for a very long time.
"""

from __future__ import annotations

import functools
import gc
import time
import weakref
from collections.abc import Callable
from typing import Any

# The most of a worker's time that these collections may take.
_SHARE_OF_TIME = 0.03


class _Collector:
    def __init__(self) -> None:
        self._is_wanted = False
        self._not_before = 0.0

    def watch(self, function: Callable[..., Any]) -> Callable[..., Any]:
        """Returns a wrapper of `function`. Dropping the wrapper asks for a collection."""
        wrapper = functools.partial(function)
        weakref.finalize(wrapper, self._want)
        return wrapper

    def _want(self) -> None:
        self._is_wanted = True

    def collect_if_due(self) -> None:
        """Call this between functions. It does nothing if the program has turned `gc` off."""
        if self._is_wanted and gc.isenabled() and (start := time.monotonic()) >= self._not_before:
            self._is_wanted = False
            gc.collect()
            self._not_before = start + (time.monotonic() - start) / _SHARE_OF_TIME


collector = _Collector()
