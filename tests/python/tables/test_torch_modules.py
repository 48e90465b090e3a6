"""`shardwise.torch` against the same models in plain PyTorch."""

import copy
import pickle
import threading

import numpy as np
import pytest
from numpy.testing import assert_allclose
from table_model import contents

import shardwise as sw
from shardwise._core.pickling import serialize_function

pytestmark = pytest.mark.frameworks


@pytest.fixture(autouse=True)
def _frameworks():
    global swt, torch
    import torch

    import shardwise.torch as swt

    torch.manual_seed(0)


def twins(make_table=sw.Table, optimizer=None, rows=20, dim=3):
    """Returns a table, and a weight for PyTorch's modules with the same rows."""
    table = make_table(dim, optimizer or sw.SGD(1.0), dtype="float64")
    return table, torch.nn.Parameter(torch.tensor(table.lookup(np.arange(rows))))


def assert_same(table, weight):
    assert_allclose(table.lookup(np.arange(len(weight))), weight.detach(), rtol=1e-9, atol=1e-12)


def make_model(user, item, tags):
    class Model(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.user, self.item, self.tags = user, item, tags
            self.first, self.norm = torch.nn.Linear(3, 3), torch.nn.BatchNorm1d(3)
            self.tied, self.frozen = torch.nn.Linear(3, 3), torch.nn.Linear(3, 1)
            self.unused = torch.nn.Parameter(torch.ones(2))
            self.tied.weight = self.first.weight
            self.frozen.requires_grad_(False)
            self.register_buffer("scale", torch.tensor(2.0), persistent=False)

        def forward(self, batch):
            x = self.user(batch["user"]) * self.item(batch["item"]) + self.tags(
                batch["tags"], batch["starts"]
            )
            x = self.tied(self.norm(self.first(x * self.scale)).tanh())
            return (self.frozen(x).squeeze(1) - batch["label"]).square().mean()

    torch.manual_seed(1)
    return Model().double()


def make_batch(seed):
    random = np.random.default_rng(seed)
    user, item, tags = (random.integers(20, size=size) for size in (6, 6, 11))
    starts, label = np.array([0, 3, 3, 4, 8, 9]), random.standard_normal(6)
    return {"user": user, "item": item, "tags": tags, "starts": starts, "label": label}


@pytest.mark.parametrize("where", ["no cluster", "coordinator", "workers"])
def test_a_model_trains_as_in_plain_pytorch(request, where):
    coordinator = None if where == "no cluster" else request.getfixturevalue("coordinator")
    make_table = sw.Table if coordinator is None else coordinator.create_table
    (ids, id_weight), (tags, tag_weight) = (twins(make_table, sw.Adagrad(0.1)) for _ in range(2))
    model = make_model(swt.Embedding(ids), swt.Embedding(ids), swt.EmbeddingBag(tags, "mean"))
    shared = swt.SharedModule(model, coordinator, sw.Adam(0.01, eps=1e-4), name="model")

    embedding, bag = torch.nn.Embedding(20, 3), torch.nn.EmbeddingBag(20, 3, mode="mean")
    embedding.weight, bag.weight = id_weight, tag_weight
    plain = make_model(embedding, embedding, bag)
    dense = [p for p in plain.parameters() if p is not id_weight and p is not tag_weight]
    optimizers = (
        torch.optim.Adagrad([id_weight, tag_weight], 0.1),
        torch.optim.Adam(dense, 0.01, eps=1e-4),
    )

    def step(halves, shared):
        import shardwise.torch as swt

        with shared as model:
            for batch in halves:
                model(swt.tensors(batch)).backward()
            return model.first.weight.grad.numpy()

    for number in range(12):
        halves = [make_batch(2 * number), make_batch(2 * number + 1)]
        plain.zero_grad()
        for batch in halves:
            plain(swt.tensors(batch)).backward()
        gradient = (
            coordinator.schedule(step, (halves, shared)).fetch()
            if where == "workers"
            else step(halves, shared)
        )
        assert_allclose(gradient, plain.first.weight.grad, rtol=1e-7, atol=1e-10)
        for optimizer in optimizers:
            optimizer.step()
    assert_allclose(ids.lookup(np.arange(20)), id_weight.detach(), rtol=1e-7, atol=1e-9)
    assert_allclose(tags.lookup(np.arange(20)), tag_weight.detach(), rtol=1e-7, atol=1e-9)
    state = shared.state_dict()
    assert list(state) == list(model.state_dict())
    for key, value in state.items():
        assert_allclose(value, plain.state_dict()[key], rtol=1e-7, atol=1e-9, err_msg=key)
    assert (ids.steps, shared.variables["unused"].steps, state["norm.num_batches_tracked"]) == (
        12,
        0,
        24,
    )
    assert shared.variables["first.weight"].name == "model.first.weight"


def test_outside_a_block_each_backward_pass_is_one_step():
    table, weight = twins(optimizer=sw.Adagrad(0.1))
    ours, keys = swt.Embedding(table), torch.tensor([[1, 2], [2, 5]])
    loss, reference = ((f(keys).sum() * f(keys[0]).sin()).sum() for f in (ours, weight.__getitem__))
    reference.backward()
    torch.optim.Adagrad([weight], 0.1).step()
    keys += 1  # The push must not see this.
    loss.backward(retain_graph=True)
    assert_same(table, weight)
    loss.backward()
    assert table.steps == 2
    with torch.no_grad():
        assert not ours(keys).requires_grad
    assert not swt.Embedding(sw.Table(3))(keys).requires_grad


@pytest.mark.parametrize("learned", [False, True])
@pytest.mark.parametrize("form", ["matrix", "starts", "ends"])
def test_weighted_bags(form, learned):
    table, weight = twins()
    keys = torch.tensor([[3, 1, 3], [0, 3, 7]])
    offsets = {"matrix": None, "starts": torch.tensor([0, 1, 1]), "ends": torch.tensor([0, 4, 6])}[
        form
    ]
    keys = keys if offsets is None else keys.ravel()
    theirs = torch.nn.EmbeddingBag(20, 3, mode="sum", include_last_offset=form == "ends")
    theirs.weight = weight
    results = []
    for bag in (swt.EmbeddingBag(table, include_last_offset=form == "ends"), theirs):
        scales = (
            torch.linspace(-1, 2, 6, dtype=torch.float64)
            .reshape(keys.shape)
            .requires_grad_(learned)
        )
        pooled = bag(keys, offsets, per_sample_weights=scales)
        pooled.sin().sum().backward()
        results.append((pooled.detach(), scales.grad))
    torch.testing.assert_close(*results)
    assert_same(table, weight - weight.grad)


def test_a_collection_is_one_pull_and_names_its_features(coordinator):
    (table, weight), frozen = (
        twins(coordinator.create_table),
        coordinator.create_variable(np.eye(3)),
    )
    modules = {
        "type": swt.Embedding(table),
        "page.tags": swt.EmbeddingBag(table),
        "f": swt.Embedding(frozen),
    }
    collection = swt.EmbeddingCollection(modules)
    tags = torch.tensor([4, 4, 5]), torch.tensor([0, 2])
    features = {
        "type": torch.tensor([1, 4]),
        "page.tags": tags,
        "f": np.array([0, 2]),
        "label": "ignored",
    }
    out = copy.deepcopy(collection)(features)
    assert list(out) == list(modules) and not out["f"].requires_grad
    (out["type"] * out["page.tags"] * out["f"]).sum().backward()
    (weight[[1, 4]] * torch.stack([2 * weight[4], weight[5]]) * out["f"]).sum().backward()
    assert_same(table, weight - weight.grad)
    assert table.steps == 1
    with pytest.raises(sw.InvalidArgumentError, match="feature 'type'.*must be integers"):
        collection(features | {"type": torch.ones(2)})
    with pytest.raises(sw.InvalidArgumentError, match="feature 'f' is not among"):
        collection({"type": [1], "page.tags": [[1]]})
    with pytest.raises(sw.InvalidArgumentError, match="feature 'page.tags'.*not finite"):
        (collection(features)["page.tags"] * torch.nan).sum().backward()


def test_nothing_leaves_a_block_that_fails():
    table = sw.Table(3, sw.SGD(1.0))
    model = torch.nn.Sequential(swt.Embedding(table), torch.nn.BatchNorm1d(3))
    shared, keys = swt.SharedModule(model, None, sw.SGD(1.0)), torch.arange(4)

    def everything():
        return contents(table), pickle.dumps([v.read_value() for v in shared.variables.values()])

    before = everything()
    with pytest.raises(ZeroDivisionError), shared:
        model(keys).square().sum().backward()
        raise ZeroDivisionError
    with (
        pytest.raises(sw.InvalidArgumentError, match="'1.bias': the gradient is not finite"),
        shared,
    ):
        model(keys).square().sum().backward()
        model[1].bias.grad[0] = torch.inf
    for mode in (torch.no_grad, torch.inference_mode):
        with mode(), shared:
            model(keys)
    with shared, pytest.raises(sw.FailedPreconditionError, match="entered already"), shared:
        pass
    assert everything() == before
    with shared:
        assert model[1].bias.grad is None
        model(keys).sum().backward()
    assert shared.state_dict()["1.bias"].tolist() == [-4] * 3


def test_a_block_keeps_a_gpus_backward_pass_on_its_thread():
    with swt.SharedModule(torch.nn.Linear(1, 1), None, None):
        assert not torch.autograd.is_multithreading_enabled()
    assert torch.autograd.is_multithreading_enabled()


def test_the_backward_pass_may_run_on_another_thread(coordinator):
    table = coordinator.create_table(1, sw.SGD(1.0), 0)
    embedding = swt.Embedding(table)
    shared = swt.SharedModule(torch.nn.Sequential(embedding), coordinator, sw.SGD(1.0))

    def step():
        def elsewhere():
            thread = threading.Thread(target=embedding([7]).sum().backward)
            thread.start()
            thread.join()

        elsewhere()
        with shared:
            elsewhere()
            elsewhere()

    coordinator.schedule(step).fetch()
    assert (table.lookup(7), table.steps) == (-3, 2)


def test_a_shared_module_travels_without_weights_and_is_restored(coordinator, tmp_path):
    def make():
        layers = torch.nn.Embedding(1000, 100, sparse=True), torch.nn.GRU(100, 50)
        return swt.SharedModule(torch.nn.Sequential(*layers), coordinator, sw.Adam(0.1))

    shared, twin = make(), make()

    def step(_):
        with shared as model:
            model(torch.tensor([3, 3]))[0].sum().backward()

    assert len(serialize_function(step)[0]) < 20_000
    before = shared.state_dict()
    coordinator.map(step, range(6), keep_results=False)
    coordinator.join()
    changed = (shared.state_dict()["0.weight"] != before["0.weight"]).any(axis=1)
    assert changed.nonzero().tolist() == [[3]]
    shared.set_learning_rate(0.5)
    coordinator.save(tmp_path / "saved", shared.variables)
    coordinator.restore(tmp_path / "saved", twin.variables)
    assert [*map(contents, twin.variables.values())] == [*map(contents, shared.variables.values())]
    twin.load_state_dict(before)
    torch.testing.assert_close(twin.state_dict(), before)
    with pytest.raises(sw.InvalidArgumentError, match="autocast"):
        swt.SharedModule(torch.nn.Linear(1, 1).half(), coordinator, sw.Adam(0.1))


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
def test_tables_of_16_bits(dtype):
    table = sw.Table(2, sw.SGD(0.5), 4.0, dtype)
    rows = swt.Embedding(table)(torch.tensor([9, 9], dtype=torch.int32))
    assert rows.dtype == getattr(torch, dtype)
    rows.sum().backward()
    assert table.lookup(9).tolist() == [3, 3]


def test_rows_go_to_the_device_of_the_keys(monkeypatch):
    # The meta device stands in for an accelerator, but has no data to give.
    monkeypatch.setattr(
        "shardwise._torch.embeddings.to_array", lambda keys: np.zeros(keys.shape, int)
    )
    keys = torch.zeros((2, 5), dtype=torch.int64, device="meta")
    assert swt.EmbeddingBag(sw.Table(3))(keys).device == keys.device


def test_tensors_share_memory_and_leave_the_rest():
    array, words = np.arange(4.0), np.array(["a"])
    nest = swt.tensors({"a": (array, array[::-1], np.int32(3)), "b": [words, "text", None]})
    array[0] = 7
    assert [tensor.tolist() for tensor in nest["a"]] == [[7, 1, 2, 3], [3, 2, 1, 0], 3]
    assert nest["b"][0] is words and nest["b"][1:] == ["text", None]
    swt.tensors(constant := np.frombuffer(bytes(8))).add_(1)
    assert constant[0] == 0


def test_a_function_that_captures_the_original_module_is_refused(coordinator):
    model = torch.nn.Linear(4, 1)
    shared = swt.SharedModule(model, coordinator, sw.SGD(0.1))

    def step():
        with shared:
            model(torch.ones(4)).sum().backward()

    with pytest.raises(sw.InvalidArgumentError, match="with shared as model"):
        coordinator.schedule(step)
    own = copy.deepcopy(model)
    assert coordinator.schedule(lambda: own.in_features).fetch() == 4


def test_autocast_around_many_steps_sees_each_steps_weights():
    shared, losses = swt.SharedModule(torch.nn.Linear(4, 1), None, sw.SGD(0.5)), []
    with torch.autocast("cpu", torch.bfloat16):
        for _ in range(3):
            with shared as model:
                losses.append(model(torch.ones(1, 4)).sum())
                losses[-1].backward()
    assert losses[0] > losses[1] > losses[2]


def test_a_backward_pass_after_its_block_trains_nothing():
    table = sw.Table(4, sw.SGD(1.0))
    model = torch.nn.Sequential(swt.Embedding(table), torch.nn.Linear(4, 1))
    with swt.SharedModule(model, None, sw.SGD(1.0)):
        loss = model(torch.tensor([1])).sum()
    with pytest.raises(sw.FailedPreconditionError, match="inside the block"):
        loss.backward()
    assert table.steps == 0


def test_requires_grad_freezes_a_module():
    embedding = swt.Embedding(sw.Table(4, sw.SGD(1.0)))
    assert not embedding.requires_grad_(False)(torch.tensor([1])).requires_grad
    assert embedding.requires_grad_()(torch.tensor([1])).requires_grad


def test_keys_and_offsets_may_come_as_a_list():
    collection = swt.EmbeddingCollection({"tags": swt.EmbeddingBag(sw.Table(1, initializer=1))})
    pooled = collection({"tags": [torch.tensor([5, 6]), torch.tensor([0, 1])]})
    assert pooled["tags"].tolist() == [[1], [1]]


def test_a_state_dict_has_the_modules_extra_state():
    class Noted(torch.nn.Linear):
        def get_extra_state(self):
            return "note"

        def set_extra_state(self, state):
            self.note = state

    shared, other = swt.SharedModule(Noted(2, 2), None, sw.SGD(1.0)), Noted(2, 2)
    other.load_state_dict(shared.state_dict())
    shared.load_state_dict(other.state_dict())
    assert other.note == "note"


def test_a_collection_uses_its_prefetch_once(coordinator):
    table = coordinator.create_table(1, sw.SGD(1.0), 1.0)
    collection = swt.EmbeddingCollection({"user": swt.Embedding(table)})
    batch, changed = (collection.prefetch({"user": torch.tensor([3]), "label": 1}) for _ in "ab")
    table.assign([3, 4], [[5], [8]])
    rows = collection(batch)["user"]
    rows.sum().backward()
    assert (rows.item(), batch["label"], collection(batch)["user"].item()) == (1, 1, 4)
    changed["user"] = torch.tensor([4])
    assert collection(changed)["user"].item() == 8
