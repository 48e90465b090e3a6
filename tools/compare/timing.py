"""Times an operation, once its result has been checked, and prints one JSON line."""

from __future__ import annotations

import json
import sys
import time
from collections.abc import Mapping
from typing import Any

from tools.compare.workloads import (
    RATES,
    Op,
)


def best(op: Op, *, setup: Op | None = None, budget: float = 0.6, repeats: int = 4) -> float:
    """Returns op's best time. Calls under a millisecond are averaged over 10 ms runs."""

    def run(calls: int) -> float:
        args = (setup(),) if setup else ()
        start = time.perf_counter()
        for _ in range(calls):
            result = op(*args)
        elapsed = time.perf_counter() - start
        del result
        return elapsed / calls

    times = [run(1), run(1)]
    calls = 1
    if min(times) < 1e-3 and not setup:
        calls, times = max(1, int(0.01 / min(times))), []
    deadline = time.perf_counter() + budget
    while len(times) < repeats or time.perf_counter() < deadline:
        times.append(run(calls))
    return min(times)


def report(peer: str, workload: str, times: float | Mapping[str, float], **extra: Any) -> None:
    def short(value: float) -> float:
        return float(f"{value:.4g}")

    if isinstance(times, Mapping):
        if len(times) > 1:
            extra = {"forms": {form: short(t) for form, t in times.items()}, **extra}
        times = min(times.values())
    amount, unit = RATES.get(workload, (1, "ops/s"))
    line: dict[str, Any] = {"peer": peer, "workload": workload, "seconds": short(times)}
    line |= {"rate": short(amount / times), "unit": unit, **extra}
    print(json.dumps(line), file=sys.__stdout__, flush=True)


def measure(peer: str, workload: str, forms: Mapping[str, Op], check: Op, **how: Any) -> None:
    """Checks and then times each form. `check` is given the form, and calls it."""
    times = {}
    for form, op in forms.items():
        require(check(op), f"{workload} ({form})")
        times[form] = best(op, **how)
    report(peer, workload, times)


def require(correct: Any, what: str) -> None:
    if not correct:
        raise RuntimeError(f"wrong result: {what}")
