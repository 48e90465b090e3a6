"""The base of the classes that wrap C handles."""

from __future__ import annotations

import atexit
import contextlib
import os
import weakref
from collections.abc import Callable
from typing import Any, ClassVar, NoReturn, TypeGuard

from shardwise import _native
from shardwise._core.errors import ArgumentTypeError, FailedPreconditionError

_classes: dict[str, type[Handle]] = {}
_process_bound: weakref.WeakValueDictionary[int, Handle] = weakref.WeakValueDictionary()
_inherited: set[int] = set()


class Handle(_native.Handle):
    """Owns a C handle, and releases it when collected or on `_release()`.

        class Mesh(Handle, ctype="sw_mesh"):
            def __init__(self, text: str) -> None:
                self._take(lib.sw_mesh_from_string(text))

    A C function that gives an `sw_mesh*` then returns a Mesh, made without `__init__`.
    """

    _ctype: ClassVar[str]

    def __init_subclass__(cls, ctype: str | None = None, **options: Any) -> None:
        super().__init_subclass__(**options)
        if ctype is not None:
            cls._ctype = ctype
            _classes[ctype] = cls

    def _adopt(self) -> Any:
        """Finishes a handle that C gave, and returns what stands for it, such as a subclass."""
        return self

    @classmethod
    def _coerce(cls, argument: object) -> Handle:
        """Makes a handle of this class from an argument that is not one."""
        raise ArgumentTypeError(f"expected a {cls.__name__}, not {type(argument).__name__}")

    def _bind_to_process(self) -> None:
        """Marks a handle that has threads or children: a fork forgets it, and an exit ends it."""
        _process_bound[id(self)] = self

    def _at_exit(self) -> None:
        self._release()

    def __repr__(self) -> str:
        return f"<shardwise.{type(self).__name__}>"

    def __reduce__(self) -> Any:
        raise ArgumentTypeError(
            f"a {type(self).__name__} cannot be pickled or copied; to use it in a scheduled "
            "function, pass it as an argument, by itself or in a tuple, list or dict"
        )


def class_of(ctype: str) -> tuple[type[Handle], Callable[[Any], Any] | None]:
    """Returns the class of a C type, a plain one if no module has one, and any `_adopt` of it."""
    if ctype not in _classes:
        type(ctype, (Handle,), {}, ctype=ctype)
    cls = _classes[ctype]
    return cls, None if cls._adopt is Handle._adopt else cls._adopt


def can_be_leaf(target: object) -> TypeGuard[Handle]:
    """Whether it is a handle that a value can hold, and so one that can travel."""
    return isinstance(target, Handle) and hasattr(_native.raw, f"{target._ctype}_to_value")


def raise_closed(handle: Handle) -> NoReturn:
    why = "belongs to the process that forked this one" if id(handle) in _inherited else "is closed"
    raise FailedPreconditionError(f"this {type(handle).__name__} {why}; make a new one")


def _forget_parents_handles() -> None:
    for handle in list(_process_bound.values()):
        handle._detach()
        _inherited.add(id(handle))
    _process_bound.clear()


def _end_handles() -> None:
    with contextlib.ExitStack() as endings:  # The last first, and all even if one raises.
        endings.callback(_native.begin_exit)
        for handle in list(_process_bound.values()):
            endings.callback(handle._at_exit)


os.register_at_fork(after_in_child=_forget_parents_handles)
atexit.register(_end_handles)
