"""`sw.save(..., wait=False)` in one process."""

import subprocess
import sys
import threading
import time
from pathlib import Path

import numpy as np
import pytest

import shardwise as sw


class Gate:
    """A progress function that holds its save back until it is opened."""

    def __init__(self):
        self.opened, self.calls = threading.Event(), []

    def __call__(self, done, total):
        self.calls.append((done, total, threading.current_thread() is threading.main_thread()))
        assert self.opened.wait(120)


def test_it_saves_the_state_as_it_was_at_the_call(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    keys = np.arange(5000)
    table = sw.Table(8, optimizer=sw.Adam(0.1), max_rows=6000)
    table.apply_gradients(np.ones((5000, 8), np.float32), indices=keys)
    array, variable = np.arange(4.0), sw.Variable(np.ones(3, np.float32), optimizer=sw.Adagrad(1))
    at = iter(sw.Dataset.range(10))
    state = {"array": array, "at": at, "table": table, "variable": variable}
    sw.save("expected", state)

    gate = Gate()
    saving = sw.save("run", state, wait=False, progress=gate)
    monkeypatch.chdir("/")
    array += 1
    next(at)
    variable.apply_gradients(np.ones(3, np.float32))
    table.apply_gradients(np.ones((5000, 8), np.float32), indices=keys + 2500)
    table.remove(keys[::3])
    assert not saving.done() and not saving.wait(0.01)
    assert not sw.checkpoint_exists(tmp_path / "run")
    gate.opened.set()
    assert saving.wait() and saving.done() and sw.checkpoint_exists(tmp_path / "run")
    sw.verify(tmp_path / "run", against=tmp_path / "expected")
    done, total, on_main_thread = gate.calls[-1]
    assert done == total > 0 and not on_main_thread


def test_a_failure_goes_to_whoever_waits_or_else_to_the_next_save(tmp_path):
    (tmp_path / "taken").mkdir()
    (tmp_path / "taken/mine").touch()
    saving = sw.save(tmp_path / "taken", {"a": 1}, wait=False)
    for _ in range(2):
        with pytest.raises(sw.AlreadyExistsError):
            saving.wait()
    sw.wait_for_saves()

    sw.save(tmp_path / "taken", {"a": 1}, wait=False)
    with pytest.raises(sw.AlreadyExistsError, match="the earlier save to .*taken has failed"):
        sw.save(tmp_path / "next", {"a": 1})
    assert not sw.checkpoint_exists(tmp_path / "next")
    assert sw.save(tmp_path / "next", {"a": 1}) is None


def test_a_progress_function_that_raises_stops_it(tmp_path):
    def stop(done, total):
        raise ValueError("enough")

    with pytest.raises(Exception, match="enough"):
        sw.save(tmp_path / "run", {"a": np.ones(9)}, wait=False, progress=stop).wait()
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize("saver", ["sw", "sw.ClusterCoordinator(sw.LocalCluster(workers=1))"])
def test_a_program_that_ends_waits_for_its_save_and_says_if_that_failed(tmp_path, saver):
    program = (
        "import sys, time, shardwise as sw\n"
        f"{saver}.save(sys.argv[1], {{'a': 7}}, wait=False, progress=lambda *_: time.sleep(0.2))"
    )

    def run(path):
        command = [sys.executable, "-c", program, path]
        return subprocess.run(command, capture_output=True, text=True, check=False).stderr

    assert run(tmp_path / "run") == ""
    assert sw.load_state(tmp_path / "run") == {"a": 7}
    assert "the earlier save to gs://b/k has failed" in run("gs://b/k")


def test_files_that_the_program_puts_in_the_folder_meanwhile_stay(tmp_path):
    (run := tmp_path / "run").mkdir()
    written = 0
    for _ in range(3):
        gate = Gate()
        saving = sw.save(run, {"a": np.ones(1 << 22)}, wait=False, progress=gate)
        while not gate.calls:
            time.sleep(0.001)
        (run / "logs").mkdir(exist_ok=True)
        gate.opened.set()
        while not saving.done():
            (run / "logs" / str(written)).touch()
            written += 1
            time.sleep(0.001)
        saving.wait()
    assert len(list((run / "logs").iterdir())) == written > 0


def test_a_child_of_multiprocessing_waits_for_its_save(tmp_path):
    program = """
import multiprocessing, sys, time, shardwise as sw
def save():
    sw.save(sys.argv[1], {"a": 7}, wait=False, progress=lambda *_: time.sleep(0.1))
child = multiprocessing.get_context("fork").Process(target=save)
child.start()
child.join()
"""
    subprocess.run([sys.executable, "-c", program, tmp_path / "run"], check=True)
    assert sw.load_state(tmp_path / "run") == {"a": 7}


def test_a_child_that_is_forked_during_a_save_can_write_to_the_table(tmp_path):
    program = """
import os, signal, sys, numpy as np, shardwise as sw
table = sw.Table(64)
table.assign(np.arange(200_000), np.ones((200_000, 64), np.float32))
for _ in range(3):
    saving = sw.save(sys.argv[1], table, wait=False, sync=False)
    while not saving.done():
        if os.fork() == 0:
            signal.alarm(30)
            table.remove([1])
            os._exit(0)
        assert os.wait()[1] == 0
"""
    subprocess.run([sys.executable, "-W", "ignore", "-c", program, tmp_path / "run"], check=True)


@pytest.mark.parametrize("path", ["s3://id:the/secret@b/k.pt", "s3://secret@b/k", Path("s3://b/k")])
def test_a_url_with_a_secret_or_one_slash_is_refused_at_once(tmp_path, monkeypatch, path):
    monkeypatch.chdir(tmp_path)
    sw.save("in", {"a": 1})
    for use in (lambda: sw.save(path, {"a": 1}, wait=False), lambda: sw.reshard("in", path)):
        with pytest.raises(sw.InvalidArgumentError, match="AWS_ variables|second slash") as caught:
            use()
        assert "secret" not in str(caught.value)
