"""Sharded variables against the model, on every kind of layout."""

import copy
import os
import runpy
import subprocess
import sys

import numpy as np
import pytest
from dtensor.dtensor_support import assert_same
from variable_model import REAL, check_random_operations, refused

import shardwise as sw

MESH = sw.Mesh({"x": 2, "y": 3})
SHAPE = (12, 8, 3)
LAYOUTS = {
    "rows": sw.Layout(["x", None, None], MESH),
    "columns": sw.Layout([None, "x", "y"], MESH),
    "both": sw.Layout(["y", "x", None], MESH),
    "joined": sw.Layout([None, ("y", "x"), None], MESH, split="balanced"),
    "empty shards": sw.Layout([None, None, ("x", "y")], MESH, split="ceil"),
    "sizes": sw.Layout(["y", "x", None], MESH, sizes={0: [7, 0, 5], 1: [1, 7]}),
    "segments": sw.Layout(["y", "x", None], MESH, segments={0: [2, 1, 1], 1: [1, 3]}),
    "shared units": sw.Layout([("x", "y"), None, None], MESH, units={0: 6}, split="replicate"),
    "shared columns": sw.Layout([None, ("x", "y"), None], MESH, units={1: 4}, split="replicate"),
    "replicated": sw.Layout([None, None, None], MESH),
}
each_layout = pytest.mark.parametrize("layout", LAYOUTS.values(), ids=LAYOUTS)


@each_layout
def test_matches_the_model(layout):
    rng = np.random.default_rng(5)
    for dtype in REAL[2::3]:
        variable = sw.ShardedVariable(layout=layout, shape=SHAPE, dtype=dtype)
        for op in ("scatter_add", "scatter_nd_sub", "batch_scatter_update", "slice_assign"):
            check_random_operations(rng, variable, [op])
            copies = [component.read_value() for component in variable.variables]
            assert_same(copies, sw.unpack(variable.read_value(), layout))
        check_random_operations(rng, variable)


@each_layout
def test_initializers_do_not_depend_on_the_layout(layout):
    def make(initializer):
        return sw.ShardedVariable(layout=layout, shape=SHAPE, initializer=initializer).read_value()

    array = np.arange(np.prod(SHAPE), dtype="f4").reshape(SHAPE)
    assert_same(make(lambda box: array[box.slices]), array)
    assert_same(make(2.5), np.full(SHAPE, 2.5, "f4"))
    uniform = sw.stateless_random_uniform(SHAPE, (1, 2), minval=-1, maxval=3)
    assert_same(make(sw.random_uniform_initializer((1, 2), -1, 3)), uniform)
    assert_same(
        make(sw.random_normal_initializer((1, 2))), sw.stateless_random_normal(SHAPE, (1, 2))
    )


def test_a_function_sees_each_distinct_box_once():
    boxes = []

    def record(box):
        boxes.append((box.offset, box.extents))
        return np.zeros(box.extents)

    sw.ShardedVariable(layout=LAYOUTS["rows"], shape=SHAPE, initializer=record)
    assert boxes == [((0, 0, 0), (6, 8, 3)), ((6, 0, 0), (6, 8, 3))]


def test_bad_creation():
    layout = LAYOUTS["rows"]
    with refused("split"):
        sw.ShardedVariable(np.zeros((3, 1, 1)), layout)
    with refused(r"must return an array of shape \[6,8,3\]"):
        sw.ShardedVariable(layout=layout, shape=SHAPE, initializer=lambda _: np.zeros(SHAPE))
    with refused("needs an initial value"):
        sw.ShardedVariable(layout=layout)
    with refused("layout"):
        sw.ShardedVariable([1])
    with refused("partial"):
        sw.ShardedVariable([1], sw.Layout([None], MESH, partial="x"))


def test_a_bad_index_changes_no_shard():
    variable = sw.ShardedVariable(layout=LAYOUTS["both"], shape=SHAPE)
    with refused("index 12"):
        variable.scatter_add([0, 5, 12], 1)
    assert not variable.read_value().any()


def test_components_and_copies():
    variable = sw.ShardedVariable([1, 2], sw.Layout(["x"], sw.Mesh({"x": 2})), name="t")
    twin = copy.deepcopy(variable)
    variable.variables[1].assign([5])
    assert (list(variable), list(twin), twin.layout) == ([1, 5], [1, 2], variable.layout)
    assert [part.name for part in variable.variables] == ["t/part_0", "t/part_1"]
    assert variable.variables[0].container is variable


def test_a_single_device_layout():
    layout = sw.Layout.from_string("maximal:true, mesh:CPU:1")
    check_random_operations(np.random.default_rng(6), sw.ShardedVariable(np.zeros((3, 2)), layout))


@pytest.mark.parametrize(
    ("write", "room"),
    [
        ("assign_add(ones)", 32),
        ("scatter_add([0, 1], ones)", 96),  # A scatter first sorts its rows.
        ("scatter_nd_add([[0, 0]], [1], read_value=True)", 32),
        ("scatter_nd_add([[0, 0]], [1], read_value=True)", 96),  # The shards fit, but not joined.
    ],
)
def test_running_out_of_memory_changes_no_shard(write, room):
    program = f"""if True:
        import numpy as np, pytest, resource, shardwise as sw
        columns = 2**23  # A part of a row takes 32 MiB.
        layout = sw.Layout([None, "x"], sw.Mesh({{"x": 2}}), sizes={{1: [1, columns]}})
        table = sw.ShardedVariable(layout=layout, shape=(2, 1 + columns))
        ones = np.ones(table.shape, "f4")
        used = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
        resource.setrlimit(resource.RLIMIT_AS, (used + ({room} << 20), resource.RLIM_INFINITY))
        with pytest.raises(sw.ResourceExhaustedError):
            table.{write}
        assert not table.variables[0].read_value().any()
    """
    environment = os.environ | {"SHARDWISE_NUM_THREADS": "1"}
    subprocess.run([sys.executable, "-c", program], check=True, env=environment)


@pytest.mark.parametrize("folder", ["examples", "tests/fixtures/examples-1.0"])
def test_the_embedding_example(checkout, capsys, folder):
    runpy.run_path(str(checkout / folder / "sharded_embedding.py"), run_name="__main__")
    assert "bit for bit" in capsys.readouterr().out
