"""A cluster whose processes Ray places and restarts."""

from __future__ import annotations

import importlib
import threading
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any

from shardwise._cluster.cluster import Cluster
from shardwise._cluster.credentials import Credentials
from shardwise._cluster.server import Server
from shardwise._core.errors import (
    Error,
    FailedPreconditionError,
    InvalidArgumentError,
    UnavailableError,
)


def _scratch_folder() -> AbstractContextManager[str]:
    import tempfile  # Every worker imports this module, and tempfile takes 10 ms.

    return tempfile.TemporaryDirectory()


class _ServerActor:
    """Runs in a Ray worker process. Ray calls `__init__` again each time that it restarts it."""

    def __init__(self, role: str, files: Mapping[str, bytes]) -> None:
        host = importlib.import_module("ray").util.get_node_ip_address()
        address = f"[{host}]:0" if ":" in host else f"{host}:0"
        with _scratch_folder() as folder:
            for name, contents in files.items():
                Path(folder, name).write_bytes(contents)
            self._server = Server(role, address, Credentials(folder))

    def serve(self, known_address: str) -> str:
        """Serves if the caller knows where. Otherwise, as after a restart, returns the address."""
        if known_address != self._server.address:
            return self._server.address
        self._server.run()
        return ""


class RayCluster(Cluster):
    """Workers and parameter servers as actors on the current Ray connection.

    Ray places them, and restarts any that die. `resources` is what each worker needs, in Ray's
    terms, such as {"CPU": 2, "GPU": 1}; the default is one CPU. A parameter server reserves
    `ps_resources`, by default nothing. They speak TLS, with new credentials unless given a folder.
    """

    def __init__(
        self,
        workers: int = 2,
        ps: int = 1,
        resources: Mapping[str, float] | None = None,
        *,
        ps_resources: Mapping[str, float] | None = None,
        credentials: Credentials | None = None,
        timeout: float | None = 300,
    ) -> None:
        self._ray = _connected_ray()
        self._actors: dict[str, Any] = {}
        self._lock = threading.Lock()
        self._failure = ""
        if min(workers, ps) < 0:
            raise InvalidArgumentError(f"a cluster cannot have {min(workers, ps)} servers")
        with _scratch_folder() as scratch:
            credentials = credentials or Credentials.generate(Path(scratch, "credentials"))
            super().__init__(credentials=credentials)
            files = _files_of(credentials)
        try:
            for index in range(workers):
                self._start("worker", index, files, {"CPU": 1, **(resources or {})})
            for index in range(ps):
                self._start("ps", index, files, {"CPU": 0, **(ps_resources or {})})
        except BaseException:
            self.close()
            raise
        self._finish_starting(timeout)

    def _start(self, role: str, index: int, files: Any, needs: dict[str, float]) -> None:
        options = {
            "num_cpus": needs.pop("CPU"),
            "num_gpus": needs.pop("GPU", 0),
            "memory": needs.pop("memory", None),
            "resources": needs,
            "max_restarts": -1,
        }
        name = f"{role}:{index}"
        actor = self._ray.remote(_ServerActor).options(**options).remote(role, files)
        self._actors[name] = actor
        self.set_member(name, "", role)
        threading.Thread(target=self._follow, args=(name, role, actor), daemon=True).start()

    def _follow(self, name: str, role: str, actor: Any) -> None:
        """Keeps a member's address current. Ray repeats the call on each restart of the actor."""
        serve, address = actor.serve.options(max_task_retries=-1), ""
        try:
            while address := self._ray.get(serve.remote(address)):
                with self._lock:
                    if name not in self._actors:
                        return
                    self.set_member(name, address, role)
        except (self._ray.exceptions.RayError, Error) as error:  # It is gone for good.
            with self._lock:
                if name in self._actors and not address:
                    self._failure = f"{name} could not start on Ray: {error}"

    def _is_ready(self, seconds: float) -> bool:
        if self._failure:
            raise UnavailableError(self._failure)
        return super()._is_ready(seconds)

    def _end(self, chosen: Callable[[str], bool]) -> None:
        with self._lock:
            actors = [self._actors.pop(name) for name in list(self._actors) if chosen(name)]
        for actor in actors if self._ray.is_initialized() else ():
            self._ray.kill(actor)

    def remove_member(self, name: str) -> None:
        """Removes a member for good, and ends its actor. The other workers take over its work."""
        self._end(lambda known: known == name)
        super().remove_member(name)

    def _end_members(self) -> None:
        self._end(lambda _: True)
        super()._end_members()


def _connected_ray() -> Any:
    try:
        ray = importlib.import_module("ray")
    except ImportError as error:
        raise FailedPreconditionError("RayCluster needs Ray: pip install ray") from error
    if not ray.is_initialized():
        raise FailedPreconditionError("there is no Ray connection; call ray.init() first")
    return ray


def _files_of(credentials: Credentials) -> dict[str, bytes]:
    if credentials.folder is None:
        raise InvalidArgumentError(
            "servers on Ray need TLS: give credentials with a folder, or none"
        )
    files = {p.name: p.read_bytes() for p in Path(credentials.folder).iterdir() if p.is_file()}
    return files | ({"token": credentials.token.encode()} if credentials.token else {})
