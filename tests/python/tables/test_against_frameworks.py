"""Optimizers against PyTorch's and TensorFlow's own, and the JAX example."""

import re
import subprocess
import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose

import shardwise as sw

pytestmark = pytest.mark.frameworks

START = np.random.default_rng(0).standard_normal((40, 19)).astype(np.float32)
STEPS = 200


def batches():
    random = np.random.default_rng(1)
    for _ in range(STEPS):
        yield random.zipf(1.3, 25) % 40, random.standard_normal((25, 19)).astype(np.float32)


def trained_by_rows(optimizer):
    """Returns the rows of a variable, after checking that a table's are the same."""
    variable, table = sw.Variable(START, optimizer=optimizer), sw.Table(19, optimizer)
    table.assign(np.arange(40), START)
    for keys, gradient in batches():
        variable.apply_gradients(gradient, keys)
        table.apply_gradients(gradient, keys)
    assert table.export()[1].tobytes() == variable.read_value().tobytes()
    return variable.read_value()


@pytest.mark.parametrize(
    ("ours", "name", "options"),
    [
        (sw.SGD(0.01), "SGD", {}),
        (sw.SGD(0.01, 0.9, 0.1), "SGD", {"momentum": 0.9, "weight_decay": 0.1}),
        (sw.Adagrad(0.1), "Adagrad", {}),
        (sw.Adagrad(0.1, 0.01, 0.5), "Adagrad", {"eps": 0.01, "initial_accumulator_value": 0.5}),
        (sw.Adam(0.01), "AdamW", {"weight_decay": 0}),
        (
            sw.Adam(0.01, (0.8, 0.9), 0.1, 0.2),
            "AdamW",
            {"betas": (0.8, 0.9), "eps": 0.1, "weight_decay": 0.2},
        ),
    ],
)
def test_whole_updates_match_pytorch(ours, name, options):
    import torch

    variable, weights = sw.Variable(START[:25], optimizer=ours), torch.tensor(START[:25])
    theirs = getattr(torch.optim, name)([weights], ours.lr, **options)
    for _, gradient in batches():
        variable.apply_gradients(gradient)
        weights.grad = torch.tensor(gradient)
        theirs.step()
    assert_allclose(variable.read_value(), weights, rtol=1e-5, atol=1e-5)


@pytest.mark.parametrize(
    ("ours", "name", "options"),
    [
        (sw.SGD(0.01), "SGD", {}),
        (sw.Adagrad(0.1), "Adagrad", {}),
        (sw.Adam(0.01, eps=0.1), "SparseAdam", {"eps": 0.1}),
    ],
)
def test_updates_by_rows_match_pytorch(ours, name, options):
    import torch

    embedding = torch.nn.Embedding.from_pretrained(torch.tensor(START), freeze=False, sparse=True)
    theirs = getattr(torch.optim, name)(embedding.parameters(), ours.lr, **options)
    for keys, gradient in batches():
        theirs.zero_grad()
        embedding(torch.tensor(keys)).backward(torch.tensor(gradient))
        theirs.step()
    assert_allclose(trained_by_rows(ours), embedding.weight.detach(), rtol=1e-5, atol=1e-5)


def test_ftrl_matches_tensorflow():
    import tensorflow as tf

    weights, accumulator, linear = (tf.Variable(a) for a in (START, START * 0 + 0.1, START * 0))
    for keys, gradient in batches():
        distinct, places = tf.unique(keys)
        tf.raw_ops.ResourceSparseApplyFtrl(
            var=weights.handle,
            accum=accumulator.handle,
            linear=linear.handle,
            grad=tf.math.unsorted_segment_sum(gradient, places, tf.size(distinct)),
            indices=distinct,
            lr=0.1,
            l1=2.0,
            l2=0.3,
            lr_power=-0.5,
        )
    ours = trained_by_rows(sw.Ftrl(0.1, l1=2.0, l2=0.3))
    assert_allclose(ours, weights.numpy(), rtol=1e-4, atol=1e-5)
    assert 0 < np.mean(ours == 0) < 0.5


def test_the_jax_example(checkout):
    output = subprocess.check_output(
        [sys.executable, checkout / "examples/jax_clicks.py"], text=True
    )
    assert float(re.fullmatch(r"576 steps; accuracy: (.*)%\n", output)[1]) > 95
