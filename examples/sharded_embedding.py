"""Trains a bag-of-words classifier whose embedding table is sharded over eight devices.

The table is made shard by shard, with its optimizer's slots, and a step touches only the rows that
its batch names. The same training on one device gives the same bits.
"""

import numpy as np

import shardwise as sw

WORDS, CLASSES, BAG, BATCH, STEPS = 100_003, 16, 12, 256, 150
OPTIMIZER = sw.Adagrad(1.0, row_wise=True)


def train(table: sw.AbstractVariable) -> float:
    """Returns the accuracy on the last batch, before learning from it."""
    rng = np.random.default_rng(0)
    for _ in range(STEPS):
        # Each class has its own favourite words, spread over the whole table.
        labels = rng.integers(CLASSES, size=BATCH)
        ranks = rng.zipf(1.3, (BATCH, BAG)) % (WORDS // CLASSES)
        words = (ranks * CLASSES + labels[:, None]) * 7919 % WORDS

        pulled = sw.pull(table.bags(words, mode="mean"))
        logits = pulled.values
        gradient = np.exp(logits - logits.max(axis=1, keepdims=True))
        gradient /= gradient.sum(axis=1, keepdims=True)
        gradient[np.arange(BATCH), labels] -= 1
        pulled.push(gradient)
    return float(np.mean(logits.argmax(axis=1) == labels))


def main() -> None:
    shape = (WORDS, CLASSES)
    initializer = sw.random_normal_initializer(seed=(1, 2), stddev=0.01)
    layout = sw.Layout(["model", None], sw.Mesh({"model": 8}), split="balanced")
    sharded = sw.ShardedVariable(
        layout=layout, shape=shape, initializer=initializer, optimizer=OPTIMIZER, name="words"
    )
    print("rows per shard:", [shard.shape[0] for shard in sharded.variables])
    print(f"accuracy: {train(sharded):.1%}")

    plain = sw.Variable(shape=shape, initializer=initializer, optimizer=OPTIMIZER)
    train(plain)
    if sharded.read_value().tobytes() != plain.read_value().tobytes():
        raise SystemExit("the sharded table differs from the plain one")
    print("the sharded table equals one device's, bit for bit")


if __name__ == "__main__":
    main()
