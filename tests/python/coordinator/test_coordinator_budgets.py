"""Past a budget the caller waits or is refused, and real servers live, with their data."""

import itertools
import os
import signal
import subprocess
import sys
import time
import warnings

import numpy as np
import pytest
from coordinator_support import CREDENTIALS, eventually, raises

import shardwise as sw

MIB = 1 << 20


def test_queued_arguments_make_schedule_wait():
    with sw.ClusterCoordinator(sw.Cluster(credentials=CREDENTIALS), max_queued_bytes="3M") as boss:
        with raises("DEADLINE_EXCEEDED", "room in the queue"):
            for _ in range(5):
                boss.schedule(len, (np.zeros(MIB, np.uint8),), timeout=0.01)
        assert 2 * MIB <= boss.status()["queued_bytes"] <= 3 * MIB


@pytest.mark.parametrize(
    ("memory", "staged", "way_out"), [(None, "8M", "max_staged_bytes"), ("16M", None, "--memory")]
)
def test_a_function_that_never_stops_writing_is_stopped(memory, staged, way_out):
    with (
        sw.LocalCluster(workers=1, ps=1, ps_memory=memory) as cluster,
        sw.ClusterCoordinator(cluster, max_staged_bytes=staged) as coordinator,
    ):
        total = coordinator.create_variable(np.ones(MIB // 8))

        def for_ever():
            for step in itertools.count():
                total.assign_add(np.full(MIB // 8, float(step)))

        coordinator.schedule(for_ever)
        with raises("RESOURCE_EXHAUSTED", way_out):
            coordinator.join()
        assert (total.read_value() == 1).all()


def test_one_update_may_be_repeated_past_the_budgets_and_rounds_as_in_a_loop():
    step, expected = np.full(MIB // 4, 0.1, "f4"), np.zeros(MIB // 4, "f4")
    with (
        sw.LocalCluster(workers=1, ps=1, ps_memory="128M") as cluster,
        sw.ClusterCoordinator(cluster, max_staged_bytes="2M") as coordinator,
    ):
        total = coordinator.create_variable(expected)
        coordinator.schedule(lambda: [total.assign_add(step) for _ in range(200)]).fetch()
        for _ in range(200):
            expected += step
        assert (total.read_value() == expected).all()


@pytest.mark.parametrize("limit", ["ulimit -v 900000; exec $0 $@", "exec $0 $@ --memory 200M"])
def test_a_full_server_refuses_work_and_keeps_its_data(limit, shardwise_tool):
    command = ["sh", "-c", limit, shardwise_tool, "serve", "--role", "ps"]
    env = {**os.environ, "SHARDWISE_TOKEN": CREDENTIALS.token}
    with subprocess.Popen(command, env=env, stdout=subprocess.PIPE, text=True) as server:
        try:
            cluster = sw.Cluster([], [server.stdout.readline().split()[-1]], CREDENTIALS)
            with sw.ClusterCoordinator(cluster) as coordinator:
                variables = [coordinator.create_variable(np.arange(1000))]
                for size in (32 * MIB, MIB):
                    with raises("RESOURCE_EXHAUSTED", "ps:0: no room for a shard"):
                        for _ in range(100):
                            variables.append(coordinator.create_variable(shape=[size // 4]))
                with raises("RESOURCE_EXHAUSTED", "add servers"):
                    coordinator.create_variable(np.ones(64 * MIB, np.uint8))
                variables[0].assign_add(np.ones(1000, np.int64))
                assert variables[0].read_value().tolist() == list(range(1, 1001))
        finally:
            server.kill()


def test_a_python_server_takes_a_limit_too():
    with sw.Server("ps", credentials=CREDENTIALS, memory="2MB") as server:
        assert sw.query_status(server.address, CREDENTIALS)["memory_limit"] == 2_000_000
    command = [sys.executable, "-m", "shardwise.worker", "--role", "ps", "--memory", "plenty"]
    env = {**os.environ, "SHARDWISE_TOKEN": CREDENTIALS.token}
    refused = subprocess.run(command, env=env, capture_output=True, text=True)
    assert (refused.returncode, "such as 64M" in refused.stderr) == (2, True)


@pytest.mark.parametrize("size", [0, -1, "", "lots", True])
def test_a_budget_is_a_positive_size(size):
    with raises("INVALID_ARGUMENT", "max_staged_bytes: expected a size"):
        sw.ClusterCoordinator(sw.Cluster(credentials=CREDENTIALS), max_staged_bytes=size)


def test_results_outlive_their_worker():
    with sw.LocalCluster(workers=1, ps=0) as cluster, sw.ClusterCoordinator(cluster) as coordinator:
        values = coordinator.map(lambda n: np.full(10_000, n), range(20))
        coordinator.join()
        os.kill(cluster.worker_pids[0], signal.SIGKILL)
        assert [value.fetch()[-1] for value in values] == list(range(20))


def test_a_removed_worker_starts_nothing_new():
    with sw.LocalCluster(workers=2, ps=0) as cluster, sw.ClusterCoordinator(cluster) as coordinator:
        coordinator.wait_ready()
        staying = cluster.worker_pids[1]
        cluster.remove_member("worker:0")
        assert (
            coordinator.fetch([coordinator.schedule(os.getpid) for _ in range(10)])
            == [staying] * 10
        )


def test_a_per_worker_count_that_started_over_is_named():
    with sw.LocalCluster(workers=2, ps=0) as cluster, sw.ClusterCoordinator(cluster) as coordinator:
        seen = coordinator.create_per_worker_variable(0)
        coordinator.map(lambda _: (seen.assign_add(1), time.sleep(0.001))[1], range(50))
        coordinator.join()
        with warnings.catch_warnings():
            warnings.simplefilter("error")
            assert sum(seen.read_all()) == 50
        os.kill(cluster.worker_pids[1], signal.SIGKILL)
        eventually(lambda: seen.lost_workers == ["worker:1"])
        with pytest.warns(RuntimeWarning, match="lost its value on worker:1"):
            assert seen.read_all()[1] == 0
