import collections
import ctypes
import gc
import weakref

import ml_dtypes
import numpy as np
import pytest

import shardwise as sw

Point = collections.namedtuple("Point", "x y")
echo = sw.Function(lambda value: value)


@pytest.mark.parametrize(
    "value",
    [
        None,
        True,
        -(2**63),
        2**70,
        0.5,
        "é\0",
        "\udc80",
        b"\0\xff",
        1j,
        {1: 2},
        Point(1, 2),
        ((), [], {}),
        {"b": [1, (2,)], "a": None},
        sw.TensorSpec((None, 3), "bfloat16"),
        sw.TensorSpec(None, np.int8),
        sw.TensorSpec(()),
    ],
    ids=ascii,
)
def test_a_value_comes_back_as_it_went(value):
    result = echo(value)
    assert type(result) is type(value)
    assert result == value


@pytest.mark.parametrize(
    "dtype", ["?", "i1", "u8", "f2", "f8", "c16", ml_dtypes.bfloat16, ml_dtypes.float8_e5m2]
)
def test_arrays_cross_without_a_copy(dtype):
    array = np.arange(24).reshape(4, 6).astype(dtype)[::-1, ::2].T
    array.flags.writeable = False
    for result in (echo(array), echo(sw.DLPackArray(array))):
        assert (result.dtype, result.strides) == (array.dtype, array.strides)
        assert result.ctypes.data == array.ctypes.data
        assert not result.flags.writeable


@pytest.mark.parametrize("make", [sw.DLPackArray, sw.Variable])
def test_an_export_says_when_it_is_the_copy_that_was_asked_for(make):
    pointer_in = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
        ("PyCapsule_GetPointer", ctypes.pythonapi)
    )
    for copy, is_copied in ((None, 0), (True, 2)):
        capsule = make(np.ones(3)).__dlpack__(max_version=(1, 0), copy=copy)
        flags = ctypes.c_uint64.from_address(pointer_in(capsule, b"dltensor_versioned") + 24)
        assert flags.value & 2 == is_copied


def test_an_export_that_needs_a_copy_refuses_to_do_without():
    field = np.ones(3, "i4,i1")["f0"]
    frozen = np.broadcast_to(1, (3,))
    for array, version in ((field, (1, 0)), (frozen, None)):
        with pytest.raises(BufferError, match="call for a copy"):
            sw.DLPackArray(array).__dlpack__(max_version=version, copy=False)
    sw.DLPackArray(frozen).__dlpack__(max_version=(1, 0), copy=False)
    assert np.from_dlpack(sw.DLPackArray(field)).tolist() == [1, 1, 1]


def test_big_endian_is_converted():
    assert echo(np.arange(3, dtype=">i4")).tolist() == [0, 1, 2]


def test_an_array_of_strings_is_pickled():
    assert echo(np.array(["a", "b"])).tolist() == ["a", "b"]


def test_a_borrowed_array_is_kept_alive_and_then_let_go():
    array = np.arange(5)
    reference, result = weakref.ref(array), echo(array)
    del array
    assert reference() is not None
    del result
    gc.collect()
    assert reference() is None


def test_a_nest_that_contains_itself_is_refused():
    loop = []
    loop.append(loop)
    for operation in (echo, sw.flatten):
        with pytest.raises(sw.InvalidArgumentError, match="contains itself"):
            operation(loop)


def test_flatten_and_pack():
    leaf = object()
    nest = {"é": 1, "b": [None, (), leaf], "B": collections.OrderedDict(z=2, a=3)}
    assert sw.flatten(nest) == [3, 2, None, leaf, 1]
    packed = sw.pack_sequence_as(nest, "vwxyz")
    assert packed == {"B": {"a": "v", "z": "w"}, "b": ["x", (), "y"], "é": "z"}
    with pytest.raises(ValueError, match="5 leaves, but 2"):
        sw.pack_sequence_as(nest, [1, 2])
