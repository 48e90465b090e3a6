"""Arrays between real processes of one machine, in shared memory and without it."""

import contextlib
import os
import resource
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from coordinator_support import eventually

import shardwise as sw

COUNT = 1 << 20


def segments(pid="self"):
    """Returns the ranges of the segments that a process maps, without the pages of their states."""
    lines = [x.split() for x in Path(f"/proc/{pid}/maps").read_text().splitlines()]
    ours = [x[0].split("-") for x in lines if "memfd:shardwise" in x[-2] and int(x[2], 16)]
    return [range(int(start, 16), int(end, 16)) for start, end in ours]


def is_shared(array):
    return any(array.ctypes.data in segment for segment in segments())


def fetch(coordinator, number, count=COUNT):
    return coordinator.schedule(np.full, (count, number, "f4")).get()


@pytest.fixture
def alone():
    with sw.LocalCluster(workers=1, ps=1) as cluster, sw.ClusterCoordinator(cluster) as coordinator:
        coordinator.wait_ready()
        yield coordinator


def test_a_fetched_array_is_shared_and_outlives_its_worker(alone):
    kept = [fetch(alone, number) for number in range(3)]
    assert all(map(is_shared, kept))
    kept[0] += 10
    for number in range(20):
        assert (fetch(alone, number) == number).all()
    os.kill(alone.cluster.worker_pids[0], signal.SIGKILL)
    assert (fetch(alone, 7) == 7).all()
    alone.close()
    alone.cluster.close()
    assert [np.unique(array).tolist() for array in kept] == [[10], [1], [2]]
    addresses = [array.ctypes.data for array in kept]
    del kept
    eventually(lambda: not any(at in segment for at in addresses for segment in segments()))


def test_a_killed_workers_memory_leaves_the_server(alone):
    variable = alone.create_variable(shape=[COUNT])
    server = alone.cluster.ps_pids[0]

    def add_and_die(variable):
        variable.assign_add(np.ones(COUNT, "f4"))
        variable.read_value()
        assert segments_of_server() > 0
        os.kill(os.getpid(), signal.SIGKILL)

    def segments_of_server():
        return Path(f"/proc/{server}/maps").read_text().count("memfd:shardwise")

    with pytest.raises(sw.AbortedError):
        alone.schedule(add_and_die, (variable,)).get()
    eventually(lambda: not segments(server))
    assert not variable.read_value().any()


def test_a_function_may_change_its_arguments_and_be_retried(alone, tmp_path):
    def change(array):
        array += 1
        if not (tmp_path / "died").exists():
            (tmp_path / "died").touch()
            os.kill(os.getpid(), signal.SIGKILL)
        return array

    assert (alone.schedule(change, (np.zeros(COUNT),)).get() == 1).all()


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_parent_and_child_of_a_fork_each_keep_their_own(alone):
    written, dropped = fetch(alone, 1), fetch(alone, 2)
    assert is_shared(written) and is_shared(dropped)
    wait, go = os.pipe()
    if (child := os.fork()) == 0:
        os.read(wait, 1)
        intact = (written == 1).all() and (dropped == 2).all()
        written[:] = 5
        del written, dropped
        os._exit(0 if intact else 1)
    written[::2] = 3
    del dropped
    for number in range(10, 20):
        fetch(alone, number)
    os.write(go, b".")
    assert os.waitpid(child, 0)[1] == 0
    assert (written[::2] == 3).all() and (written[1::2] == 1).all()
    os.close(wait), os.close(go)


@pytest.mark.parametrize("who", ["everyone", "the members"])
def test_it_can_be_turned_off(who):
    env = {"SHARDWISE_SHARED_MEMORY": "0"} if who == "the members" else {}
    sw.set_shared_memory_enabled(who != "everyone")
    try:
        with sw.LocalCluster(1, 1, env=env) as cluster, sw.ClusterCoordinator(cluster) as c:
            variable = c.create_variable(np.ones(COUNT))
            read = c.schedule(lambda: variable.read_value() + 1).get()
            assert (read == 2).all() and not is_shared(read)
            assert not c.schedule(sw.shared_memory_enabled).get()
            assert not any(segments(member.pid) for member in cluster.members)
    finally:
        sw.set_shared_memory_enabled(True)


@pytest.mark.parametrize(
    ("limit", "shares"),
    [("ulimit -n 128", True), ("ulimit -f 100", False), ("ulimit -v 16000000", False)],
)
def test_limits_make_it_slower_at_most(limit, shares):
    program = """
import numpy as np, shardwise as sw
with sw.LocalCluster(2, 1) as cluster, sw.ClusterCoordinator(cluster) as c:
    kept = c.fetch(c.map(lambda n: np.full(100_000, n), range(100)))
    assert all((array == n).all() for n, array in enumerate(kept))
    print("memfd:shardwise" in open("/proc/self/maps").read())
"""
    command = ["bash", "-c", f'{limit} && exec "$@"', "-", sys.executable, "-c", program]
    assert subprocess.check_output(command, text=True).strip() == str(shares)


def test_a_result_arrives_when_no_descriptor_is_free(alone):
    fetch(alone, 0, 1)
    limits, taken = resource.getrlimit(resource.RLIMIT_NOFILE), []
    resource.setrlimit(resource.RLIMIT_NOFILE, (512, limits[1]))
    try:
        with contextlib.suppress(OSError):
            while True:
                taken.append(os.open("/", os.O_PATH))
        arrays = alone.schedule(lambda: [np.full(COUNT, n) for n in range(5)]).get()
    finally:
        for descriptor in taken:
            os.close(descriptor)
        resource.setrlimit(resource.RLIMIT_NOFILE, limits)
    assert all((array == n).all() for n, array in enumerate(arrays))
    assert alone.status()["retries"] == 0
