"""From the peers' JSON lines to ratios, and to a Markdown table.

A line has `peer`, and either `version` or `workload` and `seconds`. Some add `forms`, the time of
every form that was tried, `peak_rss_mib` or `bytes_per_row`. One line has `machine` instead.
"""

from __future__ import annotations

import dataclasses
import os
import platform
import re
from pathlib import Path
from typing import Any

from tools.compare.workloads import PEERS

Line = dict[str, Any]

_NAMES = {
    "shardwise": "Shardwise",
    "tf": "TensorFlow",
    "jax": "JAX",
    "torch": "PyTorch",
    "ray": "Ray",
    "fbgemm": "FBGEMM",
    "tfra": "TFRA",
    "numpy": "NumPy",
}


def name_of(peer: str) -> str:
    return _NAMES.get(peer, peer)


@dataclasses.dataclass(frozen=True)
class Row:
    """Each peer's best line for one workload."""

    workload: str
    best: dict[str, Line]

    @property
    def rival(self) -> str | None:
        """The fastest framework."""
        rivals = [peer for peer in self.best if peer not in ("shardwise", "numpy")]
        return min(rivals, key=lambda peer: self.best[peer]["seconds"], default=None)

    @property
    def speedup(self) -> float | None:
        if self.rival is None or "shardwise" not in self.best:
            return None
        return float(self.best[self.rival]["seconds"] / self.best["shardwise"]["seconds"])

    def cell(self, peer: str | None) -> str:
        if peer not in self.best:
            return ""
        line = self.best[peer]
        memory = f", {line['peak_rss_mib']:,} MiB" if "peak_rss_mib" in line else ""
        memory += f", {line['bytes_per_row']} bytes a row" if "bytes_per_row" in line else ""
        return duration(line["seconds"]) + memory


def describe_machine() -> Line:
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    cores = len(os.sched_getaffinity(0))
    return {"machine": f"{cores} cores of {model[1] if model else platform.machine()}"}


def duration(seconds: float) -> str:
    seconds = float(f"{seconds:.3g}")
    for unit, scale in (("s", 1), ("ms", 1e3), ("µs", 1e6)):
        if seconds * scale >= 1:
            return f"{seconds * scale:g} {unit}"
    return f"{seconds * 1e9:g} ns"


def rows(lines: list[Line]) -> list[Row]:
    """Returns a row for each measured workload, in the order that Shardwise runs them."""
    best: dict[str, dict[str, Line]] = {name: {} for name in PEERS["shardwise"][1]}
    for line in sorted((x for x in lines if "seconds" in x), key=lambda x: x["workload"]):
        peers = best.setdefault(line["workload"], {})
        if line["seconds"] <= peers.get(line["peer"], line)["seconds"]:
            peers[line["peer"]] = line
    return [Row(workload, peers) for workload, peers in best.items() if peers]


def _cells(row: Row) -> list[str]:
    rival = f"{name_of(row.rival)} {row.cell(row.rival)}" if row.rival else ""
    speedup = f"{row.speedup:.3g}x" if row.speedup else ""
    times = [row.cell("shardwise"), rival, speedup, row.cell("tf"), row.cell("numpy")]
    return [f"`{row.workload}`", *times]


def table(lines: list[Line]) -> str:
    """Returns the table, and under it the machine and the versions."""
    head = ["Workload", "Shardwise", "Fastest peer", "Speed-up", "TensorFlow", "Yardstick"]
    body = [head, ["---"] * len(head), *map(_cells, rows(lines))]
    versions = {f"{name_of(x['peer'])} {x['version']}": None for x in lines if "version" in x}
    machine = next((x["machine"] for x in lines if "machine" in x), "an unknown machine")
    text = "".join(f"| {' | '.join(cells)} |\n" for cells in body)
    return f"{text}\nMeasured on {machine}, with {', '.join(versions)}.\n"
