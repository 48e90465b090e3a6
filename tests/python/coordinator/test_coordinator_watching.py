"""Seeing a run: the bar of a join, the phases in a trace, and `shardwise status`."""

import collections
import contextlib
import json
import os
import pty
import re
import subprocess
import sys
import time

import numpy as np
import pytest
from cluster.cluster_support import private_network, run, started
from coordinator_support import eventually, raises

import shardwise as sw

JOINS = """
import os, sys, time, shardwise as sw

def step(n):
    while n >= 6 and not os.path.exists("go"):
        time.sleep(0.01)
    time.sleep(0.05)

with sw.LocalCluster(workers=1, ps=0) as cluster, sw.ClusterCoordinator(cluster) as coordinator:
    coordinator.map(int, range(5))
    coordinator.join()
    coordinator.map(step, range(10))
    coordinator.join(progress=True)
    print("after", file=sys.stderr)
"""


def test_a_join_draws_a_bar_on_a_terminal_and_nothing_elsewhere(tmp_path):
    screen, terminal = pty.openpty()
    with started(sys.executable, "-c", JOINS, stderr=terminal, cwd=tmp_path) as program:
        os.close(terminal)
        shown = ""
        while not re.search(r"\[#{18}-{12}\] 60% 6/10, [\d.]+/s, \d+:\d\d left", shown):
            shown += os.read(screen, 4096).decode()
        (tmp_path / "go").touch()
        with contextlib.suppress(OSError):  # The terminal has no writer left.
            while text := os.read(screen, 4096).decode():
                shown += text
        os.close(screen)
        assert program.wait() == 0
    assert re.search(r"\[#{30}\] 100% 10/10, [\d.]+/s, in \d+:\d\d\r\nafter\r\n$", shown)
    assert run(sys.executable, "-c", JOINS, cwd=tmp_path).stderr == "after\n"


def test_a_join_with_a_bar_still_times_out_and_fails(coordinator):
    coordinator.schedule(time.sleep, (0.5,))
    with raises("DEADLINE_EXCEEDED"):
        coordinator.join(0, progress=True)
    coordinator.schedule(lambda: 1 / 0)
    with raises("UNKNOWN", "ZeroDivisionError"):
        coordinator.join(progress=True)
    with raises("INVALID_ARGUMENT", "True or False"):
        coordinator.join(progress=print)


def read_trace(path):
    """Returns the steps, each worker's phases in order as (name, start, end), and the commits."""
    events = json.loads(path.read_text())
    marks = collections.defaultdict(list)
    for event in events:
        if event["ph"] in "BE":
            marks[event["tid"]].append(event)
    phases = [
        [
            (begin["name"], begin["ts"], end["ts"])
            for begin, end in zip(own[::2], own[1::2], strict=True)
        ]
        for own in marks.values()
    ]
    steps = [event for event in events if event["ph"] == "X"]
    return steps, phases, [event for event in events if event["ph"] in "be"]


def test_a_trace_splits_each_step_into_its_phases(shared_cluster, tmp_path):
    def slow_input(keys):
        time.sleep(0.02)
        return keys

    def step(keys, table):
        pulled = sw.pull(table.rows(keys))
        time.sleep(0.03)
        pulled.push(pulled.values)

    batches = sw.Dataset.range(12).batch(2).map(slow_input)
    with sw.ClusterCoordinator(shared_cluster, trace=tmp_path / "t.json") as coordinator:
        coordinator.map(step, batches, (coordinator.create_table(2, sw.SGD(0.1)),))
        coordinator.join()
    steps, phases, commits = read_trace(tmp_path / "t.json")
    steps = [span for span in steps if span["name"].endswith("step")]
    assert len(steps) == 6
    for span in steps:
        parts = span["args"]
        assert parts["waiting_for_input_ms"] >= 20 and parts["compute_ms"] >= 30
        assert parts["pull_ms"] > 0 and parts["push_ms"] > 0 and parts["waiting_for_task_ms"] >= 0
        inside = ("waiting_for_input_ms", "pull_ms", "compute_ms", "push_ms")
        assert sum(parts[key] for key in inside) == pytest.approx(span["dur"] / 1000)
    for own in phases:
        assert [end for _, _, end in own[:-1]] == [start for _, start, _ in own[1:]]
    order = "".join(f"{name} " for own in phases for name, _, _ in own)
    assert order.count("waiting compute pull compute push ") == 6
    ends = sorted(span["ts"] + span["dur"] for span in steps)
    assert sorted(event["ts"] for event in commits[::2]) == pytest.approx(ends)
    assert [event["name"] for event in commits] == ["commit"] * 12


def test_a_function_of_many_operations_lists_only_the_first(shared_cluster, tmp_path):
    with sw.ClusterCoordinator(shared_cluster, trace=tmp_path / "t.json") as coordinator:
        total = coordinator.create_variable(0)
        coordinator.schedule(lambda: [total.assign_add(1) for _ in range(5000)]).wait()
    (span,), (phases,), _ = read_trace(tmp_path / "t.json")
    assert len(phases) < 600 and phases[-1][0] == "mixed"
    listed = sum(end - start for name, start, end in phases if name == "push")
    assert span["args"]["push_ms"] * 1000 > listed > 0


def metrics(tool, *arguments):
    from prometheus_client.parser import text_string_to_metric_families

    result = run(tool, "status", "--prometheus", *arguments)
    assert result.returncode == 0, result.stderr
    families = list(text_string_to_metric_families(result.stdout))
    assert all(family.type in ("counter", "gauge") and family.documentation for family in families)
    samples = [sample for family in families for sample in family.samples]
    found = {(sample.name, *sample.labels.values()): sample.value for sample in samples}
    assert len(found) == len(samples)
    return found


def test_a_local_clusters_status_needs_no_token(coordinator, shared_cluster, shardwise_tool):
    names = ['a "b"\\\n\x1b', "twin", "twin"]
    tables = [coordinator.create_table(1, name=name) for name in names]
    tables[0].assign([1, 2, 3], np.ones((3, 1), "f"))
    coordinator.map(int, range(7))
    coordinator.join()
    address = shared_cluster.members[0].address
    assert sw.query_status(address)["coordinator"]["succeeded"] == 7
    with raises("UNAUTHENTICATED"):
        sw.query_status(address, sw.Credentials(token="not this cluster's"))

    found = metrics(shardwise_tool, address)
    assert found["shardwise_functions_succeeded_total",] == 7
    assert found["shardwise_coordinator_up",] == found["shardwise_worker_up", "worker:1"] == 1
    assert found["shardwise_table_rows", names[0]] == 3
    assert sum(key[0] == "shardwise_table_rows" for key in found) == 3
    shown = run(shardwise_tool, "status", address, env={"SHARDWISE_TOKEN": "of another"}).stdout
    assert "succeeded 7" in shown and "\x1b" not in shown


def test_without_an_address_it_is_the_one_local_cluster(shardwise_tool):
    program = """
import subprocess, sys, shardwise as sw

def status():
    result = subprocess.run([sys.argv[1], "status"], capture_output=True, text=True)
    return result.returncode, result.stdout + result.stderr

assert status()[0] == 2 and "no local cluster" in status()[1]
with sw.LocalCluster(workers=0, ps=1) as first, sw.ClusterCoordinator(first) as coordinator:
    users = coordinator.create_table(1, name="users")
    assert status()[0] == 0 and "users" in status()[1]
    with sw.LocalCluster(workers=0, ps=1) as second:
        assert status()[0] == 2
        assert all(one.members[0].address in status()[1] for one in (first, second))
    assert sw.query_status()["coordinator"]["tables"][0]["name"] == "users"
assert "no local cluster" in status()[1]
"""
    result = run(*private_network(), sys.executable, "-c", program, shardwise_tool)
    assert result.returncode == 0, result.stderr


def test_a_jobs_folder_shows_the_run_and_then_what_was_saved(
    shared_cluster, shardwise_tool, tmp_path
):
    job = tmp_path / "job"
    with sw.ClusterCoordinator(shared_cluster, job=job) as coordinator:
        assert sw.query_status(job)["job"]["checkpoint"] is None
        coordinator.once("start", int)
        coordinator.map(int, range(5), keep_results=False, name="train")
        coordinator.join()
        rows = coordinator.create_per_worker_dataset(sw.Dataset.range(9).repeat(), shard=True)
        coordinator.schedule(next, (rows.iterator(name="rows"),)).wait()
        assert sw.query_status(job)["coordinator"]["succeeded"] == 6
        assert "worker:1" in run(shardwise_tool, "status", job).stdout

    with sw.ClusterCoordinator(shared_cluster, job=tmp_path / "other"):
        status = sw.query_status(job)
    assert status["coordinator"] is None and "no coordinator of this job" in status["error"]
    assert (status["job"]["epoch"], status["job"]["checkpoints"]) == (1, 1)
    assert status["job"]["positions"] == [
        {"name": "start", "kind": "once", "done": 1, "length": 1},
        {"name": "train", "kind": "map", "done": 5, "length": 5},
        {"name": "rows", "kind": "iterator", "done": 1, "length": None},
    ]
    shown = run(shardwise_tool, "status", "job", cwd=tmp_path).stdout
    assert re.search(r"train +5 +map +5\n +rows +1 +iterator +-\n", shown), shown
    found = metrics(shardwise_tool, job)
    assert found["shardwise_coordinator_up",] == 0
    assert found["shardwise_job_saved_elements", "train"] == 5
    assert 0 <= found["shardwise_job_checkpoint_age_seconds",] < 600


def test_watching_goes_on_when_the_server_has_gone(shardwise_tool):
    with sw.LocalCluster(workers=0, ps=1) as cluster:
        command = (shardwise_tool, "status", cluster.members[0].address, "--watch")
        with started(*command, "--interval", "0.02", stderr=subprocess.STDOUT) as watcher:
            eventually(lambda: "No coordinator" in watcher.stdout.readline())
            with sw.ClusterCoordinator(cluster):
                eventually(lambda: "Parameter servers" in watcher.stdout.readline())
            cluster.close()
            for _ in range(2):
                eventually(lambda: watcher.stdout.readline().startswith("shardwise status: "))


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        ("nowhere", 2, "neither a job's folder nor an address"),
        ("./nowhere", 1, "holds no job"),
        (". --watch", 1, "holds no job"),
        (". --json --prometheus", 2, "not both"),
        (". --watch --interval 0", 2, "--interval"),
    ],
)
def test_status_says_what_is_wrong(shardwise_tool, tmp_path, arguments, status, message):
    result = run(shardwise_tool, "status", *arguments.split(), cwd=tmp_path)
    assert (result.returncode, message in result.stderr) == (status, True), result.stderr


def test_a_job_is_not_called_down_for_want_of_a_token(shardwise_tool, tmp_path):
    def ask(**variables):
        return run(shardwise_tool, "status", tmp_path / "job", "--prometheus", env=variables)

    credentials = sw.Credentials(token="secret")
    with sw.Server("ps", credentials=credentials) as server:
        cluster = sw.Cluster(workers=[], ps=[server.address], credentials=credentials)
        with cluster, sw.ClusterCoordinator(cluster, job=tmp_path / "job") as coordinator:
            coordinator.create_variable(1, name="w")
            assert "shardwise_coordinator_up 1" in ask(SHARDWISE_TOKEN="secret").stdout
            for refused in (ask(), ask(SHARDWISE_TOKEN="another")):
                assert (refused.returncode, refused.stdout) == (1, "")
                assert "cannot tell whether" in refused.stderr and "token" in refused.stderr
    del server  # That frees its port.
    assert "shardwise_coordinator_up 0" in ask().stdout
    status = sw.query_status(tmp_path / "job")
    assert status["running"] is False and "token" not in status["error"]


def test_a_trace_is_a_local_file(shared_cluster):
    with raises("INVALID_ARGUMENT", "local file"):
        sw.ClusterCoordinator(shared_cluster, trace="s3://bucket/trace.json")
