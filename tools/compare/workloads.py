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
# Training. Rows start as ones, and are trained by Adagrad.
TABLES, KEYS, DIM, STEP_BATCH = 26, 100_000, 32, 2_048
BIG_KEYS, BIG_DIM, BAG = 1 << 20, 64, 32
DENSE_COUNT, DENSE_SHAPE = 8, (256, 512)
RATE, EPS = 0.05, 1e-8
BATCHES = 16  # Steps take these in turn, so that the rows are not all in the cache.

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
    **dict.fromkeys(("ps_step", "ps_embed_step", "ps_dense_step"), (1, "steps/s")),
    **dict.fromkeys(("embed_step", "embed_bags"), (1, "steps/s")),
    "hash_lookup": (LOOKUPS, "rows/s"),
    "hash_insert": (BIG_KEYS, "rows/s"),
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
EMBED = ("embed_step", "embed_bags")
HASH = ("hash_lookup", "hash_insert")
REMOTE_TRAINING = ("ps_embed_step", "ps_dense_step")
LIMITS = ("copy_fresh", "copy_warm", "tcp_round_trip", "fetch_64mb", "reshard_file")

# Each peer's Python module, and its workloads besides "import".
PEERS: dict[str, tuple[str, Wanted]] = {
    "shardwise": ("shardwise", (*EMBED, *HASH, *REMOTE_TRAINING, *LOCAL, *CLUSTER, "reshard_file")),
    "numpy": ("numpy", LOCAL + LIMITS),
    "safetensors": ("safetensors.numpy", ("reshard_file",)),
    "tf": ("tensorflow", HASH + REMOTE_TRAINING + LOCAL + CLUSTER),
    "jax": ("jax", tuple(name for name in LOCAL if name != "dataset_batches")),
    "torch": ("torch", EMBED + LOCAL),
    "ray": ("ray", CLUSTER),
    "fbgemm": ("fbgemm_gpu", EMBED),
    "tfra": ("tensorflow_recommenders_addons", EMBED + HASH),
}
# These need releases of PyTorch and TensorFlow of their own, by their names in tools/setup/pins.
OWN_ENVIRONMENTS = {"fbgemm": "fbgemm", "torch": "fbgemm", "tfra": "tfra"}
# Importing these is mostly importing their framework.
ADD_ONS = ("fbgemm", "tfra")
