"""Real processes, killed and frozen."""

import contextlib
import os
import signal
import time

import numpy as np
import pytest
from coordinator_support import eventually, frozen, raises

import shardwise as sw

ROWS, BATCH = 1200, 4
STEPS = ROWS // BATCH
DATASET = sw.Dataset.range(ROWS).shuffle(seed=3).batch(BATCH)


class Training:
    """Steps add the same random, weight-dependent amounts to two variables, and count rows."""

    def __init__(self, coordinator, shards=2):
        self.coordinator = coordinator
        left, right = (coordinator.create_variable(np.zeros(ROWS, np.int64)) for _ in range(2))
        counts = coordinator.create_variable(np.zeros(ROWS, np.int64), shards=shards)
        batches = iter(coordinator.create_per_worker_dataset(DATASET, shard=True))
        self.state = {"left": left, "right": right, "counts": counts, "at": batches}

        def update(rows):
            amounts = np.random.default_rng().integers(1, 1 << 40, BATCH) + left[:9].sum() % 997
            left.scatter_add(rows, amounts)
            right.sparse_read(rows)  # Half of the step is now on a server.
            time.sleep(0.001)
            right.scatter_add(rows, amounts)
            counts.scatter_add(rows, 1)

        self.update, self.step = update, lambda: update(next(batches))

    def schedule(self, steps):
        for _ in range(steps):
            self.coordinator.schedule(self.step)

    def steps_done(self):
        return int(self.state["counts"].read_value().sum()) // BATCH

    def wait_for_progress(self):
        target = min(self.steps_done() + 10, STEPS)
        eventually(lambda: self.steps_done() >= target)

    def check(self):
        self.coordinator.join()
        left, right, counts = (self.state[key].read_value() for key in ("left", "right", "counts"))
        assert (counts == 1).all()
        assert (left == right).all()
        assert (left > 0).all()


def states(coordinator, role="workers"):
    return [member["state"] for member in coordinator.status()[role]]


@pytest.mark.parametrize("through", ["next", "map"])
def test_every_row_counts_once_while_workers_are_killed_frozen_and_replaced(through):
    with sw.LocalCluster(workers=3, ps=2) as cluster:
        coordinator = sw.ClusterCoordinator(cluster)
        training = Training(coordinator)
        assert training.state["left"].device != training.state["right"].device
        first, second, _ = cluster.worker_pids
        with frozen(second):  # It is sent work, and wakes with attempts that were given up.
            if through == "map":
                coordinator.map(training.update, DATASET, keep_results=False)
            else:
                training.schedule(STEPS)
            training.wait_for_progress()
            os.kill(first, signal.SIGKILL)
            training.wait_for_progress()
        cluster.add_worker()
        cluster.remove_member("worker:2")
        training.wait_for_progress()
        os.kill(second, signal.SIGKILL)
        training.check()


def test_a_frozen_worker_is_given_up_and_its_thawed_attempt_counts_for_nothing(tmp_path):
    with sw.LocalCluster(workers=2, ps=1) as cluster:
        coordinator = sw.ClusterCoordinator(cluster, heartbeat_timeout=2)
        total = coordinator.create_variable(0)
        runs = coordinator.create_per_worker_variable(0)

        def step():
            runs.assign_add(1)
            total.assign_add(1, read_value=True)
            with contextlib.suppress(FileExistsError):
                (tmp_path / "frozen").symlink_to(str(os.getpid()))
                os.kill(os.getpid(), signal.SIGSTOP)
            total.assign_add(10)

        coordinator.schedule(step).fetch()
        os.kill(int(os.readlink(tmp_path / "frozen")), signal.SIGCONT)
        assert sum(runs.read_all()) >= 2  # Which also waits for the thawed function to end.
        assert total.read_value() == 11


def test_a_function_that_kills_its_workers_fails_alone():
    with sw.LocalCluster(workers=2, ps=0) as cluster:
        coordinator = sw.ClusterCoordinator(cluster, max_tries=2)

        def maybe_kill(x):
            return os.kill(os.getpid(), signal.SIGKILL) if x == 100 else x

        values = coordinator.map(maybe_kill, sw.Dataset.range(200))
        with raises("ABORTED", "maybe_kill.*died while running it 2 times"):
            values.pop(100).fetch()
        assert coordinator.fetch(values) == [*range(100), *range(101, 200)]


def test_what_a_worker_takes_with_it():
    with sw.LocalCluster(workers=1, ps=0) as cluster:
        coordinator = sw.ClusterCoordinator(cluster, max_unfetched_bytes=1000)
        pid = coordinator.create_per_worker_values(os.getpid)
        numbers = iter(coordinator.create_per_worker_dataset(sw.Dataset.range(9)))
        assert coordinator.schedule(next, (numbers,)).fetch() == 0

        def large_result_then(ending):
            value = coordinator.schedule(np.ones, (1 << 17,))
            coordinator.join()
            (before,) = pid.read_all()
            os.kill(before, ending)
            eventually(lambda: cluster.worker_pids not in ([], [before]))
            assert pid.read_all() == cluster.worker_pids
            return value

        handed_over, lost = map(large_result_then, (signal.SIGTERM, signal.SIGKILL))
        assert handed_over.fetch().all()
        with raises("DATA_LOSS", "worker:0"):
            lost.fetch()
        assert coordinator.schedule(next, (numbers,)).fetch() == 1


def test_no_worker_is_reported_and_so_is_a_closed_cluster():
    with sw.LocalCluster(workers=1, ps=0, restart=False) as cluster:
        coordinator = sw.ClusterCoordinator(cluster, absence_timeout=0.3)
        os.kill(cluster.worker_pids[0], signal.SIGKILL)
        eventually(lambda: states(coordinator) == ["absent"])
        coordinator.schedule(int)
        with raises("UNAVAILABLE", "no worker came.*worker:0"):
            coordinator.join()
    with raises("FAILED_PRECONDITION", "the cluster is closed"):
        coordinator.schedule(int)


def test_a_run_survives_a_server_and_then_the_whole_cluster(tmp_path):
    with sw.LocalCluster(workers=2, ps=2) as cluster:
        training = Training(sw.ClusterCoordinator(cluster))
        coordinator = training.coordinator
        training.schedule(STEPS // 3)
        training.wait_for_progress()
        coordinator.save(tmp_path / "run", training.state)
        os.kill(cluster.ps_pids[1], signal.SIGKILL)
        with raises("UNAVAILABLE", "parameter server ps:1"):
            training.schedule(STEPS // 3)
            coordinator.join()
        coordinator.restore(tmp_path / "run", training.state)
        assert states(coordinator, "servers") == ["up", "up"]

        training.schedule(STEPS // 3)
        training.wait_for_progress()
        coordinator.save(tmp_path / "run", training.state)

    with sw.LocalCluster(workers=3, ps=1) as cluster:
        training = Training(sw.ClusterCoordinator(cluster), shards=5)
        training.coordinator.restore(tmp_path / "run", training.state)
        assert 20 <= training.steps_done() < STEPS
        training.schedule(STEPS - training.steps_done())
        training.check()
