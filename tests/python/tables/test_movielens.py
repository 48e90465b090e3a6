"""examples/movielens.py, on the real data, beside the same model in plain PyTorch."""

import re
import runpy
import subprocess
import sys

import numpy as np
import pytest

from tools.setup import pip

pytestmark = pytest.mark.frameworks


def train_in_plain_pytorch(example, folder):
    """Returns the test AUC. Nothing of Shardwise is used: not its reader, nor its tables."""
    import pyarrow as pa
    import pyarrow.parquet as pq
    import torch
    from scipy.stats import mannwhitneyu

    rows = pa.concat_tables(
        pq.ParquetFile(folder / f"{p}.parquet").read() for p in ("train", "test")
    )
    ids = {}
    for name in example["FEATURES"]:
        lists = [v if isinstance(v, list) else [v] for v in rows[name].to_pylist()]
        numbers, width = {}, max(map(len, lists))
        padded = [
            [numbers.setdefault(v, len(numbers) + 1) for v in row] + [0] * (width - len(row))
            for row in lists
        ]
        ids[name] = torch.tensor(padded)
    liked = torch.tensor(rows["liked"].to_pylist())

    torch.manual_seed(0)
    bags = torch.nn.ModuleDict(
        {
            k: torch.nn.EmbeddingBag(int(v.max()) + 1, example["DIM"], padding_idx=0)
            for k, v in ids.items()
        }
    )
    for weight in bags.parameters():
        torch.nn.init.normal_(weight, std=0.01)
    model = example["Model"](lambda batch: {name: bags[name](ids[name][batch]) for name in ids})
    optimizers = (
        torch.optim.Adagrad(bags.parameters(), 0.05),
        torch.optim.Adam(model.parameters(), 2e-3),
    )
    for _ in range(example["EPOCHS"]):
        for batch in torch.randperm(80_000).split(example["BATCH"]):
            torch.nn.functional.binary_cross_entropy_with_logits(
                model(batch), liked[batch].float()
            ).backward()
            for optimizer in optimizers:
                optimizer.step()
                optimizer.zero_grad()
    scores, test = model(torch.arange(80_000, 100_000)).detach().numpy(), liked[80_000:].numpy()
    return mannwhitneyu(scores[test], scores[~test]).statistic / (test.sum() * (~test).sum())


def test_the_movielens_example(checkout, tmp_path):
    path = checkout / "examples/movielens.py"
    (wheel,) = pip.wheels("movielens")
    output = subprocess.check_output([sys.executable, path, wheel, tmp_path], text=True)
    *epochs, loaded = map(float, re.findall(r"test AUC ([\d.]+)", output))
    example = runpy.run_path(str(path))
    assert output.count("every row counted once") == len(epochs) == example["EPOCHS"]
    assert loaded == epochs[-1] >= 0.78
    plain = train_in_plain_pytorch(example, tmp_path)
    print(f"plain PyTorch: {plain:.4f}")
    assert np.isclose(loaded, plain, atol=0.005)


def test_modules_take_strings_and_lists():
    import torch

    import shardwise as sw
    import shardwise.torch as swt

    table = sw.Table(2, sw.SGD(1.0), initializer=1.0)
    words = sw.Ragged.from_lists([["a", "b"], [], ["b"]])
    weights = torch.tensor([1.0, 2.0, 3.0], requires_grad=True)
    pooled = swt.EmbeddingBag(table)(words, None, weights)
    jagged = swt.Embedding(table)(words)
    assert pooled[:, 0].tolist() == [3, 0, 3] and [len(x) for x in jagged.unbind()] == [2, 0, 1]
    (pooled.sum() + jagged.values().sum()).backward()
    assert weights.grad.tolist() == [2, 2, 2]
    assert table.lookup(sw.Strings(["a", "b"]))[:, 0].tolist() == [-1, -6]
