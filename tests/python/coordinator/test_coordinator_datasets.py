import os

import numpy as np
import pytest
from coordinator_support import raises

import shardwise as sw


def draw(coordinator, iterator, steps):
    values = [coordinator.schedule(next, (iterator,)) for _ in range(steps)]
    return sorted(int(element) for element in coordinator.fetch(values))


def test_a_sharded_dataset_ends_once_every_element_has_counted(coordinator):
    counts = coordinator.create_variable(np.zeros(100, int))
    dataset = sw.Dataset.range(100).shuffle(seed=1).batch(7).prefetch(2)
    batches = iter(coordinator.create_per_worker_dataset(dataset, shard=True))
    with raises("OUT_OF_RANGE"):
        for _ in range(40):
            coordinator.schedule(lambda: counts.scatter_add(next(batches), 1))
        coordinator.join()
    assert (counts.read_value() == 1).all()


def test_without_shard_each_worker_has_it_all_and_each_iter_is_fresh(coordinator):
    dataset = sw.get_per_worker_dataset(sw.Dataset.range(3), coordinator)
    assert isinstance(dataset, sw.PerWorkerDatasetFromDataset)
    assert dataset.element_spec == sw.TensorSpec((), "int64")
    assert all(value.wait() for value in dataset.build().values)
    for _ in range(2):
        iterator = iter(dataset)
        assert draw(coordinator, iterator, 2) == [0, 0]
    assert iterator.type_spec.value_type is sw.PerWorkerDistributedIterator
    assert coordinator.schedule(lambda d: [int(x) for x in d], (dataset,)).fetch() == [0, 1, 2]
    for call in (lambda: next(iterator), iterator.get_next):
        with raises("UNIMPLEMENTED", "pass it to a scheduled function"):
            call()


def test_a_dataset_function_learns_its_worker(coordinator):
    def make(context):
        return sw.Dataset.range(10).shard(context.num_workers, context.worker_index)

    dataset = coordinator.create_per_worker_dataset(make)
    assert isinstance(dataset, sw.PerWorkerDatasetFromDatasetFunction)
    assert all(value.wait() for value in dataset.values)
    assert draw(coordinator, iter(dataset), 2) == [0, 1]
    for slots in (None, 3):
        shared = coordinator.create_per_worker_dataset(make, shard=True, slots=slots)
        assert draw(coordinator, iter(shared), 10) == list(range(10))


def test_files_that_only_workers_have(coordinator, tmp_path):
    here = os.getpid()
    np.save(tmp_path / "x.npy", np.arange(4))

    def make():
        return sw.Dataset.from_npy(tmp_path / ("absent.npy" if os.getpid() == here else "x.npy"))

    spec = sw.TensorSpec((), "int64")
    stated = coordinator.create_per_worker_dataset(make, shard=True, element_spec=spec)
    assert stated.element_spec == iter(stated).element_spec == spec
    assert coordinator.fetch(coordinator.map(int, stated)) == [0, 1, 2, 3]
    unstated = coordinator.create_per_worker_dataset(make, shard=True)
    assert draw(coordinator, iter(unstated), 4) == [0, 1, 2, 3]
    with raises("NOT_FOUND"):
        _ = unstated.element_spec


def test_bad_datasets_are_refused(coordinator):
    def with_variable():
        return sw.Dataset.range(int(sw.Variable(3)))

    three = sw.Dataset.range(3)
    for text, call in {
        "expected a Dataset": lambda: coordinator.create_per_worker_dataset([1, 2]),
        "must return a dataset": lambda: coordinator.create_per_worker_dataset(lambda: 3),
        "cannot be created": lambda: coordinator.create_per_worker_dataset(with_variable),
        "slots needs shard": lambda: coordinator.create_per_worker_dataset(three, slots=2),
        "nest of specs": lambda: coordinator.create_per_worker_dataset(three, element_spec=3),
        "infinite": lambda: coordinator.map(int, three.repeat()),
        "made with shard": lambda: coordinator.map(
            int, coordinator.create_per_worker_dataset(three)
        ),
    }.items():
        with raises("INVALID_ARGUMENT", text):
            call()
    with raises("RESOURCE_EXHAUSTED", "discard"):
        coordinator.map(int, sw.Dataset.range(1 << 40))
    spec = sw.TensorSpec((), "int64")
    late = iter(coordinator.create_per_worker_dataset(with_variable, element_spec=spec))
    coordinator.schedule(int).fetch()
    with raises("INVALID_ARGUMENT", "(?s)could not be built on worker.*cannot be created"):
        coordinator.schedule(next, (late,)).fetch()


@pytest.mark.parametrize(
    ("dataset", "expected"),
    [
        (sw.Dataset.range(0), []),
        (sw.Dataset.range(300), range(300)),
        (sw.Dataset.range(30).filter(lambda x: x % 3 == 0), range(0, 30, 3)),
        (sw.Dataset.from_generator(lambda: iter(range(5))), range(5)),
    ],
)
def test_map_keeps_the_order(coordinator, dataset, expected):
    values = coordinator.map(lambda x, k, *, plus: x * k + plus, dataset, (2,), {"plus": 1})
    assert coordinator.fetch(values) == [2 * x + 1 for x in expected]


def test_a_map_without_results_takes_no_room(coordinator):
    assert coordinator.map(int, sw.Dataset.range(1 << 50), keep_results=False) == []
    coordinator.cancel()
    coordinator.join()
    status = coordinator.status()
    assert (status["succeeded"] + status["cancelled"], status["queued"]) == (1 << 50, 0)


def test_a_position_is_restored_only_onto_its_own_dataset(coordinator, tmp_path):
    def iterate(count=10, **options):
        return iter(coordinator.create_per_worker_dataset(sw.Dataset.range(count), **options))

    iterator = iterate(shard=True)
    draw(coordinator, iterator, 4)
    coordinator.save(tmp_path / "at", {"at": iterator, "step": 4})
    for text, other in {
        "another dataset": iterate(11, shard=True),
        "saved with shard": iterate(),
        "1 slots, not 2": iterate(shard=True, slots=2),
    }.items():
        with raises("INVALID_ARGUMENT", text):
            coordinator.restore(tmp_path / "at", {"at": other})
    with raises("INVALID_ARGUMENT", "not the position"):
        iterator.restore(iter(sw.Dataset.range(10)).save())
    fresh = iterate(shard=True)
    assert coordinator.restore(tmp_path / "at", {"at": fresh, "step": 0}) == {
        "at": fresh,
        "step": 4,
    }
    assert draw(coordinator, fresh, 6) == [4, 5, 6, 7, 8, 9]


def test_the_stored_position_of_version_1_opens(coordinator, checkout):
    """Of range(10), elements 0, 1, 3 and 5 were committed."""
    state = (checkout / "tests/fixtures/coordinator/cursors-v1.bin").read_bytes()
    iterator = iter(coordinator.create_per_worker_dataset(sw.Dataset.range(10), shard=True))
    iterator.restore(state)
    assert iterator.save() == state
    assert draw(coordinator, iterator, 6) == [2, 4, 6, 7, 8, 9]
    with raises("UNIMPLEMENTED", "version 3"):
        iterator.restore(state.replace(b"iterator\x18\x01", b"iterator\x18\x03"))


def test_the_stored_position_of_version_2_opens(coordinator, checkout):
    """Of range(10), all were committed but for 1, and the runs 3 to 5 and 7 to 8."""
    state = (checkout / "tests/fixtures/coordinator/cursors-v2.bin").read_bytes()
    iterator = iter(coordinator.create_per_worker_dataset(sw.Dataset.range(10), shard=True))
    iterator.restore(state)
    assert iterator.save() == state
    assert draw(coordinator, iterator, 6) == [1, 3, 4, 5, 7, 8]
