"""Lists of files, auto-sharding, distribution over replicas, and datasets in variables."""

import itertools

import numpy as np
import pytest

import shardwise as sw
from shardwise import Dataset

ROWS = np.arange(23)


def save_parts(folder, name, array, cuts):
    parts = np.split(array, cuts)
    paths = [folder / f"{name}{number}.npy" for number in range(len(parts))]
    for path, part in zip(paths, parts, strict=True):
        np.save(path, part)
    return paths


@pytest.fixture
def files(tmp_path):
    return save_parts(tmp_path, "rows", ROWS, [5, 5, 12, 20])


def steps(dataset):
    return [[piece.tolist() for piece in step] for step in dataset]


def test_files_are_one_index_space(tmp_path, files):
    table = np.asfortranarray(np.arange(23 * 6, dtype=">f4").reshape(23, 2, 3))
    dataset = Dataset.from_npy({"at": files, "x": save_parts(tmp_path, "x", table, [9])})
    assert dataset.cardinality() == 23
    assert dataset.element_spec["x"] == sw.TensorSpec((2, 3), "float32")
    assert [row["at"] for row in dataset] == ROWS.tolist()
    for batch in dataset.shuffle().batch(4):
        np.testing.assert_array_equal(batch["x"], table[batch["at"]])


def test_files_are_opened_only_where_they_are_read(tmp_path):
    path = tmp_path / "later.npy"
    graph = sw.serialize_dataset_to_graph(Dataset.from_npy([path]).shuffle().batch(23))
    dataset = sw.deserialize_dataset_from_graph(graph)
    with pytest.raises(sw.NotFoundError, match=r"later\.npy"):
        dataset.cardinality()
    np.save(path, ROWS)
    assert sorted(dataset.at(0)) == ROWS.tolist()


def test_files_that_disagree_are_named(tmp_path, files):
    np.save(tmp_path / "floats.npy", np.zeros(2))
    np.save(tmp_path / "scalar.npy", 1)
    for paths, message in [
        ([*files, tmp_path / "floats.npy"], r"floats\.npy has rows of float64"),
        ((files, files[1:]), "as many rows"),
        (tmp_path / "scalar.npy", "scalar"),
        ([], "empty list"),
        (ROWS, "takes paths"),
    ]:
        with pytest.raises(sw.InvalidArgumentError, match=message):
            list(Dataset.from_npy(paths))


def test_a_file_that_shrinks_before_it_is_mapped_is_an_error(files):
    dataset = Dataset.from_npy(files)
    assert dataset.cardinality() == 23
    np.save(files[-1], ROWS[:1])
    with pytest.raises(sw.FailedPreconditionError, match="changed"):
        list(dataset)


def test_each_policy(files):
    def second_of_two(dataset, policy):
        return np.concatenate(list(dataset.batch(4).auto_shard(2, 1, policy))).tolist()

    listed = Dataset.from_npy(files)
    odd_batches = [row for row in range(23) if row // 4 % 2]
    assert second_of_two(listed, "off") == ROWS.tolist()
    assert second_of_two(listed, "data") == odd_batches
    assert second_of_two(listed, "file") == second_of_two(listed, "auto") == list(range(12, 20))
    assert second_of_two(Dataset.range(23), "auto") == odd_batches
    assert second_of_two(listed.shard(sw.SHARD_HINT, -1), "hint") == list(range(1, 23, 2))
    with pytest.raises(sw.InvalidArgumentError, match="hint policy"):
        second_of_two(listed.shard(sw.SHARD_HINT, -1), "auto")
    with pytest.raises(sw.NotFoundError, match="reads no files"):
        second_of_two(Dataset.range(23), "file")
    with pytest.raises(sw.NotFoundError, match="a file each"):
        listed.auto_shard(6, 0, "file")
    with pytest.raises(sw.InvalidArgumentError, match="policy"):
        second_of_two(listed, "rows")


def test_sharding_by_file_never_parts_rows_that_belong_together(tmp_path, files):
    others = save_parts(tmp_path, "other", ROWS, [1, 2, 3, 4])
    zipped = Dataset.zip(Dataset.from_npy(files), Dataset.from_npy(others))
    for pairs in Dataset.from_npy((files, others)), zipped:
        with pytest.raises(sw.InvalidArgumentError, match="no longer match"):
            pairs.auto_shard(2, 0, "file")
        assert list(pairs.auto_shard(2, 0)) == [(row, row) for row in range(0, 23, 2)]


@pytest.mark.parametrize("policy", ["auto", "data"])
def test_distribution_drops_and_repeats_nothing(files, policy):
    listed = Dataset.from_npy(files).shuffle(seed=2)
    sources = listed, listed.skip(3).take(11), listed.filter(lambda row: row % 5 != 0)
    for source, workers, replicas, size in itertools.product(sources, (1, 2, 3), (1, 2), (1, 5, 6)):
        seen = [
            row
            for index in range(workers)
            for step in source.batch(size).distribute(
                replicas, num_workers=workers, worker_index=index, policy=policy
            )
            for row in np.concatenate(step)
        ]
        assert sorted(seen) == sorted(source)


def test_the_first_pieces_of_a_batch_are_the_larger():
    assert steps(Dataset.range(9).batch(7).distribute(3)) == [
        [[0, 1, 2], [3, 4], [5, 6]],
        [[7], [8], []],
    ]
    even = Dataset.range(9).batch(6, drop_remainder=True).distribute(3)
    assert even.element_spec == (sw.TensorSpec((2,), "int64"),) * 3
    assert steps(Dataset.range(2).distribute(1)) == [[0], [1]]
    with pytest.raises(sw.InvalidArgumentError, match="needs batches"):
        Dataset.range(2).distribute(2)


def test_workers_with_their_own_batches_rotate_the_sizes():
    def of_worker(index, policy):
        batches = Dataset.range(7).batch(7)
        return steps(batches.distribute(2, num_workers=2, worker_index=index, policy=policy))

    assert of_worker(0, "off") == [[[0, 1], [2, 3]], [[4, 5], [6]]]
    assert of_worker(1, "off") == [[[0, 1], [2]], [[3, 4], [5, 6]]]
    assert of_worker(0, "data") == [[[0, 1], [4, 5]]]
    assert of_worker(1, "data") == [[[2, 3], [6]]]


def test_a_function_shards_and_batches_for_itself():
    def make(context):
        rows = Dataset.range(10).shard(context.num_workers, context.worker_index)
        return rows.batch(context.per_replica_batch_size(8))

    dataset = Dataset.distribute_from_function(make, 2, num_workers=2, worker_index=1)
    assert steps(dataset) == [[[1, 3], [5, 7]], [[9], []]]
    assert steps(Dataset.distribute_from_function(lambda: Dataset.range(2), 2)) == [[0, 1]]
    with pytest.raises(sw.InvalidArgumentError, match="must return a dataset"):
        Dataset.distribute_from_function(lambda: ROWS, 1)
    with pytest.raises(sw.InvalidArgumentError, match="cannot be created"):
        Dataset.distribute_from_function(lambda: sw.Variable(ROWS), 1)


@pytest.mark.parametrize("shape", [(), (0, 3), (3, 0), (5, 2), (17, 1 << 20)])
def test_init_var_from_numpy(shape):
    array = np.arange(np.prod(shape), dtype=np.int32).reshape(shape)
    variable = sw.Variable(np.full(shape, -1, np.int32))
    sw.init_var_from_numpy(variable, array)
    assert np.array_equal(variable.read_value(), array)
    with pytest.raises(sw.InvalidArgumentError, match="cannot initialize"):
        sw.init_var_from_numpy(variable, array[None])


def test_one_host_numpy_dataset_holds_a_copy():
    for place in None, sw.SingleDevice("CPU:1"), sw.Variable(ROWS, device="CPU:2"):
        rows = ROWS.copy()
        dataset = sw.one_host_numpy_dataset({"a": [rows, rows / 2]}, colocate_with=place)
        rows[:] = 0
        assert dataset.at(3) == {"a": (3, 1.5)}
        assert b"CPU" not in sw.serialize_dataset_to_graph(dataset)[0]
    with pytest.raises(sw.NotFoundError):
        sw.one_host_numpy_dataset(ROWS, sw.SingleDevice("/device:NOWHERE:0"))
    with pytest.raises(sw.InvalidArgumentError, match="as many rows"):
        sw.one_host_numpy_dataset((ROWS, ROWS[1:]))
