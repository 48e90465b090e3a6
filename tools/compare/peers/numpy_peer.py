"""NumPy, and the machine's limits: memory, a socket and `cp`."""

from __future__ import annotations

import functools
import itertools
import mmap
import socket
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np

from tools.compare.arrays import (
    Array,
    TableForms,
    add_rows,
    are_blocks,
    blocks,
    is_copy,
    is_uniform,
    matrix,
    measure_assign_add,
    measure_dataset,
    measure_packs,
    measure_table,
)
from tools.compare.files import run_on_empty_folder, source_file
from tools.compare.processes import children, role_command
from tools.compare.timing import measure, report
from tools.compare.workloads import (
    BATCH,
    BIG_BYTES,
    DATASET_ROWS,
    RANDOM_COUNT,
    Op,
    Wanted,
)


def run(wanted: Wanted) -> None:
    big, pool = matrix(), ThreadPoolExecutor(1)

    def copy(targets: list[Array], sources: list[Array], threads: int) -> None:
        def some(part: slice) -> None:
            for target, source in zip(targets[part], sources[part], strict=True):
                np.copyto(target, source)

        half = len(targets) // 2 if threads == 2 else 0
        other = pool.submit(some, slice(half)) if half else None
        some(slice(half, None))
        if other:
            other.result()

    def split(array: Array, sources: list[Array], threads: int) -> list[Array]:
        targets = [np.empty(source.shape, array.dtype) for source in sources]
        copy(targets, sources, threads)
        return targets

    def join(new: Op, sources: list[Array], mesh: tuple[int, int], threads: int) -> Any:
        target = new()
        copy(blocks(target, mesh), sources, threads)
        return target

    def threaded(op: Op, *args: Any, label: str = "") -> dict[str, Op]:
        return {f"{n} thread{label}": functools.partial(op, *args, n) for n in (1, 2)}

    def fresh() -> Array:
        return np.empty_like(big)  # NumPy asks for huge pages, which malloc does not.

    def small_pages() -> Array:
        memory = mmap.mmap(-1, BIG_BYTES, mmap.MAP_PRIVATE)
        return np.frombuffer(memory, np.float32).reshape(big.shape)

    def is_big(op: Op) -> bool:
        return is_copy(op(), big)

    halves = (blocks(big, (2, 1)), (2, 1))
    if "copy_fresh" in wanted:
        forms = threaded(join, fresh, *halves)
        forms |= threaded(join, small_pages, *halves, label=", 4 KiB pages")
        measure("numpy", "copy_fresh", forms, is_big)
    if "copy_warm" in wanted:
        warm = np.ones_like(big)
        measure("numpy", "copy_warm", threaded(join, lambda: warm, *halves), is_big)

    def pack_forms(array: Array, mesh: tuple[int, int]) -> dict[str, Op]:
        forms: dict[str, Op] = {"1 thread": lambda: [block.copy() for block in blocks(array, mesh)]}
        if array.nbytes == BIG_BYTES:
            forms["2 thread"] = lambda: split(array, blocks(array, mesh), 2)
        return forms

    measure_packs("numpy", wanted, pack_forms)
    if "gather_2d" in wanted:
        shards = split(big, blocks(big, (2, 4)), 1)
        measure("numpy", "gather_2d", threaded(join, fresh, shards, (2, 4)), is_big)
    if "relayout" in wanted:
        by_rows = split(big, blocks(big, (8, 1)), 1)

        def relayout(threads: int) -> list[Array]:
            by_cols = [np.empty((4096, 512), np.float32) for _ in range(8)]
            targets = [part for shard in by_cols for part in blocks(shard, (8, 1))]
            sources = itertools.chain(
                *zip(*(blocks(shard, (1, 8)) for shard in by_rows), strict=True)
            )
            copy(targets, list(sources), threads)
            return by_cols

        measure("numpy", "relayout", threaded(relayout), lambda op: are_blocks(op(), big, (1, 8)))
    if "random_uniform" in wanted:
        philox = np.random.Generator(np.random.Philox(0))
        forms = {"philox": lambda: philox.random(RANDOM_COUNT, np.float32)}
        measure("numpy", "random_uniform", forms, is_uniform)

    def table_forms(table: Array, updates: Array) -> TableForms:
        scatters = {
            "add.at": lambda rows: np.add.at(table, rows, updates),
            "flat add.at": lambda rows: add_rows(table, rows, updates),
        }
        return lambda: table, scatters, {"take": lambda rows: table.take(rows, axis=0)}

    measure_table("numpy", wanted, np.asarray, table_forms)
    if "assign_add_small" in wanted:
        value, ones = np.zeros(16, np.float32), np.ones(16, np.float32)
        measure_assign_add("numpy", {"add": lambda: np.add(value, ones, value)}, lambda: value)

    def dataset_forms(images: Array, labels: Array) -> dict[str, Op]:
        rng = np.random.default_rng(0)

        def batches() -> list[Array]:
            return np.split(rng.permutation(DATASET_ROWS), range(BATCH, DATASET_ROWS, BATCH))

        return {
            "fancy index": lambda: ((images[i], labels[i]) for i in batches()),
            "take": lambda: ((images.take(i, axis=0), labels.take(i)) for i in batches()),
        }

    if "dataset_batches" in wanted:
        measure_dataset("numpy", dataset_forms)
    if {"tcp_round_trip", "fetch_64mb"} & set(wanted):
        measure_tcp(wanted, big)
    if "reshard_file" in wanted:
        with source_file() as (_, source, out):
            command = ["cp", "--reflink=never", source, out]
            seconds, peak = min(run_on_empty_folder(command, out) for _ in range(3))
        report("numpy", "copy_file", seconds, peak_rss_mib=peak)


def measure_tcp(wanted: Wanted, big: Array) -> None:
    """Plain blocking sockets between two processes: the limit for a cluster over TCP."""
    with (
        socket.create_server(("127.0.0.1", 0)) as server,
        children([role_command(tcp_echo, server.getsockname()[1])]),
        server.accept()[0] as link,
    ):
        link.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)

        def ping() -> bytes:
            link.send(b"p")
            return link.recv(1)

        def fetch() -> Array:
            result = np.empty_like(big)
            link.send(b"f")
            link.recv_into(result.data, BIG_BYTES, socket.MSG_WAITALL)
            return result

        if "tcp_round_trip" in wanted:
            measure("numpy", "tcp_round_trip", {"socket": ping}, lambda op: op() == b"p")
        if "fetch_64mb" in wanted:
            measure("numpy", "fetch_64mb", {"socket": fetch}, lambda op: is_copy(op(), big))


def tcp_echo(port: int) -> None:
    big = matrix()
    with socket.create_connection(("127.0.0.1", port)) as link:
        link.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        while request := link.recv(1):
            link.sendall(big.data if request == b"f" else request)
