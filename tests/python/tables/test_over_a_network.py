"""Prefetching, staleness, and 16-bit rows and gradients on the wire."""

import os
import signal

import ml_dtypes
import numpy as np
import pytest
from numpy.testing import assert_array_equal

import shardwise as sw

WIRES = pytest.mark.parametrize("wire", [np.float16, ml_dtypes.bfloat16])


def test_a_prefetch_reads_at_its_call_and_pushes_once(make_table):
    table, keys = make_table(2, sw.SGD(1.0), 1.0), np.array([5, 6, 5])
    bias = sw.Variable(np.zeros(2, "f4"), optimizer=sw.SGD(1.0))
    pulled = sw.prefetch({"rows": table.rows(keys), "bias": bias})
    keys[:] = 0
    table.assign([5], [[9, 9]])
    bias.assign([9, 9])
    pulled.push({"rows": np.ones((3, 2), "f4"), "bias": None})
    assert_array_equal(pulled.values["rows"], np.ones((3, 2)))
    assert_array_equal(pulled.values["bias"], [0, 0])
    assert table.lookup([5, 6, 0])[:, 0].tolist() == [7, 0, 1]
    with pytest.raises(sw.FailedPreconditionError, match="pushed already"):
        pulled.push(None)


def test_a_prefetch_returns_while_its_server_is_frozen(coordinator):
    table = coordinator.create_table(1, sw.SGD(1.0), 4.0)
    servers = coordinator.cluster.ps_pids

    def step():
        for pid in servers:
            os.kill(pid, signal.SIGSTOP)
        try:
            sw.prefetch(table.rows([1]))  # One that nobody waits for.
            pulled = sw.prefetch(table.rows(np.arange(10)))
            absent = sw.prefetch({"item": table.rows([1], missing="error")})
        finally:
            for pid in servers:
                os.kill(pid, signal.SIGCONT)
        for _ in range(2):
            with pytest.raises(sw.NotFoundError, match="'item'"):
                _ = absent.values
        return pulled.values.sum()

    assert coordinator.schedule(step).get() == 40


def test_a_forked_child_cannot_wait_for_a_prefetch(coordinator):
    variable = coordinator.create_variable([1.0])

    def step():
        pulled = sw.prefetch(variable)
        if (child := os.fork()) == 0:
            try:
                _ = pulled.values
            except sw.FailedPreconditionError:
                os._exit(0)
            os._exit(1)
        return os.waitpid(child, 0)[1], pulled.values[0]

    assert coordinator.schedule(step).get() == (0, 1)


@WIRES
@pytest.mark.parametrize("shards", [1, 3])
def test_a_narrow_wire_rounds_only_what_is_trained(shared_cluster, wire, shards):
    random = np.random.default_rng(0)
    start, gradient = random.normal(size=(2, 3000, 40)).astype("f4")
    keys = np.arange(3000)

    def rounded(array):
        return array.astype(wire).astype("f4")

    with sw.ClusterCoordinator(shared_cluster, wire_dtype=wire) as coordinator:
        table = coordinator.create_table(40, sw.SGD(1.0), shards=shards)
        table.assign(keys, start)
        whole, by_rows, untrained = (
            coordinator.create_variable(start, shards=shards, optimizer=optimizer)
            for optimizer in (sw.SGD(1.0), sw.SGD(1.0), None)
        )

        def step():
            pulled = sw.pull([table.rows(keys), whole, by_rows.rows(keys), untrained])
            pulled.push([gradient] * 3 + [None])
            return [*pulled.values, table.lookup(keys), whole.read_value()]

        seen = coordinator.schedule(step).get()
        assert {array.dtype for array in seen} == {np.dtype("f4")}
        assert_array_equal(seen, [rounded(start)] * 3 + [start] * 3)
        after = [table.lookup(keys), whole.numpy(), by_rows.numpy()]
        assert_array_equal(after, [start - rounded(gradient)] * 3)


@WIRES
def test_other_dtypes_and_huge_values_travel_exactly(shared_cluster, wire):
    huge = np.float32([3.3e38, 1.0001])
    with sw.ClusterCoordinator(shared_cluster, wire_dtype=wire) as coordinator:
        large = coordinator.create_variable(huge, optimizer=sw.SGD(1.0))
        double = coordinator.create_variable(np.float64([0.1]), optimizer=sw.SGD(1.0))
        half = coordinator.create_table(1, sw.SGD(1.0), 3.0, dtype="float16")

        def step():
            pulled = sw.pull([large, double, half.rows([1])])
            pulled.push(pulled.values)
            return pulled.values

        seen = coordinator.schedule(step).get()
        assert [array.tobytes() for array in seen] == [
            x.tobytes() for x in (huge, np.float64(0.1), np.float16(3))
        ]
        assert not (large.numpy().any() or double.numpy().any() or half.lookup([1]).any())


@pytest.mark.parametrize("options", [{"wire_dtype": "int16"}, {"staleness": -1}])
def test_bad_options_are_named(shared_cluster, options):
    with pytest.raises(sw.InvalidArgumentError, match=next(iter(options))):
        sw.ClusterCoordinator(shared_cluster, **options)
