"""The outcome of a function, perhaps still to come."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any, TypeVar, cast

from shardwise._core.abi import constant_name, lib, raw
from shardwise._core.errors import DeadlineExceededError
from shardwise._core.handle import Handle
from shardwise._core.waiting import wait_until

# The first wait of a call. It is made directly, since most need no other.
FIRST_WAIT_SECONDS = 0.05
_NOTHING = object()

_H = TypeVar("_H", bound=Handle)


def wait_for_handle(poll: Callable[[float], _H | None], timeout: float | None, what: str) -> _H:
    """Returns the handle that `poll(seconds)`, a timed call in C, gives once it has one."""
    handle: _H | None = None

    def has_one(seconds: float) -> bool:
        nonlocal handle
        handle = poll(seconds)
        return handle is not None

    if not wait_until(has_one, timeout):
        raise DeadlineExceededError(f"{what} did not come in {timeout} s")
    return cast(_H, handle)


class RemoteValue(Handle, ctype="sw_remote_value"):
    """What `schedule` returns at once. Dropping it frees the result; the function still runs."""

    _cached: Any = _NOTHING

    @property
    def state(self) -> str:
        """NOT_READY; READY, with a result or an error; or ABORTED, while its worker is away."""
        return constant_name("SW_REMOTE_", lib.sw_remote_value_state(self)).upper()

    def wait(self, timeout: float | None = None) -> bool:
        """Returns whether it became ready in time, and raises the function's error, if any."""
        return wait_until(functools.partial(lib.sw_remote_value_wait, self), timeout)

    def _bring(self, timeout: float | None) -> Any:
        value = raw.sw_remote_value_get(self, FIRST_WAIT_SECONDS) if timeout is None else None
        if value is None:
            poll = functools.partial(raw.sw_remote_value_get, self)
            value = wait_for_handle(poll, timeout, "the result")
        return value.convert()

    def get(self, timeout: float | None = None) -> Any:
        """Waits for the result, or raises the error. Every call returns the same object."""
        if self._cached is _NOTHING:
            self._cached = self._bring(timeout)
        return self._cached

    fetch = get

    def cancel(self) -> bool:
        """Cancels the function unless it has committed, and returns whether it did."""
        return lib.sw_remote_value_cancel(self)

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.state}>"


class RemoteVariable(RemoteValue):
    """One worker's part of a per-worker variable."""

    def get(self, timeout: float | None = None) -> Any:
        """Reads the variable afresh."""
        return self._bring(timeout)

    fetch = get
