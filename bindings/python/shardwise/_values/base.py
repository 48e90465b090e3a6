"""What every kind of variable can do."""

from __future__ import annotations

import functools
import os
import threading
import weakref
from collections.abc import Callable
from typing import Any, ClassVar, NoReturn, Protocol, TypeVar, cast

import numpy as np

from shardwise._core.abi import constant, constant_name, lib
from shardwise._core.arrays import Array, DLPackArray, numpy_dtype
from shardwise._core.columns import Column
from shardwise._core.errors import ArgumentTypeError, InvalidArgumentError
from shardwise._core.functions import Function
from shardwise._core.handle import Handle
from shardwise._layout.layout import Layout
from shardwise._values import lookups
from shardwise._values.lookups import Lookup, on_all_ranks
from shardwise._values.operands import index_operand, operand, slice_indices
from shardwise._values.optimizers import Optimizer, optimizer_of

_Self = TypeVar("_Self", bound="AbstractVariable")
_Method = TypeVar("_Method", bound=Callable[..., Any])

_SLICES = (lib.SW_OP_SLICE_READ, lib.SW_OP_SLICE_ASSIGN)
_POOLED = (lib.SW_OP_POOLED_SUM, lib.SW_OP_POOLED_MEAN)

# One Python object stands for a variable, however often the library hands it back.
_living: weakref.WeakValueDictionary[int, AbstractVariable] = weakref.WeakValueDictionary()
_living_lock = threading.RLock()
os.register_at_fork(
    before=_living_lock.acquire,
    after_in_parent=_living_lock.release,
    after_in_child=_living_lock.release,
)


class _Assign(Protocol):
    def __call__(self, value: Any, read_value: bool = False) -> Any: ...


class _Scatter(Protocol):
    def __call__(self, indices: Any, updates: Any, read_value: bool = False) -> Any: ...


class _Gather(Protocol):
    def __call__(self, indices: Any) -> Array: ...


def _named(method: _Method, op: int, doc: str) -> _Method:
    method.__name__ = lib.sw_op_name(op)
    method.__qualname__ = f"AbstractVariable.{method.__name__}"
    method.__doc__ = doc
    return method


def _assign(op: int, doc: str) -> _Assign:
    def method(self: AbstractVariable, value: Any, read_value: bool = False) -> Any:
        if type(value) is np.ndarray and value.dtype is self.dtype:
            return lib.sw_variable_run(self, None, op, None, value, read_value)
        return self._run(op, None, value, read_value)

    return cast(_Assign, _named(method, op, doc))


def _scatter(op: int, doc: str) -> _Scatter:
    def method(self: AbstractVariable, indices: Any, updates: Any, read_value: bool = False) -> Any:
        if type(updates) in (list, tuple) and not updates:  # No rows, of whatever shape.
            updates = np.empty((0, *self.shape[1:]), self.dtype)
        return self._run(op, indices, updates, read_value)

    return cast(_Scatter, _named(method, op, doc))


def _gather(op: int, doc: str) -> _Gather:
    def method(self: AbstractVariable, indices: Any) -> Any:
        return self._run(op, indices, None)

    return cast(_Gather, _named(method, op, doc))


class AbstractVariable(Handle, ctype="sw_variable"):
    """A mutable array of fixed dtype and shape, safe to use from any thread.

    Each operation is atomic, a read is a snapshot, and a refused operation changes nothing.
    Arrays must have the variable's dtype; Python numbers and lists are converted to it. Duplicate
    indices apply in order. A write returns None, or with `read_value=True` the value that it left.
    """

    _kinds: ClassVar[dict[int, type[AbstractVariable]]] = {}

    def __init_subclass__(cls, kinds: tuple[int, ...] = (), **options: Any) -> None:
        super().__init_subclass__(**options)
        cls._kinds.update(dict.fromkeys(kinds, cls))

    def __init__(self, *_args: Any, **_kwargs: Any) -> None:
        """Does nothing: a creator may choose the class, so `__new__` makes the variable."""

    def _adopt(self) -> AbstractVariable:
        self.__class__ = self._kinds[lib.sw_variable_get_kind(self)]
        with _living_lock:
            return _living.setdefault(lib.sw_variable_id(self), self)

    def _run(self, op: int, indices: Any, value: Any, read_value: bool = False) -> Any:
        indices = slice_indices(indices) if op in _SLICES else index_operand(indices)
        value = index_operand(value) if op in _POOLED else operand(value, self.dtype)
        return lib.sw_variable_run(self, None, op, indices, value, read_value)

    assign = _assign(lib.SW_OP_ASSIGN, "Replaces the value with one of the same shape.")
    assign_add = _assign(lib.SW_OP_ASSIGN_ADD, "Adds a value of the same shape.")
    assign_sub = _assign(lib.SW_OP_ASSIGN_SUB, "Subtracts a value of the same shape.")

    sparse_read = _gather(lib.SW_OP_SPARSE_READ, "Returns rows, as indices.shape + shape[1:].")
    scatter_update = _scatter(lib.SW_OP_SCATTER_UPDATE, "Replaces rows, by rows or one scalar.")
    scatter_add = _scatter(lib.SW_OP_SCATTER_ADD, "Adds to rows.")
    scatter_sub = _scatter(lib.SW_OP_SCATTER_SUB, "Subtracts from rows.")
    scatter_mul = _scatter(lib.SW_OP_SCATTER_MUL, "Multiplies rows.")
    scatter_div = _scatter(lib.SW_OP_SCATTER_DIV, "Divides rows. A zero divisor is an error.")
    scatter_min = _scatter(lib.SW_OP_SCATTER_MIN, "Lowers rows. A tie or a NaN changes nothing.")
    scatter_max = _scatter(lib.SW_OP_SCATTER_MAX, "Raises rows. A tie or a NaN changes nothing.")
    batch_scatter_update = _scatter(
        lib.SW_OP_BATCH_SCATTER_UPDATE, "Replaces what indices [B..., k] pick on the axis after B."
    )

    gather_nd = _gather(lib.SW_OP_GATHER_ND, "Returns what index tuples [..., d] pick.")
    scatter_nd_update = _scatter(lib.SW_OP_SCATTER_ND_UPDATE, "Replaces what index tuples pick.")
    scatter_nd_add = _scatter(lib.SW_OP_SCATTER_ND_ADD, "Adds to what index tuples pick.")
    scatter_nd_sub = _scatter(lib.SW_OP_SCATTER_ND_SUB, "Subtracts from what index tuples pick.")

    def read_value(self) -> Array:
        """Returns a copy of the value."""
        return lib.sw_variable_run(self, None, lib.SW_OP_READ_VALUE, None, None, False)

    value = numpy = read_value

    def pooled_lookup(
        self,
        indices: Any,
        offsets: Any = None,
        mode: str = "sum",
        weights: Any = None,
        include_last_offset: bool = False,
    ) -> Any:
        """Returns the "sum" or "mean" of each bag of rows; an empty bag gives zeros.

        The bags are the lists of a Ragged, or the last axis of `indices`. Or the indices are flat,
        and `offsets` has each bag's start and, with `include_last_offset`, then the end. A sum may
        have a weight for each index.
        """
        with on_all_ranks([self]):
            if weights is not None or include_last_offset or isinstance(indices, Column):
                return lookups.read(self.bags(indices, offsets, mode, weights, include_last_offset))
            return self._run(constant("SW_OP_POOLED_", mode, "mode"), indices, offsets)

    def rows(self, indices: Any) -> Lookup:
        """Describes what `sparse_read` gives, for `pull` to read."""
        return Lookup(self, {"variable": self, "keys": lookups.key_operand(indices, self)}, indices)

    def bags(
        self,
        indices: Any,
        offsets: Any = None,
        mode: str = "sum",
        weights: Any = None,
        include_last_offset: bool = False,
    ) -> Lookup:
        """Describes what `pooled_lookup` gives, for `pull` to read."""
        fields = lookups.bag_fields(self, indices, offsets, mode, weights, include_last_offset)
        fields["variable"] = self
        return Lookup(self, fields, indices)

    def _whole(self) -> Lookup:
        return Lookup(self, {"variable": self})

    def apply_gradients(self, gradients: Any, indices: Any = None) -> None:
        """Takes one step of its optimizer, on all of it or on the rows `indices`.

        Gradients of repeated rows are summed first. One that is not finite is an error, and changes
        nothing. In a scheduled function the step is taken when the function commits.
        """
        with on_all_ranks([self]):
            lookups.apply(self._whole() if indices is None else self.rows(indices), gradients)

    def set_learning_rate(self, rate: float) -> None:
        """Sets its optimizer's rate for later steps, on every component."""
        with on_all_ranks([self]):
            lib.sw_variable_set_learning_rate(self, None, rate)

    def slots(self) -> dict[str, Array]:
        """Returns a copy of each of its optimizer's slots."""
        slots: dict[str, Array] = lib.sw_variable_slots(self, None)
        return slots

    @property
    def steps(self) -> int:
        """How many steps its optimizer has taken: 0 without one."""
        return 0 if self.optimizer is None else lib.sw_variable_steps(self, None)

    @property
    def learning_rate(self) -> float | None:
        """Its optimizer's current rate, or None without one."""
        return None if self.optimizer is None else lib.sw_variable_learning_rate(self, None)

    @functools.cached_property
    def optimizer(self) -> Optimizer | None:
        """The optimizer that it was made with."""
        return optimizer_of(lib.sw_variable_optimizer(self))

    @functools.cached_property
    def _group_layout(self) -> Layout | None:
        """Its layout, if its operations are collective."""
        return None

    @property
    def _row_shape(self) -> tuple[int, ...]:
        return self.shape[1:]

    def __getitem__(self, key: Any) -> Array:
        part: Array = self._run(lib.SW_OP_SLICE_READ, key, None)
        return part

    def __setitem__(self, key: Any, value: Any) -> None:
        self._run(lib.SW_OP_SLICE_ASSIGN, key, value)

    def __len__(self) -> int:
        if not self.shape:
            raise ArgumentTypeError("a scalar variable has no length")
        return self.shape[0]

    def _refuse_in_place(self, other: Any) -> NoReturn:
        # Otherwise NumPy would answer, and the name would become an array, the variable unchanged.
        raise ArgumentTypeError("a variable has no += and the like; use assign_add or assign")

    __iadd__ = __isub__ = __imul__ = __itruediv__ = __ifloordiv__ = __imod__ = _refuse_in_place
    __ipow__ = __imatmul__ = __iand__ = __ior__ = __ixor__ = _refuse_in_place
    __ilshift__ = __irshift__ = _refuse_in_place

    def __iter__(self) -> Any:
        return iter(self.read_value())

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        if copy is False:
            raise InvalidArgumentError("a variable converts to a snapshot, never to a reference")
        return self.read_value().astype(dtype or self.dtype, copy=False)

    def __dlpack__(self, *, copy: bool | None = None, **options: Any) -> object:
        if copy is False:
            raise BufferError("a variable converts to a snapshot, never to a reference")
        return DLPackArray(self.read_value()).__dlpack__(copy=copy, **options)

    def __dlpack_device__(self) -> tuple[int, int]:
        return DLPackArray(()).__dlpack_device__()

    def __float__(self) -> float:
        return float(self.read_value())

    def __int__(self) -> int:
        return int(self.read_value())

    def __bool__(self) -> bool:
        return bool(self.read_value())

    def __deepcopy__(self: _Self, memo: dict[int, Any]) -> _Self:
        return cast(_Self, lib.sw_variable_copy(self, None))

    def __repr__(self) -> str:
        return str(lib.sw_variable_to_string(self))

    @functools.cached_property
    def dtype(self) -> np.dtype[Any]:
        """The element type."""
        return numpy_dtype(lib.sw_variable_dtype(self))

    @functools.cached_property
    def shape(self) -> tuple[int, ...]:
        """The extent of each axis. A sharded variable's are global."""
        return lib.sw_variable_shape(self)

    @property
    def name(self) -> str:
        """The name that messages use."""
        return lib.sw_variable_name(self)

    @property
    def trainable(self) -> bool:
        """Whether optimizers should train it."""
        return lib.sw_variable_is_trainable(self)

    @property
    def synchronization(self) -> str:
        """How components are meant to relate: "auto", "on_write", "on_read" or "none"."""
        return constant_name("SW_SYNCHRONIZATION_", lib.sw_variable_synchronization(self))

    @property
    def aggregation(self) -> str:
        """How components reduce: "none", "sum", "mean" or "only_first_replica"."""
        return constant_name("SW_AGGREGATION_", lib.sw_variable_aggregation(self))

    @property
    def constraint(self) -> Function | None:
        """What your own optimizer should apply after a step. No operation calls it."""
        return lib.sw_variable_constraint(self)

    @property
    def handle(self) -> AbstractVariable:
        """What operations go through here: a component, a VariableHandle, or this variable."""
        return lib.sw_variable_handle(self, None)

    def is_initialized(self) -> bool:
        """Whether no component waits in a LazyVariableTracker."""
        return lib.sw_variable_is_initialized(self)

    def initialize(self) -> None:
        """Initializes every component that waits; when saving as non-distributed, the primary."""
        lib.sw_variable_initialize(self, None)

    def to_proto(self) -> Any:
        """Always fails: a variable has no form apart from its memory. Save a checkpoint."""
        return lib.sw_variable_to_proto(self)

    @staticmethod
    def from_proto(proto: bytes) -> Any:
        """Always fails, as `to_proto` does."""
        return lib.sw_variable_from_proto(proto)
