"""Sends a scheduled function once, and again only when it has changed.

A function always runs as it was when it was scheduled. Pickling it each time to find out would cost
more than all the rest of `schedule`, so where it can, this watches what the function refers to.
"""

from __future__ import annotations

import dataclasses
import operator
import types
import weakref
from collections.abc import Callable
from typing import Any

from shardwise._coordinator.watch import UnwatchableError, Watch
from shardwise._core.functions import Function
from shardwise._core.pickling import serialize_function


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
        self._known: dict[Any, tuple[Function, Watch | _Pickle]] = {}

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
        memory: Watch | _Pickle
        try:
            memory = Watch(function)
        except (UnwatchableError, ValueError):
            memory = _Pickle(reference)
        self._known[key] = known = Function(_Unowned(reference)), memory
        return known[0], True

    def knows(self, function: types.FunctionType) -> bool:
        return id(function) in self._known

    def clear(self) -> None:
        self._known.clear()
