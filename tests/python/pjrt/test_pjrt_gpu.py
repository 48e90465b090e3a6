"""One GPU, through the plug-in that SHARDWISE_GPU_PLUGIN names."""

import contextlib
import os

import numpy as np
import pytest
from dtensor.dtensor_support import DTYPES, assert_same, cases, random_bits
from values.variable_model import check_case, check_random_operations

import shardwise as sw


@pytest.fixture(scope="module")
def gpu():
    if not (plugin := os.environ.get("SHARDWISE_GPU_PLUGIN")):
        pytest.skip("needs a GPU, and its plug-in's path in SHARDWISE_GPU_PLUGIN")
    return sw.load_pjrt_plugin(plugin, {"preallocate": False})[0]


def twins(gpu, array, operation, *operands):
    """Returns the operation's result on the GPU, and on the host."""
    variables = [sw.Variable(array, device) for device in (gpu, "CPU:0")]
    return [getattr(v, operation)(*operands, read_value=True) for v in variables]


def test_its_name(gpu):
    assert gpu == "/job:localhost/replica:0/task:0/device:GPU:0"


@pytest.mark.parametrize("case", cases("variables.jsonl"))
def test_recorded_case(gpu, case):
    def pick(components, index):
        by_device = dict(zip(case["devices"], components, strict=True))
        return contextlib.nullcontext(by_device.get(index or 0, components[0]))

    def nearly(actual, expected):
        np.testing.assert_allclose(actual, expected, rtol=1e-6, strict=True)

    divides = any(step["op"] == "scatter_div" for step in case["steps"])
    compare = nearly if divides and case["initial"]["dtype"] == "float32" else assert_same
    check_case(case, lambda first, where: [sw.Variable(first, gpu) for _ in where], pick, compare)


@pytest.mark.parametrize("dtype", ["uint8", "int32", "int64"])
def test_integers_match_the_model(gpu, dtype):
    variable = sw.Variable(shape=(5, 4, 3), dtype=dtype, device=gpu)
    check_random_operations(np.random.default_rng(7), variable)


def test_every_dtype_moves_exactly(gpu):
    mesh, host = sw.Mesh({"x": 1}, devices=[gpu]), sw.Layout(["x", None], sw.Mesh({"x": 4}))
    for dtype in DTYPES:
        array = random_bits(np.random.default_rng(2), (64, 32), dtype)
        variable = sw.Variable(array, gpu)
        variable.scatter_update([0, 0, 4], array[[1, 4, 0]])
        assert_same(variable.sparse_read([4, 1, 2, 3, 0, *range(5, 64)]), array)
        moved = sw.relayout(sw.pack_numpy(array, host), sw.Layout([None, None], mesh))
        assert_same(sw.to_numpy(sw.relayout(moved, host)), array)


@pytest.mark.parametrize("dtype", ["bfloat16", "float16", "float32", "float64"])
def test_only_a_quotient_of_float32_is_rounded_otherwise(gpu, dtype):
    random = np.random.default_rng(0)
    array, updates = random.uniform(0.1, 10, (2, 4096, 16)).astype(sw.TensorSpec((), dtype).dtype)
    for name in ("add", "sub", "mul", "div", "min", "max"):
        got, wanted = twins(gpu, array, f"scatter_{name}", random.permutation(4096), updates)
        if (name, dtype) == ("div", "float32"):
            np.testing.assert_array_max_ulp(got, wanted, 2)
        else:
            assert got.tobytes() == wanted.tobytes(), name


def test_each_duplicate_counts_once_in_whatever_order(gpu):
    random = np.random.default_rng(0)
    rows, updates = random.integers(50, size=20_000), random.integers(-9, 9, (20_000, 16))
    assert_same(*twins(gpu, np.ones((50, 16), "f4"), "scatter_add", rows, updates.astype("f4")))


def test_subnormals_are_kept(gpu):
    tiny = np.full(1, np.finfo("f4").smallest_subnormal)
    assert_same(*twins(gpu, tiny, "assign_add", tiny))


@pytest.mark.frameworks
def test_a_step_exported_from_jax_updates_a_variable(gpu):
    import jax

    step = jax.jit(lambda w, x: (w + x.sum(axis=0), (x * w).sum(axis=1)), donate_argnums=0)
    w, x = np.float32([1, 2, 3]), np.arange(24, dtype="f4").reshape(8, 3)
    exported = jax.export.export(step, platforms=["cuda"])(
        *(jax.ShapeDtypeStruct(array.shape, array.dtype) for array in (w, x))
    )
    weights, mesh = sw.Variable(w, gpu), sw.Mesh({"x": 1}, devices=[gpu])
    ((products,),) = sw.replicate(sw.Program(exported, updates=[0]), mesh, weights, x)
    assert (list(products), list(weights)) == (list(x @ w), list(w + x.sum(axis=0)))
