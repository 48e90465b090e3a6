"""A position in a dataset."""

from __future__ import annotations

import functools
from typing import Any

from shardwise._core.abi import lib
from shardwise._core.errors import OutOfRangeError
from shardwise._core.handle import Handle
from shardwise._core.waiting import wait_until


class EndOfDatasetError(OutOfRangeError, StopIteration):
    """An iterator has no more elements. It ends a `for` loop, and its code is OUT_OF_RANGE."""


class Iterator(Handle, ctype="sw_iterator"):
    """Gives a dataset's elements in order. Make one with `iter(dataset)`; threads may share it."""

    def __iter__(self) -> Iterator:
        return self

    def __next__(self) -> Any:
        if not lib.sw_iterator_wait(self, 0.0):
            wait_until(functools.partial(lib.sw_iterator_wait, self))
        try:
            return lib.sw_iterator_next(self, None)
        except OutOfRangeError as end:
            raise EndOfDatasetError(end.message) from None

    def get_next(self) -> Any:
        """Returns the next element, as `next` does."""
        return next(self)

    @property
    def element_spec(self) -> Any:
        """The dataset's nest of specs."""
        return lib.sw_iterator_element_spec(self)

    @property
    def ignored_errors(self) -> int:
        """How many elements `ignore_errors` has skipped so far."""
        return lib.sw_iterator_ignored_errors(self)

    def save(self) -> bytes:
        """Returns the position as a few bytes, which any process can restore."""
        state: bytes = lib.sw_iterator_save(self)
        return state

    def restore(self, state: bytes) -> None:
        """Moves to a position that an iterator over the same dataset saved."""
        lib.sw_iterator_restore(self, state)

    def close(self) -> None:
        """Frees the iterator now, stopping its prefetch thread."""
        self._release()
