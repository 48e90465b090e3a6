"""Variables on a real plug-in's devices."""

import contextlib
import copy
from concurrent.futures import ThreadPoolExecutor

import ml_dtypes
import numpy as np
import pytest
from dtensor.dtensor_support import DTYPES, assert_same, cases, random_bits
from pjrt_support import devices
from values.variable_model import check_case, check_random_operations, refused

import shardwise as sw


@pytest.mark.parametrize("case", cases("variables.jsonl"))
def test_recorded_case(case):
    @contextlib.contextmanager
    def pick(components, index):
        with sw.device(devices()[0].replace("CPU:0", f"CPU:{index or 0}")):
            yield sw.DistributedVariable(components)

    check_case(case, lambda first, where: [sw.Variable(first, devices()[i]) for i in where], pick)


@pytest.mark.parametrize("dtype", ["uint8", "int32", ml_dtypes.bfloat16, "float64"])
def test_matches_the_model(dtype):
    variable = sw.Variable(shape=(5, 4, 3), dtype=dtype, device=devices()[1])
    check_random_operations(np.random.default_rng(7), variable)


def test_a_sharded_variable_matches_the_model():
    layout = sw.Layout(["x", None], sw.Mesh({"x": 2, "y": 2}, devices=devices()), split="ceil")
    variable = sw.ShardedVariable(layout=layout, shape=(5, 3))
    assert [part.device for part in variable.variables] == devices()
    check_random_operations(np.random.default_rng(8), variable)


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_every_dtype_moves_exactly(dtype):
    array = random_bits(np.random.default_rng(2), (64, 32), dtype)
    variable = sw.Variable(array, devices()[0])
    variable.scatter_update([0, 0, 4], array[[1, 4, 0]])
    assert_same(variable.sparse_read([4, 1, 2, 3, 0, *range(5, 64)]), array)


def test_duplicates_round_after_each_update():
    for dtype, large in (("bfloat16", 256), ("float16", 2048), ("float32", 2**24)):
        variable = sw.Variable([large], devices()[0], dtype=dtype)
        assert variable.scatter_add([0] * 5, 1, read_value=True) == large


def test_the_documented_difference_is_flushing_subnormals():
    tiny = np.full(1, np.finfo("f4").smallest_subnormal)
    assert sw.Variable(tiny, devices()[0]).assign_add(tiny, read_value=True) == 0


def test_empty_arrays_and_selections():
    variable = sw.Variable(np.zeros((3, 0), "f4"), devices()[0])
    variable.scatter_add([1], 1)
    assert variable.assign_add(np.zeros((3, 0), "f4"), read_value=True).shape == (3, 0)
    assert variable.sparse_read([2, 2]).shape == variable[1:].shape == (2, 0)
    assert copy.deepcopy(variable).shape == (3, 0)


def test_a_copy_survives_donation():
    variable = sw.Variable([1, 2], devices()[2])
    twin = copy.deepcopy(variable)
    variable.assign_add([1, 1])
    assert (twin.device, list(twin), list(variable)) == (devices()[2], [1, 2], [2, 3])


def test_operations_are_atomic():
    ones = np.ones(50_000, "i4")
    variable = sw.Variable(0 * ones, devices()[3])

    def step(_):
        return [variable.assign_add(ones, read_value=True), variable.read_value()]

    with ThreadPoolExecutor(4) as pool:
        seen = np.array(list(pool.map(step, range(60))))
    assert (seen == seen[..., :1]).all()
    assert sorted(seen[:, 0, 0]) == list(range(1, 61))


def test_lazy_variables_on_several_back_ends():
    tracker = sw.LazyVariableTracker()
    with tracker.scope(), sw.mirrored_variables([*devices(), "CPU:0"]):
        variable = sw.Variable(shape=(2,), initializer=3)
    assert (variable.reduce("sum").tolist(), tracker.num_waiting) == ([15, 15], 0)
    with refused("last device is .*XLA_CPU.*:3", "NOT_FOUND"):
        sw.Variable(0, devices()[0].replace("CPU:0", "CPU:4"))
