"""Shardwise, from Python, with its default settings."""

from __future__ import annotations

import functools
import time
from typing import Any

import numpy as np

from tools.compare.arrays import (
    Array,
    TableForms,
    are_blocks,
    is_copy,
    is_uniform,
    matrix,
    measure_assign_add,
    measure_dataset,
    measure_packs,
    measure_table,
)
from tools.compare.cluster import (
    is_sevens,
    measure_ps_step,
    measure_recover,
    measure_schedule,
    run_cluster,
)
from tools.compare.files import measure_reshard
from tools.compare.peers import shardwise_training
from tools.compare.timing import measure, report, require
from tools.compare.workloads import (
    BATCH,
    BIG_BYTES,
    CLUSTER,
    FILE_PARTS,
    LOCAL,
    NAP_SECONDS,
    PS_LOOKUPS,
    PS_ROWS,
    RANDOM_COUNT,
    REMOTE_TRAINING,
    WIDTH,
    Op,
    Wanted,
)


def run(wanted: Wanted) -> None:
    shardwise_training.run_locally(wanted)
    if set(wanted) & {*CLUSTER, *REMOTE_TRAINING}:
        run_cluster("shardwise", coordinate, wanted)
    if "reshard_file" in wanted:
        measure_reshard("shardwise", {"reshard": reshard_command})
    if set(wanted) & set(LOCAL):
        run_tensors(wanted)
        run_variables(wanted)


def reshard_command(source: str, out: str) -> list[str]:
    from shardwise._core.library import tool_path

    layout = ["--mesh", f"tp={FILE_PARTS}", "--layout", "*=-,tp"]
    return [tool_path(), "reshard", source, out, *layout, "--no-sync", "--force"]


def run_tensors(wanted: Wanted) -> None:
    import shardwise as sw

    def layout(mesh: tuple[int, int]) -> Any:
        return sw.Layout(["x", "y"], sw.Mesh({"x": mesh[0], "y": mesh[1]}))

    def pack_forms(array: Array, mesh: tuple[int, int]) -> dict[str, Op]:
        return {"pack_numpy": functools.partial(sw.pack_numpy, array, layout(mesh))}

    big = matrix()
    measure_packs("shardwise", wanted, pack_forms, sw.DTensor.components)
    if "gather_2d" in wanted:
        gather = functools.partial(sw.to_numpy, sw.pack_numpy(big, layout((2, 4))))
        measure("shardwise", "gather_2d", {"to_numpy": gather}, lambda op: is_copy(op(), big))
    if "relayout" in wanted:
        move = functools.partial(sw.relayout, sw.pack_numpy(big, layout((8, 1))), layout((1, 8)))

        def check(op: Op) -> bool:
            return are_blocks(op().components(), big, (1, 8))

        measure("shardwise", "relayout", {"relayout": move}, check)
    if "random_uniform" in wanted:
        draw = functools.partial(sw.stateless_random_uniform, [RANDOM_COUNT], [1, 2])
        measure("shardwise", "random_uniform", {"philox": draw}, is_uniform)

    def dataset_forms(images: Array, labels: Array) -> dict[str, Op]:
        batches = sw.Dataset.from_numpy((images, labels)).shuffle(seed=0).batch(BATCH)
        return {"shuffle, batch": batches.__iter__}

    if "dataset_batches" in wanted:
        measure_dataset("shardwise", dataset_forms)


def run_variables(wanted: Wanted) -> None:
    import shardwise as sw

    def variable(value: Array) -> Any:
        """Has two replicas; an update reaches only the current one."""
        return sw.DistributedVariable([sw.Variable(value, device=d) for d in ("CPU:0", "CPU:1")])

    def table_forms(values: Array, updates: Array) -> TableForms:
        table = variable(values)
        scatters = {"scatter_add": lambda rows: table.scatter_add(rows, updates)}
        return table.read_value, scatters, {"sparse_read": table.sparse_read}

    measure_table("shardwise", wanted, np.asarray, table_forms)
    if "assign_add_small" in wanted:
        value, ones = variable(np.zeros(16, np.float32)), np.ones(16, np.float32)
        forms = {"assign_add": lambda: value.assign_add(ones)}
        measure_assign_add("shardwise", forms, value.read_value)


def coordinate(wanted: Wanted, started: float) -> None:
    import shardwise as sw

    with sw.LocalCluster(workers=2, ps=1) as cluster:
        cluster_workloads(wanted, started, sw.ClusterCoordinator(cluster), cluster.worker_pids[0])


def cluster_workloads(wanted: Wanted, started: float, coordinator: Any, worker_pid: int) -> None:
    def finish(pending: list[Any]) -> Any:
        coordinator.join()
        return coordinator.fetch(pending)

    def run(function: Op, args: tuple[Any, ...], count: int) -> Any:
        pending = [coordinator.schedule(function, args) for _ in range(count)]
        return finish(pending) if count > 1 else [pending[0].fetch()]

    def one() -> int:
        return 1

    def step(table: Any) -> None:
        rows = np.random.randint(0, PS_ROWS, PS_LOOKUPS)
        table.scatter_add(rows, np.sign(table.sparse_read(rows)))

    def fill(x: int) -> Array:
        return np.full(BIG_BYTES // 4, x, np.float32)

    def nap(x: int) -> int:
        time.sleep(NAP_SECONDS)
        return x

    require(run(one, (), 1) == [1], "cluster_start")
    if "cluster_start" in wanted:
        report("shardwise", "cluster_start", time.monotonic() - started)
    measure_schedule("shardwise", wanted, {"schedule": functools.partial(run, one, ())})
    if "ps_step" in wanted:
        table = coordinator.create_variable(np.ones((PS_ROWS, WIDTH), np.float32))
        steps = {"schedule": functools.partial(run, step, (table,))}
        measure_ps_step("shardwise", steps, lambda: table.read_value().sum(dtype=np.float64))
    shardwise_training.run_on_cluster(wanted, coordinator)
    if "fetch_64mb" in wanted:
        fetches = {"fetch": lambda: coordinator.schedule(fill, (7,)).fetch()}
        measure("shardwise", "fetch_64mb", fetches, is_sevens, budget=1.5)
    if "recover" in wanted:
        measure_recover("shardwise", lambda i: coordinator.schedule(nap, (i,)), finish, worker_pid)
