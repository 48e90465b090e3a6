"""Saved state as PyTorch's tensors."""

from __future__ import annotations

from typing import Any

import numpy as np

from shardwise._checkpoint import state as _state
from shardwise._checkpoint.files import Checkpoint
from shardwise._checkpoint.outline import with_leaves
from shardwise._checkpoint.progress import Path, Progress
from shardwise._core.arrays import TensorSpec
from shardwise._torch.convert import to_tensor, torch


def load_state(
    path: Path,
    *,
    dtype: Any = None,
    skip_unsupported: bool = False,
    progress: Progress | None = None,
) -> Any:
    """As `shardwise.load_state`, with a tensor on the CPU for each array."""
    with Checkpoint(path, dtype=dtype, skip_unsupported=skip_unsupported) as checkpoint:
        return _state.read_state(checkpoint, to_tensor, progress)


def restore(
    path: Path, state: Any, *, strict: bool = False, progress: Progress | None = None
) -> Any:
    """As `shardwise.restore`, with a new tensor for each tensor or TensorSpec of `state`.

    It is on the device of the tensor that it replaces, or on the CPU if that device is "meta".
    """

    def convert(model: Any, leaf: Any) -> Any:
        if not isinstance(model, torch.Tensor | TensorSpec) or not isinstance(leaf, np.ndarray):
            return leaf
        if isinstance(model, TensorSpec) or model.is_meta:
            return to_tensor(leaf)
        return to_tensor(leaf).to(model.device)

    return with_leaves(
        state, _state.restore(path, state, strict=strict, progress=progress), convert
    )
