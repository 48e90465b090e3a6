"""Sharded host arrays of JAX and PyTorch, which are imported only on use."""

from __future__ import annotations

from typing import Any

import numpy as np

from shardwise._core.abi import lib
from shardwise._core.arrays import Array, DLPackArray, as_array
from shardwise._core.errors import ArgumentTypeError, FailedPreconditionError, InvalidArgumentError
from shardwise._dtensor.tensor import DTensor, pack
from shardwise._layout.frameworks import import_framework
from shardwise._layout.layout import Layout
from shardwise._layout.mesh import Mesh


def _require_host(device_type: str, advice: str) -> None:
    if device_type.lower() != "cpu":
        raise InvalidArgumentError(
            f"only host memory can be exchanged, and this array is on {device_type}; {advice}, or "
            "keep the buffers there and use only its Layout and a ReshardPlan"
        )


def _local_parts(tensor: DTensor) -> dict[int, Array]:
    """Returns the dense components by position."""
    layout = tensor.layout
    _require_host(layout.mesh.device_type, "relayout it to a CPU mesh first")
    parts = lib.sw_dtensor_components(tensor, None)
    return dict(zip(layout.mesh.local_positions, parts, strict=True))


def _part_at(parts: dict[int, Array], position: int, device: object) -> Array:
    if position not in parts:
        raise FailedPreconditionError(
            f"{device} needs the shard at position {position}, which is in another process"
        )
    return parts[position]


def _local_devices(sharding: Any) -> dict[int, Any]:
    """Returns this process's JAX devices by position."""
    devices = sharding.mesh.devices.flat if hasattr(sharding, "mesh") else sharding.device_set
    return {p: device for p, device in enumerate(devices) if device in sharding.addressable_devices}


def from_jax(array: Any) -> DTensor:
    """Returns a JAX array on CPU devices as a DTensor that shares its shards, read-only."""
    jax = import_framework("jax")
    if not isinstance(array, jax.Array) or isinstance(array, jax.core.Tracer):
        raise ArgumentTypeError(f"expected a concrete jax.Array, not {type(array).__name__}")
    for device in array.sharding.device_set:
        _require_host(device.platform, "move it with jax.device_put")
    layout = Layout.from_jax(array.sharding, array.shape)
    shards = {shard.device: shard.data for shard in array.addressable_shards}
    parts = [np.asarray(shards[device]) for device in _local_devices(array.sharding).values()]
    return pack(parts, layout, shape=array.shape)


def to_jax(tensor: DTensor, mesh: Any) -> Any:
    jax = import_framework("jax")
    if (narrower := jax.dtypes.canonicalize_dtype(tensor.dtype)) != tensor.dtype:
        raise FailedPreconditionError(
            f"JAX would turn {tensor.dtype} into {narrower}; set jax_enable_x64 first"
        )
    parts = _local_parts(tensor)
    sharding = tensor.layout.to_jax(tensor.shape, mesh)
    # JAX assumes that its arrays never change, and may keep the memory that it is given.
    shards = [
        jax.device_put(_part_at(parts, position, device).copy(), device)
        for position, device in _local_devices(sharding).items()
    ]
    return jax.make_array_from_single_device_arrays(
        tensor.shape, sharding, shards, dtype=tensor.dtype
    )


def from_torch(tensor: Any, group: Any = None) -> DTensor:
    """Returns a PyTorch DTensor on the CPU as a DTensor that shares this rank's shard.

    Without `group` nothing is communicated, and only that shard can be used. With one, such as
    `Group.from_torch()`, the call is collective, and the result can be gathered or moved. A plain
    tensor gets a single-device layout.
    """
    if not isinstance(tensor, import_framework("torch").Tensor):
        raise ArgumentTypeError(f"expected a PyTorch tensor, not {type(tensor).__name__}")
    _require_host(tensor.device.type, "move it to the CPU")
    if not isinstance(tensor, import_framework("torch.distributed.tensor").DTensor):
        return pack([tensor], Layout.from_device("CPU:0"))
    mesh = Mesh.from_torch(tensor.device_mesh, group)
    layout = Layout.from_torch(mesh, tensor.placements, tensor.shape)
    local = tensor.detach().to_local()
    if hasattr(local, "wait"):  # The result of a collective that is still running.
        local = local.wait()
    return pack([as_array(local) for _ in mesh.local_positions], layout, shape=tensor.shape)


def _torch_tensor(part: Array) -> Any:
    # PyTorch has neither read-only tensors nor negative strides.
    usable = np.require(part, requirements=["C_CONTIGUOUS", "ALIGNED", "WRITEABLE"])
    return import_framework("torch").from_dlpack(DLPackArray(usable))


def to_torch(tensor: DTensor, device_mesh: Any) -> Any:
    torch = import_framework("torch")
    layout, parts = tensor.layout, _local_parts(tensor)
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
