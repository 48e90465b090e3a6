"""Distributed tensors: arrays whose shards lie on the devices of a mesh."""

from shardwise._dtensor.frameworks import from_jax, from_torch
from shardwise._dtensor.random import (
    stateless_random_normal,
    stateless_random_uniform,
    stateless_truncated_normal,
)
from shardwise._dtensor.tensor import (
    DTensor,
    SparseComponent,
    pack,
    pack_numpy,
    relayout,
    to_numpy,
    unpack,
    unpacked_to_numpy,
)

__all__ = [
    "DTensor",
    "SparseComponent",
    "from_jax",
    "from_torch",
    "pack",
    "pack_numpy",
    "relayout",
    "stateless_random_normal",
    "stateless_random_uniform",
    "stateless_truncated_normal",
    "to_numpy",
    "unpack",
    "unpacked_to_numpy",
]
