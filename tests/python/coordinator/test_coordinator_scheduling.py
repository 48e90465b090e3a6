import collections
import json
import os
import signal
import threading
import time

import ml_dtypes
import numpy as np
import pytest
from coordinator_support import eventually, raises

import shardwise as sw


def waiting_for(path):
    def wait():
        while not path.exists() and not sw.current_task().cancelled:
            time.sleep(0.005)

    return wait


def test_arguments_and_results_keep_their_types(coordinator):
    given = {
        "arrays": [np.arange(5000.0).reshape(50, 100).T, np.ones(3, ml_dtypes.bfloat16)],
        "plain": (None, True, -7, 2.5, "é", b"\0" * 10000, 1 << 80, {3: {4}}),
        "empty": np.zeros((0, 3), np.int8),
    }
    result = coordinator.schedule(lambda x, *, y: (x, y), (given,), {"y": 1}).fetch()
    assert result[1] == 1
    assert result[0]["plain"] == given["plain"]
    for got, want in zip(
        [*result[0]["arrays"], result[0]["empty"]], [*given["arrays"], given["empty"]], strict=True
    ):
        np.testing.assert_array_equal(got, want, strict=True)


def test_arguments_are_copied_when_scheduled(coordinator):
    buffer = np.zeros(10000)
    values = []
    for i in range(50):
        buffer[:] = i
        values.append(coordinator.schedule(np.max, (buffer,)))
    assert coordinator.fetch(values) == list(range(50))


@pytest.mark.parametrize("size", [1, 100_000])
def test_a_function_runs_as_it_was_when_scheduled(coordinator, size):
    class Model:
        def __init__(self):
            self.bias = 0

        def step(self):
            return self.bias

    rate, settings, array, model = 0, {"n": [0]}, np.zeros(size), Model()

    def helper():
        return rate

    def step():
        return helper(), settings["n"][0], int(array[-1])

    values = []
    for i in range(1, 3):
        rate = i
        values.append(coordinator.schedule(step))
        settings["n"][0] = i
        values.append(coordinator.schedule(step))
        array[-1] = model.bias = i
        values += [coordinator.schedule(step), coordinator.schedule(model.step)]
    expected = [(1, 0, 0), (1, 1, 0), (1, 1, 1), 1, (2, 1, 1), (2, 2, 1), (2, 2, 2), 2]
    assert coordinator.fetch(values) == expected


@pytest.mark.parametrize("size", [1, 100_000])
def test_an_unchanged_function_is_sent_once(coordinator, size):
    array = np.zeros(size)

    def count():
        array[0] += 1
        return array[0]

    assert max(coordinator.fetch([coordinator.schedule(count) for _ in range(10)])) >= 5


def test_get_is_cached_and_waits_are_timed(coordinator, tmp_path):
    value = coordinator.schedule(waiting_for(tmp_path / "go"))
    assert (value.state, value.wait(0.01), coordinator.done()) == ("NOT_READY", False, False)
    for wait in (value.get, coordinator.join, lambda timeout: coordinator.fetch([value], timeout)):
        with raises("DEADLINE_EXCEEDED"):
            wait(0.01)
    (tmp_path / "go").touch()
    assert (value.fetch(), value.state, coordinator.done()) == (None, "READY", True)
    big = coordinator.schedule(np.ones, (1 << 20,))
    assert big.get() is big.get()
    assert big.get().sum() == 1 << 20


def test_fetch_passes_other_leaves(coordinator):
    Pair = collections.namedtuple("Pair", "a b")
    other = object()
    nest = coordinator.fetch({1: Pair(coordinator.schedule(lambda: 4), other), "x": [None]})
    assert nest == {1: Pair(4, other), "x": [None]}
    assert isinstance(nest[1], Pair)


@pytest.mark.parametrize("report", ["join", "done", "schedule"])
def test_an_error_has_its_traceback_and_is_reported_once(coordinator, tmp_path, report):
    def broken():
        raise KeyError("the culprit")

    running = coordinator.schedule(waiting_for(tmp_path / "never"))
    failed = coordinator.schedule(broken)
    with raises(
        "UNKNOWN", r'(?s)test_coordinator_scheduling.py", line \d+, in broken.*the culprit'
    ):
        failed.fetch()
    with raises("UNKNOWN", "the culprit"):
        getattr(coordinator, report)(*([int] if report == "schedule" else []))
    with raises("CANCELLED"):
        running.fetch()
    assert coordinator.done()
    assert coordinator.schedule(int).fetch() == 0


def test_cancelling_drops_updates(coordinator, tmp_path):
    total, wait = coordinator.create_variable(0), waiting_for(tmp_path / "never")

    def step():
        total.assign_add(1)
        wait()

    values = [coordinator.schedule(step) for _ in range(5)]
    assert values[0].cancel()
    assert not values[0].cancel()
    coordinator.cancel()
    coordinator.join()
    for value in values:
        with raises("CANCELLED"):
            value.wait()
    assert total.read_value() == 0


def test_the_queue_is_bounded(shared_cluster, tmp_path):
    with sw.ClusterCoordinator(shared_cluster, max_queued=2) as coordinator:
        wait = waiting_for(tmp_path / "go")
        for _ in range(4):
            coordinator.schedule(wait)
        with raises("DEADLINE_EXCEEDED", "room in the queue"):
            coordinator.schedule(wait, timeout=0.05)
        (tmp_path / "go").touch()
        coordinator.schedule(wait).fetch()


def test_threads_share_a_coordinator(coordinator):
    results = {}

    def work(n):
        results[n] = coordinator.fetch([coordinator.schedule(pow, (n, i)) for i in range(20)])

    threads = [threading.Thread(target=work, args=(n,)) for n in range(4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert results == {n: [n**i for i in range(20)] for n in range(4)}


def test_ctrl_c_interrupts_a_wait(coordinator, tmp_path):
    value = coordinator.schedule(waiting_for(tmp_path / "never"))
    for wait in (value.fetch, coordinator.join):
        with pytest.raises(KeyboardInterrupt):
            threading.Timer(0.02, os.kill, (os.getpid(), signal.SIGINT)).start() or wait()


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_fork_gets_errors_and_harms_nothing(coordinator):
    variable = coordinator.create_variable(3)
    if (child := os.fork()) == 0:
        try:
            for call in (variable.read_value, coordinator.join):
                with raises("FAILED_PRECONDITION", "forked"):
                    call()
            os._exit(0)
        finally:
            os._exit(1)
    assert os.waitpid(child, 0)[1] == 0
    assert coordinator.schedule(lambda: variable).fetch() == 3


def test_bad_calls_are_refused(coordinator, shared_cluster):
    value = coordinator.schedule(int)
    for text, call in {
        "RemoteValue cannot be an argument": lambda: coordinator.schedule(id, ([value],)),
        "lives in this process": lambda: coordinator.schedule(id, (sw.Variable(1),)),
        "cannot be sent": lambda: coordinator.schedule(id, (iter(sw.Dataset.range(1)),)),
        "cannot be pickled": lambda: coordinator.schedule(id, (threading.Lock(),)),
        "args must be a tuple": lambda: coordinator.schedule(id, np.zeros(3)),
        "expected a function": lambda: coordinator.schedule(3),
        "unknown updates": lambda: coordinator.schedule(int, updates="never"),
        "max_tries must be positive": lambda: sw.ClusterCoordinator(shared_cluster, max_tries=0),
    }.items():
        with raises("INVALID_ARGUMENT", text):
            call()
    with raises("NOT_FOUND", "no function 'absent'"):
        coordinator.schedule("absent").fetch()
    coordinator.close()
    with raises("FAILED_PRECONDITION", "closed"):
        coordinator.schedule(int)
    assert value.state == "READY"


def test_released_values_are_freed_on_the_worker():
    def resident():
        with open("/proc/self/statm") as statm:
            return int(statm.read().split()[1]) * os.sysconf("SC_PAGE_SIZE")

    with sw.LocalCluster(workers=1, ps=0) as cluster:
        coordinator = sw.ClusterCoordinator(cluster, max_queued=1000, inline_result_bytes=100)

        def run(count):
            for i in range(count):
                coordinator.schedule(bytes, (200 if i % 10 else 1,))
            return np.array([coordinator.schedule(resident).fetch(), resident()])

        before = run(10_000)
        # A leak of the smallest allocation per function would come to over 3 MB.
        assert (run(100_000) - before < 3_000_000).all()


def test_the_trace_has_each_function(shared_cluster, tmp_path):
    def traced():
        time.sleep(0.001)

    with sw.ClusterCoordinator(shared_cluster, trace=tmp_path / "t.json") as coordinator:
        coordinator.fetch([coordinator.schedule(traced) for _ in range(6)])
        coordinator.save(tmp_path / "state", {"w": coordinator.create_variable(1)})
        eventually(lambda: coordinator.status()["succeeded"] == 6)
    events = json.loads((tmp_path / "t.json").read_text())
    tracks = {event["tid"]: event["args"]["name"] for event in events if event["ph"] == "M"}
    spans = [event for event in events if event["ph"] == "X"]
    assert [tracks[span["tid"]][:6] for span in spans] == ["worker"] * 6 + ["coordi"]
    assert all(span["name"].endswith("traced") and span["dur"] >= 1000 for span in spans[:6])
    with raises("NOT_FOUND", "cannot write the trace"):
        sw.ClusterCoordinator(shared_cluster, trace=tmp_path / "absent/t.json")
