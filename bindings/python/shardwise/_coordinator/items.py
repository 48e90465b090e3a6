"""Python's own collections as what `ClusterCoordinator.map` goes through."""

from __future__ import annotations

import functools
import zlib
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from shardwise._core.errors import ArgumentTypeError, InvalidArgumentError
from shardwise._data.dataset import Dataset


def check_items(items: Any) -> None:
    """Refuses what has no items, or would be gone through in a way that its caller may not mean."""
    kind = type(items).__name__
    if isinstance(items, Mapping) or hasattr(items, "columns"):
        raise ArgumentTypeError(
            f"map would see only the keys of a {kind}; give a list, such as list(x.items()), or "
            "Dataset.from_numpy(columns) for rows"
        )
    is_single = isinstance(items, bytes | bytearray) or getattr(items, "ndim", None) == 0
    if is_single or not isinstance(items, Iterable):
        raise ArgumentTypeError(
            f"map needs a Dataset, a function that makes one, or items such as a list, not {kind}"
        )


def over_range(
    fn: Callable[..., Any], numbers: range, *, named: bool
) -> tuple[Callable[..., Any], Dataset]:
    """Returns a function and a dataset whose map calls `fn` with each number as a Python int."""
    try:
        positions = Dataset.range(len(numbers))
    except OverflowError:
        raise InvalidArgumentError(f"{numbers} has 2**63 items or more") from None
    first = 0
    if named:  # A job tells datasets apart, so this one's bounds must depend on the range's.
        first = zlib.crc32(f"{numbers.start:x} {numbers.step:x}".encode())
        positions = Dataset.range(first, first + len(numbers))

    # Being nested, it is pickled by value, so a worker of any release can run it.
    def call(position: Any, /, *args: Any, **kwargs: Any) -> Any:
        return fn(numbers[int(position) - first], *args, **kwargs)

    return functools.update_wrapper(call, fn, assigned=("__qualname__",), updated=()), positions
