"""Python callables as the library's functions."""

from __future__ import annotations

import weakref
from collections.abc import Callable
from typing import Any

from shardwise._core.abi import lib
from shardwise._core.errors import ArgumentTypeError
from shardwise._core.garbage import collector
from shardwise._core.handle import Handle
from shardwise._core.pickling import deserialize_function

_LOADER = "shardwise/python-pickle"

# By name, the callables of those functions that come back from the library as their `target`.
stand_ins: weakref.WeakValueDictionary[str, Any] = weakref.WeakValueDictionary()


class Function(Handle, ctype="sw_function"):
    """A function that the library can call, and send to a worker.

    Wherever one is wanted, a callable or a registered name does as well. A callable travels as a
    pickle, made when it is first sent. Given a `name`, it travels by that name instead.
    """

    def __init__(self, fn: Callable[..., Any] | str, name: str | None = None) -> None:
        if isinstance(fn, str):
            self._take(lib.sw_function_from_name(fn))
        elif not callable(fn):
            raise ArgumentTypeError(f"expected a function or its name, not {fn!r}")
        elif name is None:
            self._take(lib.sw_function_create_serializable(_LOADER, fn))
        else:
            self._take(lib.sw_function_create(name, fn))

    def _adopt(self) -> Any:
        stand_in = stand_ins.get(lib.sw_function_name(self))
        return self if stand_in is None else stand_in.target

    @classmethod
    def _coerce(cls, argument: Any) -> Handle:
        return cls(argument)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return lib.sw_function_call(self, None, arguments(args, kwargs))

    def __repr__(self) -> str:
        return f"Function({lib.sw_function_name(self)!r})"


def arguments(args: Any, kwargs: Any = None) -> Any:
    """Returns positional and keyword arguments as the one value that a function takes."""
    return {"args": tuple(args), "kwargs": dict(kwargs)} if kwargs else tuple(args)


def register_function(name: str, fn: Callable[..., Any] | None) -> None:
    """Lets any coordinator, in any language, run `fn` here by `name`. None removes it."""
    if fn is not None and not isinstance(fn, Function):
        fn = Function(fn, name)
    lib.sw_register_function(name, fn)


def _load(payload: tuple[bytes, list[Handle]]) -> Function:
    return Function(collector.watch(deserialize_function(*payload)))


def register_loader() -> None:
    register_function(_LOADER, _load)
