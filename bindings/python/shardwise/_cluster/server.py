"""Workers and parameter servers in this process."""

from __future__ import annotations

import functools
import os
from typing import TYPE_CHECKING, Any, NamedTuple

from shardwise._cluster.cluster import role_number
from shardwise._cluster.credentials import Credentials, credentials_struct
from shardwise._core.abi import lib, raw
from shardwise._core.errors import describe_exception
from shardwise._core.functions import Function
from shardwise._core.garbage import collector
from shardwise._core.handle import Handle
from shardwise._core.scopes import Scope
from shardwise._core.sizes import Size, byte_size
from shardwise._core.waiting import wait_until

if TYPE_CHECKING:
    from shardwise import _calls


class Task(Handle, ctype="sw_task"):
    """One attempt at a function, for a caller that drives a worker itself.

    with task.scope:
        task.finish(task.function(*task.args, **task.kwargs))
    """

    @property
    def name(self) -> str:
        """The name under which the function was scheduled."""
        return lib.sw_function_name(lib.sw_task_function(self))

    @property
    def function(self) -> Function:
        """The function, as this process's registry resolves it."""
        leaf = raw.sw_function_to_value(lib.sw_task_function(self))
        return lib.sw_function_from_value(leaf)

    @functools.cached_property
    def _arguments(self) -> Any:
        given = lib.sw_task_args(self)
        return given if isinstance(given, dict) else {"args": given, "kwargs": {}}

    @property
    def args(self) -> tuple[Any, ...]:
        """The positional arguments."""
        return tuple(self._arguments["args"])

    @property
    def kwargs(self) -> dict[str, Any]:
        """The keyword arguments."""
        return dict(self._arguments["kwargs"])

    @property
    def scope(self) -> Scope:
        """The scope in which its variables and iterators must be used."""
        return lib.sw_scope_share(lib.sw_task_scope(self))

    def finish(self, result: Any = None) -> None:
        """Ends the attempt with a result, so that it can commit."""
        lib.sw_task_finish(self, result)

    def fail(self, exception: BaseException) -> None:
        """Ends the attempt with an error, dropping its updates and draws."""
        lib.sw_task_fail(self, *describe_exception(exception))


class Server(Handle, ctype="sw_server"):
    """A "worker" or a "ps" that listens on `address`, by default a free port on loopback.

    Without a role, the launcher gives it, and the address. A worker runs functions only inside
    `run`, or for whoever calls `take_task`.

    It holds at most `memory` of variables, updates and results: bytes, or text such as "4G". By
    default that is most of what the system allows. Work past it is RESOURCE_EXHAUSTED.
    """

    def __init__(
        self,
        role: str | None = None,
        address: str | None = None,
        credentials: Credentials | None = None,
        *,
        memory: Size | None = None,
    ) -> None:
        struct = credentials_struct(credentials)
        options: _calls.sw_server_options = {"memory": byte_size("memory", memory)}
        number = role_number(role)
        self._take(lib.sw_server_create_with_options(number, address or "", struct, options))
        self._bind_to_process()

    @property
    def role(self) -> str:
        """Either "worker" or "ps"."""
        return "worker" if lib.sw_server_role(self) == lib.SW_ROLE_WORKER else "ps"

    @property
    def address(self) -> str:
        """The "host:port" that was bound."""
        return lib.sw_server_address(self)

    @property
    def stopped(self) -> bool:
        """Whether it was closed, or a drain is over."""
        return lib.sw_server_is_stopped(self)

    def run(self, timeout: float | None = None) -> bool:
        """Serves on this thread until it has stopped, or for `timeout`. Returns `stopped`."""

        def has_stopped(seconds: float) -> bool:
            collector.collect_if_due()
            return lib.sw_server_run(self, seconds)

        return wait_until(has_stopped, timeout)

    def take_task(self, timeout: float | None = None) -> Task | None:
        """Returns a worker's next task; None after `timeout`, or once it has stopped."""
        task: Task | None = None

        def has_one(seconds: float) -> bool:
            nonlocal task
            collector.collect_if_due()
            task = lib.sw_server_take_task(self, seconds)
            return task is not None or self.stopped

        wait_until(has_one, timeout)
        return task

    def drain(self) -> None:
        """Starts an orderly stop: a worker finishes its function, and hands back the rest."""
        lib.sw_server_drain(self)

    def close(self) -> None:
        """Stops at once. To a coordinator this is a crash, unless a drain is over."""
        if self._address:
            lib.sw_server_stop(self)

    def _at_exit(self) -> None:
        self.close()

    def __enter__(self) -> Server:
        return self

    def __exit__(self, *exception: Any) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"Server({self.role!r}, {self.address!r})"


class TaskInfo(NamedTuple):
    """The scheduled function that is running."""

    worker: str
    attempt: int  # No two attempts of one coordinator have the same number.
    cancelled: bool  # Nothing that it does will count, so it may as well return.


def current_task() -> TaskInfo | None:
    """Describes the scheduled function that this thread is in, as it is now; outside one, None."""
    fields = lib.sw_current_task(None)
    return None if fields is None else TaskInfo(**fields)


def query_status(
    address: str | os.PathLike[str] = "",
    credentials: Credentials | None = None,
    timeout: float = 10,
) -> dict[str, Any]:
    """Returns a server's counters, and under "coordinator" its coordinator's status.

    Without an address it asks this user's one LocalCluster, in whichever process. Given a job's
    folder, it returns what that says under "job", and "coordinator" if one runs the job.
    """
    status: dict[str, Any] = lib.sw_query_status(address, credentials_struct(credentials), timeout)
    return status


def load_plugin(path: str | os.PathLike[str]) -> None:
    """Loads a shared library, whose `sw_plugin_init` registers functions in this process."""
    lib.sw_load_plugin(path)
