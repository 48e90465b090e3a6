import copy
import pickle

import numpy as np
import pytest

import shardwise as sw

HERE = "/job:localhost/replica:0/task:0"


@pytest.mark.parametrize(
    ("name", "printed"),
    [
        ("", ""),
        ("CPU:1", "/device:CPU:1"),
        ("/gPu", "/device:GPU:*"),
        ("tpu:*", "/device:TPU:*"),
        ("/device:gpu:2", "/device:GPU:2"),
        ("/device:MY_CHIP:7", "/device:MY_CHIP:7"),
        ("/cpu:0/task:3/replica:1/job:w", "/job:w/replica:1/task:3/device:CPU:0"),
        ("/job:a/job:b/task:1/task:2", "/job:b/task:2"),
    ],
)
def test_device_names_print_in_order(name, printed):
    assert str(sw.DeviceName(name)) == printed
    assert sw.DeviceName(name) == sw.DeviceName(printed)


@pytest.mark.parametrize(
    "name",
    [
        "cpu:0/gpu:0",
        "/rack:1",
        "task:x",
        "task:-1",
        "task:",
        "cpu:1:2",
        "cpu: 1",
        "job:",
        "chip:0",
        "device:tpu:0",
        "device:CPU",
        "job:a,b",
        "cpu:99999999999999999999",
        "cpu:0\0",
    ],
)
def test_bad_device_names(name):
    with pytest.raises(sw.InvalidArgumentError, match="bad device name"):
        sw.DeviceName(name)


def test_device_name_parts():
    name = sw.DeviceName("/job:w/gpu:2")
    assert (name.job, name.replica, name.task, name.type, name.index) == ("w", None, None, "GPU", 2)


def test_canonical_names_are_laid_part_by_part():
    assert sw.canonical_device_name("") == f"{HERE}/device:CPU:0"
    assert sw.canonical_device_name("/gpu", "/cpu:3") == f"{HERE}/device:GPU:3"
    assert sw.canonical_device_name("/task:2", "/job:w/task:1") == (
        "/job:w/replica:0/task:2/device:CPU:0"
    )


def test_positions_are_row_major():
    mesh = sw.Mesh({"x": 2, "y": np.int64(3)})
    assert (mesh.size, mesh.shape, mesh.strides, mesh.dim_size("y")) == (6, (2, 3), (3, 1), 3)
    assert [mesh.coords(p) for p in range(6)] == list(np.ndindex(2, 3))
    assert mesh.unravel_index()[4] == {"x": 1, "y": 1}
    assert mesh.devices[5] == f"{HERE}/device:CPU:5"
    assert repr(mesh) == "Mesh({'x': 2, 'y': 3})"
    with pytest.raises(sw.InvalidArgumentError, match="0 to 5"):
        mesh.coords(6)


def test_a_position_is_its_id_minus_the_first():
    mesh = sw.Mesh.from_ids({"x": 4}, [8, 9, 10, 11], [11, 9], ["GPU:0", "GPU:1"])
    assert mesh.local_positions == (1, 3)
    assert mesh.devices == (None, f"{HERE}/device:GPU:1", None, f"{HERE}/device:GPU:0")
    assert "2 of 4 positions local" in repr(mesh)


def test_equality_includes_the_name_but_not_the_spelling_of_devices():
    short = sw.Mesh({"x": 2}, devices=["cpu:0", "CPU:1"])
    assert short.to_string() == "|x=2|0,1|0,1|cpu:0,CPU:1"
    assert len({short, sw.Mesh({"x": 2}), sw.Mesh.from_string("|x=2|*CPU")}) == 1
    assert short != sw.Mesh({"x": 2}, name="m")
    assert short != sw.Mesh({"x": 2}, devices=["CPU:1", "CPU:0"])


def test_star_text():
    mesh = sw.Mesh.from_string("m|x=2|*GPU")
    assert mesh.local_devices[1] == "/job:localhost/task:0/device:GPU:1"


def test_global_devices_and_the_xla_flag_round_trip_together():
    devices = ["/job:w/task:0/device:TPU:0", "/job:w/task:1/device:TPU:0"]
    mesh = sw.Mesh.from_ids({"x": 2}, None, [1], devices[1:], devices, "m", use_xla_spmd=True)
    assert sw.Mesh.from_string(mesh.to_string()) == mesh
    assert pickle.loads(pickle.dumps(mesh)) == copy.deepcopy(mesh) == mesh
    host = mesh.host_mesh()
    assert (host.name, host.use_xla_spmd) == ("", False)
    assert host.local_devices == ("/job:w/task:1/device:CPU:0",)


def test_short_notation():
    assert sw.Mesh.parse(" x = 2, y=4 ") == sw.Mesh({"x": 2, "y": 4})
    assert sw.Mesh.parse(sw.Mesh({"a b+": 2}).format()).dim_names == ("a b+",)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: sw.Mesh({}), "1 to 32 dimensions"),
        (lambda: sw.Mesh({"x": 0}), "at least 1"),
        (lambda: sw.Mesh({"x": 2.0}), "integer"),
        (lambda: sw.Mesh({"x": 2**70}), "64 bits"),
        (lambda: sw.Mesh({"x": 2**40, "y": 2**40}), "at most 1048576"),
        (lambda: sw.Mesh.from_string("|x=4611686018427387904|*CPU"), "at most 1048576"),
        (lambda: sw.Mesh([("x", 2), ("x", 2)]), "two dimensions named 'x'"),
        (lambda: sw.Mesh({"": 2}), "needs a name"),
        (lambda: sw.Mesh({"unsharded": 2}), "rename"),
        (lambda: sw.Mesh({"a,b": 2}), "printable"),
        (lambda: sw.Mesh({"\x1b[2J": 2}), "printable"),
        (lambda: sw.Mesh({"\x9b": 2}), "printable"),
        (lambda: sw.Mesh({"\udcff": 2}), "UTF-8"),
        (lambda: sw.Mesh({"x": 2}, name="a|b"), "mesh name"),
        (lambda: sw.Mesh("x=2"), "sequence"),
        (lambda: sw.Mesh({"x": 2}, devices=[]), "empty"),
        (lambda: sw.Mesh({"x": 1}, devices="CPU:0"), "sequence"),
        (lambda: sw.Mesh({"x": 2}, devices=["CPU:0"]), "2 positions but 1 devices"),
        (lambda: sw.Mesh({"x": 3}, devices=["CPU:0", "cpu:0", "CPU:1"]), "twice"),
        (lambda: sw.Mesh({"x": 2}, ranks=[0, 1]), "group="),
        (lambda: sw.Mesh.from_ids({"x": 2}, [0, 1], [2], ["CPU:0"]), "not among"),
        (lambda: sw.Mesh.from_ids({"x": 2}, [0, 1], [1, 1], ["CPU:0", "CPU:1"]), "twice"),
        (lambda: sw.Mesh.from_ids({"x": 1}, [0], [0], ["CPU:0"], ["CPU:1"]), "global device"),
        (lambda: sw.Mesh.parse("x=2,"), "NAME=SIZE"),
        (lambda: sw.Mesh.parse("x=two"), "whole number"),
        (lambda: sw.Mesh.from_proto(b"\xff"), "not a serialized"),
    ],
)
def test_bad_meshes(make, message):
    with pytest.raises(sw.InvalidArgumentError, match=message):
        make()
