"""Checks that this package's classes share."""

from __future__ import annotations

import operator
from collections.abc import Iterable
from typing import Any

from shardwise._core.errors import ArgumentTypeError, InvalidArgumentError

Shape = tuple[int, ...]


def as_int(value: Any, what: str) -> int:
    """Returns a Python or NumPy integer that fits 64 bits as an int."""
    try:
        number = operator.index(value)
    except TypeError:
        number = None
    if number is None or isinstance(value, bool):
        raise ArgumentTypeError(f"{what} must be an integer, not {value!r}")
    if not -(2**63) <= number < 2**63:
        raise InvalidArgumentError(f"{what} must fit 64 bits, and {number} does not")
    return number


def as_list(values: Any, what: str) -> list[Any]:
    """Returns the items of an ordered collection that is not a string."""
    is_scalar = not isinstance(values, Iterable) or getattr(values, "ndim", None) == 0
    if is_scalar or isinstance(values, str | bytes | set | frozenset):
        raise ArgumentTypeError(f"{what} must be a sequence, not {values!r}")
    return list(values)


def as_ints(values: Any, what: str) -> Shape:
    return tuple(as_int(value, f"each entry of {what}") for value in as_list(values, what))


def as_shape(shape: Any) -> Shape:
    """Returns a shape as a tuple, with -1 for an extent of None."""
    return as_ints(
        [-1 if extent is None else extent for extent in as_list(shape, "shape")], "shape"
    )
