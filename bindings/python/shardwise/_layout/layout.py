"""Layouts: which elements of an array each position of a mesh holds."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from shardwise._core.abi import lib
from shardwise._core.errors import ArgumentTypeError, InvalidArgumentError
from shardwise._core.handle import Handle
from shardwise._layout import jax_layouts, torch_layouts
from shardwise._layout.arguments import Shape, as_int, as_ints, as_list, as_shape
from shardwise._layout.mesh import Mesh

UNSHARDED = "unsharded"

Spec = str | Sequence[str] | None
PartlyKnownShape = Iterable[int | None]


class Box(NamedTuple):
    """A rectangular part of an array that one position holds, counted in elements."""

    offset: Shape
    extents: Shape
    local_offset: Shape

    @property
    def slices(self) -> tuple[slice, ...]:
        """Indexes it in the whole array."""
        return slices_of(self.offset, self.extents)

    @property
    def local_slices(self) -> tuple[slice, ...]:
        """Indexes it in the position's local array."""
        return slices_of(self.local_offset, self.extents)


@dataclasses.dataclass(frozen=True, repr=False)
class Picture:
    """A layout, drawn. It prints as a grid of text, and a notebook shows it as SVG."""

    text: str
    svg: str

    def __repr__(self) -> str:
        return self.text.rstrip("\n")

    def _repr_svg_(self) -> str:
        return self.svg


def slices_of(offset: Shape, extents: Shape) -> tuple[slice, ...]:
    return tuple(slice(at, at + extent) for at, extent in zip(offset, extents, strict=True))


def _as_name(name: object, what: str) -> str:
    if not isinstance(name, str):
        raise ArgumentTypeError(f"{what} must be a string, not {name!r}")
    return str(name)


def _as_spec(spec: object) -> Spec:
    if spec is None:
        return None
    names = [spec] if isinstance(spec, str) else as_list(spec, "a spec that is no name or None")
    return [_as_name(name, "a mesh dimension") for name in names]


def _per_axis(
    option: Mapping[int, Any] | None, rank: int, what: str, convert: Callable[[Any, str], Any]
) -> list[Any]:
    """Returns an option that is keyed by axis as a list, with None for the other axes."""
    entries: list[Any] = [None] * rank
    if option is not None and not isinstance(option, Mapping):
        raise ArgumentTypeError(f"{what} must be a dict keyed by axis, not {option!r}")
    for axis, value in (option or {}).items():
        if not -rank <= as_int(axis, f"each key of {what}") < rank:
            raise InvalidArgumentError(f"{what} names axis {axis}, but the layout has rank {rank}")
        if entries[axis] is not None:
            raise InvalidArgumentError(f"{what} names axis {axis % rank} twice")
        entries[axis] = convert(value, f"{what}[{axis}]")
    return entries


def _partial_ops(partial: Mapping[str, str] | Spec) -> dict[str, str]:
    if isinstance(partial, Mapping):
        return {_as_name(dim, "a mesh dimension"): op for dim, op in partial.items()}
    return dict.fromkeys(_as_spec(partial) or (), "sum")


class Layout(Handle, ctype="sw_layout"):
    """Which elements of an array each position of a mesh holds. Immutable.

    >>> layout = Layout(["x", None], Mesh({"x": 4}), split="ceil")
    >>> [layout.local_shape((10, 6), position) for position in range(4)]
    [(3, 6), (3, 6), (3, 6), (1, 6)]

    Args:
        specs: for each axis, a mesh dimension, a tuple of them (major first), or None or
            "unsharded".
        mesh: the devices.
        split: what to do if an axis does not divide evenly, for all axes or by axis: "even"
            (refuse), "ceil", "balanced", "replicate" (repeat units over spare shards), or "grouped"
            (balanced, with each segment's units scaled by its ratio).
        sizes: by axis, the extent of each shard.
        segments: by axis, the ratios of fused blocks, each of which is split by itself.
        units: by axis, the size of blocks that must stay whole, such as attention heads.
        partial: mesh dimensions along which positions hold terms, with what they await:
            `{"y": "sum"}`, "min" or "max". Names alone mean a sum.
    """

    def __init__(
        self,
        specs: Iterable[Spec],
        mesh: Mesh,
        *,
        split: str | Mapping[int, str] | None = None,
        sizes: Mapping[int, Iterable[int]] | None = None,
        segments: Mapping[int, Iterable[int]] | None = None,
        units: Mapping[int, int] | None = None,
        partial: Mapping[str, str] | Spec = None,
    ) -> None:
        axes = [_as_spec(spec) for spec in as_list(specs, "specs")]
        rank = len(axes)
        if isinstance(split, str):
            lib.sw_split_from_name(split)  # Even if there is no axis to apply it to.
            split = dict.fromkeys(range(rank), split)
        description = {
            "specs": axes,
            "split": _per_axis(split, rank, "split", _as_name),
            "sizes": _per_axis(sizes, rank, "sizes", as_ints),
            "segments": _per_axis(segments, rank, "segments", as_ints),
            "units": _per_axis(units, rank, "units", as_int),
            "partial": _partial_ops(partial),
        }
        self._take(lib.sw_layout_from_description(mesh, description))

    @staticmethod
    def replicated(mesh: Mesh, rank: int) -> Layout:
        """Returns the layout with `rank` unsharded axes."""
        return lib.sw_layout_create_replicated(mesh, rank)

    @staticmethod
    def batch_sharded(mesh: Mesh, batch_dim: str, rank: int, axis: int = 0) -> Layout:
        """Returns the layout that shards one axis over a mesh dimension."""
        return lib.sw_layout_create_batch_sharded(mesh, batch_dim, rank, axis)

    @staticmethod
    def inner_sharded(mesh: Mesh, inner_dim: str, rank: int) -> Layout:
        """Returns the layout that shards the last axis over a mesh dimension."""
        return Layout.batch_sharded(mesh, inner_dim, rank, axis=-1)

    @staticmethod
    def from_device(device: str) -> Layout:
        """Returns the layout of a whole array, of any rank, on one device."""
        return lib.sw_layout_create_single_device(device)

    @staticmethod
    def parse(spec: str, mesh: Mesh, split: str = "even") -> Layout:
        """Reads the command line's notation, such as "tp@2:1:1/128,-".

        `split` is for the axes that state no rule.
        """
        return lib.sw_layout_parse(mesh, spec, lib.sw_split_from_name(split))

    def format(self) -> str:
        """Returns the layout in the command line's notation, without its mesh."""
        return str(lib.sw_layout_format(self))

    @staticmethod
    def from_string(text: str) -> Layout:
        """Reads the text form."""
        return lib.sw_layout_from_string(text)

    def to_string(self) -> str:
        """Returns the text form, which is TensorFlow's unless the layout is extended."""
        return str(lib.sw_layout_to_string(self))

    @staticmethod
    def from_proto(data: bytes) -> Layout:
        """Reads a serialized LayoutProto."""
        return lib.sw_layout_from_proto(data)

    def to_proto(self) -> bytes:
        """Returns a serialized LayoutProto: TensorFlow's bytes unless the layout is extended."""
        return bytes(lib.sw_layout_to_proto(self))

    @staticmethod
    def from_jax(sharding: Any, shape: PartlyKnownShape, mesh: Mesh | None = None) -> Layout:
        """Translates a JAX sharding of an array of `shape`, whose extents may be None.

        `sharding` is a `NamedSharding` or a `SingleDeviceSharding`; or, given `mesh`, a
        `PartitionSpec` or the text of one.
        """
        extents = as_shape(shape)
        if (device := jax_layouts.single_device(sharding)) is not None:
            return Layout.from_device(device)
        mesh, spec = jax_layouts.read_sharding(sharding, mesh)
        return lib.sw_layout_from_jax(mesh, spec, extents)

    def to_jax(self, shape: PartlyKnownShape | None = None, mesh: Any = None) -> Any:
        """Returns a JAX sharding, on `self.mesh.to_jax()` or a given JAX mesh of the same grid.

        JAX splits only evenly, so a layout with a split rule needs a `shape` that divides evenly.
        """
        extents = self._shape_or_unknown(shape)
        if self.is_single_device():
            return jax_layouts.make_single_device_sharding(self.mesh)
        spec = lib.sw_layout_to_jax(self, extents)
        return jax_layouts.make_named_sharding(self.mesh, spec, mesh, explicit=bool(self.partial))

    @staticmethod
    def from_torch(mesh: Any, placements: Iterable[Any] | str, shape: PartlyKnownShape) -> Layout:
        """Translates PyTorch's placements, or their text, on a `DeviceMesh` or a Mesh.

        An axis gets the split rule "ceil" unless `shape` shows that it divides evenly.
        """
        ours = mesh if isinstance(mesh, Mesh) else Mesh.from_torch(mesh)
        text = torch_layouts.read_placements(placements)
        return lib.sw_layout_from_torch(ours, text, as_shape(shape))

    def to_torch(self, shape: PartlyKnownShape | None = None) -> tuple[Any, ...]:
        """Returns PyTorch's placements, one for each dimension of `self.mesh.to_torch()`.

        With `shape`, any layout is accepted that cuts such an array as PyTorch would.
        """
        text = lib.sw_layout_to_torch(self, self._shape_or_unknown(shape))
        return torch_layouts.make_placements(text)

    def _shape_or_unknown(self, shape: PartlyKnownShape | None) -> Shape:
        return as_shape([None] * self.rank if shape is None else shape)

    @functools.cached_property
    def _fields(self) -> dict[str, Any]:
        return dict(lib.sw_layout_describe(self))

    def _by_axis(self, option: str) -> dict[int, Any]:
        return {axis: value for axis, value in enumerate(self._fields[option]) if value is not None}

    @functools.cached_property
    def mesh(self) -> Mesh:
        """The devices."""
        return lib.sw_mesh_share(lib.sw_layout_mesh(self))

    @property
    def rank(self) -> int:
        """The number of axes."""
        return lib.sw_layout_rank(self)

    @property
    def num_positions(self) -> int:
        """The mesh's size, or 1 for a single-device layout."""
        return lib.sw_layout_num_positions(self)

    @property
    def specs(self) -> tuple[str | tuple[str, ...] | None, ...]:
        """For each axis, its mesh dimension, a tuple of several, or None."""
        return tuple(self._fields["specs"])

    @property
    def sharding_specs(self) -> list[str | tuple[str, ...]]:
        """`specs` as TensorFlow spells them, with "unsharded" for None."""
        return [spec or UNSHARDED for spec in self.specs]

    @property
    def split(self) -> dict[int, str]:
        """The split rules other than "even", by axis."""
        return self._by_axis("split")

    @property
    def sizes(self) -> dict[int, Shape]:
        """The explicit sizes, by axis."""
        return self._by_axis("sizes")

    @property
    def segments(self) -> dict[int, Shape]:
        """The ratios of fused segments, in lowest terms, by axis."""
        return self._by_axis("segments")

    @property
    def units(self) -> dict[int, int]:
        """The units other than 1, by axis."""
        return self._by_axis("units")

    @property
    def partial(self) -> dict[str, str]:
        """The mesh dimensions that hold terms, with the operation that they await."""
        return dict(self._fields["partial"])

    def is_fully_replicated(self) -> bool:
        """Returns whether every position of a mesh holds the whole value."""
        return lib.sw_layout_is_fully_replicated(self)

    def is_single_device(self) -> bool:
        """Returns whether it came from `from_device`."""
        return lib.sw_layout_is_single_device(self)

    def is_extended(self) -> bool:
        """Returns whether it uses something that TensorFlow cannot express."""
        return lib.sw_layout_is_extended(self)

    def is_parted(self) -> bool:
        """Returns whether it came from `to_parted`."""
        return bool(self._fields["parted"])

    def to_parted(self) -> Layout:
        """Returns the same layout with TensorFlow's "parted" type."""
        return lib.sw_layout_to_parted(self)

    def delete(self, axes: Iterable[int]) -> Layout:
        """Returns the layout without some axes."""
        return lib.sw_layout_delete_axes(self, as_ints(axes, "axes"))

    def with_mesh(self, mesh: Mesh) -> Layout:
        """Returns the same layout on another mesh, which must have the dimensions that it uses."""
        return lib.sw_layout_with_mesh(self, mesh)

    def num_shards(self, axis: int) -> int:
        """Returns the number of shards along an axis."""
        return lib.sw_layout_num_shards(self, axis)

    def offset_to_shard(self) -> list[Shape]:
        """Returns, for each position, the index of its shard along each axis."""
        return list(lib.sw_layout_offset_to_shard(self))

    def offset_tuple_to_global_index(self, indices: Iterable[int]) -> int:
        """Returns the rank of one such tuple in row-major order."""
        return lib.sw_layout_shard_number(self, as_ints(indices, "indices"))

    def local_shape(self, shape: PartlyKnownShape, position: int | None = None) -> Shape:
        """Returns the shape of a position's local array, or else the shape that all of them have.

        An unknown extent, None or -1, comes back as -1.
        """
        if position is None:
            return tuple(lib.sw_layout_uniform_local_shape(self, as_shape(shape)))
        return tuple(lib.sw_layout_local_shape(self, as_shape(shape), position))

    def global_shape(self, local_shape: PartlyKnownShape | Iterable[Iterable[int]]) -> Shape:
        """Inverts `local_shape`, given the shape that all positions have, or one for each."""
        items = as_list(local_shape, "local_shape")
        shapes = items if items and isinstance(items[0], Iterable) else [items]
        return tuple(lib.sw_layout_global_shape(self, [as_shape(shape) for shape in shapes]))

    def boxes(self, shape: Iterable[int], position: int) -> list[Box]:
        """Returns the parts of an array that a position holds. An empty shard has none."""
        boxes = lib.sw_layout_boxes(self, as_shape(shape), position)
        return [Box(*box) for box in lib.sw_box_list_describe(boxes)]

    def draw(self, shape: Iterable[int] | None = None, color: bool = False) -> Picture:
        """Draws which positions hold which part of an array of `shape`, or of a small example.

        `color` puts ANSI colours in the text.
        """
        extents = lib.sw_layout_example_shape(self) if shape is None else as_shape(shape)
        text = lib.SW_PICTURE_COLOR_TEXT if color else lib.SW_PICTURE_TEXT
        return Picture(*(lib.sw_layout_draw(self, extents, k) for k in (text, lib.SW_PICTURE_SVG)))

    def _repr_svg_(self) -> str | None:
        try:
            return self.draw().svg
        except InvalidArgumentError:
            return None  # A placeholder holds no data; the notebook shows the repr.

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Layout):
            return NotImplemented
        return lib.sw_layout_equal(self, other)

    def __hash__(self) -> int:
        return lib.sw_layout_hash(self)

    def __reduce__(self) -> Any:
        return Layout.from_proto, (self.to_proto(),)

    def __copy__(self) -> Layout:
        return self  # Unlike a pickle, a copy keeps the mesh's group.

    def __deepcopy__(self, memo: object) -> Layout:
        return self

    def __repr__(self) -> str:
        if self.is_single_device():
            return f"Layout.from_device({self.mesh.single_device!r})"
        options = ("split", "sizes", "segments", "units", "partial")
        given = "".join(f", {name}={value}" for name in options if (value := getattr(self, name)))
        parted = ".to_parted()" if self.is_parted() else ""
        return f"Layout({list(self.specs)}, {self.mesh!r}{given}){parted}"
