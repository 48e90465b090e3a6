"""JAX's meshes and shardings as objects. The translation itself is the C ABI's, as text."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from shardwise._core.abi import lib
from shardwise._core.errors import ArgumentTypeError, FailedPreconditionError, InvalidArgumentError
from shardwise._layout.arguments import Shape
from shardwise._layout.frameworks import evaluate, import_framework
from shardwise._layout.layout import Layout
from shardwise._layout.mesh import Mesh


def _device_name(device: Any) -> str:
    kind = "GPU" if device.platform in ("cuda", "rocm") else device.platform.upper()
    return f"/job:localhost/replica:0/task:{device.process_index}/device:{kind}:{device.id}"


def _find_devices(mesh: Mesh) -> list[Any]:
    """Returns JAX's device at each position."""
    jax = import_framework("jax")
    try:
        known = {_device_name(device): device for device in jax.devices(mesh.device_type.lower())}
    except RuntimeError:  # JAX has no such back end.
        known = {}
    for position, name in enumerate(mesh.devices):
        if name not in known:
            raise FailedPreconditionError(
                f"JAX has {len(known)} {mesh.device_type} devices, and the mesh's "
                f"{name or f'position {position}'} is not one of them; give JAX's own devices or "
                "mesh, or for more CPUs set JAX_NUM_CPU_DEVICES before JAX starts"
            )
    return [known[name] for name in mesh.devices if name]


def mesh_from_jax(mesh: Any) -> Mesh:
    jax = import_framework("jax")
    if isinstance(mesh, jax.sharding.AbstractMesh):
        return Mesh(mesh.shape)
    if not isinstance(mesh, jax.sharding.Mesh):
        raise ArgumentTypeError(f"expected a jax.sharding.Mesh, not {type(mesh).__name__}")
    names = [_device_name(device) for device in mesh.devices.flat]
    local = [p for p, d in enumerate(mesh.devices.flat) if d.process_index == jax.process_index()]
    if len(local) == len(names):
        return Mesh(mesh.shape, devices=names)
    return Mesh.from_ids(mesh.shape, None, local, [names[position] for position in local], names)


def mesh_to_jax(mesh: Mesh, devices: Sequence[Any] | None, explicit: bool = False) -> Any:
    sharding = import_framework("jax.sharding")
    lib.sw_mesh_to_jax(mesh)  # Refuses a single device.
    chosen = np.array(_find_devices(mesh) if devices is None else devices, dtype=object)
    if chosen.size != mesh.size or len(set(chosen.flat)) != mesh.size:
        raise InvalidArgumentError(
            f"JAX needs a different device at each of the mesh's {mesh.size} positions, "
            f"and there are {len(set(chosen.flat))}"
        )
    options = {"axis_types": (sharding.AxisType.Explicit,) * len(mesh.shape)} if explicit else {}
    return sharding.Mesh(chosen.reshape(mesh.shape), mesh.dim_names, **options)


def layout_from_jax(sharding: Any, shape: Shape, mesh: Mesh | None) -> Layout:
    if not isinstance(sharding, str):
        jax = import_framework("jax.sharding")
        if isinstance(sharding, jax.SingleDeviceSharding):
            return Layout.from_device(_device_name(*sharding.device_set))
        if isinstance(sharding, jax.NamedSharding):
            if mesh is not None:
                _check_same_grid(mesh, sharding.mesh)
            mesh, sharding = mesh or mesh_from_jax(sharding.mesh), sharding.spec
        if not isinstance(sharding, jax.PartitionSpec):
            raise ArgumentTypeError(
                f"a {type(sharding).__name__} does not say how it uses a mesh; put the array on a "
                "NamedSharding with jax.device_put"
            )
    if mesh is None:
        raise InvalidArgumentError("a PartitionSpec names no devices; give mesh= too")
    layout: Layout = lib.sw_layout_from_jax(mesh, str(sharding), shape)
    return layout


def layout_to_jax(layout: Layout, shape: Shape, mesh: Any) -> Any:
    jax = import_framework("jax.sharding")
    if layout.is_single_device():
        return jax.SingleDeviceSharding(*_find_devices(layout.mesh))
    spec = evaluate(lib.sw_layout_to_jax(layout, shape), {"PartitionSpec": jax.PartitionSpec})
    if mesh is None:
        mesh = mesh_to_jax(layout.mesh, None, explicit=bool(layout.partial))
    _check_same_grid(layout.mesh, mesh)
    return jax.NamedSharding(mesh, spec)


def _check_same_grid(mesh: Mesh, jax_mesh: Any) -> None:
    theirs = mesh_from_jax(jax_mesh).format()
    if theirs != mesh.format():
        raise InvalidArgumentError(f"the JAX mesh is {theirs}, but the layout's is {mesh.format()}")
