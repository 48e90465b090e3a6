"""The workload that cuts a 1 GiB safetensors file into four."""

from __future__ import annotations

import contextlib
import os
import shutil
import tempfile
from collections.abc import Iterator, Mapping
from pathlib import Path

import numpy as np

from tools.compare.arrays import (
    Array,
    blocks,
)
from tools.compare.processes import run_measured
from tools.compare.timing import report, require
from tools.compare.workloads import (
    FILE_PARTS,
    FILE_SHAPE,
    FILE_TENSORS,
    Op,
)


def run_on_empty_folder(command: list[str], out: str) -> tuple[float, int]:
    """Returns the seconds and peak memory of a command that fills `out`."""
    shutil.rmtree(out, ignore_errors=True)
    os.mkdir(out)
    return run_measured(command)


@contextlib.contextmanager
def source_file() -> Iterator[tuple[dict[str, Array], str, str]]:
    """Gives the tensors, a file that holds them, and a path for output."""
    from safetensors.numpy import save_file

    bits = np.random.default_rng(0).integers(0, 0x7000, FILE_SHAPE, np.uint16)
    tensors = {f"t{i}": (bits + i).view(np.float16) for i in range(FILE_TENSORS)}
    with tempfile.TemporaryDirectory() as folder:
        source = os.path.join(folder, "all.safetensors")
        save_file(tensors, source)
        yield tensors, source, os.path.join(folder, "out")


def measure_reshard(peer: str, forms: Mapping[str, Op]) -> None:
    """Times whole processes, with the input in the page cache and no fsync.

    Each form takes the source and the output folder, and returns a command.
    """
    from safetensors.numpy import load_file

    times, peaks = {}, {}
    with source_file() as (tensors, source, out):
        for form, command in forms.items():
            runs = [run_on_empty_folder(command(source, out), out) for _ in range(2)]
            times[form], peaks[form] = min(runs)
            files = sorted(Path(out).glob("*.safetensors"))
            require(len(files) == FILE_PARTS, form)
            for part, file in enumerate(files):
                saved = load_file(file)
                for name, tensor in tensors.items():
                    expected = blocks(tensor.view(np.uint16), (1, FILE_PARTS))[part]
                    require(np.array_equal(saved[name].view(np.uint16), expected), form)
    report(peer, "reshard_file", times, peak_rss_mib=peaks[min(times, key=times.__getitem__)])
