"""Lets a worker keep a Python object as it is, where the library would keep only its pickle."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from shardwise._core.columns import Column
from shardwise._core.functions import Function, stand_ins
from shardwise._data.dataset import Dataset
from shardwise._data.iterator import Iterator
from shardwise._values.base import AbstractVariable

_MAX_DESCRIBED_DEPTH = 8
_CONSTANTS = (type(None), bool, int, float, str, bytes)
_LIBRARY_OBJECTS = (np.generic, Column, AbstractVariable, Dataset, Iterator)


def _is_native(value: Any) -> bool:
    """Whether the library holds it without loss, and can pass it to any language."""
    if type(value) is tuple:
        return all(map(_is_native, value))
    if type(value) is np.ndarray:
        return value.dtype.kind in "biufc"
    return type(value) in _CONSTANTS or isinstance(value, _LIBRARY_OBJECTS)


def _native_part(value: Any, depth: int = 0) -> Any:
    """Returns a nest with None for each leaf that would have to be pickled."""
    if depth < _MAX_DESCRIBED_DEPTH:
        if type(value) in (tuple, list):
            return type(value)(_native_part(item, depth + 1) for item in value)
        if type(value) is dict and all(type(key) is str for key in value):
            return {key: _native_part(item, depth + 1) for key, item in value.items()}
    return value if _is_native(value) or type(value) is np.ndarray else None


class _StandIn:
    """The worker calls it for the object's spec, or, when that is read, for the `whole` of it."""

    def __init__(self, target: Any) -> None:
        self.target = target

    def __call__(self, whole: bool) -> Any:
        return self.target if whole else _native_part(self.target)


def call_and_keep(fn: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """Runs on a worker. Returns the result of the call, or a function that stands in for it."""
    result = fn(*args, **kwargs)
    if _is_native(result):
        return result
    stand_in = _StandIn(result)
    name = f"shardwise/kept/{id(stand_in)}"
    function = Function(stand_in, name)
    stand_ins[name] = stand_in
    return function
