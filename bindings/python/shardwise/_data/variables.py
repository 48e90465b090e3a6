"""Arrays that go into variables, and datasets over such variables."""

from __future__ import annotations

import dataclasses
from typing import Any

from shardwise._core.abi import lib
from shardwise._core.errors import ArgumentTypeError
from shardwise._data.dataset import Dataset
from shardwise._data.leaves import column_nest


@dataclasses.dataclass(frozen=True)
class SingleDevice:
    """Names a placement, for `colocate_with`."""

    device: str


def init_var_from_numpy(variable: Any, array: Any) -> None:
    """Assigns `array` to `variable` in slices of 64 MiB, so that it is never copied whole."""
    lib.sw_init_var_from_numpy(variable, None, array)


def one_host_numpy_dataset(arrays: Any, colocate_with: Any = None) -> Dataset:
    """Like `Dataset.from_numpy`, over a copy of each array in a variable on one device.

    `colocate_with` is a SingleDevice, a variable or a device's name; by default the current device.
    """
    device = "" if colocate_with is None else getattr(colocate_with, "device", colocate_with)
    if not isinstance(device, str):
        raise ArgumentTypeError(
            f"colocate_with must be a SingleDevice, a variable or a name, not {colocate_with!r}"
        )
    return lib.sw_one_host_numpy_dataset(None, column_nest(arrays), device)
