"""Starts jobs of several processes on this machine, which nothing outside it can reach."""

import contextlib
import os
import signal
import subprocess
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path

Command = Sequence[str | Path]

# With this, and a launcher that only forks, MPICH opens no network socket.
SHARED_MEMORY_ONLY = {"UCX_TLS": "self,sm", "MPIR_CVAR_CH4_NETMOD": "ucx"}
_TIMEOUT_SECONDS = 240


def _run_all(commands: Sequence[tuple[Command, Mapping[str, str]]]) -> None:
    """Runs commands side by side, with additions to the environment. Leaves no process behind."""
    with contextlib.ExitStack() as cleanup:
        processes = []
        for command, additions in commands:
            environment = {**os.environ, "OMP_NUM_THREADS": "1", **additions}
            process = subprocess.Popen(
                command, env=environment, stdin=subprocess.DEVNULL, start_new_session=True
            )
            cleanup.callback(_end, process)
            processes.append(process)
        for process in processes:
            if process.wait(_TIMEOUT_SECONDS) != 0:
                raise subprocess.CalledProcessError(process.returncode, process.args)


def _end(process: "subprocess.Popen[bytes]") -> None:
    if process.poll() is None:
        os.killpg(process.pid, signal.SIGKILL)
        process.wait()


def run_on_mpi(ranks: int, command: Command, environment: Mapping[str, str] | None = None) -> None:
    """Runs `command` as an MPI job, with the MPICH of this Python environment."""
    launcher = Path(sys.prefix, "bin/mpiexec.gforker")
    additions = {**SHARED_MEMORY_ONLY, **(environment or {})}
    _run_all([([launcher, "-n", str(ranks), *command], additions)])


def run_on_gloo(ranks: int, command: Command) -> None:
    """Runs `command` once for each RANK, with Gloo confined to the loopback interface."""
    _run_all([(command, {"RANK": str(r), "GLOO_SOCKET_IFNAME": "lo"}) for r in range(ranks)])
