"""Accelerators: PJRT plug-ins, and StableHLO programs that run on their devices."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from shardwise._core.abi import lib
from shardwise._core.arrays import Array
from shardwise._core.handle import Handle
from shardwise._core.values import flatten
from shardwise._layout.mesh import Mesh

if TYPE_CHECKING:
    from shardwise import _calls


def load_pjrt_plugin(
    path: str | os.PathLike[str], options: Mapping[str, Any] | None = None
) -> list[str]:
    """Loads a PJRT plug-in, and returns its devices' names for `Mesh` and `Variable`.

    `options` are the plug-in's own. Loading it again with equal options gives the same devices.
    """
    return list(lib.sw_load_pjrt_plugin(path, dict(options or {})))


class Program(Handle, ctype="sw_program"):
    """A StableHLO program for `replicate`, compiled when it first meets each list of devices.

    Args:
        code: a module with a function `main`, as text or bytecode, or what `jax.export` returns.
        updates: the program's first results are the new values of the variables at these indices
            among the flattened inputs. They stay on the devices, and are not returned.
        num_partitions: for bytecode over whole arrays, how many devices it is to be split among.
            Text and JAX's exports say so themselves.
    """

    def __init__(
        self, code: Any, updates: Sequence[int] = (), num_partitions: int | None = None
    ) -> None:
        options: _calls.sw_program_options = {"updates": updates, "num_partitions": num_partitions}
        if hasattr(code, "mlir_module_serialized"):
            unused = set(range(len(code.in_avals))) - set(code.module_kept_var_idx)
            options |= {"num_partitions": code.nr_devices, "unused_inputs": sorted(unused)}
            code = code.mlir_module_serialized
        self._take(lib.sw_program_create(code, options))

    def replicate(self, mesh: Mesh, *inputs: Any) -> list[tuple[Array, ...]]:
        """Runs at every position of `mesh`, and returns each replica's results that are no updates.

        The flattened inputs are the arguments. A replica gets its own component of a distributed
        tensor and of a distributed or sharded variable, and a copy of anything else.
        """
        return list(lib.sw_program_replicate(self, None, mesh, flatten(inputs)))


def as_program(code: object) -> Program | None:
    """Returns `code` as a Program, or None if it is not StableHLO in any form."""
    if isinstance(code, str | bytes) or hasattr(code, "mlir_module_serialized"):
        return Program(code)
    return code if isinstance(code, Program) else None
