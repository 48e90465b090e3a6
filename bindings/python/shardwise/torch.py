"""Shardwise for PyTorch. Importing this imports PyTorch, which `shardwise` itself never does."""

from shardwise._torch.state import load_state, restore

__all__ = ["load_state", "restore"]
