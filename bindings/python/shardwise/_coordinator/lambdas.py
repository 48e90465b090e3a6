"""Sends the code of a lambda once, though a loop makes a new lambda for each `schedule`.

    for i in range(n):
        coordinator.schedule(lambda: step(table, i))

The numbers, strings and handles that each one refers to travel as arguments, and the worker puts
the lambda together again. That is the same as sending it whole only if nothing else that it refers
to can change on the worker, so any other lambda is pickled.
"""

from __future__ import annotations

import dataclasses
import operator
import types
import weakref
from collections.abc import Callable
from typing import Any

from shardwise._coordinator.pickles import Pickles
from shardwise._coordinator.watch import CONTENTS, describe_code, is_sent_by_name
from shardwise._core.functions import Function
from shardwise._core.handle import can_be_leaf

_PLAIN = frozenset([type(None), bool, int, float, str, bytes])
# What a pickle of a function keeps of its module.
_MODULE_NAMES = ("__name__", "__package__", "__path__", "__file__")


def _referents(function: types.FunctionType, names: tuple[str, ...]) -> list[Any]:
    """Returns its globals with these names, what its closure holds, and then its defaults."""
    return [
        *map(function.__globals__.__getitem__, names),
        *map(CONTENTS, function.__closure__ or ()),
        *(function.__defaults__ or ()),
    ]


def _caller(function: Any, names: tuple[str, ...], places: list[int]) -> Callable[..., Any]:
    """Returns what calls `function`, with other values at `places` among its referents."""
    fixed = _referents(function, names)
    for place in places:
        fixed[place] = None
    module = {name: value for name in _MODULE_NAMES if (value := function.__globals__.get(name))}
    code, first_default = function.__code__, len(names) + len(function.__closure__ or ())

    # Being nested, these are pickled by value, so a worker of any release can run them.
    def assemble(referents: list[Any]) -> Any:
        scope = module | dict(zip(names, referents, strict=False))
        cells = tuple(map(types.CellType, referents[len(names) : first_default]))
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
    names: tuple[str, ...]
    places: list[int]

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return _caller(self.function(), self.names, self.places)(*args, **kwargs)

    def __reduce__(self) -> tuple[Any, ...]:
        return operator.getitem, ([_caller(self.function(), self.names, self.places)], 0)


@dataclasses.dataclass
class _Family:
    """The functions that have one code, as the last of them was."""

    code: object  # A weak reference, which forgets this.
    last: Callable[[], Any]
    names: tuple[str, ...] | None = None  # The globals that it reads.
    others: frozenset[str] = frozenset()  # Those that its module lacks, such as built-ins.
    # For each referent: None if it is an argument; else it, or a helper's Function.
    pattern: list[Any] = dataclasses.field(default_factory=list)
    helpers: list[object] = dataclasses.field(default_factory=list)  # Weak references, as `code`.
    template: tuple[Function, _Template] | None = None


class Lambdas:
    """The template of each code from which several functions were scheduled."""

    def __init__(self) -> None:
        self._helpers = Pickles()
        self._families: dict[int, _Family] = {}

    def split(self, function: types.FunctionType) -> tuple[Function, tuple[Any, ...], bool] | None:
        """Returns a Function, its first argument and whether it is new; or None to send it whole."""
        family = self._families.get(id(function.__code__))
        if family is None:
            code = weakref.ref(function.__code__, self._forgetter(function))
            self._families[id(function.__code__)] = _Family(code, weakref.ref(function))
            return None
        is_reused, family.last = family.last() is function, weakref.ref(function)
        if is_reused or function.__dict__ or function.__kwdefaults__:
            return None
        if family.names is None:
            used, rebinds = describe_code(function.__code__)
            if rebinds or "<" not in function.__qualname__:
                return None
            family.names = tuple(name for name in used if name in function.__globals__)
            family.others = frozenset(used).difference(family.names)
        if not function.__globals__.keys().isdisjoint(family.others):
            return None
        try:
            referents = _referents(function, family.names)
        except (KeyError, ValueError):  # One was deleted.
            return None
        values, pattern = [], []
        for referent in referents:
            if type(referent) in _PLAIN or can_be_leaf(referent):
                values.append(referent)
                pattern.append(None)
            elif is_sent_by_name(referent):
                pattern.append(referent)
            elif (helper := self._helpers.if_stateless(referent)) is not None:
                pattern.append(helper)
            else:
                return None
        if len(pattern) != len(family.pattern) or any(
            map(operator.is_not, pattern, family.pattern)
        ):
            helpers = [r for r, p in zip(referents, pattern, strict=True) if type(p) is Function]
            family.helpers = [weakref.ref(helper, self._forgetter(function)) for helper in helpers]
            family.pattern, family.template = pattern, None
            return None  # A template pays only if the pattern comes again.
        is_new = family.template is None
        if family.template is None:
            places = [place for place, fixed in enumerate(pattern) if fixed is None]
            made = _Template(family.last, family.names, places)
            family.template = Function(made), made
        family.template[1].function = family.last  # It is pickled when it is first sent.
        return family.template[0], tuple(values), is_new

    def _forgetter(self, function: types.FunctionType) -> Callable[[object], None]:
        lambdas, key = weakref.ref(self), id(function.__code__)

        def forget(_: object) -> None:
            if (alive := lambdas()) is not None:
                alive._families.pop(key, None)

        return forget

    def clear(self) -> None:
        self._families.clear()
        self._helpers.clear()
