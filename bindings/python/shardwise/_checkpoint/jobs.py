"""A job's folder, from outside the job."""

from __future__ import annotations

from typing import Any, NamedTuple

from shardwise._checkpoint.outline import plain_state
from shardwise._checkpoint.progress import Path
from shardwise._core.abi import lib
from shardwise._core.errors import ArgumentTypeError


class Followed(NamedTuple):
    """How far `follow_job` has got."""

    checkpoint: str  # The name of the job's newest. Empty if it has none yet.
    digest: str
    increments: int  # How many were applied.
    gap: bool  # No increments led here from the call before, so all was restored.


def follow_job(job: Path, state: Any, since: Followed | None = None) -> Followed:
    """Gives the variables and tables of `state` the values of the job's newest checkpoint.

    With `since`, the last call's result, it reads only the increments that they lack. They have no
    optimizer and no `max_rows`. After an error, call it again with the same `since`.
    """
    if not isinstance(since, Followed | None):
        raise ArgumentTypeError(f"since is what follow_job returned, not {type(since).__name__}")
    leaves = plain_state(state, lambda leaf: leaf)
    return Followed(**lib.sw_follow_job(None, job, leaves, since.digest if since else ""))


def remove_job(job: Path) -> None:
    """Deletes a job's records and checkpoints, and nothing else. No program may be running it."""
    lib.sw_remove_job(job)
