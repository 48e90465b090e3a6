"""Saves a table on 2 servers while steps run, and without, beside PyTorch's distributed checkpoint.

tools/python --frameworks -m tools.benchmarks.checkpoint.snapshots [--gib 1 10] [--s3]
"""

from __future__ import annotations

import argparse
import contextlib
import os
import shutil
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

import shardwise as sw
from tools.setup import namespace, s3

DIM, BATCH, FILL = 64, 256, 100_000
ROW_BYTES = 2 * 4 * DIM + 8  # With Adagrad's slot, and the key.
MIB = 1 << 20


def step(table: sw.Table, rows: int) -> None:
    keys = np.random.default_rng().integers(rows, size=BATCH)
    pulled = sw.pull(table.rows(keys))
    pulled.push(np.ones((BATCH, DIM), np.float32))


def memory(pid: int, field: str) -> int:
    lines = Path(f"/proc/{pid}/status").read_text().splitlines()
    return next(int(line.split()[1]) << 10 for line in lines if line.startswith(field))


def forget_peak(pid: int) -> int:
    """Returns what the process holds now, which becomes its peak."""
    Path(f"/proc/{pid}/clear_refs").write_text("5")
    return memory(pid, "VmRSS")


def seconds_of(work: Callable[[], object]) -> float:
    os.sync()
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def steps_beside(
    coordinator: sw.ClusterCoordinator, table: sw.Table, work: Callable[[], object]
) -> tuple[float, int, float]:
    """Runs one step after another meanwhile. Returns the seconds, steps and longest gap."""
    rows, ends, stop = len(table), [time.perf_counter()], threading.Event()

    def run() -> None:
        while not stop.is_set():
            coordinator.schedule(step, (table, rows)).wait()
            ends.append(time.perf_counter())

    thread = threading.Thread(target=run)
    thread.start()
    time.sleep(0.5)
    first, start = len(ends) - 1, time.perf_counter()
    work()
    seconds = time.perf_counter() - start
    stop.set()
    thread.join()
    return seconds, len(ends) - first, float(np.diff(ends[first:]).max())


def measure(gib: float, path: str, clear: Callable[[], object]) -> dict[str, str]:
    rows = int(gib * (1 << 30) / ROW_BYTES)
    with sw.LocalCluster(workers=1, ps=2) as cluster, sw.ClusterCoordinator(cluster) as coordinator:
        table = coordinator.create_table(DIM, optimizer=sw.Adagrad(0.1))
        values = np.random.default_rng(0).random((FILL, DIM), np.float32)
        for first in range(0, rows, FILL):
            keys = np.arange(first, min(rows, first + FILL))
            table.assign(keys, values[: len(keys)])

        def save() -> None:
            coordinator.save(path, {"table": table}, wait=False).wait()

        idle_seconds, idle_steps, idle_gap = steps_beside(coordinator, table, lambda: time.sleep(3))
        clear()
        os.sync()
        pids = [os.getpid(), *cluster.ps_pids]
        before = [forget_peak(pid) for pid in pids]
        seconds, steps, gap = steps_beside(coordinator, table, save)
        extra = [memory(pid, "VmHWM") - held for pid, held in zip(pids, before, strict=True)]
        changed = rows * -np.expm1(-steps * BATCH / rows) * (ROW_BYTES - 8) / 2
        alone = []
        for _ in range(3):
            clear()
            alone.append(seconds_of(save))
        restore = seconds_of(lambda: coordinator.restore(path, {"table": table}))
        clear()
    return {
        "A save while steps run": f"{seconds:.2f} s",
        "Steps a second before it": f"{idle_steps / idle_seconds:,.0f}",
        "Steps a second during it": f"{steps / seconds:,.0f}",
        "The longest step before it": f"{idle_gap * 1e3:.0f} ms",
        "The longest step during it": f"{gap * 1e3:.0f} ms",
        "Rows changed meanwhile, on each server": f"{changed / MIB:.0f} MiB",
        "A server's extra memory": f"{max(extra[1:]) / MIB:.0f} MiB",
        "The coordinator's extra memory": f"{extra[0] / MIB:.0f} MiB",
        "A save with no steps": f"{min(alone):.2f} s",
        "A restore": f"{restore:.2f} s",
    }


def pytorch_seconds(gib: float, path: str, clear: Callable[[], object]) -> float:
    """Saves the same tensors from this process, with a thread for each server. It syncs them."""
    import torch
    import torch.distributed.checkpoint as dcp

    rows = int(gib * (1 << 30) / ROW_BYTES) // 2
    state: dict[str, Any] = {}
    for shard in range(2):
        state[f"keys{shard}"] = torch.arange(rows)
        for name in ("rows", "accumulator"):
            state[f"{name}{shard}"] = torch.rand(rows, DIM)

    def save() -> None:
        writer = dcp.FileSystemWriter(path, sync_files=True, thread_count=2)
        dcp.save(state, storage_writer=writer, no_dist=True)

    times = []
    for _ in range(3):
        times.append(seconds_of(save))
        clear()
    return min(times)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--gib", type=float, nargs="+", default=[1, 10])
    parser.add_argument("--s3", action="store_true", help="save to an S3 server on this machine")
    options = parser.parse_args()
    if options.s3 and not namespace.is_private():
        s3.prefix()
        again = [sys.executable, "-m", "tools.benchmarks.checkpoint.snapshots", *sys.argv[1:]]
        sys.exit(subprocess.run(namespace.in_new_namespace(again), check=False).returncode)
    with tempfile.TemporaryDirectory() as folder, contextlib.ExitStack() as stack:
        path = f"{folder}/run"

        def clear() -> None:
            shutil.rmtree(f"{folder}/run", ignore_errors=True)

        if options.s3:
            import boto3

            stack.enter_context(s3.serve(Path(folder)))
            os.environ.update(s3.VARIABLES)
            boto3.client("s3").create_bucket(Bucket="benchmark")
            path = "s3://benchmark/run"
        columns = []
        for gib in options.gib:
            columns.append(measure(gib, path, clear))
            if not options.s3:
                peer = pytorch_seconds(gib, path, clear)
                columns[-1]["`torch.distributed.checkpoint.save`"] = f"{peer:.2f} s"
    print("| |", " | ".join(f"{gib:g} GiB" for gib in options.gib), "|")
    print("|---" * (len(columns) + 1) + "|")
    for name in columns[0]:
        print(f"| {name} |", " | ".join(column[name] for column in columns), "|")


if __name__ == "__main__":
    main()
