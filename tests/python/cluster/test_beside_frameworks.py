"""Each framework brings its own Protobuf, Abseil and often gRPC into the process."""

import sys

import pytest
from cluster_support import run

ONES = {"tensorflow": "tensorflow.ones(3)", "jax": "jax.numpy.ones(3)", "torch": "torch.ones(3)"}


@pytest.mark.frameworks
@pytest.mark.parametrize("framework", ONES)
@pytest.mark.parametrize("first", [True, False], ids=["imported first", "imported second"])
def test_a_cluster_runs_in_one_process_with(framework, first):
    program = f"""
{f"import {framework}" if first else ""}
import shardwise as sw
with sw.LocalCluster(workers=1, ps=1) as cluster:
    coordinator = sw.ClusterCoordinator(cluster)
    total = coordinator.create_variable(shape=[3])
    import {framework}
    coordinator.schedule(lambda x: total.assign_add(x), ({ONES[framework]} * 2,)).fetch()
    print(total.read_value())
"""
    result = run(sys.executable, "-c", program, env={"JAX_PLATFORMS": "cpu"})
    assert (result.returncode, result.stdout) == (0, "[2. 2. 2.]\n"), result.stderr
