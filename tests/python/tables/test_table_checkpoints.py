"""Tables and optimizers' slots in checkpoints."""

import shutil
import subprocess
import sys
import textwrap
import threading

import numpy as np
import pytest
import safetensors.numpy
from numpy.testing import assert_array_equal
from table_model import OPTIMIZERS, contents

import shardwise as sw

START = np.arange(24, dtype=np.float32).reshape(6, 4)
OPTIONS = {"min_count": 2, "ttl": 3}


def train(table, steps):
    for step in steps:
        keys = np.random.default_rng(step).integers(-40, 40, 50)
        table.apply_gradients(np.cos(np.arange(200, dtype="f")).reshape(50, 4), keys)
    return table


@pytest.mark.parametrize("name", ["folder", "file.safetensors", "file.npz"])
def test_a_table_carries_on_with_any_number_of_shards(coordinator, make_table, tmp_path, name):
    saved = train(coordinator.create_table(4, sw.Adam(0.1), **OPTIONS, shards=3), range(5))
    saved.set_learning_rate(0.01)
    coordinator.save(tmp_path / name, {"model": [saved]}, sync=False)
    table = train(make_table(4, sw.Adam(0.1), **OPTIONS), [77, 78])
    restore = sw.restore if table._settings["shards"] == 1 else coordinator.restore
    assert restore(tmp_path / name, {"model": [table]}, strict=True)["model"][0] is table
    assert_array_equal(table.lookup([1000]), saved.lookup([1000]))
    assert contents(train(table, range(5, 9))) == contents(train(saved, range(5, 9)))
    for tally in ("counted", "admissions", "evictions"):
        assert table.status()[tally] == saved.status()[tally] > 0


def test_any_reader_can_serve_a_table(coordinator, tmp_path, shardwise_tool):
    table = train(coordinator.create_table(4, sw.Adagrad(0.1, row_wise=True), **OPTIONS), range(5))
    coordinator.save(tmp_path / "saved", {"users": table, "empty": coordinator.create_table(2)})
    sw.reshard(tmp_path / "saved", tmp_path / "one.safetensors")
    tensors = safetensors.numpy.load_file(tmp_path / "one.safetensors")
    order = np.argsort(tensors["users.keys"])
    assert_array_equal(tensors["users.keys"][order], table.export()[0])
    assert_array_equal(tensors["users.rows"][order], table.export()[1])
    assert_array_equal(tensors["users.accumulator"][order], table.slots()["accumulator"])
    state = sw.load_state(tmp_path / "saved")
    assert (state["users"]["steps"], state["empty"]["rows"].shape) == (5, (0, 2))
    status = table.status()
    shown = subprocess.check_output([shardwise_tool, "show", tmp_path / "saved"], text=True)
    assert f"table users: {status['rows']} rows of 4, " in shown
    assert f"5 steps, {status['admissions']} admissions, {status['evictions']} evictions" in shown

    serving = sw.Table(4)
    sw.restore(tmp_path / "one.safetensors", {"users": serving})
    assert_array_equal(serving.lookup(np.arange(-50, 50)), table.lookup(np.arange(-50, 50)))
    sw.reshard(tmp_path / "saved", tmp_path / "half.safetensors", cast="bfloat16")
    half = sw.Table(4, table.optimizer, dtype="bfloat16")
    sw.restore(tmp_path / "half.safetensors", {"users": half})
    assert contents(half)[0][2:] == contents(table)[0][2:]


def test_rows_from_elsewhere_become_a_table(tmp_path):
    path = tmp_path / "theirs.safetensors"
    safetensors.numpy.save_file({"t.keys": np.array([9, -3, 5, 1, 2, 0]), "t.rows": START}, path)
    table = sw.Table(4, sw.Adam(0.1), 7.0, max_rows=5)
    with pytest.warns(UserWarning) as warned:
        sw.restore(path, {"t": table})
    assert "keeps 5 of the 6 saved rows" in str(warned[0].message)
    assert "'t'; the values are restored, but the slots" in str(warned[1].message)
    assert table.lookup([9, -3])[:, 1].tolist() == [1, 7]


def test_a_restore_that_is_refused_changes_no_table(tmp_path):
    sw.save(
        tmp_path / "saved",
        {"a": train(sw.Table(4, sw.SGD(1)), [0]), "b": train(sw.Table(4, sw.SGD(1)), [1])},
    )
    table = train(sw.Table(4, sw.SGD(1)), [2, 3])
    before = contents(table)
    with pytest.raises(sw.InvalidArgumentError, match=r"'b.rows' to be float32\[\d+,3\]"):
        sw.restore(tmp_path / "saved", {"a": table, "b": sw.Table(3)})
    with pytest.raises(sw.NotFoundError, match="'c.keys'"):
        sw.restore(tmp_path / "saved", {"a": table, "c": sw.Table(4)})
    (shard,) = (tmp_path / "saved").glob("*.safetensors")
    data = bytearray(shard.read_bytes())
    data[data.index(sw.load(tmp_path / "saved")["b.rows"].tobytes())] ^= 1
    shard.write_bytes(data)
    with pytest.raises(sw.DataLossError):
        sw.restore(tmp_path / "saved", {"a": table, "b": sw.Table(4)})
    assert contents(table) == before


@pytest.mark.parametrize("optimizer", OPTIMIZERS[1:], ids=repr)
def test_slots_are_resharded_with_their_variable(coordinator, tmp_path, optimizer):
    layout = sw.Layout(["x", None], sw.Mesh({"x": 4, "y": 2}), split="ceil")
    with sw.mirrored_variables(["CPU:0", "CPU:1"]):
        mirrored = sw.Variable(START, optimizer=optimizer)
    variables = [
        sw.Variable(START, optimizer=optimizer),
        sw.ShardedVariable(START, layout, optimizer=optimizer),
        coordinator.create_variable(START, optimizer=optimizer, shards=5),
        mirrored,
        coordinator.create_variable(START, optimizer=optimizer),
    ]
    for number, variable in enumerate(variables):
        variable.set_learning_rate(0.1 + number)
        variable.apply_gradients(np.sin(START[:2]), indices=[number, 5])
        coordinator.save(tmp_path / "saved", {"w": variable}, sync=False)
        following = variables[(number + 1) % len(variables)]
        coordinator.restore(tmp_path / "saved", {"w": following}, strict=following is variables[1])
        assert contents(following) == contents(variable)
    assert variables[0].steps == 5
    assert_array_equal(sw.load_state(tmp_path / "saved")["w"], variables[0].read_value())


@pytest.mark.parametrize("saved_with", [None, sw.Ftrl(0.5), sw.Adagrad(0.5, row_wise=True)])
def test_without_saved_slots_an_optimizer_starts_afresh(coordinator, tmp_path, saved_with):
    optimizer = sw.Adagrad(0.1, initial_accumulator=0.25)
    sw.save(tmp_path / "saved", {"w": sw.Variable(START, optimizer=saved_with)})
    for make in (sw.Variable, lambda *a, **k: coordinator.create_variable(*a, **k, shards=2)):
        variable = make(-START, optimizer=optimizer)
        variable.apply_gradients(START)
        with pytest.warns(UserWarning, match="no state of the same kind of optimizer for 'w'"):
            coordinator.restore(tmp_path / "saved", {"w": variable})
        assert contents(variable) == contents(sw.Variable(START, optimizer=optimizer))


def test_a_checkpoint_of_release_1_0_restores_with_fresh_slots(checkout):
    path = checkout / "tests/fixtures/checkpoint-v1"
    name, saved = next((n, a) for n, a in sw.load(path).items() if a.dtype == np.float32)
    variable = sw.Variable(np.zeros_like(saved), optimizer=sw.Adam(0.1))
    with pytest.warns(UserWarning, match="start afresh"):
        sw.restore(path, {name: variable})
    assert_array_equal(variable.read_value(), saved)


def test_version_1_of_a_saved_table_opens(checkout, tmp_path):
    """The fixture is this table and variable after `train(..., range(5))` and one step."""
    initializer = sw.random_normal_initializer((1, 2))
    fresh = train(sw.Table(4, sw.Adam(0.1), initializer, **OPTIONS), range(5))
    state = {
        "t": sw.Table(4, sw.Adam(0.1), **OPTIONS),
        "w": sw.Variable(START, optimizer=sw.Ftrl(1)),
    }
    sw.restore(checkout / "tests/fixtures/table-v1.safetensors", state, strict=True)
    assert contents(train(state["t"], [5, 6])) == contents(train(fresh, [5, 6]))
    assert_array_equal(state["w"].slots()["accumulator"], np.float32(0.1) + START**2)


@pytest.mark.parametrize("remote", [False, True])
def test_a_save_is_one_cut_while_another_thread_pushes(coordinator, tmp_path, remote):
    optimizer, done = sw.SGD(1.0, momentum=1.0), threading.Event()
    table = (coordinator.create_table if remote else sw.Table)(1, optimizer, 0, ttl=3)
    variable = (coordinator.create_variable if remote else sw.Variable)(0.0, optimizer=optimizer)

    def push():
        while not done.is_set():
            keys = np.array([-1, table.steps])
            sw.pull([table.rows(keys), variable]).push([[[1], [keys[1]]], 1.0])

    (thread := threading.Thread(target=push)).start()
    try:
        for _ in range(15):
            coordinator.save(tmp_path / "saved", {"t": table, "v": variable}, sync=False)
            saved = sw.load(tmp_path / "saved")
            expected = np.where(saved["t.keys"] < 0, saved["t.steps"], saved["t.keys"])
            assert_array_equal(saved["t.momentum"].ravel(), expected)
            steps = saved["v.steps"]
            assert (saved["v.momentum"], saved["v"]) == (steps, -steps * (steps + 1) / 2)
    finally:
        done.set()
        thread.join()


def test_saving_and_restoring_need_no_second_copy(tmp_path):
    program = """
        import resource, sys, numpy as np, shardwise as sw
        peak = lambda: resource.getrusage(resource.RUSAGE_SELF).ru_maxrss >> 10
        table, rows = sw.Table(256), np.ones((4096, 256), "f")
        for part in np.arange(64 * 4096).reshape(64, -1):
            table.assign(part, rows)
        before = peak()
        sw.save(sys.argv[1], table, sync=False)
        sw.restore(sys.argv[1], table)
        print(len(table), peak() - before)
    """
    command = [sys.executable, "-c", textwrap.dedent(program), tmp_path / "saved"]
    rows, extra_mib = map(int, subprocess.check_output(command).split())
    shutil.rmtree(tmp_path / "saved")
    assert rows == 64 * 4096 and extra_mib < 128  # The rows are 256 MiB.


def test_imported_keys_may_be_unsigned(tmp_path):
    keys = np.array([2**64 - 1, 1, 2, 3, 4, 5], np.uint64)
    safetensors.numpy.save_file({"t.keys": keys, "t.rows": START}, tmp_path / "t.safetensors")
    table = sw.Table(4)
    sw.restore(tmp_path / "t.safetensors", {"t": table})
    assert_array_equal(table.lookup(keys, missing="error"), START)


@pytest.mark.parametrize("glob", ["w", "w*"])
@pytest.mark.parametrize("optimizer", [sw.Adam(0.1), sw.Adagrad(0.1, row_wise=True)])
def test_reshard_cuts_slots_by_their_variables_rule(tmp_path, glob, optimizer):
    saved = sw.Variable(START, optimizer=optimizer)
    saved.apply_gradients(START)
    sw.save(tmp_path / "whole.safetensors", {"w": saved})
    sw.reshard(
        tmp_path / "whole.safetensors", tmp_path / "cut", sw.Rules({"tp": 2}, {glob: "tp,-"})
    )
    second = safetensors.numpy.load_file(tmp_path / "cut/shard-00002-of-00002.safetensors")
    for name, slot in saved.slots().items():
        assert_array_equal(second[f"w.{name}"], slot[3:])
    assert second["w.steps"] == 1


def test_a_cast_to_float64_widens_a_tables_slots(tmp_path):
    saved, wide = train(sw.Table(4, sw.Adam(0.1)), [1]), sw.Table(4, sw.Adam(0.1), dtype="float64")
    sw.save(tmp_path / "narrow.safetensors", {"t": saved})
    sw.reshard(tmp_path / "narrow.safetensors", tmp_path / "wide.safetensors", cast="float64")
    sw.restore(tmp_path / "wide.safetensors", {"t": wide})
    assert_array_equal(wide.slots()["first_moment"], saved.slots()["first_moment"])


def test_a_function_cannot_save_or_restore_what_it_alone_would_see(coordinator, tmp_path):
    table, path = train(coordinator.create_table(4, sw.SGD(1), shards=1), [1]), tmp_path / "saved"
    coordinator.save(path, {"t": table})
    before = contents(train(table, [2]))
    for function, cause in [
        (lambda: (table.remove([1]), sw.save(path, {"t": table})), "cannot be saved by a function"),
        (lambda: sw.restore(path, {"t": table}), "cannot be restored in a function"),
    ]:
        coordinator.schedule(function)
        with pytest.raises(sw.FailedPreconditionError, match=cause):
            coordinator.join()
    assert contents(table) == before
