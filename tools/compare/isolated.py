"""`python -m tools.compare.isolated MODULE FUNCTION JSON` calls a function.

Every measuring process starts here, and only in a network namespace that has nothing but loopback:
TensorFlow's and Ray's servers listen on every interface, without authentication.
"""

from __future__ import annotations

import fcntl
import importlib
import json
import os
import socket
import struct
import sys

_ENVIRONMENT = {
    "CUDA_VISIBLE_DEVICES": "",
    "JAX_PLATFORMS": "cpu",
    "RAY_ACCEL_ENV_VAR_OVERRIDE_ON_ZERO": "0",
    "RAY_USAGE_STATS_ENABLED": "0",
    # Otherwise Ray replaces 127.0.0.1 with whichever address routes to a public DNS server.
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
    "TF_CPP_MIN_LOG_LEVEL": "3",
}
_SIOCSIFFLAGS, _IFF_UP = 0x8914, 1


def in_new_namespace(command: list[str]) -> list[str]:
    """Returns the command that runs `command` with a network of its own."""
    as_root = [] if os.geteuid() == 0 else ["--user", "--map-root-user"]
    return ["unshare", *as_root, "--net", *command]


def main(module: str, function: str, arguments: str) -> None:
    if [name for _, name in socket.if_nameindex()] != ["lo"]:
        sys.exit("This network namespace has more than loopback. Use tools/compare/run.")
    with socket.socket() as any_socket:
        fcntl.ioctl(any_socket, _SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", _IFF_UP))
    os.environ.update(_ENVIRONMENT)
    getattr(importlib.import_module(module), function)(*json.loads(arguments))


if __name__ == "__main__":
    main(*sys.argv[1:])
