"""PyTorch's meshes and placements, to and from plain data and the C ABI's text."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from shardwise._core.errors import ArgumentTypeError, FailedPreconditionError, InvalidArgumentError
from shardwise._layout.arguments import as_list
from shardwise._layout.devices import DeviceName
from shardwise._layout.frameworks import Grid, evaluate, import_framework


def read_mesh(device_mesh: Any) -> tuple[Grid, list[int]]:
    """Returns a DeviceMesh's grid, and the rank at each position."""
    distributed = import_framework("torch.distributed")
    if not isinstance(device_mesh, distributed.DeviceMesh):
        raise ArgumentTypeError(f"expected a DeviceMesh, not {type(device_mesh).__name__}")
    shape = tuple(device_mesh.mesh.shape)
    names = device_mesh.mesh_dim_names or [f"dim{dim}" for dim in range(len(shape))]
    ranks = device_mesh.mesh.flatten().tolist()
    kind = "GPU" if device_mesh.device_type == "cuda" else device_mesh.device_type.upper()
    devices = [f"/job:localhost/replica:0/task:{rank}/device:{kind}:0" for rank in ranks]
    local = [position for position, rank in enumerate(ranks) if rank == device_mesh.get_rank()]
    return Grid(list(zip(names, shape, strict=True)), devices, local), ranks


def _ranks_of(devices: Sequence[str | None], size: int) -> list[int]:
    """Returns each position's rank: its task, or its number in a mesh that has no other tasks."""
    tasks = [DeviceName(name).task or 0 for name in devices if name is not None]
    if len(set(tasks)) == size:
        return tasks
    if len(tasks) == size and len(set(tasks)) > 1:
        raise InvalidArgumentError(
            f"a PyTorch rank holds one position, but the mesh has {size} positions on "
            f"{len(set(tasks))} processes"
        )
    return list(range(size))


def make_mesh(dims: Mapping[str, int], device_type: str, devices: Sequence[str | None]) -> Any:
    torch, distributed = import_framework("torch"), import_framework("torch.distributed")
    ranks = _ranks_of(devices, math.prod(dims.values()))
    world_size = distributed.get_world_size() if distributed.is_initialized() else 0
    if world_size <= max(ranks):
        raise FailedPreconditionError(
            f"the mesh needs {max(ranks) + 1} PyTorch ranks, and there are {world_size}; call "
            "torch.distributed.init_process_group in that many processes first"
        )
    kind = "cuda" if device_type == "GPU" else device_type.lower()
    grid = torch.tensor(ranks, dtype=torch.int, device="cpu").reshape(tuple(dims.values()))
    return distributed.DeviceMesh(kind, grid, mesh_dim_names=tuple(dims))


def read_placements(placements: Iterable[Any] | str) -> str:
    return placements if isinstance(placements, str) else repr(as_list(placements, "placements"))


def make_placements(text: str) -> tuple[Any, ...]:
    types = import_framework("torch.distributed.tensor.placement_types")
    constructors = {
        "Shard": types.Shard,
        "Replicate": types.Replicate,
        "Partial": types.Partial,
        "_StridedShard": lambda dim, sf: types._StridedShard(dim, split_factor=sf),
    }
    return tuple(evaluate(text, constructors))
