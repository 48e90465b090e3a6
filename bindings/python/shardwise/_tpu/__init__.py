"""Replicas and their collectives, and groups of processes."""

from shardwise._tpu.context import (
    Frame,
    ReplicateContext,
    current_frame,
    enclosing_tpu_context,
    enclosing_tpu_context_and_frame,
    function_frame,
    outside_or_skip_tpu_context,
)
from shardwise._tpu.group import Group, mpi_world
from shardwise._tpu.replicas import Replicas, replicate

__all__ = [
    "Frame",
    "Group",
    "Replicas",
    "ReplicateContext",
    "current_frame",
    "enclosing_tpu_context",
    "enclosing_tpu_context_and_frame",
    "function_frame",
    "mpi_world",
    "outside_or_skip_tpu_context",
    "replicate",
]
