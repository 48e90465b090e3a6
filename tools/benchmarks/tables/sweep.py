"""Times a step on local tables beside FBGEMM, over many shapes, keys and optimizers.

    tools/python -m tools.benchmarks.tables.sweep

A figure is FBGEMM's time over Shardwise's, so none should be below 1. FBGEMM gets row numbers. On a
CPU it has SGD and the two Adagrads, so the other optimizers are held against its Adagrad, which
does less. Its rows are a multiple of 4 elements, so narrower ones are held against rows of 4.
"""

from __future__ import annotations

import functools
import itertools
import json
import subprocess
import sys
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from tools.compare.timing import best, require
from tools.compare.training import as_keys
from tools.compare.workloads import EPS, RATE
from tools.setup import pip

GRADIENT = 0.01
TURNS = 4  # Batches that a point goes through.
TABLE_ELEMENTS, LARGEST_BATCH_ELEMENTS = 1 << 25, 1 << 25  # Of all tables together.
OPTIMIZERS = ("sgd", "adagrad", "row-wise adagrad", "momentum", "adam", "ftrl")


class Point(NamedTuple):
    dim: int
    tables: int
    batch: int
    skew: str
    optimizer: str
    bag: int = 1

    @property
    def rows(self) -> int:
        return min(1 << 20, TABLE_ELEMENTS // self.tables // max(self.dim, 4))

    def batches(self) -> Any:
        random, shape = np.random.default_rng(0), (TURNS, self.tables, self.batch, self.bag)
        if self.skew == "zipf":
            ranks = (self.rows ** random.random(shape)).astype(np.int64) - 1
            return random.permutation(self.rows)[ranks]
        return random.integers(0, self.rows if self.skew == "uniform" else 1, shape)


def points() -> list[Point]:
    """Every shape and skew with Adagrad, and a few shapes with each other optimizer and in bags."""
    skews = ("uniform", "zipf", "constant")
    shapes = [
        (dim, tables, batch)
        for dim, tables, batch in itertools.product(
            (1, 4, 20, 128, 512), (1, 26, 200), (1, 64, 2048, 65_536)
        )
        if max(dim, 4) * tables * batch <= LARGEST_BATCH_ELEMENTS
    ]
    few = [(4, 1, 65_536), (32, 26, 2048), (512, 1, 2048), (32, 200, 1), (128, 200, 64)]
    others = [name for name in OPTIMIZERS if name != "adagrad"]
    return [
        *(Point(*shape, skew, "adagrad") for shape in shapes for skew in skews),
        *(Point(*shape, skew, name) for shape in few for skew in skews for name in others),
        *(Point(*shape, skew, "adagrad", 8) for shape in few for skew in skews),
    ]


def time_steps(step: Callable[[Any], Any], batches: Any) -> float:
    before = np.asarray(step(batches[0])[0]).copy()
    require((np.asarray(step(batches[0])[0]) != before).all(), "a step changed nothing")
    return best(lambda: [step(batch) is None for batch in batches], budget=0.05, repeats=3) / TURNS


def time_fbgemm(point: Point) -> float:
    import torch

    from tools.compare.peers.fbgemm_peer import make_tables

    rule = {"sgd": "EXACT_SGD", "row-wise adagrad": "EXACT_ROWWISE_ADAGRAD"}.get(point.optimizer)
    tables = make_tables(point.tables, point.rows, max(point.dim, 4), rule or "EXACT_ADAGRAD")
    offsets = torch.arange(point.tables * point.batch + 1) * point.bag
    gradient = torch.full((point.batch, point.tables * max(point.dim, 4)), GRADIENT)

    def step(batch: Any) -> Any:
        pooled = tables(batch.view(-1), offsets)
        pooled.backward(gradient)
        return pooled.detach()

    return time_steps(step, torch.from_numpy(point.batches()))


def time_shardwise(point: Point) -> float:
    import shardwise as sw

    optimizer = {
        "sgd": sw.SGD(RATE),
        "momentum": sw.SGD(RATE, momentum=0.9),
        "adagrad": sw.Adagrad(RATE, EPS),
        "row-wise adagrad": sw.Adagrad(RATE, EPS, row_wise=True),
        "adam": sw.Adam(RATE),
        "ftrl": sw.Ftrl(RATE),
    }[point.optimizer]
    tables = [sw.Table(point.dim, optimizer) for _ in range(point.tables)]
    keys, ones = as_keys(np.arange(point.rows)), np.ones((point.rows, point.dim), np.float32)
    for table in tables:
        table.assign(keys, ones)
    describe = sw.Table.rows if point.bag == 1 else sw.Table.bags
    shape = (point.batch, 1, point.dim) if point.bag == 1 else (point.batch, point.dim)
    gradients = [np.full(shape, GRADIENT, np.float32) for _ in tables]

    def step(batch: Any) -> Any:
        pulled = sw.pull(list(map(describe, tables, batch)))
        pulled.push(gradients)
        return pulled.values

    return time_steps(step, as_keys(point.batches()))


def serve_fbgemm() -> None:
    """Answers each line with a time, in the environment that has FBGEMM."""
    for line in sys.stdin:
        print(time_fbgemm(Point(*json.loads(line))), flush=True)


def main() -> None:
    script = f"from {__package__}.sweep import serve_fbgemm; serve_fbgemm()"
    command = [str(pip.environment("fbgemm") / "bin/python"), "-c", script]
    results: list[tuple[float, Point]] = []
    with subprocess.Popen(command, stdin=-1, stdout=-1, text=True) as peer:
        tell, answers = (
            functools.partial(print, file=peer.stdin, flush=True),
            iter(peer.stdout or ()),
        )
        for point in points():
            theirs = ours = float("inf")
            for _ in range(3):  # A close call is timed again, and the best of each side counts.
                tell(json.dumps(point))
                theirs, ours = min(theirs, float(next(answers))), min(ours, time_shardwise(point))
                if theirs > 1.5 * ours:
                    break
            results.append((theirs / ours, point))
            print(f"{theirs / ours:7.2f}  {ours * 1e3:9.3f} ms  {point}", flush=True)
    results.sort()
    print(f"median of {len(results)} points: {results[len(results) // 2][0]:.2f}; the worst:")
    for ratio, point in results[:5]:
        print(f"{ratio:7.2f}  {point}")


if __name__ == "__main__":
    main()
