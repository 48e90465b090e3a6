"""Saves while functions go on, with real processes."""

import json
import resource
import threading
import time

import numpy as np
import pytest
from coordinator_support import eventually, raises
from cuts import Run, save_under_kills, server_counters

import shardwise as sw


def test_steps_commit_during_a_save_and_servers_move_their_own_bytes(coordinator, tmp_path):
    path = tmp_path / "run"
    run = Run(coordinator, steps=400)
    written = server_counters(coordinator, "saved_bytes")
    read = server_counters(coordinator, "restored_bytes")
    run.schedule_the_rest()
    eventually(lambda: run.committed() > 10)
    go, heard = threading.Event(), []

    def progress(done, total):
        heard.append((done, total))
        assert go.wait(60)

    before = run.committed()
    saving = coordinator.save(path, run.state, wait=False, progress=progress)
    after = run.committed()
    coordinator.join()
    assert not saving.done()
    go.set()
    assert saving.wait()
    assert before <= run.steps_in(path) <= after
    assert heard[-1][0] == heard[-1][1] == sw.Checkpoint(path).describe()["bytes"]
    assert sum(server_counters(coordinator, "saved_bytes") - written) > 0.99 * heard[-1][1]
    assert json.loads((path / "shardwise.json").read_text())["version"] == 1
    run.finish_from(path)
    assert sum(server_counters(coordinator, "restored_bytes") - read) > 0.99 * heard[-1][1]


def test_every_kind_of_write_after_the_cut_is_left_out(coordinator, tmp_path):
    start = np.arange(6000, dtype=np.float32).reshape(100, 20, 3)
    plain = [coordinator.create_variable(start, shards=2) for _ in range(5)]
    trained = coordinator.create_variable(start, optimizer=sw.Adam(0.1))
    by_rows = coordinator.create_variable(start[:, 0], optimizer=sw.Adagrad(1, row_wise=True))
    state = {"plain": plain, "trained": trained, "by_rows": by_rows, "own": start.copy()}
    coordinator.save(tmp_path / "expected", state)
    go = threading.Event()
    saving = coordinator.save(tmp_path / "run", state, wait=False, progress=lambda *_: go.wait(60))
    plain[0].assign(-start)
    plain[1].scatter_add([99, 0, 99], 1.0)
    plain[2].scatter_nd_update([[7, 19], [60, 0]], np.zeros((2, 3), np.float32))
    plain[3][90:3:-7, 2:5] = 0.0
    plain[4][..., 1] = 0.0
    trained.apply_gradients(start)
    trained.set_learning_rate(5.0)
    sw.pull(by_rows.rows([3, 98])).push(np.ones((2, 3), np.float32))
    state["own"] += 1
    go.set()
    saving.wait()
    sw.verify(tmp_path / "run", against=tmp_path / "expected")


def test_a_full_disk_on_one_server_fails_the_save_and_nothing_else(tmp_path):
    path = tmp_path / "run"
    with sw.LocalCluster(workers=1, ps=2) as cluster, sw.ClusterCoordinator(cluster) as coordinator:
        run = Run(coordinator, steps=100)
        coordinator.save(path, run.state)
        run.schedule_the_rest()
        limits = resource.prlimit(cluster.ps_pids[1], resource.RLIMIT_FSIZE)
        resource.prlimit(cluster.ps_pids[1], resource.RLIMIT_FSIZE, (100_000, limits[1]))
        with raises("OUT_OF_RANGE", "parameter server ps:1: .*File too large"):
            coordinator.save(path, run.state)
        coordinator.join()
        assert run.committed() == 100 and run.steps_in(path) == 0
        coordinator.save(path, run.state, wait=False)
        with raises("OUT_OF_RANGE", "the earlier save to .* has failed"):
            coordinator.close()
    assert [entry.name for entry in tmp_path.iterdir()] == ["run"]


def test_a_damaged_shard_that_a_server_reads_changes_nothing(coordinator, tmp_path):
    run = Run(coordinator, steps=20)
    coordinator.save(tmp_path / "run", run.state)
    run.schedule_the_rest()
    coordinator.join()
    with open(tmp_path / "run/shard-00002-of-00002.safetensors", "r+b") as file:
        file.seek(-5, 2)
        file.write(b"x")
    with pytest.raises(sw.DataLossError, match="ps:.: .*shard-00002.*does not match its checksum"):
        coordinator.restore(tmp_path / "run", run.state)
    assert run.committed() == 20


def test_every_save_under_random_kills_is_one_cut(tmp_path):
    with sw.LocalCluster(workers=2, ps=2) as cluster:
        save_under_kills(cluster, tmp_path / "run", rounds=8)


def test_a_save_inside_a_function_has_ended_when_it_returns(coordinator, tmp_path):
    def save():
        return sw.save(tmp_path / "run", 1, wait=False, progress=lambda *_: time.sleep(0.1)).done()

    assert coordinator.schedule(save).fetch()


def test_a_save_that_waits_needs_no_room_for_a_snapshot(tmp_path):
    cluster = sw.LocalCluster(workers=1, ps=1, ps_memory=100 << 20)
    with cluster, sw.ClusterCoordinator(cluster) as coordinator:
        large = coordinator.create_variable(shape=(70, 1 << 18))

        def fill(value):
            large[:] = float(value)

        def change_all_of_it(done, total):
            if done < total / 2:
                coordinator.schedule(fill, (done,), updates="immediate").wait(0.1)

        coordinator.save(tmp_path / "run", {"large": large}, progress=change_all_of_it)
        assert sw.Checkpoint(tmp_path / "run")["large"].shape == large.shape
        with raises("RESOURCE_EXHAUSTED", "save with wait=True"):
            coordinator.save(tmp_path / "run", large, progress=change_all_of_it, wait=False).wait()
