"""Ray: tasks and actors."""

from __future__ import annotations

import os
import sys
import time
from pathlib import Path
from typing import Any

import numpy as np

from tools.compare.arrays import (
    Array,
    add_rows,
)
from tools.compare.cluster import (
    is_sevens,
    measure_ps_step,
    measure_recover,
    measure_schedule,
    run_cluster,
)
from tools.compare.timing import measure, report, require
from tools.compare.workloads import (
    BIG_BYTES,
    CLUSTER,
    MIB,
    NAP_SECONDS,
    NAPS,
    PS_LOOKUPS,
    PS_ROWS,
    WIDTH,
    Op,
    Wanted,
)


def run(wanted: Wanted) -> None:
    if set(wanted) & set(CLUSTER):
        run_cluster("ray", ray_driver, wanted)


def ray_driver(wanted: Wanted, started: float) -> None:
    import ray

    sys.stdout = sys.stderr  # Ray prints a notice when a worker dies.
    # Giving a count for each kind of accelerator turns its detection off.
    accelerators = dict.fromkeys(("TPU", "HPU", "NPU", "RBLN", "neuron_cores"), 0)
    ray.init(
        address="local",
        num_cpus=2,
        num_gpus=0,
        resources={"slot": 2, **accelerators},
        object_store_memory=1024 * MIB,
        include_dashboard=False,
        logging_level="ERROR",
        log_to_driver=False,
        _node_ip_address="127.0.0.1",
        _temp_dir=str(Path.home() / "ray"),
    )
    try:
        ray_cluster_workloads(wanted, started)
    finally:
        ray.shutdown()


def ray_cluster_workloads(wanted: Wanted, started: float) -> None:
    import ray

    one = ray.remote(lambda: 1)
    require(ray.get(one.remote()) == 1, "cluster_start")
    if "cluster_start" in wanted:
        report("ray", "cluster_start", time.monotonic() - started)

    def step(server: Any) -> None:
        rows = np.random.randint(0, PS_ROWS, PS_LOOKUPS)
        ray.get(server.add.remote(rows, np.sign(ray.get(server.read.remote(rows)))))

    class Server:
        def __init__(self) -> None:
            self.table = np.ones((PS_ROWS, WIDTH), np.float32)

        def read(self, rows: Array) -> Array:
            return self.table.take(rows, axis=0)

        def add(self, rows: Array, updates: Array) -> None:
            add_rows(self.table, rows, updates)

        def total(self) -> float:
            return float(self.table.sum(dtype=np.float64))

    class Worker:
        def __init__(self, server: Any) -> None:
            self.server = server

        def one(self) -> int:
            return 1

        def step(self) -> None:
            step(self.server)

    server = ray.remote(num_cpus=0)(Server).remote()
    actors = [ray.remote(num_cpus=0)(Worker).remote(server) for _ in range(2)]
    forms: dict[str, Op] = {
        "tasks": lambda n: ray.get([one.remote() for _ in range(n)]),
        "actors": lambda n: ray.get([actors[i % 2].one.remote() for i in range(n)]),
    }
    ray.get([server.total.remote(), *(actor.one.remote() for actor in actors)])
    measure_schedule("ray", wanted, forms)
    if "ps_step" in wanted:
        # A blocked task gives up its CPU, and Ray then starts more workers. It keeps a slot.
        task = ray.remote(num_cpus=0, resources={"slot": 1})(step)
        forms = {
            "tasks": lambda n: ray.get([task.remote(server) for _ in range(n)]),
            "actors": lambda n: ray.get([actors[i % 2].step.remote() for i in range(n)]),
        }
        measure_ps_step("ray", forms, lambda: ray.get(server.total.remote()))
    if "fetch_64mb" in wanted:
        fill = ray.remote(lambda x: np.full(BIG_BYTES // 4, x, np.float32))
        forms = {
            "read-only view of shared memory": lambda: ray.get(fill.remote(7)),
            "own copy": lambda: ray.get(fill.remote(7)).copy(),
        }
        measure("ray", "fetch_64mb", forms, is_sevens, budget=1.5)
    if "recover" in wanted:  # Ray may replace the dead worker, which TensorFlow does not.

        def nap(x: int | None) -> int:
            time.sleep(NAP_SECONDS)
            return os.getpid() if x is None else x

        napping = ray.remote(nap)
        worker_pid = ray.get([napping.remote(None) for _ in range(NAPS)])[-1]
        measure_recover("ray", napping.remote, ray.get, worker_pid)
