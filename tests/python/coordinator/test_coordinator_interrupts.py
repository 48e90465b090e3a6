"""Ctrl-C while a parameter server does not answer."""

import contextlib
import os
import signal
import threading

import numpy as np
import pytest
from coordinator_support import frozen

import shardwise as sw

SHARDS = 64
CALLS = {
    "read": lambda coordinator, state, path: state["table"].read_value(),
    "convert": lambda coordinator, state, path: np.asarray(state["step"]),
    "create": lambda coordinator, state, path: coordinator.create_variable(np.ones(8), shards=4),
    "save": lambda coordinator, state, path: coordinator.save(path / "new", state),
    "restore": lambda coordinator, state, path: coordinator.restore(path / "old", state),
}


@pytest.fixture
def patient(shared_cluster):
    """A coordinator that would wait for a frozen server for ever."""
    with sw.ClusterCoordinator(shared_cluster, heartbeat_timeout=1e6) as coordinator:
        yield coordinator


@contextlib.contextmanager
def signalled(pid, number, delay):
    timer = threading.Timer(delay, os.kill, (pid, number))
    timer.start()
    try:
        yield
    finally:
        timer.cancel()


@contextlib.contextmanager
def interrupted_while_frozen(server):
    with (
        frozen(server),
        pytest.raises(KeyboardInterrupt),
        signalled(os.getpid(), signal.SIGINT, 0.2),
    ):
        yield


@pytest.mark.parametrize("name", CALLS)
def test_a_call_gives_way_and_harms_nothing(name, patient, shared_cluster, tmp_path):
    state = {
        "table": patient.create_variable(np.zeros(SHARDS), shards=SHARDS),
        "step": patient.create_variable(0, server="ps:0"),
    }
    patient.save(tmp_path / "old", state)
    state["table"].assign_add(np.ones(SHARDS))
    with interrupted_while_frozen(shared_cluster.ps_pids[0]):
        CALLS[name](patient, state, tmp_path)
    assert (state["table"].read_value() == 1).all()
    assert os.listdir(tmp_path) == ["old"]
    patient.restore(tmp_path / "old", state)
    assert not state["table"].read_value().any()


def test_an_interrupted_write_lands_once_on_every_shard(patient, shared_cluster):
    table = patient.create_variable(np.zeros(SHARDS), shards=SHARDS)
    with interrupted_while_frozen(shared_cluster.ps_pids[0]):
        table.assign_add(np.ones(SHARDS))
    assert (table.read_value() == 1).all()


def test_a_programs_own_handler_runs_once_the_call_has_finished(patient, shared_cluster):
    table = patient.create_variable(np.zeros(SHARDS), shards=2)
    seen = []
    signal.signal(signal.SIGINT, lambda *_: seen.append(table.read_value().sum()))
    try:
        with (
            frozen(server := shared_cluster.ps_pids[0]),
            signalled(os.getpid(), signal.SIGINT, 0.5),
            signalled(server, signal.SIGCONT, 1.0),
        ):
            table.assign_add(np.ones(SHARDS))
    finally:
        signal.signal(signal.SIGINT, signal.default_int_handler)
    assert seen == [SHARDS]
