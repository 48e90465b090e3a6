"""A save that goes on in the background."""

from __future__ import annotations

import atexit
import functools
import os
import sys

from shardwise._core.abi import lib
from shardwise._core.handle import Handle
from shardwise._core.waiting import wait_until


class Saving(Handle, ctype="sw_saving"):
    """What `save(..., wait=False)` returns. Dropping it does not stop the save.

    If the save fails and nobody waits for it, the next save raises its error, or else the
    coordinator's `close`, or else the program's exit.
    """

    def wait(self, timeout: float | None = None) -> bool:
        """Returns whether the save has ended in time, and raises its error if it has failed."""
        return wait_until(functools.partial(lib.sw_saving_wait, self), timeout)

    def done(self) -> bool:
        """Whether it has ended, well or not."""
        return lib.sw_saving_is_done(self)

    def __repr__(self) -> str:
        return f"<Saving: {'ended' if self.done() else 'running'}>"


def wait_for_saves() -> None:
    """Waits for each `shardwise.save(..., wait=False)`, and raises an error that nobody has had."""
    lib.sw_wait_for_saves()


def wait_at_exit() -> None:
    """Has this process wait for its saves before it ends."""
    _register_exit_hooks(os.getpid())


@functools.cache
def _register_exit_hooks(_process: int) -> None:
    atexit.register(wait_for_saves)
    # A forked child of multiprocessing runs only that package's own hooks.
    if util := sys.modules.get("multiprocessing.util"):
        util.Finalize(None, wait_for_saves, exitpriority=0)
