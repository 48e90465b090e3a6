"""Distributed tensors from the sharded host arrays of JAX and PyTorch."""

from __future__ import annotations

from typing import Any

import numpy as np

from shardwise._core.arrays import as_array
from shardwise._core.errors import ArgumentTypeError
from shardwise._dtensor.shards import local_devices, require_host
from shardwise._dtensor.tensor import DTensor, pack
from shardwise._layout.frameworks import import_framework
from shardwise._layout.layout import Layout
from shardwise._layout.mesh import Mesh


def from_jax(array: Any) -> DTensor:
    """Returns a JAX array on CPU devices as a DTensor that shares its shards, read-only."""
    jax = import_framework("jax")
    if not isinstance(array, jax.Array) or isinstance(array, jax.core.Tracer):
        raise ArgumentTypeError(f"expected a concrete jax.Array, not {type(array).__name__}")
    for device in array.sharding.device_set:
        require_host(device.platform, "move it with jax.device_put")
    layout = Layout.from_jax(array.sharding, array.shape)
    shards = {shard.device: shard.data for shard in array.addressable_shards}
    parts = [np.asarray(shards[device]) for device in local_devices(array.sharding).values()]
    return pack(parts, layout, shape=array.shape)


def from_torch(tensor: Any, group: Any = None) -> DTensor:
    """Returns a PyTorch DTensor on the CPU as a DTensor that shares this rank's shard.

    Without `group` nothing is communicated, and only that shard can be used. With one, such as
    `Group.from_torch()`, the call is collective, and the result can be gathered or moved. A plain
    tensor gets a single-device layout.
    """
    if not isinstance(tensor, import_framework("torch").Tensor):
        raise ArgumentTypeError(f"expected a PyTorch tensor, not {type(tensor).__name__}")
    require_host(tensor.device.type, "move it to the CPU")
    if not isinstance(tensor, import_framework("torch.distributed.tensor").DTensor):
        return pack([tensor], Layout.from_device("CPU:0"))
    mesh = Mesh.from_torch(tensor.device_mesh, group)
    layout = Layout.from_torch(mesh, tensor.placements, tensor.shape)
    local = tensor.detach().to_local()
    if hasattr(local, "wait"):  # The result of a collective that is still running.
        local = local.wait()
    return pack([as_array(local) for _ in mesh.local_positions], layout, shape=tensor.shape)
