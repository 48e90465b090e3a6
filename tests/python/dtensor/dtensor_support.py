"""Recorded cases, and arrays that are awkward on purpose."""

import json
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest

import shardwise as sw

DTYPES = [
    *map(
        np.dtype, ["bool", "int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64"]
    ),
    *map(np.dtype, ["float16", "float32", "float64", "complex64", "complex128"]),
    *map(np.dtype, [ml_dtypes.bfloat16, ml_dtypes.float8_e4m3fn, ml_dtypes.float8_e5m2]),
    *map(np.dtype, [ml_dtypes.float8_e4m3fnuz, ml_dtypes.float8_e5m2fnuz]),
    np.dtype(ml_dtypes.float8_e8m0fnu),
]


def cases(name):
    lines = (Path(__file__).parents[2] / "cases" / name).read_text().splitlines()
    return [pytest.param(case, id=case["id"]) for case in map(json.loads, lines)]


def decode(tensor):
    return np.frombuffer(bytes.fromhex(tensor["hex"]), tensor["dtype"]).reshape(tensor["shape"])


def layout_of(case):
    return sw.Layout(case["specs"], sw.Mesh(dict(case["dims"])))


def assert_same(actual, expected):
    """Compares arrays, or lists of them, bit for bit."""
    if isinstance(expected, list):
        for pair in zip(actual, expected, strict=True):
            assert_same(*pair)
        return
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
    assert actual.tobytes() == expected.tobytes()


def random_bits(rng, shape, dtype):
    """An array in which any bit pattern may occur, signalling NaNs included."""
    dtype = np.dtype(dtype)
    size = int(np.prod(shape)) * dtype.itemsize
    return (
        rng.integers(0, 2 if dtype.kind == "b" else 256, size, np.uint8).view(dtype).reshape(shape)
    )


def scrambled(rng, array):
    """The same elements, unaligned, with axes permuted, stepped and reversed in memory."""
    order = rng.permutation(array.ndim)
    steps = rng.choice([1, 1, 2, -1], array.ndim)
    shape = [array.shape[axis] * abs(step) for axis, step in zip(order, steps, strict=True)]
    memory = np.zeros(int(np.prod(shape)) * array.itemsize + 1, np.uint8)[1:]
    view = memory.view(array.dtype).reshape(shape)[(*(slice(None, None, s) for s in steps), ...)]
    view = view.transpose(np.argsort(order))
    view[...] = array
    view.flags.writeable = False
    return view
