"""Values, variables, datasets and iterators that each worker has its own of."""

from __future__ import annotations

import dataclasses
import functools
import time
import warnings
from collections.abc import Callable, Sequence
from typing import Any, ClassVar, NoReturn, cast

from shardwise._coordinator.remote_value import RemoteValue, RemoteVariable, wait_for_handle
from shardwise._core.abi import lib, raw
from shardwise._core.errors import UnimplementedError
from shardwise._core.handle import Handle
from shardwise._data.iterator import Iterator


def seconds_left(timeout: float | None) -> Callable[[], float | None]:
    """Returns a function that gives what remains of `timeout`, to share it among several waits."""
    if timeout is None or not timeout > 0:
        return lambda: timeout
    deadline = time.monotonic() + timeout
    return lambda: max(0.0, deadline - time.monotonic())


@dataclasses.dataclass(frozen=True)
class PerWorkerValuesTypeSpec:
    """The type of per-worker values: the first worker's nest of specs, and their class."""

    value_spec: Any
    value_type: type

    def most_specific_common_supertype(self, others: Any) -> NoReturn:
        """Is not defined for per-worker values."""
        raise UnimplementedError("per-worker values have no common supertype")


class PerWorkerValues(Handle, ctype="sw_per_worker_values"):
    """A value on each worker. As an argument of a function, it is the running worker's.

    It is built on workers that join, and rebuilt on those that restart. The coordinator makes them;
    or join others' `values`, one for each worker.
    """

    _kinds: ClassVar[dict[int, type[PerWorkerValues]]] = {}

    def __init__(self, values: Sequence[RemoteValue]) -> None:
        self._take(lib.sw_per_worker_values_create(values))

    def _adopt(self) -> PerWorkerValues:
        self.__class__ = self._kinds.get(lib.sw_per_worker_values_kind(self), PerWorkerValues)
        return self

    @property
    def values(self) -> tuple[RemoteValue, ...]:
        """A RemoteValue for each worker that the cluster has now."""
        values: tuple[RemoteValue, ...] = lib.sw_per_worker_values_components(self)
        if lib.sw_per_worker_values_kind(self) == lib.SW_PER_WORKER_VARIABLE:
            for value in values:
                value.__class__ = RemoteVariable
        return values

    def read_all(self, timeout: float | None = None) -> list[Any]:
        """Returns every worker's value, read between two of its functions."""
        left = seconds_left(timeout)
        return [read.get(left()) for read in lib.sw_per_worker_values_read_all(self)]

    @property
    def lost_workers(self) -> list[str]:
        """The workers whose value was lost: they restarted, so it started over, or they left."""
        names: list[str] = lib.sw_per_worker_values_lost_workers(self)
        return names

    def _spec(self) -> Any:
        poll = functools.partial(raw.sw_per_worker_values_spec, self)
        return wait_for_handle(poll, None, "the spec").convert()

    @property
    def type_spec(self) -> PerWorkerValuesTypeSpec:
        """Its type. Unless it is a variable or a dataset, this waits for the first worker."""
        return PerWorkerValuesTypeSpec(self._spec(), type(self))

    def __repr__(self) -> str:
        return f"<{type(self).__name__}>"


class PerWorkerVariable(PerWorkerValues):
    """A Variable on each worker, such as a running loss. It starts over when a worker restarts."""

    def read_all(self, timeout: float | None = None) -> list[Any]:
        """Returns every worker's value, and warns if any was lost: a sum would then fall short."""
        values = super().read_all(timeout)
        if lost := self.lost_workers:
            warnings.warn(
                f"this per-worker variable lost its value on {', '.join(lost)}, which restarted or "
                "left; for an exact total, use a variable from create_variable",
                RuntimeWarning,
                stacklevel=2,
            )
        return values


class PerWorkerDistributedIterator(Iterator):
    """An iterator to pass to functions, which call `next` on it, and to `save` and `restore`."""

    _dataset: PerWorkerDataset

    @property
    def values(self) -> tuple[RemoteValue, ...]:
        """A RemoteValue for each worker, which is ready when that worker can draw."""
        return self._dataset.values

    @property
    def type_spec(self) -> PerWorkerValuesTypeSpec:
        """Its type, which holds the element spec."""
        return PerWorkerValuesTypeSpec(self.element_spec, type(self))

    def __repr__(self) -> str:
        return "<PerWorkerDistributedIterator>"


class PerWorkerDataset(PerWorkerValues):
    """A dataset on each worker. Each `iter` of it starts at the beginning."""

    @property
    def element_spec(self) -> Any:
        """The nest of TensorSpecs of an element. It needs no worker."""
        return self._spec()

    @classmethod
    def _of(cls, made: PerWorkerValues) -> PerWorkerDataset:
        made.__class__ = cls
        return cast(PerWorkerDataset, made)

    def build(self) -> PerWorkerValues:
        """Returns the workers' datasets, which they began to build when this was made."""
        return self

    def __iter__(self) -> PerWorkerDistributedIterator:
        return self.iterator()

    def iterator(self, name: str | None = None) -> PerWorkerDistributedIterator:
        """The same as `iter`. In a job, one with a `name` goes on from where that has got to."""
        if name is None:
            made = lib.sw_per_worker_values_iterate(self, None)
        else:
            made = lib.sw_per_worker_values_iterate_named(self, None, name)
        iterator = cast(PerWorkerDistributedIterator, made)
        iterator.__class__ = PerWorkerDistributedIterator
        iterator._dataset = self
        return iterator


class PerWorkerDatasetFromDataset(PerWorkerDataset):
    """A per-worker dataset that was sent to the workers."""


class PerWorkerDatasetFromDatasetFunction(PerWorkerDataset):
    """A per-worker dataset that each worker makes for itself."""


PerWorkerValues._kinds = {
    lib.SW_PER_WORKER_VARIABLE: PerWorkerVariable,
    lib.SW_PER_WORKER_DATASET: PerWorkerDataset,
}
