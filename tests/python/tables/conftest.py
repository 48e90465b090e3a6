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
        yield coordinator


@pytest.fixture(params=["local", 1, 2, 5])
def make_table(request):
    """Makes tables in this process, or with that many shards on servers."""
    if request.param == "local":
        return sw.Table
    create = request.getfixturevalue("coordinator").create_table
    return lambda *args, **options: create(*args, **options, shards=request.param)
