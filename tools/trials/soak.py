"""Trains while workers are killed and frozen at random, and checks counts, memory and descriptors.

tools/python -m tools.trials.soak [--seconds 600]
"""

from __future__ import annotations

import argparse
import contextlib
import os
import random
import signal
import threading
import time
from collections import Counter
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import shardwise as sw
from tools.trials.counting import CountingRun

HEARTBEAT_SECONDS = 1.5
# What a long-lived process may gain between the first quarter of the run and its end.
SPARE = {"memory": 4, "descriptors": 8}

Usage = dict[str, tuple[float, int]]  # Resident MiB and open descriptors, by process.


def disturb(cluster: sw.LocalCluster, seed: int, stop: threading.Event, log: Counter[str]) -> None:
    chance = random.Random(seed)
    while not stop.wait(chance.uniform(0.5, 2)):
        with contextlib.suppress(ProcessLookupError, IndexError):
            victim = chance.choice(cluster.worker_pids)
            if chance.random() < 0.5:
                os.kill(victim, signal.SIGKILL)
                log["kills"] += 1
            else:  # About half of these outlast the heartbeat, and so thaw as stale attempts.
                os.kill(victim, signal.SIGSTOP)
                log["freezes"] += 1
                stop.wait(chance.uniform(0, 2 * HEARTBEAT_SECONDS))
                os.kill(victim, signal.SIGCONT)


def usage(pids: Mapping[str, int]) -> Usage:
    def of(process: Path) -> tuple[float, int]:
        pages = int((process / "statm").read_text().split()[1])
        return pages * os.sysconf("SC_PAGE_SIZE") / 2**20, len(os.listdir(process / "fd"))

    return {name: of(Path(f"/proc/{pid}")) for name, pid in pids.items()}


def growth(early: Usage, late: Usage) -> list[str]:
    """Names what has grown by more than its spare."""
    return [
        f"{name}'s {what}"
        for name in late
        for what, before, after, spare in zip(
            SPARE, early[name], late[name], SPARE.values(), strict=True
        )
        if after > before + spare
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=600)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    stop, log = threading.Event(), Counter[str]()
    with (
        sw.LocalCluster(workers=3, ps=2) as cluster,
        sw.ClusterCoordinator(cluster, heartbeat_timeout=HEARTBEAT_SECONDS, max_tries=100) as boss,
        ThreadPoolExecutor(1) as thread,
    ):
        pids = {"coordinator": os.getpid()} | {f"ps:{i}": p for i, p in enumerate(cluster.ps_pids)}
        run = CountingRun(boss, steps=500, nap=0.005)
        faults = thread.submit(disturb, cluster, options.seed, stop, log)
        start, early = time.monotonic(), None
        try:
            while time.monotonic() - start < options.seconds or early is None or len(log) < 2:
                run.start_epoch()
                summary = run.finish()
                if faults.done():
                    faults.result()
                if early is None and time.monotonic() - start > options.seconds / 4:
                    early = usage(pids)
        finally:
            stop.set()
        late = usage(pids)

    print(f"{summary}, through {log['kills']} kills and {log['freezes']} freezes")
    for name in pids:
        (mib, descriptors), (mib_now, descriptors_now) = early[name], late[name]
        print(f"{name}: {mib:.1f} to {mib_now:.1f} MiB, {descriptors} to {descriptors_now} fds")
    if grown := growth(early, late):
        raise SystemExit(f"not flat: {', '.join(grown)}")


if __name__ == "__main__":
    main()
