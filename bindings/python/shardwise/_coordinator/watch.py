"""Tells whether a function is still as it was, without pickling it.

Where it refers only to plain objects and arrays, this compares the objects by identity and the
arrays with copies.
"""

from __future__ import annotations

import functools
import operator
import sys
import types
import weakref
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np

from shardwise._core.arrays import Array
from shardwise._core.handle import Handle

# Past this, a pickle is about as quick.
_MAX_REFERENCES = 1024

CONTENTS = operator.attrgetter("cell_contents")
_CONSTANTS = frozenset(
    [type(None), type(...), bool, int, float, complex, str, bytes, range, types.CodeType]
)
_SENT_BY_REFERENCE = (Handle, np.number, np.bool_)


class UnwatchableError(Exception):
    """Something could change unseen, or watching it would keep the function alive."""


def _global_names(code: types.CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from _global_names(constant)


@functools.cache
def _modules_by_value() -> Callable[[], set[str]]:
    import cloudpickle

    return cloudpickle.list_registry_pickle_by_value  # type: ignore[no-any-return]


def is_sent_by_name(target: Any) -> bool:
    """Whether it is a module, function or class that a worker imports."""
    if isinstance(target, np.ufunc):
        return True
    if isinstance(target, types.ModuleType):
        module = getattr(target, "__name__", "")
        found = sys.modules.get(module)
    else:
        module = getattr(target, "__module__", "") if callable(target) else ""
        if not isinstance(module, str) or module in ("", "__main__"):
            return False
        found = getattr(sys.modules.get(module), str(getattr(target, "__name__", "")), None)
    if found is not target:
        return False
    by_value = _modules_by_value()()
    return not by_value or not any(f"{module}.".startswith(f"{name}.") for name in by_value)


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


class Watch:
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
                raise UnwatchableError
            if id(target) not in seen:
                seen[id(target)] = target
                pending.extend(self._visit(target))
            if len(seen) + len(pending) > _MAX_REFERENCES:
                raise UnwatchableError

    def _watch(self, read: Callable[[], Iterable[Any]]) -> tuple[Any, ...]:
        now = tuple(read())
        self._references.append((read, now))
        return now

    def _visit(self, target: Any) -> Iterable[Any]:
        """Starts watching `target`, and returns what it refers to."""
        kind = type(target)
        if kind in _CONSTANTS or isinstance(target, _SENT_BY_REFERENCE) or is_sent_by_name(target):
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
            raise UnwatchableError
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
                *map(CONTENTS, now.__closure__ or ()),
            )

        watched = self._function_id
        places = [at for at, target in enumerate(read()) if id(target) == watched]
        if not places:
            return self._watch(read)
        if id(function) != watched and places[-1] >= len(names):
            raise UnwatchableError  # This helper owns it, as in a closure, not just names it.
        # The function is recursive, or has the name of an attribute that it uses.
        return self._watch(lambda: (... if id(target) == watched else target for target in read()))

    def unchanged(self) -> bool:
        for read, before in self._references:
            now = tuple(read())
            if len(now) != len(before) or not all(map(operator.is_, now, before)):
                return False
        return not self._arrays or all(map(_ArrayCopy.unchanged, self._arrays))
