"""Pull and push: all that a step reads, and then all its gradients, in one exchange each."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from shardwise._core.abi import lib
from shardwise._core.errors import ArgumentTypeError, InvalidArgumentError
from shardwise._core.handle import Handle
from shardwise._values.base import AbstractVariable
from shardwise._values.lookups import Lookup, cut_into_lists, on_all_ranks
from shardwise._values.table import Table

if TYPE_CHECKING:
    from shardwise import _calls


def _inner(name: str, key: Any) -> str:
    return f"{name}.{key}" if name else str(key)


def _like(nest: Any, items: list[Any]) -> Any:
    """Returns a list or a tuple, a named one too, of the same type."""
    return getattr(nest, "_make", list if isinstance(nest, list) else tuple)(items)


def _is_flat(nest: Any) -> bool:
    """A plain list of lookups is common, and may be long, so each walk takes it in one go."""
    return type(nest) is list and set(map(type, nest)) == {Lookup}


def _collect(nest: Any, name: str, names: list[str], found: list[Lookup]) -> Any:
    """Adds the lookups and their names to the lists, and returns a copy of the nest of them."""
    if type(nest) is not Lookup:
        if _is_flat(nest) and not name:
            names += map(str, range(len(nest)))
            found += nest
            return nest.copy()
        if isinstance(nest, Mapping):
            return {k: _collect(item, _inner(name, k), names, found) for k, item in nest.items()}
        if isinstance(nest, tuple | list):
            items = [_collect(item, _inner(name, i), names, found) for i, item in enumerate(nest)]
            return _like(nest, items)
        if nest is None:
            return None
        if not isinstance(nest, AbstractVariable):
            hint = "; give table.rows(keys) or table.bags(keys)" * isinstance(nest, Table)
            raise ArgumentTypeError(
                f"feature '{name}': pull reads variables and lookups, not a "
                f"{type(nest).__name__}{hint}"
            )
        nest = nest._whole()
    names.append(name)
    found.append(nest)
    return nest


def _fill(nest: Any, values: Iterator[Any]) -> Any:
    if type(nest) is Lookup:
        return cut_into_lists(nest, next(values)) if nest._lists else next(values)
    if type(nest) is dict:
        return {key: _fill(item, values) for key, item in nest.items()}
    return None if nest is None else _like(nest, [_fill(item, values) for item in nest])


def _match(nest: Any, given: Any, path: tuple[Any, ...], gradients: list[Any]) -> None:
    """Adds to `gradients` one for each lookup of `nest`. None stands for all that is under it."""
    if type(nest) is Lookup and not isinstance(given, dict):
        gradients.append(given if type(given) is np.ndarray else nest._gradient(given))
    elif _is_flat(nest) and type(given) is list and [*map(type, given)] == [np.ndarray] * len(nest):
        gradients += given
    elif type(nest) is dict and (
        given is None or (isinstance(given, Mapping) and given.keys() == nest.keys())
    ):
        for key, item in nest.items():
            _match(item, None if given is None else given[key], (*path, key), gradients)
    elif isinstance(nest, tuple | list) and (
        given is None or (isinstance(given, tuple | list) and len(given) == len(nest))
    ):
        for index, item in enumerate(nest):
            _match(item, None if given is None else given[index], (*path, index), gradients)
    elif nest is not None or given is not None:
        where = "".join(f"[{step!r}]" for step in path)
        raise InvalidArgumentError(
            f"gradients{where} is {_outline(given)}, but what was pulled is {_outline(nest)}; give "
            "the same nest, with None for what has no gradient"
        )


def _outline(nest: Any) -> str:
    if isinstance(nest, Mapping):
        return f"a dict of {list(nest)}"
    if isinstance(nest, tuple | list):
        return f"{len(nest)} items"
    return "None" if nest is None else "an array"


class Pulled(Handle, ctype="sw_pulled"):
    """What `pull` and `prefetch` give."""

    _nest: Any
    _sources: list[Any]

    @functools.cached_property
    def values(self) -> Any:
        """The same nest, of arrays. After a prefetch, this waits for them."""
        return _fill(self._nest, iter(lib.sw_pulled_values(self)))

    def push(self, gradients: Any) -> None:
        """Takes one optimizer step on each table and variable. A pull can be pushed once.

        `gradients` is the same nest as `values`, with None to leave something out. All of it is
        checked first: a gradient that is not finite is an InvalidArgumentError, and changes
        nothing. In a scheduled function the steps are taken when the function commits.
        """
        with on_all_ranks(self._sources):
            flat: list[Any] = []
            _match(self._nest, gradients, (), flat)
            lib.sw_pulled_push(self, None, flat)


def pull(nest: Any) -> Pulled:
    """Reads a nest of variables, `rows(...)` and `bags(...)`, with one round trip to the servers.

        pulled = sw.pull({"user": users.rows(keys), "w": weights})
        pulled.push(jax.grad(loss)(pulled.values))

    Each distinct key travels once each way. An error names the feature by its place in the nest.
    """
    pulled = _start(lib.sw_pull, nest)
    pulled.values = _fill(pulled._nest, iter(lib.sw_pulled_values(pulled)))
    return pulled


def prefetch(nest: Any) -> Pulled:
    """As `pull`, but it only asks the servers, so that you can compute while they answer."""
    return _start(lib.sw_prefetch, nest)


def _start(ask: Callable[[None, list[_calls.sw_lookup]], Pulled], nest: Any) -> Pulled:
    names: list[str] = []
    found: list[Lookup] = []
    try:
        nest = _collect(nest, "", names, found)
    except RecursionError:
        raise InvalidArgumentError("the nest is too deep, or contains itself") from None
    sources = [lookup._source for lookup in found if lookup._source._group_layout is not None]
    named: list[_calls.sw_lookup] = [
        {**lookup._fields, "name": name} for lookup, name in zip(found, names, strict=True)
    ]
    with on_all_ranks(sources):
        pulled = ask(None, named)
    pulled._nest, pulled._sources = nest, sources
    return pulled
