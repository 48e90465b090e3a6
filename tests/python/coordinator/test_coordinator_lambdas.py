"""A new lambda for each `schedule` is sent as a template, and still runs as it was then."""

import gc
import sys
import types
import xml.dom.minidom

import numpy as np
import pytest
from coordinator_support import eventually

import shardwise as sw
from shardwise._core import pickling

SCALE = 1


@pytest.fixture
def pickled(monkeypatch):
    """Gets an entry for each pickle that is made."""
    made, original = [], pickling.pickle_object
    monkeypatch.setattr(pickling, "pickle_object", lambda *a: made.append(0) or original(*a))
    return made


def test_each_has_its_own_cells_defaults_and_globals(coordinator, pickled, monkeypatch):
    variables = [coordinator.create_variable(np.int64(0)) for _ in range(2)]

    def helper(variable, amount):
        variable.assign_add(amount)
        return amount

    values = []
    for i in range(100):
        monkeypatch.setattr(sys.modules[__name__], "SCALE", i % 7)
        variable, text = variables[i % 2], None if i % 3 else f"é{i}"
        job = lambda x, y=-i, z=0: (helper(variable, i * SCALE), text, x, y, z)  # noqa: B023, E731
        values.append(coordinator.schedule(job, (2**70 + i,), {"z": i} if i % 2 else None))
    assert coordinator.fetch(values) == [
        (i * (i % 7), None if i % 3 else f"é{i}", 2**70 + i, -i, i * (i % 2)) for i in range(100)
    ]
    assert [v.numpy() for v in variables] == [
        sum(i * (i % 7) for i in range(first, 100, 2)) for first in (0, 1)
    ]
    assert len(pickled) == 3


def test_a_helper_that_changes_is_sent_again(coordinator):
    factor = 0

    def helper(x):
        return x * factor

    values = []
    for i in range(30):
        factor = i // 10
        values.append(coordinator.schedule(lambda i=i: helper(i)))
    assert coordinator.fetch(values) == [i * (i // 10) for i in range(30)]


def test_none_sees_what_an_earlier_one_did_on_the_worker(coordinator):
    count, seen, array = 0, [], np.zeros(1)

    def rebinds():
        nonlocal count
        count += 1
        return count

    def appends():
        seen.append(0)
        return len(seen)

    def adds():
        return int(np.add(array, 1, out=array)[0])

    for helper in rebinds, appends, adds:
        values = [coordinator.schedule(lambda helper=helper: helper()) for _ in range(20)]
        assert coordinator.fetch(values) == [1] * 20


def test_a_global_may_come_to_hide_a_builtin(coordinator, monkeypatch):
    values = []
    for i in range(10):
        if i == 6:
            monkeypatch.setitem(globals(), "abs", str)
        values.append(coordinator.schedule(lambda i=i: abs(-i)))
    assert coordinator.fetch(values) == [*range(6), "-6", "-7", "-8", "-9"]


def test_submodules_are_imported_and_errors_point_at_the_lambda(coordinator):
    for i in (3, 2, 1, 0):
        value = coordinator.schedule(lambda i=i: xml.dom.minidom.Node.TEXT_NODE // i)
        assert i == 0 or value.get() == 3 // i
    with pytest.raises(sw.Error, match=r"(?s)<lambda>.*ZeroDivisionError|ZeroDiv.*<lambda>"):
        coordinator.join()


def test_a_template_keeps_no_variable_alive(coordinator):
    def use():
        variable = coordinator.create_variable(np.ones(1000))

        def helper():
            return variable.read_value().sum()

        for _ in range(5):
            assert coordinator.schedule(lambda: helper() + variable.read_value()[0]).get() == 1001

    use()
    gc.collect()
    eventually(lambda: not any(server["bytes"] for server in coordinator.status()["servers"]))


def test_nor_what_a_living_helper_has_let_go_of(coordinator):
    variable = coordinator.create_variable(np.ones(1000))

    def helper():
        return variable.read_value().sum()

    assert [coordinator.schedule(lambda: helper() + 1).get() for _ in range(5)] == [1001] * 5
    variable = None
    eventually(lambda: not any(server["bytes"] for server in coordinator.status()["servers"]))


def test_compiled_code_can_import_under_one(coordinator):
    values = [coordinator.schedule(lambda i=i: str(np.arange(i).dtype)) for i in range(5)]
    assert coordinator.fetch(values) == ["int64"] * 5


def test_a_module_that_travels_by_value_is_as_it_was_then(coordinator):
    settings = types.ModuleType("settings")
    reused, values = lambda: settings.rate, []
    for rate in range(5):
        settings.rate = rate
        values += coordinator.schedule(lambda: settings.rate), coordinator.schedule(reused)
    assert coordinator.fetch(values) == [0, 0, 1, 1, 2, 2, 3, 3, 4, 4]
