"""The distributed tensor, and the moves between it, whole arrays and lists of shards.

On a mesh with a group, `pack`, `pack_numpy`, `relayout` and `to_numpy` are collective: every rank
calls them, and they fail on all ranks or on none.
"""

from __future__ import annotations

import dataclasses
import operator
from collections.abc import Iterable, Sequence
from typing import Any, NoReturn

import numpy as np

from shardwise._core.abi import lib
from shardwise._core.arrays import Array, DLPackArray, numpy_dtype
from shardwise._core.errors import ArgumentTypeError, InvalidArgumentError, OutOfRangeError
from shardwise._core.handle import Handle
from shardwise._dtensor import shards
from shardwise._layout.layout import Layout
from shardwise._layout.ranks import all_ranks_or_none


@dataclasses.dataclass(frozen=True, eq=False)
class SparseComponent:
    """The elements of one shard that are not zero, in row-major order."""

    indices: Array
    """int64 [count, rank], counted from the shard's own corner."""
    values: Array
    dense_shape: tuple[int, ...]

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        if copy is False:
            raise InvalidArgumentError("a sparse component cannot become an array without a copy")
        dense = np.zeros(self.dense_shape, dtype or self.values.dtype)
        dense[tuple(self.indices.T)] = self.values
        return dense


class _ExportableArray(np.ndarray[Any, Any]):
    """An array of a dtype, such as bfloat16, that NumPy's own `__dlpack__` refuses."""

    def __dlpack__(self, **options: Any) -> Any:
        return DLPackArray(self.view(np.ndarray)).__dlpack__(**options)


class DTensor(Handle, ctype="sw_dtensor"):
    """An array with one component for each local position of its layout's mesh.

    `pack_numpy`, `pack`, `relayout`, the random functions, `from_jax` and `from_torch` make one.
    """

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        raise ArgumentTypeError(
            "make a DTensor with pack_numpy(array, layout) or pack(parts, layout)"
        )

    @classmethod
    def _coerce(cls, argument: object) -> NoReturn:
        raise ArgumentTypeError(
            f"expected a DTensor, not {type(argument).__name__}; make one with pack_numpy"
        )

    @property
    def layout(self) -> Layout:
        """Which elements each position holds."""
        return lib.sw_dtensor_layout(self)

    @property
    def shape(self) -> tuple[int, ...]:
        """The extents of the whole array."""
        return lib.sw_dtensor_shape(self)

    @property
    def ndim(self) -> int:
        """The number of axes."""
        return len(self.shape)

    @property
    def dtype(self) -> np.dtype[Any]:
        """The element type."""
        return numpy_dtype(lib.sw_dtensor_dtype(self))

    def is_sparse(self) -> bool:
        """Whether only the elements that are not zero are stored."""
        return lib.sw_dtensor_is_sparse(self)

    @property
    def num_components(self) -> int:
        """The number of components in this process."""
        return lib.sw_dtensor_num_components(self)

    def components(self) -> list[Any]:
        """Returns this process's components in mesh order: arrays, or SparseComponents.

        Those on host devices are the tensor's own memory, and those on other devices are copies.
        """
        if self.is_sparse():
            return [self.component(index) for index in range(self.num_components)]
        arrays: list[Any] = lib.sw_dtensor_components(self, None)
        return arrays

    def component(self, index: int) -> Any:
        """Returns one component. A dense one has `__dlpack__`, whatever its dtype."""
        count = self.num_components
        if not -count <= operator.index(index) < count:
            raise OutOfRangeError(f"there is no component {index}: this process holds {count}")
        if self.is_sparse():
            return SparseComponent(**lib.sw_dtensor_sparse_component(self, None, index % count))
        array = lib.sw_dtensor_component(self, None, index % count)
        return array if array.dtype.isbuiltin == 1 else array.view(_ExportableArray)

    def _host_shards(self) -> shards.Shards:
        layout = self.layout
        shards.require_host(layout.mesh.device_type, "relayout it to a CPU mesh first")
        parts = zip(layout.mesh.local_positions, lib.sw_dtensor_components(self, None), strict=True)
        return shards.Shards(layout, self.shape, self.dtype, dict(parts))

    def to_jax(self, mesh: Any = None) -> Any:
        """Returns a sharded `jax.Array` of copies, on `layout.mesh.to_jax()` or on `mesh`."""
        return shards.to_jax(self._host_shards(), mesh)

    def to_torch(self, device_mesh: Any = None) -> Any:
        """Returns a PyTorch DTensor around this rank's component, shared if it is writable.

        Without a `device_mesh`, all ranks must call it, to make one. A single-device layout gives
        a plain tensor.
        """
        return shards.to_torch(self._host_shards(), device_mesh)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        if copy is False:
            raise InvalidArgumentError("a DTensor cannot become an array without a copy")
        return to_numpy(self).astype(dtype or self.dtype, copy=False)

    def __deepcopy__(self, memo: object) -> DTensor:
        return relayout(self, self.layout)

    def __repr__(self) -> str:
        sparse = ", sparse=True" if self.is_sparse() else ""
        spec = f"shape={self.shape}, dtype={self.dtype.name!r}"
        return f"DTensor({spec}, layout={self.layout!r}{sparse})"


def pack_numpy(array: Any, layout: Layout, make_sparse: bool = False) -> DTensor:
    """Copies the local shards of a NumPy or DLPack array to their devices.

    With `make_sparse`, each component keeps only its elements that are not zero.
    """
    with all_ranks_or_none(layout):
        return lib.sw_dtensor_from_array(array, layout, make_sparse)


def pack(parts: Iterable[Any], layout: Layout, *, shape: Sequence[int] | None = None) -> DTensor:
    """Makes a tensor of one part for each local position. Host devices share the parts' memory.

    The whole array's `shape` is needed only where the parts do not determine it.
    """
    with all_ranks_or_none(layout):
        return lib.sw_dtensor_from_parts(parts, layout, shape)


def to_numpy(tensor: DTensor) -> Array:
    """Returns the whole array, dense, in new memory. Among replicas that differ, the last wins."""
    return lib.sw_dtensor_to_array(tensor, None)


def relayout(tensor: DTensor, layout: Layout, *, staging_bytes: int = 0) -> DTensor:
    """Returns the same array in new memory, on any layout and mesh. Partial values are combined.

    Between ranks, a process uses at most `staging_bytes` beyond its shards; 0 means 16 MiB.
    """
    place = layout if isinstance(layout, Layout) else getattr(tensor, "layout", None)
    with all_ranks_or_none(place):
        return lib.sw_dtensor_relayout(tensor, None, layout, staging_bytes)


def unpack(array: Any, layout: Layout) -> list[Array]:
    """Returns a copy of the array's shard for every position of the mesh, local or not."""
    parts: list[Array] = lib.sw_tensor_unpack(array, layout)
    return parts


def unpacked_to_numpy(
    parts: Iterable[Any], layout: Layout, *, shape: Sequence[int] | None = None
) -> Array:
    """The inverse of `unpack`, with `shape` as for `pack`. Among replicas the last wins."""
    return lib.sw_tensor_join(parts, layout, shape)
