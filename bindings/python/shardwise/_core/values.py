"""The leaves of values that the compiled module leaves to Python, and nests."""

from __future__ import annotations

import pickle
from collections.abc import Mapping
from typing import Any

import numpy as np

from shardwise import _native
from shardwise._core.abi import lib, raw
from shardwise._core.arrays import TensorSpec, as_array, dtype_number, numpy_dtype
from shardwise._core.column_specs import RaggedSpec, StringsSpec, column_spec_from_value
from shardwise._core.columns import Column, RaggedRow, column_from_value
from shardwise._core.errors import InvalidArgumentError
from shardwise._core.handle import Handle, can_be_leaf
from shardwise._core.pickling import pickle_object


class RawValue(Handle, ctype="sw_value"):
    """A value that has not been converted."""

    def convert(self) -> Any:
        """Returns it as Python objects."""
        return _native.read_value(self._address)


def leaf_to_value(leaf: Any) -> Any:
    """Returns the RawValue of a handle, a spec or a column. Anything else is pickled."""
    if isinstance(leaf, RawValue):
        return leaf
    if can_be_leaf(leaf):
        return getattr(raw, f"{leaf._ctype}_to_value")(leaf)
    if isinstance(leaf, Column | StringsSpec | RaggedSpec):
        return leaf._to_value()
    if isinstance(leaf, RaggedRow) and leaf.dtype.kind not in "OSTUMm":
        return (raw.sw_value_create_ragged_row if leaf.ndim else raw.sw_value_create_tensor)(leaf)
    if isinstance(leaf, TensorSpec):
        extents = [-1 if extent is None else extent for extent in leaf.shape or ()]
        return raw.sw_value_create_spec(dtype_number(leaf.dtype), extents, leaf.shape is None)
    if isinstance(leaf, np.generic | np.memmap) or (
        hasattr(type(leaf), "__dlpack__") and not isinstance(leaf, np.ndarray)
    ):
        array = as_array(leaf)
        if array.dtype.kind not in "OSUMm":
            return raw.sw_value_create_tensor(array)
    return raw.sw_value_create_opaque(pickle_object(leaf))


def unpickle(data: bytes) -> Any:
    return pickle.loads(data)


def object_from_value(type_name: str, address: int) -> Any:
    value = RawValue._borrow(address)
    if type_name in ("strings", "ragged"):
        return column_from_value(type_name, value)
    if type_name == "ragged_spec":
        return column_spec_from_value(value)
    return getattr(lib, f"sw_{type_name}_from_value")(value)


def spec_from_value(address: int) -> TensorSpec:
    value = RawValue._borrow(address)
    return TensorSpec(lib.sw_value_spec_shape(value), numpy_dtype(lib.sw_value_spec_dtype(value)))


def plain_nest(nest: Any, leaf: Any = lambda leaf: leaf) -> Any:
    """Returns a nest as plain tuples, lists and dicts, with `leaf` applied to each leaf.

    A named tuple or an ordered dict would otherwise cross the C ABI whole, as a pickle.
    """
    if isinstance(nest, Mapping):
        if wrong := [key for key in nest if not isinstance(key, str)]:
            raise InvalidArgumentError(f"the keys of a nest must be strings, not {wrong[0]!r}")
        return {str(key): plain_nest(item, leaf) for key, item in nest.items()}
    if isinstance(nest, tuple | list):
        items = [plain_nest(item, leaf) for item in nest]
        return items if isinstance(nest, list) else tuple(items)
    return leaf(nest)


def _numbered(nest: Any) -> tuple[Any, list[Any]]:
    """Returns the nest with a number for each leaf, and the leaves by number."""
    leaves: list[Any] = []

    def number(leaf: Any) -> int:
        leaves.append(leaf)
        return len(leaves) - 1

    try:
        return plain_nest(nest, number), leaves
    except RecursionError:
        raise InvalidArgumentError("the nest is too deep, or contains itself") from None


def flatten(nest: Any) -> list[Any]:
    """Returns the leaves of a nest, depth first, a dict's by sorted key. None is a leaf."""
    numbered, leaves = _numbered(nest)
    return [leaves[number] for number in lib.sw_value_flatten(numbered)]


def pack_sequence_as(structure: Any, leaves: Any) -> Any:
    """The inverse of `flatten`: returns `structure`, in plain containers, with other leaves."""
    leaves = list(leaves)
    packed = lib.sw_value_pack_as(_numbered(structure)[0], list(range(len(leaves))))
    return plain_nest(packed, leaves.__getitem__)
