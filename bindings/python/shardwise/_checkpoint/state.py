"""Saving and restoring a program's state."""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import AbstractContextManager
from typing import TYPE_CHECKING, Any

from shardwise._checkpoint.progress import Path, Progress, watching
from shardwise._core.abi import lib
from shardwise._core.handle import Handle
from shardwise._core.values import flatten, pack_sequence_as
from shardwise._dtensor.tensor import DTensor
from shardwise._layout.ranks import all_ranks_or_none
from shardwise._values.kinds import ShardedVariable

if TYPE_CHECKING:
    from shardwise import _calls


def plain_state(state: Any) -> Any:
    """Returns the nest in plain containers, such as a dict for an OrderedDict."""
    return pack_sequence_as(state, flatten(state))


def keep_identities(state: Any, restored: Any) -> Any:
    """Returns `restored`, with the caller's own objects for the leaves that changed in place."""
    pairs = zip(flatten(state), flatten(restored), strict=True)
    leaves = [
        old if isinstance(old, Handle) and not isinstance(old, DTensor) else new
        for old, new in pairs
    ]
    return pack_sequence_as(state, leaves)


def _on_all_ranks(state: Any) -> AbstractContextManager[None]:
    layouts = (
        leaf.layout for leaf in flatten(state) if isinstance(leaf, DTensor | ShardedVariable)
    )
    return all_ranks_or_none(next((one for one in layouts if one.mesh.group is not None), None))


def save_options(
    metadata: Mapping[str, str] | None, force: bool, sync: bool, progress: Progress | None
) -> _calls.sw_save_options:
    """Returns the argument for an sw_save_options."""
    return {
        "metadata": None if metadata is None else dict(metadata),
        "progress": watching(progress),
        "force": force,
        "no_sync": not sync,
    }


def save(
    path: Path,
    state: Any,
    *,
    metadata: Mapping[str, str] | None = None,
    force: bool = False,
    sync: bool = True,
    progress: Progress | None = None,
) -> None:
    """Saves a nest of arrays, distributed tensors, variables, iterators, numbers and strings.

    A leaf's name is its keys and indices joined by dots. `path` becomes a sharded folder, or one
    file if it ends in .safetensors, .npz or .npy. An earlier save there is replaced in one step;
    replacing any other folder takes `force`. On a mesh over a group, every rank calls this.
    """
    with _on_all_ranks(state):
        options = save_options(metadata, force, sync, progress)
        lib.sw_save(None, path, plain_state(state), options)


def restore(path: Path, state: Any, *, progress: Progress | None = None) -> Any:
    """Returns `state` with what a checkpoint of any format and layout holds for its leaves.

    Variables and iterators change in place. Any other leaf, or a TensorSpec, is the model for a new
    one: a distributed tensor gives its layout. Everything is checked before anything changes.
    """
    with _on_all_ranks(state):
        restored = lib.sw_restore(None, path, plain_state(state), watching(progress))
    return keep_identities(state, restored)
