"""Checkpoints: reading, resharding and verifying files, and saving and restoring state."""

from shardwise._checkpoint.files import Checkpoint, Rules, load, reshard, verify
from shardwise._checkpoint.state import restore, save

__all__ = ["Checkpoint", "Rules", "load", "reshard", "restore", "save", "verify"]
