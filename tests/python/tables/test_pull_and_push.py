"""Pulls and pushes of several features, against NumPy loops."""

import collections
import os
import signal
import subprocess
import time

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from table_model import contents

import shardwise as sw

ROWS = np.random.default_rng(0).standard_normal((30, 5))
KEYS, STARTS = np.array([3, 29, 3, 0, 7, 3, 7]), [0, 3, 3, 6]
WEIGHTS = np.linspace(-1, 2, len(KEYS))


@pytest.fixture(params=["table", "variable", "sharded", "remote table", "remote variable"])
def source(request):
    """Holds ROWS. After a push, they have lost exactly their gradient."""
    sgd = sw.SGD(1.0)
    coordinator = request.getfixturevalue("coordinator") if "remote" in request.param else None
    if "table" in request.param:
        table = (coordinator.create_table if coordinator else sw.Table)(
            5, sgd, dtype="float64", name="s"
        )
        table.assign(np.arange(30), ROWS)
        return table
    if coordinator:
        return coordinator.create_variable(ROWS, shards=3, optimizer=sgd, name="s")
    if request.param == "variable":
        return sw.Variable(ROWS, optimizer=sgd, name="s")
    layout = sw.Layout(["x", "y"], sw.Mesh({"x": 2, "y": 2}), split="ceil")
    return sw.ShardedVariable(ROWS, layout, optimizer=sgd, name="s")


def rows_of(source):
    return sw.pull(source.rows(np.arange(30))).values


def pooling_matrix(mode, weights):
    """Returns what turns ROWS into the bags of KEYS."""
    matrix = np.zeros((len(STARTS), len(ROWS)))
    for bag, (start, end) in enumerate(zip(STARTS, [*STARTS[1:], len(KEYS)], strict=True)):
        for i in range(start, end):
            matrix[bag, KEYS[i]] += (1 if weights is None else weights[i]) / (
                end - start if mode == "mean" else 1
            )
    return matrix


@pytest.mark.parametrize(("mode", "weights"), [("sum", None), ("mean", None), ("sum", WEIGHTS)])
def test_bags(source, mode, weights):
    matrix = pooling_matrix(mode, weights)
    pooled = source.pooled_lookup(KEYS, STARTS, mode, weights=weights)
    assert_allclose(pooled, matrix @ ROWS)
    arrow = source.pooled_lookup(
        KEYS, [*STARTS, 7], mode, weights=weights, include_last_offset=True
    )
    pulled = sw.pull(source.bags(KEYS, STARTS, mode, weights))
    assert arrow.tobytes() == pulled.values.tobytes() == pooled.tobytes()
    pulled.push(gradient := np.arange(20.0).reshape(4, 5))
    assert_allclose(rows_of(source), ROWS - matrix.T @ gradient)


def test_features_of_one_source_are_one_step_and_none_leaves_one_out(source):
    pair = collections.namedtuple("pair", "left right")
    keys = KEYS.copy()
    nest = {
        "z": pair(source.rows(keys), None),
        4: [source.bags([[1, 2], [2, 2]]), source.rows([9])],
    }
    pulled = sw.pull(nest)
    keys[:] = 0  # A pull keeps nothing of the caller's.
    assert list(pulled.values) == ["z", 4] and pulled.values["z"].right is None
    assert_array_equal(pulled.values["z"].left, ROWS[KEYS])
    assert_array_equal(pulled.values[4][0], [ROWS[1] + ROWS[2], 2 * ROWS[2]])
    pulled.push({4: [np.ones((2, 5)), None], "z": (np.ones((7, 5)), None)})
    counts = np.bincount([*KEYS, 1, 2, 2, 2], minlength=30)
    assert_allclose(rows_of(source), ROWS - counts[:, None])
    sw.pull(nest).push(None)
    assert source.steps == 1


def test_a_variable_pulled_whole_and_by_rows_takes_one_step(coordinator):
    for make in (sw.Variable, coordinator.create_variable):
        variable = make(np.zeros(3), optimizer=sw.Adagrad(1.0))
        pulled = sw.pull([variable, variable.rows([2, 2]), variable])
        assert not np.shares_memory(pulled.values[0], pulled.values[2])
        pulled.push([[1, 1, 1], [1, 2], [0, 1, 0]])
        assert (variable.slots()["accumulator"].tolist(), variable.steps) == ([1, 4, 16], 1)


def test_what_is_left_out_is_not_counted_and_does_not_decay(make_table):
    table = make_table(1, sw.SGD(1, weight_decay=0.5), 1.0, min_count=2)
    pulled = sw.pull(
        [table.rows([1, 2]), table.rows([1, 2, 2, 3, 3]), table.rows([1], missing="zeros")]
    )
    pulled.push([[[0], [0]], None, [[0]]])
    assert [array.tolist() for array in table.export()] == [[1], [[0.5]]]


def test_empty_features(source):
    nothing = np.zeros(0, np.int64)
    pulled = sw.pull(
        [source.rows(nothing), source.bags(nothing, [0, 0]), source.bags(nothing.reshape(3, 0))]
    )
    assert [value.shape for value in pulled.values] == [(0, 5), (2, 5), (3, 5)]
    assert not pulled.values[1].any()
    pulled.push([np.ones_like(value) for value in pulled.values])
    assert_array_equal(rows_of(source), ROWS)
    assert source.steps == 1 and sw.pull({}).values == {}


def test_integer_variables_pool_with_arrows_offsets():
    variable = sw.Variable(np.arange(4))
    assert variable.pooled_lookup([1, 2, 3], [0, 2, 3], include_last_offset=True).tolist() == [3, 3]
    with pytest.raises(sw.InvalidArgumentError, match="need floats"):
        variable.pooled_lookup([1], [0], weights=[1])


@pytest.mark.parametrize(
    ("arguments", "text"),
    [
        ({"offsets": [0, 5, 3]}, "must not fall, but offset 2 is 3 after 5"),
        ({"offsets": [0, 8]}, "run to 8, past the 7 keys"),
        ({"offsets": [1, 2]}, "start at 0"),
        ({"offsets": []}, "start at 0"),
        ({"offsets": [0, 6], "include_last_offset": True}, "last offset must be 7"),
        ({"include_last_offset": True}, "needs offsets"),
        ({"offsets": [[0]]}, "one axis"),
        ({"offsets": [0.0]}, "offsets must be integers"),
        ({"weights": [1.0]}, r"shape \[7\]"),
        ({"weights": WEIGHTS, "mode": "mean"}, "divide them first"),
        ({"weights": WEIGHTS * np.nan}, "NaN"),
    ],
)
def test_bad_bags_name_their_feature(arguments, text):
    for source in (sw.Table(5), sw.Variable(ROWS)):
        with pytest.raises(sw.InvalidArgumentError, match=f"feature 'page.tags'.*{text}"):
            sw.pull({"user": source.rows(KEYS), "page": {"tags": source.bags(KEYS, **arguments)}})


def test_a_push_is_checked_whole_and_counts_once(source, coordinator):
    others = sw.Table(1, sw.Adam(0.1)), coordinator.create_table(1, sw.Adam(0.1))
    frozen = sw.Variable(0.0, name="frozen")
    pulled = sw.pull(
        {"a": [t.rows([1]) for t in others], "b": source.bags(KEYS, STARTS), "c": frozen}
    )
    good = {"a": [[[1]], [[1]]], "b": np.ones((4, 5)), "c": None}
    in_empty_bag = np.ones((4, 5))
    in_empty_bag[1, 0] = np.nan
    before = [contents(holder) for holder in (source, *others)]
    for text, wrong in {
        "feature 'b' of .* 's': the gradient is not finite": {"b": in_empty_bag},
        r"feature 'b'.*must be float64\[4,5\], not float32": {"b": np.ones((4, 5), "f")},
        "feature 'c' of variable 'frozen' has no optimizer": {"c": 1.0},
        r"gradients\['a'\] is 1 items": {"a": [None]},
        r"a dict of \['a', 'b', 'c', 'd'\]": {"d": None},
    }.items():
        with pytest.raises(sw.Error, match=text):
            pulled.push(good | wrong)
    assert [contents(holder) for holder in (source, *others)] == before
    pulled.push(good)
    with pytest.raises(sw.FailedPreconditionError, match="feature 'a.0'.*pushed already"):
        pulled.push(good)
    assert [holder.steps for holder in (source, *others)] == [1, 1, 1]
    with pytest.raises(sw.ArgumentTypeError, match=r"feature 'x'.*table.rows\(keys\)"):
        sw.pull({"x": others[0]})


def test_a_step_may_pass_over_a_bad_batch(coordinator):
    table = coordinator.create_table(1, sw.SGD(1), 0)

    def step(gradient, same):
        # One table, though it came both as an argument and in the function.
        pulled = sw.pull([table.rows(5), same.rows(5)])
        try:
            pulled.push([[gradient], [1.0]])
        except sw.InvalidArgumentError:
            return "skipped"

    results = coordinator.fetch(coordinator.map(step, [1.0, float("nan"), 2.0], (table,)))
    assert (results, table.lookup(5), table.steps) == ([None, "skipped", None], -5, 2)


def test_each_push_counts_once_through_real_kills():
    steps, ones = 600, np.ones((2, 1), np.float32)

    def step(number):
        pulled = sw.pull([each.rows([number, -1]), rare.rows([number // 3, -1]), dense])
        pulled.push([ones, ones, ones])
        each.contains(np.arange(9))  # The push is on the servers now.
        time.sleep(0.003)

    with sw.LocalCluster(workers=2, ps=2) as cluster:
        coordinator = sw.ClusterCoordinator(cluster, max_tries=100)
        each = coordinator.create_table(1, sw.Adagrad(0.1), name="each")
        rare = coordinator.create_table(1, sw.Adagrad(0.1), min_count=4, name="rare")
        dense = coordinator.create_variable(ones, shards=2, optimizer=sw.Adagrad(0.1))
        values = coordinator.map(step, range(steps))
        for kill in range(1, 5):
            values[kill * 110].wait()
            os.kill(cluster.worker_pids[kill % 2], signal.SIGKILL)
        coordinator.join()
        assert coordinator.status()["retries"] > 0
        assert each.slots()["accumulator"].ravel().tolist() == [steps] + [1] * steps
        assert dense.slots()["accumulator"].ravel().tolist() == [steps, steps]
        assert rare.slots()["accumulator"].tolist() == [[steps - 3]]
        # Every other key has a count of just 3, so that one more occurrence admits it.
        assert rare.status()["counted"] == steps // 3
        rare.apply_gradients(np.ones((steps // 3, 1), "f"), np.arange(steps // 3))
        assert (len(rare), each.steps, dense.steps) == (1 + steps // 3, steps, steps)


def test_the_status_shows_tables(shardwise_tool):
    credentials = sw.Credentials(token="a token for this test")
    with sw.Server("ps", credentials=credentials) as server:
        cluster = sw.Cluster([], [server.address], credentials)
        with sw.ClusterCoordinator(cluster) as coordinator:
            table = coordinator.create_table(2, sw.SGD(1), max_rows=4, name="users", shards=2)
            table.apply_gradients(np.ones((50, 2), "f"), np.arange(50))
            size = table.status()["bytes"]
            expected = {"admissions": 50, "bytes": size, "evictions": 46, "rows": 4, "shards": 2}
            assert coordinator.status()["tables"] == [{"name": "users", **expected}]
            assert coordinator.status()["servers"][0]["bytes"] == size
            environment = os.environ | {"SHARDWISE_TOKEN": credentials.token}
            command = [shardwise_tool, "status", server.address]
            lines = subprocess.check_output(command, env=environment, text=True).splitlines()
            assert lines[-2].split() == ["name", *expected]
            assert lines[-1].split() == ["users", *map(str, expected.values())]


def test_slots_line_up_while_a_table_grows(coordinator):
    table = coordinator.create_table(1, sw.Adam(0.1))
    coordinator.map(lambda key: table.apply_gradients([[1.0]], [key]), range(2000))
    lengths = [set(map(len, table.slots().values())) for _ in range(50)]
    coordinator.join()
    assert all(len(different) == 1 for different in lengths)


def test_a_push_finds_rows_that_moved_since_its_pull(make_table):
    table = make_table(1, sw.SGD(1.0), initializer=0)
    table.assign([1, 2, 3], [[10.0], [20.0], [30.0]])
    first, second = sw.pull(table.rows([1, 3, 4])), sw.pull(table.rows([4, 5]))
    table.remove([1])
    first.push([[1.0]] * 3)
    second.push([[1.0]] * 2)
    keys, rows = table.export()
    assert dict(zip(keys, rows[:, 0], strict=True)) == {1: -1, 2: 20, 3: 29, 4: -2, 5: -1}
