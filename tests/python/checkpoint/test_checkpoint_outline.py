"""A state comes back as it was given, with no template."""

import collections
import random
import subprocess
import sys

import numpy as np
import pytest
from checkpoint_helpers import run

import shardwise as sw

STATE = {
    "z": {7: (np.arange(3), None), -1: [], "7x": {}, "a.b": ()},
    "numbers": [
        True,
        -(2**63),
        2**63,
        -(2**200) + 1,
        0.1,
        float("inf"),
        np.float16(3),
        np.array(2.0),
    ],
    "text": ("", "größe", b"\xff\0", "0x1f"),
    "": None,
    "milestones": collections.Counter([30, 80, 80]),
}


def assert_identical(found, expected):
    assert type(found) is type(expected)
    if isinstance(expected, dict):
        assert_identical(list(found.items()), list(expected.items()))
    elif isinstance(expected, list | tuple):
        for pair in zip(found, expected, strict=True):
            assert_identical(*pair)
    else:
        assert repr(found) == repr(expected)


@pytest.mark.parametrize("name", ["folder", "a.safetensors", "a.npz"])
@pytest.mark.parametrize(
    "state", [STATE, None, {}, [], 5, "text", np.arange(2), {"a": None}, [[[]]], {0: np.arange(2)}]
)
def test_a_state_comes_back_as_it_was(tmp_path, name, state):
    sw.save(tmp_path / name, state)
    assert_identical(sw.load_state(tmp_path / name), state)


def random_nest(rng, depth):
    if depth == 0 or rng.random() < 0.3:
        return rng.choice(
            [
                None,
                True,
                rng.getrandbits(rng.randrange(1, 130)) - 2**60,
                rng.random(),
                "s",
                b"b",
                np.arange(rng.randrange(3)),
            ]
        )
    items = [random_nest(rng, depth - 1) for _ in range(rng.randrange(4))]
    keys = rng.sample([0, 1, -5, 2**40, "a", "dict", "array", "é"], len(items))
    return rng.choice([items, tuple(items), dict(zip(keys, items, strict=True))])


def test_random_nests_come_back(tmp_path):
    for seed in range(150):
        state = random_nest(random.Random(seed), 4)
        sw.save(tmp_path / "a", state, sync=False)
        assert_identical(sw.load_state(tmp_path / "a"), state)
        assert_identical(sw.restore(tmp_path / "a", state, strict=True), state)


def test_the_outline_outlives_resharding_and_casts(tmp_path):
    sw.save(tmp_path / "a", STATE)
    run("reshard", tmp_path / "a", tmp_path / "b", "--mesh=x=3", "--layout=z.7.0=x")
    run("reshard", tmp_path / "b", tmp_path / "c", "--max-file-size=40")
    run("reshard", tmp_path / "c", tmp_path / "d.npz")
    assert_identical(sw.load_state(tmp_path / "d.npz"), STATE)
    sw.save(tmp_path / "a", {"lr": 0.1, "w": np.ones(2)})
    sw.reshard(tmp_path / "a", tmp_path / "e", cast="float16")
    assert_identical(sw.load_state(tmp_path / "e"), {"lr": 0.1, "w": np.ones(2, np.float16)})
    with sw.Checkpoint(tmp_path / "e") as checkpoint:
        assert "shardwise_outline" not in checkpoint.metadata


def test_version_1_of_the_outline_still_opens(checkout):
    assert_identical(sw.load_state(checkout / "tests/fixtures/outline-v1.safetensors"), STATE)


def test_live_objects_come_back_as_their_values(tmp_path):
    iterator = iter(sw.Dataset.range(5))
    next(iterator)
    sharded = sw.pack_numpy(np.arange(4), sw.Layout(["x"], sw.Mesh({"x": 2})))
    point = collections.namedtuple("point", "x y")
    state = collections.OrderedDict(v=sw.Variable(np.ones(2)), t=point(sharded, 1), at=iterator)
    sw.save(tmp_path / "a", state)
    loaded = sw.load_state(tmp_path / "a")
    assert isinstance(loaded.pop("at"), bytes)
    assert_identical(loaded, {"v": np.ones(2), "t": (np.arange(4), 1)})


def test_numpys_generator_resumes(tmp_path):
    generator, other = np.random.default_rng(1), np.random.default_rng(2)
    sw.save(tmp_path / "a", generator.bit_generator.state)
    other.bit_generator.state = sw.restore(tmp_path / "a", other.bit_generator.state)
    assert other.random() == generator.random()


def test_an_int_takes_a_saved_int_of_any_size_but_no_text(tmp_path):
    sw.save(tmp_path / "a", [2**100, 1, "0x1f"])
    assert sw.restore(tmp_path / "a", [0, 2**100]) == [2**100, 1]
    with pytest.raises(sw.InvalidArgumentError, match="restoring '2'"):
        sw.restore(tmp_path / "a", [0, 0, 0])


@pytest.mark.parametrize(
    ("keys", "text"),
    [
        ({(1, 2): 0}, r"the key \(1, 2\)"),
        ({True: 0}, "the key True"),
        ({2**64: 0}, "64-bit"),
        ({1: 0, "1": 0}, "saved as one"),
    ],
)
def test_a_bad_key_is_named_with_its_place(tmp_path, keys, text):
    with pytest.raises(sw.InvalidArgumentError, match=rf"state\['opt'\]\[0\] has .*{text}"):
        sw.save(tmp_path / "a", {"opt": [keys]})


@pytest.mark.parametrize("hollow", [{}, None, []])
def test_state_left_under_an_empty_place_is_named(tmp_path, hollow):
    sw.save(tmp_path / "a", {"opt": {"m": np.ones(2)}, "other": 1, "optimal": 2})
    with pytest.warns(UserWarning, match=r"there: 'opt\.m'; load_state"):
        assert sw.restore(tmp_path / "a", {"opt": hollow, "other": 0}) == {
            "opt": hollow,
            "other": 1,
        }


def test_a_strict_restore_changes_nothing_if_it_would_leave_something(tmp_path):
    variable = sw.Variable(np.zeros(2))
    sw.save(tmp_path / "a", {"v": np.ones(2), "step": 1})
    with pytest.raises(sw.InvalidArgumentError, match="no place for 'step'"):
        sw.restore(tmp_path / "a", {"v": variable}, strict=True)
    assert not np.asarray(variable).any()
    assert sw.restore(tmp_path / "a", {"v": variable, "step": 0}, strict=True)["step"] == 1


def test_a_coordinator_saves_and_restores_the_same_way(tmp_path):
    with sw.LocalCluster(workers=0, ps=1) as cluster, sw.ClusterCoordinator(cluster) as coordinator:
        variable = coordinator.create_variable(np.ones(2))
        coordinator.save(tmp_path / "a", {0: variable, "opt": {"seed": 2**70}})
        assert_identical(sw.load_state(tmp_path / "a"), {0: np.ones(2), "opt": {"seed": 2**70}})
        with pytest.warns(UserWarning, match="opt.seed"):
            assert coordinator.restore(tmp_path / "a", {0: variable, "opt": None})[0] is variable
        with pytest.raises(sw.InvalidArgumentError, match="opt.seed"):
            coordinator.restore(tmp_path / "a", {0: variable}, strict=True)
        variable.assign_add(np.ones(2))
        assert np.asarray(variable).tolist() == [2, 2]


def make_trainer(seed):
    import torch

    random.seed(seed)
    np.random.seed(seed)
    torch.manual_seed(seed)
    generator = np.random.default_rng(seed)
    layers = [
        torch.nn.Linear(4, 8),
        torch.nn.BatchNorm1d(8),
        torch.nn.Dropout(0.3),
        torch.nn.Linear(8, 1),
    ]
    model = torch.nn.Sequential(*layers)
    optimizer = torch.optim.AdamW(model.parameters(), 0.01)
    schedulers = torch.optim.lr_scheduler
    stages = [
        schedulers.LinearLR(optimizer, total_iters=4),
        schedulers.MultiStepLR(optimizer, [1, 2]),
    ]
    parts = {
        "model": model,
        "optimizer": optimizer,
        "scheduler": schedulers.SequentialLR(optimizer, stages, [4]),
    }

    def step():
        noise = random.gauss(0, 1) + np.random.normal() + generator.normal()
        loss = (model(torch.randn(6, 4)) - noise).square().mean()
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        parts["scheduler"].step()
        return loss.item()

    return parts, generator, step


@pytest.mark.frameworks
@pytest.mark.parametrize("name", ["folder", "a.safetensors"])
def test_pytorch_training_resumes_to_an_identical_loss(tmp_path, name):
    import torch

    import shardwise.torch

    parts, generator, step = make_trainer(0)
    for _ in range(3):
        step()
    seeds = (
        random.getstate(),
        np.random.get_state(),
        torch.get_rng_state(),
        generator.bit_generator.state,
    )
    sw.save(
        tmp_path / name, {key: part.state_dict() for key, part in parts.items()} | {"seeds": seeds}
    )
    expected = [step() for _ in range(6)]

    parts, generator, step = make_trainer(1)
    state = shardwise.torch.load_state(tmp_path / name)
    for key, part in parts.items():
        part.load_state_dict(state[key])
    random.setstate(state["seeds"][0])
    np.random.set_state(state["seeds"][1])
    torch.set_rng_state(state["seeds"][2])
    generator.bit_generator.state = state["seeds"][3]
    assert [step() for _ in range(6)] == expected


@pytest.mark.frameworks
def test_restore_gives_a_tensor_for_a_tensor(tmp_path):
    import torch

    import shardwise.torch

    weight = torch.arange(6, dtype=torch.bfloat16).reshape(2, 3).T
    sw.save(
        tmp_path / "a",
        {0: torch.nn.Parameter(weight), 1: weight, 2: weight, "n": np.ones(2), "step": 3},
    )
    models = {
        0: torch.zeros_like(weight),
        1: weight.to("meta"),
        2: sw.TensorSpec((None, 2), weight.dtype),
    }
    restored = shardwise.torch.restore(
        tmp_path / "a", models | {"n": np.zeros(2), "step": 0}, strict=True
    )
    assert all(torch.equal(restored.pop(key), weight) for key in models)
    assert_identical(restored, {"n": np.ones(2), "step": 3})


@pytest.mark.frameworks
def test_shardwise_alone_does_not_import_pytorch():
    subprocess.run(
        [sys.executable, "-c", "import sys, shardwise; assert 'torch' not in sys.modules"],
        check=True,
    )
