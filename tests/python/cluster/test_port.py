"""What a server's port does with connections that are not its cluster's."""

import contextlib
import resource
import shutil
import socket
import ssl
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from cluster_support import eventually, run, started

import shardwise as sw

# What a client of HTTP/2 says first. A server that parses it answers with its settings.
PREFACE = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n" + bytes([0, 0, 0, 4, 0, 0, 0, 0, 0])


@pytest.fixture
def folder(tmp_path):
    sw.Credentials.generate(tmp_path / "secrets")
    return tmp_path / "secrets"


def free_address(host="127.0.0.1"):
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    with socket.create_server((host, 0), family=family) as holder:
        return host, holder.getsockname()[1]


def with_descriptors(count, *command):
    return ["sh", "-c", f'ulimit -n {count} && exec "$@"', "sh", *command]


@contextlib.contextmanager
def serving(tool, folder, role, descriptors=1024):
    host, port = free_address()
    command = with_descriptors(descriptors, tool, "serve")
    command += ["--role", role, "--address", f"{host}:{port}", "--credentials", folder]
    with started(*command) as process:
        eventually(lambda: run(tool, "status", f"{host}:{port}", "--credentials", folder).stdout)
        yield process, (host, port)


def speaks_http2(address, folder, certificate):
    context = ssl.create_default_context(cafile=folder / "ca.crt")
    context.verify_flags &= ~ssl.VERIFY_X509_STRICT
    context.set_alpn_protocols(["h2"])
    if certificate:
        context.load_cert_chain(folder / "client.crt", folder / "client.key")
    with (
        context.wrap_socket(socket.create_connection(address), server_hostname="shardwise") as peer,
        contextlib.suppress(OSError),
    ):
        peer.sendall(PREFACE)
        return peer.recv(9)[3:4] == b"\x04"
    return False


def test_only_a_client_with_a_certificate_reaches_http2(shardwise_tool, folder):
    with serving(shardwise_tool, folder, "ps") as (_, address):
        assert speaks_http2(address, folder, certificate=True)
        assert not speaks_http2(address, folder, certificate=False)


def test_a_folder_without_a_client_certificate_works_and_says_how_to_upgrade(
    shardwise_tool, folder, tmp_path
):
    old = shutil.copytree(folder, tmp_path / "old", ignore=shutil.ignore_patterns("client.*"))
    with serving(shardwise_tool, old, "ps") as (_, (host, port)):
        assert speaks_http2((host, port), old, certificate=False)
        result = run(shardwise_tool, "status", f"{host}:{port}", "--credentials", old)
    assert result.returncode == 0
    assert result.stderr.count("run `shardwise credentials NEW_FOLDER`") == 1


def descriptors_of(process):
    return len(list(Path(f"/proc/{process.pid}/fd").iterdir()))


@contextlib.contextmanager
def variable_on(address, folder):
    credentials = sw.Credentials(folder=folder)
    with (
        sw.Cluster(ps=["{}:{}".format(*address)], credentials=credentials) as cluster,
        sw.ClusterCoordinator(cluster) as coordinator,
    ):
        yield coordinator.create_variable(np.int64(0))


def test_silent_strangers_take_few_descriptors_and_a_member_still_gets_in(shardwise_tool, folder):
    with (
        serving(shardwise_tool, folder, "ps", 256) as (server, address),
        contextlib.ExitStack() as held,
    ):
        before = descriptors_of(server)
        strangers = [held.enter_context(socket.create_connection(address)) for _ in range(192)]
        with variable_on(address, folder) as total:
            total.assign_add(np.int64(1))
            assert total.read_value() == 1
        assert [stranger.recv(1) for stranger in strangers[:128]] == [b""] * 128
        assert descriptors_of(server) <= before + 256 // 4 + 10


def test_a_server_without_descriptors_keeps_serving(shardwise_tool, folder):
    with serving(shardwise_tool, folder, "ps") as (server, address):
        with variable_on(address, folder) as total, contextlib.ExitStack() as held:
            limits = resource.prlimit(server.pid, resource.RLIMIT_NOFILE)
            resource.prlimit(
                server.pid, resource.RLIMIT_NOFILE, (descriptors_of(server), limits[1])
            )
            for _ in range(50):
                held.enter_context(socket.create_connection(address))
                total.assign_add(np.int64(1))
            assert total.read_value() == 50
            resource.prlimit(server.pid, resource.RLIMIT_NOFILE, limits)
        status = run(shardwise_tool, "status", "{}:{}".format(*address), "--credentials", folder)
        assert status.returncode == 0, status.stderr


def sockets_of(process):
    names = (link.readlink().name for link in Path(f"/proc/{process.pid}/fd").iterdir())
    return {name for name in names if name.startswith("socket:")}


@pytest.mark.parametrize("host", ["127.0.0.1", "::1"])
def test_a_member_is_no_stranger(shardwise_tool, host):
    try:
        _, port = free_address(host)
    except OSError:
        pytest.skip("this machine has no IPv6")
    address = f"[{host}]:{port}" if ":" in host else f"{host}:{port}"
    serve = with_descriptors(64, shardwise_tool, "serve", "--role", "ps")
    with (
        started(*serve, "--address", address, env={"SHARDWISE_TOKEN": "secret"}) as server,
        sw.Cluster(ps=[address], credentials=sw.Credentials(token="secret")) as cluster,
        sw.ClusterCoordinator(cluster) as coordinator,
        contextlib.ExitStack() as held,
    ):
        coordinator.create_variable(np.int64(0))
        members = sockets_of(server)
        strangers = [held.enter_context(socket.create_connection((host, port))) for _ in range(16)]
        for stranger in strangers:  # Each speaks, so the oldest is the first to go.
            stranger.sendall(PREFACE[:1])
        held.enter_context(socket.create_connection((host, port))).recv(1)
        while strangers[0].recv(100):
            pass
        assert all(name in subprocess.getoutput(f"ls -l /proc/{server.pid}/fd") for name in members)


# It asks for more than the sockets hold, and freezes.
FREEZING_READER = """
import os, signal, sys, numpy as np, shardwise as sw
cluster = sw.Cluster(ps=[sys.argv[1]], credentials=sw.Credentials(folder=sys.argv[2]))
table = sw.ClusterCoordinator(cluster).create_variable(np.ones((4096, 4096), np.float32))
table.read_value()
pulled = sw.prefetch(table)
print(flush=True)
os.kill(os.getpid(), signal.SIGSTOP)
"""


@pytest.mark.timeout(50)  # Keep-alive would end it in a minute.
def test_a_server_stops_though_a_peer_has_stopped_reading(folder):
    credentials = sw.Credentials(folder=folder)
    server = sw.Server("ps", credentials=credentials)
    address = server.address
    reader = [sys.executable, "-c", FREEZING_READER, address, folder]
    with started(*reader, env={"SHARDWISE_SHARED_MEMORY": "0"}) as frozen:
        frozen.stdout.readline()
        assert sw.query_status(address, credentials=credentials)["role"] == "ps"
        del server
        with pytest.raises(sw.UnavailableError):
            sw.query_status(address, credentials=credentials)


def test_a_local_cluster_says_when_it_lacks_descriptors():
    program = [sys.executable, "-c", "import shardwise as sw; sw.LocalCluster(workers=1)"]
    assert "raise `ulimit -n`" in run(*with_descriptors(64, *program)).stderr
