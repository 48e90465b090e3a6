"""Prints a checksum for each result that must be the same bits on every machine."""

from __future__ import annotations

import hashlib
from collections.abc import Iterator
from typing import Any

import ml_dtypes
import numpy as np

import shardwise as sw

FLOATS = [np.float16, ml_dtypes.bfloat16, np.float32, np.float64]
OPTIMIZERS = [
    sw.SGD(0.1, momentum=0.9, weight_decay=0.01),
    sw.Adagrad(0.1),
    sw.Adagrad(0.1, row_wise=True),
    sw.Adam(0.01, weight_decay=0.01),
    sw.Ftrl(0.1, l1=0.01, l2=0.01),
]
ROWS, WIDTH = 500, 37  # No multiple of a vector's length.


def random_values() -> Iterator[tuple[str, Any]]:
    for draw in (
        sw.stateless_random_uniform,
        sw.stateless_random_normal,
        sw.stateless_truncated_normal,
    ):
        for dtype in map(np.dtype, FLOATS):
            yield f"{draw.__name__} {dtype}", draw([100_003], [1, 2], dtype=dtype)
    for name in ("int32", "int64"):
        yield (
            name,
            sw.stateless_random_uniform([100_003], [1, 2], dtype=name, minval=-5, maxval=999),
        )


def shuffles() -> Iterator[tuple[str, Any]]:
    for size in (None, 100):
        batches = sw.Dataset.range(10_007).shuffle(seed=3, buffer_size=size).repeat(2).batch(1000)
        yield f"shuffle, buffer {size}", np.concatenate(list(batches))


def training() -> Iterator[tuple[str, Any]]:
    for optimizer in OPTIMIZERS:
        table = sw.Table(WIDTH, optimizer, name=str(optimizer))
        start = sw.stateless_random_normal([ROWS, WIDTH], [0, 0])
        variable = sw.Variable(start, optimizer=optimizer)
        for step in range(20):
            keys = sw.stateless_random_uniform(
                [ROWS], [step, 1], dtype="int64", minval=0, maxval=ROWS
            )
            gradients = sw.stateless_random_normal([ROWS, WIDTH], [step, 2])
            table.apply_gradients(gradients, indices=keys)
            variable.apply_gradients(gradients, indices=keys if step % 2 else None)
        yield f"{optimizer} table", [table.export(), table.slots()]
        yield f"{optimizer} bags", table.pooled_lookup(keys.reshape(-1, 10), mode="mean")
        yield f"{optimizer} variable", [variable.read_value(), variable.slots()]


def main() -> None:
    for name, result in (*random_values(), *shuffles(), *training()):
        data = b"".join(np.asarray(leaf).tobytes() for leaf in sw.flatten(result))
        print(hashlib.sha256(data).hexdigest()[:16], name)


if __name__ == "__main__":
    main()
