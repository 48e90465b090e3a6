"""Recipes for a variable's first value."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from shardwise._core.abi import lib
from shardwise._core.arrays import as_array, as_dtype, dtype_number, numpy_dtype
from shardwise._core.errors import ArgumentTypeError
from shardwise._core.functions import Function
from shardwise._layout.layout import Box
from shardwise._values.operands import operand

Initializer = dict[str, Any]


def _random(distribution: int, seed: Sequence[int], first: Any, second: Any) -> Initializer:
    initializer: Initializer = lib.sw_random_initializer(distribution, seed, first, second)
    return initializer


def random_uniform_initializer(
    seed: Sequence[int], minval: Any = None, maxval: Any = None
) -> Initializer:
    """Initializes to what `stateless_random_uniform` gives for the whole shape, on any layout."""
    return _random(lib.SW_DISTRIBUTION_UNIFORM, seed, minval, maxval)


def random_normal_initializer(seed: Sequence[int], mean: Any = 0, stddev: Any = 1) -> Initializer:
    """Initializes to what `stateless_random_normal` gives for the whole shape, on any layout."""
    return _random(lib.SW_DISTRIBUTION_NORMAL, seed, mean, stddev)


def truncated_normal_initializer(
    seed: Sequence[int], mean: Any = 0, stddev: Any = 1
) -> Initializer:
    """Likewise, with draws past two standard deviations drawn again."""
    return _random(lib.SW_DISTRIBUTION_TRUNCATED_NORMAL, seed, mean, stddev)


def initializer_value(initializer: Any) -> Any:
    """Returns an initializer as the value that the C ABI takes."""
    if initializer is None or isinstance(initializer, dict | Function):
        return initializer
    if isinstance(initializer, str):
        return Function(initializer)
    if not callable(initializer):
        return as_array(initializer)

    def of_box(offset: tuple[int, ...], extents: tuple[int, ...]) -> Any:
        return as_array(initializer(Box(offset, extents, (0,) * len(offset))))

    return Function(of_box)


def first_value(value: Any, shape: Any, dtype: Any, initializer: Any) -> tuple[int, Any, Any]:
    """Returns the dtype, shape and initializer that a constructor's arguments amount to."""
    if value is None:
        if shape is None:
            raise ArgumentTypeError("a variable needs an initial value, or else a shape")
        number = dtype_number("float32" if dtype is None else dtype)
        if isinstance(initializer, list | tuple):
            initializer = operand(initializer, numpy_dtype(number))
        return number, shape, initializer_value(initializer)
    if initializer is not None or callable(value):
        raise ArgumentTypeError("give either an array, or a shape and an initializer")
    if dtype is None:
        array = as_array(value)
    else:
        array = as_array(operand(value, as_dtype(dtype))).astype(as_dtype(dtype), copy=False)
    return dtype_number(array.dtype), array.shape if shape is None else shape, array
