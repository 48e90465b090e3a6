"""The workloads of embedding tables: their keys, their checks and their timing.

Every row starts as ones, and its gradient is what was read. So one step of Adagrad takes a row to
1 - RATE, but only if repeated keys were summed first.
"""

from __future__ import annotations

import itertools
import os
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from tools.compare.cluster import best_per_closure
from tools.compare.timing import best, report, require
from tools.compare.workloads import (
    BAG,
    BATCHES,
    BIG_DIM,
    BIG_KEYS,
    KEYS,
    LOOKUPS,
    RATE,
    STEP_BATCH,
    TABLES,
    Op,
    Wanted,
)


def _zipf(rows: int, *shape: int) -> Any:
    """Returns batches of row numbers with Zipf's frequencies, and the frequent ones scattered."""
    random = np.random.default_rng(0)
    ranks = (rows ** random.random((BATCHES, *shape))).astype(np.int64) - 1
    return random.permutation(rows)[ranks]


def step_rows() -> Any:
    return _zipf(KEYS, TABLES, STEP_BATCH)


def bag_rows() -> Any:
    return _zipf(BIG_KEYS, STEP_BATCH, BAG)


def as_keys(rows: Any) -> Any:
    """Returns a distinct 64-bit key for each row number."""
    return (rows.astype(np.uint64) * np.uint64(0x9E3779B97F4A7C15)).view(np.int64)


def resident_bytes() -> int:
    return int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE")


def _require_one_step(workload: str, before: Any, after: Any) -> None:
    ratio = np.mean(np.asarray(after), dtype=float) / np.mean(np.asarray(before), dtype=float)
    require(abs(ratio - (1 - RATE)) < 1e-3, workload)


def measure_step(peer: str, workload: str, step: Op, batches: Sequence[Any]) -> None:
    """`step` takes a batch, trains new tables on it, and returns what it looked up."""
    _require_one_step(workload, step(batches[0]), step(batches[0]))

    def one_round() -> None:
        for batch in batches:
            step(batch)

    report(peer, workload, best(one_round, budget=1) / len(batches))


def measure_hash(peer: str, wanted: Wanted, make: Op, convert: Op = np.asarray) -> None:
    """`make` returns the insert(keys, rows) and the lookup(keys) of an empty table."""
    keys = as_keys(np.arange(BIG_KEYS))
    parts = [convert(part) for part in keys.reshape(-1, LOOKUPS)]
    sevens = convert(np.full((LOOKUPS, BIG_DIM), 7, np.float32))
    picks = [convert(pick) for pick in np.random.default_rng(0).choice(keys, (BATCHES, LOOKUPS))]
    # A hypervisor takes free pages back, and is slow to return them. That is no cost of a table.
    np.ones(1 << 30, np.uint8)
    before, start = resident_bytes(), time.perf_counter()
    insert, lookup = make()
    for part in parts:
        insert(part, sevens)
    seconds, grown = time.perf_counter() - start, resident_bytes() - before
    require((np.asarray(lookup(picks[0])) == 7).all(), "hash_lookup")
    if "hash_insert" in wanted:
        report(peer, "hash_insert", seconds, bytes_per_row=round(grown / BIG_KEYS))
    if "hash_lookup" in wanted:
        turns = itertools.cycle(picks)
        seconds = best(lambda: [lookup(next(turns)) is None for _ in picks]) / BATCHES
        report(peer, "hash_lookup", seconds)


def measure_remote(peer: str, workload: str, forms: dict[str, Op]) -> None:
    """A form makes new state, and returns run(n): that gives the mean of what n steps read."""
    times = {}
    for form, make in forms.items():
        run = make()
        _require_one_step(f"{workload} ({form})", run(1), run(1))
        times[form] = best_per_closure(run, 200)
    report(peer, workload, times)
