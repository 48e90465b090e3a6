"""Child processes: starting them in a role, and measuring them whole."""

from __future__ import annotations

import contextlib
import importlib
import json
import subprocess
import sys
from collections.abc import Iterable, Iterator
from typing import Any

from tools.compare.timing import report
from tools.compare.workloads import (
    PEERS,
    Op,
    Wanted,
)


def role_command(role: Op, *args: Any) -> list[str]:
    """Returns the command that calls role(*args) in a new process."""
    names = [role.__module__, role.__name__]
    return [sys.executable, "-m", "tools.compare.isolated", *names, json.dumps(args)]


@contextlib.contextmanager
def children(
    commands: Iterable[list[str]], **options: Any
) -> Iterator[list[subprocess.Popen[bytes]]]:
    """Starts the commands, and on leaving kills those that are still running."""
    with contextlib.ExitStack() as stack:
        processes = []
        for command in commands:
            processes.append(stack.enter_context(subprocess.Popen(command, **options)))
            stack.callback(processes[-1].kill)
        yield processes


def run_measured(command: list[str]) -> tuple[float, int]:
    """Returns a command's seconds and peak RSS in MiB.

    A child inherits its parent's peak, so a bare interpreter (about 8 MiB) starts it.
    """
    launcher = (
        "import os, sys, time; start = time.perf_counter();"
        "_, status, usage = os.wait4(os.posix_spawnp(sys.argv[1], sys.argv[1:], os.environ), 0);"
        "print(time.perf_counter() - start, usage.ru_maxrss); sys.exit(status != 0)"
    )
    output = subprocess.check_output([sys.executable, "-S", "-c", launcher, *command])
    seconds, kib = output.split()[-2:]
    return float(seconds), round(int(kib) / 1024)


def measure_import(peer: str, module: str) -> None:
    """Times a whole process that only imports the module."""
    command = [sys.executable, "-c", f"import os, {module}; os._exit(0)"]
    seconds, rss = min(run_measured(command) for _ in range(2))
    report(peer, "import", seconds, peak_rss_mib=rss)


def measure_peer(peer: str, wanted: Wanted) -> None:
    """Prints the peer's version, and then a line for each wanted workload."""
    module = PEERS[peer][0]
    script = f"import {module.partition('.')[0]} as module; print(module.__version__)"
    version = subprocess.check_output([sys.executable, "-c", script], text=True).split()[-1]
    print(json.dumps({"peer": peer, "version": version}), flush=True)
    if "import" in wanted:
        measure_import(peer, module)
    importlib.import_module(f"tools.compare.peers.{peer}_peer").run(wanted)
