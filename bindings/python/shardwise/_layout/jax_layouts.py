"""JAX's shardings, to and from the text that the C ABI translates."""

from __future__ import annotations

from typing import Any

from shardwise._core.errors import ArgumentTypeError, InvalidArgumentError
from shardwise._layout import jax_meshes
from shardwise._layout.frameworks import evaluate, import_framework
from shardwise._layout.mesh import Mesh


def single_device(sharding: Any) -> str | None:
    """Returns the name of a SingleDeviceSharding's device, or None for anything else."""
    if isinstance(sharding, str):
        return None
    is_single = isinstance(sharding, import_framework("jax.sharding").SingleDeviceSharding)
    return jax_meshes.device_name(*sharding.device_set) if is_single else None


def read_sharding(sharding: Any, mesh: Mesh | None) -> tuple[Mesh, str]:
    """Returns the mesh of a sharding, and the text of its PartitionSpec."""
    if not isinstance(sharding, str):
        jax = import_framework("jax.sharding")
        if isinstance(sharding, jax.NamedSharding):
            if mesh is not None:
                _check_same_grid(mesh, sharding.mesh)
            mesh, sharding = mesh or Mesh.from_jax(sharding.mesh), sharding.spec
        if not isinstance(sharding, jax.PartitionSpec):
            raise ArgumentTypeError(
                f"a {type(sharding).__name__} does not say how it uses a mesh; put the array on a "
                "NamedSharding with jax.device_put"
            )
    if mesh is None:
        raise InvalidArgumentError("a PartitionSpec names no devices; give mesh= too")
    return mesh, str(sharding)


def make_single_device_sharding(mesh: Mesh) -> Any:
    return import_framework("jax.sharding").SingleDeviceSharding(*_devices(mesh))


def make_named_sharding(mesh: Mesh, spec: str, jax_mesh: Any, explicit: bool) -> Any:
    """Returns the sharding with a PartitionSpec's text, on `jax_mesh` or on `mesh`'s devices."""
    jax = import_framework("jax.sharding")
    partition_spec = evaluate(spec, {"PartitionSpec": jax.PartitionSpec})
    if jax_mesh is None:
        jax_mesh = jax_meshes.make_mesh(mesh.dims, _devices(mesh), explicit)
    _check_same_grid(mesh, jax_mesh)
    return jax.NamedSharding(jax_mesh, partition_spec)


def _devices(mesh: Mesh) -> list[Any]:
    return jax_meshes.find_devices(mesh.device_type, mesh.devices)


def _check_same_grid(mesh: Mesh, jax_mesh: Any) -> None:
    theirs = Mesh.from_jax(jax_mesh).format()
    if theirs != mesh.format():
        raise InvalidArgumentError(f"the JAX mesh is {theirs}, but the layout's is {mesh.format()}")
