"""A PyTorch program that is a job, killed with all of its processes and run again."""

import contextlib
import subprocess
import sys
import time

import numpy as np
import pytest

import shardwise as sw

pytestmark = pytest.mark.frameworks

PROGRAM = """
import time, torch
import shardwise as sw, shardwise.torch as swt

class Model(torch.nn.Module):
    def __init__(self, users):
        super().__init__()
        self.users, self.top = users, torch.nn.Linear(32, 1)

    def forward(self, batch):
        time.sleep(0.01)
        rows = self.users(batch["user"])
        return self.top(rows.detach()).square().mean() + rows.sum()

clicks = sw.Dataset.from_parquet("clicks/*.parquet").shuffle(seed=0).batch(16)
cluster = sw.LocalCluster(workers=2, ps=2)
job = {"job": "ctr", "replicas": 2, "checkpoint_every": 0.1}
with cluster, sw.ClusterCoordinator(cluster, **job) as coordinator:
    print(coordinator.resumed)
    users = coordinator.create_table(dim=32, optimizer=sw.Adagrad(0.05), name="users")
    shared = swt.SharedModule(Model(swt.Embedding(users)), coordinator, sw.Adam(1e-3), name="model")

    def step(batch):
        with shared as model:
            model(swt.tensors(batch)).backward()

    coordinator.map(step, clicks.repeat(3), keep_results=False, name="train")
    coordinator.join()
"""


def steps_saved(job):
    with contextlib.suppress(sw.Error):
        return sw.load(job).get("users.steps", 0)
    return 0


@pytest.mark.filterwarnings("ignore:.*no checkpoint yet")
def test_each_row_counts_three_times(tmp_path):
    import pyarrow as pa
    import pyarrow.parquet as pq

    (tmp_path / "clicks").mkdir()
    for part, users in enumerate(np.arange(1600).reshape(2, -1)):
        pq.write_table(pa.table({"user": users}), tmp_path / f"clicks/{part}.parquet")
    command = [sys.executable, "-c", PROGRAM]
    with subprocess.Popen(command, cwd=tmp_path) as first:
        while first.poll() is None and steps_saved(tmp_path / "ctr") == 0:
            time.sleep(0.01)
        first.kill()
    assert 0 < steps_saved(tmp_path / "ctr") < 300
    assert subprocess.check_output(command, cwd=tmp_path, text=True) == "checkpoint\n"
    saved = sw.load(tmp_path / "ctr")
    # Each gradient of a row is 1, so Adagrad's accumulator counts them.
    np.testing.assert_array_equal(saved["users.accumulator"], np.full((1600, 32), 3))
    assert {int(value) for name, value in saved.items() if name.endswith(".steps")} == {300}


def test_a_shared_module_needs_a_name_in_a_job(tmp_path):
    import torch

    import shardwise.torch as swt

    cluster = sw.LocalCluster(workers=0, ps=1)
    with cluster, sw.ClusterCoordinator(cluster, job=tmp_path / "job") as coordinator:
        with pytest.raises(sw.InvalidArgumentError, match="needs a name"):
            swt.SharedModule(torch.nn.Linear(1, 1), coordinator, sw.SGD(0.1))
        assert swt.SharedModule(torch.nn.Linear(1, 1), coordinator, None, name="top").variables
