"""PyTorch's meshes and placements as objects. The translation itself is the C ABI's, as text."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from shardwise._core.abi import lib
from shardwise._core.errors import ArgumentTypeError, FailedPreconditionError, InvalidArgumentError
from shardwise._layout.arguments import Shape, as_list
from shardwise._layout.devices import DeviceName
from shardwise._layout.frameworks import evaluate, import_framework
from shardwise._layout.layout import Layout
from shardwise._layout.mesh import Mesh


def mesh_from_torch(device_mesh: Any, group: Any) -> Mesh:
    distributed = import_framework("torch.distributed")
    if not isinstance(device_mesh, distributed.DeviceMesh):
        raise ArgumentTypeError(f"expected a DeviceMesh, not {type(device_mesh).__name__}")
    shape = tuple(device_mesh.mesh.shape)
    names = device_mesh.mesh_dim_names or [f"dim{dim}" for dim in range(len(shape))]
    dims = list(zip(names, shape, strict=True))
    ranks = device_mesh.mesh.flatten().tolist()
    if group is not None:
        return Mesh(dims, group=group, ranks=ranks)
    kind = "GPU" if device_mesh.device_type == "cuda" else device_mesh.device_type.upper()
    devices = [f"/job:localhost/replica:0/task:{rank}/device:{kind}:0" for rank in ranks]
    local = [position for position, rank in enumerate(ranks) if rank == device_mesh.get_rank()]
    return Mesh.from_ids(dims, None, local, [devices[position] for position in local], devices)


def _ranks_of(mesh: Mesh) -> list[int]:
    """Returns each position's rank: its task, or its number in a mesh that has no other tasks."""
    tasks = [DeviceName(name).task or 0 for name in mesh.devices if name is not None]
    if len(set(tasks)) == mesh.size:
        return tasks
    if len(tasks) == mesh.size and len(set(tasks)) > 1:
        raise InvalidArgumentError(
            f"a PyTorch rank holds one position, but the mesh has {mesh.size} positions on "
            f"{len(set(tasks))} processes"
        )
    return list(range(mesh.size))


def mesh_to_torch(mesh: Mesh) -> Any:
    torch, distributed = import_framework("torch"), import_framework("torch.distributed")
    if mesh.single_device is not None:
        lib.sw_mesh_to_torch(mesh)  # Says why not.
    ranks = _ranks_of(mesh)
    world_size = distributed.get_world_size() if distributed.is_initialized() else 0
    if world_size <= max(ranks):
        raise FailedPreconditionError(
            f"the mesh needs {max(ranks) + 1} PyTorch ranks, and there are {world_size}; call "
            "torch.distributed.init_process_group in that many processes first"
        )
    kind = "cuda" if mesh.device_type == "GPU" else mesh.device_type.lower()
    grid = torch.tensor(ranks, dtype=torch.int, device="cpu").reshape(mesh.shape)
    return distributed.DeviceMesh(kind, grid, mesh_dim_names=mesh.dim_names)


def layout_from_torch(mesh: Any, placements: Iterable[Any] | str, shape: Shape) -> Layout:
    ours = mesh if isinstance(mesh, Mesh) else mesh_from_torch(mesh, None)
    text = placements if isinstance(placements, str) else repr(as_list(placements, "placements"))
    layout: Layout = lib.sw_layout_from_torch(ours, text, shape)
    return layout


def layout_to_torch(layout: Layout, shape: Shape) -> tuple[Any, ...]:
    types = import_framework("torch.distributed.tensor.placement_types")
    constructors = {
        "Shard": types.Shard,
        "Replicate": types.Replicate,
        "Partial": types.Partial,
        "_StridedShard": lambda dim, sf: types._StridedShard(dim, split_factor=sf),
    }
    return tuple(evaluate(lib.sw_layout_to_torch(layout, shape), constructors))
