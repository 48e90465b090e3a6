"""What users give as the columns of a dataset, or return as an element."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from shardwise._core.abi import raw
from shardwise._core.arrays import as_array
from shardwise._core.columns import as_column
from shardwise._core.errors import ArgumentTypeError, InvalidArgumentError
from shardwise._core.values import plain_nest


def _check_no_rounding(source: Any, array: Any) -> None:
    """A data frame becomes floats if it has any, and so does a column with nulls."""
    if isinstance(source, np.ndarray) or array.dtype.kind != "f" or array.size == 0:
        return
    types = getattr(source, "dtypes", None)
    if types is None:
        types = getattr(getattr(source, "schema", None), "types", None)
    if types is None or array.ndim != 2:
        types = [getattr(source, "dtype", getattr(source, "type", None))]
    exact_below = 2.0 ** (np.finfo(array.dtype).nmant + 1)
    for number, dtype in enumerate(types):
        column = array[:, number] if len(types) > 1 else array
        if "int" in str(dtype).lower() and (np.abs(column) >= exact_below).any():
            raise InvalidArgumentError(
                f"as one array, this {type(source).__name__} has its large integers rounded to "
                f"{array.dtype}; use Dataset.from_arrow, which keeps each column's type"
            )


def _source_leaf(leaf: Any) -> Any:
    is_frame = hasattr(leaf, "columns")
    column = as_array(leaf) if is_frame else as_column(leaf)
    if not isinstance(column, np.ndarray):
        return column
    if is_frame and column.dtype.kind in "OSTUMm":
        raise InvalidArgumentError(
            f"this {type(leaf).__name__} is not one array of numbers; use Dataset.from_arrow"
        )
    _check_no_rounding(leaf, column)
    return raw.sw_value_create_tensor(column)


def _columns(nest: Any, path: str) -> Any:
    if isinstance(nest, Mapping):
        return {key: _columns(item, f"{path}[{key!r}]") for key, item in nest.items()}
    if isinstance(nest, tuple | list):
        return tuple(_columns(item, f"{path}[{number}]") for number, item in enumerate(nest))
    try:
        return _source_leaf(nest)
    except (ArgumentTypeError, InvalidArgumentError) as error:
        reason = error.message.removeprefix("bad argument 'tensor': ")
        raise type(error)(f"{path}: {reason}") from None


def column_nest(arrays: Any) -> Any:
    """Returns a nest whose leaves must all be columns, so that none is pickled instead."""
    return _columns(plain_nest(arrays), "arrays")


def _element_leaf(leaf: Any) -> Any:
    if isinstance(leaf, np.ndarray) and leaf.dtype.kind in "OSTU":
        return as_column(leaf) if leaf.ndim else leaf.item()
    return leaf.item() if isinstance(leaf, np.character) else leaf


def element_nest(result: Any) -> Any:
    """Returns what a function gave as a plain nest, with Strings for NumPy's strings."""
    return plain_nest(result, _element_leaf)
