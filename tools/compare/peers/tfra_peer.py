"""TensorFlow Recommenders Addons' dynamic embeddings, on its cuckoo hash table."""

from __future__ import annotations

import os
from typing import Any

import numpy as np

from tools.compare.training import as_keys, bag_rows, measure_hash, measure_step, step_rows
from tools.compare.workloads import (
    BAG,
    BIG_DIM,
    DIM,
    EPS,
    HASH,
    KEYS,
    RATE,
    STEP_BATCH,
    TABLES,
    Op,
    Wanted,
)


def run(wanted: Wanted) -> None:
    os.environ["TF_USE_LEGACY_KERAS"] = "1"
    import tensorflow as tf
    from tensorflow_recommenders_addons import dynamic_embedding

    def make_table() -> tuple[Op, Op]:
        table = dynamic_embedding.get_variable("table", dim=BIG_DIM, initializer=0.0)
        return table.upsert, table.lookup

    def make_step(name: str, dim: int, bag: int) -> Op:
        """Does what its optimizer wrapper does, with all features in one table."""
        weights = dynamic_embedding.get_variable(name, dim=dim, initializer=1.0)
        squares = dynamic_embedding.get_variable(f"{name}_squares", dim=dim, initializer=0.0)

        def step(keys: Any) -> Any:
            distinct, places = tf.unique(tf.reshape(keys, [-1]))
            rows = weights.lookup(distinct)
            if bag == 1:
                pooled = each = tf.gather(rows, places)
            else:
                bags = tf.range(STEP_BATCH * bag) // bag
                pooled = tf.sparse.segment_sum(rows, places, bags)
                each = tf.gather(pooled, bags)
            gradient = tf.math.unsorted_segment_sum(each, places, tf.size(distinct))
            total = squares.lookup(distinct) + gradient * gradient
            squares.upsert(distinct, total)
            weights.upsert(distinct, rows - RATE * gradient / (tf.sqrt(total) + EPS))
            return pooled

        traced: Op = tf.function(step)
        return traced

    if set(HASH) & set(wanted):
        measure_hash("tfra", wanted, make_table, tf.constant)
    if "embed_step" in wanted:
        keys = as_keys(step_rows() + np.arange(TABLES)[:, None] * KEYS)
        measure_step("tfra", "embed_step", make_step("step", DIM, 1), [*map(tf.constant, keys)])
    if "embed_bags" in wanted:
        batches = [*map(tf.constant, as_keys(bag_rows()))]
        measure_step("tfra", "embed_bags", make_step("bags", BIG_DIM, BAG), batches)
