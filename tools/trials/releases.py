"""Builds release 1.0, and runs clusters that mix its processes with this checkout's.

tools/python -m tools.trials.releases [--commit e49ba64]
"""

from __future__ import annotations

import argparse
import contextlib
import os
import secrets
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

import shardwise as sw
from tools.setup import cache
from tools.trials.counting import CountingRun

# The release of the coordinator, of two workers, and of two parameter servers.
MIXES = [
    ("new", ["old", "old"], ["old", "old"]),
    ("new", ["old", "new"], ["old", "new"]),
    ("old", ["new", "new"], ["new", "new"]),
    ("old", ["old", "new"], ["new", "old"]),
]


@contextlib.contextmanager
def sources_of(commit: str) -> Iterator[Path]:
    """Yields a folder with that commit's files."""
    with tempfile.TemporaryDirectory() as sources:
        archive = subprocess.check_output(["git", "archive", commit], cwd=cache.CHECKOUT)
        subprocess.run(["tar", "-x", "-C", sources], input=archive, check=True)
        yield Path(sources)


@contextlib.contextmanager
def built(commit: str) -> Iterator[Path]:
    """Yields the folder that holds that commit's Python package."""
    with sources_of(commit) as sources, tempfile.TemporaryDirectory() as outputs:
        bazel = [f"{sources}/tools/bazel", f"--output_base={outputs}"]  # Its own set-up.
        try:
            subprocess.run([*bazel, "build", "//bindings/python:package"], cwd=sources, check=True)
        finally:
            subprocess.run([*bazel, "shutdown"], cwd=sources, check=False)
        yield Path(sources, "bazel-bin/bindings/python/package")


class Members(contextlib.ExitStack):
    """Workers and servers, each from the package folder that is given for its name."""

    def __init__(self, packages: dict[str, str]) -> None:
        super().__init__()
        self.cluster = self.enter_context(sw.Cluster())
        self._packages = packages
        self._processes: dict[str, subprocess.Popen[str]] = {}

    def start(self, name: str) -> None:
        """Kills the member's process, if it has one, and starts another."""
        if name in self._processes:
            self._processes[name].kill()
        role, package = name.partition(":")[0], self._packages[name]
        worker = [sys.executable, "-m", "shardwise.worker"]
        program = worker if role == "worker" else [f"{package}/shardwise/bin/shardwise", "serve"]
        environment = {**os.environ, "PYTHONPATH": package}
        process = self._processes[name] = self.enter_context(
            subprocess.Popen(
                [*program, "--role", role], env=environment, stdout=subprocess.PIPE, text=True
            )
        )
        self.callback(process.kill)
        assert process.stdout is not None
        self.cluster.set_member(name, process.stdout.readline().split()[-1], role)


def expect(what: str, got: object, wanted: object) -> None:
    if not np.array_equal(np.asarray(got), np.asarray(wanted)):
        raise SystemExit(f"{what}: got {got}, not {wanted}")


def count_through_kills(members: Members, coordinator: sw.ClusterCoordinator) -> str:
    run = CountingRun(coordinator, steps=200, nap=0.005)
    for victim in ("worker:0", "worker:1"):
        run.start_epoch()[50].wait()
        members.start(victim)
        summary = run.finish()
    return summary


def lose_servers_and_restore(members: Members, coordinator: sw.ClusterCoordinator) -> None:
    table = coordinator.create_variable(np.arange(6), shards=2)
    table.assign_add(np.full(6, 10))
    coordinator.map(lambda n: table.scatter_add([n], n), sw.Dataset.range(6))
    coordinator.join()
    with tempfile.TemporaryDirectory() as folder:
        coordinator.save(f"{folder}/run", {"table": table})
        if hasattr(sw, "Saving"):  # An old server takes no snapshot, so this must wait.
            saving = coordinator.save(f"{folder}/run", {"table": table}, wait=False)
            expect("a save on an old server has ended", saving.done(), True)
        for victim in ("ps:0", "ps:1"):
            table.assign(np.zeros(6, np.int64))
            members.start(victim)
            coordinator.restore(f"{folder}/run", {"table": table})
            restored = coordinator.schedule(lambda: table.read_value()).fetch()
            expect(f"after losing {victim}", restored, 10 + 2 * np.arange(6))


def fetch_and_ask(members: Members, coordinator: sw.ClusterCoordinator) -> None:
    large = [coordinator.schedule(lambda n: np.full(1 << 17, n), (n,)) for n in range(8)]
    expect("large results", [value.fetch()[-1] for value in large], range(8))
    seen = coordinator.create_per_worker_variable(0)
    for _ in range(20):
        coordinator.schedule(lambda count: count.assign_add(1), (seen,))
    coordinator.join()
    expect("a per-worker count", sum(seen.read_all()), 20)
    for member in members.cluster.members:
        expect("a name in a status", sw.query_status(member.address)["name"], member.name)


def pass_variables(coordinator: sw.ClusterCoordinator) -> None:
    """A new worker is told of a variable once, and an old one with every call."""
    total = coordinator.create_variable(np.zeros(4, np.int64), shards=2)
    ones = np.ones(4, np.int64)
    for _ in range(50):
        coordinator.schedule(lambda variable: variable.assign_add(ones), (total,))
    coordinator.join()
    expect("a variable as an argument", total.read_value(), 50 * ones)


def ask_for_a_table(coordinator: sw.ClusterCoordinator) -> None:
    """Each mix under a new coordinator has an old server, which must be named."""
    try:
        coordinator.create_table(4)
    except sw.FailedPreconditionError as error:
        expect(str(error), "runs Shardwise 1.0" in str(error), True)
    else:
        raise SystemExit("a server of 1.0 was given a table")


def coordinate(packages: Sequence[str]) -> None:
    """Runs one cluster, with whichever `shardwise` this process has imported."""
    names = ["worker:0", "worker:1", "ps:0", "ps:1"]
    with Members(dict(zip(names, packages, strict=True))) as members:
        for name in names:
            members.start(name)
        with sw.ClusterCoordinator(members.cluster) as coordinator:
            summary = count_through_kills(members, coordinator)
            lose_servers_and_restore(members, coordinator)
            fetch_and_ask(members, coordinator)
            pass_variables(coordinator)
            if hasattr(coordinator, "create_table"):
                ask_for_a_table(coordinator)
        with sw.ClusterCoordinator(members.cluster) as successor:
            expect("under a second coordinator", successor.create_variable(7).read_value(), 7)
    print(summary)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--commit", default="e49ba64", help="the old release")
    parser.add_argument("--coordinate", nargs=4, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.coordinate:
        return coordinate(options.coordinate)
    with built(options.commit) as old:
        packages = {"old": str(old), "new": str(Path(sw.__file__).parents[1])}
        for coordinator, workers, servers in MIXES:
            print(f"{coordinator} coordinator, workers {workers}, servers {servers}:", flush=True)
            command = [sys.executable, "-m", "tools.trials.releases", "--coordinate"]
            command += [packages[release] for release in [*workers, *servers]]
            settings = {"PYTHONPATH": packages[coordinator], "SHARDWISE_TOKEN": secrets.token_hex()}
            subprocess.run(command, cwd=cache.CHECKOUT, env={**os.environ, **settings}, check=True)


if __name__ == "__main__":
    main()
