"""Saving and restoring a program's state."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager
from typing import TYPE_CHECKING, Any, Literal, overload

from shardwise._checkpoint.files import Checkpoint
from shardwise._checkpoint.outline import (
    fill_outline,
    is_big_int,
    leaves_of,
    outline_of,
    plain_state,
    with_leaves,
)
from shardwise._checkpoint.progress import Path, Progress, watching
from shardwise._checkpoint.saving import Saving, wait_at_exit
from shardwise._core.abi import lib
from shardwise._core.arrays import Array, TensorSpec
from shardwise._core.errors import InvalidArgumentError
from shardwise._core.handle import Handle
from shardwise._dtensor.tensor import DTensor
from shardwise._layout.ranks import all_ranks_or_none
from shardwise._values.kinds import ShardedVariable

if TYPE_CHECKING:
    from shardwise import _calls


def _is_off_host(leaf: Any) -> bool:
    """Whether it is one of PyTorch's tensors, on a device other than the CPU."""
    return getattr(leaf, "is_cpu", True) is False


def _check_is_whole(leaf: Any) -> None:
    if hasattr(type(leaf), "device_mesh"):
        raise InvalidArgumentError(
            "the state has one of PyTorch's DTensors; use its full_tensor(), or save it with "
            "torch.distributed.checkpoint, whose folders Shardwise reads"
        )


def _leaf_to_save(leaf: Any) -> Any:
    _check_is_whole(leaf)
    if is_big_int(leaf):
        return hex(leaf)
    return leaf.cpu() if _is_off_host(leaf) else leaf


def _leaf_to_restore(leaf: Any) -> Any:
    _check_is_whole(leaf)
    if is_big_int(leaf):
        return 0
    return TensorSpec(leaf.shape, leaf.dtype) if _is_off_host(leaf) else leaf


def _restored_leaf(model: Any, leaf: Any) -> Any:
    if isinstance(model, Handle) and not isinstance(model, DTensor):
        return model  # It changed in place.
    return int(leaf, 16) if type(model) is int and isinstance(leaf, str) else leaf


def _on_all_ranks(state: Any) -> AbstractContextManager[None]:
    layouts = (
        leaf.layout for leaf in leaves_of(state) if isinstance(leaf, DTensor | ShardedVariable)
    )
    return all_ranks_or_none(next((one for one in layouts if one.mesh.group is not None), None))


def save_arguments(
    state: Any,
    metadata: Mapping[str, str] | None,
    force: bool,
    sync: bool,
    progress: Progress | None,
    wait: bool,
) -> tuple[Any, _calls.sw_save_options]:
    """Returns the state and the options for a function such as sw_save."""
    plain = plain_state(state, _leaf_to_save)
    return plain, {
        "metadata": None if metadata is None else dict(metadata),
        "progress": watching(progress) if wait or progress is not None else None,
        "force": force,
        "no_sync": not sync,
        "outline": outline_of(state),
    }


def restore_arguments(
    state: Any, strict: bool, progress: Progress | None
) -> tuple[Any, _calls.sw_restore_options]:
    """Returns the state and the options for a function such as sw_restore_with_options."""
    plain = plain_state(state, _leaf_to_restore)
    return plain, {"progress": watching(progress), "strict": strict, "big_ints_as_text": True}


def restored_state(state: Any, restored: Any, messages: list[str]) -> Any:
    """Takes the results of such a function: warns, and returns the state that the caller gets."""
    for message in messages:
        warnings.warn(message, stacklevel=3)
    return with_leaves(state, restored, _restored_leaf)


def read_state(
    checkpoint: Checkpoint, array: Callable[[Array], Any], progress: Progress | None
) -> Any:
    """Returns the nest that a checkpoint holds, with `array` applied to each array."""
    plain, outline = lib.sw_checkpoint_read_state(checkpoint, watching(progress))
    return fill_outline(outline, plain, array)


@overload
def save(
    path: Path,
    state: Any,
    *,
    metadata: Mapping[str, str] | None = None,
    force: bool = False,
    sync: bool = True,
    progress: Progress | None = None,
    wait: Literal[True] = True,
) -> None: ...
@overload
def save(
    path: Path,
    state: Any,
    *,
    metadata: Mapping[str, str] | None = None,
    force: bool = False,
    sync: bool = True,
    progress: Progress | None = None,
    wait: Literal[False],
) -> Saving: ...
@overload
def save(
    path: Path,
    state: Any,
    *,
    metadata: Mapping[str, str] | None = None,
    force: bool = False,
    sync: bool = True,
    progress: Progress | None = None,
    wait: bool,
) -> Saving | None: ...
def save(
    path: Path,
    state: Any,
    *,
    metadata: Mapping[str, str] | None = None,
    force: bool = False,
    sync: bool = True,
    progress: Progress | None = None,
    wait: bool = True,
) -> Saving | None:
    """Saves a nest of arrays, distributed tensors, variables, tables, iterators and plain values.

    Keys are strings or integers, and a leaf's name is its keys and indices joined by dots. `path`
    becomes a sharded folder, or one file if it ends in .safetensors, .npz or .npy. An earlier save
    there is replaced in one step; replacing any other folder takes `force`. On a mesh over a group,
    every rank calls this. `path` may be s3://bucket/key.

    With `wait=False` it returns a `Saving` once the state may change, and another thread writes it
    and calls `progress`. Arrays and variables are copied first; a table keeps only what changes.
    """
    with _on_all_ranks(state):
        arguments = save_arguments(state, metadata, force, sync, progress, wait)
        if not wait:
            wait_at_exit()
            return lib.sw_start_save(None, path, *arguments)
        lib.sw_save(None, path, *arguments)
        return None


def restore(
    path: Path, state: Any, *, strict: bool = False, progress: Progress | None = None
) -> Any:
    """Returns `state` with what a checkpoint of any format and layout holds for its leaves.

    Variables, tables and iterators change in place. Any other leaf, or a TensorSpec, is the model
    for a new one: a distributed tensor gives its layout. All is checked before anything changes.
    An optimizer whose state was not saved starts afresh, with a warning.

    Saved leaves that `state` lacks are left behind: with a warning if it has None or an empty
    container in their place, as a fresh optimizer does. With `strict`, any is an error.
    """
    with _on_all_ranks(state):
        results = lib.sw_restore_with_options(
            None, path, *restore_arguments(state, strict, progress)
        )
    return restored_state(state, *results)


def load_state(
    path: Path,
    *,
    dtype: Any = None,
    skip_unsupported: bool = False,
    progress: Progress | None = None,
) -> Any:
    """Returns the nest that `save` or `torch.save` was given, with no template and no unpickling.

    Tensors and variables come as NumPy arrays, tables as dicts of them, and iterators as bytes. Any
    other checkpoint gives a dict of its tensors. `dtype` and `skip_unsupported` are as for
    `Checkpoint`.
    """
    with Checkpoint(path, dtype=dtype, skip_unsupported=skip_unsupported) as checkpoint:
        return read_state(checkpoint, lambda array: array, progress)
