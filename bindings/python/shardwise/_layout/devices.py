"""Device names, in TensorFlow's grammar."""

from __future__ import annotations

import dataclasses

from shardwise._core.abi import lib


@dataclasses.dataclass(frozen=True, init=False)
class DeviceName:
    """The parts of a device name, each None if it is absent.

    >>> str(DeviceName("/task:1/gpu/job:worker"))
    '/job:worker/task:1/device:GPU:*'
    """

    job: str | None
    replica: int | None
    task: int | None
    type: str | None
    index: int | None
    name: str = dataclasses.field(repr=False)

    def __init__(self, name: str) -> None:
        vars(self).update(lib.sw_device_name_parse(name))

    def __str__(self) -> str:
        return self.name


def canonical_device_name(name: str, default: str | None = None) -> str:
    """Lays `default`, then `name`, part by part over this process's first CPU.

    >>> canonical_device_name("/gpu", "/cpu:3")
    '/job:localhost/replica:0/task:0/device:GPU:3'
    """
    canonical: str = lib.sw_device_name_canonicalize(name, default or "")
    return canonical
