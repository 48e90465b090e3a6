"""A cluster of child processes."""

from __future__ import annotations

import os
import sys
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

from shardwise._cluster.cluster import Cluster
from shardwise._core.abi import lib
from shardwise._core.library import tool_path
from shardwise._core.sizes import Size, byte_size

if TYPE_CHECKING:
    from shardwise import _calls


class LocalCluster(Cluster):
    """Workers and parameter servers as real processes on this machine, behind a new token.

    One that dies is restarted, unless `restart` is false. All of them end with the cluster, or with
    this process, however it ends. Workers run this Python, with this `sys.path`; give another
    `worker_command` for functions in another language. `env` adds to their environment.
    `ps_memory` is each parameter server's limit, as `memory` is a Server's.
    """

    def __init__(
        self,
        workers: int = 2,
        ps: int = 1,
        *,
        worker_command: Sequence[str | os.PathLike[str]] | None = None,
        env: Mapping[str, str] | None = None,
        restart: bool = True,
        timeout: float | None = 300,
        ps_memory: Size | None = None,
    ) -> None:
        memory = byte_size("ps_memory", ps_memory)
        ps_flags = [] if memory is None else ["--memory", str(memory)]
        environment = dict(env or {})
        if worker_command is None:
            worker_command = [sys.executable, "-m", "shardwise.worker"]
            environment.setdefault("PYTHONPATH", os.pathsep.join(map(os.path.abspath, sys.path)))
        options: _calls.sw_local_cluster_options = {
            "workers": workers,
            "parameter_servers": ps,
            "worker_command": worker_command,
            "parameter_server_command": [tool_path(), "serve", *ps_flags],
            "environment": [f"{name}={value}" for name, value in environment.items()],
            "no_restart": not restart,
        }
        self._take(lib.sw_cluster_start_local(options))
        self._finish_starting(timeout)

    def add_worker(self) -> str:
        """Starts one more worker, and returns its name without waiting for it."""
        return str(lib.sw_cluster_add_worker(self))

    def add_ps(self) -> str:
        """Starts one more parameter server, and returns its name without waiting for it."""
        return str(lib.sw_cluster_add_parameter_server(self))

    @property
    def worker_pids(self) -> list[int]:
        """The process of each worker that is running."""
        return self._pids("worker")

    @property
    def ps_pids(self) -> list[int]:
        """The process of each parameter server that is running."""
        return self._pids("ps")

    def _pids(self, role: str) -> list[int]:
        return [member.pid for member in self.members if member.role == role and member.pid]
