"""Times `shardwise reshard` and measures its peak memory, beside `cp` of the same bytes.

    tools/python tools/benchmarks/checkpoint/reshard.py [--gib 1 10] [--folder DIR]
    tools/python tools/benchmarks/checkpoint/reshard.py --experts 100000
    tools/python --frameworks tools/benchmarks/checkpoint/reshard.py --pytorch --gib 1

The first needs twice the largest size in free space. The second shows the cost of many small
tensors. Times are of whole processes.
"""

from __future__ import annotations

import argparse
import json
import os
import shutil
import struct
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

import shardwise

TOOL = str(Path(shardwise.__file__).parent / "bin/shardwise")
COLUMNS = 8192
ROW_BYTES = 2 * COLUMNS
BLOCK_BYTES = 1 << 20
PYTORCH = """
import sys, time, torch
from safetensors.torch import save_file
start = time.perf_counter()
save_file({name: t.to(torch.bfloat16) for name, t in torch.load(sys.argv[1]).items()}, sys.argv[2])
print(time.perf_counter() - start)
"""


def write_input(path: Path, total_bytes: int, count: int) -> None:
    """Writes `count` float16 matrices, each block of which differs from the others."""
    size = total_bytes // count
    shape = [size // ROW_BYTES, COLUMNS]
    header = json.dumps(
        {
            f"t{i}": {"dtype": "F16", "shape": shape, "data_offsets": [i * size, (i + 1) * size]}
            for i in range(count)
        }
    ).encode()
    noise = memoryview(os.urandom(2 * BLOCK_BYTES))
    with path.open("wb") as file:
        file.write(struct.pack("<Q", len(header)) + header)
        for block in range(total_bytes // BLOCK_BYTES):
            file.write(noise[block : block + BLOCK_BYTES])
        os.fsync(file.fileno())


def measure(command: list[str]) -> tuple[float, float]:
    """Returns the seconds and the peak resident MiB."""
    start = time.perf_counter()
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as process:
        # The peak that wait4 gives would count this process's memory, from before the exec.
        peak = 0
        while process.poll() is None:
            for line in Path(f"/proc/{process.pid}/status").read_text().splitlines():
                if line.startswith("VmHWM:"):
                    peak = int(line.split()[1])
            time.sleep(0.005)
    if process.returncode != 0:
        raise SystemExit(f"{command} failed")
    return time.perf_counter() - start, peak / 1024


def run_case(folder: Path, gib: int, count: int, repeats: int) -> None:
    whole, out = folder / "whole.safetensors", folder / "out"
    write_input(whole, gib << 30, count)
    split = [TOOL, "reshard", str(whole), str(out), "--mesh=tp=4", "--layout=*=-,tp"]
    jobs = {
        "cp": ["cp", "--reflink=never", str(whole), str(out)],
        "reshard": split,
        "reshard --no-sync": [*split, "--no-sync"],
        "verify --against": [TOOL, "verify", str(out), "--against", str(whole)],
    }
    for name, command in jobs.items():
        results = []
        for _ in range(repeats):
            if not name.startswith("verify"):
                shutil.rmtree(out, ignore_errors=True)
                out.mkdir()
            results.append(measure(command))
        seconds, peak = min(r[0] for r in results), max(r[1] for r in results)
        print(f"| {gib} GiB in {count} | {name} | {seconds:.2f} s | {peak:.0f} MiB |", flush=True)


def run_experts(folder: Path, count: int) -> None:
    """Takes `count` tensors, named as in a mixture of experts, to 8 shards, 8 others and back."""
    whole, rows, columns = (str(folder / name) for name in ("whole", "rows", "columns"))
    weight = np.ones((16, 16), np.float16)
    names = (
        f"model.layers.{i // 768}.mlp.experts.{i % 768}.down_proj.weight" for i in range(count)
    )
    shardwise.save(whole + ".safetensors", dict.fromkeys(names, weight))
    jobs = {
        "one file to 8 shards": [whole + ".safetensors", rows, "--mesh=tp=8", "--layout=*=tp,-"],
        "8 shards to 8 others": [rows, columns, "--mesh=tp=8", "--layout=*=-,tp"],
        "8 shards to a model folder": [columns, whole],
        "dealt out, cast and renamed": [
            whole,
            rows,
            "--force",
            "--mesh=pp=2,ep=2,tp=2",
            "--layout=*=-,tp",
            "--stages=pp",
            "--experts=ep",
            "--cast=bfloat16",
            "--rename=model.=",
        ],
    }
    for name, arguments in jobs.items():
        seconds, peak = measure([TOOL, "reshard", *arguments, "--no-sync"])
        print(f"| {count:,} small | {name} | {seconds:.2f} s | {peak:.0f} MiB |", flush=True)


def run_pytorch(folder: Path, gib: int, repeats: int) -> None:
    """Converts float32 in a .bin to bfloat16 in a safetensors file, with PyTorch and without."""
    import torch

    source, ours, theirs = (folder / n for n in ("model.bin", "a.safetensors", "b.safetensors"))
    torch.save({f"t{i}": torch.randn(2048, 2048) for i in range(64 * gib)}, source)
    os.sync()

    def with_pytorch() -> tuple[float, float]:
        start = time.perf_counter()
        work = subprocess.check_output([sys.executable, "-c", PYTORCH, source, theirs])
        return float(work), time.perf_counter() - start

    # save_file does not wait for the disk either.
    command = [TOOL, "reshard", str(source), str(ours), "--cast=bfloat16", "--no-sync"]
    results = []
    for _ in range(repeats):
        ours.unlink(missing_ok=True)
        theirs.unlink(missing_ok=True)
        results.append((*measure(command), *with_pytorch()))
    shardwise.verify(ours, theirs)
    seconds, peaks, peer, process = zip(*results, strict=True)
    print(f"| {gib} GiB .bin | reshard --cast | {min(seconds):.2f} s | {max(peaks):.0f} MiB |")
    print(f"| {gib} GiB .bin | torch.load, .to and save_file | {min(peer):.2f} s | |")
    print(f"| {gib} GiB .bin | the same with Python's start and imports | {min(process):.2f} s | |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--gib", type=int, nargs="+", default=[1, 10])
    parser.add_argument("--tensors", type=int, nargs="+", default=[16, 1])
    parser.add_argument("--experts", type=int, nargs="+", default=[])
    parser.add_argument("--pytorch", action="store_true")
    parser.add_argument("--repeats", type=int, default=2)
    parser.add_argument("--folder")
    options = parser.parse_args()
    print("| Input and tensors | Job | Time | Peak memory |\n|---|---|---|---|")
    for count in options.experts:
        with tempfile.TemporaryDirectory(dir=options.folder) as folder:
            run_experts(Path(folder), count)
    for gib in [] if options.experts else options.gib:
        if options.pytorch:
            with tempfile.TemporaryDirectory(dir=options.folder) as folder:
                run_pytorch(Path(folder), gib, options.repeats)
        for count in [] if options.pytorch else options.tensors:
            with tempfile.TemporaryDirectory(dir=options.folder) as folder:
                run_case(Path(folder), gib, count, options.repeats)


if __name__ == "__main__":
    main()
