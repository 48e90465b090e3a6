"""Each file of each format, cut at every length, gives DATA_LOSS or all that it held."""

import os
import warnings

import numpy as np
import pytest
from checkpoint_helpers import assert_same, noise

import shardwise as sw

ARRAYS = {"a": noise((4, 2)), "b": np.arange(3)}


def resharded(**options):
    def write(path):
        sw.save(path.parent / "whole", ARRAYS)
        sw.reshard(path.parent / "whole", path, **options)

    return write


def with_torch_save(path):
    import torch

    torch.save({name: torch.from_numpy(array) for name, array in ARRAYS.items()}, path)


def with_dcp(path):
    import torch
    import torch.distributed.checkpoint as dcp

    with warnings.catch_warnings(action="ignore"):
        dcp.save({"a": torch.from_numpy(ARRAYS["a"]), "step": 3}, checkpoint_id=path, no_dist=True)


FORMATS = [
    ("a.npy", lambda path: np.save(path, ARRAYS["a"])),
    ("stored.npz", lambda path: np.savez(path, **ARRAYS)),
    ("deflated.npz", lambda path: np.savez_compressed(path, **ARRAYS)),
    ("state.npz", lambda path: sw.save(path, {"in": ARRAYS})),
    ("a.safetensors", lambda path: sw.save(path, ARRAYS)),
    ("indexed", resharded(max_file_size=40)),
    ("sharded", resharded(rules=sw.Rules({"x": 2}, {"a": "x,-"}))),
    pytest.param("a.pt", with_torch_save, marks=pytest.mark.frameworks),
    pytest.param("dcp", with_dcp, marks=pytest.mark.frameworks),
]


def contents(path):
    return sw.load(path), repr(sw.load_state(path))


@pytest.mark.parametrize(("name", "write"), FORMATS)
def test_every_cut_is_noticed(tmp_path, name, write):
    path = tmp_path / name
    write(path)
    arrays, nest = contents(path)
    assert "a" in " ".join(arrays)
    for file in sorted(path.iterdir()) if path.is_dir() else [path]:
        data = file.read_bytes()
        for size in reversed(range(len(data))):
            os.truncate(file, size)
            try:
                found = contents(path)
            except sw.DataLossError as error:
                assert file.name in str(error), size
            else:
                assert_same(found[0], arrays)
                assert found[1] == nest, size
        file.write_bytes(data)
