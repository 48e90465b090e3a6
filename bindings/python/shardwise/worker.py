"""`python -m shardwise.worker`: a server that can run Python functions.

SIGTERM or Ctrl-C drains it, and a second one ends it at once.
"""

from __future__ import annotations

import argparse
import importlib
import signal
import sys
from collections.abc import Sequence

import shardwise as sw
from shardwise._cluster.signals import handle_in_this_process

_STOP_SIGNALS = (signal.SIGTERM, signal.SIGINT)


def _parse(arguments: Sequence[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser("python -m shardwise.worker", description=__doc__)
    add = parser.add_argument
    add("--role", choices=("worker", "ps"), help="default: what the launcher says")
    add("--address", metavar="HOST:PORT", help="default: the launcher's, or a port on loopback")
    add("--credentials", metavar="DIR", help="default: $SHARDWISE_CREDENTIALS, $SHARDWISE_TOKEN")
    add("--insecure", action="store_true", help="allow any address without TLS, and no token")
    add("--memory", metavar="SIZE", help="for variables, updates and results, such as 4G")
    add("--plugin", action="append", default=[], metavar="FILE", help="a library to load first")
    add("--module", action="append", default=[], metavar="NAME", help="a module to import first")
    flags = parser.parse_args(arguments)
    if flags.role is None and sw.role_from_env() is None:
        parser.error("without a launcher, give --role")
    return flags


def _serve(flags: argparse.Namespace) -> None:
    for path in flags.plugin:
        sw.load_plugin(path)
    for name in flags.module:
        importlib.import_module(name)
    server: sw.Server | None = None

    def drain(*_: object) -> None:
        if server is None:
            sys.exit(0)
        for number in _STOP_SIGNALS:
            signal.signal(number, signal.SIG_DFL)
        server.drain()

    handle_in_this_process(_STOP_SIGNALS, drain)
    credentials = sw.Credentials(flags.credentials, insecure=flags.insecure)
    server = sw.Server(flags.role, flags.address, credentials, memory=flags.memory)
    if flags.role is not None:
        print(f"{flags.role} listening on {server.address}", flush=True)
    server.run()


def main(arguments: Sequence[str] | None = None) -> int:
    """Serves until drained, and returns the exit status."""
    # A worker is often killed, and would take what its functions have printed with it.
    if reconfigure := getattr(sys.stdout, "reconfigure", None):
        reconfigure(line_buffering=True)
    try:
        _serve(_parse(arguments))
    except sw.Error as error:
        print(f"shardwise.worker: {error}", file=sys.stderr)
        return 2 if isinstance(error, sw.InvalidArgumentError) else 1
    return 0


if __name__ == "__main__":
    sys.exit(main())
