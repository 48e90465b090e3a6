"""ignore_errors, parallel maps, and equal steps."""

import itertools
import pickle
import random
import signal
import sys
import threading

import numpy as np
import pytest

import shardwise as sw
from shardwise import Dataset


def fail_on(*bad):
    def check(n):
        if np.isin(n, bad).any():
            raise ValueError(f"bad {n}")
        return n

    return check


def numbers(elements):
    return [np.asarray(element).tolist() for element in elements]


def test_an_error_stays_and_says_how_to_get_past_it():
    failing = Dataset.range(20).map(fail_on(5))
    iterator = iter(failing)
    assert numbers(itertools.islice(iterator, 5)) == [0, 1, 2, 3, 4]
    for _ in range(2):
        with pytest.raises(sw.UnknownError, match=r"(?s)bad 5.*ignore_errors\(\)") as caught:
            next(iterator)
        assert isinstance(caught.value.__cause__, ValueError)
    assert numbers(failing.ignore_errors()) == [n for n in range(20) if n != 5]


BETWEEN = {
    "nothing": (lambda d: d, lambda r: r),
    "prefetch": (lambda d: d.prefetch(), lambda r: r),
    "map": (lambda d: d.map(lambda n: n, num_parallel_calls=3), lambda r: r),
    "batch": (lambda d: d.batch(3), lambda r: [r[i : i + 3] for i in range(0, len(r), 3)]),
    "shard": (lambda d: d.shard(2, 1), lambda r: r[1::2]),
    "repeat": (lambda d: d.repeat(2), lambda r: r * 2),
    "zip": (lambda d: Dataset.zip(d, Dataset.range(99)), lambda r: [[n, n] for n in r]),
}


@pytest.mark.parametrize("between", BETWEEN)
@pytest.mark.parametrize("calls", [None, 2])
@pytest.mark.parametrize("sequential", [False, True])
def test_a_failed_element_keeps_its_place_until_it_is_skipped(between, calls, sequential):
    stage, model = BETWEEN[between]
    source = Dataset.range(20).filter(lambda n: True) if sequential else Dataset.range(20)
    dataset = stage(source.map(fail_on(0, 5, 19), num_parallel_calls=calls)).ignore_errors()
    everything = model(list(range(20)))
    expected = [e for e in everything if not np.isin(e, (0, 5, 19)).any()]
    iterator = iter(dataset.prefetch())
    assert numbers(iterator) == expected
    assert iterator.ignored_errors == len(everything) - len(expected)
    assert len(sw.flatten(dataset.element_spec)) == 1 + (between == "zip")


def test_the_count_is_saved_with_the_position():
    dataset = Dataset.range(10).map(fail_on(1, 2, 7)).ignore_errors()
    first, second = iter(dataset), iter(pickle.loads(pickle.dumps(dataset)))
    next(first), next(first)
    second.restore(first.save())
    assert second.ignored_errors == 2
    assert (numbers(second), second.ignored_errors) == ([4, 5, 6, 8, 9], 3)


def test_max_errors_counts_in_each_pass():
    failing = Dataset.range(6).map(fail_on(1, 4))
    assert len(list(failing.ignore_errors(2).repeat(3))) == 12
    with pytest.raises(sw.UnknownError, match="(?s)max_errors of 1.*bad 4"):
        list(failing.ignore_errors(1).ignore_errors())
    with pytest.raises(sw.InvalidArgumentError, match="max_errors"):
        failing.ignore_errors(-1)


def test_what_is_no_elements_fault_is_never_skipped():
    def generate():
        yield 1
        raise ValueError("a generator cannot go on")

    def interrupt(_):
        raise KeyboardInterrupt

    for dataset, error in [
        (Dataset.from_generator(generate), sw.UnknownError),
        (Dataset.range(3).map("not registered"), sw.NotFoundError),
        (Dataset.range(3).map(interrupt), KeyboardInterrupt),
        (Dataset.range(3).map(sys.exit), SystemExit),
        (Dataset.range(3).filter(sys.exit), SystemExit),
    ]:
        with pytest.raises(error):
            list(dataset.ignore_errors())


def test_ctrl_c_ends_the_skipping_of_endless_errors():
    def fail(n):
        if n == 50:
            signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
        raise ValueError

    with pytest.raises(KeyboardInterrupt):
        next(iter(Dataset.range(2**62).map(fail, num_parallel_calls=2).ignore_errors()))


SHAPES = {
    "alone": lambda d, m: m(d),
    "after batch": lambda d, m: m(d.batch(2)).unbatch(),
    "before batch": lambda d, m: m(d).shuffle(1).map(lambda n: n).batch(8),
    "before shuffle": lambda d, m: m(d).shuffle(1).shard(2, 0).prefetch(),
    "sequential": lambda d, m: m(d.filter(lambda n: True)),
    "distributed": lambda d, m: m(d.batch(3)).distribute(3).repeat(2),
    "zipped": lambda d, m: Dataset.zip(d, m(d.take(12)).concatenate(d)),
}


@pytest.mark.parametrize("shape", SHAPES)
def test_calls_run_at_once_and_results_keep_their_order(shape):
    meeting, lock, calls = threading.Barrier(4, timeout=60), threading.Lock(), [0, 0, 0]

    def meet(n):
        with lock:
            calls[0] += 1
            calls[1] += 1
            calls[2] = max(calls[1:])
            is_early = calls[0] <= 4
        if is_early:
            meeting.wait()  # Only four calls at once get past this.
        with lock:
            calls[1] -= 1
        return n * 2

    spec = sw.TensorSpec((None,) if shape in ("after batch", "distributed") else (), "int64")
    make = SHAPES[shape]
    parallel = make(Dataset.range(24), lambda d: d.map(meet, spec, num_parallel_calls=4))
    assert numbers(parallel) == numbers(make(Dataset.range(24), lambda d: d.map(lambda n: n * 2)))
    assert calls[2] == 4


def test_each_element_is_computed_once_by_a_chain_of_parallel_maps():
    seen = []
    delays = [random.Random(n).random() / 500 for n in range(50)]

    def slow(n):
        threading.Event().wait(delays[n])
        seen.append(int(n))
        return n

    chain = Dataset.range(50).map(slow, num_parallel_calls=3).map(slow, num_parallel_calls=2)
    assert numbers(chain) == list(range(50))
    assert sorted(seen) == sorted([*range(50)] * 2)


def test_a_position_does_not_depend_on_the_number_of_threads():
    first = iter(Dataset.range(9).map(abs, num_parallel_calls=4))
    next(first)
    second = iter(Dataset.range(9).map(abs))
    second.restore(first.save())
    assert next(second) == 1


@pytest.mark.parametrize("calls", [0, -1, 1025, 1.5])
def test_a_bad_number_of_calls(calls):
    with pytest.raises(sw.Error, match="num_parallel_calls|options"):
        Dataset.range(3).map(abs, num_parallel_calls=calls)


@pytest.mark.parametrize("sizes", [(6, 2), (0, 5, 1)])
def test_equal_steps_fills_the_gap_with_empty_batches(tmp_path, sizes):
    paths = [tmp_path / f"{number}.npy" for number in range(len(sizes))]
    for number, path in enumerate(paths):
        np.save(path, np.full((sizes[number], 3), number))
    batches = Dataset.from_npy(paths).batch(2, drop_remainder=False)

    def steps(dataset, **options):
        place = {"num_workers": len(sizes), **options}
        return [list(dataset.distribute(1, worker_index=i, **place)) for i in range(len(sizes))]

    assert len(set(map(len, steps(batches)))) > 1
    equal = steps(batches, equal_steps=True)
    assert len(set(map(len, equal))) == 1
    for number, own in enumerate(equal):
        assert (
            np.concatenate([piece for (piece,) in own]).tolist() == [[number] * 3] * sizes[number]
        )

    filtered = batches.filter(lambda batch: True)
    assert len(set(map(len, steps(filtered, equal_steps=True)))) == 1
    with pytest.raises(sw.InvalidArgumentError, match="data policy"):
        steps(filtered, equal_steps=True, policy="file")


def test_a_worker_without_a_batch_makes_empty_ones_of_strings_and_lists():
    words = sw.Ragged.from_lists([["a"]])
    one = Dataset.from_numpy((words, words.values, sw.Ragged([1], [0, 1]))).shard(sw.SHARD_HINT, -1)
    steps = one.batch(2).distribute(
        1, num_workers=2, worker_index=1, policy="hint", equal_steps=True
    )
    assert [[(type(c), len(c)) for c in step[0]] for step in steps] == [
        [(sw.Ragged, 0), (sw.Strings, 0), (sw.Ragged, 0)]
    ] * 2
