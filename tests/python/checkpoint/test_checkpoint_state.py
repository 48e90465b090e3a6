"""Saving and restoring live objects."""

import collections
import threading

import ml_dtypes
import numpy as np
import pytest
from checkpoint_helpers import assert_same, flip, noise, shards_of, snapshot

import shardwise as sw

GRID = sw.Layout(["x", "y"], sw.Mesh({"x": 2, "y": 2}))
FUSED = sw.Layout([None, "z"], sw.Mesh({"z": 3}), segments={1: [1, 1]}, split="ceil")
ARRAY = np.arange(48, dtype="float32").reshape(6, 8)


@pytest.mark.parametrize("name", ["folder", "one.safetensors", "one.npz"])
def test_a_nest_comes_back_on_another_layout(tmp_path, name):
    half = noise((2, 3), ml_dtypes.bfloat16)
    batches = iter(sw.Dataset.range(0, 10, 1))
    next(batches)
    sw.save(
        tmp_path / name,
        {
            "model": collections.OrderedDict(t=sw.pack_numpy(ARRAY, GRID), v=sw.Variable(ARRAY)),
            "table": sw.ShardedVariable(ARRAY, FUSED),
            "plain": [half, ARRAY.T[::-1], None],
            "run": (3, 0.5, True, "naïve", b"\0"),
            "at": batches,
        },
    )
    zeros = np.zeros_like(ARRAY)
    state = {
        "model": {"t": sw.pack_numpy(zeros, FUSED), "v": sw.ShardedVariable(zeros, GRID)},
        "table": sw.Variable(zeros),
        "plain": [np.zeros_like(half), sw.TensorSpec((None, 6), "float32"), None],
        "run": (0, 0.0, False, "", b""),
        "at": iter(sw.Dataset.range(0, 10, 1)),
    }
    restored = sw.restore(tmp_path / name, state)
    assert restored["model"]["t"].layout == FUSED
    assert_same(sw.to_numpy(restored["model"]["t"]), ARRAY)
    assert_same(state["model"]["v"].read_value(), ARRAY)
    assert_same(state["table"].read_value(), ARRAY)
    assert restored["table"] is state["table"] and restored["at"] is state["at"]
    assert_same(restored["plain"][0], half)
    assert_same(restored["plain"][1], ARRAY.T[::-1])
    assert restored["run"] == (3, 0.5, True, "naïve", b"\0")
    assert next(state["at"]) == 1


def test_files_hold_the_components(tmp_path):
    tensor = sw.pack_numpy(ARRAY, GRID)
    sw.save(tmp_path / "a", {"w": tensor}, metadata={"step": "7"})
    for shard, component in zip(shards_of(tmp_path / "a"), tensor.components(), strict=True):
        assert_same(shard["w"], component)
    with sw.Checkpoint(tmp_path / "a") as checkpoint:
        assert checkpoint.metadata == {"step": "7"}
        assert_same(sw.to_numpy(checkpoint.read_sharded("w", FUSED)), ARRAY)


def test_variables_larger_than_a_chunk_are_restored(tmp_path):
    array = noise((1500, 1024))
    sw.save(tmp_path / "a", [sw.ShardedVariable(array, GRID), sw.Variable(array)], sync=False)
    state = [sw.Variable(np.zeros_like(array)), sw.ShardedVariable(np.zeros_like(array), FUSED)]
    for variable in sw.restore(tmp_path / "a", state):
        assert_same(variable.read_value(), array)


def test_differing_components_are_kept(tmp_path):
    def distributed(*values):
        variables = [sw.Variable(np.float32(v), device=f"CPU:{i}") for i, v in enumerate(values)]
        return sw.DistributedVariable(variables)

    sw.save(tmp_path / "a", {"same": distributed(1, 1), "apart": distributed(2, 3)})
    assert list(sw.Checkpoint(tmp_path / "a")) == ["apart", "apart@0", "apart@1", "same"]
    state = {"same": distributed(0, 0, 0), "apart": distributed(0, 0)}
    sw.restore(tmp_path / "a", state)
    found = {name: [v.read_value() for v in each.variables] for name, each in state.items()}
    assert found == {"same": [1, 1, 1], "apart": [2, 3]}


@pytest.mark.parametrize(
    ("last", "code"),
    [
        ({"z": np.zeros(3)}, "DATA_LOSS"),
        ({"z": np.zeros(4)}, "INVALID_ARGUMENT"),
        ({"z": np.zeros(3, "float32")}, "INVALID_ARGUMENT"),
        ({"y": np.zeros(3)}, "NOT_FOUND"),
    ],
)
def test_a_restore_that_fails_changes_nothing(tmp_path, last, code):
    sw.save(tmp_path / "a", {"a": np.ones(3), "z": np.ones(3)})
    flip(tmp_path / "a/shard-00001-of-00001.safetensors")
    first = sw.Variable(np.zeros(3))
    with pytest.raises(sw.Error) as caught:
        sw.restore(tmp_path / "a", {"a": first} | {n: sw.Variable(v) for n, v in last.items()})
    assert caught.value.code == code
    assert first.read_value().tolist() == [0, 0, 0]


def test_a_save_replaces_only_an_earlier_save(tmp_path):
    sw.save(tmp_path / "a", sw.pack_numpy(ARRAY, GRID))
    (tmp_path / "a/logs").mkdir()
    (tmp_path / "a/logs/loss.txt").write_text("0.5")
    sw.save(tmp_path / "a", 2)
    assert sw.restore(tmp_path / "a", 0) == 2 and len(shards_of(tmp_path / "a")) == 1
    assert (tmp_path / "a/logs/loss.txt").read_text() == "0.5"
    before = snapshot(tmp_path)
    with pytest.raises(sw.Error, match="not an earlier save"):
        sw.save(tmp_path / "a/logs", 1)
    assert snapshot(tmp_path) == before


@pytest.mark.parametrize(
    ("state", "reason"),
    [
        ({"a.b": 1, "a": {"b": 2}}, "two leaves"),
        ({"f": object()}, "'f': a checkpoint holds"),
        ({"__metadata__": 1}, "cannot hold"),
        ({"c": np.zeros(1, "complex128")}, "complex128"),
    ],
)
def test_what_cannot_be_saved_is_refused(tmp_path, state, reason):
    with pytest.raises(sw.Error, match=reason):
        sw.save(tmp_path / "a", state)
    assert not list(tmp_path.iterdir())


def test_a_variable_is_saved_as_it_was_at_one_moment(tmp_path):
    ones = np.ones((1024, 512), "int32")
    state = [sw.Variable(ones), sw.ShardedVariable(ones, GRID)]
    stop = threading.Event()

    def train():
        while not stop.is_set():
            for variable in state:
                variable.assign_add(ones)

    thread = threading.Thread(target=train)
    thread.start()
    try:
        for _ in range(5):
            sw.save(tmp_path / "a", state, sync=False)
            assert [np.ptp(array) for array in sw.load(tmp_path / "a").values()] == [0, 0]
    finally:
        stop.set()
        thread.join()
