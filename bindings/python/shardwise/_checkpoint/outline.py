"""A state as the C ABI takes it, and the outline of what that loses: see docs/formats.md."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np

from shardwise._core.errors import InvalidArgumentError
from shardwise._core.handle import Handle
from shardwise._values.table import Table

_INT64 = range(-(2**63), 2**63)
_KINDS = {bool: "bool", int: "int", float: "float", str: "string", bytes: "bytes"}


def is_big_int(leaf: Any) -> bool:
    """Whether it is an int of more than 64 bits, which crosses the C ABI as hexadecimal text."""
    return type(leaf) is int and leaf not in _INT64


def _text_keys(nest: Mapping[Any, Any], path: tuple[Any, ...]) -> dict[str, Any]:
    """Returns a dict's keys by their text."""
    where = "".join(f"[{step!r}]" for step in path)
    keys: dict[str, Any] = {}
    for key in nest:
        if not (isinstance(key, str) or (type(key) is int and key in _INT64)):
            raise InvalidArgumentError(
                f"state{where} has the key {key!r}; keys must be strings or 64-bit integers"
            )
        if (other := keys.setdefault(str(key), key)) is not key:
            raise InvalidArgumentError(
                f"state{where} has the keys {other!r} and {key!r}, which would be saved as one"
            )
    return keys


def _plain(nest: Any, leaf: Callable[[Any], Any], path: tuple[Any, ...]) -> Any:
    if isinstance(nest, Mapping):
        keys = _text_keys(nest, path)
        return {text: _plain(nest[key], leaf, (*path, key)) for text, key in keys.items()}
    if isinstance(nest, tuple | list):
        items = [_plain(item, leaf, (*path, index)) for index, item in enumerate(nest)]
        return items if isinstance(nest, list) else tuple(items)
    return leaf(nest)


def plain_state(state: Any, leaf: Callable[[Any], Any]) -> Any:
    """Returns it in plain containers, with text for keys, and `leaf` applied to each leaf."""
    try:
        return _plain(state, leaf, ())
    except RecursionError:
        raise InvalidArgumentError("the nest is too deep, or contains itself") from None


def leaves_of(state: Any) -> Iterator[Any]:
    """Yields the leaves in no set order, of any nest, even one that contains itself."""
    pending, seen = [state], {}
    while pending:
        nest = pending.pop()
        if not isinstance(nest, Mapping | tuple | list):
            yield nest
        elif id(nest) not in seen:
            seen[id(nest)] = nest
            pending.extend(nest.values() if isinstance(nest, Mapping) else nest)


def with_leaves(state: Any, plain: Any, leaf: Callable[[Any, Any], Any]) -> Any:
    """Returns `state`, keys and order, with what `leaf` makes of each leaf and that of `plain`."""
    if isinstance(state, Mapping):
        by_text = {str(key): item for key, item in plain.items()}
        made = {key: with_leaves(item, by_text[str(key)], leaf) for key, item in state.items()}
        return Counter(made) if isinstance(state, Counter) else made
    if isinstance(state, tuple | list):
        items = [with_leaves(*pair, leaf) for pair in zip(state, plain, strict=True)]
        return items if isinstance(state, list) else tuple(items)
    return leaf(state, plain)


def outline_of(state: Any) -> Any:
    """Returns the outline of a state that `plain_state` has accepted."""
    if isinstance(state, Mapping):
        outline: list[Any] = ["counter" if isinstance(state, Counter) else "dict"]
        for key, item in state.items():
            outline += [key if type(key) is int else str(key), outline_of(item)]
        return outline
    if isinstance(state, tuple | list):
        return ["list" if isinstance(state, list) else "tuple", *map(outline_of, state)]
    if state is None:
        return None
    if isinstance(state, np.generic):
        return "scalar"
    if isinstance(state, Table):
        return "table"
    if isinstance(state, Handle) and not hasattr(type(state), "dtype"):  # An iterator.
        return "bytes"
    return "bigint" if is_big_int(state) else _KINDS.get(type(state), "array")


def fill_outline(outline: Any, plain: Any, array: Callable[[Any], Any]) -> Any:
    """Returns the state that an outline describes, with `array` applied to each array."""
    if not isinstance(outline, list):
        if outline == "array":
            return array(plain)
        if outline == "table":
            return {part: array(tensor) for part, tensor in plain.items()}
        if outline == "scalar":
            return plain[()]
        return int(plain, 16) if outline == "bigint" else plain
    kind, *parts = outline
    if kind in ("dict", "counter"):
        entries = zip(parts[::2], parts[1::2], strict=True)
        made = {key: fill_outline(part, plain[str(key)], array) for key, part in entries}
        return Counter(made) if kind == "counter" else made
    items = [fill_outline(*pair, array) for pair in zip(parts, plain, strict=True)]
    return items if kind == "list" else tuple(items)
