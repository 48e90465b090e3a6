"""Groups of processes, over which a mesh can spread."""

from __future__ import annotations

import contextlib
import functools
import importlib
import os
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

from shardwise._core.abi import lib
from shardwise._core.arrays import Array
from shardwise._core.errors import ArgumentTypeError, describe_exception
from shardwise._core.handle import Handle
from shardwise._layout.frameworks import import_framework

AllToAll = Callable[[Array, Array, list[int], list[int]], object]


class Group(Handle, ctype="sw_group"):
    """The processes of one job, for `Mesh(..., group=group)`. See also `mpi_world`.

    Operations that move data on such a mesh are collective: every rank of the group calls them, in
    the same order, even a rank that holds no shard.
    """

    def __init__(self, rank: int, size: int, all_to_all: AllToAll) -> None:
        """Makes a group on the caller's own engine.

        `all_to_all(receive, send, receive_sizes, send_sizes)` gets two uint8 vectors, each cut into
        a consecutive run for every rank, and fills `receive`.
        """
        if not callable(all_to_all):
            raise ArgumentTypeError(f"all_to_all must be a function, not {all_to_all!r}")

        def call(*args: Any) -> None:  # Whatever it returns need not cross the C ABI.
            all_to_all(*args)

        self._take(lib.sw_group_create(rank, size, call))

    @staticmethod
    def from_mpi(comm: Any) -> Group:
        """Returns a group of the ranks of an mpi4py communicator. Collective over them."""
        mpi = sys.modules.get("mpi4py.MPI")
        if mpi is None or not isinstance(comm, mpi.Comm):
            raise ArgumentTypeError(f"expected an mpi4py communicator, not {type(comm).__name__}")
        return lib.sw_group_from_mpi_comm(mpi._addressof(comm))

    @staticmethod
    def from_torch(process_group: Any = None) -> Group:
        """Returns a group on a torch.distributed one for CPU tensors, by default its world."""
        torch, dist = import_framework("torch"), import_framework("torch.distributed")

        def all_to_all(receive: Array, send: Array, *sizes: list[int]) -> None:
            tensors = torch.from_numpy(receive), torch.from_numpy(send)
            dist.all_to_all_single(*tensors, *sizes, group=process_group)

        return Group(dist.get_rank(process_group), dist.get_world_size(process_group), all_to_all)

    @property
    def rank(self) -> int:
        """This process's number in the group."""
        return lib.sw_group_rank(self)

    @property
    def size(self) -> int:
        """The number of ranks."""
        return lib.sw_group_size(self)

    def barrier(self) -> None:
        """Waits until every rank has called it."""
        lib.sw_group_barrier(self)

    def fail(self, exception: BaseException) -> None:
        """Takes the place of a collective call that this rank cannot make, so that none waits.

        This call and the other ranks' raise the same Error, which names the rank.
        """
        traceback = exception.__traceback__
        error = lib.sw_error_create(*describe_exception(exception))
        try:
            lib.sw_group_fail(self, error)
        finally:
            exception.__traceback__ = traceback

    def __repr__(self) -> str:
        return f"<Group, rank {self.rank} of {self.size}>"


@functools.cache
def mpi_world() -> Group:
    """Returns the group of all ranks of this MPI job. The first call is collective.

    MPI is initialized if no one has yet, and then finalized at exit.
    """
    # A process can run only one MPI library, and mpi4py would not adopt ours if it came second. So
    # where it is installed it chooses. It raises if it finds none, and then our advice is better.
    if not os.environ.get("SHARDWISE_MPI_LIBRARY"):
        with contextlib.suppress(ImportError, RuntimeError):
            importlib.import_module("mpi4py.MPI")
    return lib.sw_mpi_world(Path(sys.prefix, "lib"))
