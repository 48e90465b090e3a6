"""A captured array reaches workers as it is at `schedule`, however it was changed."""

import ml_dtypes
import numpy as np
import pytest

from shardwise._coordinator import pickles

SIZES = pytest.mark.parametrize("size", [12, 120_000])


def frozen(array):
    array.flags.writeable = False
    return array


# Each of these yields an array, and changes it when resumed.


def thawed(size):
    yield (array := frozen(np.zeros(size)))
    array.flags.writeable = True
    array[-1] = 1


def frozen_again(size):
    yield (array := frozen(np.zeros(size, ml_dtypes.bfloat16)))
    array.flags.writeable = True
    array[size // 2] = 1
    frozen(array)


def through_an_older_view(size):
    view = (array := np.zeros(size))[1:]
    yield frozen(array)
    view[0] = 1


def through_its_buffer(size):
    buffer = bytearray(size)
    yield np.frombuffer(memoryview(buffer).toreadonly(), np.uint8)
    buffer[-1] = 1


def through_its_strided_base(size):
    base = np.zeros((size, 3))
    yield frozen(base[::-2, 1:].T)
    base[-1, -1] = 1


def reshaped(size):
    yield (array := np.zeros(size))
    array.resize((2, size // 2), refcheck=False)


def shortened(size):
    yield (array := np.zeros(size))
    array.resize(size - 1, refcheck=False)


def retyped(size):
    yield (array := frozen(np.ones(size)))
    array.dtype = np.int64


def with_renamed_fields(size):
    yield (array := frozen(np.ones(size, [("a", "i4")])))
    array.dtype.names = ("b",)


@SIZES
@pytest.mark.filterwarnings("ignore:Setting the dtype:DeprecationWarning")
@pytest.mark.parametrize(
    "change",
    [
        thawed,
        frozen_again,
        through_an_older_view,
        through_its_buffer,
        through_its_strided_base,
        reshaped,
        shortened,
        retyped,
        with_renamed_fields,
    ],
)
def test_a_changed_array_is_sent_again(coordinator, change, size):
    steps = change(size)
    array = next(steps)

    def describe():
        return array.shape, str(array.dtype), array.tobytes()

    before, first = describe(), coordinator.schedule(describe)
    next(steps, None)
    assert describe() != before
    assert coordinator.fetch([first, coordinator.schedule(describe)]) == [before, describe()]


@SIZES
@pytest.mark.parametrize("dtype", ["f8", "M8[s]", "U2", ml_dtypes.bfloat16])
def test_unchanged_arrays_are_neither_pickled_nor_sent_again(monkeypatch, size, dtype):
    whole = np.arange(size).astype(dtype).reshape(2, -1)
    arrays = [whole, whole.T, frozen(whole[:, ::-2]), whole[:0], np.array(np.nan)]
    monkeypatch.delattr(pickles, "serialize_function")
    known, function = pickles.Pickles(), lambda: arrays
    first, _ = known.function_of(function)
    assert known.function_of(function) == (first, False)
