"""Passes TCP on loopback, late and at a limited rate, as a network would.

    python -m tools.benchmarks.coordinator.relay DELAY BYTES_PER_SECOND PORT...

It prints a port of its own for each one given, and ends when its standard input does.
"""

from __future__ import annotations

import contextlib
import queue
import socket
import sys
import threading
import time
from collections.abc import Callable
from typing import Any

_CHUNK = 1 << 18


def _in_background(work: Callable[..., None], *arguments: Any) -> None:
    threading.Thread(target=work, args=arguments, daemon=True).start()


def _deliver(on_the_wire: queue.Queue[tuple[float, bytes]], to: socket.socket) -> None:
    with contextlib.suppress(OSError):
        while True:
            due, data = on_the_wire.get()
            if (early := due - time.monotonic()) > 0:
                time.sleep(early)
            if not data:
                return to.shutdown(socket.SHUT_WR)
            to.sendall(data)


def _carry(source: socket.socket, to: socket.socket, delay: float, rate: float) -> None:
    to.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    on_the_wire: queue.Queue[tuple[float, bytes]] = queue.Queue(256)
    _in_background(_deliver, on_the_wire, to)
    busy_until, data = 0.0, b"."
    while data:
        try:
            data = source.recv(_CHUNK)
        except OSError:
            data = b""
        busy_until = max(busy_until, time.monotonic()) + len(data) / rate
        on_the_wire.put((busy_until + delay, data))


def _serve(listener: socket.socket, port: int, delay: float, rate: float) -> None:
    while True:
        client, _ = listener.accept()
        server = socket.create_connection(("127.0.0.1", port))
        _in_background(_carry, client, server, delay, rate)
        _in_background(_carry, server, client, delay, rate)


def main(delay: str, rate: str, *ports: str) -> None:
    for port in ports:
        listener = socket.create_server(("127.0.0.1", 0))
        _in_background(_serve, listener, int(port), float(delay), float(rate))
        print(listener.getsockname()[1], flush=True)
    sys.stdin.read()


if __name__ == "__main__":
    main(*sys.argv[1:])
