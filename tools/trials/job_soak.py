"""Runs a job with 2 copies while any process is killed or frozen, and now and then all of them.

tools/python -m tools.trials.job_soak [--seconds 600]

Every epoch must be exact. To show a leak, one parameter server is spared for the first third of the
run, and the program for the last.
"""

from __future__ import annotations

import argparse
import os
import random
import secrets
import signal
import tempfile
import threading
import time
from collections import Counter
from pathlib import Path

import shardwise as sw
from tools.trials.counting_job import BATCH, EXIT_UNAVAILABLE, HEARTBEAT_SECONDS, Servers
from tools.trials.soak import Usage, growth, usage

STEPS, ENDLESS = 250, 10**9


class Soak:
    def __init__(self, servers: Servers, job: Path, seed: int) -> None:
        self.servers, self.job, self.chance = servers, job, random.Random(seed)
        self.log = Counter[str]()
        self.epochs = 0
        self.start_program(ENDLESS)

    def start_program(self, epochs: int) -> None:
        self.program = program = self.servers.start_program(self.job, epochs, STEPS, 2)

        def read() -> None:
            for line in program.stdout or ():
                if line.startswith("epoch"):
                    self.epochs = int(line.split()[1])
                else:
                    self.log[line.strip()] += 1

        self.reader = threading.Thread(target=read)
        self.reader.start()

    def end_program(self) -> None:
        self.program.kill()
        status = self.program.wait()
        self.reader.join()
        if status not in (-signal.SIGKILL, EXIT_UNAVAILABLE):
            raise SystemExit(f"the program ended with status {status}")

    def disturb(self, seconds: float, spared: str = "") -> None:
        end = time.monotonic() + seconds
        while time.monotonic() < end:
            time.sleep(self.chance.uniform(0.5, 2))
            victims = [name for name in [*self.servers.addresses, "program"] if name != spared]
            victim, roll = self.chance.choice(victims), self.chance.random()
            if self.program.poll() is not None:
                self.restart(["program"], "programs that lost a shard")
            elif spared == "program" and victim.startswith("ps") and not self.has_all_copies():
                continue  # The program would not outlive the loss of a second copy.
            elif roll < 0.1 and not spared:
                self.restart(victims, "kills of everything")
            elif roll < 0.7:
                self.restart([victim], f"kills of {victim.partition(':')[0]}")
            else:  # About half of these outlast the heartbeat.
                process = self.program if victim == "program" else self.servers.processes[victim]
                process.send_signal(signal.SIGSTOP)
                time.sleep(self.chance.uniform(0, 2 * HEARTBEAT_SECONDS))
                process.send_signal(signal.SIGCONT)
                self.log["freezes"] += 1

    def has_all_copies(self) -> bool:
        try:
            status = sw.query_status(self.servers.addresses["ps:0"])["coordinator"]
        except sw.Error:
            return False
        return (
            bool(status)
            and not status["missing_copies"]
            and all(server["state"] == "up" for server in status["servers"])
        )

    def restart(self, names: list[str], event: str) -> None:
        self.log[event] += 1
        if "program" in names:
            self.end_program()
        for name in set(names) - {"program"}:
            self.servers.restart(name)
        if "program" in names:
            self.start_program(ENDLESS)

    def usage_of(self, name: str) -> Usage:
        """Waits for an epoch's end, by when the program has all its streams."""
        before = self.epochs
        while self.epochs == before:
            if self.program.poll() is not None:
                self.restart(["program"], "programs that lost a shard")
            time.sleep(0.01)
        process = self.program if name == "program" else self.servers.processes[name]
        return usage({f"{name} (process {process.pid})": process.pid})

    def watch(self, name: str, seconds: float) -> list[str]:
        """Disturbs all but that process. Returns what of it has grown after the first quarter."""
        self.disturb(seconds / 4, spared=name)
        early = self.usage_of(name)
        self.disturb(seconds * 3 / 4, spared=name)
        late = self.usage_of(name)
        if early.keys() != late.keys():  # It has lost a shard, which says nothing of its memory.
            return self.watch(name, seconds)
        (mib, descriptors), (mib_now, descriptors_now) = *early.values(), *late.values()
        print(f"{name}: {mib:.1f} to {mib_now:.1f} MiB, {descriptors} to {descriptors_now} fds")
        return growth(early, late)

    def finish(self) -> int:
        """Lets the job run to its end, and returns the number of its epochs."""
        self.end_program()
        epochs = self.epochs + 2
        self.start_program(epochs)
        if self.program.wait() != 0:
            raise SystemExit("the job did not end, though nothing disturbed it")
        self.reader.join()
        if (sw.load(self.job)["counts"] != epochs).any():
            raise SystemExit("the last checkpoint is not exact")
        return epochs


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=600)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    os.environ["SHARDWISE_TOKEN"] = secrets.token_hex()
    with tempfile.TemporaryDirectory() as folder, Servers(workers=2, ps=3) as servers:
        soak = Soak(servers, Path(folder), options.seed)
        grown = soak.watch("ps:0", options.seconds / 3)
        soak.disturb(options.seconds / 3)
        grown += soak.watch("program", options.seconds / 3)
        epochs = soak.finish()
        files = sum(path.is_file() for path in Path(folder).rglob("*"))
    print(f"{STEPS * BATCH} rows counted exactly {epochs} each; {files} files in the job's folder")
    print(", ".join(f"{count} {event}" for event, count in sorted(soak.log.items())))
    if grown:
        raise SystemExit(f"not flat: {', '.join(grown)}")


if __name__ == "__main__":
    main()
