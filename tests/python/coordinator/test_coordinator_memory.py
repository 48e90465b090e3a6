"""A worker frees what the coordinator has dropped, without waiting for Python's collector."""

import gc
import os
from pathlib import Path

import numpy as np
import pytest
from coordinator_support import eventually

import shardwise as sw

SIZE = 40 << 20  # So large that malloc gives it straight back to the system.


def captured_array(coordinator, array):
    return lambda: array[0]


def captured_iterator(coordinator, array):
    rows = iter(coordinator.create_per_worker_dataset(sw.Dataset.from_numpy(array), shard=True))
    return lambda: next(rows)


def array_in_a_dataset_function(coordinator, array):
    dataset = coordinator.create_per_worker_dataset(sw.Dataset.range(9).map(lambda n: array[n]))
    rows = iter(dataset)
    return lambda: next(rows)


def captured_per_worker_value(coordinator, array):
    values = coordinator.create_per_worker_values(lambda: [array])
    return lambda: values is not None


def array_in_a_cycle(coordinator, array):
    def recursive(depth=1):
        return recursive(depth - 1) if depth else array[0]

    return recursive


def array_in_a_cycle_of_two(coordinator, array):
    def helper(depth):
        return recursive(depth - 1)

    def recursive(depth=1):
        return helper(depth) if depth else array[0]

    return recursive


def iterator_in_a_cycle(coordinator, array):
    draw = captured_iterator(coordinator, array)
    draw.itself = draw
    return lambda: draw()


@pytest.mark.parametrize(
    ("make", "stop_collecting"),
    [
        (captured_array, gc.disable),
        (captured_iterator, gc.disable),
        (array_in_a_dataset_function, gc.disable),
        (captured_per_worker_value, gc.disable),
        (array_in_a_cycle, lambda: gc.set_threshold(0)),
        (array_in_a_cycle_of_two, lambda: gc.set_threshold(0)),
        (iterator_in_a_cycle, lambda: gc.set_threshold(0)),
    ],
)
def test_what_is_dropped_is_freed(make, stop_collecting):
    with sw.LocalCluster(workers=1, ps=0) as cluster, sw.ClusterCoordinator(cluster) as coordinator:
        statm = Path(f"/proc/{cluster.worker_pids[0]}/statm")

        def resident():
            return int(statm.read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE")

        coordinator.schedule(sw.set_pool_limit, (0,))
        coordinator.schedule(stop_collecting).fetch()
        before = resident()
        for _ in range(8):
            function = make(coordinator, np.ones(SIZE // 8))
            assert coordinator.schedule(function).fetch() == 1
        del function
        gc.collect()
        eventually(lambda: resident() - before < 3 * SIZE)
