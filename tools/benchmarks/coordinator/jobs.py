"""What copies and jobs cost: the rate of steps, a server's death, a takeover, and an increment.

tools/python -m tools.benchmarks.coordinator.jobs [--gib 0.01 1]
"""

from __future__ import annotations

import argparse
import contextlib
import os
import signal
import statistics
import tempfile
import threading
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

import shardwise as sw
from tools.compare.peers.shardwise_training import sparse_step

DIM, BATCH, FILL = 64, 256, 100_000
ROW_BYTES = 2 * 4 * DIM + 8  # With Adagrad's slot, and the key.
ROUNDS, STEPS = 5, 100


def rate_of_steps(cluster: sw.Cluster, **options: Any) -> float:
    """That of the workload ps_embed_step."""
    with sw.ClusterCoordinator(cluster, **options) as coordinator:
        step = sparse_step(coordinator)
        seconds = []
        for turn in range(3):
            start = time.perf_counter()
            coordinator.map(step, range(STEPS), keep_results=False, name=f"turn {turn}")
            coordinator.join()
            seconds.append(time.perf_counter() - start)
        return STEPS / min(seconds)


def compare_rates(folder: Path) -> None:
    rates: dict[str, list[float]] = {"plain": [], "job": [], "2 copies": [], "job, 2 copies": []}
    with sw.LocalCluster(workers=2, ps=2) as cluster:
        for turn in range(ROUNDS):
            for kind, found in rates.items():
                job = folder / f"{kind} {turn}" if "job" in kind else None
                found.append(rate_of_steps(cluster, job=job, replicas=2 if "2" in kind else 1))
    for kind, found in rates.items():
        rate = statistics.median(found)
        print(f"{kind}: {rate:.0f} steps a second, {rate / statistics.median(rates['plain']):.0%}")


def longest_gap(
    coordinator: sw.ClusterCoordinator, table: sw.Table, work: Callable[[], object]
) -> float:
    """Runs one step after another during `work`, and returns the longest time between two."""
    rows, ends, stop = len(table), [time.perf_counter()], threading.Event()

    def step() -> None:
        pulled = sw.pull(table.rows(np.random.default_rng().integers(rows, size=BATCH)))
        pulled.push(np.ones((BATCH, DIM), np.float32))

    def run() -> None:
        while not stop.is_set():
            coordinator.schedule(step).fetch()
            ends.append(time.perf_counter())

    coordinator.schedule(step).fetch()
    thread = threading.Thread(target=run)
    ends[0] = time.perf_counter()
    thread.start()
    try:
        work()
    finally:
        stop.set()
        thread.join()
    coordinator.join()
    return float(np.diff(ends).max())


def bytes_in(folder: str) -> int:
    return sum(path.stat().st_size for path in Path(folder).iterdir())


def measure_size(folder: Path, gib: float) -> None:
    rows = int(gib * 2**30 / ROW_BYTES)
    options: dict[str, Any] = {"job": folder, "replicas": 2, "checkpoint_every": float("inf")}
    with sw.LocalCluster(workers=1, ps=2) as cluster:
        first = sw.ClusterCoordinator(cluster, **options)
        table = first.create_table(DIM, sw.Adagrad(0.1), name="table")
        for start in range(0, rows, FILL):
            keys = np.arange(start, min(start + FILL, rows))
            table.assign(keys, np.ones((len(keys), DIM), np.float32))
        whole = bytes_in(first.checkpoint())
        keys = np.random.default_rng(0).choice(rows, rows // 100, replace=False)
        table.apply_gradients(np.ones((len(keys), DIM), np.float32), indices=keys)
        increment = bytes_in(first.checkpoint())
        print(f"{gib} GiB: an increment after 1% of the rows is {increment / whole:.2%} of a whole")

        began = time.perf_counter()
        with sw.ClusterCoordinator(cluster, **options) as coordinator:
            table = coordinator.create_table(DIM, sw.Adagrad(0.1), name="table")
            table.lookup([0])
            print(
                f"{gib} GiB: resumed from {coordinator.resumed} "
                f"in {time.perf_counter() - began:.3f} s"
            )
            with contextlib.suppress(sw.AbortedError):
                first.close()
            refills: list[float] = []

            def kill_and_await_refill() -> None:
                time.sleep(0.2)
                done, killed = coordinator.status()["refilled_copies"], time.perf_counter()
                os.kill(cluster.ps_pids[len(refills) % 2], signal.SIGKILL)
                while (status := coordinator.status())["refilled_copies"] == done or status[
                    "missing_copies"
                ]:
                    time.sleep(0.01)
                refills.append(time.perf_counter() - killed)

            gaps = [longest_gap(coordinator, table, kill_and_await_refill) for _ in range(ROUNDS)]
            coordinator.check_copies()
            print(
                f"{gib} GiB: over {ROUNDS} kills, the longest pause was {max(gaps):.3f} s, "
                f"and the median refill took {statistics.median(refills):.2f} s"
            )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--gib", type=float, nargs="*", default=[0.01, 1])
    parser.add_argument("--no-rates", action="store_true")
    options = parser.parse_args()
    if not options.no_rates:
        with tempfile.TemporaryDirectory() as folder:
            compare_rates(Path(folder))
    for gib in options.gib:
        with tempfile.TemporaryDirectory() as folder:
            measure_size(Path(folder), gib)


if __name__ == "__main__":
    main()
