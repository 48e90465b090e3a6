import pytest

import shardwise as sw


@pytest.fixture(scope="package")
def shared_cluster():
    """Two workers and two servers, for tests that harm none of them."""
    with sw.LocalCluster(workers=2, ps=2) as cluster:
        yield cluster


@pytest.fixture
def coordinator(shared_cluster):
    with sw.ClusterCoordinator(shared_cluster) as coordinator:
        coordinator.wait_ready()
        yield coordinator
