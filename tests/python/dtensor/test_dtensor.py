"""Ownership, odd inputs, meshes that are not plain, and errors."""

import copy
import gc
import os
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from dtensor_support import DTYPES, assert_same

import shardwise as sw

LINE = sw.Mesh({"x": 2})
ROWS, COLUMNS = sw.Layout(["x", None], LINE), sw.Layout([None, "x"], LINE)
ARRAY = np.arange(8, dtype=np.int32).reshape(2, 4)


def mesh_with(dims, local_ids, global_ids=None):
    devices = [f"CPU:{i}" for i in range(len(local_ids))]
    return sw.Mesh.from_ids(dims, global_ids, local_ids, devices)


def test_pack_numpy_copies_and_pack_borrows():
    copied = sw.pack_numpy(ARRAY, sw.Layout([None, None], LINE)).components()
    assert not any(np.shares_memory(part, ARRAY) for part in copied)
    assert not np.shares_memory(*copied)
    borrowed = sw.pack([ARRAY[:, :2], ARRAY[:, 2:]], COLUMNS)
    assert all(np.shares_memory(part, ARRAY) for part in borrowed.components())
    assert not np.shares_memory(sw.relayout(borrowed, COLUMNS).component(0), ARRAY)


def test_components_and_parts_outlive_their_owners():
    tensor = sw.pack((np.full((1, 1 << 16), n) for n in (1, 2)), ROWS)
    gc.collect()
    last = tensor.component(-1)
    del tensor
    gc.collect()
    assert (last == 2).all()


def test_a_read_only_part_stays_read_only():
    part = np.frombuffer(b"ab", np.uint8).reshape(1, 2)
    assert not sw.pack([part, part], ROWS).component(0).flags.writeable


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_a_component_of_any_dtype_crosses_dlpack(dtype):
    class Foreign:
        def __init__(self, part):
            self.__dlpack__ = part.__dlpack__

    array = (ARRAY + 1).astype(dtype)
    tensor = sw.pack_numpy(array, COLUMNS)
    again = sw.pack([Foreign(tensor.component(i)) for i in range(2)], COLUMNS)
    assert_same(sw.to_numpy(again), array)
    assert np.shares_memory(again.component(1), tensor.component(1))


def test_unusual_arrays_are_read_correctly():
    big_endian = ARRAY.astype(">i4")
    assert_same(sw.to_numpy(sw.pack_numpy(big_endian, COLUMNS)), ARRAY)
    assert_same(sw.to_numpy(sw.pack([big_endian[:1], ARRAY[1:]], ROWS)), ARRAY)
    broadcast = np.broadcast_to(ARRAY[:, :1], (2, 400))
    assert_same(sw.to_numpy(sw.pack_numpy(broadcast, COLUMNS)), broadcast)
    field = np.rec.fromarrays([ARRAY.astype("i1"), ARRAY], names="a,b")["b"]
    assert_same(sw.to_numpy(sw.pack_numpy(field, COLUMNS)), ARRAY)
    assert np.asarray(sw.pack_numpy([[1.5], [2.5]], ROWS)).tolist() == [[1.5], [2.5]]


def test_a_deep_copy_has_its_own_memory_and_keeps_each_replica():
    parts = [np.array([1]), np.array([2])]
    twin = copy.deepcopy(sw.pack(parts, sw.Layout([None], sw.Mesh({"x": 2}))))
    parts[0][0] = 9
    assert [part.tolist() for part in twin.components()] == [[1], [2]]


def test_among_replicas_the_last_wins():
    layout = sw.Layout(["y"], sw.Mesh({"x": 2, "y": 2}))
    parts = [np.array([n]) for n in range(4)]
    assert sw.unpacked_to_numpy(parts, layout).tolist() == [2, 3]
    assert sw.to_numpy(sw.pack(parts, layout)).tolist() == [2, 3]


@pytest.mark.parametrize(("local_ids", "global_ids"), [([1, 0], None), ([1, 2], [1, 2])])
def test_a_position_is_an_id_less_the_first(local_ids, global_ids):
    tensor = sw.pack_numpy(
        np.arange(4), sw.Layout(["x"], mesh_with({"x": 2}, local_ids, global_ids))
    )
    assert [part.tolist() for part in tensor.components()] == [[0, 1], [2, 3]]
    assert sw.to_numpy(tensor).tolist() == [0, 1, 2, 3]


def test_a_partly_local_mesh_holds_its_own_blocks():
    mesh = mesh_with({"x": 2, "y": 2}, [0, 1])
    by_x, by_y = sw.Layout(["x"], mesh), sw.Layout(["y"], mesh)
    tensor = sw.pack_numpy(np.arange(4), by_x)
    assert [part.tolist() for part in tensor.components()] == [[0, 1], [0, 1]]
    assert sw.pack(tensor.components(), by_x).shape == (4,)
    assert sw.unpacked_to_numpy(sw.unpack(np.arange(4), by_x), by_x).tolist() == [0, 1, 2, 3]
    with pytest.raises(sw.FailedPreconditionError, match="another process"):
        sw.to_numpy(tensor)
    # Here the local positions hold everything between them.
    assert sw.to_numpy(sw.pack_numpy(np.arange(4), by_y)).tolist() == [0, 1, 2, 3]

    uneven = sw.Layout(["x"], mesh, split="ceil")
    with pytest.raises(sw.InvalidArgumentError, match="give the shape"):
        sw.pack(tensor.components(), uneven)
    assert sw.pack(tensor.components(), uneven, shape=[3]).shape == (3,)


def test_a_remote_mesh_holds_nothing():
    devices = [f"/job:worker/task:{i}/device:CPU:0" for i in range(2)]
    layout = sw.Layout(["x", None], sw.Mesh.from_ids({"x": 2}, None, [], [], devices))
    tensor = sw.pack_numpy(ARRAY, layout)
    assert tensor.components() == []
    with pytest.raises(sw.FailedPreconditionError, match="group"):
        sw.to_numpy(tensor)


def test_a_single_device_layout_has_one_part():
    layout = sw.Layout.from_device("CPU:3")
    assert_same(sw.pack_numpy(ARRAY, layout).components(), [ARRAY])
    assert_same(sw.relayout(sw.pack([ARRAY], layout), ROWS).components(), [ARRAY[:1], ARRAY[1:]])


def test_spare_terms_keep_negative_zero():
    array = np.array([-0.0, 0.0], np.float32)
    assert_same(sw.to_numpy(sw.pack_numpy(array, sw.Layout([None], LINE, partial="x"))), array)


def test_large_partial_values_are_combined_piece_by_piece():
    terms = np.random.default_rng(0).normal(size=(2, 700, 600)).astype(np.float32)
    tensor = sw.pack(terms, sw.Layout([None, None], LINE, partial="x"))
    assert_same(sw.to_numpy(sw.relayout(tensor, COLUMNS)), terms[0] + terms[1])


def test_threads_share_a_tensor():
    array = np.arange(1 << 19).reshape(512, -1)
    tensor = sw.pack_numpy(array, ROWS)
    with ThreadPoolExecutor(4) as pool:
        for result in pool.map(lambda _: sw.to_numpy(sw.relayout(tensor, COLUMNS)), range(12)):
            assert_same(result, array)


def test_more_than_two_to_the_31_elements():
    if os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") < 8 << 30:
        pytest.skip("needs 8 GiB of memory")
    # Rows overlap in memory, so the source is small, yet each differs from its neighbours.
    line = np.random.default_rng(0).integers(0, 256, 1 << 17, np.uint8)
    array = np.lib.stride_tricks.as_strided(line, ((1 << 15) + 2, 1 << 16), (1, 1), writeable=False)
    layout = sw.Layout(["x", None], LINE, sizes={0: [len(array) - 1, 1]})
    tensor = sw.pack_numpy(array, layout)
    assert tensor.component(0).size > 1 << 31
    assert_same(tensor.component(0)[::997], array[:-1:997])
    # Only the last rows are local here, so this reads the far end without a second large array.
    tail = sw.Layout(["x", None], mesh_with({"x": 2}, [1]), sizes={0: [len(array) - 3, 3]})
    assert_same(sw.relayout(tensor, tail).components(), [array[-3:]])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: sw.pack_numpy(np.zeros((3, 2)), ROWS), "ceil"),
        (lambda: sw.pack_numpy(np.zeros((2, 2, 2)), ROWS), "rank"),
        (lambda: sw.pack_numpy(None, ROWS), "array"),
        (lambda: sw.pack_numpy(np.array([["a"], ["b"]]), ROWS), "dtype"),
        (lambda: sw.pack_numpy(ARRAY, "x"), "Layout"),
        (lambda: sw.pack_numpy(1.0, sw.Layout([], LINE), make_sparse=True), "scalar"),
        (lambda: sw.pack_numpy(ARRAY, sw.Layout(["match", "any"], LINE)), "no data"),
        (lambda: sw.pack_numpy([True], sw.Layout([None], LINE, partial="x")), "bool"),
        (lambda: sw.pack([ARRAY], ROWS), "got 1 parts"),
        (lambda: sw.pack([ARRAY, ARRAY.astype("f4")], ROWS), "one dtype"),
        (lambda: sw.pack([ARRAY, ARRAY[:, :1]], ROWS), "axis 1"),
        (lambda: sw.pack([ARRAY, ARRAY], ROWS, shape=[2, 4]), "component 0"),
        (lambda: sw.unpacked_to_numpy([ARRAY] * 3, ROWS), "got 3 parts"),
        (lambda: sw.to_numpy(ARRAY), "pack_numpy"),
        (lambda: sw.relayout(sw.pack_numpy(ARRAY, ROWS), sw.Layout(["x"], LINE)), "rank"),
        (lambda: sw.DTensor(ARRAY), "pack_numpy"),
    ],
)
def test_bad_input_is_refused(call, message):
    with pytest.raises(sw.InvalidArgumentError, match=message):
        call()


def test_other_errors_have_their_own_codes():
    with pytest.raises(sw.OutOfRangeError, match="holds 2"):
        sw.pack_numpy(ARRAY, ROWS).component(2)
    with pytest.raises(sw.NotFoundError, match="plug-in"):
        sw.pack_numpy(ARRAY, sw.Layout.from_device("/device:ABACUS:0"))
    with pytest.raises(sw.ResourceExhaustedError):
        sw.pack_numpy(np.broadcast_to(np.int8(0), (1 << 30, 1 << 30)), ROWS)
