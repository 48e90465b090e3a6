"""Factorizes a ratings matrix on a cluster, with a table of a million users on parameter servers.

A step pulls the rows that its batch names and pushes their gradients, and the servers run Adagrad.
A worker is killed on the way, and still every rating counts once in each epoch.
"""

import argparse
import os
import signal
import time
from collections.abc import Sequence
from typing import Any

import numpy as np

import shardwise as sw

RANK, RATINGS_PER_USER, BATCH, LEARNING_RATE = 4, 24, 4096, 0.3


def make_ratings(users: int, items: int) -> tuple[Any, Any, Any]:
    """Returns users, items and their ratings, drawn from a matrix of low rank."""
    rng = np.random.default_rng(0)
    tastes, traits = (rng.standard_normal((n, RANK), np.float32) for n in (users, items))
    user = rng.integers(users, size=users * RATINGS_PER_USER, dtype=np.int32)
    item = rng.integers(items, size=len(user), dtype=np.int32)
    rating = np.einsum("ij,ij->i", tastes[user], traits[item]) / np.float32(RANK**0.5)
    # A table's keys need not be small, nor known in advance.
    return rng.integers(2**63, size=users)[user], item, rating


def step(batch: Any, users: sw.Table, items: sw.Table, seen: Any) -> float:
    """Runs on a worker, and returns the squared error. Its three updates commit together."""
    user, item, rating = batch
    pulled = sw.pull((users.rows(user), items.rows(item)))
    taste, trait = pulled.values
    error = np.einsum("ij,ij->i", taste, trait) - rating
    pulled.push((error[:, None] * trait, error[:, None] * taste))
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
            coordinator.create_table(
                RANK,
                sw.Adagrad(LEARNING_RATE, initial_accumulator=0.1),
                sw.random_normal_initializer(seed=(1, seed), stddev=0.3),
                name=name,
            )
            for seed, name in enumerate(["users", "items"])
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
        print(f"{len(users):,} users, in shards of {users.shard_sizes()}")


if __name__ == "__main__":
    main()
