"""Tables against a model of dictionaries, in one process and on servers."""

import subprocess
import sys

import ml_dtypes
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from table_model import OPTIMIZERS, TableModel, contents

import shardwise as sw

NORMAL = sw.random_normal_initializer((3, 4))
LIMITS = [
    {},
    {"min_count": 3},
    {"ttl": 4},
    {"max_rows": 21},
    {"min_count": 2, "ttl": 6, "max_rows": 15},
    {"min_count": 4, "ttl": 3},
]


@pytest.mark.parametrize("seed", range(len(LIMITS)))
def test_random_operations(make_table, seed, tmp_path):
    random, optimizer = np.random.default_rng(seed), OPTIMIZERS[seed]
    table = make_table(3, optimizer, NORMAL, "float64", **LIMITS[seed])
    initial = sw.Table(3, None, NORMAL, "float64").lookup
    model = TableModel(initial, optimizer, len(table.shard_sizes()), **LIMITS[seed])
    pool = np.array([0, -1, 1, -(2**63), 2**63 - 1, *random.integers(-(2**63), 2**63, 55)])
    for step in range(120):
        keys = random.choice(pool, random.integers(1, 25))
        values = random.standard_normal((len(keys), 3))
        action = random.choice(["push", "assign", "remove", "rate"], p=[0.7, 0.12, 0.12, 0.06])
        for target in (table, model):
            if action == "push":
                target.apply_gradients(values, indices=keys)
            elif action == "assign":
                target.assign(keys, values)
            elif action == "remove":
                target.remove(keys[:6])
            else:
                target.set_learning_rate(0.01 * (1 + step % 5))
        assert_allclose(table.lookup(keys[::-1]), model.lookup(keys[::-1]), rtol=1e-9, atol=1e-12)
        assert table.contains(pool).tolist() == [key in model.rows for key in pool.tolist()]
        if step % 50 == 40:  # A new table carries on, with the counts and the ages.
            sw.save(tmp_path / "saved", {"t": table}, sync=False)
            table = make_table(3, optimizer, NORMAL, "float64", **LIMITS[seed])
            sw.restore(tmp_path / "saved", {"t": table}, strict=True)
        if step % 10 == 9:
            model.check(table)


@pytest.mark.parametrize("dtype", ["float32", "float16", "bfloat16"])
def test_bits_depend_on_neither_threads_nor_shards(coordinator, dtype):
    def train(make, threads, **options):
        table, random = (
            make(21, sw.Adam(0.01), NORMAL, dtype, ttl=2, **options),
            np.random.default_rng(0),
        )
        sw.set_thread_count(threads)
        for _ in range(4):
            pulled = sw.pull(table.bags(random.integers(20_000, size=(3000, 7)), mode="mean"))
            pulled.push(pulled.values)
        sw.set_thread_count(0)
        return contents(table)

    expected = train(sw.Table, 1)
    assert train(sw.Table, 3) == expected
    assert train(coordinator.create_table, 2, shards=5) == expected


@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16])
def test_small_updates_add_up_in_16_bits(dtype):
    table = sw.Table(500, sw.SGD(1e-4, momentum=1e-9), 1.0, dtype)
    for _ in range(1000):  # Rounding to nearest would leave every element at 1.
        table.apply_gradients(np.ones(500, np.float32), indices=7)
    assert table.lookup(7).dtype == dtype
    assert table.lookup(7).astype(float).mean() == pytest.approx(0.9, abs=0.004)
    assert table.slots()["momentum"].dtype == np.float32


def test_a_lookup_changes_nothing(make_table):
    table = make_table(2, sw.SGD(1), name="users")
    table.assign([5], [[1, 2]])
    keys = np.array([[5, 6], [6, 7]])
    rows = table.lookup(keys)
    assert rows.shape == (2, 2, 2)
    assert_array_equal(rows[0, 1], table.lookup(6))
    assert table.lookup(keys, missing="zeros").sum() == 3
    assert table.pooled_lookup(keys, missing="zeros").tolist() == [[1, 2], [0, 0]]
    with pytest.raises(sw.NotFoundError, match="table 'users' has no row for the key [67]"):
        table.lookup(keys, missing="error")
    assert (len(table), table.steps, 5 in table, 6 in table) == (1, 0, True, False)
    assert table.lookup([]).shape == (0, 2)


def test_initial_rows_follow_their_distribution():
    keys = np.concatenate([np.arange(4000), np.arange(1, 128) << 56])
    default = sw.Table(9).lookup(keys)
    assert (default.mean(), default.std()) == pytest.approx((0, 0.01), abs=3e-4)
    assert abs(np.corrcoef(default[:-1, 4:].ravel(), default[1:, :5].ravel())[0, 1]) < 0.04
    cut = sw.Table(9, initializer=sw.truncated_normal_initializer((1, 2), 5, 1)).lookup(keys)
    assert 3 <= cut.min() < 3.1 and 6.9 < cut.max() <= 7
    assert len(np.unique(cut, axis=0)) == len(keys)
    assert sw.Table(2, initializer=0.5, dtype="float16").lookup(1).tolist() == [0.5, 0.5]


def test_default_rows_differ_between_tables_and_not_between_runs():
    program = (
        "import shardwise as sw; print(*(sw.Table(1, name=n).lookup(1) for n in [None, None, 'a']))"
    )
    first, second = (subprocess.check_output([sys.executable, "-c", program]) for _ in range(2))
    assert first == second and len(set(first.split(b"] ["))) == 3


def test_keys_of_every_integer_type_are_the_same_keys():
    table = sw.Table(1, initializer=0)
    table.assign([2**64 - 1, -2, 3], [[1], [2], [3]])
    assert table.export()[0].tolist() == [-2, -1, 3]
    assert table.lookup(np.array([2**64 - 2], np.uint64)) == table.lookup(np.int8(-2)) == 2
    assert table.lookup(np.array([3, 0, -1], ">i2")[::-2]).tolist() == [[1], [3]]
    assert table.lookup(range(3, 4)) == table.lookup(np.array([3], object)) == 3


def test_clustered_keys_spread_evenly(coordinator):
    for keys in (np.arange(20_000), np.arange(20_000) * 5, np.arange(20_000) << 40):
        table = coordinator.create_table(1, shards=5)
        table.assign(keys, np.zeros((len(keys), 1), np.float32))
        assert_allclose(table.shard_sizes(), 4000, rtol=0.06)
    assert len(coordinator.create_table(1).shard_sizes()) == 2


def test_a_large_table_keeps_every_row_in_little_more_than_their_size():
    table, keys = sw.Table(8), np.arange(1_000_000) * 0x1E3779B97F4A7C15
    for part in np.array_split(keys, 30):
        table.assign(part, np.repeat(part[:, None] % 1000, 8, axis=1).astype(np.float32))
    assert table.status()["bytes"] < 70 * len(keys)
    table.remove(keys[::2])
    assert_array_equal(
        table.lookup(keys, missing="zeros")[:, 7], keys % 1000 * (np.arange(len(keys)) % 2)
    )


def test_freed_memory_is_used_again():
    table, ones = sw.Table(8, sw.SGD(1), min_count=2, ttl=3), np.ones((3000, 8), np.float32)
    sizes = []
    for step in range(60):
        table.apply_gradients(ones, np.arange(3000) % 2000 + step * 2000)
        sizes.append(table.status()["bytes"])
    assert (sizes[-1], len(table), table.status()["counted"]) == (sizes[9], 3000, 3000)


def test_a_function_sees_its_own_assignments_and_removals(coordinator):
    table = coordinator.create_table(1, sw.Adagrad(1.0), 0.5)
    table.apply_gradients([[2], [2], [2]], [1, 2, 3])

    def step(fail):
        table.remove([1, 2])
        table.assign([2, 3, 4], [[20], [30], [40]])
        table.apply_gradients([[1]], [4])
        table.set_learning_rate(0.25)
        seen = table.lookup([1, 2, 3, 4]), *table.export(), table.slots()["accumulator"]
        assert [array.ravel().tolist() for array in seen] == [
            [0.5, 20, 30, 40],
            [2, 3, 4],
            [20, 30, 40],
            [0, 4, 0],
        ]
        assert (len(table), 1 in table, table.learning_rate) == (3, False, 0.25)
        return 1 / (1 - fail)

    before = contents(table)
    coordinator.schedule(step, (True,))
    with pytest.raises(sw.Error, match="ZeroDivisionError"):
        coordinator.join()
    assert contents(table) == before
    coordinator.schedule(step, (False,)).fetch()
    assert table.export()[1].tolist() == [[20], [30], [39]]


def test_hash_strings():
    # As xxh3_64 of Python's xxhash package gives them.
    known = {"": 0x2D06800538D394C2, "abc": 0x78AF5F94892F3950}
    assert sw.hash_strings(list(known)).view(np.uint64).tolist() == list(known.values())
    keys = sw.hash_strings(np.array([["é", "abc"]]))
    assert (keys.dtype, keys.shape, sw.hash_strings([]).shape) == (np.int64, (1, 2), (0,))
    assert keys[0, 0] == sw.hash_strings("é".encode()) != sw.hash_strings(["é\0"])[0]
    for wrong in (["a", None], [1], ["\ud800"], [["a"], ["b", "c"]]):
        with pytest.raises(sw.InvalidArgumentError, match="takes strings"):
            sw.hash_strings(wrong)


@pytest.mark.parametrize(
    ("use", "text"),
    [
        (lambda t: t.lookup([1.0]), "must be integers, not float64"),
        (lambda t: t.lookup([True]), "not bool"),
        (lambda t: t.remove(np.ones(2, "f")), "not float32"),
        (lambda t: t.contains(["a"]), "hash_strings"),
        (lambda t: t.lookup([2**64]), "64 bits"),
        (lambda t: t.lookup(None), "not None"),
        (lambda t: t.pooled_lookup([[1], [2, 3]]), "with offsets"),
        (lambda t: t.assign([1, 2], [[1, 2]]), r"need rows of float32\[2,2\]"),
        (lambda t: t.assign([1], np.ones((1, 2))), "not float64"),
        (lambda t: t.apply_gradients([[1, 1], [1, np.inf]], [1, 2]), "not finite"),
    ],
)
def test_bad_input_names_the_table_and_changes_nothing(use, text):
    table = sw.Table(2, sw.SGD(1), name="users")
    with pytest.raises(sw.InvalidArgumentError, match=f"'users'.*{text}"):
        use(table)
    assert (len(table), table.steps) == (0, 0)


def test_bad_options(coordinator):
    for text, options in {
        "dim must be from 1": {"dim": 0},
        "not int32": {"dtype": "int32"},
        "ttl must be positive": {"ttl": 0},
        "min_count must be positive": {"min_count": -1},
        "a row for each shard": {"max_rows": 1},
        "assign them": {"initializer": np.ones(4)},
        "must be finite in float16": {"initializer": 1e6, "dtype": "float16"},
        "shards must be from 1": {"shards": 5000},
    }.items():
        with pytest.raises(sw.InvalidArgumentError, match=text):
            coordinator.create_table(**{"dim": 4, **options})
    with pytest.raises(sw.InvalidArgumentError, match="create_table"):
        coordinator.schedule(len, (sw.Table(1),))
    with pytest.raises(sw.InvalidArgumentError, match="cannot be a result"):
        coordinator.schedule(lambda table: table, (coordinator.create_table(1),)).fetch()
