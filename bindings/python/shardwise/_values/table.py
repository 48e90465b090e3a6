"""Embedding tables."""

from __future__ import annotations

import functools
from typing import TYPE_CHECKING, Any

import numpy as np

from shardwise._core.abi import constant, lib
from shardwise._core.arguments import require_positive
from shardwise._core.arrays import Array, dtype_number, numpy_dtype
from shardwise._core.columns import Column, Ragged
from shardwise._core.errors import InvalidArgumentError
from shardwise._core.handle import Handle
from shardwise._values import lookups
from shardwise._values.initializers import initializer_value
from shardwise._values.lookups import Lookup, key_operand
from shardwise._values.operands import operand
from shardwise._values.optimizers import Optimizer, optimizer_of, optimizer_value

if TYPE_CHECKING:
    from shardwise import _calls


def table_options(
    optimizer: Optimizer | None,
    initializer: Any,
    dtype: Any,
    min_count: int,
    ttl: int | None,
    max_rows: int | None,
    name: str | None,
) -> _calls.sw_table_options:
    """Returns the arguments of `Table` as the C ABI takes them."""
    limits: _calls.sw_table_options = {"min_count": min_count, "ttl": ttl, "max_rows": max_rows}
    require_positive(limits)
    return {
        **limits,
        "name": name,
        "optimizer": optimizer_value(optimizer),
        "initializer": initializer_value(initializer),
        "dtype": dtype_number(dtype),
    }


class Table(Handle, ctype="sw_table"):
    """A map from any 64-bit key to a row of `dim` floats. It grows as needed; keys never collide.

    Keys are integers, or Strings, which stand for their `hash_strings`.

    A lookup changes nothing. A key without a row reads as its initial row, which depends only on
    the key and on `initializer`: a number or a random initializer, by default a small normal.

    A row is made by `assign`, or by the push that brings its key's occurrences to `min_count`. It
    is evicted after `ttl` pushes without it or, past `max_rows`, if it was updated longest ago.

    Any thread may use it. `ClusterCoordinator.create_table` makes one on parameter servers.
    """

    _group_layout = None

    def __init__(
        self,
        dim: int,
        optimizer: Optimizer | None = None,
        initializer: Any = None,
        dtype: Any = "float32",
        min_count: int = 1,
        ttl: int | None = None,
        max_rows: int | None = None,
        name: str | None = None,
    ) -> None:
        options = table_options(optimizer, initializer, dtype, min_count, ttl, max_rows, name)
        self._take(lib.sw_table_create(dim, options))

    def rows(self, keys: Any, missing: str = "initial") -> Lookup:
        """Describes what `lookup` gives, for `pull` to read."""
        fields: _calls.sw_lookup = {"table": self, "keys": key_operand(keys, self)}
        if missing != "initial":
            fields["missing"] = constant("SW_MISSING_", missing, "missing")
        return Lookup(self, fields, keys)

    def bags(
        self,
        keys: Any,
        offsets: Any = None,
        mode: str = "sum",
        weights: Any = None,
        include_last_offset: bool = False,
        *,
        missing: str = "initial",
    ) -> Lookup:
        """Describes what `pooled_lookup` gives, for `pull` to read."""
        fields = lookups.bag_fields(self, keys, offsets, mode, weights, include_last_offset)
        fields["table"] = self
        if missing != "initial":
            fields["missing"] = constant("SW_MISSING_", missing, "missing")
        return Lookup(self, fields, keys)

    def lookup(self, keys: Any, missing: str = "initial") -> Any:
        """Returns the keys' rows, as keys.shape + (dim,); for a Ragged of keys, as a Ragged.

        A key without one gives its "initial" row, or "zeros", or a NotFoundError for "error".
        """
        return lookups.read(self.rows(keys, missing))

    def pooled_lookup(
        self,
        keys: Any,
        offsets: Any = None,
        mode: str = "sum",
        weights: Any = None,
        include_last_offset: bool = False,
        *,
        missing: str = "initial",
    ) -> Any:
        """Returns the "sum" or "mean" of each bag of rows; an empty bag gives zeros.

        The bags are the lists of a Ragged, or the last axis of `keys`. Or the keys are flat, and
        `offsets` has each bag's start and, with `include_last_offset`, then the end. A sum may
        have a weight for each key.
        """
        bags = self.bags(keys, offsets, mode, weights, include_last_offset, missing=missing)
        return lookups.read(bags)

    def apply_gradients(self, gradients: Any, indices: Any) -> None:
        """Takes one optimizer step on the rows of the keys `indices`. Repeats are summed first."""
        lookups.apply(self.rows(indices), gradients)

    def assign(self, keys: Any, rows: Any) -> None:
        """Sets the keys' rows, making those that are absent. A repeated key's last row counts."""
        if type(rows) in (list, tuple) and not rows:
            rows = np.empty((0, self.dim), self.dtype)
        if isinstance(rows, Ragged):
            rows = lookups.values_in(rows, lookups.lists_of(keys), f"'{self.name}': the rows")
        lib.sw_table_assign(self, None, key_operand(keys, self), operand(rows, self.dtype))

    def remove(self, keys: Any) -> None:
        """Removes the keys' rows, slots and counts. An absent key is no error."""
        lib.sw_table_remove(self, None, key_operand(keys, self))

    def contains(self, keys: Any) -> Array:
        """Returns whether each key has a row."""
        return lib.sw_table_contains(self, None, key_operand(keys, self))

    def export(self) -> tuple[Array, Array]:
        """Returns all keys, as rising int64, and a copy of their rows."""
        return lib.sw_table_export(self, None)

    def slots(self) -> dict[str, Array]:
        """Returns a copy of each of the optimizer's slots, in the order of `export`."""
        slots: dict[str, Array] = lib.sw_table_slots(self, None)
        return slots

    def set_learning_rate(self, rate: float) -> None:
        """Sets the optimizer's rate for later steps."""
        lib.sw_table_set_learning_rate(self, None, rate)

    def status(self) -> dict[str, Any]:
        """Returns how it stands, from all shards.

        That is "rows", "shard_sizes", "counted" (keys with a count but no row), "bytes" of memory,
        "admissions" (rows that pushes have made), "evictions", "steps" and "learning_rate".
        """
        status: dict[str, Any] = lib.sw_table_status(self, None)
        return status

    def shard_sizes(self) -> list[int]:
        """Returns the number of rows in each shard."""
        return list(self.status()["shard_sizes"])

    @property
    def steps(self) -> int:
        """How many pushes it has taken."""
        return int(self.status()["steps"])

    @property
    def learning_rate(self) -> float | None:
        """The optimizer's current rate, or None without one."""
        rate: float | None = self.status()["learning_rate"]
        return rate

    @functools.cached_property
    def _settings(self) -> Any:
        return lib.sw_table_describe(self)

    @property
    def _row_shape(self) -> tuple[int, ...]:
        return (self.dim,)

    @property
    def name(self) -> str:
        """The name that messages and the status use."""
        return str(self._settings["name"])

    @property
    def dim(self) -> int:
        """The number of elements in a row."""
        return int(self._settings["dim"])

    @property
    def dtype(self) -> np.dtype[Any]:
        """The element type."""
        return numpy_dtype(self._settings["dtype"])

    @functools.cached_property
    def optimizer(self) -> Optimizer | None:
        """The optimizer that it was made with."""
        return optimizer_of(self._settings["optimizer"])

    def __len__(self) -> int:
        return int(self.status()["rows"])

    def __bool__(self) -> bool:
        return True  # Even when empty, and without asking any server.

    def __contains__(self, key: Any) -> bool:
        return bool(self.contains(key))

    def __repr__(self) -> str:
        given = {"shards": 1, "min_count": 1, "ttl": None, "max_rows": None}
        details = [f"{k}={self._settings[k]}" for k in given if self._settings[k] != given[k]]
        details += [repr(self.optimizer)] * (self.optimizer is not None)
        return ", ".join([f"<Table '{self.name}' {self.dtype}[?,{self.dim}]", *details]) + ">"


def hash_strings(strings: Any) -> Any:
    """Returns a key for each string or bytes, in their shape: the XXH3-64 of its UTF-8, as int64.

    A Ragged of Strings gives a Ragged of keys. The odds that any two of n distinct strings share a
    key are n * n / 2**65: 1 in 3,700 for a hundred million.
    """
    if isinstance(strings, Column):
        if lib.sw_value_items(strings) == lib.SW_ITEMS_NUMBERS:
            raise InvalidArgumentError("hash_strings takes strings; these numbers are keys already")
        return lib.sw_hash_column(strings)
    items = np.asarray(strings, object)
    try:
        encoded = [s if isinstance(s, bytes) else str.encode(s) for s in items.ravel().tolist()]
    except (TypeError, UnicodeEncodeError) as error:
        raise InvalidArgumentError(
            f"hash_strings takes strings that UTF-8 can hold, or bytes: {error}"
        ) from None
    offsets = np.zeros(len(encoded) + 1, np.int64)
    np.cumsum(np.fromiter(map(len, encoded), np.int64, len(encoded)), out=offsets[1:])
    return lib.sw_hash_strings(b"".join(encoded), offsets).reshape(items.shape)
