"""Decides how each C function looks from Python, by the conventions of the headers.

    mesh = lib.sw_mesh_from_string("x=2")     # Raises, or returns the `out` parameters.

| In C                                          | In Python                                       |
|-----------------------------------------------|-------------------------------------------------|
| a returned `sw_error*`                        | an exception                                    |
| parameters named `out` or `out_*`             | results: one, or a tuple after any returned one |
| `sw_tensor`                                   | any array in, a NumPy array out                 |
| `sw_value`                                    | any object or nest                              |
| another handle                                | its `Handle` class; None is NULL                |
| a const pointer, then its `size_t` length     | one str, bytes, path or sequence                |
| a struct                                      | a dict of its fields; None leaves a field zero  |
| a borrowed pointer, then `size_t* out_*`      | one str, bytes or tuple                         |
| `sw_call_fn`, up to its `sw_release_fn`       | one callable                                    |
| any other pointer                             | an address; a capsule may be given for one      |

Release functions are left out, since a `Handle` calls its own.
"""

from __future__ import annotations

import enum
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from tools.bindgen.declarations import Declarations, Variable

_LENGTH = re.compile(r"(.*_)?(size|count|rank|length)|num_.*")


class Kind(enum.Enum):
    """What one Python argument, field or result is in C."""

    FLAG = enum.auto()
    SIGNED = enum.auto()
    UNSIGNED = enum.auto()
    REAL = enum.auto()
    TENSOR = enum.auto()
    VALUE = enum.auto()
    HANDLE = enum.auto()
    STRUCT = enum.auto()
    STRUCT_POINTER = enum.auto()
    TEXT = enum.auto()  # With a size, or else NUL-terminated.
    TEXTS = enum.auto()
    ARRAY = enum.auto()
    CALLABLE = enum.auto()
    ADDRESS = enum.auto()


_NUMBERS = {
    **dict.fromkeys(("int8_t", "int16_t", "int32_t", "int64_t", "intptr_t"), Kind.SIGNED),
    **dict.fromkeys(("uint8_t", "uint16_t", "uint32_t", "uint64_t"), Kind.UNSIGNED),
    **dict.fromkeys(("uintptr_t", "size_t"), Kind.UNSIGNED),
    **dict.fromkeys(("float", "double"), Kind.REAL),
}
_CONVERTED = {"sw_tensor": Kind.TENSOR, "sw_value": Kind.VALUE}


class Item(NamedTuple):
    """One Python object, and the C variables that stand for it, such as a pointer and a length."""

    kind: Kind
    variables: Sequence[Variable]
    element: Item | None = None  # Of an ARRAY.

    @property
    def first(self) -> Variable:
        return self.variables[0]


class Signature(NamedTuple):
    """A function. `outputs` are the variables that its `out` parameters point to."""

    name: str
    parameters: list[Variable]
    returned: Variable | None  # Unless it is void or an error to raise.
    can_fail: bool
    inputs: list[Item]
    outputs: list[Variable]
    results: list[Item]

    @property
    def has_raw_form(self) -> bool:
        return any(result.kind in _CONVERTED.values() for result in self.results)


def _pointee(pointer: Variable) -> Variable:
    ctype = pointer.ctype.rpartition("*")[0].strip().removesuffix("const").strip()
    return pointer._replace(stars=pointer.stars - 1, ctype=ctype)


class Api:
    """The functions and structs of some headers, as Python sees them."""

    def __init__(self, declared: Declarations) -> None:
        self.declared = declared
        releases = {f"{handle}_release" for handle in declared.handles}
        self.functions = [self._signature(n) for n in declared.functions if n not in releases]
        self.structs = {name: self._fields(name) for name in declared.structs}

    def _number(self, base: str) -> Kind | None:
        return _NUMBERS.get(self.declared.aliases.get(base, base))

    def _single(self, variable: Variable) -> Item:
        """Describes a variable that is neither text nor an array."""
        base, stars = variable.base, variable.stars
        if stars == 0 and (number := self._number(base)):
            return Item(number, [variable])
        if stars == 0 and base in self.declared.structs:
            return Item(Kind.STRUCT, [variable])
        if stars == 1 and base in self.declared.handles:
            return Item(_CONVERTED.get(base, Kind.HANDLE), [variable])
        if stars == 0 and base not in self.declared.callbacks:
            raise ValueError(f"Python has no conversion for `{variable.ctype} {variable.name}`")
        return Item(Kind.ADDRESS, [variable])

    def _input(self, variables: Sequence[Variable]) -> Item:
        """Describes the first of `variables`, with those after it that belong to it."""
        first, base = variables[0], variables[0].base
        if base == "sw_call_fn" and "sw_release_fn" in (bases := [v.base for v in variables]):
            return Item(Kind.CALLABLE, variables[: bases.index("sw_release_fn") + 1])
        if not first.const or first.stars <= (base in self.declared.handles):
            return self._single(first)
        is_texts = (base, first.stars) == ("char", 2)
        width = 1 + (is_texts and [v.ctype for v in variables[1:2]] == ["const size_t*"])
        has_length = any(
            v.ctype == "size_t" and _LENGTH.fullmatch(v.name) for v in variables[width : width + 1]
        )
        group = variables[: width + has_length]
        if is_texts:
            return Item(Kind.TEXTS, group)
        if first.stars == 1 and (base == "char" or (base == "void" and has_length)):
            return Item(Kind.TEXT, group)
        if first.stars == 1 and base in self.declared.structs and not has_length:
            return Item(Kind.STRUCT_POINTER, group)
        if self._number(base) or base in self.declared.structs or base in self.declared.handles:
            return Item(Kind.ARRAY, group, self._single(_pointee(first)))
        return self._single(first)

    def _inputs(self, variables: Sequence[Variable]) -> Iterator[Item]:
        while variables:
            yield (item := self._input(variables))
            variables = variables[len(item.variables) :]

    def _fields(self, struct: str) -> list[Item]:
        fields = self.declared.structs[struct]
        given = [f for f in fields if f.name != "struct_size" and not f.name.startswith("reserved")]
        if arrays := [field.name for field in given if field.length]:
            raise ValueError(f"{struct}.{arrays[0]} is an array; make it a pointer and a length")
        return list(self._inputs(given))

    def _is_output(self, parameter: Variable) -> bool:
        is_named_so = parameter.name.partition("_")[0] == "out"
        return is_named_so and parameter.stars > (self._number(parameter.base) is None)

    def _results(self, variables: Sequence[Variable]) -> Iterator[Item]:
        while variables:
            first = variables[0]
            item = self._single(first)
            if item.kind is Kind.ADDRESS and first.const and first.stars == 1:
                has_length = [v.ctype for v in variables[1:2]] == ["size_t"]
                if first.base == "char" or (first.base == "void" and has_length):
                    item = Item(Kind.TEXT, variables[: 1 + has_length])
                elif has_length and self._number(first.base):
                    item = Item(Kind.ARRAY, variables[:2], self._single(_pointee(first)))
            yield item
            variables = variables[len(item.variables) :]

    def _signature(self, name: str) -> Signature:
        prototype = self.declared.functions[name]
        result, parameters = prototype.result._replace(name="returned_"), prototype.parameters
        can_fail = result.ctype == "sw_error*" and name != "sw_error_create"
        returned = None if can_fail or result.ctype == "void" else result
        outputs = [_pointee(p) for p in parameters if self._is_output(p)]
        inputs = self._inputs([p for p in parameters if not self._is_output(p)])
        results = self._results([returned, *outputs] if returned else outputs)
        return Signature(
            name, parameters, returned, can_fail, _flagged(inputs), outputs, _flagged(results)
        )


def _flagged(items: Iterator[Item]) -> list[Item]:
    """Makes each `uint8_t` a truth value. In a struct or an array it stays a number."""
    return [i._replace(kind=Kind.FLAG) if i.first.ctype == "uint8_t" else i for i in items]
