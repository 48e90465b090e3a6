"""`shardwise.torch` with the model on a GPU, where autograd has threads of its own."""

import os
import signal

import numpy as np
import pytest
from numpy.testing import assert_allclose

import shardwise as sw

pytestmark = pytest.mark.frameworks


@pytest.fixture(autouse=True)
def _frameworks():
    global swt, torch
    import torch

    import shardwise.torch as swt

    if not torch.cuda.is_available():
        pytest.skip("PyTorch finds no GPU")
    torch.manual_seed(0)


def make_model(users, tags):
    class Model(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.users, self.tags = users, tags
            self.top = torch.nn.Sequential(torch.nn.Linear(4, 4), torch.nn.BatchNorm1d(4))
            self.weights = torch.nn.Parameter(torch.rand(8, 3))

        def forward(self, user, tags):
            x = self.users(user) * self.tags(tags, per_sample_weights=self.weights)
            return (self.top(x).tanh() * x).sum()

    torch.manual_seed(1)
    return Model().double().cuda()


@pytest.mark.parametrize("on_workers", [False, True])
def test_a_model_trains_as_in_plain_pytorch(coordinator, on_workers):
    tables = [coordinator.create_table(4, sw.SGD(0.1), dtype="float64") for _ in range(2)]
    first = [torch.tensor(table.lookup(np.arange(20))) for table in tables]
    plain = make_model(
        torch.nn.Embedding.from_pretrained(first[0], freeze=False),
        torch.nn.EmbeddingBag.from_pretrained(first[1], freeze=False, mode="sum"),
    )
    ours = make_model(swt.Embedding(tables[0]), swt.EmbeddingBag(tables[1]))
    shared = swt.SharedModule(ours, coordinator, sw.SGD(0.1))
    optimizer = torch.optim.SGD(plain.parameters(), 0.1)

    def step(*batch):
        with shared as model:
            model(*(torch.tensor(keys).cuda() for keys in batch)).backward()

    random = np.random.default_rng(0)
    for _ in range(10):
        batch = random.integers(20, size=8), random.integers(20, size=(8, 3))
        coordinator.schedule(step, batch).fetch() if on_workers else step(*batch)
        optimizer.zero_grad()
        plain(*(torch.tensor(keys).cuda() for keys in batch)).backward()
        optimizer.step()
    tabled = [torch.tensor(table.lookup(np.arange(20))) for table in tables]
    got = shared.state_dict() | dict(zip(["users.weight", "tags.weight"], tabled, strict=True))
    for key, value in plain.state_dict().items():
        assert_allclose(got[key], value.cpu(), rtol=1e-7, atol=1e-9, err_msg=key)


@pytest.mark.parametrize("in_block", [False, True])
@pytest.mark.parametrize("reentrant", [None, False, True])
@pytest.mark.parametrize("fails", [False, True])
def test_a_steps_lookups_commit_with_it_also_if_recomputed(coordinator, in_block, reentrant, fails):
    table = coordinator.create_table(1, sw.SGD(1.0), 1)
    embedding = swt.Embedding(table)
    shared = swt.SharedModule(torch.nn.Sequential(embedding), coordinator, sw.SGD(1.0))

    def step():
        from torch.utils.checkpoint import checkpoint

        def part(x):
            return embedding(torch.tensor([7], device="cuda")) * x

        x = torch.ones(1, device="cuda", requires_grad=True)
        with shared if in_block else torch.autograd.set_multithreading_enabled(reentrant is None):
            y = part(x) if reentrant is None else checkpoint(part, x, use_reentrant=reentrant)
            y.sum().backward()
        if fails:
            raise ValueError("after the push")

    coordinator.schedule(step)
    if fails:
        with pytest.raises(Exception, match="after the push"):
            coordinator.join()
    coordinator.join()
    assert (table.lookup(7), table.steps) == ((1, 0) if fails else (0, 1))


def test_workers_move_a_model_to_their_gpu_and_die(tmp_path):
    cluster = sw.LocalCluster(workers=2, ps=2)
    with cluster, sw.ClusterCoordinator(cluster, job=tmp_path, replicas=2) as coordinator:
        users = coordinator.create_table(8, sw.Adagrad(0.1), name="users")
        model = torch.nn.ModuleList([swt.Embedding(users), torch.nn.Linear(8, 1)])
        shared = swt.SharedModule(model, coordinator, sw.Adam(0.01), name="model")

        def step(keys):
            with shared as model, torch.autocast("cuda", torch.bfloat16):
                rows = model.cuda()[0](swt.tensors(keys).cuda())
                (model[1](rows.detach()).square().mean() + rows.sum()).backward()

        batches = sw.Dataset.range(1600).batch(16).repeat(3)
        coordinator.map(step, batches, keep_results=False, name="train")
        for after, victims in ((50, cluster.worker_pids), (120, cluster.ps_pids)):
            while users.steps < after:
                assert not coordinator.done()
            os.kill(victims[0], signal.SIGKILL)
        coordinator.join()
        assert users.steps == shared.variables["1.bias"].steps == 300
    # Each gradient of a row is 1, so Adagrad's accumulator counts them.
    np.testing.assert_array_equal(sw.load(tmp_path)["users.accumulator"], np.full((1600, 8), 3))


def test_a_tensor_on_the_gpu_is_saved_but_not_shared(tmp_path):
    on_gpu = torch.tensor([1.5, 2], dtype=torch.bfloat16, device="cuda")
    with pytest.raises(sw.InvalidArgumentError, match="move it to the CPU"):
        sw.Variable(on_gpu)
    sw.save(tmp_path / "saved", {"x": on_gpu})
    restored = swt.restore(tmp_path / "saved", {"x": torch.zeros_like(on_gpu)})["x"]
    assert (restored.tolist(), restored.dtype) == ([1.5, 2], torch.bfloat16)
