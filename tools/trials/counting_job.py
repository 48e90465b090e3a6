"""A job in which any lost, doubled or half-applied step shows, on servers that outlive its program.

python -m tools.trials.counting_job FOLDER EPOCHS STEPS REPLICAS CLUSTER_JSON
"""

from __future__ import annotations

import json
import socket
import subprocess
import sys
import time
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np

import shardwise as sw
from shardwise._core.library import tool_path

BATCH = 8
HEARTBEAT_SECONDS = 1.5
EXIT_UNAVAILABLE = 3
ROOT = Path(__file__).parents[2]


def count_rows(coordinator: sw.ClusterCoordinator, epochs: int, steps: int) -> None:
    """Runs the epochs that are left. Raises AssertionError unless each of them adds up."""
    rows = steps * BATCH
    counts = coordinator.create_variable(np.zeros(rows, np.int64), shards=2, name="counts")
    credit = coordinator.create_variable(np.zeros(4, np.int64), name="credit")
    debit = coordinator.create_variable(np.zeros(4, np.int64), name="debit")
    pushes = coordinator.create_table(2, sw.Adagrad(1), name="pushes")
    done = coordinator.create_variable(np.int64(0), name="epochs")

    def step(batch: Any) -> None:
        amount = np.random.default_rng().integers(1, 100, 4) + credit.read_value() % 7
        credit.assign_add(amount)
        counts.scatter_add(batch, np.int64(1))
        pushes.apply_gradients(np.ones((BATCH, 2), np.float32), indices=batch)
        time.sleep(0.002)
        debit.assign_sub(amount)

    for epoch in range(int(done.read_value()), epochs):
        batches = sw.Dataset.range(0, rows).shuffle(seed=epoch).batch(BATCH)
        coordinator.map(step, batches, keep_results=False, name=f"epoch {epoch}")
        coordinator.join()
        coordinator.check_copies()
        # Adagrad's accumulator counts gradients of 1.
        for found in (counts.read_value(), pushes.slots()["accumulator"][:, 0]):
            if found.shape != (rows,) or (found != epoch + 1).any():
                raise AssertionError(f"after {epoch + 1} epochs the counts are {np.unique(found)}")
        if (credit.read_value() + debit.read_value()).any():
            raise AssertionError("a step was half applied")
        coordinator.once(f"end of epoch {epoch}", lambda: done.assign_add(np.int64(1)))
        print("epoch", epoch + 1, flush=True)


class Servers(ExitStack):
    """Workers and parameter servers at fixed addresses, with this process's SHARDWISE_TOKEN."""

    def __init__(self, workers: int, ps: int) -> None:
        super().__init__()
        names = [f"worker:{i}" for i in range(workers)] + [f"ps:{i}" for i in range(ps)]
        with ExitStack() as held:
            ports = [held.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in names]
            self.addresses = {
                n: f"127.0.0.1:{p.getsockname()[1]}" for n, p in zip(names, ports, strict=True)
            }
        self.processes: dict[str, subprocess.Popen[bytes]] = {}
        for name in names:
            self.callback(self.kill, name)
            self.start(name)

    def members(self) -> dict[str, list[str]]:
        """The arguments of a Cluster."""
        return {
            key: [address for name, address in self.addresses.items() if name.startswith(role)]
            for key, role in (("workers", "worker"), ("ps", "ps"))
        }

    def start(self, name: str) -> None:
        role = name.partition(":")[0]
        command = (
            [tool_path(), "serve"] if role == "ps" else [sys.executable, "-m", "shardwise.worker"]
        )
        flags = ["--role", role, "--address", self.addresses[name]]
        self.processes[name] = subprocess.Popen(
            [*command, *flags], stdout=subprocess.DEVNULL, cwd=ROOT
        )

    def kill(self, name: str) -> None:
        if process := self.processes.pop(name, None):
            process.kill()
            process.wait()

    def restart(self, name: str) -> None:
        self.kill(name)
        self.start(name)

    def start_program(
        self, job: object, epochs: int, steps: int, replicas: int
    ) -> subprocess.Popen[str]:
        """Starts this module, which prints "resumed HOW", and then "epoch N" after each."""
        words = [str(word) for word in (job, epochs, steps, replicas)] + [
            json.dumps(self.members())
        ]
        program = subprocess.Popen(
            [sys.executable, "-m", __name__, *words], stdout=subprocess.PIPE, text=True, cwd=ROOT
        )
        self.enter_context(program)
        self.callback(program.kill)
        return program


def main() -> None:
    job, epochs, steps, replicas, members = sys.argv[1:]
    try:
        with (
            sw.Cluster(**json.loads(members)) as cluster,
            sw.ClusterCoordinator(
                cluster,
                job=job,
                replicas=int(replicas),
                checkpoint_every=0.5,
                heartbeat_timeout=HEARTBEAT_SECONDS,
                max_tries=100,
            ) as coordinator,
        ):
            print("resumed", coordinator.resumed, flush=True)
            count_rows(coordinator, int(epochs), int(steps))
    except sw.UnavailableError as error:  # A shard has lost its last copy.
        if isinstance(error.__context__, AssertionError | sw.DataLossError):
            raise
        print(error, file=sys.stderr)
        raise SystemExit(EXIT_UNAVAILABLE) from None


if __name__ == "__main__":
    main()
