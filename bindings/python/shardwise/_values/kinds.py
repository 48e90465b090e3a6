"""The kinds of variable, and how each is made."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING, Any, cast

from shardwise._core.abi import constant, lib
from shardwise._core.arrays import Array
from shardwise._layout.layout import Layout
from shardwise._layout.ranks import all_ranks_or_none
from shardwise._values.base import AbstractVariable
from shardwise._values.initializers import first_value
from shardwise._values.lazy import LazyVariableTracker
from shardwise._values.operands import operand
from shardwise._values.optimizers import Optimizer, optimizer_value

if TYPE_CHECKING:
    from shardwise import _calls


class Variable(AbstractVariable, kinds=(lib.SW_VARIABLE_PLAIN,)):
    """A variable on one device, by default the current one.

    It starts as a copy of `initial_value`. Or give `shape`, `dtype` (float32) and `initializer`: a
    number, a random initializer, a function of a `Box`, or None for zeros. With a `tracker` it has
    no memory until it is touched. Inside a creation scope, the result is what the creator makes.
    With an `optimizer`, it takes gradients.
    """

    def __new__(
        cls,
        initial_value: Any = None,
        device: str | None = None,
        *,
        shape: Sequence[int] | None = None,
        dtype: Any = None,
        initializer: Any = None,
        name: str | None = None,
        trainable: bool = True,
        synchronization: str = "auto",
        aggregation: str = "none",
        constraint: Callable[..., Any] | None = None,
        tracker: LazyVariableTracker | None = None,
        optimizer: Optimizer | None = None,
    ) -> Any:
        options: _calls.sw_variable_options = {
            "name": name,
            "device": device,
            "synchronization": constant("SW_SYNCHRONIZATION_", synchronization, "synchronization"),
            "aggregation": constant("SW_AGGREGATION_", aggregation, "aggregation"),
            "constraint": constraint,
            "tracker": tracker,
            "optimizer": optimizer_value(optimizer),
            "non_trainable": not trainable,
        }
        start = first_value(initial_value, shape, dtype, initializer)
        return lib.sw_variable_create(None, *start, options)

    @property
    def device(self) -> str:
        """The canonical name of its device."""
        return lib.sw_variable_device(self)

    @property
    def container(self) -> AbstractVariable | None:
        """The distributed or sharded variable that this is a component of, while that lives."""
        return lib.sw_variable_container(self)


class _Composite(AbstractVariable):
    @property
    def variables(self) -> tuple[Variable, ...]:
        """The components in this process: primary first, or in mesh order."""
        return tuple(lib.sw_variable_components(self))


class _PerDevice(_Composite):
    def resolve(self) -> Variable:
        """Returns the component that the current scope picks."""
        return cast(Variable, lib.sw_variable_resolve(self, None))

    @property
    def device(self) -> str:
        """The device of the component that the current scope picks."""
        return self.resolve().device

    def is_packed(self) -> bool:
        """Whether functions reach the components through one packed handle."""
        return lib.sw_variable_is_packed(self)

    def is_mirrored(self) -> bool:
        """Whether replicas may take the components to be equal: all but "on_read"."""
        return lib.sw_variable_is_mirrored(self)


class DistributedVariable(_PerDevice, kinds=(lib.SW_VARIABLE_DISTRIBUTED,)):
    """A variable with one component per device. They are never synchronized unless asked.

    An operation touches one component: the primary (the first) when saving as non-distributed; else
    in `replicate` the replica's; else the one on the current device; else the primary.
    """

    def __new__(cls, variables: Iterable[Variable], enable_packed_handle: bool = False) -> Any:
        return lib.sw_variable_create_distributed(None, variables, enable_packed_handle)

    def reduce(self, aggregation: str | None = None) -> Array:
        """Combines the components in order, by `aggregation` or else the variable's own."""
        number = constant("SW_AGGREGATION_", aggregation or "none", "aggregation")
        return lib.sw_variable_reduce(self, None, number)

    def broadcast(self, value: Any = None) -> None:
        """Gives `value`, by default the primary's, to every component.

        The terms of an "on_read" variable are set so that `reduce` gives `value`, by default
        what it gives now: for a sum, the primary gets the value and the others zeros.
        """
        lib.sw_variable_broadcast(self, None, operand(value, self.dtype))


class VariableHandle(
    _PerDevice, kinds=(lib.SW_VARIABLE_PACKED_HANDLE, lib.SW_VARIABLE_REPLICATED_HANDLE)
):
    """A distributed variable's `handle` in a function. It picks a component where it is used."""

    def is_replicated(self) -> bool:
        """Whether it was made in a replicate context."""
        return bool(lib.sw_variable_get_kind(self) == lib.SW_VARIABLE_REPLICATED_HANDLE)


class ShardedVariable(_Composite, kinds=(lib.SW_VARIABLE_SHARDED,)):
    """A variable cut up by `layout`. It takes global indices, and gives a plain variable's bits.

    Given `shape` and `initializer`, as for `Variable`, it is made shard by shard and never exists
    whole. On a mesh over a group every operation is collective: each rank passes its own operands,
    writes land in rank order, and all ranks fail or none does.
    """

    def __new__(
        cls,
        initial_value: Any = None,
        layout: Layout | None = None,
        *,
        shape: Sequence[int] | None = None,
        dtype: Any = None,
        initializer: Any = None,
        name: str | None = None,
        trainable: bool = True,
        constraint: Callable[..., Any] | None = None,
        optimizer: Optimizer | None = None,
    ) -> Any:
        options: _calls.sw_variable_options = {
            "name": name,
            "constraint": constraint,
            "non_trainable": not trainable,
        }
        with all_ranks_or_none(layout):
            options["optimizer"] = optimizer_value(optimizer)
            start = first_value(initial_value, shape, dtype, initializer)
            return lib.sw_variable_create_sharded(None, layout, *start, options)

    def _run(self, op: int, indices: Any, value: Any, read_value: bool = False) -> Any:
        with all_ranks_or_none(self.layout):
            return super()._run(op, indices, value, read_value)

    @functools.cached_property
    def _group_layout(self) -> Layout | None:
        return None if self.layout.mesh.group is None else self.layout

    @functools.cached_property
    def layout(self) -> Layout:
        """Which elements each component holds."""
        return lib.sw_variable_layout(self)
