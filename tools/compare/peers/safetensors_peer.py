"""The safetensors library, as a script that reshards a file would use it."""

from __future__ import annotations

import functools
import os

import numpy as np

from tools.compare.files import measure_reshard
from tools.compare.processes import role_command
from tools.compare.workloads import (
    FILE_PARTS,
    FILE_SHAPE,
    Wanted,
)


def run(wanted: Wanted) -> None:
    if "reshard_file" in wanted:
        forms = {f: functools.partial(role_command, reshard, f) for f in ("get_slice", "load_file")}
        measure_reshard("safetensors", forms)


def reshard(form: str, source: str, out: str) -> None:
    from safetensors import safe_open
    from safetensors.numpy import load_file, save_file

    width = FILE_SHAPE[1] // FILE_PARTS
    with safe_open(source, "numpy") as file:
        if form == "get_slice":
            tensors = {name: file.get_slice(name) for name in file.keys()}  # noqa: SIM118
        else:
            tensors = load_file(source)
        for part in range(FILE_PARTS):
            columns = slice(part * width, (part + 1) * width)
            save_file(
                {name: np.ascontiguousarray(t[:, columns]) for name, t in tensors.items()},
                os.path.join(out, f"{part}.safetensors"),
            )
