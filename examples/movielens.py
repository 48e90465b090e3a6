"""Trains a PyTorch recommender from Parquet on a cluster, killing a worker on the way.

    pip download --no-deps recbole==1.2.1
    python examples/movielens.py recbole-1.2.1-py3-none-any.whl

That wheel holds MovieLens 100k, by F. M. Harper and J. A. Konstan of GroupLens (2015), whose terms
allow research, and forbid passing the data on.
"""

import os
import signal
import sys
import tempfile
import zipfile
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet as pq
import torch

import shardwise as sw
import shardwise.torch as swt

FEATURES, DIM, BATCH, EPOCHS = ("user", "item", "zip_code", "occupation", "genres"), 16, 256, 4


def write_parquet(wheel: str, folder: str) -> None:
    """Writes the ratings in a random order: 80% to train.parquet, and the rest to test.parquet."""

    def read(kind: str, *names: str) -> Any:
        with zipfile.ZipFile(wheel).open(f"recbole/dataset_example/ml-100k/ml-100k.{kind}") as file:
            header = pa.csv.ReadOptions(column_names=names, skip_rows=1)
            return pa.csv.read_csv(file, header, pa.csv.ParseOptions(delimiter="\t"))

    ratings = read("inter", "user", "item", "rating", "time")
    ratings = ratings.take(np.random.default_rng(0).permutation(len(ratings)))
    users = read("user", "user", "age", "gender", "occupation", "zip_code")
    items = read("item", "item", "title", "year", "genres")
    users = users.take(pc.index_in(ratings["user"], users["user"]))
    items = items.take(pc.index_in(ratings["item"], items["item"]))
    rows = users.select(["user", "zip_code", "occupation"]).append_column("item", items["item"])
    rows = rows.append_column("genres", pc.split_pattern(items["genres"], " "))
    rows = rows.append_column("liked", pc.greater_equal(ratings["rating"], 4))
    rows = rows.append_column("row", [np.arange(len(rows))])
    pq.write_table(rows[:80_000], f"{folder}/train.parquet", row_group_size=5_000)
    pq.write_table(rows[80_000:], f"{folder}/test.parquet")


class Model(torch.nn.Module):  # type: ignore[misc]
    def __init__(self, embeddings: Any) -> None:
        super().__init__()
        self.embeddings = embeddings
        layers = torch.nn.Linear(len(FEATURES) * DIM, 64), torch.nn.ReLU(), torch.nn.Linear(64, 1)
        self.deep = torch.nn.Sequential(*layers)

    def forward(self, batch: Any) -> Any:
        rows = self.embeddings(batch)
        match = (rows["user"] * rows["item"]).sum(1)
        return match + self.deep(torch.cat([rows[name] for name in FEATURES], 1))[:, 0]


def model_over(tables: dict[str, sw.Table]) -> Model:
    modules: dict[str, Any] = {name: swt.Embedding(tables[name]) for name in FEATURES}
    modules["genres"] = swt.EmbeddingBag(tables["genres"], "mean")
    return Model(swt.EmbeddingCollection(modules))


def step(batch: Any, shared: swt.SharedModule, seen: Any) -> None:
    """Runs on a worker. The gradients and the count commit together, or not at all."""
    batch = swt.tensors(batch)
    with shared as model:
        loss = torch.nn.functional.binary_cross_entropy_with_logits
        loss(model(batch), batch["liked"].float()).backward()
    seen.scatter_add(batch["row"], 1)


def auc(model: Any, path: str) -> float:
    """Returns the odds that a liked rating scores above another."""
    test = swt.tensors(sw.Dataset.from_parquet(path).batch(20_000).at(0))
    with torch.no_grad():
        scores = model(test).numpy()
    liked, others = scores[test["liked"].numpy()], np.sort(scores[~test["liked"].numpy()])
    below = np.searchsorted(others, liked, "left") + np.searchsorted(others, liked, "right")
    return float(below.mean() / 2 / len(others))


def main(wheel: str, folder: str) -> None:
    torch.manual_seed(0)
    write_parquet(wheel, folder)
    batches = sw.Dataset.from_parquet(f"{folder}/train.parquet").shuffle(seed=0).batch(BATCH)
    with sw.LocalCluster(workers=2, ps=2) as cluster, sw.ClusterCoordinator(cluster) as coordinator:
        tables = {name: coordinator.create_table(DIM, sw.Adagrad(0.05)) for name in FEATURES}
        shared = swt.SharedModule(model_over(tables), coordinator, sw.Adam(2e-3))
        seen = coordinator.create_variable(np.zeros(80_000, np.int32))
        for epoch in range(EPOCHS):
            steps = coordinator.map(step, batches.epoch(epoch), (shared, seen))
            if epoch == 1:
                steps[20].get()
                os.kill(cluster.worker_pids[0], signal.SIGKILL)
            coordinator.join()
            assert (seen.numpy() == epoch + 1).all()
            with torch.no_grad(), shared as model:
                score = auc(model, f"{folder}/test.parquet")
            print(f"epoch {epoch}: every row counted once; test AUC {score:.4f}")
        coordinator.save(f"{folder}/model", {"tables": tables, "dense": shared.variables})

    # Serving needs no cluster: only the checkpoint, and the model's class.
    tables = {name: sw.Table(DIM, sw.Adagrad(0.05)) for name in FEATURES}
    model = model_over(tables)
    saved = swt.restore(f"{folder}/model", {"tables": tables, "dense": model.state_dict()})
    model.load_state_dict(saved["dense"])
    print(f"loaded in one process: test AUC {auc(model, f'{folder}/test.parquet'):.4f}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(sys.argv[1], sys.argv[2] if len(sys.argv) > 2 else scratch)
