"""The replicate context, and the functions that find and leave it."""

from __future__ import annotations

import threading
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, cast

from shardwise._core.abi import constant, lib
from shardwise._core.arrays import Array
from shardwise._core.errors import ArgumentTypeError, DeadlineExceededError, describe_exception
from shardwise._core.handle import Handle
from shardwise._core.scopes import Scope
from shardwise._core.waiting import wait_until
from shardwise._layout.mesh import Mesh

if TYPE_CHECKING:
    from shardwise import _calls

Dims = str | Sequence[str] | None


class Frame(Handle, ctype="sw_frame"):
    """A function frame, which stands where TensorFlow has a graph. See `function_frame`."""

    @property
    def name(self) -> str:
        """What it was opened as. That of a run of replicas is "replicate"."""
        return lib.sw_frame_name(self)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Frame) and lib.sw_frame_equal(self, other)

    def __hash__(self) -> int:
        return hash(self.name)

    def __repr__(self) -> str:
        return f"Frame({self.name!r})"


class ReplicateContext(Handle, ctype="sw_replica"):
    """One replica of a run: who it is, and its collectives. See `enclosing_tpu_context`.

    A collective's members are the replicas that differ only along `dims`: the name of a mesh
    dimension, several (major first), or None for all. Each member must make the same call. Results
    are new arrays. `op` is "sum", "mean", "product", "min" or "max", and is folded in member order.
    """

    @property
    def replica_id(self) -> int:
        """The replica's position in the mesh."""
        return lib.sw_replica_id(self)

    @property
    def num_replicas(self) -> int:
        """The size of the mesh, on all ranks."""
        return lib.sw_replica_num_replicas(self)

    @property
    def coordinates(self) -> tuple[int, ...]:
        """The replica's coordinate along each mesh dimension."""
        return tuple(lib.sw_replica_coordinates(self) or ())

    @property
    def device(self) -> str:
        """The canonical name of the replica's device."""
        return lib.sw_replica_device(self)

    @property
    def mesh(self) -> Mesh:
        """The mesh that the replicas cover."""
        return lib.sw_replica_mesh(self)

    def replicated_handle(self, variable: Any) -> Any:
        """Returns a handle over all of a variable's components; each replica touches its own."""
        return lib.sw_variable_handle(variable, self.scope())

    def all_reduce(self, x: Any, op: str = "sum", *, dims: Dims = None) -> Array:
        """Returns the reduction of every member's `x`."""
        return self._run("all_reduce", x, op=op, dims=dims)

    def all_gather(self, x: Any, axis: int = 0, *, dims: Dims = None) -> Array:
        """Returns every member's `x` joined along `axis`, where they may differ in extent.

        Scalars join into a vector.
        """
        return self._run("all_gather", x, concat_axis=axis, dims=dims)

    def reduce_scatter(self, x: Any, op: str = "sum", axis: int = 0, *, dims: Dims = None) -> Array:
        """Returns this member's equal part, along `axis`, of the reduction of every `x`."""
        return self._run("reduce_scatter", x, op=op, split_axis=axis, dims=dims)

    def all_to_all(
        self, x: Any, split_axis: int = 0, concat_axis: int = 0, *, dims: Dims = None
    ) -> Array:
        """Sends each member its equal part of `x`, and returns the parts received, joined."""
        return self._run("all_to_all", x, split_axis=split_axis, concat_axis=concat_axis, dims=dims)

    def broadcast(self, x: Any, root: int = 0, *, dims: Dims = None) -> Array:
        """Returns the `x` of member number `root`. The others' are ignored, and may be None."""
        return self._run("broadcast", x, root=root, dims=dims)

    def barrier(self, *, dims: Dims = None) -> None:
        """Waits until every member has called it."""
        self._run("barrier", None, dims=dims)

    def start(
        self,
        collective: str,
        x: Any = None,
        *,
        op: str = "sum",
        split_axis: int = 0,
        concat_axis: int = 0,
        root: int = 0,
        dims: Dims = None,
    ) -> None:
        """Begins the collective of that name. Leave `x` unchanged until `wait` has returned."""
        if None in (split_axis, concat_axis, root):
            raise ArgumentTypeError("an axis or a root must be an integer, not None")
        options: _calls.sw_collective_options = {
            "dims": _dimension_names(dims),
            "reduction": 0 if op == "sum" else constant("SW_REDUCTION_", op, "reduction", least=1),
            "split_axis": split_axis,
            "concat_axis": concat_axis,
            "root": root,
        }
        kind = constant("SW_COLLECTIVE_", collective, "collective")
        lib.sw_replica_start(self, kind, x, options)

    def wait(self, timeout: float | None = None) -> Array | None:
        """Returns the result of the collective that was started, which for a barrier is None.

        After `timeout` seconds it raises DeadlineExceededError, and can be called again.
        """
        result: Array | None = None

        def poll(seconds: float) -> object:
            nonlocal result
            done, result = lib.sw_replica_wait(self, seconds)
            return done

        if timeout is None and threading.current_thread() is not threading.main_thread():
            poll(-1)  # Only the main thread hears Ctrl-C, so no other need wake for it.
        elif not wait_until(poll, timeout):
            raise DeadlineExceededError(f"replica {self.replica_id} still waits for its peers")
        return result

    def scope(self) -> Scope:
        """Returns the scope for this replica's work. `replicate` has entered it already."""
        return lib.sw_replica_scope(self)

    def finish(self, failure: BaseException | None = None) -> None:
        """Ends a replica that came from `Replicas.open`, well or with `failure`."""
        error = None if failure is None else lib.sw_error_create(*describe_exception(failure))
        lib.sw_replica_finish(self, error)

    def _run(self, collective: str, x: Any, **options: Any) -> Array:
        self.start(collective, x, **options)
        return cast(Array, self.wait())

    def __eq__(self, other: object) -> bool:
        return isinstance(other, ReplicateContext) and lib.sw_replica_equal(self, other)

    def __hash__(self) -> int:
        return hash((self.replica_id, self.num_replicas))

    def __repr__(self) -> str:
        return f"<ReplicateContext of replica {self.replica_id} of {self.num_replicas}>"


def _dimension_names(dims: Dims) -> list[str] | None:
    if dims is None:
        return None
    if isinstance(dims, str):
        return [dims]
    if isinstance(dims, Sequence) and dims:
        return list(dims)
    raise ArgumentTypeError(f"dims must name mesh dimensions, or be None for all, not {dims!r}")


def enclosing_tpu_context() -> ReplicateContext | None:
    """Returns the innermost replicate context, through any scopes inside it, or None."""
    return lib.sw_enclosing_tpu_context(None)


def enclosing_tpu_context_and_frame() -> tuple[ReplicateContext, Frame] | tuple[None, None]:
    """Returns that context with the frame that it lies directly in, or (None, None)."""
    context, frame = lib.sw_enclosing_tpu_context_and_frame(None)
    return context, frame


def outside_or_skip_tpu_context() -> Scope:
    """Returns this thread's scope without its innermost replicate context, for a `with` block."""
    return lib.sw_outside_or_skip_tpu_context(None)


def function_frame(name: str) -> Scope:
    """Returns a new frame inside this thread's scope, for a `with` block."""
    return lib.sw_scope_with_frame(None, name)


def current_frame() -> Frame | None:
    """Returns the innermost frame, such as that of `replicate`, or None."""
    return lib.sw_current_frame(None)
