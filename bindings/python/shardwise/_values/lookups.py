"""What to read of a table or a variable, before it is read."""

from __future__ import annotations

from collections.abc import Iterable
from contextlib import AbstractContextManager
from typing import TYPE_CHECKING, Any

import numpy as np

from shardwise._core.abi import constant, lib
from shardwise._core.arrays import Array
from shardwise._core.errors import InvalidArgumentError
from shardwise._layout.layout import Layout
from shardwise._layout.ranks import all_ranks_or_none
from shardwise._values.operands import operand

if TYPE_CHECKING:
    from shardwise import _calls

_KEYS = range(-(2**63), 2**64)
_FLOAT32, _FLOAT64 = np.dtype(np.float32), np.dtype(np.float64)


def key_operand(keys: Any, owner: Any) -> Any:
    """Makes an array of Python's integers. One of 2**63 or more is the int64 with its bits."""
    if type(keys) is np.ndarray and keys.dtype.kind in "iu":
        return keys
    if hasattr(keys, "__dlpack__") and not isinstance(keys, np.ndarray):
        return keys
    try:
        array = np.asarray(keys)
    except ValueError:
        problem = "lists of keys differ in length; give them flat, with offsets"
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


class Lookup:
    """Rows or bags of a table or a variable, for `pull` to read. `rows` and `bags` make one."""

    __slots__ = ("_fields", "_source")

    def __init__(self, source: Any, fields: _calls.sw_lookup) -> None:
        self._source = source
        self._fields = fields

    def _gradient(self, gradient: Any) -> Any:
        """Gives Python's numbers and lists the dtype that gradients are summed in."""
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
    return {
        "keys": key_operand(keys, source),
        "offsets": None if offsets is None else key_operand(offsets, source),
        "pooling": constant("SW_POOLING_", mode, "mode", least=1),
        "weights": operand(weights, _FLOAT64),
        "include_last_offset": bool(include_last_offset),
    }


def on_all_ranks(sources: Iterable[Any]) -> AbstractContextManager[None]:
    """Surrounds a call that is collective if one of `sources` is on a mesh over a group."""
    layouts: Iterable[Layout | None] = (source._group_layout for source in sources)
    return all_ranks_or_none(next((layout for layout in layouts if layout is not None), None))


def read(lookup: Lookup) -> Array:
    """Reads one lookup."""
    return lib.sw_lookup_read(None, lookup._fields)


def apply(lookup: Lookup, gradient: Any) -> None:
    """Takes one step with the gradient of one lookup."""
    if gradient is None:
        raise InvalidArgumentError(f"'{lookup._source.name}': the gradient is None")
    if type(gradient) in (list, tuple) and not gradient:  # No rows, of whatever shape.
        gradient = np.empty((0, *lookup._source._row_shape), lookup._source.dtype)
    lib.sw_push(None, [lookup._fields], [lookup._gradient(gradient)])
