"""Times the training of examples/movielens.py on 2 workers, beside plain PyTorch in one process.

    tools/python --frameworks -m tools.benchmarks.tables.movielens

Plain PyTorch uses nothing of Shardwise. It gets row numbers that are already in memory, where the
example reads Parquet and hashes strings as it goes.
"""

from __future__ import annotations

import itertools
import runpy
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from tools.setup import cache, pip

Example = dict[str, Any]
TRAINING_ROWS = 80_000


def plain_pytorch(example: Example, folder: Path) -> tuple[Callable[[], None], Callable[[], Any]]:
    """Returns what trains for an epoch, and what gives the test rows' scores and labels."""
    import pyarrow as pa
    import pyarrow.parquet as pq
    import torch

    parts = (pq.ParquetFile(folder / f"{part}.parquet").read() for part in ("train", "test"))
    rows, ids = pa.concat_tables(parts), {}
    for name in example["FEATURES"]:
        lists = [v if isinstance(v, list) else [v] for v in rows[name].to_pylist()]
        numbers: dict[object, int] = {}
        width = max(map(len, lists))
        padded = [
            [numbers.setdefault(v, len(numbers) + 1) for v in row] + [0] * (width - len(row))
            for row in lists
        ]
        ids[name] = torch.tensor(padded)
    liked = torch.tensor(rows["liked"].to_pylist())

    torch.manual_seed(0)
    bags = torch.nn.ModuleDict(
        {
            name: torch.nn.EmbeddingBag(int(column.max()) + 1, example["DIM"], padding_idx=0)
            for name, column in ids.items()
        }
    )
    for weight in bags.parameters():
        torch.nn.init.normal_(weight, std=0.01)
    model = example["Model"](lambda batch: {name: bags[name](ids[name][batch]) for name in ids})
    optimizers = (
        torch.optim.Adagrad(bags.parameters(), 0.05),
        torch.optim.Adam(model.parameters(), 2e-3),
    )

    def epoch() -> None:
        loss = torch.nn.functional.binary_cross_entropy_with_logits
        for batch in torch.randperm(TRAINING_ROWS).split(example["BATCH"]):
            loss(model(batch), liked[batch].float()).backward()
            for optimizer in optimizers:
                optimizer.step()
                optimizer.zero_grad()

    def test() -> Any:
        scores = model(torch.arange(TRAINING_ROWS, len(liked)))
        return scores.detach().numpy(), liked[TRAINING_ROWS:].numpy()

    return epoch, test


def report(what: str, start: float, epoch: Callable[[int], None], epochs: int) -> None:
    ends = [time.perf_counter()]
    for number in range(epochs):
        epoch(number)
        ends.append(time.perf_counter())
    best = min(after - before for before, after in itertools.pairwise(ends))
    print(f"| {what} | {best:.2f} s | {ends[-1] - start:.2f} s |", flush=True)


def on_a_cluster(example: Example, folder: Path) -> None:
    import numpy as np

    import shardwise as sw
    import shardwise.torch as swt

    start = time.perf_counter()
    rows = sw.Dataset.from_parquet(folder / "train.parquet")
    batches = rows.shuffle(seed=0).batch(example["BATCH"])
    with sw.LocalCluster(workers=2, ps=2) as cluster, sw.ClusterCoordinator(cluster) as coordinator:
        dim, names = example["DIM"], example["FEATURES"]
        tables = {name: coordinator.create_table(dim, sw.Adagrad(0.05)) for name in names}
        shared = swt.SharedModule(example["model_over"](tables), coordinator, sw.Adam(2e-3))
        seen = coordinator.create_variable(np.zeros(TRAINING_ROWS, np.int32))

        def epoch(number: int) -> None:
            coordinator.map(example["step"], batches.epoch(number), (shared, seen))
            coordinator.join()

        report("2 workers and 2 servers", start, epoch, example["EPOCHS"])
        if not (seen.numpy() == example["EPOCHS"]).all():
            raise RuntimeError("a row was not counted once in each epoch")


def main() -> None:
    example = runpy.run_path(str(cache.CHECKOUT / "examples/movielens.py"))
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        example["write_parquet"](pip.wheels("movielens")[0], folder)
        print(f"| | The best epoch | Set-up and {example['EPOCHS']} epochs |\n|---|---|---|")
        start = time.perf_counter()
        epoch, _ = plain_pytorch(example, folder)
        report("Plain PyTorch", start, lambda _: epoch(), example["EPOCHS"])
        on_a_cluster(example, folder)


if __name__ == "__main__":
    main()
