"""Keeps the pickled names of classes and functions that have moved since release 1.0.

A pickle names a class or a function by its module, and a cluster may mix releases. So what has
moved is still pickled under its first module's name, and that name still finds it.
"""

from __future__ import annotations

import inspect
import sys
from types import ModuleType

from shardwise._cluster import server
from shardwise._coordinator import calls, coordinator
from shardwise._layout import group
from shardwise._values import lazy, scopes


def _keep_name(module: ModuleType, first_name: str) -> None:
    """Makes all that `module` defines a member of the module `first_name`."""
    first = sys.modules.setdefault(first_name, module)
    for name, definition in list(vars(module).items()):
        if getattr(definition, "__module__", None) != module.__name__:
            continue
        setattr(first, name, definition)
        definition.__module__ = first_name
        for member in vars(definition).values():
            method = getattr(member, "__func__", member)
            if inspect.isfunction(method) and method.__module__ == module.__name__:
                method.__module__ = first_name


def keep_names() -> None:
    _keep_name(group, "shardwise._tpu.group")
    _keep_name(lazy, scopes.__name__)
    _keep_name(server, "shardwise._coordinator.server")
    _keep_name(calls, coordinator.__name__)
