"""Strings and lists, as leaves beside arrays."""

from __future__ import annotations

import itertools
import operator
import sys
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, TypeVar

import numpy as np

from shardwise import _native
from shardwise._core.abi import lib, raw
from shardwise._core.arrays import Array, as_array
from shardwise._core.errors import ArgumentTypeError, InvalidArgumentError

_C = TypeVar("_C", bound="Column")


def _array(values: Any, dtype: Any = None) -> Array:
    """NumPy would make floats of an empty list, but lists are mostly of ids."""
    is_empty = isinstance(values, list | tuple | range) and not values
    return np.asarray(values, np.int64 if is_empty and dtype is None else dtype)


class RaggedRow(np.ndarray[Any, Any]):
    """An array that is one row of a Ragged. A batch of them is a Ragged, whatever their lengths.

    Slices of it, and arithmetic on it, are such rows too. `np.asarray(row)` is a plain array.
    An empty list without a `dtype` is int64.
    """

    def __new__(cls, values: Any, dtype: Any = None) -> RaggedRow:
        return _array(values, dtype).view(cls)

    def __array_wrap__(self, array: Any, context: Any = None, return_scalar: bool = False) -> Any:
        return array.view(RaggedRow) if array.ndim else array[()]


def _offsets_of(rows: Sequence[Any]) -> Array:
    offsets = np.zeros(len(rows) + 1, np.int64)
    np.cumsum(np.fromiter(map(len, rows), np.int64, len(rows)), out=offsets[1:])
    return offsets


def checked_capsule(capsule: object, name: str) -> Any:
    """Returns one of Arrow's capsules, since a capsule of another name would crash its reader."""
    if not _native.is_capsule(capsule, name):
        raise ArgumentTypeError(f"expected a capsule named '{name}', not {capsule!r}")
    return capsule


def _from_arrow(array: Any) -> Any:
    schema, data = array.__arrow_c_array__()
    return lib.sw_value_from_arrow(
        checked_capsule(schema, "arrow_schema"), checked_capsule(data, "arrow_array")
    )


class Column:
    """What Strings and Ragged share: n rows, cut out of flat contents by n + 1 offsets."""

    __slots__ = ("_contents", "_offsets")
    _contents: Any
    _offsets: Array

    def _like(self: _C, contents: Any, offsets: Array) -> _C:
        """Returns another of this kind, of parts that are known to be right."""
        other = object.__new__(type(self))
        other._contents, other._offsets = contents, offsets
        return other

    def _row(self, contents: Any) -> Any:
        raise NotImplementedError

    def _to_value(self) -> Any:
        raise NotImplementedError

    @classmethod
    def from_arrow(cls: type[_C], array: Any) -> _C:
        """Shares the memory of an Arrow array without nulls: anything with `__arrow_c_array__`."""
        if not hasattr(array, "__arrow_c_array__"):
            raise ArgumentTypeError(
                f"expected one Arrow array, not a {type(array).__name__}; join the chunks of a "
                "column first, as with pyarrow's combine_chunks()"
            )
        column = _from_arrow(array)
        if not isinstance(column, cls):
            found = lib.sw_value_to_string(column)
            raise InvalidArgumentError(f"the Arrow array is {found}, not {cls.__name__}")
        return column

    def __arrow_c_array__(self, requested_schema: object = None) -> tuple[object, object]:
        """Lets `pyarrow.array` and others share its memory. Another type needs pyarrow's cast."""
        if requested_schema is not None and (pyarrow := sys.modules.get("pyarrow")):
            cast: tuple[object, object] = pyarrow.array(self).__arrow_c_array__(requested_schema)
            return cast
        capsules: Any = _native.blank_arrow_capsules()
        lib.sw_value_to_arrow(self, *capsules)
        return capsules[0], capsules[1]

    @property
    def offsets(self) -> Array:
        """Where each row begins, from 0, and then the end."""
        return self._offsets

    def tolist(self) -> list[Any]:
        """Returns the rows as Python's own objects."""
        raise NotImplementedError

    def __len__(self) -> int:
        return len(self._offsets) - 1

    def __iter__(self) -> Iterator[Any]:
        bounds = itertools.pairwise(self._offsets.tolist())
        return (self._row(self._contents[begin:end]) for begin, end in bounds)

    def __getitem__(self, which: Any) -> Any:
        """One row; or, for a slice, a mask or an array of numbers, those rows."""
        offsets = self._offsets
        if isinstance(which, bool | np.bool_):
            raise ArgumentTypeError(f"{which} is no row's number; a mask has a value for each row")
        if isinstance(which, slice) and which.step in (None, 1):
            rows = range(len(self))[which]
            kept = offsets[rows.start : rows.start + len(rows) + 1]
            return self._like(self._contents[kept[0] : kept[-1]], kept - kept[0])
        if not isinstance(which, slice) and np.ndim(which) == 0:
            row = range(len(self))[operator.index(which)]
            return self._row(self._contents[offsets[row] : offsets[row + 1]])
        starts, lengths = offsets[:-1][which], np.diff(offsets)[which]
        kept = np.concatenate([[0], np.cumsum(lengths, dtype=np.int64)])
        places = np.repeat(starts - kept[:-1], lengths) + np.arange(kept[-1])
        return self._like(self._contents[places], kept)

    def __eq__(self, other: object) -> Any:
        """Compares row by row, as arrays do: with one string, or with as many rows."""
        if isinstance(other, str | bytes) and isinstance(self, Strings):
            rows = [other] * len(self)
        elif isinstance(other, Column | np.ndarray | list | tuple):
            rows = list(other) if isinstance(other, list | tuple) else other.tolist()
        else:
            return NotImplemented
        if not isinstance(rows, list) or len(rows) != len(self):
            raise InvalidArgumentError(f"== compares row by row, so it needs {len(self)} rows")
        return np.fromiter(map(operator.eq, self.tolist(), rows), bool, len(self))

    def __ne__(self, other: object) -> Any:
        equal = self.__eq__(other)
        return equal if equal is NotImplemented else ~equal

    def __repr__(self) -> str:
        shown = ", ".join([*map(repr, self[:6].tolist()), *["..."] * (len(self) > 6)])
        return f"<{type(self).__name__} of {len(self)}: {shown[:200]}>"


class Strings(Column):
    """A column of `str`, or of `bytes`: all their bytes, and n + 1 offsets.

    >>> names = Strings(["ann", "", "zoë"])
    >>> names[2], names.offsets.tolist()
    ('zoë', [0, 3, 3, 7])
    """

    __slots__ = ("_binary",)
    _binary: bool

    def __init__(
        self, strings: Iterable[str] | Iterable[bytes], binary: bool | None = None
    ) -> None:
        """`binary` says whether they are bytes. By default the first string does."""
        if hasattr(strings, "__arrow_c_array__") and binary is None:
            shared = Strings.from_arrow(strings)
            self._contents, self._offsets, self._binary = shared.data, shared.offsets, shared.binary
            return
        if isinstance(strings, str | bytes) or not isinstance(strings, Iterable):
            raise ArgumentTypeError(f"Strings takes a list of strings, not {strings!r:.60}")
        is_array = hasattr(strings, "__array__")  # Its own items may be no Python strings.
        items: Any = np.asarray(strings, object).tolist() if is_array else list(strings)
        items = items if isinstance(items, list) else [items]
        if binary is None:
            binary = isinstance(next(iter(items), None), bytes) or (
                isinstance(strings, np.ndarray) and strings.dtype.kind == "S"
            )
        kind = bytes if binary else str
        for row, item in enumerate(items):
            if not isinstance(item, kind):
                raise InvalidArgumentError(f"row {row} is {item!r:.60}, not a {kind.__name__}")
        try:
            encoded = items if binary else list(map(str.encode, items))
        except UnicodeEncodeError as error:
            raise InvalidArgumentError(f"UTF-8 cannot hold a string: {error}") from None
        self._contents = np.frombuffer(b"".join(encoded), np.uint8)
        self._offsets, self._binary = _offsets_of(encoded), binary

    def _like(self, contents: Any, offsets: Array) -> Strings:
        other = super()._like(contents, offsets)
        other._binary = self._binary
        return other

    def _row(self, contents: Any) -> str | bytes:
        return bytes(contents) if self._binary else str(contents, "utf-8", "surrogateescape")

    def _to_value(self) -> Any:
        items = lib.SW_ITEMS_BYTES if self._binary else lib.SW_ITEMS_TEXT
        return raw.sw_value_create_strings(items, self._contents, self._offsets)

    @property
    def data(self) -> Array:
        """All their bytes, as uint8. Text is UTF-8."""
        data: Array = self._contents
        return data

    @property
    def binary(self) -> bool:
        """Whether the rows are `bytes`, and not `str`."""
        return self._binary

    def tolist(self) -> list[Any]:
        """Returns a list of `str`, or of `bytes`."""
        data = self._contents.tobytes()
        return [self._row(data[a:b]) for a, b in itertools.pairwise(self._offsets.tolist())]

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        if copy is False:
            raise InvalidArgumentError("an array of Strings is always a copy")
        return np.array(self.tolist(), object if dtype is None else dtype)


class Ragged(Column):
    """A column of lists: row i is `values[offsets[i]:offsets[i + 1]]`, as in Arrow.

    >>> Ragged([4, 7, 9], [0, 2, 2, 3]).tolist()
    [[4, 7], [], [9]]

    `values` is an array, Strings or another Ragged. It is shared, so leave it unchanged.
    """

    __slots__ = ()

    def __init__(self, values: Any, offsets: Any) -> None:
        contents = as_column(values)
        if isinstance(contents, np.ndarray):
            contents = raw.sw_value_create_tensor(contents)
        checked = lib.sw_value_create_ragged(contents, offsets)
        self._contents, self._offsets = checked.values, checked.offsets

    @classmethod
    def from_lists(cls, lists: Iterable[Any], dtype: Any = None) -> Ragged:
        """Copies lists of numbers, of strings, or of arrays of one shape.

        `dtype` is NumPy's, `str` or `bytes`. Give it if every list may be empty.
        """
        rows = list(lists)
        if wrong := [
            row for row in rows if not isinstance(row, list | tuple | np.ndarray | Column)
        ]:
            raise InvalidArgumentError(f"expected lists, but one row is {wrong[0]!r:.60}")
        items = list(itertools.chain.from_iterable(rows))
        if dtype in (str, bytes):
            return cls(Strings(items, dtype is bytes), _offsets_of(rows))
        return cls(items if dtype is None and items else _array(items, dtype), _offsets_of(rows))

    def _row(self, contents: Any) -> Any:
        return RaggedRow(contents) if isinstance(contents, np.ndarray) else contents

    def _to_value(self) -> Any:
        return raw.sw_value_create_ragged(self._contents, self._offsets)

    @property
    def values(self) -> Any:
        """The items of all lists."""
        return self._contents

    def tolist(self) -> list[Any]:
        """Returns a list of lists."""
        items = self._contents.tolist()
        return [items[begin:end] for begin, end in itertools.pairwise(self._offsets.tolist())]


def as_column(source: Any) -> Any:
    """Returns an array of numbers, Strings, or a Ragged for lists and for rows of strings."""
    if isinstance(source, Column):
        return source
    if isinstance(source, list | tuple) and any(isinstance(s, str | bytes) for s in source):
        return Strings(source)  # NumPy would drop trailing NULs, and make text of numbers.
    try:
        array = as_array(source)
    except ValueError:
        if not isinstance(source, list | tuple):
            raise
        return Ragged.from_lists(source)
    except TypeError:
        if not hasattr(source, "__arrow_c_array__"):
            raise
        return _from_arrow(source)
    if array.dtype.kind == "f" and isinstance(source, list | tuple):
        # NumPy takes integers on both sides of 2**63 for floats.
        exact = np.asarray(source, object)
        if exact.size and all(isinstance(n, int | np.integer) and n >= 0 for n in exact.flat):
            return exact.astype(np.uint64)
    if array.dtype.kind not in "OSTU" or array.ndim == 0:
        return array
    if array.ndim > 1:
        rows, width, *rest = array.shape
        return Ragged(array.reshape(rows * width, *rest), np.arange(rows + 1) * width)
    has_lists = len(array) > 0 and isinstance(array[0], list | tuple | np.ndarray)
    return Ragged.from_lists(array) if has_lists else Strings(array)


def column_from_value(type_name: str, value: Any) -> Column:
    """Returns the Strings or the Ragged that shares a RawValue's memory."""
    column = object.__new__(Strings if type_name == "strings" else Ragged)
    column._contents = lib.sw_value_ragged_values(value)
    column._offsets = lib.sw_value_ragged_offsets(value)
    if isinstance(column, Strings):
        column._binary = lib.sw_value_items(value) == lib.SW_ITEMS_BYTES
    return column
