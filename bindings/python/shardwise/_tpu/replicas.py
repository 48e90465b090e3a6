"""`replicate`, and the caller-driven runs under it.

Replicas run on Python's own threads, so arguments and results stay ordinary Python objects, and the
calling thread is free to hear Ctrl-C.
"""

from __future__ import annotations

import contextlib
import contextvars
import threading
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, TypeVar, cast

import numpy as np

from shardwise._core.abi import lib
from shardwise._core.errors import (
    ArgumentTypeError,
    Error,
    FailedPreconditionError,
    InvalidArgumentError,
    ResourceExhaustedError,
)
from shardwise._core.handle import Handle
from shardwise._core.waiting import wait_until
from shardwise._dtensor.tensor import DTensor
from shardwise._layout.mesh import Mesh
from shardwise._layout.ranks import all_ranks_or_none
from shardwise._pjrt import Program, as_program
from shardwise._tpu.context import ReplicateContext

if TYPE_CHECKING:
    from shardwise import _calls

T = TypeVar("T")

# How long an interrupted `replicate` lets its replicas unwind before it leaves them to it.
_GRACE_SECONDS = 1.0


def _replace_leaves(nest: Any, replace: Callable[[Any], Any]) -> Any:
    """Maps a nest. A container in which nothing is replaced stays the very same object."""
    is_named_tuple = isinstance(nest, tuple) and hasattr(nest, "_fields")
    if not (is_named_tuple or isinstance(nest, dict) or type(nest) in (tuple, list)):
        return replace(nest)
    old = list(nest.values() if isinstance(nest, dict) else nest)
    new = [_replace_leaves(item, replace) for item in old]
    if all(a is b for a, b in zip(old, new, strict=True)):
        return nest
    if isinstance(nest, dict):
        return dict(zip(nest, new, strict=True))
    return nest._make(new) if is_named_tuple else type(nest)(new)


class Replicas(Handle, ctype="sw_replicas"):
    """One run over a mesh, for a caller who drives the replicas: from one thread, or as tasks.

    Open each replica, `start` and `wait` for its collectives, `finish` it, and then `join`.
    Inputs are shared out as by `replicate`.
    """

    def __init__(self, mesh: Mesh, *inputs: Any, exchange_on_creating_thread: bool = False) -> None:
        tensors: dict[str, DTensor] = {}

        def collect(leaf: Any) -> Any:
            if isinstance(leaf, DTensor):
                tensors[str(id(leaf))] = leaf
            elif isinstance(leaf, np.ndarray):
                leaf = leaf.view()
                leaf.flags.writeable = False
            return leaf

        with all_ranks_or_none(mesh):
            try:
                self._inputs = _replace_leaves(inputs, collect)
            except RecursionError:
                message = "an input is nested too deep, or contains itself"
                raise InvalidArgumentError(message) from None
            options: _calls.sw_replicas_options = {
                "exchange_on_creating_thread": exchange_on_creating_thread
            }
            self._take(lib.sw_replicas_create(None, mesh, tensors, options))

    def __len__(self) -> int:
        return lib.sw_replicas_count(self)

    def open(self, index: int) -> tuple[ReplicateContext, tuple[Any, ...]]:
        """Returns this process's replica number `index`, and its inputs. Each opens once."""
        context = lib.sw_replicas_open(self, index)
        components = lib.sw_replica_inputs(context)
        return context, _replace_leaves(
            self._inputs,
            lambda leaf: components[str(id(leaf))] if isinstance(leaf, DTensor) else leaf,
        )

    def join(self, timeout: float | None = None) -> bool:
        """Waits until all replicas have finished, and raises the first failure among them.

        Returns False if `timeout` seconds pass first.
        """
        return wait_until(lambda seconds: lib.sw_replicas_join(self, seconds), timeout)

    def cancel(self) -> None:
        """Makes the run's collectives raise CancelledError."""
        lib.sw_replicas_cancel(self)

    def __repr__(self) -> str:
        return f"<Replicas, {len(self)} in this process>"


class _Run:
    """Calls one function in every local replica."""

    def __init__(self, function: Callable[..., Any], replicas: Replicas) -> None:
        self._function = function
        self._replicas = replicas
        self._results: list[Any] = [None] * len(replicas)
        self._failures: list[BaseException] = []
        self._finishing = threading.Lock()  # Keeps `_failures` in the order that the library saw.
        self._threads: list[threading.Thread] = []

    def results(self) -> list[Any]:
        try:
            self._start()
            error = self._join()
        except BaseException:
            self._replicas.cancel()
            with contextlib.suppress(Error):
                self._replicas.join(_GRACE_SECONDS)
            raise
        cause = self._failures[0] if self._failures else None
        if error is not None and isinstance(cause, Exception | None):
            raise error from cause
        if cause is not None:  # Ctrl-C or an exit comes out as itself.
            raise cause
        return self._results

    def _start(self) -> None:
        if len(self._results) == 1:
            self._call(0, *self._replicas.open(0))
            return
        for index in range(len(self._results)):
            context, inputs = self._replicas.open(index)
            thread = threading.Thread(
                target=contextvars.copy_context().run,
                args=(self._call, index, context, inputs),
                name=f"shardwise-replica-{context.replica_id}",
                daemon=True,
            )
            try:
                thread.start()
            except RuntimeError as error:
                advice = "use a smaller mesh, or drive the replicas from one thread with Replicas"
                context.finish(ResourceExhaustedError(f"{error}; {advice}"))
            else:
                self._threads.append(thread)

    def _call(self, index: int, context: ReplicateContext, inputs: tuple[Any, ...]) -> None:
        failure = None
        try:
            with context.scope():
                self._results[index] = self._function(*inputs)
        except BaseException as exception:  # The other replicas must hear of any.
            failure = exception
        # Finishing is refused if the function has done it itself.
        with self._finishing, contextlib.suppress(FailedPreconditionError):
            if failure is not None:
                self._failures.append(failure)
            context.finish(failure)

    def _join(self) -> Error | None:
        error = None
        try:
            self._replicas.join()
        except Error as failure:
            error = failure.with_traceback(None)
        for thread in self._threads:
            thread.join()
        return error


def replicate(fn: Callable[..., T] | Program | str | bytes, mesh: Mesh, *inputs: Any) -> list[T]:
    """Calls `fn(*inputs)` once for each position of `mesh`, concurrently; returns the results.

    Each call gets its own component of every distributed tensor among the inputs, which may be
    nested. Arrays are shared, and read-only. `enclosing_tpu_context()` gives the replica's id and
    its collectives, and a distributed variable stands for the replica's component.

    If a replica raises, collectives that wait for it raise too, and once all have ended the first
    failure is raised as an `Error` that names the replica, with the exception as its cause.

    On a group it is collective, and each rank runs, and gets the results of, its own positions.

    `fn` may also be a StableHLO Program, on a mesh of PJRT devices.
    """
    if (program := as_program(fn)) is not None:
        return cast("list[T]", program.replicate(mesh, *inputs))
    if not callable(fn):
        raise ArgumentTypeError(f"replicate needs a function, not {type(fn).__name__}")
    return _Run(fn, Replicas(mesh, *inputs, exchange_on_creating_thread=True)).results()
