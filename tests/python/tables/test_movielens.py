"""examples/movielens.py, on the real data, beside the same model in plain PyTorch."""

import re
import runpy
import subprocess
import sys

import numpy as np
import pytest

from tools.benchmarks.tables.movielens import plain_pytorch
from tools.setup import pip

pytestmark = pytest.mark.frameworks


def train_in_plain_pytorch(example, folder):
    """Returns the test AUC. Nothing of Shardwise is used: not its reader, nor its tables."""
    from scipy.stats import mannwhitneyu

    epoch, score = plain_pytorch(example, folder)
    for _ in range(example["EPOCHS"]):
        epoch()
    scores, test = score()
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
