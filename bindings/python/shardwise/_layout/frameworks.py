"""What the translations to JAX and PyTorch share."""

from __future__ import annotations

import ast
import importlib
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from shardwise._core.errors import FailedPreconditionError


class Grid(NamedTuple):
    """A framework's mesh as plain data."""

    dims: list[tuple[str, int]]
    devices: list[str] | None  # The name at each position; None for a mesh without devices.
    local_positions: list[int]


def import_framework(module: str) -> Any:
    """Imports a module of JAX or PyTorch, which Shardwise does not otherwise need."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        package = module.partition(".")[0]
        raise FailedPreconditionError(f"this needs the package {package}; install it") from error


def evaluate(text: str, constructors: Mapping[str, Callable[..., Any]]) -> Any:
    """Builds the objects that the C ABI printed: literals, tuples, and calls of `constructors`.

    A bare word, as in `Partial(sum)`, stands for itself. Nothing else is run.
    """

    def build(node: ast.expr) -> Any:
        if isinstance(node, ast.Call) and isinstance(node.func, ast.Name):
            options = {str(keyword.arg): build(keyword.value) for keyword in node.keywords}
            return constructors[node.func.id](*map(build, node.args), **options)
        if isinstance(node, ast.Tuple):
            return tuple(map(build, node.elts))
        return node.id if isinstance(node, ast.Name) else ast.literal_eval(node)

    return build(ast.parse(text, mode="eval").body)
