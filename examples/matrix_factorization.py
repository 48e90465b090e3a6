"""Factorizes a ratings matrix on a cluster, with a million-row table on parameter servers.

The servers initialize their own shards, and a step moves only the rows that its batch names. A
worker is killed on the way, and still every rating counts once in each epoch.
"""

import argparse
import os
import signal
import time
from collections.abc import Sequence
from typing import Any

import numpy as np

import shardwise as sw

RANK, RATINGS_PER_USER, BATCH, LEARNING_RATE = 4, 24, 4096, 0.05


def make_ratings(users: int, items: int) -> tuple[Any, Any, Any]:
    """Returns users, items and their ratings, drawn from a matrix of low rank."""
    rng = np.random.default_rng(0)
    tastes, traits = (rng.standard_normal((n, RANK), np.float32) for n in (users, items))
    user = rng.integers(users, size=users * RATINGS_PER_USER, dtype=np.int32)
    item = rng.integers(items, size=len(user), dtype=np.int32)
    return user, item, np.einsum("ij,ij->i", tastes[user], traits[item]) / np.float32(RANK**0.5)


def step(batch: Any, users: Any, items: Any, seen: Any) -> float:
    """Runs on a worker, and returns the squared error. Its three updates commit together."""
    user, item, rating = batch
    taste, trait = users.sparse_read(user), items.sparse_read(item)
    error = np.einsum("ij,ij->i", taste, trait) - rating
    change = np.float32(LEARNING_RATE) * error[:, None]
    users.scatter_sub(user, change * trait)
    items.scatter_sub(item, change * taste)
    seen.assign_add(len(rating))
    return float(error @ error)


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--users", type=int, default=1_000_000)
    parser.add_argument("--epochs", type=int, default=8)
    options = parser.parse_args(arguments)
    num_items = max(options.users // 50, 1000)
    ratings = sw.Dataset.from_numpy(make_ratings(options.users, num_items))
    batches = ratings.shuffle(seed=0).batch(BATCH)

    with sw.LocalCluster(workers=2, ps=2) as cluster, sw.ClusterCoordinator(cluster) as coordinator:
        users, items = (
            coordinator.create_variable(
                shape=(rows, RANK),
                initializer=sw.random_normal_initializer(seed=(1, rows), stddev=0.3),
                shards=2,
            )
            for rows in (options.users, num_items)
        )
        seen = coordinator.create_variable(0)
        # One dataset for all epochs, so that its arrays reach each worker once.
        epochs = iter(coordinator.create_per_worker_dataset(batches.repeat(), shard=True))

        def next_step() -> float:
            return step(next(epochs), users, items, seen)

        for epoch in range(options.epochs):
            start = time.monotonic()
            errors = [coordinator.schedule(next_step) for _ in range(len(batches))]
            if epoch == 1:
                os.kill(cluster.worker_pids[0], signal.SIGKILL)
            rmse = (sum(coordinator.fetch(errors)) / len(ratings)) ** 0.5
            print(f"epoch {epoch}: RMSE {rmse:.3f} in {time.monotonic() - start:.1f} s")

        if seen.read_value() != options.epochs * len(ratings):
            raise SystemExit(f"{seen.read_value()} ratings counted, which is not once each")
        print(f"each of {len(ratings):,} ratings counted once in every epoch")


if __name__ == "__main__":
    main()
