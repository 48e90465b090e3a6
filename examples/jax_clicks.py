"""Predicts clicks with JAX. A step is `sw.pull`, `jax.grad` and `push`, and nothing else.

The tables and the dense weights, with their optimizers, are on parameter servers. Two workers run
the steps.
"""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

import shardwise as sw

USERS, TAGS, TAGS_PER_PAGE, DIM, HIDDEN = 500, 200, 3, 8, 16
ROWS, BATCH, EPOCHS = 40_960, 256, 4


def make_clicks() -> dict[str, Any]:
    """Each user likes one of four topics, and clicks if any tag of a page is on it."""
    rng = np.random.default_rng(0)
    user, tags = rng.integers(USERS, size=ROWS), rng.integers(TAGS, size=(ROWS, TAGS_PER_PAGE))
    liked = (tags % 4 == user[:, None] % 4).mean(axis=1)
    names = sw.hash_strings([f"user-{number}" for number in range(USERS)])
    return {"user": names[user], "tags": tags, "clicked": (liked > 0.3).astype(np.float32)}


def logits_of(values: dict[str, Any]) -> Any:
    hidden = jnp.tanh((values["user"] * values["tags"]) @ values["dense"]["hidden"])
    return hidden @ values["dense"]["out"] + values["dense"]["bias"]


def loss(values: dict[str, Any], clicked: Any) -> Any:
    logits = logits_of(values)
    return jnp.mean(jnp.logaddexp(0, logits) - clicked * logits)


def pull(batch: dict[str, Any], model: dict[str, Any]) -> sw.Pulled:
    user, tags = model["users"].rows(batch["user"]), model["tags"].bags(batch["tags"], mode="mean")
    return sw.pull({"user": user, "tags": tags, "dense": model["dense"]})


def main() -> None:
    clicks = make_clicks()
    held_out = {name: column[:4096] for name, column in clicks.items()}
    training = sw.Dataset.from_numpy({name: column[4096:] for name, column in clicks.items()})
    gradient_of = jax.jit(jax.grad(loss))

    def step(batch: dict[str, Any], model: dict[str, Any]) -> None:
        pulled = pull(batch, model)
        pulled.push(gradient_of(pulled.values, batch["clicked"]))

    with sw.LocalCluster(workers=2, ps=2) as cluster, sw.ClusterCoordinator(cluster) as coordinator:
        model: dict[str, Any] = {
            name: coordinator.create_table(DIM, sw.Adagrad(0.3), name=name)
            for name in ("users", "tags")
        }
        model["dense"] = {
            name: coordinator.create_variable(
                shape=shape,
                initializer=sw.random_normal_initializer(seed=(0, len(shape)), stddev=0.3),
                optimizer=sw.Adam(0.01),
            )
            for name, shape in [("hidden", (DIM, HIDDEN)), ("out", (HIDDEN,)), ("bias", ())]
        }
        batches = training.shuffle(seed=0).batch(BATCH).repeat(EPOCHS)
        coordinator.map(step, batches, (model,), keep_results=False)
        coordinator.join()
        guesses = logits_of(pull(held_out, model).values) > 0
        print(
            f"{model['users'].steps} steps; accuracy: {np.mean(guesses == held_out['clicked']):.1%}"
        )


if __name__ == "__main__":
    main()
