"""A training run in which any lost, doubled or half-applied step shows."""

from __future__ import annotations

import time
from collections.abc import Iterator
from typing import Any

import numpy as np

import shardwise as sw

BATCH = 8


class CountingRun:
    """Each step counts its rows, and moves a weight-dependent amount between two variables."""

    def __init__(self, coordinator: sw.ClusterCoordinator, steps: int, nap: float = 0) -> None:
        """An epoch has `steps` steps, and each takes at least `nap` seconds."""
        self._coordinator, self._steps, self._epochs = coordinator, steps, 0
        self._counts = counts = coordinator.create_variable(np.zeros(steps * BATCH, np.int64))
        self._credit = credit = coordinator.create_variable(np.zeros(4, np.int64))
        self._debit = debit = coordinator.create_variable(np.zeros(4, np.int64))
        rows = sw.Dataset.range(0, steps * BATCH).shuffle(seed=0).repeat().batch(BATCH)
        self._batches = iter(coordinator.create_per_worker_dataset(rows, shard=True))

        def step(batches: Iterator[Any]) -> None:
            amount = np.random.default_rng().integers(1, 100, 4) + credit.read_value() % 7
            credit.assign_add(amount)
            counts.scatter_add(next(batches), np.int64(1))
            time.sleep(nap)
            debit.assign_sub(amount)

        self._step = step

    def start_epoch(self) -> list[Any]:
        """Schedules one pass over the rows, and returns its steps' values."""
        self._epochs += 1
        schedule = self._coordinator.schedule
        return [schedule(self._step, args=(self._batches,)) for _ in range(self._steps)]

    def finish(self) -> str:
        """Waits, and returns a summary. Raises AssertionError unless everything adds up."""
        self._coordinator.join()
        counts = self._counts.read_value()
        if wrong := np.count_nonzero(counts != self._epochs):
            raise AssertionError(f"{wrong} rows were not counted exactly {self._epochs} times")
        credit, debit = self._credit.read_value(), self._debit.read_value()
        if (credit + debit).any() or not credit.all():
            raise AssertionError(f"a step was half applied: {credit} against {debit}")
        retries = self._coordinator.status()["retries"]
        return f"{len(counts)} rows counted exactly {self._epochs} each, with {retries} retries"
