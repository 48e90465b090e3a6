"""Wrappers that run the caller's own kernel the way a built-in operation runs."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from shardwise._core.abi import lib
from shardwise._core.arrays import Array
from shardwise._values.base import AbstractVariable
from shardwise._values.operands import index_operand


def make_raw_assign_fn(kernel: Callable[..., Any], use_handle: bool = True) -> Callable[..., Any]:
    """Returns `f(variable, value, read_value=True)`, which calls `kernel(handle, value)`.

    The value is cast to the variable's dtype first. `f` returns a later read of the variable, or
    without `read_value` what the kernel returned. Without `use_handle` it gets the variable.
    """

    def assign(variable: AbstractVariable, value: Any, read_value: bool = True) -> Any:
        scope, target, value = lib.sw_variable_prepare_raw(variable, None, value, use_handle)
        with scope:
            result = kernel(target, value)
            return variable.read_value() if read_value else result

    return assign


def make_raw_scatter_xxx_fn(kernel: Callable[..., Any]) -> Callable[..., Array]:
    """Likewise `f(variable, indices, updates)` for `kernel(handle, indices, updates)`. It reads."""

    def scatter(variable: AbstractVariable, indices: Any, updates: Any) -> Array:
        scope, target, updates = lib.sw_variable_prepare_raw(variable, None, updates, True)
        with scope:
            kernel(target, index_operand(indices), updates)
            return variable.read_value()

    return scatter
