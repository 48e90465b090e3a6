"""Times meshes over MPI beside their peers, in the same processes.

    tools/python --frameworks -m tools.benchmarks.tpu.ranks [RANKS]

An all-reduce of 16 MiB is compared with MPI_Allreduce into a buffer that is reused, and a relayout
of 64 MiB from rows to columns with PyTorch's DTensor on Gloo. The contenders take turns. A turn
lasts until the slowest rank is done, and the median turn is reported.
"""

import importlib
import os
import statistics
import sys
import tempfile
import time
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

import shardwise as sw
from tools.benchmarks.tpu import jobs

TURNS = 41


def compare(title: str, contenders: Mapping[str, Callable[[], Any]], expected: Any) -> None:
    mpi = importlib.import_module("mpi4py.MPI")
    world = mpi.COMM_WORLD
    times: dict[str, list[float]] = {name: [] for name in contenders}
    for name, run in contenders.items():
        if not np.array_equal(run(), expected):
            raise AssertionError(f"{title}: {name} gave a wrong result")
    for _ in range(TURNS):
        for name, run in contenders.items():
            world.Barrier()
            start = time.perf_counter()
            run()
            times[name].append(world.allreduce(time.perf_counter() - start, mpi.MAX))
    medians = {name: statistics.median(samples) for name, samples in times.items()}
    if world.rank == 0:
        ours, theirs = medians.values()
        figures = ", ".join(f"{name} {seconds * 1e3:.2f} ms" for name, seconds in medians.items())
        print(f"{title} on {world.size} ranks: {figures} ({ours / theirs:.2f}x)", flush=True)


def all_reduce() -> None:
    context = sw.enclosing_tpu_context()
    assert context is not None
    mine = np.full(4 << 20, context.replica_id, np.float32)
    total = np.empty_like(mine)
    world = importlib.import_module("mpi4py.MPI").COMM_WORLD

    def mpi_own() -> Any:
        world.Allreduce(mine, total)
        return total

    contenders = {"Shardwise": lambda: context.all_reduce(mine), "MPI": mpi_own}
    compare(
        "all-reduce of 16 MiB", contenders, np.full_like(mine, sum(range(context.num_replicas)))
    )


def relayout(world: sw.Group, mesh: sw.Mesh, folder: str) -> None:
    torch = importlib.import_module("torch")
    dtensor = importlib.import_module("torch.distributed.tensor")
    torch.distributed.init_process_group(
        "gloo", f"file://{folder}/store", rank=world.rank, world_size=world.size
    )
    array = np.arange(4096 * 4096, dtype=np.float32).reshape(4096, 4096)
    ours = sw.pack_numpy(array, sw.Layout(["x", None], mesh))
    columns = sw.Layout([None, "x"], mesh)
    torch_mesh = dtensor.init_device_mesh("cpu", (world.size,))
    theirs = dtensor.distribute_tensor(torch.from_numpy(array), torch_mesh, [dtensor.Shard(0)])
    contenders = {
        "Shardwise": lambda: sw.relayout(ours, columns).components()[0],
        "PyTorch": lambda: theirs.redistribute(torch_mesh, [dtensor.Shard(1)]).to_local().numpy(),
    }
    compare("relayout of 64 MiB", contenders, np.split(array, world.size, 1)[world.rank])
    torch.distributed.destroy_process_group()


def main() -> None:
    if folder := os.environ.get("BENCHMARK_FOLDER"):
        world = sw.mpi_world()
        mesh = sw.Mesh({"x": world.size}, group=world)
        sw.replicate(all_reduce, mesh)
        relayout(world, mesh, folder)
        return
    with tempfile.TemporaryDirectory() as folder:
        jobs.run_on_mpi(
            int(sys.argv[1]) if sys.argv[1:] else 4,
            [sys.executable, "-m", "tools.benchmarks.tpu.ranks"],
            {"BENCHMARK_FOLDER": folder, "GLOO_SOCKET_IFNAME": "lo"},
        )


if __name__ == "__main__":
    main()
