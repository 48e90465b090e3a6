"""The scopes that variables heed. Each is made inside the thread's, and entered by `with`."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from shardwise._core.abi import constant_name, lib
from shardwise._core.arrays import numpy_dtype
from shardwise._core.scopes import Scope
from shardwise._values.base import AbstractVariable
from shardwise._values.kinds import Variable
from shardwise._values.optimizers import optimizer_of


def device(name: str) -> Scope:
    """Returns a scope whose device, which picks components and holds new variables, is `name`."""
    return lib.sw_scope_with_device(None, name)


def current_device() -> str:
    """Returns the canonical name of the current device."""
    return str(lib.sw_scope_device(None))


def non_distributed_saving() -> Scope:
    """Returns a scope in which a distributed variable is its primary component."""
    return lib.sw_scope_with_non_distributed_saving(None)


def mirrored_variables(devices: Sequence[str], enable_packed_handle: bool = False) -> Scope:
    """Returns a scope in which `Variable` makes a DistributedVariable, equal on each device."""
    return lib.sw_scope_with_mirrored_variables(None, devices, enable_packed_handle)


def variable_creator_scope(creator: Callable[..., AbstractVariable]) -> Scope:
    """Returns a scope in which `Variable` returns `creator(next_creator, **keywords)`.

    The keywords are Variable's own, with the first value always as `shape`, `dtype` and
    `initializer`. `next_creator` takes the same, and goes to the next creator outward.
    """

    def create(request: dict[str, Any]) -> AbstractVariable:
        request["dtype"] = numpy_dtype(request["dtype"])
        request["device"] = request["device"] or None
        request["trainable"] = not request.pop("non_trainable")
        for key in ("synchronization", "aggregation"):
            request[key] = constant_name(f"SW_{key.upper()}_", request[key])
        if "optimizer" in request:
            request["optimizer"] = optimizer_of(request["optimizer"])
        return creator(Variable, **request)

    return lib.sw_scope_with_variable_creator(None, create)
