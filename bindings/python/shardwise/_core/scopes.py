"""The thread's scope."""

from __future__ import annotations

import threading
from typing import Any

from shardwise._core.abi import lib
from shardwise._core.handle import Handle


class _Replaced(threading.local):
    def __init__(self) -> None:
        self.scopes: list[Scope] = []


_replaced = _Replaced()


class Scope(Handle, ctype="sw_scope"):
    """What code runs inside: a device, a replicate context, a scheduled function and so on.

    `with scope:` makes it the thread's own. It can be entered again, and on any thread.
    """

    def __init__(self) -> None:
        """Makes the scope that is inside nothing."""
        self._take(lib.sw_scope_create())

    def __enter__(self) -> Scope:
        _replaced.scopes.append(lib.sw_scope_exchange(self))
        return self

    def __exit__(self, *exception: Any) -> None:
        lib.sw_scope_exchange(_replaced.scopes.pop())


def current_scope() -> Scope:
    """Returns this thread's scope, so that another thread can enter it."""
    return lib.sw_scope_share(None)
