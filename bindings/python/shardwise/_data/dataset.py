"""Datasets: sources, stages, distribution and graphs."""

from __future__ import annotations

import os
from collections.abc import Iterable
from typing import Any

import numpy as np

from shardwise._core.abi import constant, lib
from shardwise._core.arguments import require_positive
from shardwise._core.errors import ArgumentTypeError, InvalidArgumentError
from shardwise._core.handle import Handle
from shardwise._core.values import plain_nest
from shardwise._data import arrow, functions
from shardwise._data.functions import FunctionLike
from shardwise._data.iterator import Iterator
from shardwise._data.leaves import column_nest
from shardwise._data.parquet import source as parquet

INFINITE_CARDINALITY: int = lib.SW_CARDINALITY_INFINITE
UNKNOWN_CARDINALITY: int = lib.SW_CARDINALITY_UNKNOWN
SHARD_HINT: int = lib.SW_SHARD_HINT


def _path(leaf: Any) -> Any:
    return os.fsdecode(leaf) if isinstance(leaf, os.PathLike | bytes) else leaf


def _policy(name: str) -> int:
    return constant("SW_AUTO_SHARD_", name, "auto-shard policy")


class Dataset(Handle, ctype="sw_dataset"):
    """An immutable pipeline whose elements are nests of arrays, strings and lists.

    >>> [batch.tolist() for batch in Dataset.range(5).batch(2)]
    [[0, 1], [2, 3], [4]]

    Each method gives a new dataset. Every iterator gives the same elements; `repeat` and `epoch`
    give shuffles a new order.
    """

    def __init__(self, *_: object) -> None:
        raise ArgumentTypeError("start a dataset from a source, such as Dataset.from_numpy(arrays)")

    @staticmethod
    def from_numpy(arrays: Any) -> Dataset:
        """The rows of a nest of arrays, Strings and Raggeds. They are shared: do not change them.

        An array of strings, or of lists, is copied into Strings or a Ragged.
        """
        return lib.sw_dataset_from_numpy(column_nest(arrays))

    @staticmethod
    def from_arrow(source: Any, columns: Iterable[str] | None = None, fill: Any = None) -> Dataset:
        """The rows, as dicts, of a table of pyarrow, pandas, Polars or DuckDB, kept in memory.

        `source` is anything with `__arrow_c_stream__`. Its memory is shared, so leave it unchanged.
        `columns` and `fill` are as in `from_parquet`.
        """
        dataset: Dataset = arrow.from_arrow(source, columns, fill)
        return dataset

    @staticmethod
    def from_parquet(paths: Any, columns: Iterable[str] | None = None, fill: Any = None) -> Dataset:
        """The rows, as dicts, of Parquet files: a path, a glob, a folder, or a list of those.

        This reads the footers; row groups are read when they are needed, and only their `columns`.
        A null is an error of its row, unless `fill` says what stands for it: a number or a string
        for every column that can hold it, or a dict such as {"age": -1, "tags": []}.
        """
        dataset: Dataset = parquet.from_parquet(paths, columns, fill)
        return dataset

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

        Over Parquet it permutes the row groups, and then the rows in each window of at least 4
        groups and about `buffer_size` elements.
        """
        return lib.sw_dataset_shuffle(self, seed, buffer_size or 0)

    def map(
        self, fn: FunctionLike, element_spec: Any = None, *, num_parallel_calls: int | None = None
    ) -> Dataset:
        """The results of `fn`, whose arguments are a tuple's items, or else the element.

        Results are checked against `element_spec`. Without one, their extents count as unknown.
        With `num_parallel_calls`, as many threads call `fn`, and the results keep their order.
        """
        require_positive({"num_parallel_calls": num_parallel_calls})
        return lib.sw_dataset_map_with_options(
            self,
            functions.element_function(fn),
            {"element_spec": plain_nest(element_spec), "num_parallel_calls": num_parallel_calls},
        )

    def ignore_errors(self, max_errors: int | None = None) -> Dataset:
        """Skips elements that fail in a map or a filter, or have a null or a damaged row group.

        An iterator counts them in `ignored_errors`. In each pass, one more than `max_errors` is
        raised.
        """
        if isinstance(max_errors, int | np.integer) and max_errors < 0:
            raise InvalidArgumentError(f"max_errors must be None, or 0 or more, not {max_errors}")
        return lib.sw_dataset_ignore_errors(self, -1 if max_errors is None else max_errors)

    def filter(self, fn: FunctionLike) -> Dataset:
        """The elements for which `fn`, called as in `map`, is true."""
        return lib.sw_dataset_filter(self, functions.element_function(fn))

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
        equal_steps: bool = False,
    ) -> Dataset:
        """One worker's steps: tuples with a piece of a global batch for each of its replicas.

        With `equal_steps`, a worker that runs out of batches gets empty ones until all have.
        """
        place = (num_workers, worker_index, replicas_per_worker)
        return lib.sw_dataset_distribute_with_options(
            self, *place, {"policy": _policy(policy), "equal_steps": bool(equal_steps)}
        )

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
        """An element's structure, with a TensorSpec, StringsSpec or RaggedSpec for each leaf."""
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
