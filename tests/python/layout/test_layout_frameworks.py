"""Layouts against the real JAX, PyTorch and TensorFlow, each in a process of its own."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from layout_model import shards_by_boxes

import shardwise as sw

pytestmark = pytest.mark.frameworks


def run(*arguments):
    environment = {**os.environ, "JAX_NUM_CPU_DEVICES": "8", "JAX_PLATFORMS": "cpu"}
    command = [sys.executable, *map(str, arguments)]
    return subprocess.check_output(command, env=environment, text=True, timeout=280)


def test_the_recorded_cases_are_what_the_libraries_do(checkout):
    recorded = (checkout / "tests/cases/interop.jsonl").read_text()
    assert run(Path(__file__).with_name("record_interop.py")).splitlines() == recorded.splitlines()


@pytest.mark.parametrize("check", ["check_jax", "check_torch", "check_tensorflow"])
def test_objects(check):
    assert run(__file__, check) == "checked\n"


def check_jax():
    import jax
    from jax.sharding import AxisType, Mesh, NamedSharding, PartitionSpec

    array = np.arange(64, dtype=np.int32).reshape(8, 8)
    shuffled = Mesh(np.array(jax.devices())[[3, 1, 7, 0, 2, 6, 5, 4]].reshape(2, 4), ("x", "it's"))
    for spec in [(), ("x",), (None, ("it's", "x")), ("it's", "x")]:
        sharding = NamedSharding(shuffled, PartitionSpec(*spec))
        layout = sw.Layout.from_jax(sharding, array.shape)
        assert layout.to_jax().is_equivalent_to(sharding, 2)
        ours = dict(zip(layout.mesh.devices, shards_by_boxes(array, layout), strict=True))
        for shard in jax.device_put(array, sharding).addressable_shards:
            name = sw.canonical_device_name(f"CPU:{shard.device.id}")
            np.testing.assert_array_equal(ours[name], shard.data)

    mesh = sw.Mesh({"x": 2, "y": 4})
    assert sw.Mesh.from_jax(mesh.to_jax()) == sw.Mesh.from_jax(mesh.to_jax().abstract_mesh) == mesh
    partial = sw.Layout(["x"], mesh, partial="y")
    assert partial.to_jax().mesh.axis_types == (AxisType.Explicit,) * 2
    assert sw.Layout.from_jax(partial.to_jax(), [8]) == partial
    single = jax.device_put(array, jax.devices()[2]).sharding
    assert sw.Layout.from_jax(single, array.shape).to_jax() == single
    with pytest.raises(sw.FailedPreconditionError, match="JAX_NUM_CPU_DEVICES"):
        sw.Mesh({"x": 9}).to_jax()
    with pytest.raises(sw.InvalidArgumentError, match="different device"):
        sw.Mesh({"x": 2}, devices=["CPU:0"] * 2).to_jax()
    with pytest.raises(sw.InvalidArgumentError, match="the JAX mesh is"):
        sw.Layout(["x"], mesh).to_jax(mesh=shuffled)


def check_torch():
    import torch
    from torch.distributed import DeviceMesh
    from torch.distributed.tensor import Partial, Replicate, Shard, distribute_tensor
    from torch.testing._internal.distributed.fake_pg import FakeStore

    with pytest.raises(sw.FailedPreconditionError, match="init_process_group"):
        sw.Mesh({"x": 2}).to_torch()
    torch.distributed.init_process_group("fake", rank=1, world_size=4, store=FakeStore())
    theirs = DeviceMesh("cpu", [[0, 2], [1, 3]], mesh_dim_names=("x", "y"))
    mesh = sw.Mesh.from_torch(theirs)
    assert mesh.local_positions == (2,)
    assert mesh.to_torch().mesh.tolist() == [[0, 2], [1, 3]]
    assert sw.Mesh({"x": 2, "y": 2}).to_torch().mesh.tolist() == [[0, 1], [2, 3]]
    assert sw.Mesh.from_torch(theirs["x"]).size == 2
    assert sw.Mesh.from_torch(DeviceMesh("cpu", [0, 1, 2, 3])).dims == {"dim0": 4}

    array = np.arange(120).reshape(24, 5)
    for spec in ["x,y~ceil", "-,x+y~ceil", "y+x,-", "x@1:1:1,-", "y+x@1:1,-"]:
        layout = sw.Layout.parse(spec, mesh)
        tensor = distribute_tensor(
            torch.tensor(array), theirs, layout.to_torch(), src_data_rank=None
        )
        np.testing.assert_array_equal(tensor.to_local(), shards_by_boxes(array, layout)[2])
        assert sw.Layout.from_torch(theirs, tensor.placements, tensor.shape) == layout
    assert sw.Layout([None], mesh, partial={"y": "max"}).to_torch() == (Replicate(), Partial("max"))
    assert sw.Layout.from_torch(theirs, [Shard(0), Partial()], [4]).format() == "x;sum:y"


def check_tensorflow():
    from tensorflow.dtensor.proto import layout_pb2
    from tensorflow.experimental import dtensor

    plain = sw.Layout(["y", None], sw.Mesh({"x": 2, "y": 3}, name="m"))
    for layout in (plain, plain.to_parted(), sw.Layout(["match"], plain.mesh)):
        theirs = dtensor.Layout.from_string(layout.to_string())
        assert theirs.to_string() == layout.to_string()
        assert theirs.as_proto().SerializeToString() == layout.to_proto()

    extended = sw.Layout(["y", None], plain.mesh, split="ceil")
    with pytest.raises(ValueError, match=r"."):
        dtensor.Layout.from_string(extended.to_string())
    with pytest.raises(ValueError, match=r"."):
        dtensor.Layout.from_proto(layout_pb2.LayoutProto.FromString(extended.to_proto()))


if __name__ == "__main__":
    globals()[sys.argv[1]]()
    print("checked")
