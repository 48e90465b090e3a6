"""`replicate` in one process, against NumPy."""

import collections
import contextvars
import functools
import os
import signal
import threading

import ml_dtypes
import numpy as np
import pytest
from numpy.testing import assert_array_equal

import shardwise as sw

GRID = {"x": 2, "y": 3}
MEMBERS = {
    None: lambda p: [0, 1, 2, 3, 4, 5],
    "x": lambda p: [p % 3, p % 3 + 3],
    "y": lambda p: [p // 3 * 3 + y for y in range(3)],
    ("y", "x"): lambda p: [0, 3, 1, 4, 2, 5],
}
FOLDS = {"sum": np.add, "product": np.multiply, "min": np.minimum, "max": np.maximum}


def run(body, dims=GRID):
    return sw.replicate(lambda: body(sw.enclosing_tpu_context()), sw.Mesh(dims))


def noise(position, dtype="float32"):
    """A transposed view, whose sums depend on their order."""
    random = np.random.default_rng(position)
    return (random.normal(size=(12, 6)) * 2.0 ** random.integers(0, 3, (12, 6))).astype(dtype).T


def test_each_replica_knows_who_it_is():
    got = run(lambda c: (c.replica_id, c.coordinates, c.num_replicas, c.device[-5:], c.mesh))
    assert got == [(p, divmod(p, 3), 6, f"CPU:{p}", sw.Mesh(GRID)) for p in range(6)]


@pytest.mark.parametrize("dims", MEMBERS)
def test_collectives_match_numpy(dims):
    def body(c):
        x = noise(c.replica_id)
        c.barrier(dims=dims)
        return (
            c.all_reduce(x, dims=dims),
            c.all_reduce(x, "mean", dims=dims),
            c.all_gather(x, -1, dims=dims),
            c.reduce_scatter(x, "max", 1, dims=dims),
            c.all_to_all(x, 1, 0, dims=dims),
            c.broadcast(x, 1, dims=dims),
        )

    for position, results in enumerate(run(body)):
        members = MEMBERS[dims](position)
        inputs, n, me = [noise(m) for m in members], len(members), members.index(position)
        total = functools.reduce(np.add, inputs)
        expected = (
            total,
            total / np.float32(n),
            np.concatenate(inputs, 1),
            np.split(np.max(inputs, 0), n, 1)[me],
            np.concatenate([np.split(x, n, 1)[me] for x in inputs], 0),
            inputs[1],
        )
        for got, want in zip(results, expected, strict=True):
            assert_array_equal(got, want, strict=True)


@pytest.mark.parametrize("op", FOLDS)
@pytest.mark.parametrize("dtype", ["int8", "int64", "float16", ml_dtypes.bfloat16, "float64"])
def test_reductions_fold_in_member_order(op, dtype):
    with np.errstate(over="ignore"):
        want = functools.reduce(FOLDS[op], [noise(p, dtype) for p in range(6)])
    for got in run(lambda c: c.all_reduce(noise(c.replica_id, dtype), op)):
        assert got.tobytes() == want.tobytes()


@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "float32", "float64"])
@pytest.mark.parametrize("op", ["min", "max"])
def test_a_minimum_or_maximum_keeps_any_members_nan(op, dtype):
    terms = np.where(np.eye(3, 4), np.nan, [[1], [3], [2]]).astype(sw.TensorSpec((), dtype).dtype)

    def body():
        context = sw.enclosing_tpu_context()
        return context.all_reduce(terms[context.replica_id], op).astype("f8")

    result = sw.replicate(body, sw.Mesh({"x": 3}))[0]
    np.testing.assert_array_equal(result, [np.nan] * 3 + [1 if op == "min" else 3])


def test_scalars_and_uneven_shards_gather():
    assert run(lambda c: c.all_gather(c.replica_id).tolist()) == [[0, 1, 2, 3, 4, 5]] * 6
    mesh = sw.Mesh({"x": 4})
    uneven = sw.pack_numpy(np.arange(5), sw.Layout(["x"], mesh, split="ceil"))
    for whole in sw.replicate(lambda x: sw.enclosing_tpu_context().all_gather(x), mesh, uneven):
        assert whole.tolist() == [0, 1, 2, 3, 4]


def test_results_are_each_replicas_own():
    def body(c):
        total = c.all_reduce(np.ones(3))
        total += c.replica_id
        c.barrier()
        return total[0], c.broadcast(total if c.replica_id == 2 else None, root=2)[0]

    assert run(body) == [(6 + p, 8) for p in range(6)]


def test_inputs_are_shared_out_through_nests():
    mesh, log = sw.Mesh({"x": 2}), []
    tensor = sw.pack_numpy(np.arange(4), sw.Layout(["x"], mesh))
    Pair = collections.namedtuple("Pair", "part whole")

    def body(nest, log):
        log.append(None)
        part, whole = nest[7]
        assert isinstance(nest[7], Pair)
        assert not part.flags.writeable and not whole.flags.writeable
        return part.tolist(), whole.tolist()

    assert sw.replicate(body, mesh, {7: Pair(tensor, np.ones(1))}, log) == [
        ([0, 1], [1]),
        ([2, 3], [1]),
    ]
    assert len(log) == 2
    with pytest.raises(sw.InvalidArgumentError, match="relayout it first"):
        sw.replicate(body, sw.Mesh({"y": 2}), tensor)


def test_many_more_replicas_than_cores():
    sums = run(lambda c: [int(c.all_reduce(i + c.replica_id)) for i in range(3)], {"x": 200})
    assert sums == [[19_900, 20_100, 20_300]] * 200


def test_context_variables_reach_the_replicas():
    setting = contextvars.ContextVar("setting")
    setting.set(3)
    assert run(lambda c: setting.get()) == [3] * 6


def fails(c):
    raise KeyError("no such layer")


@pytest.mark.parametrize(
    ("deviate", "code", "text"),
    [
        (fails, "ABORTED", "no such layer"),
        (lambda c: None, "FAILED_PRECONDITION", "returned without joining the all_reduce"),
        (lambda c: c.all_gather(1.0), "INVALID_ARGUMENT", "all_gather"),
        (lambda c: c.all_reduce(1.0, "max"), "INVALID_ARGUMENT", "all_reduce(max)"),
        (lambda c: c.all_reduce([1.0]), "INVALID_ARGUMENT", "float64[1]"),
        (lambda c: c.all_reduce(1.0, dims="x"), "INVALID_ARGUMENT", "over x for"),
    ],
)
def test_the_others_are_told_which_replica_deviated(deviate, code, text):
    seen = []

    def body(c):
        if c.replica_id == 4:
            return deviate(c)
        with pytest.raises(sw.Error) as caught:
            c.all_reduce(1.0)
        seen.append(caught.value)
        raise caught.value

    with pytest.raises(sw.Error, match=r"replica 4 \(x=1, y=1\)"):
        run(body)
    assert len(seen) == 5
    for error in seen:
        assert error.code == code
        assert "replica 4 (x=1, y=1)" in str(error) and text in str(error)


def test_the_first_exception_is_the_cause():
    with pytest.raises(sw.UnknownError, match=r"(?s)^replica 1 .*in fails") as caught:
        run(lambda c: fails(c) if c.replica_id == 1 else c.barrier())
    assert isinstance(caught.value.__cause__, KeyError)


@pytest.mark.parametrize(
    "call",
    [
        lambda c: c.all_reduce(1, "median"),
        lambda c: c.all_reduce(1, dims="z"),
        lambda c: c.all_reduce(1, dims=()),
        lambda c: c.all_reduce(1, dims=0),
        lambda c: c.all_reduce(None),
        lambda c: c.all_reduce("text"),
        lambda c: c.all_reduce(True),
        lambda c: c.reduce_scatter(np.ones(4)),
        lambda c: c.all_gather(np.ones(4), axis=1),
        lambda c: c.all_gather(np.ones(4), axis=None),
        lambda c: c.broadcast(1, root=6),
        lambda c: c.all_reduce(1, "none"),
    ],
)
def test_bad_arguments_leave_the_run_usable(call):
    def body(c):
        with pytest.raises(sw.InvalidArgumentError):
            call(c)
        return int(c.all_reduce(1))

    assert run(body) == [6] * 6


def test_ctrl_c_cancels_the_collectives():
    cancelled = threading.Event()

    def body(c):
        if c.replica_id == 1:
            c.barrier()
            os.kill(os.getpid(), signal.SIGINT)
            return cancelled.wait(60)
        c.barrier()
        with pytest.raises(sw.CancelledError):
            c.barrier()
        return cancelled.set()

    with pytest.raises(KeyboardInterrupt):
        run(body, {"x": 2})
    assert cancelled.wait(60)


def test_one_thread_can_drive_all_replicas():
    mesh = sw.Mesh({"x": 3})
    replicas = sw.Replicas(mesh, sw.pack_numpy(np.arange(3), sw.Layout(["x"], mesh)))
    opened = [replicas.open(index) for index in range(len(replicas))]
    for context, (x,) in opened[:2]:
        context.start("all_reduce", x, op="max")
        with pytest.raises(sw.DeadlineExceededError):
            context.wait(0)
    opened[2][0].start("all_reduce", *opened[2][1], op="max")
    for context, _ in opened:
        assert not replicas.join(0)
        assert context.wait(0).tolist() == [2]
        context.finish()
    assert replicas.join(0)
    with pytest.raises(sw.FailedPreconditionError, match="has finished"):
        opened[0][0].barrier()
