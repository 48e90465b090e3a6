"""Reshard plans: the copies that take an array from one layout to another."""

from __future__ import annotations

from collections.abc import Iterable
from numbers import Integral
from typing import TYPE_CHECKING, Any, NamedTuple

from shardwise._core.abi import lib
from shardwise._core.arrays import dtype_number
from shardwise._core.handle import Handle
from shardwise._layout.arguments import Shape, as_shape
from shardwise._layout.layout import Layout, slices_of

if TYPE_CHECKING:
    from shardwise import _calls


class Transfer(NamedTuple):
    """One box to move, counted in elements.

    `source` and `target` are positions, each in its own mesh. `source_offset` and `target_offset`
    are in their local arrays, and `offset` is in the whole array. `op` is None for a copy, or else
    "sum", "min" or "max": combine the box with what an earlier transfer left in the target.
    """

    source: int
    target: int
    source_offset: Shape
    target_offset: Shape
    extents: Shape
    offset: Shape
    op: str | None
    same_device: bool

    @property
    def source_slices(self) -> tuple[slice, ...]:
        """Indexes the box in the source's local array."""
        return slices_of(self.source_offset, self.extents)

    @property
    def target_slices(self) -> tuple[slice, ...]:
        """Indexes the box in the target's local array."""
        return slices_of(self.target_offset, self.extents)


class PlanCost(NamedTuple):
    """The bytes copied within devices, sent between them, and held by the fullest one."""

    bytes_kept: int
    bytes_moved: int
    peak_bytes: int


def _read(transfers: _calls.sw_transfer_list) -> list[Transfer]:
    return list(map(Transfer._make, lib.sw_transfer_list_describe(transfers)))


class ReshardPlan(Handle, ctype="sw_plan"):
    """The copies that take an array of `shape` from one layout to another. Immutable.

    The meshes may differ, and a layout of None is an ordinary array. Each target element is written
    by one copy, from its own device if possible. Every process computes the same plan, and every
    list is ordered by target, then by term of a partial source, then by offset.
    """

    def __init__(self, shape: Iterable[int], source: Layout | None, target: Layout | None) -> None:
        self._take(lib.sw_plan_create(as_shape(shape), source, target))

    @property
    def shape(self) -> Shape:
        """The whole array's shape."""
        return lib.sw_plan_shape(self)

    @property
    def source(self) -> Layout:
        """The layout that it reads."""
        return lib.sw_layout_share(lib.sw_plan_source(self))

    @property
    def target(self) -> Layout:
        """The layout that it writes."""
        return lib.sw_layout_share(lib.sw_plan_target(self))

    @property
    def num_transfers(self) -> int:
        """The number of transfers, known without listing them."""
        return lib.sw_plan_num_transfers(self)

    def transfers(self, position: int | None = None) -> list[Transfer]:
        """Returns every transfer, or those that `position` sends or receives."""
        if position is None:
            return _read(lib.sw_plan_transfers(self))
        return _read(lib.sw_plan_transfers_of(self, position))

    def incoming(self, target: int) -> list[Transfer]:
        """Returns what a position of the target mesh receives."""
        return _read(lib.sw_plan_incoming(self, target))

    def outgoing(self, source: int) -> list[Transfer]:
        """Returns what a position of the source mesh sends."""
        return _read(lib.sw_plan_outgoing(self, source))

    def zero_filled(self) -> list[int]:
        """Returns the targets that hold only zeros, being spare terms of a partial sum."""
        positions = range(self.target.num_positions)
        return [target for target in positions if lib.sw_plan_is_zero_filled(self, target)]

    def cost(self, dtype: Any = "float32") -> PlanCost:
        """Returns the cost for elements of `dtype`, or of that many bytes, without running."""
        size = dtype if isinstance(dtype, Integral) else lib.sw_dtype_size(dtype_number(dtype))
        return PlanCost(*lib.sw_plan_cost(self, size))

    def validate(self) -> None:
        """Checks every transfer against the layouts' boxes."""
        lib.sw_plan_validate(self)

    def __reduce__(self) -> Any:
        return ReshardPlan, (self.shape, self.source, self.target)

    def __repr__(self) -> str:
        return f"ReshardPlan({self.shape}, {self.source!r}, {self.target!r})"
