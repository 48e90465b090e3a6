"""Jobs: names, takeovers, and what happens when the program, a server or everything dies."""

import os
import re
import shutil
import signal
import subprocess
import sys

import numpy as np
import pytest
from coordinator_support import CREDENTIALS, eventually, frozen, raises

import shardwise as sw
from tools.trials.counting_job import EXIT_UNAVAILABLE, Servers


@pytest.fixture
def open_job(shared_cluster, tmp_path):
    """Each call makes a coordinator of one job, and so displaces the one before."""
    made = []

    def open_job(job=tmp_path / "job", **options):
        made.append(sw.ClusterCoordinator(shared_cluster, job=job, **options))
        return made[-1]

    yield open_job
    for coordinator in reversed(made):
        try:
            coordinator.close()
        except sw.AbortedError:
            assert coordinator is not made[-1]


@pytest.fixture
def servers(monkeypatch):
    monkeypatch.setenv("SHARDWISE_TOKEN", CREDENTIALS.token)
    with Servers(workers=2, ps=2) as servers:
        yield servers


def await_line(program, line):
    assert line + "\n" in iter(program.stdout.readline, "")


def test_a_killed_program_carries_on_from_its_servers_and_then_from_a_checkpoint(servers, tmp_path):
    program = servers.start_program(tmp_path, 10**6, 100, 2)
    assert program.stdout.readline() == "resumed None\n"
    await_line(program, "epoch 2")
    program.kill()
    program.wait()
    servers.restart("ps:0")

    program = servers.start_program(tmp_path, 10**6, 100, 2)
    assert program.stdout.readline() == "resumed servers\n"
    epoch = int(program.stdout.readline().split()[1])
    assert epoch >= 3
    status = sw.query_status(servers.addresses["worker:0"])["coordinator"]
    assert (status["replicas"], status["job"]["epoch"], status["job"]["resumed"]) == (
        2,
        2,
        "servers",
    )
    await_line(program, f"epoch {epoch + 4}")
    program.kill()
    for name in servers.addresses:
        servers.restart(name)

    program = servers.start_program(tmp_path, epoch + 6, 100, 2)
    assert program.stdout.readline() == "resumed checkpoint\n"
    assert program.wait() == 0
    assert (sw.load(tmp_path)["counts"] == epoch + 6).all()


def test_without_copies_a_dead_server_ends_the_run_and_the_next_is_exact(servers, tmp_path):
    program = servers.start_program(tmp_path, 10**6, 100, 1)
    await_line(program, "epoch 1")
    servers.restart("ps:1")
    epochs = 3 + len(program.stdout.readlines())
    assert program.wait() == EXIT_UNAVAILABLE
    program = servers.start_program(tmp_path, epochs, 100, 1)
    assert (program.stdout.readline(), program.wait()) == ("resumed checkpoint\n", 0)
    assert (sw.load(tmp_path)["counts"] == epochs).all()


def test_a_frozen_program_that_wakes_after_its_successor_changes_nothing(servers, tmp_path):
    first = servers.start_program(tmp_path, 10**6, 100, 2)
    await_line(first, "epoch 1")
    with frozen(first.pid):
        second = servers.start_program(tmp_path, 8, 100, 2)
        assert second.stdout.readline() == "resumed servers\n"
    assert first.wait() == 1
    assert second.wait() == 0
    assert len(set(sw.load(tmp_path)["counts"])) == 1


def test_a_local_cluster_resumes_from_the_checkpoint_of_its_exit(tmp_path):
    program = f"""
import numpy as np, shardwise as sw
cluster = sw.LocalCluster(workers=1)
coordinator = sw.ClusterCoordinator(cluster, job={str(tmp_path)!r})
runs = coordinator.create_variable(np.int64(0), name="runs")
runs.assign_add(np.int64(1))
print(coordinator.resumed, runs.read_value())
"""
    outputs = [
        subprocess.check_output([sys.executable, "-c", program], text=True) for _ in range(2)
    ]
    assert outputs == ["None 1\n", "checkpoint 2\n"]


@pytest.mark.parametrize("how", ["servers", "checkpoint"])
def test_names_outlive_their_coordinator(open_job, how):
    def run(coordinator, initial):
        weights = coordinator.create_variable(
            np.full((5, 2), initial, np.float32), shards=2, name="a/b.c", optimizer=sw.Adam(0.1)
        )
        table = coordinator.create_table(2, sw.Adagrad(1), name="tablé")
        counts = coordinator.create_variable(np.zeros(30, np.int64), name="counts")
        dataset = coordinator.create_per_worker_dataset(sw.Dataset.range(10, 20), shard=True)
        rows = dataset.iterator(name="rows")
        ran = coordinator.once("seed", lambda: table.assign([7], np.ones((1, 2), np.float32)))

        def count(row):
            counts.scatter_add([row], np.int64(1))
            if row == 5 and initial == 1:
                raise ValueError("on purpose")

        coordinator.schedule(lambda: count(int(next(rows)))).fetch()
        coordinator.map(count, range(10), keep_results=False, name="map")
        return weights, table, counts, ran

    first = open_job()
    weights, table, _, ran = run(first, 1)
    assert (first.resumed, ran) == (None, True)
    with pytest.raises(Exception, match="on purpose"):
        first.join()
    weights.set_learning_rate(0.5)
    unseen = table.lookup([8])
    if how == "checkpoint":
        first.close()

    second = open_job()
    weights, table, counts, ran = run(second, 2)
    second.join()
    assert (second.resumed, ran) == (how, False)
    assert (weights.read_value() == 1).all()
    assert weights.learning_rate == 0.5
    np.testing.assert_array_equal(table.lookup([7, 8]), [[1, 1], unseen[0]])
    assert counts.read_value().tolist() == [1] * 12 + [0] * 18


def test_once_counts_whole_or_not_at_all(open_job):
    coordinator = open_job(replicas=2)
    total = coordinator.create_variable(np.zeros(4, np.int64), shards=2, name="total")

    def add(fail):
        total.assign_add(np.ones(4, np.int64))
        total.assign_add(total.read_value())  # It sees its own writes.
        if fail:
            raise KeyError("on purpose")

    with raises("UNKNOWN", "KeyError: .on purpose"):
        coordinator.once("add", lambda: add(True))
    assert not total.read_value().any()
    assert coordinator.once("add", lambda: add(False))
    assert total.read_value().tolist() == [2] * 4
    with raises("ALREADY_EXISTS", "'add'"):
        coordinator.once("add", lambda: add(False))


def test_once_refuses_what_could_not_commit_with_it(open_job, tmp_path):
    coordinator = open_job()
    total = coordinator.create_variable(np.int64(0), name="total")
    sw.save(tmp_path / "saved", {"total": np.int64(100)})
    for action in [
        lambda: coordinator.schedule(int),
        lambda: coordinator.map(int, range(3)),
        lambda: coordinator.create_variable(0, name="made"),
        lambda: coordinator.once("inner", print),
        lambda: coordinator.restore(tmp_path / "saved", {"total": total}),
    ]:
        with raises("FAILED_PRECONDITION", "the function of a once cannot"):
            coordinator.once("outer", lambda action=action: (total.assign_add(1), action()))
    assert total.read_value() == 0


def test_closing_the_cluster_closes_its_job_and_forgets_one_that_was_displaced(tmp_path):
    with sw.LocalCluster(workers=0) as cluster:
        for _ in range(2):
            coordinator = sw.ClusterCoordinator(cluster, job=tmp_path)
            coordinator.create_variable(0, name="runs").assign_add(1)
    assert sw.load(tmp_path)["runs"] == 2


def test_a_restore_within_once_starts_a_job_from_a_checkpoint(open_job, tmp_path):
    sw.save(tmp_path / "pretrained", {"w": np.arange(3.0)})
    for expected in ([1, 2, 3], [2, 3, 4]):
        coordinator = open_job(replicas=2)
        w = coordinator.create_variable(np.zeros(3), name="w")
        coordinator.once(
            "warm", lambda c=coordinator, w=w: c.restore(tmp_path / "pretrained", {"w": w})
        )
        w.assign_add(np.ones(3))
        assert w.read_value().tolist() == expected


def test_a_restore_of_an_iterator_outlives_the_coordinator(open_job, tmp_path):
    def draws(coordinator):
        dataset = coordinator.create_per_worker_dataset(sw.Dataset.range(9), shard=True)
        rows = dataset.iterator(name="rows")
        return rows, lambda: coordinator.schedule(next, args=(rows,)).fetch()

    first = open_job()
    rows, draw = draws(first)
    draw()
    first.save(tmp_path / "saved", rows)
    assert (draw(), draw()) == (1, 2)
    first.restore(tmp_path / "saved", rows)
    assert draws(open_job())[1]() == 1


def test_another_thing_under_an_old_name_is_refused_and_nothing_is_lost(open_job):
    data = np.arange(6)
    first = open_job()
    first.create_variable(np.ones(3, np.float32), optimizer=sw.SGD(1), name="v")
    first.create_table(4, name="t")
    first.map(int, sw.Dataset.from_numpy(data).shuffle(seed=0), keep_results=False, name="m")
    first.join()

    second = open_job()
    ones, sgd = np.ones(3, np.float32), sw.SGD(1)

    def map_over(dataset):
        second.map(int, dataset, keep_results=False, name="m")

    for attach, text in [
        (lambda: second.create_variable(ones[:2], optimizer=sgd, name="v"), r"\[3\].* not .*\[2\]"),
        (lambda: second.create_variable(np.ones(3), optimizer=sgd, name="v"), "not .*float64"),
        (lambda: second.create_variable(ones, optimizer=sw.Adam(1), name="v"), "sgd, not .*adam"),
        (lambda: second.create_variable(ones, optimizer=sw.SGD(1, 0.9), name="v"), "momentum"),
        (lambda: second.create_variable(ones, name="v"), "no optimizer"),
        (lambda: second.create_table(3, sgd, name="v"), "a variable .* not a table"),
        (lambda: second.create_table(5, name="t"), r"\[4\].* not .*\[5\]"),
        (lambda: second.create_table(5, name="m"), "'m' is an iterator, a map"),
        (lambda: second.once("m", print), "a map, not a once"),
        (lambda: second.once("t", print), "a variable or a table"),
        (lambda: map_over(sw.Dataset.from_numpy(data).shuffle(seed=1)), "'m'.* another dataset"),
        (lambda: map_over(sw.Dataset.from_numpy(data + 1).shuffle(seed=0)), "other values"),
        (lambda: map_over(range(7)), "had 6 elements"),
    ]:
        with raises("FAILED_PRECONDITION", text):
            attach()
    with pytest.warns(UserWarning, match="'v' keeps the optimizer's settings"):
        assert second.create_variable(ones * 5, optimizer=sw.SGD(2), name="v").read_value()[0] == 1
    map_over(sw.Dataset.from_numpy(data).shuffle(seed=0))
    assert second.status()["scheduled"] == 0


def test_names_that_will_not_do(open_job):
    coordinator = open_job()
    coordinator.create_table(2, name="t")
    coordinator.create_variable(0, name="u.rows")
    coordinator.map(int, range(3), keep_results=False, name="m")
    for create, code, text in [
        (lambda: coordinator.create_variable(0), "INVALID_ARGUMENT", "needs a name"),
        (lambda: coordinator.create_table(2), "INVALID_ARGUMENT", "needs a name"),
        (lambda: coordinator.create_table(2, name="t"), "ALREADY_EXISTS", "'t'"),
        (lambda: coordinator.create_variable(0, name="m"), "ALREADY_EXISTS", "'m'"),
        (
            lambda: coordinator.create_variable(0, name="t.keys"),
            "INVALID_ARGUMENT",
            "a part of 't'",
        ),
        (lambda: coordinator.create_table(2, name="u"), "INVALID_ARGUMENT", "'u.rows'"),
        (lambda: coordinator.create_variable(0, name="shardwise/x"), "INVALID_ARGUMENT", "begin"),
        (lambda: coordinator.create_variable(0, name="x" * 2000), "INVALID_ARGUMENT", "1024"),
        (lambda: coordinator.map(int, range(3), name="n"), "INVALID_ARGUMENT", "keep_results"),
        (
            lambda: coordinator.map(int, [1], keep_results=False, name="n"),
            "INVALID_ARGUMENT",
            "range",
        ),
        (lambda: coordinator.schedule(int, updates="immediate"), "INVALID_ARGUMENT", "immediate"),
    ]:
        with raises(code, text):
            create()
    coordinator.checkpoint()


def test_of_two_programs_on_one_job_the_older_is_told(open_job, tmp_path):
    first = open_job()
    variable = first.create_variable(np.int64(3), name="v")
    second = open_job()
    with raises("ABORTED", "another coordinator has taken over the job .*/job"):
        eventually(lambda: variable.read_value() is None)

    # On another cluster, only the folder can tell it.
    second.checkpoint()
    with (
        sw.LocalCluster(0, 1) as other,
        sw.ClusterCoordinator(other, job=tmp_path / "job") as third,
    ):
        with raises("ABORTED", "another coordinator has taken over the job"):
            second.create_variable(0, name="w")
        assert third.create_variable(np.int64(0), name="v").read_value() == 3
    open_job()


def test_servers_that_hold_a_job_refuse_others_unless_they_insist(
    open_job, shared_cluster, tmp_path
):
    first = open_job()
    variable = first.create_variable(np.int64(3), name="v")
    held = re.escape(f"holds another job, of the folder {tmp_path / 'job'}")
    with raises("FAILED_PRECONDITION", held):
        open_job(tmp_path / "other")
    with sw.ClusterCoordinator(shared_cluster) as plain, raises("FAILED_PRECONDITION", held):
        plain.create_variable(0)
    assert first.schedule(lambda: variable.read_value()).fetch() == 3
    first.checkpoint()
    open_job(tmp_path / "other", replace=True).close()
    assert open_job().create_variable(np.int64(0), name="v").read_value() == 3


def test_a_folder_that_is_no_jobs_is_refused(open_job, shared_cluster, tmp_path):
    sw.save(tmp_path / "saved", {"a": 1})
    (tmp_path / "file").touch()
    (tmp_path / "lost/checkpoints/00000001-epoch1").mkdir(parents=True)
    for name, code, text in [
        ("saved", "FAILED_PRECONDITION", "is a checkpoint, not a job's folder"),
        ("file", "FAILED_PRECONDITION", "is a file"),
        ("lost", "DATA_LOSS", "no record"),
    ]:
        with raises(code, text):
            open_job(tmp_path / name)
    assert sw.load(tmp_path / "saved") == {"a": 1}
    with raises("INVALID_ARGUMENT", "job is empty"):
        open_job("")
    with raises("INVALID_ARGUMENT", "need a job"):
        sw.ClusterCoordinator(shared_cluster, checkpoint_every=5)
    with (
        sw.ClusterCoordinator(shared_cluster) as plain,
        raises("FAILED_PRECONDITION", "with a job"),
    ):
        plain.checkpoint()


def test_a_job_whose_last_checkpoint_fails_stays_on_its_servers(open_job, tmp_path):
    first = open_job()
    first.create_variable(np.int64(3), name="v")
    (tmp_path / "job/checkpoints").touch()
    with pytest.raises(sw.Error, match="the job's last checkpoint was not taken"):
        first.close()
    os.remove(tmp_path / "job/checkpoints")
    second = open_job()
    assert (second.resumed, second.create_variable(np.int64(0), name="v").read_value()) == (
        "servers",
        3,
    )


def test_a_refused_coordinator_does_not_take_a_member_that_restarts(servers, tmp_path):
    with (
        sw.Cluster(**servers.members()) as cluster,
        sw.ClusterCoordinator(cluster, job=tmp_path, replicas=2) as coordinator,
    ):
        coordinator.wait_ready()
        with sw.ClusterCoordinator(cluster) as stray:
            with raises("FAILED_PRECONDITION", "holds another job"):
                stray.create_variable(0)
            with raises("FAILED_PRECONDITION", "holds another job"):
                stray.join()  # It has ended, and no longer tries to connect.
            servers.restart("worker:0")
            eventually(lambda: coordinator.status()["workers"][0]["restarts"] == 1)
        assert coordinator.schedule(int).fetch() == 0


def test_a_copy_of_a_running_job_does_not_take_its_servers(open_job, tmp_path):
    variable = open_job().create_variable(np.int64(3), name="v")
    shutil.copytree(tmp_path / "job", tmp_path / "trial")
    with raises("FAILED_PRECONDITION", "running this job from another folder"):
        open_job(tmp_path / "trial")
    assert variable.read_value() == 3


def test_status_shows_copies_the_epoch_and_the_checkpoints_age(servers, shardwise_tool, tmp_path):
    with sw.Cluster(**servers.members()) as cluster:
        coordinator = sw.ClusterCoordinator(cluster, job=tmp_path, replicas=2)
        coordinator.create_table(2, name="t")
        assert coordinator.status()["job"]["checkpoint_age"] is None
        name = os.path.basename(coordinator.checkpoint())
        assert 0 <= coordinator.status()["job"]["checkpoint_age"] < 120
        servers.processes["ps:1"].send_signal(signal.SIGKILL)
        eventually(lambda: coordinator.status()["missing_copies"] == 3)
        command = [shardwise_tool, "status", servers.addresses["ps:0"]]
        shown = subprocess.check_output(command, text=True)
        coordinator.close()
    for word in ("missing_copies", "refilled_copies", "epoch", "checkpoint_age", name):
        assert word in shown
