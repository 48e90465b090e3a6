"""Copies of shards on real servers, which are killed, frozen, drained and added."""

import contextlib
import os
import signal
import threading

import numpy as np
import pytest
from coordinator_support import eventually, frozen, raises

import shardwise as sw

ROWS = 64


class Model:
    """A table, and variables with and without slots, in which each push and addition shows."""

    def __init__(self, coordinator):
        self.coordinator, self.passes = coordinator, 0
        self.counts = counts = coordinator.create_variable(np.zeros(ROWS, np.int64), shards=3)
        self.dense = dense = coordinator.create_variable(
            np.zeros((ROWS, 2), np.float32), optimizer=sw.Adagrad(1)
        )
        self.table = table = coordinator.create_table(2, sw.Adagrad(1))

        def step(row):
            counts.scatter_add([row], np.int64(1))
            pulled = sw.pull([table.rows([row]), dense.rows([row])])
            pulled.push([np.ones((1, 2), np.float32)] * 2)

        self.step = step

    def one_pass(self):
        self.coordinator.map(self.step, range(ROWS), keep_results=False)
        self.coordinator.join()
        self.passes += 1

    @contextlib.contextmanager
    def training(self):
        """Trains without a pause during the block, and then checks that all is exact."""
        stop, errors = threading.Event(), []

        def train():
            try:
                while not stop.is_set():
                    self.one_pass()
            except sw.Error as error:
                errors.append(error)

        thread = threading.Thread(target=train)
        thread.start()
        try:
            eventually(lambda: self.passes or errors)
            yield
        finally:
            stop.set()
            thread.join()
        assert not errors
        self.one_pass()
        self.check()

    def check(self):
        assert (self.counts.read_value() == self.passes).all()
        for trained in (self.table, self.dense):
            np.testing.assert_array_equal(
                trained.slots()["accumulator"], np.full((ROWS, 2), self.passes)
            )
        self.coordinator.check_copies()


def kill_and_await_refill(coordinator, pid):
    before = coordinator.status()["refilled_copies"]
    os.kill(pid, signal.SIGKILL)
    eventually(lambda: coordinator.status()["refilled_copies"] > before)
    eventually(lambda: coordinator.status()["missing_copies"] == 0)


def test_every_server_in_turn_dies_and_no_step_is_lost():
    with (
        sw.LocalCluster(ps=2) as cluster,
        sw.ClusterCoordinator(cluster, replicas=2) as coordinator,
    ):
        model = Model(coordinator)
        assert coordinator.check_copies() == {"shards": 6, "copies": 12}
        with model.training():
            for index in (0, 1, 0):
                kill_and_await_refill(coordinator, cluster.ps_pids[index])


def test_copies_are_refilled_on_a_server_that_is_left_and_then_on_one_that_is_added():
    with (
        sw.LocalCluster(ps=3, restart=False) as cluster,
        sw.ClusterCoordinator(cluster, replicas=2) as coordinator,
    ):
        model = Model(coordinator)
        first, second, third = cluster.ps_pids
        with model.training():
            kill_and_await_refill(coordinator, first)
            os.kill(second, signal.SIGKILL)
            eventually(lambda: coordinator.status()["missing_copies"] == 7)  # One of each shard.
            model.counts.assign_add(np.zeros(ROWS, np.int64))  # The program's own writes go on too.
            assert cluster.add_ps() == "ps:3"
            eventually(lambda: coordinator.status()["missing_copies"] == 0)
            os.kill(third, signal.SIGKILL)


def test_a_frozen_server_is_taken_out_and_counts_again_only_when_refilled():
    with (
        sw.LocalCluster(ps=2) as cluster,
        sw.ClusterCoordinator(
            cluster, replicas=2, heartbeat_timeout=1, max_tries=100
        ) as coordinator,
    ):
        model = Model(coordinator)
        with model.training():
            with frozen(cluster.ps_pids[0]):
                eventually(lambda: coordinator.status()["missing_copies"] == 6)
                passes = model.passes
                eventually(lambda: model.passes > passes + 1)
            eventually(lambda: coordinator.status()["missing_copies"] == 0)
            kill_and_await_refill(coordinator, cluster.ps_pids[1])


@pytest.mark.parametrize("replicas", [1, 2])
def test_a_server_that_drains_hands_its_shards_over(replicas):
    with (
        sw.LocalCluster(ps=replicas) as cluster,
        sw.ClusterCoordinator(cluster, replicas=replicas) as coordinator,
    ):
        model = Model(coordinator)
        with model.training():
            cluster.add_ps()
            cluster.remove_member("ps:0")
            eventually(lambda: "ps:0" not in [member.name for member in cluster.members])
        assert coordinator.status()["missing_copies"] == 0


def test_a_handover_loses_no_immediate_update():
    with sw.LocalCluster() as cluster, sw.ClusterCoordinator(cluster, updates="immediate") as boss:
        total = boss.create_variable(np.int64(0))
        boss.map(lambda _: total.assign_add(np.int64(1)), range(5000), keep_results=False)
        cluster.add_ps()
        cluster.remove_member("ps:0")
        boss.join()
        eventually(lambda: len(cluster.members) == 3)
        assert total.read_value() == 5000


def test_a_large_table_that_admits_and_evicts_is_refilled_bit_for_bit():
    def push(table, seed):
        random = np.random.default_rng(seed)
        keys = random.integers(60_000, size=4000)
        table.apply_gradients(random.normal(size=(4000, 24)).astype(np.float32), indices=keys)

    options = {"optimizer": sw.Adam(0.1), "dtype": "float16", "min_count": 2, "ttl": 30}
    options["initializer"] = 0.5
    with (
        sw.LocalCluster(workers=1, ps=2) as cluster,
        sw.ClusterCoordinator(cluster, replicas=2) as coordinator,
    ):
        table, local = coordinator.create_table(24, shards=1, **options), sw.Table(24, **options)
        for seed in range(120):
            if seed in (40, 80):
                os.kill(cluster.ps_pids[seed // 80], signal.SIGKILL)
            push(table, seed)
            push(local, seed)
            if seed == 79:
                eventually(lambda: coordinator.status()["refilled_copies"] == 1)
        eventually(lambda: coordinator.status()["refilled_copies"] == 2)
        assert coordinator.status()["refilled_bytes"] > 4 << 20
        coordinator.check_copies()
        for found, expected in zip(table.export(), local.export(), strict=True):
            np.testing.assert_array_equal(found, expected)


def test_a_server_without_room_is_passed_over():
    with contextlib.ExitStack() as stack:
        credentials = sw.Credentials(token="a token for these tests alone")
        servers = [
            stack.enter_context(sw.Server("ps", credentials=credentials, memory=memory))
            for memory in ("64M", "64M", "4M", "64M")
        ]
        cluster = sw.Cluster(ps=[server.address for server in servers[:2]], credentials=credentials)
        coordinator = stack.enter_context(sw.ClusterCoordinator(cluster, replicas=2))
        variable = coordinator.create_variable(np.arange(1 << 20))
        for index in (2, 3):
            cluster.set_member(f"ps:{index}", servers[index].address, "ps")
        coordinator.wait_ready()
        cluster.remove_member("ps:0")
        eventually(lambda: coordinator.status()["refilled_copies"] == 1)
        assert [server["variables"] for server in coordinator.status()["servers"]] == [1, 0, 1]
        cluster.remove_member("ps:1")
        assert (variable.read_value() == np.arange(1 << 20)).all()


def test_saves_and_restores_reach_all_copies_and_outlive_a_server(tmp_path):
    with (
        sw.LocalCluster(ps=2) as cluster,
        sw.ClusterCoordinator(cluster, replicas=2) as coordinator,
    ):
        model = Model(coordinator)
        state = [model.counts, model.dense, model.table]
        model.one_pass()
        victims = cluster.ps_pids[:1]

        def kill(_done, _total):
            while victims:
                os.kill(victims.pop(), signal.SIGKILL)

        ballast = coordinator.create_variable(shape=(16 << 20,), shards=2)
        coordinator.save(tmp_path / "saved", [*state, ballast], wait=False, progress=kill).wait()
        assert not victims
        eventually(lambda: coordinator.status()["refilled_copies"] == 8)
        model.one_pass()
        victims = cluster.ps_pids[1:]
        coordinator.restore(tmp_path / "saved", [*state, ballast], progress=kill)
        assert not victims
        model.passes = 1
        model.check()


def test_losing_both_copies_is_an_error_until_a_restore(tmp_path):
    with (
        sw.LocalCluster(ps=2) as cluster,
        sw.ClusterCoordinator(cluster, replicas=2) as coordinator,
    ):
        variable = coordinator.create_variable(np.arange(4))
        coordinator.save(tmp_path / "saved", variable)
        first, second = cluster.ps_pids
        for signum, pid in [
            (signal.SIGSTOP, second),
            (signal.SIGKILL, first),
            (signal.SIGKILL, second),
        ]:
            os.kill(pid, signum)
        with raises("UNAVAILABLE", "restore it from a checkpoint"):
            coordinator.schedule(lambda: variable.read_value()).fetch()
        with contextlib.suppress(sw.UnavailableError):
            coordinator.join()
        coordinator.restore(tmp_path / "saved", variable)
        eventually(lambda: coordinator.status()["missing_copies"] == 0)
        assert variable.read_value().tolist() == [0, 1, 2, 3]


def test_what_copies_cannot_do_is_refused(shared_cluster):
    with raises("FAILED_PRECONDITION", "replicas=3 needs at least 3 parameter servers.* has 2"):
        sw.ClusterCoordinator(shared_cluster, replicas=3)
    for replicas in (0, -1, 9):
        with raises("INVALID_ARGUMENT", "replicas"):
            sw.ClusterCoordinator(shared_cluster, replicas=replicas)
    with raises("INVALID_ARGUMENT", "immediate"):
        sw.ClusterCoordinator(shared_cluster, replicas=2, updates="immediate")
    with (
        sw.ClusterCoordinator(shared_cluster, replicas=2) as coordinator,
        raises("INVALID_ARGUMENT", "immediate"),
    ):
        coordinator.schedule(lambda: 1, updates="immediate")
