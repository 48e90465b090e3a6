"""A TLS cluster on separate network namespaces, with one worker cut off and then healed.

    tools/python -m tools.trials.partition

It needs `unshare`, `nsenter` and `ip`, but not root: it makes a private network of its own.
"""

from __future__ import annotations

import contextlib
import os
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import shardwise as sw
from tools.trials.counting import CountingRun

SERVERS = ("worker", "worker", "ps", "ps")


def ip(arguments: str, inside: int | None = None) -> None:
    enter = [] if inside is None else ["nsenter", f"--net=/proc/{inside}/ns/net"]
    subprocess.run([*enter, "ip", *arguments.split()], check=True)


@contextlib.contextmanager
def host(number: int, role: str, credentials: Path) -> Iterator[str]:
    """Runs a server in a new namespace, joined to the bridge by link`number`; gives its address."""
    address = f"10.77.0.{number + 2}"
    serve = [sys.executable, "-m", "shardwise.worker", f"--role={role}"]
    serve += [f"--address={address}:7000", f"--credentials={credentials}"]
    command = ["unshare", "--net", "sh", "-c", 'echo; read go; exec "$@"', "sh", *serve]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        try:
            assert process.stdout is not None and process.stdin is not None
            process.stdout.readline()
            ip(f"link add link{number} type veth peer name eth0 netns {process.pid}")
            ip(f"link set link{number} master bridge0 up")
            ip(f"address add {address}/24 dev eth0", process.pid)
            ip("link set eth0 up", process.pid)
            process.stdin.close()
            yield f"{address}:7000"
        finally:
            process.kill()


def wait_for(condition: Callable[[], object], what: str) -> None:
    deadline = time.monotonic() + 120
    while not condition():
        if time.monotonic() > deadline:
            raise TimeoutError(f"never saw that {what}")
        time.sleep(0.02)
    print(what, flush=True)


def cut_and_heal(coordinator: sw.ClusterCoordinator) -> None:
    def victim() -> dict[str, int | str]:
        return dict(coordinator.status()["workers"][0])

    run = CountingRun(coordinator, steps=400, nap=0.01)
    run.start_epoch()
    wait_for(lambda: victim()["completed"] and victim()["in_flight"], "worker:0 is working")
    ip("link set link0 nomaster")  # Its packets vanish, and nobody is told.
    wait_for(lambda: victim()["state"] != "up", "worker:0 is cut off")
    ip("link set link0 master bridge0")
    wait_for(lambda: victim()["state"] == "up", "worker:0 is back")
    before = victim()["completed"]
    run.start_epoch()
    wait_for(lambda: victim()["completed"] != before, "worker:0 is working again")
    print(run.finish())


def main() -> None:
    if sys.argv[1:] != ["--inside"]:
        again = [sys.executable, "-m", "tools.trials.partition", "--inside"]
        os.execvp("unshare", ["unshare", "--map-root-user", "--net", *again])
    if [name for _, name in socket.if_nameindex()] != ["lo"]:
        sys.exit("this network namespace is not a new one")
    ip("link add bridge0 type bridge")
    ip("address add 10.77.0.1/24 dev bridge0")
    ip("link set bridge0 up")
    with contextlib.ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()), "credentials")
        credentials = sw.Credentials.generate(folder)
        addresses = [stack.enter_context(host(n, role, folder)) for n, role in enumerate(SERVERS)]
        cluster = stack.enter_context(sw.Cluster(addresses[:2], addresses[2:], credentials))
        cut_and_heal(stack.enter_context(sw.ClusterCoordinator(cluster, heartbeat_timeout=3)))


if __name__ == "__main__":
    main()
