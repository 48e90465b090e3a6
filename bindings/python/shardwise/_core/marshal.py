"""Python arguments as C pointers: arrays, strings, structs and callbacks.

This is the slow and general path. Numbers, handles, tensors, values and plain strings are converted
in the compiled module.
"""

from __future__ import annotations

import ctypes
import functools
import operator
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from shardwise._core.errors import ArgumentTypeError
from shardwise._core.handle import class_of, coerce, raise_closed
from shardwise._core.header import Variable
from shardwise._core.library import declared

# Gives the C words of one Python argument, and after them something to keep alive during the call.
Converter = Callable[[Any], tuple[Any, ...]]

_SCALARS: dict[str, Any] = {
    "double": ctypes.c_double,
    "size_t": ctypes.c_size_t,
    **{f"{u}int{n}_t": getattr(ctypes, f"c_{u}int{n}") for u in ("", "u") for n in (8, 16, 32, 64)},
    "intptr_t": ctypes.c_int64,
    "uintptr_t": ctypes.c_uint64,
}
_LENGTHS = ("size", "count", "rank", "length")


def ctype_of(base: str, stars: int = 0) -> Any:
    """Returns the ctypes type of a C type. Every pointer is a c_void_p."""
    if stars > 0 or base in declared.callbacks:
        return ctypes.c_void_p
    if base in declared.structs:
        return struct_type(base)
    return None if base == "void" else _SCALARS[declared.aliases.get(base, base)]


@functools.cache
def struct_type(name: str) -> type[ctypes.Structure]:
    """Returns the ctypes class of a struct in the headers."""

    def field_type(field: Variable) -> Any:
        ctype = ctype_of(field.base, field.stars)
        if field.length is None:
            return ctype
        return ctype * (declared.constants.get(field.length) or int(field.length))

    fields = [(field.name, field_type(field)) for field in declared.structs[name]]
    return type(name, (ctypes.Structure,), {"_fields_": fields})


@functools.cache
def callback_type(name: str) -> Any:
    """Returns the ctypes class of a callback type. Pointers reach the callback as integers."""
    prototype = declared.callbacks[name]
    parts = (prototype.result, *prototype.parameters)
    return ctypes.CFUNCTYPE(*(ctype_of(part.base, part.stars) for part in parts))


def _is_length(variable: Variable) -> bool:
    is_named_so = variable.name.rpartition("_")[2] in _LENGTHS or variable.name.startswith("num_")
    return variable.base == "size_t" and variable.stars == 0 and is_named_so


def groups(variables: Sequence[Variable]) -> Iterator[Sequence[Variable]]:
    """Yields each parameter or field with the lengths that follow it: one Python value each."""
    at = 0
    while at < len(variables):
        first, rest, width = variables[at], variables[at + 1 :], 1
        is_array = first.const and first.stars > (first.base in declared.handles)
        if is_array and (first.base, first.stars) == ("char", 2) and rest:
            width += (rest[0].base, rest[0].stars, rest[0].const) == ("size_t", 1, True)
        if is_array and len(rest) >= width and _is_length(rest[width - 1]):
            width += 1
        yield variables[at : at + width]
        at += width


def encode(text: Any) -> bytes:
    """Returns the bytes of a string, a path or a bytes-like object."""
    if isinstance(text, os.PathLike):
        return os.fsencode(text)
    if isinstance(text, str):
        return text.encode(errors="surrogateescape")
    if isinstance(text, bytes | bytearray | memoryview):
        return bytes(text)
    raise ArgumentTypeError(f"expected a string or bytes, not {type(text).__name__}")


def _number(ctype: Any, value: Any) -> Any:
    if ctype is ctypes.c_double:
        return float(value)
    number = operator.index(value)
    if ctype(number).value != number:
        raise OverflowError(f"{number} is out of range")
    return number


def _element(base: str, stars: int, value: Any, kept: list[Any]) -> Any:
    """Returns what to store in one C variable, and adds to `kept` what that points to."""
    if stars == 0 and base in declared.structs:
        return _struct(base, value, kept)
    if stars == 0 and base not in declared.callbacks:
        return _number(ctype_of(base), value)
    if base in declared.handles and stars == 1 and (value is not None or base == "sw_value"):
        kept.append(handle := coerce(class_of(base), value))
        return handle._address or raise_closed(handle)
    if value is None or (type(value) is int and (base == "void" or stars == 0)):
        return value or 0
    if stars == 0:
        kept.append(value)
        return ctypes.cast(value, ctypes.c_void_p).value
    if base in declared.structs and isinstance(value, Mapping):
        value = [value]
    return _array(base, stars - 1, value, kept)[0]


def _array(base: str, stars: int, values: Any, kept: list[Any]) -> tuple[int, int]:
    """Returns the address and length of `values` as a C array."""
    if values is None:
        return 0, 0
    if isinstance(values, ctypes.Array | ctypes.Structure):
        kept.append(values)
        return ctypes.addressof(values), len(values) if isinstance(values, ctypes.Array) else 1
    if stars == 0 and base in ("char", "void"):
        kept.append(data := encode(values))
        return ctypes.cast(ctypes.c_char_p(data), ctypes.c_void_p).value or 0, len(data)
    if isinstance(values, str):
        raise ArgumentTypeError(f"expected a sequence, not the string {values!r}")
    items = [_element(base, stars, value, kept) for value in values]
    kept.append(array := (ctype_of(base, stars) * len(items))(*items))
    return ctypes.addressof(array), len(items)


def _words(group: Sequence[Variable], value: Any, kept: list[Any]) -> list[Any]:
    first, *lengths = group
    if first.base == "char" and value is not None and first.stars > len(lengths):
        texts = [value] if first.stars == 1 else value
        if not any(n.stars for n in lengths) and any(b"\0" in encode(text) for text in texts):
            raise ValueError("it contains a NUL character")
    if not lengths:
        return [_element(first.base, first.stars, value, kept)]
    address, count = _array(first.base, first.stars - 1, value, kept)
    sizes = [len(encode(text)) for text in value or ()] if lengths[0].stars else None
    return [address, *(_array("size_t", 0, sizes, kept)[0] if n.stars else count for n in lengths)]


@functools.cache
def _field_groups(name: str) -> dict[str, Sequence[Variable]]:
    return {group[0].name: group for group in groups(declared.structs[name])}


def _struct(name: str, fields: Any, kept: list[Any]) -> Any:
    if isinstance(fields, struct_type(name)):
        return fields
    struct = new_struct(name)
    for key, value in fields.items():
        if value is not None:
            group = _field_groups(name)[key]
            for field, word in zip(group, _words(group, value, kept), strict=True):
                setattr(struct, field.name, word)
    return struct


def new_struct(name: str) -> Any:
    """Returns a zeroed struct, with its struct_size set if it has one."""
    struct = struct_type(name)()
    if "struct_size" in _field_groups(name):
        struct.struct_size = ctypes.sizeof(struct)
    return struct


def converter(group: Sequence[Variable]) -> Converter:
    """Returns the converter of a pointer parameter and its lengths."""

    def convert(value: Any) -> tuple[Any, ...]:
        kept: list[Any] = []
        return (*_words(group, value, kept), kept)

    return convert
