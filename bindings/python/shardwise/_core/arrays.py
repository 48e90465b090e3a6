"""Dtypes, and anything array-like as a NumPy array."""

from __future__ import annotations

import dataclasses
import functools
from typing import Any

import numpy as np
from numpy.typing import NDArray

from shardwise import _native
from shardwise._core.abi import lib
from shardwise._core.errors import InvalidArgumentError
from shardwise._core.handle import Handle

Array = NDArray[Any]

_DLPACK_VERSION = (1, 1)
_DLPACK_CPU = 1


@functools.cache
def numpy_dtype(number: int) -> np.dtype[Any]:
    """Returns the NumPy dtype of an sw_dtype."""
    name: str = lib.sw_dtype_name(number)
    if name == "bfloat16" or name.startswith("float8"):
        import ml_dtypes

        extended: np.dtype[Any] = np.dtype(getattr(ml_dtypes, name))
        return extended
    return np.dtype(name)


def dtype_number(dtype: Any) -> int:
    """Returns the sw_dtype of a name, or of a NumPy, JAX, PyTorch or TensorFlow dtype."""
    try:
        name = np.dtype(dtype).name if dtype is not None else "None"
    except TypeError:
        name = str(getattr(dtype, "name", dtype)).removeprefix("torch.")
    return lib.sw_dtype_from_name(name)


def as_dtype(dtype: Any) -> np.dtype[Any]:
    """Returns a supported dtype, in any spelling, as NumPy's."""
    return numpy_dtype(dtype_number(dtype))


def _from_dlpack(source: Any) -> Array:
    if getattr(source, "requires_grad", False):
        source = source.detach()
    if hasattr(source, "resolve_neg"):  # PyTorch keeps these two as flags, which DLPack would lose.
        source = source.resolve_conj().resolve_neg()
    try:
        capsule = source.__dlpack__(max_version=_DLPACK_VERSION)
    except TypeError:
        capsule = source.__dlpack__()
    return _native.array_from_dlpack(capsule)


def as_array(source: Any) -> Array:
    """Returns a NumPy array in this machine's byte order, sharing memory where it can."""
    if not isinstance(source, np.ndarray) and hasattr(source, "__dlpack__"):
        try:
            return _from_dlpack(source)
        except (BufferError, RuntimeError) as error:  # Such as an array on several devices.
            if not hasattr(source, "__array__"):
                raise InvalidArgumentError(f"the array cannot be shared: {error}") from error
    if np.ma.is_masked(source) if isinstance(source, np.ndarray) else False:
        raise InvalidArgumentError("the array has masked elements; fill them first")
    array = np.asarray(source)
    return array if array.dtype.isnative else array.astype(array.dtype.newbyteorder("="))


class DLPackArray:
    """A host array that any DLPack consumer can take, in dtypes that NumPy's export refuses too."""

    def __init__(self, array: Any) -> None:
        self._array = as_array(array)

    @property
    def dtype(self) -> np.dtype[Any]:
        """The element type."""
        return self._array.dtype

    @property
    def shape(self) -> tuple[int, ...]:
        """The extent of each axis."""
        return self._array.shape

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return self._array.astype(dtype or self.dtype, copy=bool(copy))

    def __dlpack__(
        self,
        *,
        stream: Any = None,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> object:
        if stream is not None or tuple(dl_device or (_DLPACK_CPU, 0)) != (_DLPACK_CPU, 0):
            raise BufferError("this array is in host memory, and can only be shared there")
        versioned = max_version is not None and max_version[0] >= _DLPACK_VERSION[0]
        array = self._array
        is_expressible = not any(stride % array.itemsize for stride in array.strides)
        if copy is False and not (is_expressible and (versioned or array.flags.writeable)):
            raise BufferError("this array's strides, or its being read-only, call for a copy")
        return _native.array_to_dlpack(array.copy() if copy else array, versioned, bool(copy))

    def __dlpack_device__(self) -> tuple[int, int]:
        return _DLPACK_CPU, 0

    def __repr__(self) -> str:
        return f"DLPackArray({self._array!r})"


class RawTensor(Handle, ctype="sw_tensor"):
    """A tensor that has not been converted."""


@dataclasses.dataclass(frozen=True, init=False)
class TensorSpec:
    """A dtype and a shape. An unknown extent is None, and so is a shape of unknown rank."""

    shape: tuple[int | None, ...] | None
    dtype: np.dtype[Any]

    def __init__(self, shape: Any, dtype: Any = "float32") -> None:
        extents = shape if shape is None else tuple(None if n == -1 else n for n in shape)
        object.__setattr__(self, "shape", extents)
        object.__setattr__(self, "dtype", as_dtype(dtype))

    def __repr__(self) -> str:
        return f"TensorSpec(shape={self.shape}, dtype={self.dtype.name!r})"
