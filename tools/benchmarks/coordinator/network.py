"""What a network adds to a step of 26 tables, on one worker and one server.

    tools/python -m tools.benchmarks.coordinator.network [--keys 256 2048] [--gbits 10]

Every stream goes through a relay, and none uses shared memory. A step sleeps in place of its model,
as it would wait for an accelerator.
"""

from __future__ import annotations

import argparse
import contextlib
import os
import secrets
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from typing import Any

import shardwise as sw
from tools.compare.training import as_keys, step_rows
from tools.compare.workloads import BATCHES, DIM, EPS, RATE, TABLES

DELAY, COMPUTE, STEPS, GROUP = 0.001, 0.005, 96, 16
CHOICES: list[dict[str, Any]] = [{}, {"staleness": 1}, {"staleness": 1, "wire_dtype": "bfloat16"}]


@contextlib.contextmanager
def started(module: str, *arguments: object) -> Iterator[Callable[[], str]]:
    """Runs a module, and gives what reads the port at the end of its next line."""
    command = [sys.executable, "-m", module, *map(str, arguments)]
    with subprocess.Popen(command, stdin=-1, stdout=-1, text=True) as process:
        lines = iter(process.stdout or ())
        try:
            yield lambda: next(lines).strip().rpartition(":")[2]
        finally:
            process.kill()


def make_steps(coordinator: sw.ClusterCoordinator, keys: int) -> dict[str, tuple[Any, int]]:
    """Returns each way of stepping: its function, and how many steps that takes."""
    tables = [coordinator.create_table(DIM, sw.Adagrad(RATE, EPS), 1.0) for _ in range(TABLES)]
    batches: Any = coordinator.create_per_worker_values(
        lambda: as_keys(step_rows())[..., :keys].copy()
    )

    def lookups(turn: int) -> list[Any]:
        return [t.rows(k) for t, k in zip(tables, batches[turn % BATCHES], strict=True)]

    def train(pulled: sw.Pulled) -> None:
        rows = pulled.values
        time.sleep(COMPUTE)
        pulled.push(rows)

    def ahead(group: int) -> None:
        following = sw.prefetch(lookups(group * GROUP))
        for turn in range(group * GROUP + 1, (group + 1) * GROUP):
            present, following = following, sw.prefetch(lookups(turn))
            train(present)
        train(following)

    return {
        "`pull`": (lambda turn: train(sw.pull(lookups(turn))), 1),
        f"`prefetch`, {GROUP} batches to a function": (ahead, GROUP),
    }


def measure(cluster: sw.Cluster, keys: int, options: dict[str, Any]) -> dict[str, float]:
    times = {}
    with sw.ClusterCoordinator(cluster, **options) as coordinator:
        for way, (step, count) in make_steps(coordinator, keys).items():
            rounds = []
            for _ in range(3):
                start = time.perf_counter()
                coordinator.map(step, range(STEPS // count), keep_results=False)
                coordinator.join()
                rounds.append((time.perf_counter() - start) / STEPS)
            times[way] = min(rounds[1:])
    return times


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--keys", type=int, nargs="+", default=[256, 2048], help="for each table")
    parser.add_argument("--gbits", type=float, default=10, help="the rate of each stream")
    options = parser.parse_args()
    os.environ["SHARDWISE_TOKEN"] = secrets.token_hex()
    sw.set_shared_memory_enabled(False)
    os.environ["SHARDWISE_SHARED_MEMORY"] = "0"
    print("| Keys a table | Options | Step | No delay | 1 ms each way | Round trips added |")
    print("|---|---|---|---|---|---|")
    with contextlib.ExitStack() as stack:
        ports = [
            stack.enter_context(started("shardwise.worker", "--role", role))()
            for role in ("worker", "ps")
        ]
        clusters = []
        for delay in (0, DELAY):
            relay = started(f"{__package__}.relay", delay, options.gbits * 1e9 / 8, *ports)
            port = stack.enter_context(relay)
            worker, server = f"127.0.0.1:{port()}", f"127.0.0.1:{port()}"
            clusters.append(stack.enter_context(sw.Cluster([worker], [server])))
        for keys in options.keys:
            for chosen in CHOICES:
                runs = [measure(cluster, keys, chosen) for cluster in clusters * 2]
                near, far = (
                    {way: min(run[way] for run in runs[first::2]) for way in runs[0]}
                    for first in (0, 1)
                )
                for way in near:
                    cells = f"{near[way] * 1e3:.1f} ms | {far[way] * 1e3:.1f} ms"
                    trips = (far[way] - near[way]) / (2 * DELAY)
                    print(f"| {keys:,} | {chosen} | {way} | {cells} | {trips:.1f} |", flush=True)


if __name__ == "__main__":
    main()
