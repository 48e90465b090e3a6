"""Loading a real plug-in, and distributed tensors on its devices."""

import itertools
import math
import os

import numpy as np
import pytest
from dtensor.dtensor_support import assert_same, cases, decode, random_bits
from pjrt_support import devices, plugin_path
from values.variable_model import refused

import shardwise as sw


def test_loading():
    assert devices() == [f"/job:localhost/replica:0/task:0/device:XLA_CPU:{i}" for i in range(4)]
    assert "XLA_CPU_" in devices(1)[0]
    with refused("missing.so", "NOT_FOUND"):
        sw.load_pjrt_plugin("missing.so")
    with refused("cannot load", "FAILED_PRECONDITION"):
        sw.load_pjrt_plugin(__file__)
    with refused("does not export GetPjrtApi", "FAILED_PRECONDITION"):
        sw.load_pjrt_plugin(sw.library_path())
    with refused("option 'a' must be"):
        sw.load_pjrt_plugin(plugin_path(), {"a": ["b"]})
    with refused("must be an integer"):
        devices("4")
    with refused("found no devices", "NOT_FOUND"):
        devices(0)


@pytest.mark.parametrize(
    "case", [case for case in cases("pack.jsonl") if case.values[0]["kind"] == "pack"]
)
def test_recorded_case(case):
    size = math.prod(size for _, size in case["dims"])
    names = devices()[:size] if size <= 4 else devices(32)[:size]

    def pack():
        layout = sw.Layout(case["specs"], sw.Mesh(dict(case["dims"]), devices=names))
        return sw.pack_numpy(decode(case["array"]), layout, make_sparse=case["sparse"])

    if "error" in case:
        with refused(None, case["error"]):
            pack()
        return
    tensor = pack()
    for part, expected in zip(tensor.components(), case["components"], strict=True):
        if case["sparse"]:
            assert_same(part.indices, decode(expected["indices"]))
            assert_same(part.values, decode(expected["values"]))
        else:
            assert_same(part, decode(expected))
    if not case["sparse"]:
        assert_same(sw.to_numpy(tensor), decode(case["array"]))


def test_relayout_between_devices_and_the_host():
    array = np.arange(35, dtype="i2").reshape(7, 5)
    meshes = [sw.Mesh({"x": 2, "y": 2}, devices=d) for d in (devices(), devices()[::-1], None)]
    specs = [["x", "y"], [None, ("y", "x")], [None, None]]
    layouts = [sw.Layout(s, mesh, split="ceil") for s, mesh in itertools.product(specs, meshes)]
    for source, target in itertools.product(layouts, layouts):
        moved = sw.relayout(sw.pack_numpy(array, source), target)
        assert_same(list(moved.components()), list(sw.unpack(array, target)))


@pytest.mark.parametrize("dtype", ["bool", "bfloat16", "float8_e5m2", "complex64"])
def test_boxes_move_between_devices_bit_for_bit(dtype):
    array = random_bits(np.random.default_rng(0), (12, 3), sw.TensorSpec((), dtype).dtype)
    mesh = sw.Mesh({"x": 4}, devices=devices())
    fused = sw.Layout(["x", None], mesh, segments={0: [2, 1]})
    columns = sw.Layout([None, "x"], mesh, split="ceil")  # The last shard is empty.
    moved = sw.relayout(sw.pack_numpy(array, fused), columns)
    assert_same(moved.components(), sw.unpack(array, columns))


def test_moves_that_pass_through_the_host():
    array = np.arange(1200, dtype="i4")
    mesh = sw.Mesh({"x": 4}, devices=devices())
    whole = sw.Layout([None], mesh)
    for source, target in [
        (sw.Layout(["x"], mesh, segments={0: [1] * 100}), whole),
        (sw.Layout([None], mesh, partial="x"), whole),
        (whole, sw.Layout([None], sw.Mesh({"x": 1}, devices=devices(1)))),
    ]:
        assert_same(sw.relayout(sw.pack_numpy(array, source), target).component(0), array)


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_a_forked_child_gets_an_error():
    variable = sw.Variable([1], devices()[0])
    if (child := os.fork()) == 0:
        try:
            variable.read_value()
        except sw.FailedPreconditionError:
            os._exit(0)
        finally:
            os._exit(1)
    assert os.waitpid(child, 0)[1] == 0
