import os
import signal
import sys
from pathlib import Path

import pytest
from cluster_support import eventually, is_running, run, started, thread_states

import shardwise as sw


@pytest.fixture
def serve(shardwise_tool):
    return [shardwise_tool, "serve"]


def test_dead_processes_are_restarted_and_all_end_with_the_cluster(serve):
    with sw.LocalCluster(workers=2, ps=1, worker_command=serve) as cluster:
        assert repr(cluster) == "LocalCluster(workers=2, ps=1)"
        victim = cluster.worker_pids[0]
        os.kill(victim, signal.SIGKILL)
        eventually(lambda: cluster.members[0].pid != victim and cluster.members[0].address)
        assert [member.name for member in cluster.members] == ["worker:0", "worker:1", "ps:0"]
        pids = cluster.worker_pids + cluster.ps_pids
        os.kill(pids[1], signal.SIGSTOP)
    assert len(pids) == 3
    assert not any(map(is_running, pids))
    with pytest.raises(sw.FailedPreconditionError, match="closed"):
        cluster.add_worker()


@pytest.mark.parametrize(
    ("inherited", "given", "expected"), [(None, None, "3"), ("5", None, "5"), (None, "7", "7")]
)
def test_workers_share_the_cores(monkeypatch, inherited, given, expected):
    name = "OMP_NUM_THREADS"
    monkeypatch.setenv(name, inherited) if inherited else monkeypatch.delenv(name, raising=False)
    sw.set_thread_count(6)
    try:
        cluster = sw.LocalCluster(workers=2, ps=0, env={name: given} if given else None)
    finally:
        sw.set_thread_count(0)
    with cluster:
        assert sw.ClusterCoordinator(cluster).schedule(os.getenv, (name,)).fetch() == expected


def test_workers_join_and_leave(serve):
    with sw.LocalCluster(workers=1, ps=0, worker_command=serve) as cluster:
        assert cluster.add_worker() == "worker:1"
        cluster.wait_ready()
        leaver = cluster.worker_pids[0]
        cluster.remove_member("worker:0")
        eventually(lambda: [member.name for member in cluster.members] == ["worker:1"])
        assert not is_running(leaver)
        with pytest.raises(sw.NotFoundError, match="worker:0"):
            cluster.remove_member("worker:0")


def test_the_token_is_on_no_command_line_and_is_demanded(serve, shardwise_tool):
    with sw.LocalCluster(workers=0, ps=1) as cluster:
        (server,) = cluster.members
        environment = Path(f"/proc/{server.pid}/environ").read_text().split("\0")
        token = dict(entry.partition("=")[::2] for entry in environment)["SHARDWISE_TOKEN"]
        assert token not in Path(f"/proc/{server.pid}/cmdline").read_text()
        assert server.address.startswith("127.0.0.1:")
        status = (shardwise_tool, "status", server.address)
        assert run(*status, env={"SHARDWISE_TOKEN": token}).returncode == 0
        assert "refused the token" in run(*status, "--insecure").stderr


def test_a_command_that_cannot_serve_is_reported():
    with pytest.raises(sw.NotFoundError, match="no-such-program"):
        sw.LocalCluster(worker_command=["no-such-program"])
    with pytest.raises(sw.UnavailableError, match="worker:0 exited with status 3"):
        sw.LocalCluster(workers=1, worker_command=["sh", "-c", "exit 3"])
    with pytest.raises(sw.InvalidArgumentError, match="not -1"):
        sw.LocalCluster(workers=-1)


@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGINT])
def test_no_process_outlives_its_parent(how):
    program = (
        "import shardwise as sw, time\n"
        "cluster = sw.LocalCluster(workers=2, ps=1)\n"
        "print(*cluster.worker_pids, *cluster.ps_pids, flush=True)\n"
        "time.sleep(200)\n"
    )
    with started(sys.executable, "-c", program) as parent:
        pids = [int(word) for word in parent.stdout.readline().split()]
        assert len(pids) == 3
        os.kill(pids[0], signal.SIGSTOP)
        eventually(lambda: all(state == "T" for state in thread_states(pids[0])))
        parent.send_signal(how)
        parent.wait()
    eventually(lambda: not any(map(is_running, pids)))


def test_a_fork_is_refused_the_cluster_and_leaves_it_alone():
    program = """
import os, sys, numpy as np, shardwise as sw
cluster = sw.LocalCluster(workers=1, ps=1)
coordinator = sw.ClusterCoordinator(cluster)
variable = coordinator.create_variable(0)
layout, big = sw.Layout(["x"], sw.Mesh({"x": 2})), np.arange(1 << 22)
sw.pack_numpy(big, layout)
if os.fork() == 0:
    assert (sw.to_numpy(sw.pack_numpy(big, layout)) == big).all()
    for use in (cluster.wait_ready, coordinator.join, variable.read_value, sw.LocalCluster):
        try:
            use()
        except sw.FailedPreconditionError as error:
            print("fork" in str(error), flush=True)
    sys.exit()
assert os.wait()[1] == 0
print(coordinator.schedule(lambda: "alive").fetch())
"""
    result = run(sys.executable, "-W", "ignore", "-c", program)
    assert (result.stdout.split(), result.stderr) == (["True"] * 4 + ["alive"], "")
