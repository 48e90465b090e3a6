"""What to read of a table or a variable, before it is read."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from contextlib import AbstractContextManager
from typing import TYPE_CHECKING, Any

import numpy as np

from shardwise._core.abi import constant, lib
from shardwise._core.arrays import Array
from shardwise._core.columns import Column, Ragged, Strings
from shardwise._core.errors import InvalidArgumentError
from shardwise._layout.layout import Layout
from shardwise._layout.ranks import all_ranks_or_none
from shardwise._values.operands import operand

if TYPE_CHECKING:
    from shardwise import _calls

_KEYS = range(-(2**63), 2**64)
_FLOAT32, _FLOAT64 = np.dtype(np.float32), np.dtype(np.float64)


def _flat_keys(keys: Any, owner: Any) -> Any:
    """Returns the innermost values of a column, with strings hashed."""
    while isinstance(keys, Ragged):
        keys = keys.values
    if not isinstance(keys, Strings):
        return keys
    if owner._ctype != "sw_table":
        raise InvalidArgumentError(f"'{owner.name}' has numbered rows; only a Table takes strings")
    return lib.sw_hash_column(keys)


def key_operand(keys: Any, owner: Any) -> Any:
    """Makes an array of a column, or of Python's integers.

    One of 2**63 or more is the int64 with its bits.
    """
    if type(keys) is np.ndarray and keys.dtype.kind in "iu":
        return keys
    if isinstance(keys, Column):
        return _flat_keys(keys, owner)
    if hasattr(keys, "__dlpack__") and not isinstance(keys, np.ndarray):
        return keys
    try:
        array = np.asarray(keys)
    except ValueError:
        problem = "lists of keys differ in length; give them flat, with offsets, or as a Ragged"
    else:
        was_guessed = array.dtype.kind == "f" and not isinstance(keys, np.ndarray | np.generic)
        if array.dtype.kind not in "OSTU" and not was_guessed:
            return array
        # NumPy takes integers on both sides of 2**63 for floats.
        items = np.asarray(keys, object).ravel().tolist()
        wrong = [k for k in items if not isinstance(k, int | np.integer) or int(k) not in _KEYS]
        if not wrong:
            bits = np.array([int(key) % 2**64 for key in items], np.uint64)
            return bits.view(np.int64).reshape(array.shape)
        if isinstance(wrong[0], float):
            return array.astype(np.float64)  # The library refuses them, and names the feature.
        way_out = "; hash_strings makes keys of strings" * isinstance(wrong[0], str | bytes)
        problem = f"keys and offsets are integers of 64 bits, not {wrong[0]!r}{way_out}"
    raise InvalidArgumentError(f"'{owner.name}': {problem}")


def values_in(column: Any, lists: Sequence[Array], what: str) -> Any:
    """Returns the innermost values of a Ragged that must be cut by the offsets in `lists`."""
    for offsets in lists:
        if not isinstance(column, Ragged) or not np.array_equal(column.offsets, offsets):
            break
        column = column.values
    else:
        if not isinstance(column, Ragged):
            return column
    raise InvalidArgumentError(f"{what} must have lists of the same lengths as the keys")


def cut_into_lists(lookup: Lookup, values: Any) -> Any:
    """Returns what was read, as a Ragged if the keys were one."""
    for offsets in reversed(lookup._lists):
        values = Ragged(values, offsets)
    return values


def lists_of(keys: Any) -> list[Array]:
    """Returns the offsets of each level of a Ragged, outermost first."""
    return [keys.offsets, *lists_of(keys.values)] if isinstance(keys, Ragged) else []


class Lookup:
    """Rows or bags of a table or a variable, for `pull` to read. `rows` and `bags` make one."""

    __slots__ = ("_fields", "_lists", "_source")

    def __init__(self, source: Any, fields: _calls.sw_lookup, keys: Any = None) -> None:
        self._source = source
        self._fields = fields
        # The lists that the result is cut into. Bags use up the innermost.
        self._lists: Sequence[Array] = ()
        if type(keys) is not np.ndarray:
            self._lists = lists_of(keys)[: -1 if fields.get("pooling") else None]

    def _gradient(self, gradient: Any) -> Any:
        """Gives Python's numbers and lists the dtype that gradients are summed in."""
        if isinstance(gradient, Ragged):
            gradient = values_in(gradient, self._lists, f"'{self._source.name}': the gradient")
        if gradient is None or type(gradient) is np.ndarray:
            return gradient
        return operand(gradient, _FLOAT64 if self._source.dtype == _FLOAT64 else _FLOAT32)

    def __repr__(self) -> str:
        kind = "bags" if self._fields.get("pooling") else "rows"
        return f"<shardwise.Lookup of {kind} of {self._source.name!r}>"


def bag_fields(
    source: Any, keys: Any, offsets: Any, mode: str, weights: Any, include_last_offset: bool
) -> _calls.sw_lookup:
    """Returns the part of a lookup of bags that tables and variables share."""
    if isinstance(keys, Ragged):
        if offsets is not None:
            raise InvalidArgumentError(f"'{source.name}': a Ragged has offsets of its own")
        offsets, include_last_offset = lists_of(keys)[-1], True
    if isinstance(weights, Ragged):
        weights = values_in(weights, lists_of(keys), f"'{source.name}': the weights")
    fields: _calls.sw_lookup = {"keys": key_operand(keys, source)}
    if offsets is not None:
        fields["offsets"] = key_operand(offsets, source)
    is_sum = type(mode) is str and mode == "sum"
    fields["pooling"] = lib.SW_POOLING_SUM if is_sum else constant("SW_POOLING_", mode, "mode", 1)
    if weights is not None:
        fields["weights"] = operand(weights, _FLOAT64)
    if include_last_offset:
        fields["include_last_offset"] = True
    return fields


def on_all_ranks(sources: Iterable[Any]) -> AbstractContextManager[None]:
    """Surrounds a call that is collective if one of `sources` is on a mesh over a group."""
    layouts: Iterable[Layout | None] = (source._group_layout for source in sources)
    return all_ranks_or_none(next((layout for layout in layouts if layout is not None), None))


def read(lookup: Lookup) -> Any:
    """Reads one lookup."""
    return cut_into_lists(lookup, lib.sw_lookup_read(None, lookup._fields))


def apply(lookup: Lookup, gradient: Any) -> None:
    """Takes one step with the gradient of one lookup."""
    if gradient is None:
        raise InvalidArgumentError(f"'{lookup._source.name}': the gradient is None")
    if type(gradient) in (list, tuple) and not gradient:  # No rows, of whatever shape.
        gradient = np.empty((0, *lookup._source._row_shape), lookup._source.dtype)
    lib.sw_push(None, [lookup._fields], [lookup._gradient(gradient)])
