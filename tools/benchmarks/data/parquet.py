"""Measures datasets of Parquet files: tools/python -m tools.benchmarks.data.parquet [NAME...]

speed    shuffled batches, beside pyarrow's own unshuffled iter_batches
decodes  how often 2 workers decode each row group in a shuffled epoch
memory   the peak of an epoch, over some files and over ten times as many
start    the time to a first batch from 10,000 files, and the footers that were read
"""

from __future__ import annotations

import argparse
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

import shardwise as sw

BATCH, GROUP, ROUNDS = 2048, 131_072, 5

# Counts calls in whichever process runs it, by appending a byte to a file.
_COUNTER = """
import os, pyarrow.parquet as pq

def count(owner, name):
    inner = getattr(owner, name)
    def counted(*args, **options):
        with open(os.path.join({folder!r}, "." + name), "ab") as file:
            file.write(b".")
        return inner(*args, **options)
    setattr(owner, name, counted)

count(pq.ParquetFile, "read_row_group")
count(pq, "read_metadata")
"""


def clicks(rows: int, seed: int = 0) -> Any:
    """Returns 26 columns of Zipf-distributed ids, a string, and a list of up to 7 ids."""
    random = np.random.default_rng(seed)
    columns = {f"id{i}": random.zipf(1.1, rows) % 10 ** (2 + i % 6) for i in range(26)}
    offsets = np.concatenate([[0], random.integers(8, size=rows).cumsum()]).astype(np.int32)
    tags = pa.ListArray.from_arrays(offsets, random.integers(10_000, size=offsets[-1]))
    query = pa.array(random.integers(10**11, 10**11 + 100_000, rows)).cast(pa.string())
    return pa.table({**columns, "query": query, "tags": tags})


def write(folder: Path, files: int, rows: int, group: int) -> Path:
    """Writes one file, and links to it under the other names."""
    folder.mkdir()
    pq.write_table(clicks(rows), folder / "0.parquet", row_group_size=group)
    for number in range(1, files):
        os.link(folder / "0.parquet", folder / f"{number}.parquet")
    return folder


def seconds(run: Callable[[], object]) -> float:
    start = time.perf_counter()
    run()
    return time.perf_counter() - start


def calls(folder: Path, name: str) -> int:
    """Returns how many calls were counted since the last time."""
    count = (folder / f".{name}").stat().st_size
    (folder / f".{name}").unlink()
    return count


def count_calls_on(coordinator: sw.ClusterCoordinator, folder: Path) -> object:
    counting = coordinator.create_per_worker_values(exec, (_COUNTER.format(folder=str(folder)), {}))
    counting.read_all()
    return counting


def speed(scratch: Path) -> None:
    print("| Rows in a group | Shuffled | pyarrow, in order | Ratio |\n|---|---|---|---|")
    for group, files, rows in (
        (16_384, 16, 4 * GROUP),
        (GROUP, 16, 4 * GROUP),
        (8 * GROUP, 24, 8 * GROUP),
    ):
        folder = write(scratch / f"speed{group}", files, rows, group)

        def ours(folder: Path = folder) -> int:
            batches = sw.Dataset.from_parquet(folder).shuffle().batch(BATCH)
            return sum(len(batch["id0"]) for batch in batches)

        def theirs(folder: Path = folder) -> int:
            readers = map(pq.ParquetFile, folder.iterdir())
            return sum(len(batch) for file in readers for batch in file.iter_batches(BATCH))

        best = np.min([(seconds(ours), seconds(theirs)) for _ in range(ROUNDS)], axis=0)
        rates = [f"{files * rows / taken / 1e6:.1f} million rows/s" for taken in best]
        print(f"| {group:,} | {rates[0]} | {rates[1]} | {best[1] / best[0]:.2f} |")


def decodes(scratch: Path) -> None:
    print("| Row groups | Decodes of each: `map` | With an iterator |\n|---|---|---|")
    with sw.LocalCluster(workers=2, ps=0) as cluster, sw.ClusterCoordinator(cluster) as coordinator:
        _counting = count_calls_on(coordinator, scratch)
        for files in 4, 8, 16, 64:
            folder = write(scratch / f"decodes{files}", files, 200_000, 50_000)
            batches = sw.Dataset.from_parquet(folder).shuffle().batch(BATCH)
            coordinator.map(len, batches, keep_results=False)
            coordinator.join()
            mapped = calls(scratch, "read_row_group") / (4 * files)
            iterator = iter(coordinator.create_per_worker_dataset(batches, shard=True))
            for _ in range(len(batches)):
                coordinator.schedule(lambda it: len(next(it)), (iterator,))
            coordinator.join()
            drawn = calls(scratch, "read_row_group") / (4 * files)
            print(f"| {4 * files} | {mapped:.2f} | {drawn:.2f} |")


def memory(scratch: Path) -> None:
    epoch = (
        "import sys, pyarrow.parquet, shardwise as sw\n"
        "peak = lambda: int(open('/proc/self/status').read().split('VmHWM:')[1].split()[0]) >> 10\n"
        "before = peak()\n"
        f"for _ in sw.Dataset.from_parquet(sys.argv[1]).shuffle().batch({BATCH}): pass\n"
        "print(peak() - before)"
    )
    print(f"A decoded row group has {clicks(GROUP).nbytes >> 20} MiB.\n")
    print("| Row groups | Peak memory of an epoch |\n|---|---|")
    for files in 8, 80:
        folder = write(scratch / f"memory{files}", files, 4 * GROUP, GROUP)
        peak = subprocess.check_output([sys.executable, "-c", epoch, folder], text=True).strip()
        print(f"| {4 * files} | {peak} MiB |")


def start(scratch: Path) -> None:
    folder = write(scratch / "start", 10_000, 4096, 4096)
    with sw.LocalCluster(workers=2, ps=0) as cluster, sw.ClusterCoordinator(cluster) as coordinator:
        _counting = count_calls_on(coordinator, folder)
        exec(_COUNTER.format(folder=str(scratch)), {})

        def first_batch() -> None:
            batches = sw.Dataset.from_parquet(folder).shuffle().batch(BATCH)
            iterator = iter(coordinator.create_per_worker_dataset(batches, shard=True))
            coordinator.schedule(lambda it: len(next(it)), (iterator,)).fetch()

        taken = seconds(first_batch)
    here, there = calls(scratch, "read_metadata"), calls(folder, "read_metadata")
    print(f"{taken:.1f} s to a first batch; footers read: {here:,} here, {there} by workers")


def main() -> None:
    known = {benchmark.__name__: benchmark for benchmark in (speed, decodes, memory, start)}
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("names", nargs="*", choices=[[], *known])
    for name in parser.parse_args().names or known:
        with tempfile.TemporaryDirectory() as scratch:
            known[name](Path(scratch))
        print(flush=True)


if __name__ == "__main__":
    main()
