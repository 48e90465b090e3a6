"""Turns a callable and its arguments into a call that the library can queue."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from shardwise._coordinator.items import check_items
from shardwise._coordinator.lambdas import Lambdas
from shardwise._coordinator.pickles import Pickles
from shardwise._coordinator.remote_value import FIRST_WAIT_SECONDS, RemoteValue, wait_for_handle
from shardwise._core.abi import constant, lib, raw
from shardwise._core.errors import ArgumentTypeError
from shardwise._core.functions import Function, arguments
from shardwise._data.functions import FunctionLike

if TYPE_CHECKING:
    from shardwise import _calls


def updates_number(name: str | None) -> int:
    return 0 if name is None else constant("SW_UPDATES_", name, "updates", least=1)


def checked_arguments(args: Sequence[Any] | None, kwargs: Mapping[str, Any] | None) -> Any:
    if not isinstance(args, tuple | list | None) or not (
        kwargs is None or isinstance(kwargs, Mapping)
    ):
        raise ArgumentTypeError("args must be a tuple or list, such as (x,), and kwargs a dict")
    return arguments(args or (), kwargs)


def _call_with(fn: Callable[..., Any], args: Any, kwargs: Any, *element: Any) -> Any:
    return fn(*element, *args, **kwargs)


def captured(fn: Any, args: Any, kwargs: Any, refusal: ArgumentTypeError) -> Callable[..., Any]:
    """Returns `fn` with its arguments bound, after the library has refused them.

    A variable inside some other object, such as a model, can travel only in a function's pickle.
    """
    if not (args or kwargs) or isinstance(fn, Function) or not callable(fn):
        raise refusal
    bound = functools.partial(_call_with, fn, tuple(args or ()), dict(kwargs or {}))
    return functools.update_wrapper(bound, fn, assigned=("__qualname__",), updated=())


def queue(
    coordinator: Any,
    function: object,
    given: object,
    options: _calls.sw_schedule_options | None,
    timeout: float | None,
) -> RemoteValue:
    """Schedules one call, and waits for room in the queue."""
    send = lib.sw_coordinator_schedule
    value = (
        send(coordinator, function, given, options, FIRST_WAIT_SECONDS) if timeout is None else None
    )
    if value is None:
        poll = functools.partial(send, coordinator, function, given, options)
        value = wait_for_handle(poll, timeout, "room in the queue")
    return value


class Calls:
    """What one coordinator remembers of the callables that it has sent."""

    def __init__(self) -> None:
        self.pickles = Pickles()
        self.lambdas = Lambdas()

    def clear(self) -> None:
        self.pickles.clear()
        self.lambdas.clear()

    def prepare(
        self,
        fn: FunctionLike,
        updates: str | None,
        keep_results: bool = True,
        known: tuple[Function, bool] | None = None,
    ) -> tuple[Function, _calls.sw_schedule_options | None]:
        """Returns the Function and the options. None is faster, and a label is given only once."""
        function, is_new = known or self.pickles.function_of(fn)
        if updates is None and keep_results and not is_new:
            return function, None
        return function, {
            "label": getattr(fn, "__qualname__", type(fn).__name__) if is_new else None,
            "updates": updates_number(updates),
            "discard_results": not keep_results,
        }

    def map_items(
        self,
        coordinator: Any,
        fn: FunctionLike,
        items: Iterable[Any],
        args: Sequence[Any] | None,
        kwargs: Mapping[str, Any] | None,
        keep_results: bool,
        updates: str | None,
    ) -> list[RemoteValue]:
        """Schedules a call for each item, so that an item travels only to the worker it runs on."""
        check_items(items)
        checked_arguments(args, kwargs)  # Checks them, even if there is no item.
        function, options = self.prepare(fn, updates, keep_results)
        is_lazy = isinstance(items, Iterator)  # A generator may change what `fn` refers to.

        def convert(item: Any) -> tuple[object, object]:
            current = self.pickles.function_of(fn)[0] if is_lazy else function
            given = (item, *(args or ()))
            try:
                return current, raw.sw_value_share(arguments(given, kwargs))
            except ArgumentTypeError as refusal:
                return captured(fn, given, kwargs, refusal), ()

        calls: Iterable[tuple[object, object]] = map(convert, items)
        if isinstance(items, list | tuple):
            calls = list(calls)  # If one cannot be pickled, none is queued.
        values = []
        for call in calls:
            value = queue(coordinator, *call, options, None)
            if keep_results:
                values.append(value)
        return values
