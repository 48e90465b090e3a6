"""A naive NumPy model of every operation, random operations to try, and the recorded cases."""

import ml_dtypes
import numpy as np
import pytest
from dtensor.dtensor_support import assert_same, decode, scrambled

import shardwise as sw

REAL = [
    *map(np.dtype, ["int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64"]),
    *map(np.dtype, ["float16", ml_dtypes.bfloat16, "float32", "float64"]),
]
OPS = [
    "read_value",
    "assign",
    "assign_add",
    "assign_sub",
    "sparse_read",
    "scatter_update",
    "scatter_add",
    "scatter_sub",
    "scatter_mul",
    "scatter_div",
    "scatter_min",
    "scatter_max",
    "batch_scatter_update",
    "gather_nd",
    "scatter_nd_update",
    "scatter_nd_add",
    "scatter_nd_sub",
    "slice_read",
    "slice_assign",
    "pooled_sum",
    "pooled_mean",
]


def refused(text, code="INVALID_ARGUMENT"):
    return pytest.raises(sw.Error, match=text, check=lambda error: error.code == code)


def run(variable, op, indices=None, value=None):
    if op == "slice_read":
        return variable[indices]
    if op == "slice_assign":
        return variable.__setitem__(indices, value)
    if op.startswith("pooled"):
        return variable.pooled_lookup(indices, value, op.removeprefix("pooled_"))
    return getattr(variable, op)(*(x for x in (indices, value) if x is not None))


def _divide(a, b):
    if a.dtype.kind not in "iu":
        return a / b
    exact = np.frompyfunc(lambda x, y: abs(x) // abs(y) * (1 if (x < 0) == (y < 0) else -1), 2, 1)
    return np.asarray(exact(a.astype(object), np.asarray(b).astype(object)) % 2**64, "u8")


_COMBINE = {
    "assign": lambda _, b: b,
    "update": lambda _, b: b,
    "add": np.add,
    "sub": np.subtract,
    "mul": np.multiply,
    "div": _divide,
    "min": lambda a, b: np.where(b < a, b, a),
    "max": lambda a, b: np.where(b > a, b, a),
}


def _pooled(array, mean, indices, offsets):
    wide = array.astype("f4") if array.itemsize == 2 and array.dtype.kind not in "iu" else array
    bags = list(indices) if offsets is None else np.split(indices, offsets[1:])
    result = np.zeros((len(bags), *array.shape[1:]), wide.dtype)
    for i, bag in enumerate(bags):
        for row in bag:
            result[i, ...] += wide[row]
        if mean and len(bag):
            result[i, ...] = _divide(result[i, ...], np.asarray(len(bag), wide.dtype))
    return result.astype(array.dtype)


@np.errstate(all="ignore")
def model(array, op, indices=None, value=None):
    """Runs an operation on a NumPy array, one index at a time."""
    if op.startswith("pooled"):
        return _pooled(array, op == "pooled_mean", indices, value)
    if op in ("read_value", "sparse_read", "slice_read"):
        return np.array(array if op == "read_value" else array[indices])
    if op == "slice_assign":
        array[indices] = value
        return None
    if op.startswith("assign"):
        picks = [((), ())]
    elif "_nd" in op:
        picks = [(at, tuple(indices[at])) for at in np.ndindex(indices.shape[:-1])]
    else:
        batch = slice(-1) if op.startswith("batch") else slice(0)
        picks = [(at, (*at[batch], indices[at])) for at in np.ndindex(indices.shape)]
    if op == "gather_nd":
        result = np.empty(indices.shape[:-1] + array.shape[indices.shape[-1] :], array.dtype)
        for at, where in picks:
            result[at] = array[where]
        return result
    for at, where in picks:
        part = array[(*where, ...)]
        part[...] = _COMBINE[op.split("_")[-1]](part, value[(*at, ...)] if value.ndim else value)
    return None


def numbers(rng, shape, dtype):
    """Finite numbers, none of them zero. Integers span their type."""
    if dtype.kind in "iu":
        array = rng.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, shape, dtype, endpoint=True)
        array = np.where(rng.random(shape) < 0.5, array, rng.integers(-3, 4, shape).astype(dtype))
        return np.where(array == 0, 1, array).astype(dtype)
    return np.asarray(rng.uniform(0.5, 2, shape) * rng.choice([-1, 1], shape)).astype(dtype)


def _random_key(rng, shape):
    def bound(extent):
        return None if rng.random() < 0.4 else int(rng.integers(-extent - 2, extent + 3))

    key = [
        int(rng.integers(-n, n))
        if rng.random() < 0.25
        else slice(bound(n), bound(n), rng.choice([None, 1, 2, 3, -1, -2]))
        for n in shape
    ]
    start = rng.integers(len(key) + 1)
    key[start : rng.integers(start, len(key) + 1)] = [...]
    key.insert(rng.integers(len(key) + 1), None)
    return tuple(key)


def random_operands(rng, op, shape, dtype):
    """Valid indices and a value for an array with no empty axis."""
    outer = tuple(rng.integers(0, 6, rng.integers(1, 3)))
    indices, wanted = None, shape
    if op.startswith("slice"):
        indices = _random_key(rng, shape)
        wanted = [n if rng.random() < 0.8 else 1 for n in np.empty(shape)[indices].shape]
    elif op.startswith("pooled"):
        if rng.random() < 0.5:
            return rng.integers(0, shape[0], (3, outer[0])), None
        return rng.integers(0, shape[0], 7), np.sort([0, *rng.integers(0, 8, 3)])
    elif "_nd" in op:
        depth = rng.integers(len(shape) + 1)
        indices = (rng.random((*outer, depth)) * shape[:depth]).astype(int)
        wanted = outer + shape[depth:]
    elif op.startswith("batch"):
        axis = rng.integers(len(shape))
        indices = rng.integers(0, shape[axis], (*shape[:axis], outer[0]))
        wanted = indices.shape + shape[axis + 1 :]
    elif op.startswith("s"):
        indices = rng.integers(0, shape[0], outer)
        wanted = () if rng.random() < 0.2 else outer + shape[1:]
    if isinstance(indices, np.ndarray):
        indices = scrambled(rng, indices.astype(rng.choice(["i4", "i8"])))
    reads = "read" in op or op == "gather_nd"
    return indices, None if reads else scrambled(rng, numbers(rng, tuple(wanted), dtype))


def check_random_operations(rng, variable, ops=OPS):
    """Runs each operation on the variable and on the model, and compares their bits."""
    for op in ops:
        array = numbers(rng, variable.shape, variable.dtype)
        variable.assign(array)
        operands = random_operands(rng, op, variable.shape, variable.dtype)
        expected, result = model(array, op, *operands), run(variable, op, *operands)
        if expected is None:
            assert result is None
        else:
            assert_same(result, expected)
        assert_same(variable.read_value(), array)


def step_operands(step):
    names = {"ellipsis": ..., "newaxis": None}
    value = decode(step["value"]) if "value" in step else None
    if "slice" in step:
        items = [slice(*x) if isinstance(x, list) else names.get(x, x) for x in step["slice"]]
        return tuple(items), value
    return decode(step["indices"]) if "indices" in step else None, value


def check_case(case, make, pick, compare=assert_same):
    """Replays a recorded case. `make(initial, devices)` gives the variables that stand for its
    components, and `pick(components, device)` a context that yields the one to operate on."""
    components = make(decode(case["initial"]), case["devices"])
    for step in case["steps"]:
        before = [component.read_value() for component in components]
        with pick(components, step["device"]) as variable:
            if "error" in step:
                with refused(None, step["error"]):
                    run(variable, step["op"], *step_operands(step))
                assert_same([component.read_value() for component in components], before)
                continue
            result = run(variable, step["op"], *step_operands(step))
        if "read" in step:
            compare(result, decode(step["read"]))
        for component, expected in zip(components, step["components"], strict=True):
            compare(component.read_value(), decode(expected))
