"""Sends a scheduled function once, and again only when it has changed.

A function always runs as it was when it was scheduled. Pickling it each time to find out would cost
more than all the rest of `schedule`, so where it refers only to plain objects and arrays, this
compares the objects by identity and the arrays with copies.
"""

from __future__ import annotations

import dataclasses
import functools
import operator
import sys
import types
import weakref
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np

from shardwise._core.arrays import Array
from shardwise._core.functions import Function
from shardwise._core.handle import Handle
from shardwise._core.pickling import serialize_function

# Past this, a pickle is about as quick.
_MAX_REFERENCES = 1024

_CONTENTS = operator.attrgetter("cell_contents")
_CONSTANTS = frozenset(
    [type(None), type(...), bool, int, float, complex, str, bytes, range, types.CodeType]
)
_SENT_BY_REFERENCE = (Handle, types.ModuleType, np.number, np.bool_, np.ufunc)


class _UnwatchableError(Exception):
    """Something could change unseen, or watching it would keep the function alive."""


def _global_names(code: types.CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from _global_names(constant)


def _is_imported(target: Any) -> bool:
    """Whether it is a function or class that a worker imports by name."""
    module = getattr(target, "__module__", None)
    if not callable(target) or not isinstance(module, str) or module == "__main__":
        return False
    return getattr(sys.modules.get(module), str(getattr(target, "__name__", "")), None) is target


def _form(array: Array) -> tuple[Any, ...]:
    return array.dtype, array.shape, array.strides, array.flags.writeable


class _ArrayCopy:
    """Remembers an array by its contents.

    Being read-only proves nothing: it can be made writable for a moment, or be written to through
    another array or buffer.
    """

    def __init__(self, array: Array) -> None:
        self._array, self._form, self._data = array, _form(array), array.ravel("K").tobytes()

    def unchanged(self) -> bool:
        array: Any = self._array
        # In the same form it has the same size. Unlike ==, startswith compares without a copy.
        return _form(array) == self._form and self._data.startswith(array.ravel("K"))


class _Watch:
    """Remembers all that a function refers to, without holding the function itself."""

    def __init__(self, function: object) -> None:
        self._references: list[tuple[Callable[[], Iterable[Any]], tuple[Any, ...]]] = []
        self._arrays: list[_ArrayCopy] = []
        self._function_id = id(function)
        seen: dict[int, object] = {}
        pending = list(self._visit(function))
        while pending:
            target = pending.pop()
            if target is function:
                raise _UnwatchableError
            if id(target) not in seen:
                seen[id(target)] = target
                pending.extend(self._visit(target))
            if len(seen) + len(pending) > _MAX_REFERENCES:
                raise _UnwatchableError

    def _watch(self, read: Callable[[], Iterable[Any]]) -> tuple[Any, ...]:
        now = tuple(read())
        self._references.append((read, now))
        return now

    def _visit(self, target: Any) -> Iterable[Any]:
        """Starts watching `target`, and returns what it refers to."""
        kind = type(target)
        if kind in _CONSTANTS or isinstance(target, _SENT_BY_REFERENCE) or _is_imported(target):
            return ()
        if kind is types.FunctionType:
            return self._visit_function(target)
        if kind is functools.partial:
            return target.func, target.args, target.keywords, vars(target)
        if kind in (tuple, frozenset):
            return tuple(target)
        if kind in (list, set, dict):
            return self._watch(lambda: (*target, *target.values()) if kind is dict else target)
        dtype = target.dtype if kind is np.ndarray else target
        # The names of a dtype's fields can be changed in place.
        if not isinstance(dtype, np.dtype) or dtype.hasobject or dtype.names is not None:
            raise _UnwatchableError
        if kind is np.ndarray:
            self._arrays.append(_ArrayCopy(target))
        return ()

    def _visit_function(self, function: types.FunctionType) -> tuple[Any, ...]:
        names = tuple(set(_global_names(function.__code__)))
        alive: Any = weakref.ref(function)

        def read() -> tuple[Any, ...]:
            now = alive()
            return (
                *map(now.__globals__.get, names),
                now.__code__,
                now.__defaults__,
                now.__kwdefaults__,
                *now.__dict__.values(),
                *map(_CONTENTS, now.__closure__ or ()),
            )

        watched = self._function_id
        places = [at for at, target in enumerate(read()) if id(target) == watched]
        if not places:
            return self._watch(read)
        if id(function) != watched and places[-1] >= len(names):
            raise _UnwatchableError  # This helper owns it, as in a closure, not just names it.
        # The function is recursive, or has the name of an attribute that it uses.
        return self._watch(lambda: (... if id(target) == watched else target for target in read()))

    def unchanged(self) -> bool:
        for read, before in self._references:
            now = tuple(read())
            if len(now) != len(before) or not all(map(operator.is_, now, before)):
                return False
        return not self._arrays or all(map(_ArrayCopy.unchanged, self._arrays))


class _Pickle:
    """Remembers a function by its pickle."""

    def __init__(self, reference: Callable[[], Any]) -> None:
        self._reference = reference
        self._data, self._captured = serialize_function(reference())

    def unchanged(self) -> bool:
        data, captured = serialize_function(self._reference())
        return data == self._data and all(map(operator.is_, captured, self._captured))


def _itself(function: Callable[..., Any]) -> Callable[..., Any]:
    return function


@dataclasses.dataclass
class _Unowned:
    """Pickles as a function that it does not keep alive."""

    reference: Callable[[], Any]

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self.reference()(*args, **kwargs)

    def __reduce__(self) -> tuple[Any, ...]:
        return _itself, (self.reference(),)


class Pickles:
    """The Function of each callable that is still alive."""

    def __init__(self) -> None:
        self._known: dict[Any, tuple[Function, _Watch | _Pickle]] = {}

    def function_of(self, function: Any) -> tuple[Function, bool]:
        """Returns a Function, to send while `function` is held, and whether it is new."""
        is_method = type(function) is types.MethodType
        key = (id(function.__self__), id(function.__func__)) if is_method else id(function)
        known = self._known.get(key)
        try:
            if known is not None and known[1].unchanged():
                return known[0], False
        except ValueError:  # A closure's variable was deleted.
            pass
        if isinstance(function, Function) or not callable(function):
            return function if isinstance(function, Function) else Function(function), False
        pickles = weakref.ref(self)

        def forget(_: object) -> None:
            if (alive := pickles()) is not None:
                alive._known.pop(key, None)

        try:
            reference = (weakref.WeakMethod if is_method else weakref.ref)(function, forget)
        except TypeError:
            return Function(function), True
        memory: _Watch | _Pickle
        try:
            memory = _Watch(function)
        except (_UnwatchableError, ValueError):
            memory = _Pickle(reference)
        self._known[key] = known = Function(_Unowned(reference)), memory
        return known[0], True

    def clear(self) -> None:
        self._known.clear()
