"""The distributions themselves, and the rules for their parameters."""

import math

import numpy as np
import pytest
from dtensor_support import assert_same

import shardwise as sw

COUNT = 200_000
FLOATS = ["float16", "bfloat16", "float32", "float64"]


def distance_from(cdf, values):
    """The Kolmogorov-Smirnov statistic, scaled so that chance passes 1.95 once in a thousand."""
    ordered = np.sort(values)
    return np.abs(cdf(ordered) - np.arange(COUNT) / COUNT).max() * math.sqrt(COUNT)


def normal_cdf(x):
    return (1 + np.vectorize(math.erf)(x / math.sqrt(2))) / 2


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_distributions(dtype):
    normal = sw.stateless_random_normal([COUNT], [1, 2], dtype=dtype).astype(float)
    assert distance_from(normal_cdf, normal) < 1.95
    assert abs(np.corrcoef(normal[::2], normal[1::2])[0, 1]) < 0.01

    truncated = sw.stateless_truncated_normal([COUNT], [1, 2], dtype=dtype).astype(float)
    tail = normal_cdf(-2)
    assert np.abs(truncated).max() < 2
    assert distance_from(lambda x: (normal_cdf(x) - tail) / (1 - 2 * tail), truncated) < 1.95


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("draw", [sw.stateless_random_normal, sw.stateless_truncated_normal])
@pytest.mark.parametrize(("mean", "stddev"), [(0.3, 1.7), (0, 1e-5), (-40000, 30000)])
def test_every_step_rounds_to_the_dtype(draw, dtype, mean, stddev):
    """The parameters reach float16's subnormals, and its infinity."""
    actual = draw([5000], [3, 4], dtype=dtype, mean=mean, stddev=stddev)
    standard = draw([5000], [3, 4], dtype="float64" if dtype == "float64" else "float32")
    narrow = actual.dtype.type
    with np.errstate(over="ignore"):
        assert_same(actual, standard.astype(narrow) * narrow(stddev) + narrow(mean))


def test_a_float_may_have_one_bound():
    standard = sw.stateless_random_uniform([9], [1, 2])
    assert_same(sw.stateless_random_uniform([9], [1, 2], maxval=3), standard * np.float32(3))
    assert_same(sw.stateless_random_uniform([9], [1, 2], maxval=np.float32(3)), standard * 3)


def test_a_shard_of_a_huge_array_is_made_alone():
    mesh = sw.Mesh.from_ids({"x": 1 << 16}, None, [0], ["CPU:0"])
    tensor = sw.stateless_random_uniform([1 << 36], [5, 6], sw.Layout(["x"], mesh))
    assert_same(tensor.component(0), sw.stateless_random_uniform([1 << 20], [5, 6]))


def test_per_shard_streams_on_a_mesh_of_rank_four():
    layout = sw.Layout([("a", "b"), ("c", "d")], sw.Mesh(dict.fromkeys("abcd", 2)))
    parts = sw.stateless_random_uniform([8, 8], [1, 2], layout, per_shard_streams=True).components()
    assert len({part.tobytes() for part in parts}) == 16


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"seed": [1]}, "two integers"),
        ({"seed": 1}, "seed"),
        ({"seed": [1.5, 2]}, "seed"),
        ({"shape": None}, "shape"),
        ({"shape": [1 << 40, 1 << 40]}, "overflow|large"),
        ({"dtype": "complex64"}, "complex64"),
        ({"dtype": "int32", "minval": 0.5, "maxval": 3}, "integer"),
        ({"minval": [0, 1]}, "one number"),
        ({"maxval": math.nan}, "finite"),
        ({"layout": sw.Layout(["x"], sw.Mesh({"x": 3}))}, "ceil"),
        (
            {
                "layout": sw.Layout([None], sw.Mesh({"x": 2}), partial="x"),
                "per_shard_streams": True,
            },
            "partial",
        ),
    ],
)
def test_bad_arguments_are_refused(arguments, message):
    with pytest.raises(sw.InvalidArgumentError, match=message):
        sw.stateless_random_uniform(**{"shape": [4], "seed": [1, 2], **arguments})


@pytest.mark.frameworks
@pytest.mark.parametrize("dtype", FLOATS)
def test_normal_values_are_tensorflows_to_within_rounding(dtype):
    import ml_dtypes
    import tensorflow as tf

    for ours, theirs in (
        (sw.stateless_random_normal, tf.random.stateless_normal),
        (sw.stateless_truncated_normal, tf.random.stateless_truncated_normal),
    ):
        actual = ours([101, 99], [7, -8], dtype=dtype)
        expected = theirs([101, 99], [7, -8], dtype=dtype, alg="philox").numpy()
        epsilon = float(ml_dtypes.finfo(actual.dtype).eps)
        tolerance = epsilon * (4 if actual.itemsize == 2 else 16)
        np.testing.assert_allclose(actual.astype(float), expected.astype(float), 0, tolerance)
