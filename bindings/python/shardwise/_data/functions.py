"""Adapts Python's callables and generators to what the library expects of a dataset's functions."""

from __future__ import annotations

import dataclasses
import functools
import inspect
from collections.abc import Callable, Iterable
from typing import Any

from shardwise._core.errors import (
    ArgumentTypeError,
    FailedPreconditionError,
    InvalidArgumentError,
    mark_as_cancellation,
)
from shardwise._core.functions import Function
from shardwise._data.leaves import element_nest

# A callable, or the name under which one is registered.
FunctionLike = Callable[..., Any] | str


@dataclasses.dataclass(frozen=True)
class InputContext:
    """Tells a dataset function which worker's input it is building."""

    num_workers: int = 1
    worker_index: int = 0
    replicas_per_worker: int = 1

    @property
    def num_replicas(self) -> int:
        """The replicas of all workers."""
        return self.num_workers * self.replicas_per_worker

    def per_replica_batch_size(self, global_batch_size: int) -> int:
        """Returns one replica's share of a batch, which must divide evenly."""
        if global_batch_size % self.num_replicas:
            raise InvalidArgumentError(
                f"a batch of {global_batch_size} does not divide among {self.num_replicas} replicas"
            )
        return global_batch_size // self.num_replicas


def _adapt(function: FunctionLike, adapter: Callable[..., Any]) -> FunctionLike:
    """Returns `adapter` bound to a Python callable. Anything else is already in the right form."""
    if isinstance(function, Function) or not callable(function):
        return function
    return functools.partial(adapter, function)


def _call_for_element(function: Callable[..., Any], *args: Any) -> Any:
    try:
        return element_nest(function(*args))
    except BaseException as exception:
        if not isinstance(exception, Exception):  # Such as the exit of a signal's handler.
            mark_as_cancellation(exception)  # So that ignore_errors does not skip it.
        raise


def element_function(function: FunctionLike) -> FunctionLike:
    """Lets a function return named tuples and other mappings as well as plain nests."""
    return _adapt(function, _call_for_element)


def _call_with_context(make: Callable[..., Any], fields: dict[str, int]) -> Any:
    context = InputContext(**fields)
    try:
        inspect.signature(make).bind()
    except (TypeError, ValueError):
        return make(context)
    return make()


def dataset_function(make: FunctionLike) -> FunctionLike:
    """Lets a dataset function take an InputContext, or, if it can be called so, nothing."""
    return _adapt(make, _call_with_context)


class _Opener:
    """Starts a pass over a generator, and returns the function that advances it."""

    def __init__(self, generate: Callable[[], Iterable[Any]]) -> None:
        self._generate = generate
        self._finished: object = None

    def __reduce__(self) -> tuple[Any, ...]:
        return _Opener, (self._generate,)

    def __call__(self) -> Function:
        elements = iter(self._generate())
        if elements is self._finished:
            raise FailedPreconditionError(
                "from_generator's function returned an iterator that is already used up; "
                "it must make a new one on every call"
            )

        def advance() -> Any:
            for element in elements:
                if element is None:
                    raise InvalidArgumentError("a generator must yield arrays or numbers, not None")
                return element_nest(element)
            self._finished = elements
            return None

        return Function(advance)


def generator_function(generate: FunctionLike) -> FunctionLike:
    """Turns a function that returns an iterable into one that returns a function."""
    if isinstance(generate, Function | str):
        return generate
    if not callable(generate):
        raise ArgumentTypeError(
            f"from_generator needs a function that makes a new generator on every call, not a "
            f"{type(generate).__name__}, which could be read only once"
        )
    return _Opener(generate)
