"""The processor time that a step costs the coordinator and the servers, over gRPC.

    tools/python -m tools.benchmarks.coordinator.capacity

With 2 workers few messages share a batch, so a busy cluster pays less for each step.
"""

from __future__ import annotations

import os
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np

import shardwise as sw
from tools.compare.peers.shardwise_training import sparse_step
from tools.compare.training import step_rows

STEPS = 1000


def processor_seconds(pids: list[int]) -> float:
    fields = (Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split() for pid in pids)
    return sum(int(stat[11]) + int(stat[12]) for stat in fields) / os.sysconf("SC_CLK_TCK")


def measure(servers: int, make_step: Callable[..., Callable[[int], object]]) -> tuple[float, float]:
    """Returns the seconds for a step, of the coordinator and of all servers."""
    with sw.LocalCluster(2, servers) as cluster, sw.ClusterCoordinator(cluster) as coordinator:
        step = make_step(coordinator)
        for count in (STEPS // 10, STEPS):
            before = time.process_time(), processor_seconds(cluster.ps_pids)
            coordinator.map(step, range(count), keep_results=False)
            coordinator.join()
        own = time.process_time() - before[0]
        return own / STEPS, (processor_seconds(cluster.ps_pids) - before[1]) / STEPS


def main() -> None:
    sw.set_shared_memory_enabled(False)
    keys = sum(len(np.unique(rows)) for rows in step_rows()[0])
    print(f"A step of 26 tables has {keys:,} distinct keys.\n")
    print("| Servers | The coordinator, for a step | All servers, for a step |\n|---|---|---|")
    for servers in (1, 2, 4, 8, 16):
        coordinator, all_servers = measure(servers, sparse_step)
        print(
            f"| {servers} | {coordinator * 1e6:.0f} µs | {all_servers * 1e3:.1f} ms |", flush=True
        )


if __name__ == "__main__":
    main()
