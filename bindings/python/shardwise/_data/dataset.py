"""Datasets: sources, stages, distribution and graphs."""

from __future__ import annotations

import os
from collections.abc import Iterable
from typing import Any

from shardwise._core.abi import constant, lib, raw
from shardwise._core.errors import ArgumentTypeError
from shardwise._core.handle import Handle
from shardwise._core.values import plain_nest
from shardwise._data import functions
from shardwise._data.functions import FunctionLike
from shardwise._data.iterator import Iterator

INFINITE_CARDINALITY: int = lib.SW_CARDINALITY_INFINITE
UNKNOWN_CARDINALITY: int = lib.SW_CARDINALITY_UNKNOWN
SHARD_HINT: int = lib.SW_SHARD_HINT


def array_nest(arrays: Any) -> Any:
    """Returns a nest whose leaves must all be arrays, so that none is pickled instead."""
    return plain_nest(arrays, raw.sw_value_create_tensor)


def _path(leaf: Any) -> Any:
    return os.fsdecode(leaf) if isinstance(leaf, os.PathLike | bytes) else leaf


def _policy(name: str) -> int:
    return constant("SW_AUTO_SHARD_", name, "auto-shard policy")


class Dataset(Handle, ctype="sw_dataset"):
    """An immutable pipeline whose elements are nests of arrays. Each method gives a new one.

    >>> [batch.tolist() for batch in Dataset.range(5).batch(2)]
    [[0, 1], [2, 3], [4]]

    Every iterator gives the same elements. `repeat` and `epoch` give shuffles a new order.
    """

    def __init__(self, *_: object) -> None:
        raise ArgumentTypeError("start a dataset from a source, such as Dataset.from_numpy(arrays)")

    @staticmethod
    def from_numpy(arrays: Any) -> Dataset:
        """The rows of a nest of arrays. They are shared, not copied, so leave them unchanged."""
        return lib.sw_dataset_from_numpy(array_nest(arrays))

    @staticmethod
    def from_npy(paths: Any) -> Dataset:
        """The rows of memory-mapped .npy files, with a path or a list of them for each array."""
        return lib.sw_dataset_from_npy(plain_nest(paths, _path))

    @staticmethod
    def from_generator(fn: FunctionLike, element_spec: Any = None) -> Dataset:
        """What `fn()` yields. It is called again for every pass, and to resume one."""
        opener = functions.generator_function(fn)
        return lib.sw_dataset_from_generator(opener, plain_nest(element_spec))

    @staticmethod
    def range(start: int, stop: int | None = None, step: int = 1) -> Dataset:
        """The numbers of Python's `range`, as int64."""
        if stop is None:
            start, stop = 0, start
        return lib.sw_dataset_range(start, stop, step)

    @staticmethod
    def zip(*datasets: Dataset | Iterable[Dataset]) -> Dataset:
        """Tuples of one element of each dataset, until the shortest ends."""
        listed = len(datasets) == 1 and isinstance(datasets[0], tuple | list)
        given: Any = datasets[0] if listed else datasets
        return lib.sw_dataset_zip(given)

    def concatenate(self, other: Dataset) -> Dataset:
        """These elements, then those of `other`, which has the same structure and dtypes."""
        return lib.sw_dataset_concatenate(self, other)

    def batch(self, batch_size: int, drop_remainder: bool = False) -> Dataset:
        """Runs of elements, stacked along a new first axis."""
        return lib.sw_dataset_batch(self, batch_size, drop_remainder)

    def unbatch(self) -> Dataset:
        """The rows of each element."""
        return lib.sw_dataset_unbatch(self)

    def shard(self, num_shards: int, index: int) -> Dataset:
        """The elements whose position is `index` modulo `num_shards`."""
        return lib.sw_dataset_shard(self, num_shards, index)

    def take(self, count: int) -> Dataset:
        """The first `count` elements, or all for -1."""
        return lib.sw_dataset_take(self, count)

    def skip(self, count: int) -> Dataset:
        """All but the first `count` elements, or none for -1."""
        return lib.sw_dataset_skip(self, count)

    def repeat(self, count: int | None = None) -> Dataset:
        """`count` passes, or endless ones. Each is a new epoch for the shuffles before it."""
        return lib.sw_dataset_repeat(self, -1 if count is None else count)

    def epoch(self, epoch: int) -> Dataset:
        """Pass number `epoch` of `repeat()`, alone: what a loop over epochs iterates."""
        return lib.sw_dataset_epoch(self, epoch)

    def enumerate(self, start: int = 0) -> Dataset:
        """Pairs of an int64 count and an element."""
        return lib.sw_dataset_enumerate(self, start)

    def shuffle(self, seed: int = 0, buffer_size: int | None = None) -> Dataset:
        """A full permutation in constant memory, fixed by `seed` and different in each epoch.

        After a filter or a generator, or an endless repeat, there is nothing to permute: give a
        `buffer_size`, and elements are drawn from a window of that many.
        """
        return lib.sw_dataset_shuffle(self, seed, buffer_size or 0)

    def map(self, fn: FunctionLike, element_spec: Any = None) -> Dataset:
        """The results of `fn`, whose arguments are a tuple's items, or else the element.

        Results are checked against `element_spec`. Without one, their extents count as unknown.
        """
        function = functions.element_function(fn)
        return lib.sw_dataset_map(self, function, plain_nest(element_spec))

    def filter(self, fn: FunctionLike) -> Dataset:
        """The elements for which `fn`, called as in `map`, is true."""
        return lib.sw_dataset_filter(self, fn)

    def prefetch(self, count: int = 2) -> Dataset:
        """The same elements, computed up to `count` ahead on another thread."""
        return lib.sw_dataset_prefetch(self, count)

    def auto_shard(self, num_workers: int, worker_index: int, policy: str = "auto") -> Dataset:
        """One worker's whole elements, by the policy "auto", "data", "file", "hint" or "off"."""
        return lib.sw_dataset_auto_shard(self, _policy(policy), num_workers, worker_index)

    def distribute(
        self,
        replicas_per_worker: int,
        *,
        num_workers: int = 1,
        worker_index: int = 0,
        policy: str = "auto",
    ) -> Dataset:
        """One worker's steps: tuples with a piece of a global batch for each of its replicas."""
        place = (num_workers, worker_index, replicas_per_worker)
        return lib.sw_dataset_distribute(self, _policy(policy), *place)

    @staticmethod
    def distribute_from_function(
        fn: FunctionLike, replicas_per_worker: int, *, num_workers: int = 1, worker_index: int = 0
    ) -> Dataset:
        """Such steps from `fn(InputContext)`, whose dataset has a batch for each replica."""
        place = (num_workers, worker_index, replicas_per_worker)
        make = functions.dataset_function(fn)
        return lib.sw_dataset_distribute_from_function(make, None, *place)

    def cardinality(self) -> int:
        """Returns the number of elements, INFINITE_CARDINALITY (-1) or UNKNOWN_CARDINALITY (-2)."""
        return lib.sw_dataset_cardinality(self)

    @property
    def element_spec(self) -> Any:
        """An element's structure, with a TensorSpec for each array."""
        return lib.sw_dataset_element_spec(self)

    def at(self, index: int) -> Any:
        """Returns one element. After a filter or a generator, this reads all those before it."""
        return lib.sw_dataset_at(self, index)

    def __iter__(self) -> Iterator:
        return lib.sw_dataset_iterate(self)

    def __len__(self) -> int:
        if (count := self.cardinality()) < 0:
            length = "infinite" if count == INFINITE_CARDINALITY else "unknown"
            raise ArgumentTypeError(f"this dataset's length is {length}")
        return count

    def __bool__(self) -> bool:
        return True

    def __reduce__(self) -> Any:
        return deserialize_dataset_from_graph, (serialize_dataset_to_graph(self),)

    def __repr__(self) -> str:
        return f"<Dataset {lib.sw_dataset_to_string(self)}>"


def serialize_dataset_to_graph(dataset: Dataset) -> tuple[bytes, list[Any]]:
    """Returns a versioned proto that names no device, and the arrays and objects that it uses."""
    graph: tuple[bytes, list[Any]] = lib.sw_serialize_dataset_to_graph(dataset)
    return graph


def deserialize_dataset_from_graph(graph: tuple[bytes, list[Any]]) -> Dataset:
    """The inverse. Reading the result unpickles its functions: pass only graphs that you trust."""
    return lib.sw_deserialize_dataset_from_graph(graph)
