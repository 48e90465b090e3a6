"""Meshes: grids of devices with named dimensions."""

from __future__ import annotations

import functools
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from shardwise._core.abi import lib
from shardwise._core.errors import ArgumentTypeError, InvalidArgumentError
from shardwise._core.handle import Handle
from shardwise._layout import jax_meshes, torch_layouts
from shardwise._layout.arguments import Shape, as_int, as_ints, as_list
from shardwise._layout.frameworks import Grid
from shardwise._layout.group import Group

if TYPE_CHECKING:
    from shardwise import _calls

Dims = Mapping[str, int] | Iterable[tuple[str, int]]


def _names_and_sizes(dims: Dims) -> tuple[list[str], list[int]]:
    pairs = as_list(dims.items() if isinstance(dims, Mapping) else dims, "dims")
    for pair in pairs:
        if not (isinstance(pair, tuple | list) and len(pair) == 2 and isinstance(pair[0], str)):
            raise ArgumentTypeError(f"a mesh dimension is a name and a size, not {pair!r}")
    return [name for name, _ in pairs], [as_int(size, f"the size of {n!r}") for n, size in pairs]


class Mesh(Handle, ctype="sw_mesh"):
    """A grid of devices with named dimensions. Immutable.

    A *position* numbers its cells in row-major order, from 0.

    >>> Mesh({"x": 2, "y": 4}).coords(6)
    (1, 2)

    Args:
        dims: each dimension's name and size, major first.
        devices: a device name for each position. The default is CPU:0, CPU:1 and so on.
        name: a label, which takes part in equality.
        group: spreads the positions over the ranks of a process group, such as `mpi_world()`.
        ranks: which of the group's ranks take part, in order. The default is all.
    """

    def __init__(
        self,
        dims: Dims,
        devices: Iterable[str] | None = None,
        name: str = "",
        group: Group | None = None,
        ranks: Iterable[int] | None = None,
    ) -> None:
        if group is None and ranks is not None:
            raise InvalidArgumentError("ranks= picks from a process group; give group= too")
        if group is not None and devices is not None:
            raise InvalidArgumentError("a group supplies the devices; give devices= or group=")
        names = None if devices is None else as_list(devices, "devices")
        chosen = None if ranks is None else as_ints(ranks, "ranks")
        if names == [] or chosen == ():
            raise InvalidArgumentError("a mesh needs at least one device, and the list is empty")
        mesh = lib.sw_mesh_create(*_names_and_sizes(dims), names, name)
        self._take(mesh if group is None else lib.sw_mesh_create_on_group(mesh, group, chosen))

    @staticmethod
    def from_ids(
        dims: Dims,
        global_device_ids: Sequence[int] | None = None,
        local_device_ids: Sequence[int] = (),
        local_devices: Sequence[str] = (),
        global_devices: Sequence[str] = (),
        name: str = "",
        use_xla_spmd: bool = False,
    ) -> Mesh:
        """Makes a mesh from TensorFlow's fields. This process may hold any part of it, or none.

        The global ids rise by 1, from 0 by default. The two local lists go together.
        """
        options: _calls.sw_mesh_options = {
            "name": name,
            "global_ids": global_device_ids,
            "local_ids": local_device_ids,
            "local_devices": as_list(local_devices, "local_devices"),
            "global_devices": as_list(global_devices, "global_devices"),
            "use_xla_spmd": bool(use_xla_spmd),
        }
        return lib.sw_mesh_create_with_options(*_names_and_sizes(dims), options)

    @staticmethod
    def parse(text: str) -> Mesh:
        """Reads the command line's notation, such as "x=2,y=4"."""
        return lib.sw_mesh_parse(text)

    def format(self) -> str:
        """Returns the dimensions in the command line's notation."""
        return str(lib.sw_mesh_format(self))

    @staticmethod
    def from_string(text: str) -> Mesh:
        """Reads TensorFlow's text form."""
        return lib.sw_mesh_from_string(text)

    def to_string(self) -> str:
        """Returns TensorFlow's text form."""
        return str(lib.sw_mesh_to_string(self))

    @staticmethod
    def from_proto(data: bytes) -> Mesh:
        """Reads a serialized MeshProto."""
        return lib.sw_mesh_from_proto(data)

    def to_proto(self) -> bytes:
        """Returns a serialized MeshProto."""
        return bytes(lib.sw_mesh_to_proto(self))

    @staticmethod
    def from_jax(mesh: Any) -> Mesh:
        """Translates a `jax.sharding.Mesh`, keeping which device is where."""
        grid = jax_meshes.read_mesh(mesh)
        if grid.devices is None or len(grid.local_positions) == len(grid.devices):
            return Mesh(grid.dims, grid.devices)
        return _partly_local(grid)

    def to_jax(self, devices: Sequence[Any] | None = None) -> Any:
        """Returns a `jax.sharding.Mesh` of the same devices, or of `devices`, by position."""
        lib.sw_mesh_to_jax(self)  # Refuses a single device.
        if devices is None:
            devices = jax_meshes.find_devices(self.device_type, self.devices)
        return jax_meshes.make_mesh(self.dims, devices)

    @staticmethod
    def from_torch(device_mesh: Any, group: Group | None = None) -> Mesh:
        """Translates a PyTorch `DeviceMesh`. Rank r is task r, and only this rank is local.

        With `group`, whose ranks must be PyTorch's, it is a host mesh on that group.
        """
        grid, ranks = torch_layouts.read_mesh(device_mesh)
        return _partly_local(grid) if group is None else Mesh(grid.dims, group=group, ranks=ranks)

    def to_torch(self) -> Any:
        """Returns a new PyTorch `DeviceMesh`. As PyTorch requires, every rank must call this."""
        if self.single_device is not None:
            lib.sw_mesh_to_torch(self)  # Says why not.
        return torch_layouts.make_mesh(self.dims, self.device_type, self.devices)

    @functools.cached_property
    def _fields(self) -> dict[str, Any]:
        return dict(lib.sw_mesh_describe(self))

    @property
    def name(self) -> str:
        """The label, which may be empty."""
        return str(self._fields["name"])

    @property
    def dims(self) -> dict[str, int]:
        """Each dimension's name and size, major first."""
        return dict(self._fields["dims"])

    @property
    def dim_names(self) -> tuple[str, ...]:
        """The dimensions' names."""
        return tuple(self.dims)

    @property
    def shape(self) -> Shape:
        """The dimensions' sizes."""
        return tuple(self.dims.values())

    @property
    def size(self) -> int:
        """The number of positions. As in TensorFlow, 0 for a single-device layout's mesh."""
        return lib.sw_mesh_size(self)

    @property
    def strides(self) -> Shape:
        """How far apart neighbours along each dimension are, in positions."""
        return tuple(self._fields["strides"])

    @property
    def device_type(self) -> str:
        """The type of every device, such as "CPU"."""
        return lib.sw_mesh_device_type(self)

    @functools.cached_property
    def devices(self) -> tuple[str | None, ...]:
        """The canonical device name at each position, or None where this process cannot know it."""
        return tuple(lib.sw_mesh_device(self, position) for position in range(self.size or 1))

    @property
    def global_device_ids(self) -> Shape:
        """The id at each position."""
        return tuple(self._fields["global_ids"])

    @property
    def local_device_ids(self) -> Shape:
        """The ids that this process holds, in the order given."""
        return tuple(self._fields["local_ids"])

    @property
    def local_devices(self) -> tuple[str, ...]:
        """The devices of those ids, as given."""
        return tuple(self._fields["local_devices"])

    @property
    def global_devices(self) -> tuple[str, ...]:
        """The device at each position, as given. May be empty."""
        return tuple(self._fields["global_devices"])

    @property
    def local_positions(self) -> Shape:
        """The positions that this process holds, rising: the order of a tensor's components."""
        return tuple(self._fields["local_positions"])

    @property
    def use_xla_spmd(self) -> bool:
        """TensorFlow's flag, which is carried and otherwise ignored."""
        return bool(self._fields["use_xla_spmd"])

    @property
    def single_device(self) -> str | None:
        """The device, if this is a single-device layout's mesh."""
        device: str | None = self._fields["single_device"]
        return device

    @functools.cached_property
    def group(self) -> Group | None:
        """The process group that it spans, if any."""
        return lib.sw_mesh_group(self)

    def rank_of_position(self, position: int) -> int:
        """Returns the rank of the group that holds a position, or 0 without a group."""
        return lib.sw_mesh_rank_of_position(self, position)

    def is_remote(self) -> bool:
        """Returns whether this process holds no position."""
        return lib.sw_mesh_is_remote(self)

    def dim_size(self, name: str) -> int:
        """Returns one dimension's size."""
        if name not in self:
            raise InvalidArgumentError(f"the mesh has no dimension {name!r}; it is {self.format()}")
        return self.dims[name]

    def coords(self, position: int) -> Shape:
        """Returns a position's coordinate along each dimension."""
        return tuple(lib.sw_mesh_coordinates(self, position))

    def unravel_index(self) -> dict[int, dict[str, int]]:
        """Returns every position's coordinates, by dimension name."""
        names = self.dim_names
        return {p: dict(zip(names, self.coords(p), strict=True)) for p in range(self.size)}

    def host_mesh(self) -> Mesh:
        """Returns the same grid with every device's type changed to CPU, and no name."""
        return lib.sw_mesh_host_mesh(self)

    def __contains__(self, name: object) -> bool:
        return name in self.dim_names

    def __eq__(self, other: object) -> bool:
        return lib.sw_mesh_equal(self, other) if isinstance(other, Mesh) else NotImplemented

    def __hash__(self) -> int:
        return lib.sw_mesh_hash(self)

    def __reduce__(self) -> Any:
        return Mesh.from_proto, (self.to_proto(),)

    def __copy__(self) -> Mesh:
        return self  # Unlike a pickle, a copy keeps the group.

    def __deepcopy__(self, memo: object) -> Mesh:
        return self

    def __repr__(self) -> str:
        if self.single_device is not None:
            return f"<Mesh of the single device {self.single_device}>"
        name = f", name={self.name!r}" if self.name else ""
        if self == Mesh(self.dims, name=self.name):
            return f"Mesh({self.dims}{name})"
        return (
            f"<Mesh {self.dims}{name} on {self.device_type}, "
            f"{len(self.local_positions)} of {self.size} positions local>"
        )


def _partly_local(grid: Grid) -> Mesh:
    devices, local = grid.devices or [], grid.local_positions
    return Mesh.from_ids(grid.dims, None, local, [devices[position] for position in local], devices)
