"""Pickles, for the functions and objects that only Python can read."""

from __future__ import annotations

import collections
import functools
import io
import pickle
import types
import weakref
from collections.abc import Callable, Sequence
from typing import Any

from shardwise._core.errors import Error, InvalidArgumentError
from shardwise._core.handle import Handle, can_be_leaf

# By id, the owner of each object that must not travel as a copy. Its `_why_not_copied` says why.
owners: weakref.WeakValueDictionary[int, Any] = weakref.WeakValueDictionary()


@functools.cache
def _pickler_class() -> Any:
    import cloudpickle

    def reduce_code(code: types.CodeType) -> tuple[Any, ...]:
        """Keeps the file's name, which cloudpickle may leave out, for the sake of tracebacks."""
        make, fields = cloudpickle.Pickler.dispatch_table[types.CodeType](code)
        return make, tuple(code.co_filename if f == "<dynamic-code>" else f for f in fields)

    def reducer_override(self: Any, target: object) -> Any:
        if (owner := owners.get(id(target))) is not None:
            raise InvalidArgumentError(owner._why_not_copied)
        return cloudpickle.Pickler.reducer_override(self, target)

    table = collections.ChainMap({types.CodeType: reduce_code}, cloudpickle.Pickler.dispatch_table)
    members = {"dispatch_table": table, "reducer_override": reducer_override}
    return type("Pickler", (cloudpickle.Pickler,), members)


@functools.cache
def _setting_aside_class() -> Any:
    members = {"persistent_id": lambda self, target: self.set_aside(target)}
    return type("Pickler", (_pickler_class(),), members)


def pickle_object(target: object, set_aside: Callable[[object], int | None] | None = None) -> bytes:
    """Pickles anything, lambdas too. `set_aside` may give an object a number to stand for it."""
    file = io.BytesIO()
    pickler = (_pickler_class() if set_aside is None else _setting_aside_class())(file)
    pickler.set_aside = set_aside
    try:
        pickler.dump(target)
    except Error:
        raise
    except Exception as error:
        name = getattr(target, "__qualname__", f"this {type(target).__name__}")
        raise InvalidArgumentError(f"{name} cannot be pickled to be sent: {error}") from error
    return file.getvalue()


def serialize_function(function: Callable[..., Any]) -> tuple[bytes, list[Handle]]:
    """Returns a function's pickle, and the objects that it captures, which travel beside it."""
    captured: dict[int, tuple[int, Handle]] = {}

    def set_aside(target: object) -> int | None:
        if can_be_leaf(target):
            return captured.setdefault(id(target), (len(captured), target))[0]
        return None

    return pickle_object(function, set_aside), [handle for _, handle in captured.values()]


class _Unpickler(pickle.Unpickler):
    def __init__(self, data: bytes, captured: Sequence[Handle]) -> None:
        super().__init__(io.BytesIO(data))
        self._captured = captured

    def persistent_load(self, number: int) -> Handle:
        return self._captured[number]


def deserialize_function(data: bytes, captured: Sequence[Handle]) -> Any:
    """The inverse of `serialize_function`."""
    return _Unpickler(data, captured).load()
