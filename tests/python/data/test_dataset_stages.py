"""Sources and stages, against NumPy and plain Python."""

import collections
import itertools
import os
import signal
import subprocess
import sys
import threading

import numpy as np
import pytest

import shardwise as sw
from shardwise import Dataset


def values(dataset):
    return [element.tolist() for element in dataset]


TABLE = np.arange(7 * 4 * 3, dtype=np.int16).reshape(7, 4, 3)


@pytest.mark.parametrize(
    "table",
    [
        TABLE,
        TABLE[::-2],
        TABLE[:, 1:3],
        TABLE[:, ::-1, ::2],
        TABLE.T,
        TABLE[:, :0],
        TABLE[:, 0, 0],
        TABLE.astype(">i4"),
        np.broadcast_to(TABLE[0], (5, 4, 3)),
        np.frombuffer(b"x" + TABLE.tobytes(), np.int16, offset=1),
    ],
)
def test_shuffled_batches_are_rows_of_any_array(table):
    rows = Dataset.from_numpy({"x": table, "at": np.arange(len(table))})
    for batch in rows.shuffle(seed=1).repeat(2).batch(3):
        np.testing.assert_array_equal(batch["x"], table[batch["at"]])


def test_a_source_is_shared_and_its_elements_are_not():
    table = np.zeros((3, 2))
    dataset = Dataset.from_numpy(table)
    assert np.shares_memory(sw.serialize_dataset_to_graph(dataset)[1][0], table)
    for element in itertools.chain(dataset, dataset.batch(3)):
        element += 1
    assert not table.any()


def test_an_array_past_four_gibibytes_is_never_copied(tmp_path):
    shape = (5 << 20, 1024)
    table = np.lib.format.open_memmap(tmp_path / "sparse.npy", "w+", np.uint8, shape)
    table[-1, -3:] = 1, 2, 3
    table.flush()
    for dataset in Dataset.from_numpy(table), Dataset.from_npy(tmp_path / "sparse.npy"):
        revived = sw.deserialize_dataset_from_graph(sw.serialize_dataset_to_graph(dataset))
        assert revived.batch(2).at(shape[0] // 2 - 1)[1, -3:].tolist() == [1, 2, 3]


def test_lists_and_named_tuples_become_tuples():
    pair = collections.namedtuple("pair", "x y")
    for nest in [np.arange(2), np.ones(2)], pair(np.arange(2), np.ones(2)):
        assert Dataset.from_numpy(nest).at(1) == (1, 1.0)
    assert Dataset.range(2).map(lambda n: pair(n, [n, 2.5])).at(1) == (1, (1, 2.5))


def test_shuffle_is_a_permutation_fixed_by_seed_and_epoch():
    shuffled = Dataset.range(100).shuffle(seed=5)
    epochs = values(shuffled.repeat(3).batch(100))
    assert all(sorted(epoch) == list(range(100)) for epoch in epochs)
    assert len({tuple(epoch) for epoch in epochs}) == 3
    assert values(shuffled) == values(shuffled) == epochs[0]
    assert [values(shuffled.epoch(n)) for n in range(3)] == epochs
    assert values(Dataset.range(100).shuffle(seed=6)) not in epochs
    assert len({tuple(epoch) for epoch in values(shuffled.repeat(3).repeat(3).batch(100))}) == 9


def test_shuffle_needs_no_memory_for_a_huge_dataset():
    batch = Dataset.range(10**18).shuffle().batch(1000).at(10**12)
    assert len(set(batch.tolist())) == 1000
    assert batch.min() < 10**17 < 9 * 10**17 < batch.max() < 10**18


def test_shuffle_without_an_index_needs_a_buffer():
    even = Dataset.range(200).filter(lambda n: n % 2 == 0)
    for dataset in even, Dataset.range(3).repeat():
        with pytest.raises(sw.InvalidArgumentError, match="buffer_size"):
            dataset.shuffle()
    first, second = values(even.shuffle(1, buffer_size=10).repeat(2).batch(100))
    assert first != second
    assert sorted(first) == sorted(second) == list(range(0, 200, 2))
    assert all(number // 2 < at + 10 for at, number in enumerate(first))


def test_a_batch_may_mix_both_sides_of_a_concatenation():
    first, second = np.arange(10).reshape(5, 2), np.arange(10, 24).reshape(7, 2)
    both = Dataset.from_numpy(first).concatenate(Dataset.from_numpy(second)).enumerate()
    for at, rows in both.shuffle().batch(5):
        np.testing.assert_array_equal(rows, np.concatenate([first, second])[at])


def test_concatenation_forgets_what_differs():
    def spec(*shapes):
        first, second = (Dataset.from_numpy(np.zeros(shape)) for shape in shapes)
        return first.concatenate(second).element_spec.shape

    assert spec((1, 2, 3), (4, 5, 3)) == (None, 3)
    assert spec((1, 2), (1, 2, 3)) is None


def test_range_reaches_the_ends_of_int64():
    ends = (-(2**63), 2**63 - 1, 2**62)
    assert values(Dataset.range(*ends)) == list(range(*ends))
    assert values(Dataset.range(2**63 - 1, -(2**63), -(2**63))) == [2**63 - 1, -1]


def test_map_spreads_tuples_and_learns_its_spec():
    dataset = Dataset.from_numpy((TABLE, np.arange(7))).map(lambda x, y: {"x": x[:y] / 2, "n": 1})
    assert dataset.cardinality() == 7
    assert dataset.element_spec == {
        "x": sw.TensorSpec((None, None), "float64"),
        "n": sw.TensorSpec((), "int64"),
    }
    np.testing.assert_array_equal(dataset.at(3)["x"], TABLE[3, :3] / 2)


def test_numbers_take_the_stated_dtype_only_if_they_fit():
    def mapped(number, dtype):
        return Dataset.range(1).map(lambda _: number, sw.TensorSpec((), dtype)).at(0)

    assert mapped(3, "uint8").dtype == np.uint8
    assert mapped(0.1, "float32") == np.float32(0.1)
    for number, dtype in (300, "uint8"), (-1, "uint64"), (0.5, "int32"), (np.zeros(2), "float64"):
        with pytest.raises(sw.InvalidArgumentError, match="does not fit its element_spec"):
            mapped(number, dtype)


def test_a_function_may_reuse_its_buffer():
    buffer = np.zeros(1)

    def generate():
        for buffer[0] in range(3):
            yield buffer

    assert values(Dataset.from_generator(generate).batch(3)) == [[[0], [1], [2]]]


@pytest.mark.parametrize("error", [StopIteration, IndexError, sw.OutOfRangeError])
def test_a_failing_function_does_not_pass_for_the_end(error):
    def fail(_):
        raise error("no such row")

    for dataset in Dataset.range(3).map(fail), Dataset.range(3).filter(fail).prefetch():
        with pytest.raises(sw.Error, match=r"(?s)in fail.*no such row") as raised:
            list(dataset)
        assert raised.value.code != "OUT_OF_RANGE"


def test_the_end_is_out_of_range():
    iterator = iter(Dataset.range(0))
    assert next(iterator, "end") == "end"
    with pytest.raises(sw.Error) as raised:
        iterator.get_next()
    assert raised.value.code == "OUT_OF_RANGE"


def test_len_needs_a_known_count():
    assert len(Dataset.range(5).batch(2)) == 3
    with pytest.raises(TypeError, match="infinite"):
        len(Dataset.range(5).repeat())


def test_repeating_nothing_forever_ends():
    empty = Dataset.range(3).filter(lambda _: False).repeat()
    assert empty.cardinality() == sw.INFINITE_CARDINALITY
    assert values(empty) == []


def test_a_used_up_generator_is_an_error():
    once = iter(range(3))
    with pytest.raises(TypeError, match="only once"):
        Dataset.from_generator(once)
    with pytest.raises(sw.FailedPreconditionError, match="used up"):
        list(Dataset.from_generator(lambda: once).repeat(2))


def test_prefetch_runs_ahead_by_its_count():
    made, third = [], threading.Event()

    def note(number):
        made.append(threading.get_ident())
        if number == 2:
            third.set()
        return number

    iterator = iter(Dataset.range(100).map(note).prefetch(2).repeat())
    assert next(iterator) == 0
    assert third.wait(60)
    iterator.close()
    assert len(made) == 3
    assert threading.get_ident() not in made


def test_a_forked_child_goes_on_without_the_parents_thread():
    iterator = iter(Dataset.range(100).prefetch(2))
    next(iterator)
    if (child := os.fork()) == 0:
        signal.alarm(60)
        os._exit(0 if values(iterator) == list(range(1, 100)) else 1)
    assert os.waitpid(child, 0)[1] == 0


def test_exit_and_ctrl_c_do_not_wait_for_a_stuck_prefetch():
    program = """
import os, signal, threading, shardwise as sw
def stuck():
    os.kill(os.getpid(), signal.SIGINT)
    threading.Event().wait()
    yield 0
iterator = iter(sw.Dataset.from_generator(stuck).prefetch())
try:
    next(iterator)
except KeyboardInterrupt:
    print("interrupted")
"""
    done = subprocess.run(
        [sys.executable, "-c", program], capture_output=True, timeout=60, check=True
    )
    assert done.stdout == b"interrupted\n"


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: Dataset.from_numpy(np.array([1], "m8[s]")), "dtype"),
        (lambda: Dataset.from_numpy({1: TABLE}), "keys"),
        (lambda: Dataset.from_numpy([1, 2]), "at least one axis"),
        (Dataset.zip, "at least one dataset"),
        (lambda: Dataset.zip(Dataset.range(1), TABLE), "expected a Dataset"),
        (lambda: Dataset.range(2**62).repeat(2), r"2\^63"),
        (lambda: Dataset.range(-(2**63), 2**63 - 1), r"2\^63"),
        (lambda: Dataset.range(1).repeat().batch(2**40).at(2**40), r"2\^63"),
        (lambda: Dataset.range(3).at(-1), "negative"),
        (lambda: Dataset.range(3).epoch(-1), "negative"),
        (lambda: Dataset.range(3).prefetch(-1), "0 or more"),
        (lambda: Dataset.range(3).shuffle(buffer_size=-1), "negative"),
        (lambda: Dataset.range(3).map(abs, "int64"), "nest of tensor specs"),
        (lambda: Dataset.range(3).map(lambda n: object()).at(0), "arrays or numbers"),
        (lambda: Dataset.range(3).map(lambda _: ()).at(0), "no array"),
        (lambda: Dataset.range(3).map(np.arange).batch(2).at(0), "pad them"),
        (lambda: Dataset.range(3).filter(lambda _: None).at(0), "one boolean"),
        (lambda: Dataset.from_generator(lambda: [None]).at(0), "not None"),
        (lambda: Dataset.range(3).map(float).concatenate(Dataset.range(1)).at(0), "same structure"),
        (lambda: list(itertools.accumulate([Dataset.range(1)] * 300, Dataset.concatenate)), "deep"),
    ],
)
def test_bad_input_is_named(make, message):
    with pytest.raises(sw.InvalidArgumentError, match=message):
        make()
