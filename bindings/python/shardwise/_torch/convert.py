"""Arrays as PyTorch's tensors and back, sharing their memory."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from shardwise._core.arrays import Array, DLPackArray, as_array
from shardwise._layout.frameworks import import_framework

torch = import_framework("torch")


def to_tensor(array: Array) -> Any:
    """Returns a tensor on the CPU. It is a copy only where PyTorch could not use the memory."""
    is_plain = array.dtype.isnative and all(
        s >= 0 and not s % array.itemsize for s in array.strides
    )
    if not is_plain or not array.flags.writeable:  # PyTorch has no read-only tensors.
        array = array.astype(array.dtype.newbyteorder("="))
    if array.dtype.isbuiltin == 2:  # One of ml_dtypes.
        return torch.from_dlpack(DLPackArray(array))
    return torch.from_numpy(array)


def to_array(tensor: Any) -> Array:
    """Returns a tensor of any device as an array, which shares the memory of one on the CPU."""
    tensor = tensor.detach().cpu()
    if tensor.is_floating_point() and tensor.element_size() < 4:  # NumPy lacks most of these.
        return as_array(tensor)
    array: Array = tensor.numpy(force=True)
    return array


def tensors(nest: Any) -> Any:
    """Returns a nest with a tensor for each array of numbers, and everything else as it is.

    A tensor shares its array's memory, unless that is read-only or has negative strides.
    """
    if isinstance(nest, np.ndarray | np.generic):
        is_numeric = nest.dtype.kind in "biufc" or nest.dtype.isbuiltin == 2
        return to_tensor(np.asarray(nest)) if is_numeric else nest
    if isinstance(nest, Mapping):
        return {key: tensors(item) for key, item in nest.items()}
    if isinstance(nest, tuple | list):
        return getattr(nest, "_make", list if isinstance(nest, list) else tuple)(map(tensors, nest))
    return nest
