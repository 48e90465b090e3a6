"""Tells whether a function is still as it was, without pickling it.

Where it refers only to plain objects and arrays, this compares the objects by identity and the
arrays with copies.
"""

from __future__ import annotations

import dis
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
_SENT_BY_REFERENCE = (Handle, types.ModuleType, np.number, np.bool_, np.ufunc)


class UnwatchableError(Exception):
    """Something could change unseen, or watching it would keep the function alive."""


def _global_names(code: types.CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from _global_names(constant)


def describe_code(code: types.CodeType) -> tuple[set[str], bool]:
    """Returns the globals that it reads, and whether it may rebind a name that is not its own."""
    names, rebinds = set(), False
    for step in dis.get_instructions(code):
        if step.opname in ("LOAD_GLOBAL", "LOAD_NAME", "LOAD_FROM_DICT_OR_GLOBALS"):
            names.add(step.argval)
        verb, _, where = step.opname.partition("_")
        is_outer = where == "DEREF" and step.argval in code.co_freevars
        rebinds |= verb in ("STORE", "DELETE") and (is_outer or where in ("GLOBAL", "ATTR"))
        if isinstance(step.argval, types.CodeType):
            inner_names, inner_rebinds = describe_code(step.argval)
            names, rebinds = names | inner_names, rebinds or inner_rebinds
    return names, rebinds or "globals" in names


def is_sent_by_name(target: Any) -> bool:
    """Whether it is a module, function or class that a worker imports."""
    return isinstance(target, types.ModuleType | np.ufunc) or _is_imported(target)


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


class Watch:
    """Remembers all that a function refers to, without holding the function itself."""

    def __init__(self, function: object) -> None:
        self._references: list[tuple[Callable[[], Iterable[Any]], tuple[Any, ...]]] = []
        self._arrays: list[_ArrayCopy] = []
        self._function_id = id(function)
        self._codes: list[types.CodeType] = []
        self._has_containers = False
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
        if kind in _CONSTANTS or isinstance(target, _SENT_BY_REFERENCE) or _is_imported(target):
            return ()
        if kind is types.FunctionType:
            return self._visit_function(target)
        if kind is functools.partial:
            return target.func, target.args, target.keywords, vars(target)
        if kind in (tuple, frozenset):
            return tuple(target)
        if kind in (list, set, dict):
            self._has_containers = True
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
        self._codes.append(function.__code__)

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

    @functools.cached_property
    def is_stateless(self) -> bool:
        """Whether a call leaves all that the function refers to as it was."""
        can_change = self._has_containers or self._arrays
        return not can_change and not any(describe_code(code)[1] for code in self._codes)

    def unchanged(self) -> bool:
        for read, before in self._references:
            now = tuple(read())
            if len(now) != len(before) or not all(map(operator.is_, now, before)):
                return False
        return not self._arrays or all(map(_ArrayCopy.unchanged, self._arrays))
