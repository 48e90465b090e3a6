"""Shardwise's tables, from Python. They are filled first, to be as large as the peers' arrays."""

from __future__ import annotations

from typing import Any

import numpy as np

from tools.compare.training import (
    as_keys,
    bag_rows,
    measure_hash,
    measure_remote,
    measure_step,
    step_rows,
)
from tools.compare.workloads import (
    BATCHES,
    BIG_DIM,
    BIG_KEYS,
    DENSE_COUNT,
    DENSE_SHAPE,
    DIM,
    EPS,
    HASH,
    KEYS,
    RATE,
    TABLES,
    Op,
    Wanted,
)


def _full_table(make: Op, rows: int, dim: int, name: str | None = None) -> Any:
    import shardwise as sw

    table = make(dim, sw.Adagrad(RATE, EPS), initializer=1.0, name=name)
    table.assign(as_keys(np.arange(rows)), np.ones((rows, dim), np.float32))
    return table


def run_locally(wanted: Wanted) -> None:
    import shardwise as sw

    def make_table() -> tuple[Op, Op]:
        table = sw.Table(BIG_DIM)
        return table.assign, table.lookup

    def train(lookups: Any) -> Any:
        pulled = sw.pull(lookups)
        pulled.push(pulled.values)
        return pulled.values

    if set(HASH) & set(wanted):
        measure_hash("shardwise", wanted, make_table)
    if "embed_step" in wanted:
        tables = [_full_table(sw.Table, KEYS, DIM) for _ in range(TABLES)]
        measure_step(
            "shardwise",
            "embed_step",
            lambda batch: train([t.rows(keys) for t, keys in zip(tables, batch, strict=True)]),
            as_keys(step_rows()),
        )
    if "embed_bags" in wanted:
        table = _full_table(sw.Table, BIG_KEYS, BIG_DIM)
        batches = as_keys(bag_rows())
        measure_step("shardwise", "embed_bags", lambda keys: train(table.bags(keys)), batches)


def sparse_step(coordinator: Any) -> Op:
    """Makes the tables of ps_embed_step, and returns its step."""
    import shardwise as sw

    tables = [_full_table(coordinator.create_table, KEYS, DIM, f"table {i}") for i in range(TABLES)]
    # Each worker keeps the batches, as the peer's graph does.
    kept = coordinator.create_per_worker_values(lambda: as_keys(step_rows()))

    def step(turn: int) -> float:
        batch = kept[turn % BATCHES]
        pulled = sw.pull([table.rows(keys) for table, keys in zip(tables, batch, strict=True)])
        pulled.push(pulled.values)
        return float(np.mean([rows.mean() for rows in pulled.values]))

    return step


def run_on_cluster(wanted: Wanted, coordinator: Any) -> None:
    import shardwise as sw

    def runner(step: Op) -> Op:
        def run(count: int) -> Any:
            pending = coordinator.map(step, range(count))
            coordinator.join()
            return coordinator.fetch(pending)

        return run

    def dense() -> Op:
        ones, optimizer = np.ones(DENSE_SHAPE, np.float32), sw.Adagrad(RATE, EPS)
        matrices = [
            coordinator.create_variable(ones, optimizer=optimizer) for _ in range(DENSE_COUNT)
        ]

        def step(_turn: int) -> float:
            pulled = sw.pull(matrices)
            pulled.push(gradients := [weights * 2 for weights in pulled.values])
            return float(gradients[0][0, 0])

        return runner(step)

    if "ps_embed_step" in wanted:
        measure_remote(
            "shardwise", "ps_embed_step", {"26 tables": lambda: runner(sparse_step(coordinator))}
        )
    if "ps_dense_step" in wanted:
        measure_remote("shardwise", "ps_dense_step", {"pull": dense})
