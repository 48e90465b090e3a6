"""The members of a cluster, wherever they run."""

from __future__ import annotations

import contextlib
import functools
import weakref
from collections.abc import Sequence
from typing import Any, NamedTuple, TypeVar

from shardwise._cluster.credentials import Credentials, credentials_struct
from shardwise._core.abi import lib
from shardwise._core.errors import ArgumentTypeError, DeadlineExceededError, InvalidArgumentError
from shardwise._core.handle import Handle
from shardwise._core.waiting import wait_until

_C = TypeVar("_C", bound="Cluster")

_ROLES: dict[str | None, int] = {
    None: lib.SW_ROLE_FROM_ENV,
    "worker": lib.SW_ROLE_WORKER,
    "ps": lib.SW_ROLE_PARAMETER_SERVER,
    "coordinator": lib.SW_ROLE_COORDINATOR,
    "evaluator": lib.SW_ROLE_EVALUATOR,
}


def role_number(role: str | None) -> int:
    """Returns the sw_role of a name. None is whatever the launcher says."""
    if role not in _ROLES:
        raise InvalidArgumentError(f"unknown role {role!r}; use 'worker' or 'ps'")
    return _ROLES[role]


def role_from_env() -> str | None:
    """Returns "coordinator", "worker", "ps" or "evaluator", as the launcher says; else None."""
    number = lib.sw_role_from_env()
    return next(role for role, its_number in _ROLES.items() if its_number == number)


class Member(NamedTuple):
    """A worker or parameter server. Its name outlives a restart; its address and pid do not."""

    name: str
    role: str
    address: str  # Empty while it has none.
    pid: int | None  # Only for a running process of a LocalCluster.


class Cluster(Handle, ctype="sw_cluster"):
    """Servers that someone else started, by their "host:port" addresses."""

    def __init__(
        self,
        workers: Sequence[str] = (),
        ps: Sequence[str] = (),
        credentials: Credentials | None = None,
    ) -> None:
        self._take(lib.sw_cluster_create(credentials_struct(credentials)))
        self._bind_to_process()
        for role, addresses in (("worker", workers), ("ps", ps)):
            if isinstance(addresses, str | int):
                raise ArgumentTypeError(f"give a list of {role} addresses, not {addresses!r}")
            for index, address in enumerate(addresses):
                self.set_member(f"{role}:{index}", address, role)

    @staticmethod
    def from_env(credentials: Credentials | None = None, timeout: float | None = 300) -> Cluster:
        """Returns the cluster that TF_CONFIG, Slurm or mpiexec describes, once it has addresses."""
        cluster: Cluster = lib.sw_cluster_from_env(credentials_struct(credentials))
        cluster._finish_starting(timeout)
        return cluster

    def _finish_starting(self, timeout: float | None) -> None:
        self._bind_to_process()
        try:
            self.wait_ready(timeout)
        except BaseException:
            self.close()
            raise

    def _is_ready(self, seconds: float) -> bool:
        return lib.sw_cluster_wait_ready(self, seconds)

    def wait_ready(self, timeout: float | None = None) -> None:
        """Waits until every member has an address, as it does again after a restart."""
        if not wait_until(self._is_ready, timeout):
            absent = ", ".join(member.name for member in self.members if not member.address)
            raise DeadlineExceededError(f"no word from {absent} in {timeout} s")

    @property
    def members(self) -> list[Member]:
        """The members as they are now, in the order that they joined."""
        return [Member(**fields) for fields in lib.sw_cluster_members(self)]

    def set_member(self, name: str, address: str, role: str = "worker") -> None:
        """Adds a server, or gives the one of that name a new address."""
        lib.sw_cluster_set_member(self, role_number(role), name, address)

    def remove_member(self, name: str) -> None:
        """Removes a member for good. The other workers take over its work."""
        lib.sw_cluster_remove_member(self, name)

    def close(self) -> None:
        """Closes the jobs on it, and ends whatever processes it started. It may be called again."""
        if not self._address:
            return
        with contextlib.ExitStack() as endings:
            endings.callback(self._end_members)
            for coordinator in self._jobs:
                endings.callback(coordinator._at_exit)

    @functools.cached_property
    def _jobs(self) -> weakref.WeakSet[Handle]:
        """The coordinators whose last checkpoint needs the servers."""
        return weakref.WeakSet()

    def _end_members(self) -> None:
        lib.sw_cluster_close(self)
        self._release()

    def _at_exit(self) -> None:
        self.close()

    def __enter__(self: _C) -> _C:
        return self

    def __exit__(self, *exception: Any) -> None:
        self.close()

    def __repr__(self) -> str:
        if not self._address:
            return f"<{type(self).__name__}, closed>"
        roles = [member.role for member in self.members]
        return f"{type(self).__name__}(workers={roles.count('worker')}, ps={roles.count('ps')})"
