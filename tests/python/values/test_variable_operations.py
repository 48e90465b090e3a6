"""Plain variables against NumPy, at the edges, and under threads."""

import copy
import operator
from concurrent.futures import ThreadPoolExecutor

import ml_dtypes
import numpy as np
import pytest
from dtensor.dtensor_support import DTYPES, assert_same, random_bits
from variable_model import OPS, REAL, check_random_operations, refused

import shardwise as sw
from shardwise._core.abi import lib


def test_the_model_covers_the_table():
    assert [lib.sw_op_name(op) for op in range(len(OPS) + 2)] == [None, *OPS, None]


@pytest.mark.parametrize("dtype", REAL, ids=str)
def test_matches_the_model(dtype):
    rng = np.random.default_rng(1)
    for shape in [(5,), (4, 19), (3, 2, 5), (2, 1, 3, 2, 2)]:
        check_random_operations(rng, sw.Variable(shape=shape, dtype=dtype))


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_every_dtype_moves_exactly(dtype):
    array = random_bits(np.random.default_rng(2), (5, 3), dtype)
    variable = sw.Variable(array)
    variable.scatter_update([0, 4], array[[4, 0]])
    assert_same(variable.sparse_read([4, 1, 2, 3, 0]), array)
    assert_same(variable[::-4], array[[0, 4]])


def test_complex_arithmetic():
    variable = sw.Variable(np.array([1 + 2j, 3 - 1j], np.complex64))
    variable.assign_add([1j, 1])
    variable.scatter_mul([0], 1j)
    variable.scatter_div([1], 2)
    assert variable.read_value().tolist() == [-3 + 1j, 2 - 0.5j]
    with refused("not defined for complex64"):
        variable.scatter_min([0], 1)


def test_edges_of_arithmetic():
    for dtype in ("int32", "int64"):
        lowest = np.iinfo(dtype).min
        assert sw.Variable([lowest], dtype=dtype).scatter_div([0], -1, read_value=True) == lowest
    for dtype in ("float16", "float32", "float64"):
        tiny = np.finfo(dtype).smallest_subnormal
        assert sw.Variable(np.full(20, tiny)).assign_add(np.full(20, tiny), True)[19] == 2 * tiny
    old = np.array([np.nan, 1, 0.0, -0.0], "f4")
    for op in ("scatter_min", "scatter_max"):
        assert_same(getattr(sw.Variable(old), op)(range(4), [1, np.nan, -0.0, 0.0], True), old)
    half = sw.Variable([256], dtype="bfloat16")
    assert half.scatter_add([0, 0], 1, read_value=True) == 256


@pytest.mark.parametrize(
    ("operation", "text"),
    [
        (lambda v: v.assign(np.zeros((3, 2), "i8")), "variable is int32, but the value is int64"),
        (lambda v: v.assign_add(1), "only slice assignment broadcasts"),
        (lambda v: v.assign(None), "needs a value"),
        (lambda v: v.assign([[0.5, 1]] * 3), "expected int32 numbers, not float64"),
        (lambda v: v.assign([[1], [2, 3]]), "cannot convert"),
        (lambda v: v.scatter_add([0], 2**40), "cannot convert"),
        (lambda v: v.scatter_add([0, 3], 1), r"index 3 \(entry 1\) is outside \[0, 3\)"),
        (lambda v: v.scatter_add([-1], 1), "index -1"),
        (lambda v: v.scatter_add(np.array([0], "u1"), 1), "int32 or int64"),
        (lambda v: v.scatter_add([0], [[1, 2, 3]]), r"need values of shape \[1,2\] or a scalar"),
        (lambda v: v.scatter_div([0, 1], [[1, 1], [1, 0]]), "a divisor is zero"),
        (lambda v: v.batch_scatter_update([[0], [1]], [[1], [1]]), "leading axes"),
        (lambda v: v.scatter_nd_add([[0, 2]], [1]), "axis 1"),
        (lambda v: v.gather_nd(0), "at least one axis"),
        (lambda v: v.pooled_lookup([0, 1], [1]), "start at 0"),
        (lambda v: v.pooled_lookup([0, 1], [0, 3]), "at most 2"),
        (lambda v: v.pooled_lookup([0], mode="max"), "sum, mean"),
        (lambda v: v[[0, 1]], "sparse_read"),
        (lambda v: v[True], "not bool"),
        (lambda v: v.scatter_update([True, False, True], 1), "not bool"),
        (lambda v: operator.iadd(v, np.ones((3, 2), "i4")), "use assign_add"),
        (lambda v: v[10**30], "out of range"),
        (lambda v: v[(None,) * 40], "rank|axes"),
    ],
)
def test_a_refused_operation_changes_nothing(operation, text):
    array = np.arange(6, dtype="i4").reshape(3, 2)
    variable = sw.Variable(array)
    with refused(text):
        operation(variable)
    assert_same(variable.read_value(), array)


def test_scalars_bools_and_empty_variables():
    with refused("a scalar has no rows"):
        sw.Variable(1.0).sparse_read([0])
    with refused("not defined for bool"):
        sw.Variable([True]).assign_add([True])
    empty = sw.Variable(np.zeros((3, 0), "f4"))
    empty.scatter_add([2, 2], 1)
    assert len(empty) == 3
    assert empty.sparse_read([[1]]).shape == (1, 1, 0)
    assert sw.Variable(shape=(0, 4)).sparse_read([]).shape == (0, 4)
    assert sw.Variable([1, 2, 3])[:: -(10**30)].tolist() == [3]


@pytest.mark.parametrize(
    ("dtype", "number"), [("int8", 300), ("uint64", -1), ("int32", 0.5), ("int64", np.nan)]
)
def test_a_constant_must_fit_an_integer_dtype(dtype, number):
    with refused(f"{dtype} cannot hold"):
        sw.Variable(shape=(2,), dtype=dtype, initializer=number)
    for fits in (np.iinfo(dtype).min, np.iinfo(dtype).max, 2.0):
        assert sw.Variable(shape=(1,), dtype=dtype, initializer=fits)[0] == fits


def test_lists_take_the_variables_dtype_and_rows():
    variable = sw.Variable(shape=(1, 2), dtype="uint64", initializer=[[1, 2**64 - 1]])
    assert variable.scatter_add([], [], read_value=True).tolist() == [[1, 2**64 - 1]]
    for wrong in ([[-1, 2**63]], [[1, 2**64]], [[0.5, 2**63]]):
        with refused("uint64"):
            variable.assign(wrong)


def test_values_are_copied_in_and_out():
    array = np.zeros(3)
    variable = sw.Variable(array)
    array += 1
    snapshot, twin = variable.read_value(), copy.deepcopy(variable)
    snapshot += 5
    assert variable.assign_add(array) is None
    assert (snapshot[0], twin[0], np.asarray(variable)[0]) == (5, 0, 1)
    assert np.from_dlpack(variable).tolist() == list(variable) == [1, 1, 1]
    with refused("never to a reference"):
        variable.__array__(copy=False)
    with refused("no proto form", "UNIMPLEMENTED"):
        variable.to_proto()
    with refused("no proto form", "UNIMPLEMENTED"):
        sw.DistributedVariable.from_proto(b"")


@pytest.mark.parametrize("threads", [1, 2, 5])
def test_duplicates_apply_in_order_on_any_thread_count(threads):
    rng = np.random.default_rng(3)
    rows = rng.zipf(1.3, 20_000) % 500
    updates = rng.standard_normal((len(rows), 48), "f4")
    summed, last = np.zeros((2, 500, 48), "f4")
    for row, update in zip(rows, updates, strict=True):
        summed[row] += update
        last[row] = update
    sw.set_thread_count(threads)
    try:
        variable = sw.Variable(shape=summed.shape)
        assert_same(variable.scatter_add(rows, updates, read_value=True), summed)
        assert_same(variable.sparse_read(rows), summed[rows])
        assert_same(variable.scatter_update(rows, updates, read_value=True), last)
    finally:
        sw.set_thread_count(0)


@pytest.mark.parametrize("sharded", [False, True])
def test_operations_are_atomic(sharded):
    ones = np.ones((8, 512), "i8")
    layout = sw.Layout(["x", None], sw.Mesh({"x": 4}))
    variable = sw.ShardedVariable(0 * ones, layout) if sharded else sw.Variable(0 * ones)

    def step(_):
        return [variable.assign_add(ones, read_value=True), variable.read_value()]

    with ThreadPoolExecutor(4) as pool:
        seen = np.array(list(pool.map(step, range(300))))
    assert (seen == seen[..., :1, :1]).all()
    assert sorted(seen[:, 0, 0, 0]) == list(range(1, 301))


def cast(array, dtype):
    """The library's own cast, which a raw kernel's value goes through."""
    keep = sw.make_raw_assign_fn(lambda _, value: value)
    return keep(sw.Variable(shape=(), dtype=dtype), array, read_value=False)


FLOATS = [dtype for dtype in DTYPES if "float" in dtype.name]


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
@np.errstate(all="ignore")
def test_casts_between_floats_match_numpy(dtype):
    sources = [np.arange(2**16, dtype="u2").view(t) for t in ("f2", ml_dtypes.bfloat16)]
    sources += [np.arange(256, dtype="u1").view(t) for t in FLOATS if t.itemsize == 1]
    sources += [random_bits(np.random.default_rng(4), (10_000,), "f4")]
    for source in sources:
        actual, expected = cast(source, dtype), source.astype("f4").astype(dtype)
        np.testing.assert_array_equal(actual.astype("f8"), expected.astype("f8"))


def test_casts_round_once_and_saturate():
    assert cast(1 + 2.0**-8 + 2.0**-40, "bfloat16") == 1 + 2.0**-7
    assert cast(2**60 + 2**52 + 1, "bfloat16") == 2.0**60 + 2.0**53
    assert cast([np.nan, -1e9, 1e9, -1.9], "int8").tolist() == [0, -128, 127, -1]
    assert cast([257, -1], "uint8").tolist() == [1, 255]
    assert cast([0, 0.1], "bool").tolist() == [False, True]
    assert cast([1 + 2j], "complex64").tolist() == [1 + 2j]
    with refused("imaginary"):
        cast(1j, "float32")
