"""Reads the declarations of Shardwise's C headers, which keep to a small subset of C99."""

from __future__ import annotations

import re
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

_COMMENT = re.compile(r"/\*.*?\*/", re.DOTALL)
_DIRECTIVE = re.compile(r'^(?:#.*|extern "C" \{|\})$', re.MULTILINE)
_FUNCTION = re.compile(r"SW_API\s+([^;(]*?)\s*\b(sw_\w+)\s*\(([^;]*)\);")
_CALLBACK = re.compile(r"typedef\s+([^;({]*?)\s*\(\*(sw_\w+)\)\s*\(([^;]*)\);")
_STRUCT = re.compile(r"typedef struct\s*\w*\s*\{([^}]*)\}\s*(sw_\w+);")
_HANDLE = re.compile(r"typedef struct sw_\w+ (sw_\w+);")
_ALIAS = re.compile(r"typedef (u?int\d+_t) (sw_\w+);")
_CONSTANT = re.compile(r"\b(SW_\w+)\s*=\s*(-?\w+)\s*[,}]")
_DECLARATOR = re.compile(r"(.*?)\s*(\w+)\s*(?:\[(\w+)\])?", re.DOTALL)


class Variable(NamedTuple):
    """A parameter, a field or a result. `const sw_mesh* const*` has base sw_mesh and 2 stars."""

    name: str
    base: str
    stars: int
    const: bool
    length: str | None  # Of a field that is an array.
    ctype: str  # The whole type, as C spells it.


class Prototype(NamedTuple):
    """A function or a callback type. Its parts are parsed when they are asked for."""

    returns: str
    takes: str

    @property
    def result(self) -> Variable:
        return _variable(f"{self.returns} result")

    @property
    def parameters(self) -> list[Variable]:
        return [] if self.takes.strip() == "void" else _variables(self.takes, ",")


def _variable(text: str) -> Variable:
    match = _DECLARATOR.fullmatch(text.strip())
    if match is None:
        raise ValueError(f"cannot read the C declaration {text!r}")
    words = match[1].replace("*", " ").split()
    base = " ".join(word for word in words if word not in ("const", "struct"))
    ctype = " ".join(match[1].split())
    return Variable(match[2], base, ctype.count("*"), words[0] == "const", match[3], ctype)


def _variables(text: str, separator: str) -> list[Variable]:
    return [_variable(part) for part in text.split(separator) if part.strip()]


class Declarations:
    """What a set of headers declares, by name."""

    def __init__(self, headers: Iterable[Path]) -> None:
        source = "\n".join(path.read_text(encoding="utf-8") for path in headers)
        code = _DIRECTIVE.sub("", _COMMENT.sub("", source))
        self.functions = {n: Prototype(r, p) for r, n, p in _FUNCTION.findall(code)}
        self.callbacks = {n: Prototype(r, p) for r, n, p in _CALLBACK.findall(code)}
        self.structs = {name: _variables(body, ";") for body, name in _STRUCT.findall(code)}
        self.handles = set(_HANDLE.findall(code))
        self.aliases = {name: base for base, name in _ALIAS.findall(code)}
        self.constants = {name: int(value, 0) for name, value in _CONSTANT.findall(code)}
