"""Runs functions on a cluster's workers, with variables on its parameter servers."""

from __future__ import annotations

import functools
import os
import types
import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Literal, cast, overload

from shardwise._checkpoint.progress import Path, Progress
from shardwise._checkpoint.saving import Saving
from shardwise._checkpoint.state import restore_arguments, restored_state, save_arguments
from shardwise._cluster.cluster import Cluster
from shardwise._coordinator.calls import Calls, captured, checked_arguments, queue, updates_number
from shardwise._coordinator.items import over_range
from shardwise._coordinator.kept import call_and_keep
from shardwise._coordinator.per_worker import (
    PerWorkerDataset,
    PerWorkerDatasetFromDataset,
    PerWorkerDatasetFromDatasetFunction,
    PerWorkerValues,
    PerWorkerVariable,
    seconds_left,
)
from shardwise._coordinator.remote_value import RemoteValue, wait_for_handle
from shardwise._core.abi import lib, raw
from shardwise._core.arguments import require_positive
from shardwise._core.arrays import dtype_number
from shardwise._core.errors import (
    AbortedError,
    ArgumentTypeError,
    DeadlineExceededError,
    InvalidArgumentError,
)
from shardwise._core.functions import Function, arguments
from shardwise._core.handle import Handle
from shardwise._core.sizes import Size, byte_size
from shardwise._core.values import plain_nest
from shardwise._core.waiting import wait_until
from shardwise._data.dataset import Dataset
from shardwise._data.functions import FunctionLike, dataset_function
from shardwise._values.base import AbstractVariable
from shardwise._values.initializers import first_value
from shardwise._values.optimizers import Optimizer, optimizer_value
from shardwise._values.table import Table, table_options

if TYPE_CHECKING:
    from shardwise import _calls

DatasetLike = Dataset | Callable[..., Dataset] | str


def _fetch(nest: Any, left: Callable[[], float | None]) -> Any:
    if isinstance(nest, RemoteValue):
        return nest.get(left())
    if isinstance(nest, PerWorkerValues) and not isinstance(nest, PerWorkerDataset):
        return nest.read_all(left())
    if isinstance(nest, Mapping):
        fetched = {key: _fetch(item, left) for key, item in nest.items()}
        return nest if all(fetched[key] is item for key, item in nest.items()) else fetched
    if not isinstance(nest, tuple | list):
        return nest
    items = [_fetch(item, left) for item in nest]
    return getattr(nest, "_make", list if isinstance(nest, list) else tuple)(items)


# Those with a job or a save in the background stay alive, for the program's exit to close.
_closed_at_exit: dict[int, ClusterCoordinator] = {}


class ClusterCoordinator(Handle, ctype="sw_coordinator"):
    """Schedules functions on the workers of `cluster`, and displaces any earlier coordinator there.

    A function may run twice, but one attempt commits: its updates to variables on servers and its
    draws from iterators count together, once. With `updates="immediate"` updates land as they are
    made, and so at least once.

    With `replicas`, each shard is on that many parameter servers, and the death of one is no error.

    With `job`, a folder or s3://bucket/key, whatever has a name outlives this process: run the
    program again, and it carries on. A checkpoint is taken every `checkpoint_every` seconds (300)
    and at `close`, and the last `keep_checkpoints` (3) are kept. Servers that hold a job which was
    not closed refuse any other coordinator, unless it has `replace`.

    A peer that is silent for `heartbeat_timeout` seconds counts as dead, and work waits
    `absence_timeout` for one to come. A function fails once it has lost `max_tries` workers. A
    result of more than `inline_result_bytes` is sent by itself. `trace` is a file for a trace that
    Perfetto opens.

    Two options trade exactness for speed over a network, in pulls of values that an optimizer
    trains. With a `wire_dtype` of "bfloat16" or "float16", those and their gradients travel rounded
    to it. With a `staleness` of n, they may lack the updates of the worker's last n functions, and
    so need not wait for those commits.

    Three budgets, each 1 GiB by default, are bytes or text such as "4G":

    - `schedule` waits while the arguments of unfinished functions take `max_queued_bytes`, or while
      `max_queued` functions are queued.
    - A function fails once its updates on one server take `max_staged_bytes` more than the shards
      that they are for.
    - Past `max_unfetched_bytes` of results that were not fetched, more stay on their workers, and
      are lost with them.
    """

    def __init__(
        self,
        cluster: Cluster,
        *,
        updates: str = "atomic",
        max_queued: int | None = None,
        heartbeat_timeout: float | None = None,
        absence_timeout: float | None = None,
        max_tries: int | None = None,
        inline_result_bytes: int | None = None,
        trace: Path | None = None,
        max_queued_bytes: Size | None = None,
        max_staged_bytes: Size | None = None,
        max_unfetched_bytes: Size | None = None,
        replicas: int | None = None,
        job: Path | None = None,
        checkpoint_every: float | None = None,
        keep_checkpoints: int | None = None,
        replace: bool = False,
        wire_dtype: Any = None,
        staleness: int = 0,
    ) -> None:
        if job is not None and not os.fspath(job):
            raise InvalidArgumentError("job is empty; give a folder, or None")
        options: _calls.sw_coordinator_options = {
            "max_queued": max_queued,
            "heartbeat_timeout": heartbeat_timeout,
            "absence_timeout": absence_timeout,
            "max_tries": max_tries,
            "inline_result_bytes": inline_result_bytes,
            "max_queued_bytes": byte_size("max_queued_bytes", max_queued_bytes),
            "max_staged_bytes": byte_size("max_staged_bytes", max_staged_bytes),
            "max_unfetched_bytes": byte_size("max_unfetched_bytes", max_unfetched_bytes),
            "replicas": replicas,
            "checkpoint_every": checkpoint_every,
            "keep_checkpoints": keep_checkpoints,
        }
        require_positive(options)
        options |= {"updates": updates_number(updates), "trace_path": trace}
        options |= {"job": job, "replace": replace, "keep_warnings": True, "staleness": staleness}
        options["wire_dtype"] = None if wire_dtype is None else dtype_number(wire_dtype)
        self._take(lib.sw_coordinator_create(cluster, options))
        self._bind_to_process()
        self.cluster = cluster
        self._calls = Calls()
        if job is not None:
            _closed_at_exit[id(self)] = self
            cluster._jobs.add(self)
        self._warn()

    def _warn(self) -> None:
        for message in lib.sw_coordinator_take_warnings(self):
            warnings.warn(message, stacklevel=3)

    @property
    def resumed(self) -> Literal["servers", "checkpoint"] | None:
        """Where the job's state was found. None for a new job, or without one."""
        sources: dict[int, Literal["servers", "checkpoint"]] = {
            lib.SW_RESUMED_SERVERS: "servers",
            lib.SW_RESUMED_CHECKPOINT: "checkpoint",
        }
        return sources.get(lib.sw_coordinator_resumed(self))

    def schedule(
        self,
        fn: FunctionLike,
        args: Sequence[Any] | None = None,
        kwargs: Mapping[str, Any] | None = None,
        *,
        updates: str | None = None,
        timeout: float | None = None,
    ) -> RemoteValue:
        """Queues `fn(*args, **kwargs)` for any worker. `fn` is a callable or a registered name.

        The arguments are copied. If an earlier function has failed, this acts as `join` instead.
        """
        given = () if args is None and kwargs is None else checked_arguments(args, kwargs)
        known = None
        is_unknown = type(fn) is types.FunctionType and not self._calls.pickles.knows(fn)
        if is_unknown and (split := self._calls.lambdas.split(cast(types.FunctionType, fn))):
            known, given = (split[0], split[2]), arguments((split[1], *(args or ())), kwargs)
        function, options = self._calls.prepare(fn, updates, known=known)
        try:
            return queue(self, function, given, options, timeout)
        except ArgumentTypeError as refusal:
            fn = captured(fn, args, kwargs, refusal)
            return self.schedule(fn, updates=updates, timeout=timeout)

    def map(
        self,
        fn: FunctionLike,
        dataset: DatasetLike | PerWorkerDataset | Iterable[Any],
        args: Sequence[Any] | None = None,
        kwargs: Mapping[str, Any] | None = None,
        *,
        keep_results: bool = True,
        updates: str | None = None,
        name: str | None = None,
    ) -> list[RemoteValue]:
        """Queues `fn(element, *args, **kwargs)` once for each element of a finite dataset.

        `dataset` may also be a list, a range or another iterable. A string is the name of a
        registered dataset function.

        Returns their values in the dataset's order; none without `keep_results`, and then a map of
        any length takes constant memory. To send a dataset once for several maps, give one from
        `create_per_worker_dataset(dataset, shard=True)`.

        In a job, a map with a `name` runs only the elements that have not committed under it.
        It needs `keep_results=False`, and a dataset or a range.
        """
        if name == "":
            raise InvalidArgumentError("the map's name is empty")
        if isinstance(dataset, range) and callable(fn) and not isinstance(fn, Function):
            fn, dataset = over_range(fn, dataset, named=name is not None)
        if not isinstance(dataset, PerWorkerDataset):
            if not isinstance(dataset, Dataset | str) and not callable(dataset):
                if name is not None and isinstance(dataset, range):
                    raise InvalidArgumentError(
                        "a named map of a registered function needs a Dataset; use Dataset.range"
                    )
                if name is not None:
                    raise InvalidArgumentError(
                        f"a named map needs a Dataset or a range, not {type(dataset).__name__}; "
                        "map over range(len(items)), and let the function pick its item"
                    )
                return self._calls.map_items(self, fn, dataset, args, kwargs, keep_results, updates)
            dataset = self.create_per_worker_dataset(dataset, shard=True)
        function, options = self._calls.prepare(fn, updates, keep_results)
        if name is not None:
            options = (options or {}) | {"name": name}
        given = checked_arguments(args, kwargs)
        poll = functools.partial(raw.sw_coordinator_map, self, function, dataset, given, options)
        try:
            values: list[RemoteValue] = wait_for_handle(poll, None, "the map").convert()
        except ArgumentTypeError as refusal:
            fn = captured(fn, args, kwargs, refusal)
            return self.map(fn, dataset, keep_results=keep_results, updates=updates, name=name)
        return values

    def once(self, name: str, fn: Callable[[], Any]) -> bool:
        """Calls `fn()` here, unless this job has committed it under `name`. Says whether it did.

        Its writes to variables and tables count together, or after an exception not at all. Like a
        scheduled function, it may be called again before it counts. It cannot schedule functions
        or create anything with a name.
        """
        if not callable(fn):
            raise ArgumentTypeError(f"once needs a function, not {type(fn).__name__}")

        def call() -> None:
            fn()

        return bool(lib.sw_coordinator_once(self, None, name, Function(call, "once"), ()))

    def join(self, timeout: float | None = None, *, progress: bool = False) -> None:
        """Waits for all that was scheduled.

        If a function has failed, this instead cancels the rest, waits for those that are running,
        and raises the first error, once. With `progress`, a bar on standard error shows the rate
        and the time left, if that is a terminal.
        """
        if callable(progress):
            raise ArgumentTypeError("join's progress is True or False; for counts, use status()")
        if progress:
            lib.sw_coordinator_show_progress(self, True)
        try:
            if not wait_until(functools.partial(lib.sw_coordinator_join, self), timeout):
                raise DeadlineExceededError(f"functions are still unfinished after {timeout} s")
        finally:
            if progress:
                lib.sw_coordinator_show_progress(self, False)

    def done(self) -> bool:
        """Returns whether all that was scheduled has ended. After a failure it acts as `join`."""
        if lib.sw_coordinator_join(self, 0.0):
            return True
        if not lib.sw_coordinator_is_failing(self):
            return False
        self.join()
        return True

    def fetch(self, nest: Any, timeout: float | None = None) -> Any:
        """Returns `nest` with results for its RemoteValues, and lists for its per-worker values."""
        return _fetch(nest, seconds_left(timeout))

    def cancel(self) -> None:
        """Cancels every function that has not committed. None of their updates or draws count."""
        lib.sw_coordinator_cancel(self)

    def wait_ready(self, timeout: float | None = None) -> None:
        """Waits until every member of the cluster is connected. Nothing else needs this."""
        left = seconds_left(timeout)
        for role in (lib.SW_ROLE_PARAMETER_SERVER, lib.SW_ROLE_WORKER):
            if not wait_until(functools.partial(lib.sw_coordinator_wait_ready, self, role), left()):
                raise DeadlineExceededError(f"the cluster did not connect in {timeout} s")

    def create_variable(
        self,
        initial_value: Any = None,
        *,
        shape: Sequence[int] | None = None,
        dtype: Any = None,
        initializer: Any = None,
        shards: int | None = None,
        server: str | None = None,
        name: str | None = None,
        optimizer: Optimizer | None = None,
    ) -> AbstractVariable:
        """Returns a Variable on the emptiest parameter server, or on `server`.

        With `shards`, it is a ShardedVariable whose rows are dealt out among the servers. Without
        an array, give `shape`, `dtype` (float32) and `initializer` (zeros), as for a Variable. Its
        `optimizer` runs on the servers.

        In a job it needs a `name`. If the job has that one, this returns it as it is.
        """
        first = first_value(initial_value, shape, dtype, initializer)
        require_positive({"shards": shards})
        options: _calls.sw_placement_options = {"shards": shards, "server": server, "name": name}
        options["optimizer"] = optimizer_value(optimizer)
        variable = lib.sw_coordinator_create_variable(self, None, *first, options)
        self._warn()
        return variable

    def create_table(
        self,
        dim: int,
        optimizer: Optimizer | None = None,
        initializer: Any = None,
        dtype: Any = "float32",
        min_count: int = 1,
        ttl: int | None = None,
        max_rows: int | None = None,
        name: str | None = None,
        shards: int | None = None,
    ) -> Table:
        """Returns an empty Table on the parameter servers, by default with a shard on each.

        In a job it needs a `name`. If the job has that one, this returns it as it is.
        """
        require_positive({"shards": shards})
        options = table_options(optimizer, initializer, dtype, min_count, ttl, max_rows, name)
        table = lib.sw_coordinator_create_table(self, dim, shards or 0, options)
        self._warn()
        return table

    def create_per_worker_variable(
        self, initial_value: Any, dtype: Any = None
    ) -> PerWorkerVariable:
        """Gives each worker a Variable of its own. Its updates are no part of any commit."""
        _, _, array = first_value(initial_value, None, dtype, None)
        return cast(PerWorkerVariable, lib.sw_coordinator_create_per_worker_variable(self, array))

    def create_per_worker_values(
        self,
        fn: FunctionLike,
        args: Sequence[Any] | None = None,
        kwargs: Mapping[str, Any] | None = None,
    ) -> PerWorkerValues:
        """Has each worker call `fn(*args, **kwargs)` and keep the result, to pass to functions."""
        is_python = callable(fn) and not isinstance(fn, Function)
        build = functools.partial(call_and_keep, fn) if is_python else fn  # type: ignore[arg-type]
        given = checked_arguments(args, kwargs)
        try:
            values: PerWorkerValues = lib.sw_coordinator_create_per_worker_values(
                self, build, given
            )
        except ArgumentTypeError as refusal:
            return self.create_per_worker_values(captured(fn, args, kwargs, refusal))
        return values

    def create_per_worker_dataset(
        self,
        dataset: DatasetLike,
        *,
        shard: bool = False,
        slots: int | None = None,
        element_spec: Any = None,
    ) -> PerWorkerDataset:
        """Gives each worker a dataset: this one, or what a function returns there.

        With `shard`, an iterator hands each element to one function, on whichever worker. Without
        it, every worker goes through all of its own dataset. A function may take an InputContext;
        with `shard`, that numbers the `slots` (one), and the function returns that slot's part.
        Given an `element_spec`, no file is opened and no function called in this process.
        """
        spec = None if element_spec is None else plain_nest(element_spec)
        require_positive({"slots": slots})
        options: _calls.sw_per_worker_dataset_options = {
            "slots": slots,
            "shard": bool(shard),
            "element_spec": spec,
        }
        if not isinstance(dataset, Dataset | str) and not callable(dataset):
            raise ArgumentTypeError(
                f"expected a Dataset or a function that makes one, not {type(dataset).__name__}"
            )
        if isinstance(dataset, Dataset):
            made = lib.sw_coordinator_create_per_worker_dataset(self, dataset, options)
            return PerWorkerDatasetFromDataset._of(made)
        create = lib.sw_coordinator_create_per_worker_dataset_from_function
        made = create(self, None, dataset_function(dataset), (), options)
        return PerWorkerDatasetFromDatasetFunction._of(made)

    @overload
    def save(
        self,
        path: Path,
        state: Any,
        *,
        metadata: Mapping[str, str] | None = None,
        force: bool = False,
        sync: bool = True,
        progress: Progress | None = None,
        wait: Literal[True] = True,
    ) -> None: ...
    @overload
    def save(
        self,
        path: Path,
        state: Any,
        *,
        metadata: Mapping[str, str] | None = None,
        force: bool = False,
        sync: bool = True,
        progress: Progress | None = None,
        wait: Literal[False],
    ) -> Saving: ...
    @overload
    def save(
        self,
        path: Path,
        state: Any,
        *,
        metadata: Mapping[str, str] | None = None,
        force: bool = False,
        sync: bool = True,
        progress: Progress | None = None,
        wait: bool,
    ) -> Saving | None: ...
    def save(
        self,
        path: Path,
        state: Any,
        *,
        metadata: Mapping[str, str] | None = None,
        force: bool = False,
        sync: bool = True,
        progress: Progress | None = None,
        wait: bool = True,
    ) -> Saving | None:
        """Saves as `shardwise.save` does, as one cut of the order of commits. Functions go on.

        Servers that see `path` write their own shards. With `wait=False` it returns a `Saving` at
        the cut. It first waits for the last save, and raises an error of that which nobody has had.
        """
        arguments = save_arguments(state, metadata, force, sync, progress, wait)
        if wait:
            lib.sw_coordinator_save(self, None, path, *arguments)
            return None
        saving = lib.sw_coordinator_start_save(self, None, path, *arguments)
        _closed_at_exit[id(self)] = self
        return saving

    def restore(
        self, path: Path, state: Any, *, strict: bool = False, progress: Progress | None = None
    ) -> Any:
        """Cancels all work, and restores as `shardwise.restore` does.

        The checkpoint may come from another number of servers or workers. This also puts a
        restarted server back in service.
        """
        arguments = restore_arguments(state, strict, progress)
        results = lib.sw_coordinator_restore_with_options(self, None, path, *arguments)
        return restored_state(state, *results)

    def checkpoint(self) -> str:
        """Waits for a checkpoint of all that the job has committed, and returns its folder."""
        folder: str = lib.sw_coordinator_checkpoint(self)
        self._warn()
        return folder

    def check_copies(self) -> dict[str, int]:
        """Compares the copies of every shard, and raises DataLossError if two differ in any bit.

        Functions go on meanwhile. Returns how many "shards" and "copies" there are.
        """
        counts: dict[str, int] = lib.sw_coordinator_check_copies(self)
        return counts

    def status(self) -> dict[str, Any]:
        """Returns the counters that `shardwise status` shows, and its three lists.

        Those are "workers", "servers" and "tables".
        """
        status: dict[str, Any] = lib.sw_coordinator_status(self)
        return status

    def close(self) -> None:
        """Waits for a save; then cancels all work, frees what this made, and ends the trace.

        Raises the save's error, if nobody has had it. A job first takes a checkpoint; if that
        fails, this raises, and the servers keep the job for the next run.
        """
        _closed_at_exit.pop(id(self), None)
        if self._address:
            self._calls.clear()
            lib.sw_coordinator_close(self)
            self._warn()

    def _at_exit(self) -> None:
        try:
            self.close()
        except AbortedError:  # A job that has been taken over is its successor's to save.
            if self not in self.cluster._jobs:
                raise

    def __enter__(self) -> ClusterCoordinator:
        return self

    def __exit__(self, *exception: Any) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"ClusterCoordinator({self.cluster!r})"


def get_per_worker_dataset(
    dataset: DatasetLike, coordinator: ClusterCoordinator
) -> PerWorkerDataset:
    """The same as `coordinator.create_per_worker_dataset(dataset)`."""
    return coordinator.create_per_worker_dataset(dataset)
