"""The specs of strings and lists."""

from __future__ import annotations

import dataclasses
from typing import Any

from shardwise._core.abi import lib, raw
from shardwise._core.arrays import as_dtype, dtype_number, numpy_dtype
from shardwise._core.errors import InvalidArgumentError

_ITEMS: dict[type, int] = {str: lib.SW_ITEMS_TEXT, bytes: lib.SW_ITEMS_BYTES}


def _extents(shape: Any) -> tuple[int | None, ...]:
    if shape is None:
        raise InvalidArgumentError("the rank of strings or lists must be known; give a shape")
    return tuple(None if extent == -1 else extent for extent in shape)


def _to_value(shape: tuple[int | None, ...], dtype: Any, ragged_rank: int) -> Any:
    extents = [-1 if extent is None else extent for extent in shape]
    if isinstance(dtype, type):
        return raw.sw_value_create_ragged_spec(_ITEMS[dtype], 0, extents, 0)
    numbers = dtype_number(dtype)
    return raw.sw_value_create_ragged_spec(lib.SW_ITEMS_NUMBERS, numbers, extents, ragged_rank)


@dataclasses.dataclass(frozen=True, init=False)
class StringsSpec:
    """Describes one string, with the shape (), or Strings. `dtype` is `str` or `bytes`."""

    shape: tuple[int | None, ...]
    dtype: type

    def __init__(self, shape: Any = (None,), dtype: type = str) -> None:
        object.__setattr__(self, "shape", _extents(shape))
        object.__setattr__(self, "dtype", dtype)
        if len(self.shape) > 1 or not (dtype is str or dtype is bytes):
            raise InvalidArgumentError(
                "a StringsSpec has at most one axis, of str or bytes; for lists, use a RaggedSpec"
            )

    def _to_value(self) -> Any:
        return _to_value(self.shape, self.dtype, 0)

    def __repr__(self) -> str:
        return f"StringsSpec(shape={self.shape}, dtype={self.dtype.__name__})"


@dataclasses.dataclass(frozen=True, init=False)
class RaggedSpec:
    """Describes a Ragged, with a shape such as (None, None), or a RaggedRow, such as (None,).

    `dtype` may be `str` or `bytes`. The `ragged_rank` axes after the first are lists: by default,
    all that have no extent. A RaggedRow has none.
    """

    shape: tuple[int | None, ...]
    dtype: Any
    ragged_rank: int

    def __init__(self, shape: Any, dtype: Any, ragged_rank: int | None = None) -> None:
        extents = _extents(shape)
        is_text = dtype is str or dtype is bytes
        if is_text and len(extents) < 2:
            raise InvalidArgumentError("one list of strings is Strings; give a StringsSpec")
        if is_text:
            ragged_rank = len(extents) - 1
        elif ragged_rank is None:
            ragged_rank = max((axis for axis, n in enumerate(extents) if n is None), default=0)
        extents = tuple(None if 0 < axis <= ragged_rank else n for axis, n in enumerate(extents))
        object.__setattr__(self, "shape", extents)
        object.__setattr__(self, "dtype", dtype if is_text else as_dtype(dtype))
        object.__setattr__(self, "ragged_rank", ragged_rank)
        self._to_value()  # Checks them.

    def _to_value(self) -> Any:
        return _to_value(self.shape, self.dtype, self.ragged_rank)

    def __repr__(self) -> str:
        dtype = self.dtype.__name__ if isinstance(self.dtype, type) else repr(self.dtype.name)
        return f"RaggedSpec(shape={self.shape}, dtype={dtype}, ragged_rank={self.ragged_rank})"


def column_spec_from_value(value: Any) -> StringsSpec | RaggedSpec:
    """Returns the spec that a RawValue holds."""
    shape: Any = lib.sw_value_spec_shape(value)
    items = lib.sw_value_items(value)
    if items == lib.SW_ITEMS_NUMBERS:
        dtype = numpy_dtype(lib.sw_value_spec_dtype(value))
        return RaggedSpec(shape, dtype, lib.sw_value_spec_ragged_rank(value))
    text = str if items == lib.SW_ITEMS_TEXT else bytes
    return StringsSpec(shape, text) if len(shape) < 2 else RaggedSpec(shape, text)
