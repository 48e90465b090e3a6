"""A pull as an operation of autograd, whose backward pass collects the gradients for a push."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Sequence
from typing import Any

from shardwise._core.abi import lib
from shardwise._core.errors import FailedPreconditionError
from shardwise._core.scopes import current_scope
from shardwise._torch import gradients
from shardwise._torch.convert import to_tensor, torch
from shardwise._values.lookups import Lookup, on_all_ranks
from shardwise._values.pull import Pulled

_Function: Any = torch.autograd.Function

# Autograd calls a function's backward only if one of its inputs needs a gradient.
_ANCHOR = torch.empty(0, device="cpu", requires_grad=True)


@dataclasses.dataclass
class Request:
    """A module's part in a pull."""

    lookup: Lookup
    device: Any
    trains: bool
    finish: Callable[[Any], Any] = lambda value: value


def start_pull(requests: Sequence[Request], ask: Callable[..., Pulled] = lib.sw_pull) -> Pulled:
    with on_all_ranks(request.lookup._source for request in requests):
        return ask(None, [request.lookup._fields for request in requests])


def _read(requests: Sequence[Request], pulled: Pulled | None) -> tuple[Any, ...]:
    arrays = lib.sw_pulled_values(start_pull(requests) if pulled is None else pulled)
    return tuple(to_tensor(a).to(r.device) for a, r in zip(arrays, requests, strict=True))


class _Pull(_Function):  # type: ignore[misc]
    @staticmethod
    def forward(
        context: Any, _anchor: Any, requests: Sequence[Request], pulled: Pulled | None
    ) -> tuple[Any, ...]:
        values = _read(requests, pulled)
        context.set_materialize_grads(False)
        context.mark_non_differentiable(
            *(value for value, request in zip(values, requests, strict=True) if not request.trains)
        )
        context.lookups = [request.lookup if request.trains else None for request in requests]
        # The backward pass may run on another thread, which has neither of these.
        context.scope, context.block = current_scope(), gradients.innermost_block()
        return values

    @staticmethod
    def backward(context: Any, *given: Any) -> tuple[None, None, None]:
        target = context.block
        if target is None or not target.is_open:
            target = gradients.innermost_block()
        if target is None and context.block is not None:
            raise FailedPreconditionError(
                "this lookup was made inside `with shared`, which has ended, so only the tables "
                "would be trained; call backward inside the block"
            )
        target = target or gradients.of_backward_pass(context.scope)
        for lookup, gradient in zip(context.lookups, given, strict=True):
            if lookup is not None and gradient is not None:
                target.add(lookup, gradient)
        return None, None, None


def look_up(requests: Sequence[Request], pulled: Pulled | None = None) -> list[Any]:
    tracked = torch.is_grad_enabled() and any(request.trains for request in requests)
    values = _Pull.apply(_ANCHOR, requests, pulled) if tracked else _read(requests, pulled)
    return [request.finish(value) for request, value in zip(requests, values, strict=True)]
