import sys
import tempfile
from pathlib import Path

import pytest
from cluster_support import private_network, run

import shardwise as sw


@pytest.mark.frameworks
def test_ray_restarts_a_killed_worker_and_counts_stay_exact(checkout):
    with tempfile.TemporaryDirectory() as home:  # Short, for the sake of Ray's socket paths.
        environment = {
            "HOME": home,
            "PYTHONPATH": ":".join([str(checkout), *sys.path]),
            "RAY_USAGE_STATS_ENABLED": "0",
            "RAY_ACCEL_ENV_VAR_OVERRIDE_ON_ZERO": "0",
            "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # Keeps 127.0.0.1 as the node's address.
        }
        driver = Path(__file__).with_name("ray_driver.py")
        result = run(*private_network(), sys.executable, driver, env=environment)
    assert "1600 rows counted exactly 2 each" in result.stdout, result.stderr
    assert "resources returned" in result.stdout
    assert "a total of 90 from a checkpoint" in result.stdout, result.stderr
    assert "worker:0 could not start on Ray" in result.stdout and "tls.key" in result.stdout


def test_without_ray_the_error_says_what_to_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "ray", None)
    with pytest.raises(sw.FailedPreconditionError, match="pip install ray"):
        sw.RayCluster()
