"""Variables that get their memory when they are first touched."""

from __future__ import annotations

from shardwise._core.abi import lib
from shardwise._core.handle import Handle
from shardwise._core.scopes import Scope


class LazyVariableTracker(Handle, ctype="sw_lazy_tracker"):
    """A queue of variables that have no memory yet. Touching one initializes all, in one batch."""

    def __init__(self) -> None:
        self._take(lib.sw_lazy_tracker_create())

    def scope(self) -> Scope:
        """Returns a scope whose new variables wait here, as if given `tracker=self`."""
        return lib.sw_scope_with_lazy_variables(None, self)

    def initialize_all(self) -> None:
        """Initializes every waiting variable. One that fails goes on waiting, and is raised."""
        lib.sw_lazy_tracker_initialize_all(self, None)

    @property
    def num_waiting(self) -> int:
        """How many variables are waiting."""
        return lib.sw_lazy_tracker_num_waiting(self)
