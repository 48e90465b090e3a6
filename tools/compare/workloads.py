"""What is measured, at which sizes, and how far ahead Shardwise aims to be."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

Op = Callable[..., Any]
Wanted = Sequence[str]

MIB = 1 << 20
BIG_BYTES = 64 * MIB
RANDOM_COUNT = 1 << 24
TABLE_ROWS, WIDTH, LOOKUPS = 1_000_000, 64, 65_536
DATASET_ROWS, BATCH = 60_000, 256
PS_ROWS, PS_LOOKUPS = 100_000, 1_024
FILE_TENSORS, FILE_SHAPE, FILE_PARTS = 16, (4096, 8192), 4
# recover: a worker dies while running its second closure, leaving 0.11 s of work.
NAPS, NAP_SECONDS, KILL_AFTER = 8, 0.02, 0.03

# Each packing workload's array shape and mesh shape.
PACKS = {
    "pack_2d": ((4096, 4096), (2, 4)),
    "pack_inner": ((2_097_152, 8), (1, 8)),
    "pack_small": ((16, 16), (2, 4)),
}
BANDWIDTH = (BIG_BYTES / 1e9, "GB/s")
# The amount of work in one operation, and the unit of its rate. The default is (1, "ops/s").
RATES: dict[str, tuple[float, str]] = {
    **dict.fromkeys(("copy_fresh", "copy_warm", "pack_2d", "pack_inner"), BANDWIDTH),
    **dict.fromkeys(("gather_2d", "relayout", "fetch_64mb"), BANDWIDTH),
    **dict.fromkeys(("scatter_add", "sparse_read"), (LOOKUPS, "rows/s")),
    **dict.fromkeys(("reshard_file", "copy_file"), (1024 * MIB / 1e9, "GB/s")),
    "random_uniform": (RANDOM_COUNT, "values/s"),
    "dataset_batches": (DATASET_ROWS, "rows/s"),
    "schedule_throughput": (1, "closures/s"),
    "ps_step": (1, "steps/s"),
}

LOCAL = (
    *PACKS,
    *("gather_2d", "relayout", "random_uniform", "scatter_add", "sparse_read"),
    *("assign_add_small", "dataset_batches"),
)
CLUSTER = (
    *("cluster_start", "schedule_throughput", "schedule_latency"),
    *("ps_step", "fetch_64mb", "recover"),
)
LIMITS = ("copy_fresh", "copy_warm", "tcp_round_trip", "fetch_64mb", "reshard_file")

# Each peer's Python module, and its workloads besides "import".
PEERS: dict[str, tuple[str, Wanted]] = {
    "shardwise": ("shardwise", (*LOCAL, *CLUSTER, "reshard_file")),
    "numpy": ("numpy", LOCAL + LIMITS),
    "safetensors": ("safetensors.numpy", ("reshard_file",)),
    "tf": ("tensorflow", LOCAL + CLUSTER),
    "jax": ("jax", tuple(name for name in LOCAL if name != "dataset_batches")),
    "torch": ("torch", LOCAL),
    "ray": ("ray", CLUSTER),
}
