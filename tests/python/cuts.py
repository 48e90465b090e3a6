"""A run whose checkpoints show whether they are one cut, and a trial that kills its members."""

import os
import random
import signal
import time

import numpy as np

import shardwise as sw

DIM = 64


def step(state):
    """Gives one batch of keys rows in one table, takes them from another, and counts them."""
    keys = next(state["at"])
    ones = np.ones((len(keys), DIM), np.float32)
    state["added"].apply_gradients(ones, indices=keys)
    state["left"].remove(keys)
    state["seen"].scatter_add(keys, ones)
    state["steps"].assign_add(1)
    time.sleep(0.002)


def server_counters(coordinator, name):
    """A worker asks each server, since it has the cluster's token."""
    servers = [member.address for member in coordinator.cluster.members if member.name[:2] == "ps"]
    asked = coordinator.schedule(lambda: [sw.query_status(one)[name] for one in servers])
    return np.array(asked.fetch())


class Run:
    def __init__(self, coordinator, steps, batch=50):
        self.coordinator, self.steps, self.batch = coordinator, steps, batch
        self.rows = steps * batch
        data = sw.Dataset.range(self.rows).shuffle(seed=1).batch(batch)
        self.state = {
            "at": iter(coordinator.create_per_worker_dataset(data, shard=True)),
            "added": coordinator.create_table(DIM, optimizer=sw.Adagrad(1.0)),
            "left": coordinator.create_table(DIM),
            "seen": coordinator.create_variable(np.zeros((self.rows, DIM), np.float32), shards=2),
            "steps": coordinator.create_variable(0),
        }
        self.state["left"].assign(np.arange(self.rows), np.ones((self.rows, DIM), np.float32))

    def committed(self):
        return int(self.state["steps"].read_value())

    def schedule_the_rest(self):
        for _ in range(self.committed(), self.steps):
            self.coordinator.schedule(step, (self.state,))

    def steps_in(self, path):
        """Returns how many steps a checkpoint has, having checked that all of it agrees."""
        saved = sw.load(path)
        done = np.zeros(self.rows, bool)
        done[saved["added.keys"]] = True
        assert done.sum() == len(saved["added.keys"]) == saved["steps"] * self.batch
        assert np.array_equal(np.sort(saved["left.keys"]), np.flatnonzero(~done))
        assert (saved["seen"] == done[:, None]).all()
        assert (saved["added.accumulator"] == 1).all() and (saved["left.rows"] == 1).all()
        assert saved["added.steps"] == saved["steps"]
        return int(saved["steps"])

    def finish_from(self, path):
        """Only an iterator of the same cut leads to an exact end."""
        self.coordinator.restore(path, self.state)
        self.schedule_the_rest()
        self.coordinator.join()
        self.coordinator.save(path, self.state)
        assert self.steps_in(path) == self.steps


def save_under_kills(cluster, path, rounds):
    choose = random.Random(0)
    with sw.ClusterCoordinator(cluster, max_tries=100) as coordinator:
        run = Run(coordinator, steps=1000)
        started = time.monotonic()
        coordinator.save(path, run.state)
        usual = time.monotonic() - started
        run.schedule_the_rest()
        for turn in range(rounds):
            coordinator.wait_ready()
            saving = coordinator.save(path, run.state, wait=False)
            time.sleep(choose.uniform(0, usual))
            kills_server = turn % 2 == 1
            pids = cluster.ps_pids if kills_server else cluster.worker_pids
            victim = choose.choice(pids)
            os.kill(victim, signal.SIGKILL)
            try:
                saving.wait()
            except sw.UnavailableError as error:
                assert kills_server and "parameter server ps:" in str(error)
            run.steps_in(path)
            while kills_server and not _restores(run, path, victim):
                pass
        run.finish_from(path)


def _restores(run, path, dead_pid):
    """A restore that begins before the server is back is tried again, as a program would."""
    if dead_pid in run.coordinator.cluster.ps_pids:
        time.sleep(0.01)
        return False
    try:
        run.coordinator.restore(path, run.state)
    except sw.UnavailableError:
        return False
    run.schedule_the_rest()
    return True
