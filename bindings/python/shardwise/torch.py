"""Shardwise for PyTorch. Importing this imports PyTorch, which `shardwise` itself never does."""

from shardwise._torch.convert import tensors
from shardwise._torch.embeddings import Embedding, EmbeddingBag, EmbeddingCollection
from shardwise._torch.shared import SharedModule
from shardwise._torch.state import load_state, restore

__all__ = [
    "Embedding",
    "EmbeddingBag",
    "EmbeddingCollection",
    "SharedModule",
    "load_state",
    "restore",
    "tensors",
]
