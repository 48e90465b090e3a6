"""Fills a table of 8 floats a row, and at each size gives its memory, pauses and lookups.

tools/python -m tools.benchmarks.tables.growth [ROWS...]
"""

from __future__ import annotations

import functools
import sys
import time

import numpy as np

import shardwise as sw
from tools.compare.timing import best
from tools.compare.training import as_keys, resident_bytes

DIM, BATCH = 8, 50_000


def look_up(table: sw.Table, batches: list[np.typing.NDArray[np.int64]]) -> None:
    for keys in batches:
        table.lookup(keys, missing="error")


def main(sizes: list[int]) -> None:
    table, rows = sw.Table(DIM), np.ones((BATCH, DIM), np.float32)
    before = resident_bytes()
    print("| Rows | Bytes a row | A batch of inserts: median | Longest | A key's lookup |")
    print("|---|---|---|---|---|")
    for size in sizes:
        times = []
        for first in range(len(table), size, BATCH):
            keys = as_keys(np.arange(first, first + BATCH))
            start = time.perf_counter()
            table.assign(keys, rows)
            times.append(1e3 * (time.perf_counter() - start))
        sw.trim_pool()
        per_row = (resident_bytes() - before) / len(table)
        random = np.random.default_rng(0)
        batches = [as_keys(random.integers(len(table), size=BATCH)) for _ in range(100)]
        lookup = best(functools.partial(look_up, table, batches)) / (100 * BATCH)
        del batches
        print(
            f"| {len(table):,} | {per_row:.1f} | {np.median(times):.1f} ms | {max(times):.1f} ms "
            f"| {lookup * 1e9:.1f} ns |"
        )


if __name__ == "__main__":
    main(sorted(map(int, sys.argv[1:])) or [5_000_000, 50_000_000])
