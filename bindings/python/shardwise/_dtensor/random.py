"""Stateless random arrays, whose values depend on the seed and not on the layout.

`seed` is two integers. Without a layout each function returns a NumPy array, and with one a
DTensor, of which this process computes only its own shards. `per_shard_streams` gives each shard a
stream of its own instead, as TensorFlow's DTensor does.
"""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from shardwise._core.abi import lib
from shardwise._core.arrays import dtype_number
from shardwise._core.errors import ArgumentTypeError
from shardwise._layout.layout import Layout
from shardwise._layout.ranks import all_ranks_or_none


def _generate(
    distribution: int,
    shape: Iterable[int],
    seed: Iterable[int],
    layout: Layout | None,
    dtype: Any,
    parameters: tuple[Any, Any],
    per_shard_streams: bool,
) -> Any:
    with all_ranks_or_none(layout):
        generator = lib.sw_random_create(distribution, dtype_number(dtype), seed, *parameters)
        if shape is None:
            raise ArgumentTypeError("the shape must be a sequence of integers, not None")
        if layout is None:
            return lib.sw_random_tensor(generator, shape)
        return lib.sw_random_dtensor(generator, shape, layout, per_shard_streams)


def stateless_random_uniform(
    shape: Iterable[int],
    seed: Iterable[int],
    layout: Layout | None = None,
    dtype: Any = "float32",
    minval: Any = None,
    maxval: Any = None,
    per_shard_streams: bool = False,
) -> Any:
    """Draws from [minval, maxval): the same bits as `tf.random.stateless_uniform` with Philox.

    Floats default to [0, 1). Signed integers take both bounds, or neither for the full range;
    unsigned ones take neither.
    """
    distribution = lib.SW_DISTRIBUTION_UNIFORM
    return _generate(distribution, shape, seed, layout, dtype, (minval, maxval), per_shard_streams)


def stateless_random_normal(
    shape: Iterable[int],
    seed: Iterable[int],
    layout: Layout | None = None,
    dtype: Any = "float32",
    mean: Any = 0.0,
    stddev: Any = 1.0,
    per_shard_streams: bool = False,
) -> Any:
    """Draws floats from a normal distribution."""
    distribution = lib.SW_DISTRIBUTION_NORMAL
    return _generate(distribution, shape, seed, layout, dtype, (mean, stddev), per_shard_streams)


def stateless_truncated_normal(
    shape: Iterable[int],
    seed: Iterable[int],
    layout: Layout | None = None,
    dtype: Any = "float32",
    mean: Any = 0.0,
    stddev: Any = 1.0,
    per_shard_streams: bool = False,
) -> Any:
    """Draws from a normal distribution, drawing again any value past two `stddev` from the mean."""
    distribution = lib.SW_DISTRIBUTION_TRUNCATED_NORMAL
    return _generate(distribution, shape, seed, layout, dtype, (mean, stddev), per_shard_streams)
