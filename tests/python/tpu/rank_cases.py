"""What every rank of a 4-rank job checks. Usage: rank_cases.py mpi|gloo FOLDER [CASE...]

Each case compares with NumPy or with the same operation in one process. A rank writes how each went
to FOLDER/CASE.RANK: nothing, or a traceback.
"""

import atexit
import os
import sys
import traceback
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import shardwise as sw

ARRAY = np.arange(8 * 12, dtype=np.float32).reshape(8, 12)
GRID = {"x": 2, "y": 2}
CASES = {}


def case(function):
    CASES[function.__name__] = function
    return function


def meshes(world):
    """A position a rank, two a rank, and two a rank on some ranks, each with its local twin."""
    for dims, ranks in [(GRID, None), ({"x": 4, "y": 2}, None), (GRID, [3, 1])]:
        yield sw.Mesh(dims, group=world, ranks=ranks), sw.Mesh(dims)


def assert_local_parts(tensor, twin, mesh):
    parts = twin.components()
    assert len(tensor.components()) == len(mesh.local_positions)
    for got, position in zip(tensor.components(), mesh.local_positions, strict=True):
        assert_array_equal(got, parts[position], strict=True)


@case
def optimizers_take_each_ranks_push_in_order(world, folder):
    layout = sw.Layout(["x", None], sw.Mesh(GRID, group=world))
    variable = sw.ShardedVariable(ARRAY, layout, optimizer=sw.Adam(0.1))
    twin = sw.Variable(ARRAY, optimizer=sw.Adam(0.1))
    pulled = sw.pull(variable.rows([world.rank, 7]))
    with pytest.raises(sw.InvalidArgumentError, match="not finite"):
        pulled.push(pulled.values * (np.nan if world.rank == 2 else 1))
    pulled.push(pulled.values)
    for rank in range(world.size):
        twin.apply_gradients(ARRAY[[rank, 7]], [rank, 7])
    sw.save(Path(folder, "trained"), variable)
    variable.apply_gradients(ARRAY)
    sw.restore(Path(folder, "trained"), variable)
    assert_array_equal(variable.read_value(), twin.read_value())
    assert_array_equal(variable.slots()["second_moment"], twin.slots()["second_moment"])
    assert variable.steps == world.size


@case
def pack_relayout_and_gather(world, folder):
    for mesh, local in meshes(world):
        tensor = sw.pack_numpy(ARRAY, sw.Layout(["x", "y"], mesh))
        for specs in (["y", "x"], [None, None], [("x", "y"), None], [None, "x"]):
            tensor = sw.relayout(tensor, sw.Layout(specs, mesh))
            assert_local_parts(tensor, sw.pack_numpy(ARRAY, sw.Layout(specs, local)), mesh)
            assert_array_equal(sw.to_numpy(tensor), ARRAY)
        assert_array_equal(sw.to_numpy(sw.pack(tensor.components(), tensor.layout)), ARRAY)


@case
def uneven_relayout(world, folder):
    mesh = sw.Mesh({"x": 4}, group=world)
    rows = sw.pack_numpy(ARRAY[:5, :7], sw.Layout(["x", None], mesh, split="ceil"))
    columns = sw.relayout(rows, sw.Layout([None, "x"], mesh, split="balanced"))
    assert_array_equal(columns.components()[0], np.array_split(ARRAY[:5, :7], 4, 1)[world.rank])


@case
def move_between_meshes(world, folder):
    source, target = (sw.Mesh({"x": 2}, group=world, ranks=r) for r in ([0, 1], [3, 2]))
    moved = sw.relayout(
        sw.pack_numpy(ARRAY, sw.Layout(["x", None], source)), sw.Layout([None, "x"], target)
    )
    expected = [[], [], [ARRAY[:, 6:].tolist()], [ARRAY[:, :6].tolist()]][world.rank]
    assert [part.tolist() for part in moved.components()] == expected
    assert_array_equal(sw.to_numpy(moved), ARRAY)


@case
def random_values(world, folder):
    for mesh, _ in meshes(world):
        tensor = sw.stateless_random_uniform((8, 12), (1, 2), sw.Layout(["y", "x"], mesh))
        assert_array_equal(sw.to_numpy(tensor), sw.stateless_random_uniform((8, 12), (1, 2)))


@case
def disagreements(world, folder):
    mesh = sw.Mesh(GRID, group=world)
    odd = world.rank == 2
    tensor = sw.pack_numpy(ARRAY, sw.Layout(["x", None], mesh))
    for operation in (
        lambda: sw.pack_numpy(ARRAY[:4] if odd else ARRAY, tensor.layout),
        lambda: sw.pack_numpy(ARRAY[:3] if odd else ARRAY, tensor.layout),
        lambda: sw.relayout(tensor, sw.Layout(["y" if odd else None, "x"], mesh)),
        lambda: sw.to_numpy(tensor) if odd else world.barrier(),
        lambda: sw.replicate(int, sw.Mesh({"x": 4}, group=world) if odd else mesh),
    ):
        with pytest.raises(sw.InvalidArgumentError, match="rank 2"):
            operation()
    assert_array_equal(sw.to_numpy(tensor), ARRAY)


@case
def arguments_that_one_rank_refuses(world, folder):
    mesh = sw.Mesh({"x": 4}, group=world)
    assert (mesh.group.rank, mesh.rank_of_position(3)) == (world.rank, 3)
    layout = sw.Layout(["x"], mesh)
    table = sw.ShardedVariable([0] * 4, layout)
    packed = sw.pack_numpy([1] * 4, layout)
    sw.save(folder / "refused", table, sync=False)
    loop = []
    loop.append(loop)
    for operation, good, bad, text in [
        (lambda x: sw.pack_numpy(x, layout), [1] * 4, np.array(["text"] * 4), "bad argument"),
        (lambda x: sw.pack_numpy(x, layout), [1] * 4, None, "NULL"),
        (lambda x: sw.pack([x], layout), [1], [[1], [2, 3]], "bad argument"),
        (lambda x: sw.relayout(x, layout), packed, [1] * 4, "bad argument"),
        (lambda x: sw.relayout(packed, x), layout, "x", "bad argument"),
        (lambda x: sw.stateless_random_normal([4], x, layout), [1, 2], [1], "a seed is two"),
        (lambda x: sw.replicate(bool, mesh, x), [], loop, "contains itself"),
        (lambda x: sw.ShardedVariable(x, layout), [0] * 4, None, "needs an initial value"),
        (lambda x: table.scatter_add(x, 1), [0], [0.5], "expected int64"),
        (lambda x: table.pooled_lookup([[0]], mode=x), "sum", "max", "unknown mode"),
        (lambda x: table.__setitem__(x, 1), 0, "key", "subscripts"),
        (lambda x: sw.save(x, table), folder / "refused", 0.5, "bad argument"),
        (lambda x: sw.restore(x, table), folder / "refused", 0.5, "bad argument"),
    ]:
        with pytest.raises(sw.InvalidArgumentError, match=text) as caught:
            operation(bad if world.rank == 2 else good)
        assert world.rank == 2 or "rank 2" in str(caught.value)
    with pytest.raises(sw.UnknownError, match=r"(?s)rank 1: .*no such shard"):
        world.fail(OSError("no such shard")) if world.rank == 1 else table.read_value()
    assert list(table.scatter_add([world.rank], 1, read_value=True)) == [1] * 4


def every_collective(part):
    c = sw.enclosing_tpu_context()
    x = np.random.default_rng(c.replica_id).normal(size=(8, 8)).astype(np.float32)
    large = np.tile(x.ravel(), 300)[:-1]
    results = [c.all_gather(part), c.all_reduce(large, "max"), c.all_reduce(large, dims="x")]
    results += [c.all_reduce((large * 1e9).astype(np.int64))]
    for dims in (None, "x", "y", ("y", "x")):
        c.barrier(dims=dims)
        results += [
            c.all_reduce(x, dims=dims),
            c.all_gather(x[: c.replica_id].T, 1, dims=dims),
            c.reduce_scatter(x, "mean", 1, dims=dims),
            c.all_to_all(x, 1, 0, dims=dims),
            c.broadcast(x, 1, dims=dims),
        ]
    return results, [c.all_reduce(large), c.all_reduce(large[::2].astype(np.float64), "mean")]


@case
def collectives(world, folder):
    for mesh, local in meshes(world):
        got, want = (
            sw.replicate(every_collective, m, sw.pack_numpy(ARRAY, sw.Layout(["x", "y"], m)))
            for m in (mesh, local)
        )
        for (exact, rounded), position in zip(got, mesh.local_positions, strict=True):
            for a, b in zip(exact, want[position][0], strict=True):
                assert_array_equal(a, b, strict=True)
            for a, b in zip(rounded, want[position][1], strict=True):
                assert_allclose(a, b, atol=1e-5)


@case
def replica_failures(world, folder):
    def body(deviate):
        c = sw.enclosing_tpu_context()
        return deviate(c) if c.replica_id == 1 else c.barrier()

    for mesh, _ in meshes(world):
        for deviate, code, text in [
            (lambda c: 1 / 0, "UNKNOWN", "ZeroDivisionError"),
            (lambda c: None, "FAILED_PRECONDITION", "returned without joining"),
            (lambda c: c.all_gather(1), "INVALID_ARGUMENT", "all_gather"),
        ]:
            with pytest.raises(sw.Error, match=rf"(?s)replica 1 \(x=0, y=1, rank .*{text}") as e:
                sw.replicate(body, mesh, deviate)
            assert e.value.code == code


@case
def sharded_variable(world, folder):
    def request(rank):  # Ranks overlap, repeat themselves, and pass different numbers of rows.
        random = np.random.default_rng(rank)
        rows = random.integers(0, 8, 3 * rank)
        return rows, random.normal(size=(len(rows), 12)).astype(np.float32)

    for mesh, _ in meshes(world):
        for specs in (["x", None], ["y", "x"], [None, None]):
            table, twin = sw.ShardedVariable(ARRAY, sw.Layout(specs, mesh)), sw.Variable(ARRAY)
            for op in ("scatter_add", "scatter_update", "scatter_mul"):
                getattr(table, op)(*request(world.rank))
                for rank in range(4):
                    getattr(twin, op)(*request(rank))
            rows, updates = request(world.rank)
            assert_array_equal(table.sparse_read(rows), twin.sparse_read(rows))

            with pytest.raises(sw.InvalidArgumentError, match="rank 3"):
                table.scatter_add(rows + 8 * (world.rank == 3), updates)
            copies = sw.unpack(twin.read_value(), sw.Layout(specs, sw.Mesh(dict(mesh.dims))))
            for shard, position in zip(table.variables, mesh.local_positions, strict=True):
                assert_array_equal(shard.read_value(), copies[position])
            assert_array_equal(table.read_value(), twin.read_value())


@case
def sharded_variable_inside_replicate(world, folder):
    mesh = sw.Mesh({"x": 4}, group=world)
    table = sw.ShardedVariable(ARRAY, sw.Layout(["x", None], mesh))

    def step():
        c = sw.enclosing_tpu_context()
        return c.all_gather(table.sparse_read([7 - c.replica_id]))

    assert_array_equal(sw.replicate(step, mesh)[0], ARRAY[:3:-1])
    with pytest.raises(sw.FailedPreconditionError, match="give each rank one replica"):
        sw.replicate(step, sw.Mesh({"x": 8}, group=world))


@case
def checkpoint(world, folder):
    for index, (mesh, local) in enumerate(meshes(world)):
        path = folder / f"checkpoint{index}"
        sw.save(path, {"w": sw.ShardedVariable(ARRAY, sw.Layout(["x", None], mesh))})
        for target in (mesh, local):
            restored = sw.ShardedVariable(np.zeros_like(ARRAY), sw.Layout(["y", "x"], target))
            sw.restore(path, {"w": restored})
            assert_array_equal(restored.read_value(), ARRAY)


def message_past_2_gib(world, folder):
    mesh = sw.Mesh({"x": 2}, group=world, ranks=[0, 1])
    count = 2**28 + 1  # Of 8 bytes each.

    def body():
        c = sw.enclosing_tpu_context()
        sent = np.arange(count) if c.replica_id == 0 else np.arange(0)
        return c.all_gather(sent)[:: 2**16].copy()

    for sample in sw.replicate(body, mesh):
        assert_array_equal(sample, np.arange(0, count, 2**16))


def gloo_world(folder):
    import torch.distributed as dist

    rank = int(os.environ["RANK"])
    dist.init_process_group("gloo", f"file://{folder}/store", rank=rank, world_size=4)
    atexit.register(dist.destroy_process_group)  # Or Gloo's threads sometimes abort the exit.
    return sw.Group.from_torch()


def main(engine, folder, *names):
    world = sw.mpi_world() if engine == "mpi" else gloo_world(folder)
    assert world.size == 4
    for name in names or CASES:
        outcome = ""
        try:
            globals()[name](world, Path(folder))
        except (Exception, pytest.fail.Exception):
            outcome = traceback.format_exc()
        Path(folder, f"{name}.{world.rank}").write_text(outcome)


if __name__ == "__main__":
    main(*sys.argv[1:])
