"""A real S3 server for tests and benchmarks: SeaweedFS, from conda-forge."""

from __future__ import annotations

import contextlib
import json
import os
import socket
import subprocess
import time
from collections.abc import Iterator
from pathlib import Path

from tools.setup import cache, conda, namespace

PORT = 8333
KEYS = {"AWS_ACCESS_KEY_ID": "AKIDWRITER", "AWS_SECRET_ACCESS_KEY": "the/writer+secret"}
READ_ONLY_KEYS = {"AWS_ACCESS_KEY_ID": "AKIDREADER", "AWS_SECRET_ACCESS_KEY": "the-reader-secret"}
# With these, no client looks for keys or an endpoint anywhere else.
VARIABLES = KEYS | {
    "AWS_CONFIG_FILE": os.devnull,
    "AWS_EC2_METADATA_DISABLED": "true",
    "AWS_ENDPOINT_URL": f"http://127.0.0.1:{PORT}",
    "AWS_REGION": "us-east-1",
    "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
}


def prefix() -> Path:
    """Installs the server, which takes the network, and returns the folder with bin/ and lib/."""
    return conda.environment("s3")


def _identity(name: str, keys: dict[str, str], *actions: str) -> dict[str, object]:
    pair = {"accessKey": keys["AWS_ACCESS_KEY_ID"], "secretKey": keys["AWS_SECRET_ACCESS_KEY"]}
    return {"name": name, "credentials": [pair], "actions": actions}


@contextlib.contextmanager
def serve(folder: Path) -> Iterator[None]:
    """Runs it at VARIABLES' endpoint, with its data in `folder`. It needs a private network."""
    if not namespace.is_private():
        raise cache.SetupError("the S3 server runs only in a network with nothing but loopback")
    namespace.raise_loopback()
    identities = [
        _identity("writer", KEYS, "Admin", "Read", "Write", "List"),
        _identity("reader", READ_ONLY_KEYS, "Read", "List"),
    ]
    (folder / "s3.json").write_text(json.dumps({"identities": identities}))
    options = {
        "dir": folder,
        "ip": "127.0.0.1",
        "master.peers": "none",
        "master.telemetry": "false",
        "master.volumeSizeLimitMB": 4096,
        "volume.max": 1000,
        "s3.config": folder / "s3.json",
        "s3.localSocket": folder / "s3.sock",
        "s3.port": PORT,
        "s3.port.iceberg": 0,
        "filer.localSocket": folder / "filer.sock",
    }
    command = [f"{prefix()}/bin/weed", "server", "-s3", *(f"-{k}={v}" for k, v in options.items())]
    with (folder / "log").open("w") as log:
        server = subprocess.Popen(command, cwd=folder, stdout=log, stderr=log)
    try:
        for _ in range(1200):
            with contextlib.suppress(OSError), socket.create_connection(("127.0.0.1", PORT)):
                break
            if server.poll() is not None:
                raise cache.SetupError(f"the S3 server ended:\n{(folder / 'log').read_text()}")
            time.sleep(0.05)
        yield
    finally:
        server.kill()
        server.wait()
