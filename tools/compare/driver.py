"""Measures Shardwise beside TensorFlow, JAX, PyTorch, Ray and others, and prints a table.

Each peer runs by itself, in a network namespace that has only loopback. Every result is checked
outside the timing, and each figure is the best time of the peer's best form over all rounds.
"""

from __future__ import annotations

import argparse
import json
import os
import subprocess
import sys
from pathlib import Path

from tools.compare import isolated, plot, results
from tools.compare.workloads import ADD_ONS, OWN_ENVIRONMENTS, PEERS
from tools.setup import cache, namespace, pip, python

_WORKLOADS = sorted({"import", *(name for _, names in PEERS.values() for name in names)})


def _parse(arguments: list[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="tools/compare/run", description=__doc__)
    parser.add_argument("workloads", nargs="*", help=f"some of: {', '.join(_WORKLOADS)}")
    parser.add_argument("--peer", action="append", choices=PEERS, help="measure only these")
    parser.add_argument("--rounds", type=int, default=2, help="how often to run each peer")
    parser.add_argument(
        "--out", type=Path, help="a folder for results.jsonl, table.md and plot.svg"
    )
    parser.add_argument("--results", type=Path, help="show this results.jsonl; measure nothing")
    parser.add_argument("--no-build", action="store_true", help="use the last build of Shardwise")
    options = parser.parse_args(arguments)
    if unknown := sorted(set(options.workloads) - set(_WORKLOADS)):
        parser.error(f"no workload is called {', '.join(unknown)}")
    return options


def _measure(options: argparse.Namespace) -> tuple[list[results.Line], bool]:
    """Returns what the peers printed, and whether all of them finished."""
    interpreter, environment = python.command(frameworks=True, build=not options.no_build)
    environment["PYTHONPATH"] += os.pathsep + str(cache.CHECKOUT)
    # The peers were compiled to bytecode when they were installed, as pip would do for Shardwise.
    sources = [cache.CHECKOUT / "bindings/python/shardwise", Path(__file__).parent]
    subprocess.run([interpreter, "-m", "compileall", "-q", *sources], check=True)
    lines, finished = [results.describe_machine()], True
    for peer in (options.peer or list(PEERS)) * options.rounds:
        offered = PEERS[peer][1] if peer in ADD_ONS else ("import", *PEERS[peer][1])
        wanted = [name for name in offered if name in (options.workloads or _WORKLOADS)]
        if not wanted:
            continue
        role = ["tools.compare.processes", "measure_peer", json.dumps([peer, wanted])]
        pins = OWN_ENVIRONMENTS.get(peer)
        own = interpreter if pins is None else pip.environment(pins) / "bin/python"
        command = namespace.in_new_namespace([str(own), "-m", isolated.__name__, *role])
        with subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, text=True) as child:
            for text in child.stdout or ():
                print(text, end="", file=sys.stderr)
                if text.startswith('{"peer"'):
                    lines.append(json.loads(text))
        if child.returncode != 0:
            print(f"error: {peer} did not finish", file=sys.stderr)
            finished = False
    return lines, finished


def main(arguments: list[str]) -> int:
    options = _parse(arguments)
    if options.results:
        lines, finished = list(map(json.loads, options.results.read_text().splitlines())), True
    else:
        lines, finished = _measure(options)
    table = results.table(lines)
    print(table, end="")
    if options.out:
        options.out.mkdir(parents=True, exist_ok=True)
        (options.out / "results.jsonl").write_text("".join(f"{json.dumps(x)}\n" for x in lines))
        (options.out / "table.md").write_text(table)
        (options.out / "plot.svg").write_text(plot.draw(results.rows(lines)))
    return 0 if finished else 1
