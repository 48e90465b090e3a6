"""Times pack, gather and relayout beside NumPy, over element sizes, inner runs and memory orders.

    tools/python tools/benchmarks/dtensor/sweep.py

The last axis is split over 2 or 8 devices, evenly or with one column to spare, and the number of
rows is odd. A cell is the lowest of NumPy's time over Shardwise's, so none should be below 1.
"""

import itertools
import time
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

import shardwise as sw

SIZES = {"256 KiB": 256 << 10, "2 MiB": 2 << 20, "32 MiB": 32 << 20}
DTYPES = ("uint8", "float16", "float32", "float64", "complex128")
RUNS = (1, 2, 3, 8, 33, 512)
SPLITS = ((2, 0), (8, 0), (8, 1))  # Devices, and spare columns.

Job = Callable[[], Any]


def ratio(ours: Job, theirs: Job) -> float:
    """The two take turns, for at least three rounds and 10 ms, and the best times count."""
    best = [float("inf")] * 2
    deadline = time.perf_counter() + 0.01
    for turn in itertools.count():
        if turn >= 3 and time.perf_counter() > deadline:
            break
        for index, job in enumerate((ours, theirs)):
            start = time.perf_counter()
            result = job()
            best[index] = min(best[index], time.perf_counter() - start)
            del result
    return best[1] / best[0]


def jobs(array: Any, devices: int) -> Iterator[tuple[str, Job, Job]]:
    """Yields each operation's name, and Shardwise's and NumPy's way of doing it."""
    mesh = sw.Mesh({"x": devices})
    by_rows = sw.Layout(["x", None], mesh, split="balanced")
    by_columns = sw.Layout([None, "x"], mesh, split="balanced")

    def pack(name: str, source: Any) -> tuple[str, Job, Job]:
        views = np.array_split(source, devices, axis=1)
        return name, lambda: sw.pack_numpy(source, by_columns), lambda: [v.copy() for v in views]

    yield pack("pack", array)
    yield pack("pack of a transposed array", np.asfortranarray(array))
    columns = sw.pack_numpy(array, by_columns)
    parts = columns.components()
    yield "gather", lambda: sw.to_numpy(columns), lambda: np.concatenate(parts, axis=1)
    pieces = list(zip(*(np.array_split(part, devices) for part in parts), strict=True))
    yield (
        "relayout",
        lambda: sw.relayout(columns, by_rows),
        lambda: [np.concatenate(row, axis=1) for row in pieces],
    )


def as_bytes(result: Any) -> list[bytes]:
    parts = result.components() if isinstance(result, sw.DTensor) else result
    return [part.tobytes() for part in (parts if isinstance(parts, list) else [parts])]


def points(size: int, dtype: str, run: int, bits: Any) -> Iterator[tuple[float, str]]:
    for devices, spare in SPLITS:
        width = devices * run + spare
        rows = size // np.dtype(dtype).itemsize // width | 1
        array = bits.view(dtype)[: rows * width].reshape(rows, width)
        for name, ours, theirs in jobs(array, devices):
            point = f"{name}, {dtype}[{rows},{width}] over {devices}"
            if as_bytes(ours()) != as_bytes(theirs()):
                raise AssertionError(f"wrong result: {point}")
            yield ratio(ours, theirs), point


def main() -> None:
    for label, size in SIZES.items():
        bits = np.random.default_rng(0).integers(0, 256, 2 * size, np.uint8)
        print(f"\n{label}, by inner run:", *(f"{run:>6}" for run in RUNS), sep="")
        everything = []
        for dtype in DTYPES:
            cells = [list(points(size, dtype, run, bits)) for run in RUNS]
            everything += sorted(itertools.chain(*cells))
            worst = "".join(f"{min(cell)[0]:6.2f}" for cell in cells)
            print(f"{dtype:<{len(label) + 15}}{worst}", flush=True)
        everything.sort()
        print(f"median of {len(everything)} points: {everything[len(everything) // 2][0]:.2f}")
        for value, point in everything[:5]:
            print(f"{value:.2f}  {point}")


if __name__ == "__main__":
    main()
