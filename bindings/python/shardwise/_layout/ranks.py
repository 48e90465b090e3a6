"""Keeps the ranks of a group in step when Python refuses one rank's arguments."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator

from shardwise._core.abi import lib
from shardwise._core.errors import Error
from shardwise._layout.group import Group
from shardwise._layout.layout import Layout
from shardwise._layout.mesh import Mesh

_ALONE = contextlib.nullcontext()


@contextlib.contextmanager
def _telling(group: Group) -> Iterator[None]:
    before = lib.sw_group_exchange_count(group)
    try:
        yield
    except Exception as exception:
        if lib.sw_group_exchange_count(group) == before:
            with contextlib.suppress(Error):
                group.fail(exception)
        raise


def all_ranks_or_none(place: object) -> contextlib.AbstractContextManager[None]:
    """Surrounds one collective call on a layout or a mesh, and the work on its arguments.

    An exception that comes before the call has reached the other ranks is passed on to them.
    """
    mesh = place.mesh if isinstance(place, Layout) else place
    return _telling(mesh.group) if isinstance(mesh, Mesh) and mesh.group is not None else _ALONE
