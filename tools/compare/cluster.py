"""The workloads that run on a coordinator, two workers and a parameter server."""

from __future__ import annotations

import os
import signal
import subprocess
import tempfile
import time
from collections.abc import Mapping
from pathlib import Path

from tools.compare.processes import role_command
from tools.compare.timing import best, report, require
from tools.compare.workloads import (
    BIG_BYTES,
    KILL_AFTER,
    NAPS,
    PS_LOOKUPS,
    WIDTH,
    Op,
    Wanted,
)


def run_cluster(peer: str, coordinator: Op, wanted: Wanted) -> None:
    """Runs the coordinator in a new process, so that cluster_start starts from nothing."""
    with tempfile.TemporaryDirectory() as home:
        # Even with usage statistics and the dashboard off, Ray 2.54 asks three cloud metadata
        # addresses which cloud it is on, unless this file tells it.
        Path(home, "ray_bootstrap_config.yaml").write_text("provider: {type: local}\n")
        command = role_command(coordinator, wanted, time.monotonic())
        subprocess.run(command, env={**os.environ, "HOME": home}, check=True)


def best_per_closure(run: Op, most: int) -> float:
    """Times run(n), with n up to `most` chosen so that a run takes about 0.4 s."""
    count = min(most, max(20, int(0.4 * 20 / best(lambda: run(20), budget=0, repeats=2))))
    return best(lambda: run(count), budget=1.5) / count


def measure_schedule(peer: str, wanted: Wanted, forms: Mapping[str, Op]) -> None:
    """Each form takes n, schedules n closures that return 1, and returns their results."""
    require(all(run(20) == [1] * 20 for run in forms.values()), "schedule")
    if "schedule_throughput" in wanted:
        times = {form: best_per_closure(run, 2000) for form, run in forms.items()}
        report(peer, "schedule_throughput", times)
    if "schedule_latency" in wanted:
        times = {
            form: best(lambda run=run: [run(1) for _ in range(20)], budget=1) / 20
            for form, run in forms.items()
        }
        report(peer, "schedule_latency", times)


def measure_ps_step(peer: str, forms: Mapping[str, Op], total: Op) -> None:
    """Each form takes n and runs n steps, each of which adds one to 1,024 rows."""
    times = {}
    for form, run in forms.items():
        before = total()
        run(1)
        require(total() - before == PS_LOOKUPS * WIDTH, f"ps_step ({form})")
        times[form] = best_per_closure(run, 200)
    report(peer, "ps_step", times)


def measure_recover(peer: str, schedule: Op, finish: Op, worker_pid: int) -> None:
    expected = list(range(NAPS))
    require(finish([schedule(i) for i in expected]) == expected, "recover (warm-up)")
    pending = [schedule(i) for i in expected]
    time.sleep(KILL_AFTER)
    start = time.perf_counter()
    os.kill(worker_pid, signal.SIGKILL)
    results = finish(pending)
    seconds = time.perf_counter() - start
    require(results == expected, "recover")
    report(peer, "recover", seconds)


def is_sevens(op: Op) -> bool:
    result = op()
    return result.nbytes == BIG_BYTES and bool((result == 7).all())
