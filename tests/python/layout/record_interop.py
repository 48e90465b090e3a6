"""Prints tests/cases/interop.jsonl: which elements JAX and PyTorch give each device.

    tools/python --frameworks tests/python/layout/record_interop.py > tests/cases/interop.jsonl

It does not use Shardwise.
"""

import itertools
import json
import math

import numpy as np

GRIDS = [{"x": 4}, {"x": 2, "y": 3}, {"x": 2, "y": 2, "z": 2}]


def numbered(shape):
    return np.arange(math.prod(shape), dtype=np.int32).reshape(shape)


def case(kind, dims, mesh, text, shape, shards):
    return {
        "kind": kind,
        "dims": list(dims.items()),
        "mesh": str(mesh),
        "text": str(text),
        "shape": shape,
        "shards": [{"shape": shard.shape, "elements": shard.ravel().tolist()} for shard in shards],
    }


def jax_specs(names):
    """Yields every way to put mesh dimensions, in order, on two axes."""
    for count in range(len(names) + 1):
        for used in itertools.permutations(names, count):
            for cut in range(count + 1):
                yield used[:cut] or None, used[cut:] or None


def jax_cases():
    import jax

    jax.config.update("jax_num_cpu_devices", 8)
    for dims in GRIDS:
        size = math.prod(dims.values())
        devices = np.array(jax.devices("cpu")[:size]).reshape(tuple(dims.values()))
        mesh = jax.sharding.Mesh(devices, tuple(dims))
        for entries in [(), ("x",), *jax_specs(dims)]:
            spec = jax.sharding.PartitionSpec(*entries)
            array = jax.device_put(numbered((size, size)), jax.sharding.NamedSharding(mesh, spec))
            held = {shard.device: np.asarray(shard.data) for shard in array.addressable_shards}
            yield case("jax", dims, mesh, spec, array.shape, [held[d] for d in devices.flat])


def torch_trials(dims):
    from torch.distributed.tensor import Replicate, Shard
    from torch.distributed.tensor.placement_types import _StridedShard

    for placements in itertools.product([Replicate(), Shard(0), Shard(1)], repeat=len(dims)):
        for shape in [(10, 3), (1, 5)]:
            yield placements, shape
    # Equal segments, and every order of the dimensions on one axis.
    names = list(dims)
    for segments, order in itertools.product([1, 3], itertools.permutations(names)):
        factors = [
            segments * math.prod(dims[d] for d in order[: order.index(name)] if d in names[i:])
            for i, name in enumerate(names)
        ]
        if max(factors) > 1:
            placements = [_StridedShard(0, split_factor=f) if f > 1 else Shard(0) for f in factors]
            yield tuple(placements), (2 * segments * math.prod(dims.values()),)


def torch_cases():
    import torch
    from torch.distributed.tensor import distribute_tensor, init_device_mesh
    from torch.testing._internal.distributed.fake_pg import FakeStore

    for dims in GRIDS:
        size, trials = math.prod(dims.values()), list(torch_trials(dims))
        shards = [[] for _ in trials]
        for rank in range(size):  # Each rank cuts its own shard, so nothing need be sent.
            torch.distributed.init_process_group(
                "fake", rank=rank, world_size=size, store=FakeStore()
            )
            mesh = init_device_mesh("cpu", tuple(dims.values()), mesh_dim_names=tuple(dims))
            for held, (placements, shape) in zip(shards, trials, strict=True):
                whole = torch.from_numpy(numbered(shape))
                tensor = distribute_tensor(whole, mesh, placements, src_data_rank=None)
                held.append(tensor.to_local().numpy())
            text = repr(mesh)
            torch.distributed.destroy_process_group()
        for held, (placements, shape) in zip(shards, trials, strict=True):
            yield case("torch", dims, text, placements, shape, held)


if __name__ == "__main__":
    for number, fields in enumerate(itertools.chain(jax_cases(), torch_cases())):
        print(json.dumps({"id": f"interop-{number:03}", **fields}, separators=(",", ":")))
