"""Times row operations beside NumPy over dtypes, row widths and index distributions.

    tools/python tools/benchmarks/values/sweep.py

Each figure is NumPy's time over Shardwise's, so none should be below 1.
"""

import functools
import itertools
import time
from collections.abc import Callable
from typing import Any

import numpy as np

import shardwise as sw

TABLE_BYTES = 64 << 20
BATCH_BYTES = 4 << 20
DTYPES = ("uint8", "float16", "float32", "float64", "complex128")
WIDTHS = (1, 3, 16, 64, 1024)
SKEWS: dict[str, Callable[[np.random.Generator, int, int], Any]] = {
    "uniform": lambda rng, rows, count: rng.integers(0, rows, count),
    "zipf": lambda rng, rows, count: rng.zipf(1.2, count) % rows,
    "one row": lambda _, rows, count: np.full(count, rows // 2),
}


def best(operation: Callable[[], object]) -> float:
    """The shortest of up to 30 runs in about 10 ms, and of at least three."""
    times: list[float] = []
    while len(times) < 3 or (sum(times) < 0.01 and len(times) < 30):
        start = time.perf_counter()
        operation()
        times.append(time.perf_counter() - start)
    return min(times)


def ratios(table: Any, indices: Any) -> dict[str, float]:
    """Checks each operation against NumPy, then times the two."""
    variable = sw.Variable(table)
    updates = np.ones((len(indices), *table.shape[1:]), table.dtype)
    pairs = {
        "scatter_add": (functools.partial(np.add.at, table), (indices, updates)),
        "scatter_update": (table.__setitem__, (indices, updates)),
        "sparse_read": (functools.partial(table.take, axis=0), (indices,)),
    }
    results = {}
    for name, (theirs, operands) in pairs.items():
        ours = getattr(variable, name)
        variable.assign(table)
        same_result = np.array_equal(ours(*operands), theirs(*operands))
        if not same_result or variable.sparse_read(indices).tobytes() != table[indices].tobytes():
            raise SystemExit(f"{name} differs from NumPy for {table.dtype}{table.shape}")
        times = [best(functools.partial(form, *operands)) for form in (theirs, ours)]
        results[name] = times[0] / times[1]
    return results


def main() -> None:
    rng = np.random.default_rng(0)
    points = []
    for dtype, width in itertools.product(DTYPES, WIDTHS):
        row_bytes = width * np.dtype(dtype).itemsize
        rows, count = TABLE_BYTES // row_bytes, min(65_536, BATCH_BYTES // row_bytes)
        table = np.ones((rows,) if width == 1 else (rows, width), dtype)
        for skew, draw in SKEWS.items():
            measured = ratios(table, draw(rng, rows, count))
            figures = "".join(f"  {name} {ratio:6.2f}" for name, ratio in measured.items())
            print(f"{dtype:>10} x {width:<4} {skew:>8}{figures}", flush=True)
            points += [(ratio, name, dtype, width, skew) for name, ratio in measured.items()]
    print("worst: {:.2f}, {} of {} x {}, {}".format(*min(points)))


if __name__ == "__main__":
    main()
