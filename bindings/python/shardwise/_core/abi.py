"""`lib`: every function and constant of the C ABI, bound from its declaration on first use.

    mesh = lib.sw_mesh_from_string("x=2")     # raises, or returns the `out` parameters

| In C                                            | In Python                                      |
|-------------------------------------------------|------------------------------------------------|
| a returned `sw_error*`                          | an exception                                   |
| parameters named `out` or `out_*`               | results: one, or a tuple after any returned one|
| `sw_tensor`                                     | any array in, a NumPy array out                |
| `sw_value`                                      | any object or nest                             |
| another handle                                  | its `Handle` class; None is NULL               |
| a const pointer, then its `size_t` length       | one str, bytes, path or sequence               |
| a struct                                        | a dict of its fields, by these same rules      |
| a borrowed pointer, then `size_t* out_*`        | one str, bytes or tuple                        |
| a buffer to fill                                | a ctypes array, or `new_struct(name)`          |

`raw` is the same, but gives tensors and values as handles, which `lib` takes without conversion.
"""

from __future__ import annotations

import ctypes
import enum
import functools
from collections.abc import Callable, Sequence
from typing import Any, NoReturn

from shardwise import _native
from shardwise._core import marshal
from shardwise._core.errors import ArgumentTypeError, Error, InvalidArgumentError
from shardwise._core.handle import Handle, class_of
from shardwise._core.header import Variable
from shardwise._core.library import address_of_function, declared

_MAX_WORDS, _MAX_DOUBLES = 16, 4


class Kind(str, enum.Enum):
    """How the compiled module passes a parameter."""

    BOOL = "b"
    INT32 = "i"
    UINT32 = "I"
    INT64 = "q"
    UINT64 = "Q"
    DOUBLE = "d"
    TENSOR = "t"
    VALUE = "v"
    HANDLE = "h"
    TEXT = "s"
    WORDS = "w"
    ERROR = "e"
    NOTHING = "n"


_SCALARS = {
    ctypes.c_uint8: Kind.BOOL,
    ctypes.c_int32: Kind.INT32,
    ctypes.c_uint32: Kind.UINT32,
    ctypes.c_int64: Kind.INT64,
    ctypes.c_uint64: Kind.UINT64,
    ctypes.c_double: Kind.DOUBLE,
    None: Kind.NOTHING,
}
_CONVERTED = {"sw_tensor": Kind.TENSOR, "sw_value": Kind.VALUE}


def _is_output(variable: Variable) -> bool:
    if variable.name != "out" and not variable.name.startswith("out_"):
        return False
    is_buffer = variable.base in declared.structs or variable.base in ("char", "void")
    return variable.stars > (is_buffer or variable.base in declared.handles)


def _describe(variable: Variable, stars: int, is_output: bool, convert: bool) -> tuple[Any, ...]:
    """Describes a number or a handle. Any other pointer is described as its address."""
    if stars == 0:
        return _SCALARS[marshal.ctype_of(variable.base)], is_output, None, 0, None
    if stars > 1 or variable.base not in declared.handles:
        return Kind.UINT64, is_output, None, 0, None
    cls, release = class_of(variable.base), f"{variable.base}_release"
    is_owned = is_output and not variable.const and release in declared.functions
    return (
        _CONVERTED.get(variable.base, Kind.HANDLE) if convert else Kind.HANDLE,
        is_output,
        cls,
        address_of_function(release) if is_owned else 0,
        None if cls._adopt is Handle._adopt else cls._adopt,
    )


def _describe_parameter(group: Sequence[Variable], convert: bool) -> tuple[Any, ...]:
    first = group[0]
    if _is_output(first):
        return _describe(first, first.stars - 1, True, convert)
    if len(group) == 2 and first.stars == 1 and first.base in ("char", "void"):
        return Kind.TEXT, False, None, 0, None
    if first.stars == (first.base in declared.handles) and first.base not in declared.callbacks:
        return _describe(first, first.stars, False, True)
    return Kind.WORDS, False, marshal.converter(group), 0, None


def _reading_array(function: Callable[..., Any], element: Variable) -> Callable[..., Any]:
    """Wraps a function whose results are the address and the length of a borrowed array."""

    def call(*args: Any) -> Any:
        address, count = function(*args)
        if not address:
            return None
        if element.base not in ("char", "void"):
            return tuple(
                (marshal.ctype_of(element.base) * count).from_buffer_copy(
                    ctypes.string_at(address, count * ctypes.sizeof(marshal.ctype_of(element.base)))
                )
            )
        data = ctypes.string_at(address, count)
        return data.decode(errors="surrogateescape") if element.base == "char" else data

    return call


def _bind(name: str, convert: bool) -> Callable[..., Any]:
    result, parameters = declared.functions[name].result, declared.functions[name].parameters
    doubles = sum((p.base, p.stars) == ("double", 0) for p in parameters)
    if doubles > _MAX_DOUBLES or len(parameters) > _MAX_WORDS:
        raise TypeError(f"{name} has too many parameters to bind")

    results = [p._replace(stars=p.stars - 1) for p in parameters if _is_output(p)]
    if result.base != "sw_error" and (result.base != "void" or result.stars):
        results.insert(0, result)
    lends_array = (
        [(r.stars, r.const) for r in results] == [(1, True), (0, False)]
        and results[0].base not in declared.handles
        and results[1].base == "size_t"
    )
    if result.base == "sw_error" and not result.const and name != "sw_error_create":
        returned: tuple[Any, ...] = (Kind.ERROR, False, None, 0, None)
    elif result.base == "char" and not lends_array:
        returned = (Kind.TEXT, False, None, 0, None)
    else:
        returned = _describe(result, result.stars, False, convert)
    described = tuple(_describe_parameter(group, convert) for group in marshal.groups(parameters))
    function = _native.bind(name, address_of_function(name), returned, described)
    return _reading_array(function, results[0]) if lends_array else function


class _Library:
    def __init__(self, convert: bool) -> None:
        self._bind = functools.partial(_bind, convert=convert)
        vars(self).update(declared.constants)

    def __getattr__(self, name: str) -> Any:
        if name not in declared.functions:
            raise AttributeError(f"the C headers declare no {name}")
        setattr(self, name, function := self._bind(name))
        return function


lib: Any = _Library(convert=True)
raw: Any = _Library(convert=False)


def raise_bad_argument(function: str, index: int, exception: BaseException) -> NoReturn:
    """Raises the failure to convert an argument as an Error that names the argument."""
    is_ours = isinstance(exception, Error)
    if not isinstance(exception, TypeError | ValueError | OverflowError):
        raise exception
    name = list(marshal.groups(declared.functions[function].parameters))[index][0].name
    kind = ArgumentTypeError if isinstance(exception, TypeError) else InvalidArgumentError
    raise kind(f"bad argument '{name}': {exception}") from (None if is_ours else exception)


def constant(prefix: str, name: object, what: str, least: int = 0) -> int:
    """Returns the constant that a lower-case name stands for: ("SW_REDUCTION_", "sum", "op")."""
    value = declared.constants.get(prefix + name.upper()) if isinstance(name, str) else None
    if value is None or value < least:
        offered = (n for n, v in declared.constants.items() if n.startswith(prefix) and v >= least)
        known = [n.removeprefix(prefix).lower() for n in offered]
        raise InvalidArgumentError(f"unknown {what} {name!r}; use one of {', '.join(known)}")
    return value


def constant_name(prefix: str, value: int) -> str:
    """The inverse of `constant`."""
    names = (n for n, v in declared.constants.items() if v == value and n.startswith(prefix))
    return str(next(names)).removeprefix(prefix).lower()
