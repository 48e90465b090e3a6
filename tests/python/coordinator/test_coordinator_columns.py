"""Strings, lists and Parquet files on real workers."""

import os
import signal

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import shardwise as sw

GROUPS, GROUP = 40, 500


@pytest.fixture
def rows(tmp_path):
    for number, ids in enumerate(np.arange(GROUPS * GROUP).reshape(4, -1)):
        table = pa.table({"id": ids, "name": ids.astype(str)})
        pq.write_table(table, tmp_path / f"{number}.parquet", row_group_size=GROUP)
    return sw.Dataset.from_parquet(tmp_path)


def test_they_are_arguments_and_results(coordinator):
    values = np.arange(5000)
    given = (
        sw.Ragged(values, [0, 1, 5000]),
        sw.Ragged.from_lists([["é"], []]),
        sw.Strings([b"\xff"]),
    )
    spec = sw.RaggedSpec((None, None), str)
    echo = coordinator.schedule(lambda *args: args, (*given, spec))
    values[0] = 9  # Arguments are copied.
    *columns, same_spec = echo.get()
    assert [c.tolist() for c in columns] == [[[0], [*range(1, 5000)]], [["é"], []], [b"\xff"]]
    assert same_spec == spec
    assert coordinator.schedule(lambda: given[1]).get().tolist() == [["é"], []]
    kept = coordinator.create_per_worker_values(lambda: given[2])
    assert kept.type_spec.value_spec == sw.StringsSpec((1,), bytes)


@pytest.mark.parametrize("how", ["map", "results", "iterator"])
def test_workers_read_runs_of_row_groups(coordinator, rows, how):
    batches = rows.shuffle().batch(64)
    readers = coordinator.create_variable(np.zeros((GROUPS, 2), np.int32))

    def read(batch):
        assert batch["name"].tolist() == batch["id"].astype(str).tolist()
        worker = np.eye(2, dtype=np.int32)[int(sw.current_task().worker[-1])]
        readers.scatter_add(batch["id"] // GROUP, np.tile(worker, (len(batch["id"]), 1)))
        return batch["id"][0]

    if how == "iterator":  # One epoch of steps, out of an endless dataset.
        iterator = iter(coordinator.create_per_worker_dataset(batches.repeat(), shard=True))
        for _ in range(len(batches) - 20):
            coordinator.schedule(lambda: read(next(iterator)))
    else:
        results = coordinator.map(read, batches, keep_results=how == "results")
        assert coordinator.fetch(results) == [b["id"][0] for b in batches] * (how == "results")
    coordinator.join()
    counts = readers.numpy()
    assert how == "iterator" or (counts.sum(1) == GROUP).all()
    # Without runs it would be 2. The simulation, whose timing is fixed, has the exact figure.
    assert (counts > 0).sum() <= 1.6 * GROUPS


def test_each_row_counts_once_across_a_kill_and_a_restore(rows, tmp_path):
    def step(iterator, seen):
        seen.scatter_add(next(iterator)["id"], 1)

    def start(coordinator, rows):
        batches = coordinator.create_per_worker_dataset(rows.shuffle().batch(100), shard=True)
        seen = coordinator.create_variable(np.zeros(GROUPS * GROUP, np.int32))
        return {"iterator": iter(batches), "seen": seen}

    with sw.LocalCluster(workers=2, ps=1) as cluster:
        with sw.ClusterCoordinator(cluster) as coordinator:
            state = start(coordinator, rows)
            steps = [coordinator.schedule(step, kwargs=state) for _ in range(70)]
            steps[20].get()
            os.kill(cluster.worker_pids[0], signal.SIGKILL)
            coordinator.join()
            coordinator.save(tmp_path / "_saved", state)
        with sw.ClusterCoordinator(cluster) as coordinator:
            other = start(coordinator, sw.Dataset.from_parquet(sorted(tmp_path.glob("*t"))[::-1]))
            with pytest.raises(sw.FailedPreconditionError, match="files have changed"):
                coordinator.restore(tmp_path / "_saved", other)
            state = start(coordinator, rows)
            coordinator.restore(tmp_path / "_saved", state)
            for _ in range(130):
                coordinator.schedule(step, kwargs=state)
            coordinator.join()
            assert (state["seen"].numpy() == 1).all()
