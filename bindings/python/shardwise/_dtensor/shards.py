"""Host shards, and the sharded arrays of JAX and PyTorch that are made of them."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from shardwise._core.arrays import Array, DLPackArray
from shardwise._core.errors import FailedPreconditionError, InvalidArgumentError
from shardwise._layout.frameworks import import_framework
from shardwise._layout.layout import Layout
from shardwise._layout.mesh import Mesh


def require_host(device_type: str, advice: str) -> None:
    if device_type.lower() != "cpu":
        raise InvalidArgumentError(
            f"only host memory can be exchanged, and this array is on {device_type}; {advice}, or "
            "keep the buffers there and use only its Layout and a ReshardPlan"
        )


class Shards(NamedTuple):
    """A distributed tensor on host devices, as far as this process holds it."""

    layout: Layout
    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    parts: dict[int, Array]  # The dense components, by position.


def _part_at(parts: dict[int, Array], position: int, device: object) -> Array:
    if position not in parts:
        raise FailedPreconditionError(
            f"{device} needs the shard at position {position}, which is in another process"
        )
    return parts[position]


def local_devices(sharding: Any) -> dict[int, Any]:
    """Returns this process's JAX devices by position."""
    devices = sharding.mesh.devices.flat if hasattr(sharding, "mesh") else sharding.device_set
    return {p: device for p, device in enumerate(devices) if device in sharding.addressable_devices}


def to_jax(tensor: Shards, mesh: Any) -> Any:
    jax = import_framework("jax")
    if (narrower := jax.dtypes.canonicalize_dtype(tensor.dtype)) != tensor.dtype:
        raise FailedPreconditionError(
            f"JAX would turn {tensor.dtype} into {narrower}; set jax_enable_x64 first"
        )
    sharding = tensor.layout.to_jax(tensor.shape, mesh)
    # JAX assumes that its arrays never change, and may keep the memory that it is given.
    shards = [
        jax.device_put(_part_at(tensor.parts, position, device).copy(), device)
        for position, device in local_devices(sharding).items()
    ]
    return jax.make_array_from_single_device_arrays(
        tensor.shape, sharding, shards, dtype=tensor.dtype
    )


def _torch_tensor(part: Array) -> Any:
    # PyTorch has neither read-only tensors nor negative strides.
    usable = np.require(part, requirements=["C_CONTIGUOUS", "ALIGNED", "WRITEABLE"])
    return import_framework("torch").from_dlpack(DLPackArray(usable))


def to_torch(tensor: Shards, device_mesh: Any) -> Any:
    torch = import_framework("torch")
    layout, parts = tensor.layout, tensor.parts
    if layout.is_single_device():
        return _torch_tensor(parts[0])
    placements = layout.to_torch(tensor.shape)
    if device_mesh is None:
        device_mesh = layout.mesh.to_torch()
    elif (theirs := Mesh.from_torch(device_mesh)).shape != layout.mesh.shape:
        raise InvalidArgumentError(
            f"the DeviceMesh is {theirs.format()}, but the layout's is {layout.mesh.format()}"
        )
    ranks, rank = device_mesh.mesh.flatten().tolist(), device_mesh.get_rank()
    absent = np.empty(0, tensor.dtype)  # What PyTorch keeps on a rank outside the mesh.
    part = _part_at(parts, ranks.index(rank), f"rank {rank}") if rank in ranks else absent
    whole = torch.empty(tensor.shape, device="meta")
    return import_framework("torch.distributed.tensor").DTensor.from_local(
        _torch_tensor(part), device_mesh, placements, shape=whole.shape, stride=whole.stride()
    )
