"""The inputs and checks of the workloads that run in one process."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tools.compare.timing import best, measure, report, require
from tools.compare.workloads import (
    DATASET_ROWS,
    LOOKUPS,
    PACKS,
    RANDOM_COUNT,
    TABLE_ROWS,
    WIDTH,
    Op,
    Wanted,
)

Array = NDArray[Any]
TableForms = tuple[Op, dict[str, Op], dict[str, Op]]


def matrix(shape: tuple[int, int] = (4096, 4096)) -> Array:
    """Returns an array whose elements all differ."""
    return np.arange(shape[0] * shape[1], dtype=np.float32).reshape(shape)


def blocks(array: Any, mesh: tuple[int, int]) -> list[Any]:
    """Returns views of the array's blocks in row-major mesh order."""
    rows, cols = array.shape[0] // mesh[0], array.shape[1] // mesh[1]
    return [
        array[i * rows : (i + 1) * rows, j * cols : (j + 1) * cols]
        for i in range(mesh[0])
        for j in range(mesh[1])
    ]


def is_copy(result: Any, source: Array) -> bool:
    result = np.asarray(result)
    return np.array_equal(result, source) and not np.may_share_memory(result, source)


def are_blocks(shards: Iterable[Any], array: Array, mesh: tuple[int, int]) -> bool:
    """Whether the shards are contiguous copies, not views, of the array's blocks."""
    pairs = zip(map(np.asarray, shards), blocks(array, mesh), strict=True)
    return all(shard.flags.c_contiguous and is_copy(shard, block) for shard, block in pairs)


def is_uniform(op: Op) -> bool:
    x = np.asarray(op())
    in_range = x.dtype == np.float32 and x.min() >= 0 and x.max() < 1
    return bool(x.size == RANDOM_COUNT and in_range and abs(x.mean(dtype=np.float64) - 0.5) < 1e-3)


def add_rows(table: Array, rows: Array, updates: Array) -> None:
    """Scatter-adds through np.add.at's fast path, which needs one-dimensional operands."""
    flat = (rows[:, None] * WIDTH + np.arange(WIDTH)).ravel()
    np.add.at(table.reshape(-1), flat, updates.reshape(-1))


def measure_table(peer: str, wanted: Wanted, convert: Op, build: Op) -> None:
    """Runs scatter_add and sparse_read.

    build(table, updates) returns a function that reads the table, the scatter forms and the
    read forms. Index sets rotate, so that the rows are not in the cache.
    """
    if not {"scatter_add", "sparse_read"} & set(wanted):
        return
    rng = np.random.default_rng(0)
    table = rng.integers(0, 100, (TABLE_ROWS, WIDTH), np.uint8).astype(np.float32)
    updates = rng.integers(1, 4, (LOOKUPS, WIDTH), np.uint8).astype(np.float32)
    indices = rng.integers(0, TABLE_ROWS, (16, LOOKUPS))
    rotation = itertools.cycle([convert(rows) for rows in indices])
    current, scatters, reads = build(convert(table), convert(updates))

    def check_scatter(op: Op) -> bool:
        expected = np.array(current())
        add_rows(expected, indices[0], updates)
        op(convert(indices[0]))
        return np.array_equal(current(), expected)

    def check_read(op: Op) -> bool:
        return np.array_equal(op(convert(indices[0])), np.asarray(current())[indices[0]])

    if "scatter_add" in wanted:
        measure(peer, "scatter_add", scatters, check_scatter, setup=lambda: next(rotation))
    if "sparse_read" in wanted:
        measure(peer, "sparse_read", reads, check_read, setup=lambda: next(rotation))


def measure_assign_add(peer: str, forms: Mapping[str, Op], current: Op) -> None:
    """Each form adds one to the 16 elements that `current` returns."""

    def check(op: Op) -> bool:
        expected = np.asarray(current()) + 1
        op()
        return np.array_equal(current(), expected)

    measure(peer, "assign_add_small", forms, check, budget=0.3)


def measure_dataset(peer: str, build: Op) -> None:
    """build(images, labels) returns forms that each give one epoch's batches."""
    images = np.random.default_rng(0).integers(0, 256, (DATASET_ROWS, 784), np.uint8)
    labels = np.arange(DATASET_ROWS, dtype=np.int64)
    times = {}
    for form, epoch in build(images, labels).items():
        x, y = map(np.concatenate, zip(*epoch(), strict=True))
        shuffled = np.array_equal(np.sort(y), labels) and not np.array_equal(y, labels)
        require(shuffled and np.array_equal(x, images[y]), f"dataset_batches ({form})")
        times[form] = best(lambda epoch=epoch: sum(1 for _ in epoch()))
    report(peer, "dataset_batches", times)


def measure_packs(peer: str, wanted: Wanted, build: Op, shards: Op = list) -> None:
    """build(array, mesh shape) returns forms that pack it; `shards` lists a result's blocks."""

    def one(name: str, array: Array, mesh: tuple[int, int]) -> None:
        measure(peer, name, build(array, mesh), lambda op: are_blocks(shards(op()), array, mesh))

    for name, (shape, mesh) in PACKS.items():
        if name in wanted:
            one(name, matrix(shape), mesh)
