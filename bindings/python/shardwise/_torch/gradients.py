"""Gathers the gradients of lookups, so that a table takes one step for all of them.

Inside `with shared`, they wait for the end of that block. Outside, they wait for the end of their
backward pass.
"""

from __future__ import annotations

import threading
import weakref
from typing import Any

from shardwise._core.abi import lib
from shardwise._core.scopes import Scope
from shardwise._torch.convert import to_array, torch
from shardwise._values.lookups import Lookup, on_all_ranks


class Gradients:
    """Those that will leave in one push. Any thread may add to them."""

    def __init__(self, scope: Scope) -> None:
        self._scope = scope
        self._lock = threading.Lock()
        self._sums: dict[Lookup, Any] = {}
        self.is_open = True

    def add(self, lookup: Lookup, gradient: Any) -> None:
        """Adds a copy of a gradient, since the caller of `backward` may use its tensor again."""
        wide = torch.float64 if gradient.dtype == torch.float64 else torch.float32
        own = gradient.detach().to("cpu", wide, copy=True, memory_format=torch.contiguous_format)
        with self._lock:
            self._sums[lookup] = own.add_(self._sums[lookup]) if lookup in self._sums else own

    def push(self, dense: dict[Lookup, Any] | None = None) -> None:
        """Sends them all, with `dense`, which are not copied."""
        sums = {**self.close(), **(dense or {})}
        if sums:
            with on_all_ranks(lookup._source for lookup in sums):
                arrays = [to_array(gradient) for gradient in sums.values()]
                lib.sw_push(self._scope, [lookup._fields for lookup in sums], arrays)

    def close(self) -> dict[Lookup, Any]:
        """Returns the sums, and forgets them."""
        with self._lock:
            sums, self._sums, self.is_open = self._sums, {}, False
        return sums


class _Blocks(threading.local):
    def __init__(self) -> None:
        self.open: list[Gradients] = []


blocks = _Blocks()

# By backward pass. Only the pass holds its Gradients, so those of one that fails are dropped.
_of_passes: weakref.WeakValueDictionary[int, Gradients] = weakref.WeakValueDictionary()
_passes_lock = threading.Lock()


def innermost_block() -> Gradients | None:
    """Returns the gradients of this thread's innermost `with shared`."""
    return blocks.open[-1] if blocks.open else None


def of_backward_pass(scope: Scope) -> Gradients:
    """Returns the gradients that the running backward pass pushes when it ends."""
    number = torch._C._current_graph_task_id()
    with _passes_lock:
        gradients = _of_passes.get(number)
        if gradients is None:
            gradients = _of_passes[number] = Gradients(scope)
            torch.autograd.Variable._execution_engine.queue_callback(gradients.push)
    return gradients
