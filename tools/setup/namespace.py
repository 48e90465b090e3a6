"""A network with nothing but loopback, for programs that listen everywhere or call home."""

from __future__ import annotations

import fcntl
import os
import socket
import struct

_SIOCSIFFLAGS, _IFF_UP = 0x8914, 1


def in_new_namespace(command: list[str]) -> list[str]:
    """Returns the command that runs `command` with a network of its own."""
    as_root = [] if os.geteuid() == 0 else ["--user", "--map-root-user"]
    return ["unshare", *as_root, "--net", *command]


def is_private() -> bool:
    """Says whether this process is in such a network."""
    return [name for _, name in socket.if_nameindex()] == ["lo"]


def raise_loopback() -> None:
    """Turns on the loopback of a new namespace."""
    with socket.socket() as any_socket:
        fcntl.ioctl(any_socket, _SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", _IFF_UP))
