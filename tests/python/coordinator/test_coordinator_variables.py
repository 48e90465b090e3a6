import contextlib
import gc
import os
import re
import subprocess
import sys
import threading
import types
import weakref

import numpy as np
import pytest
from coordinator_support import eventually, raises
from values.variable_model import check_random_operations

import shardwise as sw


@pytest.mark.parametrize("shards", [None, 3])
@pytest.mark.parametrize("dtype", ["float32", "int16"])
def test_every_operation_matches_the_model_here_and_in_a_function(coordinator, shards, dtype):
    variable = coordinator.create_variable(np.ones((7, 4, 3), dtype), shards=shards)
    check_random_operations(np.random.default_rng(1), variable)

    def step():  # Every read here must see the writes that are only staged.
        check_random_operations(np.random.default_rng(2), variable)
        return variable

    np.testing.assert_array_equal(coordinator.schedule(step).fetch(), variable.read_value())


@pytest.mark.parametrize("shards", [None, 2, 9])
def test_initializers_give_a_local_variables_values(coordinator, shards):
    def by_box(box):
        return np.arange(box.offset[0], box.offset[0] + box.extents[0])[:, None] * np.ones(3)

    for initializer in (None, 2.5, sw.random_normal_initializer((1, 2)), by_box):
        remote = coordinator.create_variable(shape=(7, 3), initializer=initializer, shards=shards)
        local = sw.Variable(shape=(7, 3), initializer=initializer)
        np.testing.assert_array_equal(remote.read_value(), local.read_value(), strict=True)


def test_an_array_larger_than_a_slice_arrives_whole(coordinator):
    array = np.arange(9_000_000).reshape(-1, 1000)
    variable = coordinator.create_variable(array)
    rows = [0, 8388, 8389, 8999]
    np.testing.assert_array_equal(variable.sparse_read(rows), array[rows])


def test_placement_and_release(coordinator):
    first, second = (coordinator.create_variable(np.zeros(4), name="w") for _ in range(2))
    third = coordinator.create_variable(np.zeros((0, 2)), server="ps:1")
    tasks = [variable.device.split("/")[3] for variable in (first, second, third)]
    assert (tasks, first.name) == (["task:0", "task:1", "task:1"], "w")
    del first, second, third
    eventually(lambda: not any(server["variables"] for server in coordinator.status()["servers"]))


def test_a_failed_function_changes_nothing_unless_it_is_immediate(coordinator):
    variable = coordinator.create_variable(np.zeros(4), shards=2)

    def step():
        variable.assign_add(np.ones(4))
        variable.scatter_add([4], 1.0)

    for updates, expected in (("atomic", 0), ("immediate", 4)):
        coordinator.schedule(step, updates=updates)
        with raises("INVALID_ARGUMENT"):
            coordinator.join()
        assert variable.read_value().sum() == expected


def test_bad_variables_are_refused(coordinator):
    for text, options in {
        "scalar cannot be sharded": {"initial_value": 1, "shards": 2},
        "shards must be": {"shape": [4], "shards": 0},
        "no parameter server 'ps:9'": {"shape": [4], "server": "ps:9"},
        "negative": {"shape": [-1]},
    }.items():
        with raises("INVALID_ARGUMENT", text):
            coordinator.create_variable(**options)
    with raises("RESOURCE_EXHAUSTED"):
        coordinator.create_variable(shape=[1 << 58])
    with raises("FAILED_PRECONDITION", "no parameter server"):
        sw.ClusterCoordinator(
            sw.Cluster(credentials=sw.Credentials(token="x" * 32))
        ).create_variable(1)


def test_per_worker_variables_are_read_afresh(coordinator):
    count = coordinator.create_per_worker_variable(0)
    first, second = count.values
    assert isinstance(first, sw.RemoteVariable)
    for total in (20, 40):
        coordinator.fetch([coordinator.schedule(lambda: count.assign_add(1)) for _ in range(20)])
        assert sum(count.read_all()) == first.get() + second.get() == total
    assert coordinator.fetch(count) == count.read_all()
    assert count.type_spec.value_spec == sw.TensorSpec((), count.read_all()[0].dtype)


def test_per_worker_values(coordinator):
    def make(tag):
        return tag + sw.current_task().worker, np.zeros(3, np.int8)

    a, b = (coordinator.create_per_worker_values(make, (tag,)) for tag in "ab")
    assert [value.get()[0] for value in a.values] == ["aworker:0", "aworker:1"]
    assert a.type_spec == sw.PerWorkerValuesTypeSpec(
        (None, sw.TensorSpec((3,), "int8")), sw.PerWorkerValues
    )
    with raises("UNIMPLEMENTED"):
        a.type_spec.most_specific_common_supertype([])

    mixed = sw.PerWorkerValues([a.values[0], b.values[1]])
    names = coordinator.fetch([coordinator.schedule(lambda v: v[0], (mixed,)) for _ in range(8)])
    assert set(names) == {"aworker:0", "bworker:1"}
    for values in ([], [a.values[0]], [a.values[0], b.values[0]], [coordinator.schedule(int)] * 2):
        with raises("INVALID_ARGUMENT"):
            sw.PerWorkerValues(values)


def test_a_per_worker_object_is_kept_as_it_is_until_it_is_released(coordinator, tmp_path):
    class Resource:
        def __init__(self):
            self.lock, self.calls = threading.Lock(), 0  # A lock cannot be pickled.
            weakref.finalize(self, (tmp_path / sw.current_task().worker).touch)

    def use(resource, log):
        resource.calls += 1
        log["calls"].append(resource.calls)

    resource = coordinator.create_per_worker_values(Resource)
    log = coordinator.create_per_worker_values(lambda: {"calls": [], "sums": np.zeros(2)})
    assert log.type_spec.value_spec == {"calls": [], "sums": sw.TensorSpec((2,), "float64")}
    for _ in range(20):
        coordinator.schedule(use, (resource, log))
    coordinator.join()
    first, second = (read["calls"] for read in log.read_all())
    assert first + second == [*range(1, len(first) + 1), *range(1, 21 - len(first))]
    with raises("INVALID_ARGUMENT", "cannot be pickled"):
        coordinator.create_per_worker_values(threading.Lock).read_all()
    del resource
    gc.collect()
    eventually(lambda: len(list(tmp_path.iterdir())) == 2)


def test_variables_travel_inside_any_argument(coordinator):
    model = types.SimpleNamespace(total=coordinator.create_variable(0), step=1)
    coordinator.schedule(lambda model: model.total.assign_add(model.step), (model,))
    model.step = 100
    coordinator.map(lambda n, by: by[0].assign_add(n), sw.Dataset.range(5), [{0: model.total}])
    coordinator.join()
    totals = coordinator.create_per_worker_values(lambda m: int(m.total), kwargs={"m": model})
    assert totals.read_all() == [11, 11]
    with pytest.raises(sw.Error, match="ClusterCoordinator cannot be pickled"):
        coordinator.schedule(print, (coordinator,))


def test_a_functions_fork_is_refused_its_variables_and_commits_nothing(coordinator):
    total = coordinator.create_variable(0)

    def step():
        total.assign_add(1)
        read, write = os.pipe()
        if (child := os.fork()) == 0:
            with contextlib.suppress(sw.FailedPreconditionError):
                total.assign_add(10, read_value=True)
            os.write(write, b"refused")
            sys.exit()  # It unwinds into the worker's own loop.
        os.waitpid(child, 0)
        return os.read(read, 7)

    assert coordinator.schedule(step).fetch() == b"refused"
    assert (total.read_value(), coordinator.status()["retries"]) == (1, 0)


@pytest.mark.parametrize("folder", ["examples", "tests/fixtures/examples-1.0"])
def test_the_matrix_factorization_example(checkout, folder):
    command = [sys.executable, checkout / folder / "matrix_factorization.py", "--users=5000"]
    output = subprocess.check_output(command, text=True, timeout=240)
    errors = [float(error) for error in re.findall(r"RMSE (\S+)", output)]
    assert errors[-1] < 0.7 * errors[0]
    assert "each of 120,000 ratings counted once" in output
