"""JAX's devices and meshes, to and from plain data."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from shardwise._core.errors import ArgumentTypeError, FailedPreconditionError, InvalidArgumentError
from shardwise._layout.frameworks import Grid, import_framework


def device_name(device: Any) -> str:
    kind = "GPU" if device.platform in ("cuda", "rocm") else device.platform.upper()
    return f"/job:localhost/replica:0/task:{device.process_index}/device:{kind}:{device.id}"


def find_devices(device_type: str, names: Sequence[str | None]) -> list[Any]:
    """Returns JAX's device for the name at each position."""
    jax = import_framework("jax")
    try:
        known = {device_name(device): device for device in jax.devices(device_type.lower())}
    except RuntimeError:  # JAX has no such back end.
        known = {}
    for position, name in enumerate(names):
        if name not in known:
            raise FailedPreconditionError(
                f"JAX has {len(known)} {device_type} devices, and the mesh's "
                f"{name or f'position {position}'} is not one of them; give JAX's own devices or "
                "mesh, or for more CPUs set JAX_NUM_CPU_DEVICES before JAX starts"
            )
    return [known[name] for name in names if name]


def read_mesh(mesh: Any) -> Grid:
    jax = import_framework("jax")
    if isinstance(mesh, jax.sharding.AbstractMesh):
        return Grid(list(mesh.shape.items()), None, [])
    if not isinstance(mesh, jax.sharding.Mesh):
        raise ArgumentTypeError(f"expected a jax.sharding.Mesh, not {type(mesh).__name__}")
    names = [device_name(device) for device in mesh.devices.flat]
    local = [p for p, d in enumerate(mesh.devices.flat) if d.process_index == jax.process_index()]
    return Grid(list(mesh.shape.items()), names, local)


def make_mesh(dims: Mapping[str, int], devices: Sequence[Any], explicit: bool = False) -> Any:
    sharding = import_framework("jax.sharding")
    chosen, size = np.array(devices, dtype=object), math.prod(dims.values())
    if chosen.size != size or len(set(chosen.flat)) != size:
        raise InvalidArgumentError(
            f"JAX needs a different device at each of the mesh's {size} positions, "
            f"and there are {len(set(chosen.flat))}"
        )
    options = {"axis_types": (sharding.AxisType.Explicit,) * len(dims)} if explicit else {}
    return sharding.Mesh(chosen.reshape(tuple(dims.values())), tuple(dims), **options)
