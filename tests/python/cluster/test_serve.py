import json
import signal
import stat

import numpy as np
import pytest
from cluster_support import eventually, run, started

import shardwise as sw


def test_serve_over_tls_with_status_and_a_drain(shardwise_tool, tmp_path):
    folder = tmp_path / "secrets"
    assert run(shardwise_tool, "credentials", folder).returncode == 0
    assert {stat.S_IMODE(p.stat().st_mode) for p in [folder, *folder.iterdir()]} == {0o700, 0o600}
    again = run(shardwise_tool, "credentials", folder)
    assert (again.returncode, "exists" in again.stderr) == (1, True)

    with started(shardwise_tool, "serve", "--role", "ps", "--credentials", folder) as server:
        address = server.stdout.readline().split()[-1]
        status = (shardwise_tool, "status", address, "--credentials", folder)
        with (
            sw.Cluster(ps=[address], credentials=sw.Credentials(folder)) as cluster,
            sw.ClusterCoordinator(cluster) as coordinator,
        ):
            variable = coordinator.create_variable(np.arange(3))
            assert variable.read_value().tolist() == [0, 1, 2]
            assert json.loads(run(*status, "--json").stdout)["bytes"] == 24
            eventually(lambda: f"ps:0  {address}  up" in run(*status).stdout)
        server.send_signal(signal.SIGTERM)
        assert server.wait() == 0
    gone = run(*status)
    assert (gone.returncode, address in gone.stderr) == (1, True)


@pytest.mark.parametrize(
    ("arguments", "token", "status", "message"),
    [
        ("--role worker", "", 1, "there is no token"),
        ("--role worker --address 0.0.0.0:0", "secret", 1, "needs TLS"),
        ("--role worker --address nowhere", "secret", 2, "HOST:PORT"),
        ("--role worker --credentials /nonexistent", "", 1, "shardwise credentials"),
        ("--role worker --plugin /nonexistent.so", "secret", 1, "nonexistent.so"),
        ("--role chief", "secret", 2, "worker or ps"),
        ("", "secret", 2, "give --role"),
    ],
)
def test_serve_is_closed_by_default(shardwise_tool, arguments, token, status, message):
    result = run(shardwise_tool, "serve", *arguments.split(), env={"SHARDWISE_TOKEN": token})
    assert result.returncode == status
    assert message in result.stderr


def test_a_token_is_not_sent_in_the_clear_beyond_loopback():
    with pytest.raises(sw.FailedPreconditionError, match="needs TLS"):
        sw.Cluster(workers=["elsewhere.invalid:7000"], credentials=sw.Credentials(token="secret"))
