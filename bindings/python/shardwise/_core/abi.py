"""The C ABI, as the build generates it from the headers.

`lib` has every function and constant; tools/bindgen/signatures.py says how arguments convert. `raw`
has the functions that give tensors or values, and gives those as handles, which any call takes.
"""

from __future__ import annotations

from shardwise._core.errors import InvalidArgumentError
from shardwise._native import lib, raw

__all__ = ["constant", "constant_name", "lib", "raw"]

_CONSTANTS: dict[str, int] = {n: v for n, v in vars(lib).items() if n.startswith("SW_")}


def constant(prefix: str, name: object, what: str, least: int = 0) -> int:
    """Returns the constant that a lower-case name stands for: ("SW_REDUCTION_", "sum", "op")."""
    value = _CONSTANTS.get(prefix + name.upper()) if isinstance(name, str) else None
    if value is None or value < least:
        offered = (n for n, v in _CONSTANTS.items() if n.startswith(prefix) and v >= least)
        known = [n.removeprefix(prefix).lower() for n in offered]
        raise InvalidArgumentError(f"unknown {what} {name!r}; use one of {', '.join(known)}")
    return value


def constant_name(prefix: str, value: int) -> str:
    """The inverse of `constant`."""
    names = (n for n, v in _CONSTANTS.items() if v == value and n.startswith(prefix))
    return next(names).removeprefix(prefix).lower()
