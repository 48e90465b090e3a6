"""TensorFlow's own hash tables, and its fused Adagrad on a parameter server."""

from __future__ import annotations

from typing import Any

import numpy as np

from tools.compare.training import measure_hash, measure_remote, step_rows
from tools.compare.workloads import (
    BATCHES,
    BIG_DIM,
    DENSE_COUNT,
    DENSE_SHAPE,
    DIM,
    EPS,
    KEYS,
    RATE,
    STEP_BATCH,
    TABLES,
    Op,
    Wanted,
)


def run_locally(wanted: Wanted) -> None:
    import tensorflow as tf

    kinds, kept = tf.lookup.experimental, []

    def measure(kind: Op, *reserved_keys: int) -> None:
        def make() -> tuple[Op, Op]:
            # Kept, or the next kind would use its memory again.
            kept.append(kind(tf.int64, tf.float32, tf.zeros(BIG_DIM), *reserved_keys))
            return kept[-1].insert, kept[-1].lookup

        measure_hash("tf", wanted, make, tf.constant)

    measure(kinds.DenseHashTable, -1, -2)
    measure(kinds.MutableHashTable)


def run_on_cluster(wanted: Wanted, strategy: Any, coordinator: Any) -> None:
    import tensorflow as tf

    def with_squares(count: int, shape: tuple[int, int]) -> list[tuple[Any, Any]]:
        with strategy.scope():
            return [
                (tf.Variable(lambda: tf.ones(shape)), tf.Variable(lambda: tf.zeros(shape)))
                for _ in range(count)
            ]

    def runner(step: Op) -> Op:
        traced = tf.function(step)

        def run(count: int) -> list[float]:
            pending = [
                coordinator.schedule(traced, (tf.constant(i % BATCHES),)) for i in range(count)
            ]
            coordinator.join()
            return [float(value.fetch()) for value in pending]

        return run

    def sparse(count: int) -> Op:
        """Holds the tables in `count` variables."""
        each = TABLES // count
        tables = with_squares(count, (each * KEYS, DIM))
        batches = (
            step_rows().reshape(BATCHES, count, each, STEP_BATCH) + np.arange(each)[:, None] * KEYS
        )

        def step(turn: Any) -> Any:
            means, batch = [], tf.unstack(tf.constant(batches)[turn])
            for (weights, squares), rows in zip(tables, batch):  # noqa: B905 - AutoGraph's zip.
                distinct, places = tf.unique(tf.reshape(rows, [-1]))
                read = tf.gather(weights.sparse_read(distinct), places)
                tf.raw_ops.ResourceSparseApplyAdagradV2(
                    var=weights.handle,
                    accum=squares.handle,
                    lr=RATE,
                    epsilon=EPS,
                    grad=tf.math.unsorted_segment_sum(read, places, tf.size(distinct)),
                    indices=distinct,
                )
                means.append(tf.reduce_mean(read))
            return tf.reduce_mean(means)

        return runner(step)

    def dense() -> Op:
        matrices = with_squares(DENSE_COUNT, DENSE_SHAPE)

        def step(_turn: Any) -> Any:
            with tf.device("/job:worker"):
                gradients = [weights.read_value() * 2 for weights, _ in matrices]
            for (weights, squares), gradient in zip(matrices, gradients):  # noqa: B905
                tf.raw_ops.ResourceApplyAdagradV2(
                    var=weights.handle, accum=squares.handle, lr=RATE, epsilon=EPS, grad=gradient
                )
            return gradients[0][0, 0]

        return runner(step)

    if "ps_embed_step" in wanted:
        forms: dict[str, Op] = {"26 tables": lambda: sparse(TABLES), "one table": lambda: sparse(1)}
        measure_remote("tf", "ps_embed_step", forms)
    if "ps_dense_step" in wanted:
        measure_remote("tf", "ps_dense_step", {"tf.function": dense})
