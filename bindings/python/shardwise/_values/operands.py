"""Python numbers, lists and subscripts as the tensors that operations take."""

from __future__ import annotations

import operator
from typing import Any

import numpy as np

from shardwise._core.abi import lib
from shardwise._core.arrays import Array
from shardwise._core.errors import ArgumentTypeError, InvalidArgumentError

INT64 = np.dtype(np.int64)

_LOWEST, _HIGHEST = -(2**63), 2**63 - 1
# By a dtype's kind, the kinds of number that convert to it. NumPy files bfloat16 under V.
_CONVERTIBLE = {"b": "b", "i": "biu", "u": "biu", "f": "biufV", "V": "biufV", "c": "biufVc"}


def operand(value: Any, dtype: np.dtype[Any], kinds: str | None = None) -> Any:
    """Gives `dtype` to Python numbers and lists of them. An array keeps the dtype that it has."""
    if not isinstance(value, int | float | complex | list | tuple | range) or isinstance(
        value, np.generic
    ):
        return value
    try:
        natural = np.asarray(value)
        if natural.dtype.kind in "fO" and natural.size and dtype.kind == "u":
            # NumPy takes integers on both sides of 2**63 for floats.
            exact = np.asarray(value, object)
            if all(isinstance(number, int) for number in exact.flat):
                natural = exact.astype(np.uint64)
        if natural.size == 0 or natural.dtype.kind in (kinds or _CONVERTIBLE[dtype.kind]):
            converted = np.asarray(value, dtype)
            if dtype.kind in "iu" and not np.array_equal(converted, natural):
                raise OverflowError("a number is out of range")
            return converted
    except (OverflowError, ValueError) as error:
        raise InvalidArgumentError(f"cannot convert the operand to {dtype}: {error}") from None
    raise InvalidArgumentError(f"expected {dtype} numbers, not {natural.dtype}; convert them first")


def index_operand(indices: Any) -> Any:
    """Likewise for indices. True and False are refused: NumPy would take them for a mask."""
    if type(indices) is np.ndarray:
        return indices
    return operand(indices, INT64, kinds="iu")


def _integer(number: Any, default: int | None = None) -> int:
    if number is None and default is not None:
        return default
    if not isinstance(number, bool | np.bool_):
        try:
            return max(_LOWEST, min(operator.index(number), _HIGHEST))
        except TypeError:
            pass
    raise ArgumentTypeError(
        f"a variable's subscripts are integers, slices, ... and None, not {type(number).__name__}; "
        "pick rows with sparse_read and scatter_update"
    )


def _entry(item: Any) -> tuple[int, int, int, int]:
    if item is None or item is Ellipsis:
        return lib.SW_SLICE_NEW_AXIS if item is None else lib.SW_SLICE_ELLIPSIS, 0, 0, 0
    if not isinstance(item, slice):
        return lib.SW_SLICE_INDEX, _integer(item), 0, 0
    step = _integer(item.step, 1)
    first, last = (_HIGHEST, _LOWEST) if step < 0 else (_LOWEST, _HIGHEST)
    return lib.SW_SLICE_RANGE, _integer(item.start, first), _integer(item.stop, last), step


def slice_indices(key: Any) -> Array:
    """Returns what stands between a pair of brackets, in the C ABI's form."""
    items = key if isinstance(key, tuple) else (key,)
    return np.array([_entry(item) for item in items], INT64).reshape(-1, 4)
