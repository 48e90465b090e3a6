"""Arrays to and from the real JAX and PyTorch, each in processes of its own."""

import itertools
import os
import subprocess
import sys

import numpy as np
import pytest
from dtensor_support import assert_same, random_bits

import shardwise as sw

pytestmark = pytest.mark.frameworks


def test_jax():
    environment = {**os.environ, "JAX_NUM_CPU_DEVICES": "8", "JAX_PLATFORMS": "cpu"}
    subprocess.run([sys.executable, __file__], env=environment, check=True, timeout=280)


def test_torch_on_four_ranks(tmp_path):
    from tools.benchmarks.tpu import jobs

    jobs.run_on_gloo(4, [sys.executable, __file__, (tmp_path / "store").as_uri()])


def test_a_tensorflow_tensor_keeps_its_dtype():
    import tensorflow as tf

    layout = sw.Layout([None, "x"], sw.Mesh({"x": 2}))
    for dtype in ("int8", "int64", "bfloat16"):
        tensor = tf.cast([[1, 2], [3, 4]], dtype)
        assert_same(sw.to_numpy(sw.pack_numpy(tensor, layout)), tensor.numpy())


def check_jax():
    import jax
    from jax.sharding import Mesh, NamedSharding
    from jax.sharding import PartitionSpec as P

    rng = np.random.default_rng(0)
    mesh = Mesh(np.array(jax.devices())[rng.permutation(8)].reshape(2, 4), ("x", "y"))
    specs = [P(), P("x"), P("y", "x"), P(None, ("y", "x")), P(("x", "y"), None)]
    for spec, dtype in itertools.product(specs, ["bfloat16", "float8_e4m3fn", "int32", "bool"]):
        array = random_bits(rng, (8, 16), dtype)
        theirs = jax.device_put(array, NamedSharding(mesh, spec))
        ours = sw.from_jax(theirs)
        assert_same(ours.components(), sw.unpack(array, ours.layout))
        assert not ours.component(0).flags.writeable
        back = sw.pack_numpy(array, ours.layout).to_jax()
        assert back.sharding.is_equivalent_to(theirs.sharding, 2)
        assert_same(np.asarray(back), array)
        for shard in back.addressable_shards:
            assert_same(np.asarray(shard.data), array[shard.index])

    array = np.arange(16, dtype=np.float32).reshape(4, 4)
    theirs = jax.device_put(array, NamedSharding(mesh, P("x", "y")))
    first = next(s.data for s in theirs.addressable_shards if s.device == mesh.devices.flat[0])
    assert sw.from_jax(theirs).component(0).ctypes.data == first.unsafe_buffer_pointer()
    assert_same(
        sw.to_numpy(sw.pack_numpy(theirs, sw.Layout(["x", None], sw.Mesh({"x": 4})))), array
    )

    single = sw.from_jax(jax.device_put(array, jax.devices()[3]))
    assert single.to_jax().devices() == {jax.devices()[3]}
    assert_same(np.asarray(single.to_jax()), array)

    grid = sw.Mesh({"x": 2, "y": 4})
    ours = sw.pack_numpy(array, sw.Layout(["x", "y"], grid))
    snapshot = ours.to_jax(mesh)
    ours.component(0)[...] = -1
    assert snapshot.sharding.mesh == mesh
    assert_same(np.asarray(snapshot + 0), array)

    terms = sw.pack(
        [array * n for n in range(8)], sw.Layout([None, None], grid, partial=["x", "y"])
    )
    unreduced = terms.to_jax()
    total = jax.sharding.reshard(unreduced, NamedSharding(unreduced.sharding.mesh, P()))
    assert_same(np.asarray(total), array * 28)
    assert_same(sw.from_jax(unreduced).components(), terms.components())

    with pytest.raises(sw.FailedPreconditionError, match="jax_enable_x64"):
        sw.pack_numpy(np.arange(4), sw.Layout(["x"], grid)).to_jax()
    with pytest.raises(sw.InvalidArgumentError, match="JAX"):
        sw.pack_numpy(array[0, :3], sw.Layout(["x"], grid, split="ceil")).to_jax()
    with pytest.raises(sw.InvalidArgumentError, match="jax.Array"):
        sw.from_jax(array)


def check_torch(store):
    import torch
    import torch.distributed as dist
    from torch.distributed.tensor import DeviceMesh, DTensor, Partial, Replicate, Shard
    from torch.distributed.tensor import distribute_tensor as distribute

    rank = int(os.environ["RANK"])
    dist.init_process_group("gloo", init_method=store, rank=rank, world_size=4)
    group = sw.Group.from_torch()
    mesh = DeviceMesh("cpu", [[0, 1], [2, 3]], mesh_dim_names=("dp", "tp"))
    options = [Shard(0), Shard(1), Replicate()]
    for placements, dtype in itertools.product(
        itertools.product(options, repeat=2), ("bfloat16", "int64")
    ):
        whole = torch.arange(30).reshape(10, 3).to(getattr(torch, dtype))
        array = np.arange(30).reshape(10, 3).astype(dtype)
        theirs = distribute(whole, mesh, placements)
        ours = sw.from_torch(theirs)
        assert_same(ours.components(), [sw.unpack(array, ours.layout)[rank]])
        if theirs.to_local().numel():
            assert ours.component(0).ctypes.data == theirs.to_local().data_ptr()
        assert_same(sw.to_numpy(sw.from_torch(theirs, group)), array)
        # Every rank packs all four shards here, and hands over its own.
        local = sw.pack_numpy(array, ours.layout.with_mesh(sw.Mesh({"dp": 2, "tp": 2})))
        for back in (ours.to_torch(mesh), local.to_torch(mesh)):
            assert back.placements == placements
            assert torch.equal(back.to_local(), theirs.to_local())
            assert torch.equal(back.full_tensor(), whole)

    term = torch.full((4, 2), rank + 1.0, requires_grad=True)
    partial = sw.from_torch(DTensor.from_local(term, mesh, [Partial(), Partial()]), group)
    rows = sw.relayout(partial, sw.Layout(["tp", None], partial.layout.mesh)).to_torch()
    assert rows.placements == (Replicate(), Shard(0))
    assert (rows.full_tensor() == 10).all() and (partial.to_torch(mesh).full_tensor() == 10).all()

    pair = DeviceMesh("cpu", [1, 3], mesh_dim_names=("x",))
    some = sw.from_torch(distribute(torch.arange(4), pair, [Shard(0)]), group)
    assert sw.to_numpy(some).tolist() == [0, 1, 2, 3]
    assert some.to_torch(pair).to_local().tolist() == [[], [0, 1], [], [2, 3]][rank]

    plain = torch.arange(6).reshape(2, 3).T
    assert torch.equal(sw.from_torch(plain).to_torch(), plain)
    with pytest.raises(sw.InvalidArgumentError, match="on meta"):
        sw.from_torch(torch.empty(2, device="meta"))
    with pytest.raises(sw.InvalidArgumentError, match="DeviceMesh is x=2"):
        partial.to_torch(pair)
    with pytest.raises(sw.FailedPreconditionError, match="group"):
        sw.to_numpy(sw.from_torch(distribute(torch.arange(4), mesh, [Shard(0), Shard(0)])))
    dist.destroy_process_group()


if __name__ == "__main__":
    check_torch(*sys.argv[1:]) if sys.argv[1:] else check_jax()
