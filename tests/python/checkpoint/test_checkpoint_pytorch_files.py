"""What torch.save and torch.distributed.checkpoint write, read without PyTorch's help."""

import argparse
import collections
import json
import pickle
import subprocess
import sys
import zipfile

import numpy as np
import pytest
from checkpoint_helpers import CAPPED, run

import shardwise as sw

frameworks = pytest.mark.frameworks


def archive_of(path, pickled):
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("a/data.pkl", pickled)
    return path


def assert_equal(found, expected):
    import torch

    if isinstance(expected, torch.Tensor):
        assert (found.dtype, found.shape) == (expected.dtype, expected.shape)
        assert torch.equal(
            *(t.detach().contiguous().reshape(-1).view(torch.uint8) for t in (found, expected))
        )
    elif isinstance(expected, dict):
        assert isinstance(expected, type(found)) and hasattr(found, "elements") == hasattr(
            expected, "elements"
        )
        assert_equal(list(found.items()), list(expected.items()))
    elif isinstance(expected, list | tuple):
        assert isinstance(expected, type(found))
        for pair in zip(found, expected, strict=True):
            assert_equal(*pair)
    else:
        assert (type(found), found) == (type(expected), expected)


@frameworks
@pytest.mark.parametrize("protocol", [2, 3, 4, 5])
def test_views_dtypes_and_nests_are_read(tmp_path, protocol):
    import torch

    import shardwise.torch

    base = torch.randn(6, 5, 4)
    marked = base[1].clone()
    marked.note = "an attribute"
    views = [
        base,
        base.permute(2, 0, 1),
        base[1::2, 1:, ::3],
        base[2, 3, 1],
        base[:0],
        base[0, 0].expand(3, 4),
        base.unfold(1, 3, 1),
        base[0].diagonal(),
    ]
    dtypes = "bool int8 int16 int32 int64 uint8 uint16 uint32 uint64"
    dtypes += " float16 bfloat16 float64 complex64 float8_e4m3fn float8_e5m2"
    state = {
        "views": views,
        "dtypes": {name: (base[0].abs() * 9).to(getattr(torch, name)).T for name in dtypes.split()},
        "module": collections.OrderedDict(b=torch.nn.Parameter(base[3]), a=marked),
        3: (
            None,
            True,
            0.5,
            -(2**70),
            2**63,
            300,
            -70000,
            "größe",
            b"\xff\0",
            b"",
            {},
            [],
            base.shape,
        ),
        "milestones": collections.Counter([30, 80, 80]),
    }
    torch.save(state, tmp_path / "a.pt", pickle_protocol=protocol)
    assert_equal(shardwise.torch.load_state(tmp_path / "a.pt"), state)
    run(
        "reshard",
        tmp_path / "a.pt",
        tmp_path / "b",
        "--mesh=x=2",
        "--layout=views.1=-,x,-",
        "--layout=views.6=x,-,-,-",
        "--strict",
    )
    assert_equal(shardwise.torch.load_state(tmp_path / "b"), state)
    assert "bit-identical" in run("verify", tmp_path / "a.pt", "--against", tmp_path / "b").stdout
    assert "bfloat16[4,5]" in run("show", tmp_path / "a.pt").stdout


@frameworks
def test_a_large_transposed_view_is_streamed(tmp_path):
    import torch

    weight = torch.randn(1500, 1100).T[3:]
    torch.save({"w": weight}, tmp_path / "a.pth")
    run(
        "reshard", tmp_path / "a.pth", tmp_path / "b", "--mesh=x=4", "--layout=w=-,x", "--memory=1M"
    )
    assert np.array_equal(sw.load(tmp_path / "b")["w"], weight)


@frameworks
@pytest.mark.parametrize("files", [1, 2])
def test_a_folder_of_bins_becomes_one_that_transformers_loads(tmp_path, files):
    import torch
    from tiny_models import make_model
    from transformers import AutoModelForCausalLM

    folder = tmp_path / "model"
    model = make_model("gpt2", folder)
    (folder / "model.safetensors").unlink()
    state = model.state_dict()
    names = (
        ["pytorch_model.bin"]
        if files == 1
        else [f"pytorch_model-0000{i}-of-00002.bin" for i in (1, 2)]
    )
    homes = {tensor: names[i % files] for i, tensor in enumerate(state)}
    for name in names:
        torch.save({key: state[key] for key, home in homes.items() if home == name}, folder / name)
    if files > 1:
        (folder / "pytorch_model.bin.index.json").write_text(json.dumps({"weight_map": homes}))
    run("reshard", folder, tmp_path / "out", "--cast=bfloat16", "--strict")
    assert not list((tmp_path / "out").glob("*.bin*"))
    assert_equal(
        AutoModelForCausalLM.from_pretrained(tmp_path / "out").state_dict(),
        model.bfloat16().state_dict(),
    )


@frameworks
def test_per_rank_files_of_pytorch_merge(tmp_path):
    import torch

    weight = torch.randn(4, 6)
    for rank, part in enumerate(weight.chunk(2, 1)):
        torch.save({"w": part}, tmp_path / f"consolidated.0{rank}.pth")
    assert "--from-mesh" in run("show", tmp_path, status=1).stderr
    with pytest.warns(UserWarning, match="inferred"):
        assert np.array_equal(
            sw.Checkpoint(tmp_path, rules=sw.Rules({"tp": 2}, {"w": "-,tp"}))["w"], weight
        )


@frameworks
def test_other_classes_are_named_or_left_out(tmp_path):
    import torch

    others = {
        "argparse.Namespace": argparse.Namespace(lr=1),
        "_rebuild_sparse_tensor": torch.eye(2).to_sparse(),
        "Linear": torch.nn.Linear(1, 1),
        "conj": torch.ones(1, dtype=torch.complex64).conj(),
        "numpy": np.ones(1),
    }
    for text, other in others.items():
        torch.save({"w": torch.ones(2), "args": [other]}, tmp_path / "a.pt")
        message = run("show", tmp_path / "a.pt", status=1).stderr
        assert text in message and "'args.0'" in message and "--skip-unsupported" in message
        with pytest.warns(UserWarning, match=text):
            state = sw.load_state(tmp_path / "a.pt", skip_unsupported=True)
        assert state["args"] == [None] and state["w"].tolist() == [1, 1]


def test_a_pickle_is_never_run(tmp_path):
    class Maker:
        def __reduce__(self):
            return open, (str(tmp_path / "made"), "w")

    path = archive_of(tmp_path / "a.pt", pickle.dumps({"x": Maker(), "n": 1}))
    with pytest.raises(sw.InvalidArgumentError, match=r"io\.open"):
        sw.load(path)
    run("reshard", path, tmp_path / "out", "--skip-unsupported")
    assert sw.load_state(tmp_path / "out") == {"x": None, "n": 1}
    assert not (tmp_path / "made").exists()


def test_a_pickle_that_unfolds_without_end_is_refused(tmp_path):
    cycle, doubling = [], []
    cycle.append(cycle)
    for _ in range(50):
        doubling = [doubling, doubling]
    for nest in (cycle, doubling):
        path = archive_of(tmp_path / "a.pt", pickle.dumps(nest))
        assert "past the limit" in run("show", path, status=1, limits=CAPPED).stderr


RANK = """
import sys, torch, torch.distributed as dist, torch.distributed.checkpoint as dcp
from torch.distributed.tensor import Replicate, Shard, distribute_tensor, init_device_mesh
rank, folder = int(sys.argv[1]), sys.argv[2]
dist.init_process_group("gloo", init_method=f"file://{folder}/store", rank=rank, world_size=2)
mesh = init_device_mesh("cpu", (2,))
whole = torch.arange(15.0).reshape(5, 3)
places = {"rows": Shard(0), "columns": Shard(1), "copies": Replicate()}
model = {name: distribute_tensor(whole, mesh, [place]) for name, place in places.items()}
model["short"] = distribute_tensor(whole[:1].bfloat16(), mesh, [Shard(0)])
dcp.save({"model": model, "step": 7, "betas": (0.9, 0.99)}, checkpoint_id=f"{folder}/dcp")
import shardwise
try:
    shardwise.save(f"{folder}/{rank}", model)
except shardwise.InvalidArgumentError as error:
    assert "torch.distributed.checkpoint" in str(error), error
else:
    raise AssertionError("one rank's part was saved as the whole")
"""


@frameworks
def test_a_distributed_checkpoint_of_two_ranks_is_read(tmp_path, monkeypatch):
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
    ranks = [
        subprocess.Popen([sys.executable, "-c", RANK, str(rank), tmp_path]) for rank in range(2)
    ]
    try:
        assert [rank.wait(120) for rank in ranks] == [0, 0]
    finally:
        for rank in ranks:
            rank.kill()
    run(
        "reshard",
        tmp_path / "dcp",
        tmp_path / "out",
        "--mesh=x=3",
        "--layout=model.rows=-,x",
        "--strict",
    )
    run("verify", tmp_path / "dcp", "--against", tmp_path / "out")
    whole = np.arange(15.0).reshape(5, 3).tolist()
    assert {name: array.tolist() for name, array in sw.load(tmp_path / "out").items()} == {
        **{f"model.{name}": whole for name in ("rows", "columns", "copies")},
        "model.short": whole[:1],
        "step": 7,
        "betas.0": 0.9,
        "betas.1": 0.99,
    }
    (tmp_path / "dcp/__1_0.distcp").unlink()
    assert "__1_0.distcp" in run("verify", tmp_path / "dcp", status=1).stderr
