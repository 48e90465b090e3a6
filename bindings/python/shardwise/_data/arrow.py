"""Datasets of whatever exports an Arrow stream."""

from __future__ import annotations

import sys
from collections.abc import Iterable
from typing import Any

import numpy as np

from shardwise._core.abi import lib
from shardwise._core.columns import checked_capsule
from shardwise._core.errors import ArgumentTypeError, InvalidArgumentError
from shardwise._core.values import plain_nest


def column_names(columns: Iterable[str] | None) -> list[str] | None:
    """Returns the argument `columns` as a list, checked."""
    if columns is None:
        return None
    is_list = isinstance(columns, Iterable) and not isinstance(columns, str | bytes)
    names = list(columns) if is_list else [None]
    if not all(isinstance(name, str) for name in names):
        raise ArgumentTypeError(f"columns must be a list of names, not {columns!r}")
    if not names:
        raise InvalidArgumentError("columns is empty; name one or more, or give None for all")
    return list(dict.fromkeys(map(str, names)))


def _fill_leaf(leaf: Any) -> Any:
    if isinstance(leaf, np.generic | np.ndarray):
        leaf = leaf.tolist()
    if isinstance(leaf, int) and 2**63 <= leaf < 2**64:
        return np.uint64(leaf)
    if not isinstance(leaf, int | float | str | bytes | list | None):
        raise ArgumentTypeError(
            f"a fill is a number, a string or a list, not {leaf!r}; a time is a number in its "
            "column's unit"
        )
    return leaf


def _narrowed(source: Any, names: list[str] | None) -> Any:
    """pandas would convert columns that nobody wants, and leave out an index that is a range."""
    pandas = sys.modules.get("pandas")
    if pandas is None or not isinstance(source, pandas.DataFrame):
        return source
    named = [name for name in source.index.names if name is not None and name not in source.columns]
    frame = source.reset_index(named) if named else source
    return frame[names] if names and set(names) <= set(frame.columns) else frame


def from_arrow(source: Any, columns: Iterable[str] | None, fill: Any) -> Any:
    """See Dataset.from_arrow."""
    if not hasattr(source, "__arrow_c_stream__"):
        raise ArgumentTypeError(
            "from_arrow takes a table with __arrow_c_stream__, as those of pyarrow, pandas, Polars "
            f"and DuckDB have, not a {type(source).__name__}"
        )
    options: Any = {"columns": column_names(columns), "fill": plain_nest(fill, _fill_leaf)}
    try:
        stream = _narrowed(source, options["columns"]).__arrow_c_stream__()
    except (TypeError, ValueError, NotImplementedError) as error:
        raise InvalidArgumentError(
            f"this {type(source).__name__} cannot become Arrow's columns: {error}"
        ) from error
    return lib.sw_dataset_from_arrow(checked_capsule(stream, "arrow_array_stream"), options)
