"""`map` over Python's own collections."""

import fractions
import threading
import types

import numpy as np
import pytest
from coordinator_support import eventually, raises

import shardwise as sw


@pytest.mark.parametrize(
    "items",
    [
        ["a", "b"],
        (None, (1, 2), [], {"k": 1}, b"x", fractions.Fraction(1, 3), 2**80),
        [],
        range(0),
        range(300),
        range(9, -9, -4),
        range(2**70, 2**70 + 2),
        {"b": 1, "a": 2}.items(),
        np.arange(6).reshape(3, 2),
        np.array(["ab", "c"]),
    ],
    ids=lambda items: type(items).__name__,
)
def test_each_item_gets_one_call_in_order(coordinator, items):
    calls = coordinator.create_variable(0)

    def describe(item, first, *, position):
        calls.assign_add(1)
        return repr(item), first, position

    values = coordinator.map(describe, items, (1,), {"position": 2})
    assert coordinator.fetch(values) == [(repr(item), 1, 2) for item in items]
    assert calls.read_value() == len(items)


def test_a_generator_is_read_as_the_queue_has_room(shared_cluster):
    with sw.ClusterCoordinator(shared_cluster, max_queued=2) as coordinator:
        total, ahead = coordinator.create_variable(0), []

        def ones():
            for count in range(300):
                ahead.append(count - coordinator.status()["succeeded"])
                yield 1

        assert coordinator.map(total.assign_add, ones(), keep_results=False) == []
        coordinator.join()
        assert total.read_value() == 300
        assert max(ahead) < 150


def test_a_generator_may_change_what_it_yielded_and_what_is_captured(coordinator):
    buffer, scale = np.zeros(1), [0]

    def refill():
        for n in range(4):
            buffer[0] = scale[0] = n
            yield buffer

    values = coordinator.map(lambda item: item[0] * scale[0], refill())
    assert coordinator.fetch(values) == [0, 1, 4, 9]


def test_a_huge_range_is_queued_at_once(coordinator):
    assert coordinator.map(abs, range(10**15), keep_results=False) == []
    eventually(lambda: coordinator.status()["succeeded"] > 0)
    coordinator.cancel()
    coordinator.join()
    with raises("RESOURCE_EXHAUSTED"):
        coordinator.map(abs, range(10**15))


def test_items_and_arguments_may_hold_variables(coordinator):
    a, b = coordinator.create_variable(0), coordinator.create_variable(0)
    model = types.SimpleNamespace(weight=b)
    coordinator.map(lambda item: getattr(item, "weight", item).assign_add(1), [a, model, a])
    coordinator.map(lambda n, model: model.weight.assign_add(n), range(4), (model,))
    coordinator.join()
    assert (a.read_value(), b.read_value()) == (2, 7)


def test_registered_names_serve_as_functions_and_datasets():
    def register():
        sw.register_function("double", lambda x: 2 * x)
        sw.register_function("numbers", lambda context: sw.Dataset.range(3))

    with sw.LocalCluster(workers=1, ps=0) as cluster, sw.ClusterCoordinator(cluster) as coordinator:
        coordinator.schedule(register).fetch()
        assert coordinator.fetch(coordinator.map("double", ["a", 2])) == ["aa", 4]
        assert coordinator.fetch(coordinator.map("double", range(3))) == [0, 2, 4]
        register()
        try:
            assert coordinator.fetch(coordinator.map("double", "numbers")) == [0, 2, 4]
        finally:
            sw.register_function("double", None)
            sw.register_function("numbers", None)


@pytest.mark.parametrize(
    ("items", "message"),
    [
        ({"a": 1}, "only the keys of a dict"),
        (b"ab", "not bytes"),
        (3, "not int"),
        (np.array(3), "not ndarray"),
        (range(2**64), "items or more"),
        ([1, threading.Lock()], "cannot be pickled"),
    ],
)
def test_bad_items_are_refused_and_nothing_runs(coordinator, items, message):
    with raises("INVALID_ARGUMENT", message):
        coordinator.map(repr, items)
    coordinator.join()
    assert coordinator.status()["succeeded"] == 0
