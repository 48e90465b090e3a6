"""Sends the code of a lambda once, though a loop makes a new lambda for each `schedule`.

    for i in range(n):
        coordinator.schedule(lambda: step(table, i))

The numbers, strings and handles that each one refers to travel as arguments, and the worker puts
the lambda together again. That is the same as sending it whole only if nothing else that it refers
to can change on the worker, so any other lambda is pickled.
"""

from __future__ import annotations

import builtins
import dataclasses
import dis
import functools
import operator
import types
import weakref
from collections.abc import Callable
from typing import Any

from shardwise._coordinator.watch import CONTENTS, UnwatchableError, is_sent_by_name
from shardwise._core.functions import Function
from shardwise._core.handle import can_be_leaf

_PLAIN = frozenset([type(None), bool, int, float, str, bytes])
# What a pickle of a function keeps of its module.
_MODULE_NAMES = ("__name__", "__package__", "__path__", "__file__")
_LONGEST_PATTERN = 256
_MOST_FAMILIES = 1024
_ARGUMENT, _ABSENT = object(), object()  # These stand in a pattern for a value, and for no global.


@functools.lru_cache(1024)
def _describe(code: types.CodeType) -> tuple[tuple[str, ...], bool]:
    """Returns the globals that it reads, and whether it may rebind a name that is not its own."""
    names, rebinds = set(), False
    for step in dis.get_instructions(code):
        if step.opname in ("LOAD_GLOBAL", "LOAD_NAME", "LOAD_FROM_DICT_OR_GLOBALS"):
            names.add(step.argval)
        verb, _, where = step.opname.partition("_")
        is_outer = where == "DEREF" and step.argval in code.co_freevars
        rebinds |= verb in ("STORE", "DELETE") and (is_outer or where in ("GLOBAL", "ATTR"))
        if isinstance(step.argval, types.CodeType):
            inner_names, inner_rebinds = _describe(step.argval)
            names, rebinds = names.union(inner_names), rebinds or inner_rebinds
    return tuple(sorted(names)), rebinds or not names.isdisjoint(["globals", "setattr", "vars"])


def _referents(function: types.FunctionType) -> list[Any]:
    """Returns the globals that it reads, what its closure holds, and then its defaults."""
    names, rebinds = _describe(function.__code__)
    if rebinds or function.__dict__ or function.__kwdefaults__:
        raise UnwatchableError
    return [
        *(function.__globals__.get(name, _ABSENT) for name in names),
        *map(CONTENTS, function.__closure__ or ()),
        *(function.__defaults__ or ()),
    ]


def _add_to_pattern(pattern: list[Any], referent: Any) -> None:
    """Adds objects that stay the same ones for as long as the referent's pickle would."""
    if type(referent) in _PLAIN or referent is _ABSENT or is_sent_by_name(referent):
        pattern.append(referent)
    elif can_be_leaf(referent):
        pattern.append(weakref.ref(referent))
    elif type(referent) is types.FunctionType and len(pattern) < _LONGEST_PATTERN:
        pattern += weakref.ref(referent), referent.__code__
        for inner in _referents(referent):  # Recursion ends at the limit.
            _add_to_pattern(pattern, inner)
    else:
        raise UnwatchableError


def _caller(function: Any, places: list[int]) -> Callable[..., Any]:
    """Returns what calls `function`, with other values at `places` among its referents."""
    code, fixed = function.__code__, _referents(function)
    names = _describe(code)[0]
    present = {name: place for place, name in enumerate(names) if fixed[place] is not _ABSENT}
    fixed = [None if at in places or item is _ABSENT else item for at, item in enumerate(fixed)]
    module = {
        name: function.__globals__[name] for name in _MODULE_NAMES if name in function.__globals__
    }
    first_cell, first_default = len(names), len(names) + len(code.co_freevars)

    # Being nested, these are pickled by value, so a worker of any release can run them.
    def assemble(referents: list[Any]) -> Any:
        scope = {name: referents[place] for name, place in present.items()}
        scope |= module | {"__builtins__": vars(builtins)}
        cells = tuple(map(types.CellType, referents[first_cell:first_default]))
        return types.FunctionType(code, scope, None, tuple(referents[first_default:]), cells)

    def call(values: Any, /, *args: Any, **kwargs: Any) -> Any:
        referents = fixed.copy()
        for place, value in zip(places, values, strict=True):
            referents[place] = value
        return assemble(referents)(*args, **kwargs)

    # The pickle of a whole function also imports the submodules that its code names.
    vars(call)["model"] = assemble(fixed)
    return call


@dataclasses.dataclass
class _Template:
    """Pickles as the caller of a lambda that it does not keep alive."""

    function: Callable[[], Any]
    places: list[int]

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return _caller(self.function(), self.places)(*args, **kwargs)

    def __reduce__(self) -> tuple[Any, ...]:
        return operator.getitem, ([_caller(self.function(), self.places)], 0)


@dataclasses.dataclass
class _Family:
    """The functions that have one code, as the last of them was."""

    last: Callable[[], Any]
    pattern: list[Any] | None = None
    anchors: list[object] = dataclasses.field(default_factory=list)  # Weak references.
    template: tuple[Function, _Template] | None = None


class Lambdas:
    """The template of each code from which several functions were scheduled."""

    def __init__(self) -> None:
        self._families: dict[int, tuple[types.CodeType, _Family]] = {}

    def split(self, function: types.FunctionType) -> tuple[Function, tuple[Any, ...], bool] | None:
        """Returns a Function, its first argument and whether it is new. None sends it whole."""
        code = function.__code__
        if (known := self._families.get(id(code))) is None:
            if len(self._families) >= _MOST_FAMILIES:
                self.clear()
            self._families[id(code)] = code, _Family(weakref.ref(function))
            return None
        family = known[1]
        is_reused, family.last = family.last() is function, weakref.ref(function)
        if is_reused or "<" not in function.__qualname__:
            return None
        values: list[Any] = []
        places: list[int] = []
        pattern: list[Any] = []
        try:
            for place, referent in enumerate(_referents(function)):
                if type(referent) in _PLAIN or can_be_leaf(referent):
                    values.append(referent)
                    places.append(place)
                    pattern.append(_ARGUMENT)
                else:
                    _add_to_pattern(pattern, referent)
        except (UnwatchableError, ValueError):  # The second is for a deleted variable.
            return None
        last = family.pattern
        if last is None or len(pattern) != len(last) or any(map(operator.is_not, pattern, last)):
            self._start_anew(family, pattern, id(code))
            return None  # A template pays only if the pattern comes again.
        is_new = family.template is None
        if family.template is None:
            made = _Template(family.last, places)
            family.template = Function(made), made
        family.template[1].function = family.last  # It is pickled when it is first sent.
        return family.template[0], tuple(values), is_new

    def _start_anew(self, family: _Family, pattern: list[Any], key: int) -> None:
        """A template holds its helpers' variables, so it goes when any of those does."""
        lambdas = weakref.ref(self)

        def forget(_: object) -> None:
            if (alive := lambdas()) is not None:
                alive._families.pop(key, None)

        family.anchors = [weakref.ref(one(), forget) for one in pattern if type(one) is weakref.ref]
        family.pattern, family.template = pattern, None

    def clear(self) -> None:
        self._families.clear()
