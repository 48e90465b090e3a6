"""Strings and Ragged: by themselves, with Arrow, and through every stage."""

import gc
import pickle
import random

import numpy as np
import pyarrow as pa
import pytest

import shardwise as sw
from shardwise import Dataset, Ragged, RaggedRow, RaggedSpec, Strings, StringsSpec

ROWS = [
    {
        "n": n,
        "text": "zoë\0" * (n % 3),
        "blob": b"\xff" * (n % 2),
        "ids": list(range(n % 4)),
        "words": [str(k) for k in range(n % 3)],
        "pairs": [[n, k] for k in range(n % 2)],
        "nested": [list(range(k)) for k in range(n % 3)],
    }
    for n in range(23)
]


def columns():
    of = {name: [row[name] for row in ROWS] for name in ROWS[0]}
    nested = [inner for lists in of["nested"] for inner in lists]
    return {
        "n": np.array(of["n"]),
        "text": Strings(of["text"]),
        "blob": Strings(of["blob"]),
        "ids": Ragged.from_lists(of["ids"], "int32"),
        "words": Ragged.from_lists(of["words"], str),
        "pairs": Ragged.from_lists(of["pairs"]),
        "nested": Ragged(Ragged.from_lists(nested), np.cumsum([0, *map(len, of["nested"])])),
    }


def plain(element):
    return {k: v if isinstance(v, str | bytes) else v.tolist() for k, v in element.items()}


def rows_of(batch):
    lists = plain(batch)
    return [dict(zip(lists, row, strict=True)) for row in zip(*lists.values(), strict=True)]


def address(array):
    return array.__array_interface__["data"][0]


def test_rows_slices_and_masks_are_those_of_a_list():
    for name, column in columns().items():
        expected = [row[name] for row in ROWS]
        assert column.tolist() == expected == pickle.loads(pickle.dumps(column)).tolist()
        assert [plain({"x": row})["x"] for row in column] == expected
        assert plain({"x": column[-2]})["x"] == expected[-2]
        for which in slice(3, 9), slice(9, 3), slice(None, None, -2), slice(20, 99):
            assert column[which].tolist() == expected[which]
        assert column[np.arange(23) % 5 == 1].tolist() == expected[1::5]
        assert column[[4, 4, 0]].tolist() == [expected[4], expected[4], expected[0]]
        with pytest.raises(IndexError):
            column[23]


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: Ragged([1, 2, 3], [0, 2]), "n \\+ 1 offsets"),
        (lambda: Ragged([1, 2, 3], [1, 3]), "from 1 to 3"),
        (lambda: Ragged([1, 2, 3], [0, 2, 1, 3]), "must not fall"),
        (lambda: Ragged([1], []), "integer offsets"),
        (lambda: Ragged([1], [0.0, 1.0]), "integer offsets"),
        (lambda: Ragged(np.int64(1), [0, 1]), "values of lists"),
        (lambda: Ragged.from_lists([[1], 2]), "one row is 2"),
        (lambda: Ragged(["a", 1], [0, 2]), "row 1 is 1"),
        (lambda: Strings(["a", None]), "row 1 is None"),
        (lambda: Strings(["a", b"b"]), "not a str"),
        (lambda: Strings("abc"), "a list of strings"),
        (lambda: Strings(["\ud800"]), "UTF-8"),
        (lambda: Strings(pa.array(["a", None])), "null in row 1"),
        (lambda: Strings.from_arrow(pa.array([1])), "not Strings"),
        (lambda: Ragged.from_arrow(pa.chunked_array([[[1]]])), "combine_chunks"),
        (lambda: RaggedSpec((None,), "int32", 1), "ragged_rank"),
        (lambda: StringsSpec((1, 2)), "RaggedSpec"),
    ],
)
def test_bad_parts_are_refused(make, message):
    with pytest.raises(sw.Error, match=message) as caught:
        make()
    assert caught.value.code == "INVALID_ARGUMENT"


def test_they_compare_row_by_row():
    labels = Strings(["yes", "no", "yes"])
    assert (labels == "yes").tolist() == [True, False, True]
    assert labels[labels != ["yes", "", "no"]].tolist() == ["no", "yes"]
    assert (Ragged([1, 2], [0, 1, 2]) == Ragged([1], [0, 1, 1])).tolist() == [True, False]
    with pytest.raises(sw.InvalidArgumentError, match="needs 3 rows"):
        np.any(labels == labels[1:])
    with pytest.raises(sw.ArgumentTypeError, match="mask"):
        labels[True]


def test_pyarrows_columns_and_types_at_the_first_try():
    assert pa.array(Strings(["a"]), pa.string()).equals(pa.array(["a"]))
    assert Strings(pa.chunked_array([["a"], ["b"]])).tolist() == ["a", "b"]
    assert Dataset.from_numpy({"s": pa.array(["a"])}).at(0) == {"s": "a"}


def test_a_stated_spec_makes_columns_of_pythons_lists():
    def make(n):
        words = ["w"] * int(n)
        return {"w": words, "i": list(range(n)), "e": np.array([2] * int(n)), "l": [words, []]}

    spec = {"w": StringsSpec(), "i": RaggedSpec((None,), "int8"), "e": RaggedSpec((None,), "int64")}
    lists = Dataset.range(3).map(make, {**spec, "l": RaggedSpec((2, None), str)})
    assert rows_of(lists.batch(3).at(0)) == [{**make(n), "e": [2] * n} for n in range(3)]
    guessed = Dataset.range(2).map(lambda n: RaggedRow([7] * int(n)))
    assert guessed.batch(2).at(0).tolist() == [[], [7]]
    with pytest.raises(sw.InvalidArgumentError, match="does not fit"):
        Dataset.range(1).map(lambda _: [1, 300], spec["i"]).at(0)


def test_ids_on_both_sides_of_2_to_the_63_keep_their_digits():
    assert Ragged.from_lists([[1], [2**63 + 1]]).tolist() == [[1], [2**63 + 1]]


@pytest.mark.parametrize("large", [False, True])
def test_they_cross_to_and_from_arrow_without_a_copy(large):
    text = pa.large_string() if large else pa.string()
    given = pa.array([["a", "bc"], [], ["def"]], (pa.large_list if large else pa.list_)(text))
    lists = Ragged.from_arrow(given)
    assert address(lists.offsets) == given.buffers()[1].address
    assert address(lists.values.data) == given.buffers()[4].address
    back = pa.array(lists)
    back.validate(full=True)
    assert back.equals(given)
    assert back.buffers()[4].address == given.buffers()[4].address
    sliced = Ragged.from_arrow(given[1:])
    assert (sliced.tolist(), sliced.offsets.tolist()) == ([[], ["def"]], [0, 0, 1])
    assert address(sliced.values.data) == given.buffers()[4].address + 3


def test_arrows_memory_lives_as_long_as_a_column_and_no_longer():
    gc.collect()
    before = pa.total_allocated_bytes()
    strings = Strings(pa.array(["x" * 1000] * 100))
    back, unused = pa.array(strings), strings.__arrow_c_array__()
    del strings, unused
    assert pa.total_allocated_bytes() > before and back[99].as_py() == "x" * 1000
    del back
    Dataset.range(0)  # What the library has dropped is freed by the next call at the latest.
    assert pa.total_allocated_bytes() == before


def test_every_column_and_a_batch_go_to_arrow():
    flags = Ragged(np.arange(20) % 3 == 0, [0, 9, 20])
    for column in [flags, *(c for name, c in columns().items() if name != "n")]:
        array = pa.array(column)
        array.validate(full=True)
        assert array.to_pylist() == column.tolist()
    assert pa.table(Dataset.from_numpy(columns()).batch(5).at(1)).to_pylist() == ROWS[5:10]


def test_specs():
    rows = Dataset.from_numpy(columns())
    assert rows.element_spec == {
        "n": sw.TensorSpec((), "int64"),
        "text": StringsSpec(()),
        "blob": StringsSpec((), bytes),
        "ids": RaggedSpec((None,), "int32"),
        "words": StringsSpec((None,)),
        "pairs": RaggedSpec((None, 2), "int64"),
        "nested": RaggedSpec((None, None), "int64"),
    }
    batches = rows.batch(4, drop_remainder=True)
    assert batches.element_spec["text"] == StringsSpec((4,))
    assert batches.element_spec["words"] == RaggedSpec((4, None), str)
    assert batches.element_spec["pairs"] == RaggedSpec((4, None, 2), "int64", ragged_rank=1)
    assert batches.unbatch().element_spec == rows.element_spec
    assert batches.map(lambda b: b).element_spec["ids"] == RaggedSpec((None, None), "int32")
    assert list(batches.map(lambda b: b, batches.element_spec))
    with pytest.raises(sw.InvalidArgumentError, match=r"at \['text'\]"):
        batches.map(lambda b: {**b, "text": b["n"]}, batches.element_spec).at(0)


STAGES = [
    (lambda d: d.map(lambda row: row), lambda r: r),
    (lambda d: d.map(lambda row: row, num_parallel_calls=2), lambda r: r),
    (lambda d: d.filter(lambda row: row["text"] != ""), lambda r: [x for x in r if x["text"]]),
    (lambda d: d.batch(3).unbatch(), lambda r: r),
    (lambda d: d.batch(1, True).map(lambda b: b).unbatch(), lambda r: r),
    (lambda d: d.batch(2).batch(1).unbatch().unbatch(), lambda r: r),
    (lambda d: d.concatenate(d.skip(2)), lambda r: r + r[2:]),
    (lambda d: d.repeat(2).shard(3, 1), lambda r: (r * 2)[1::3]),
    (lambda d: d.prefetch().ignore_errors(), lambda r: r),
    (lambda d: d.enumerate().map(lambda _, row: row), lambda r: r),
    (lambda d: Dataset.from_generator(lambda: iter(d)), lambda r: r),
    (lambda d: pickle.loads(pickle.dumps(d)), lambda r: r),
]


@pytest.mark.parametrize("seed", range(40))
def test_any_pipeline_gives_what_lists_do(seed):
    dataset, expected = Dataset.from_numpy(columns()), ROWS
    for stage, model in random.Random(seed).sample(STAGES, 3):
        dataset, expected = stage(dataset), model(expected)
    assert [plain(row) for row in dataset] == expected
    assert [row for batch in dataset.batch(5) for row in rows_of(batch)] == expected
    steps = dataset.batch(5).distribute(3)
    assert [row for step in steps for piece in step for row in rows_of(piece)] == expected
    assert all(piece["words"].offsets[0] == 0 for step in steps for piece in step)


def test_a_shuffle_keeps_each_row_together():
    for batch in Dataset.from_numpy(columns()).shuffle(3).batch(6):
        assert rows_of(batch) == [ROWS[n] for n in batch["n"]]


def test_a_row_of_lists_stays_one_unless_it_is_made_plain():
    rows = Dataset.from_numpy(Ragged([1, 2, 3, 4], [0, 2, 4]))
    assert type(rows.at(0)) is RaggedRow and type(rows.at(0).sum()) is np.int64
    assert rows.map(lambda row: row[:1] * 2).batch(2).at(0).tolist() == [[2], [6]]
    assert type(rows.map(np.asarray).batch(2).at(0)) is np.ndarray
    assert (
        type(rows.map(lambda row: row, sw.TensorSpec((2,), "int64")).batch(2).at(0)) is np.ndarray
    )
    with pytest.raises(sw.InvalidArgumentError, match="RaggedSpec"):
        Dataset.range(3).map(np.arange).batch(3).at(0)
    stated = Dataset.range(3).map(np.arange, RaggedSpec((None,), "int64"))
    assert stated.batch(3).at(0).tolist() == [[], [0], [0, 1]]


@pytest.mark.parametrize("dtype", ["U", object, "S", *(["T"] * (np.__version__ >= "2"))])
def test_from_numpy_takes_arrays_of_strings(dtype):
    given = np.array([["a", "bb"], ["", "c"]], dtype)
    batch = Dataset.from_numpy({"one": given[:, 0], "two": given}).batch(2).at(0)
    assert plain(batch) == {"one": given[:, 0].tolist(), "two": given.tolist()}
    mapped = Dataset.range(2).map(lambda n: (given[n], given[n, 0])).batch(2).at(0)
    assert (mapped[0] == batch["two"]).all() and (mapped[1] == batch["one"]).all()


def test_an_error_about_a_leaf_names_it():
    for leaf in np.array(["a", None]), np.array(["2020-01-01"], "M8[D]"):
        with pytest.raises(sw.InvalidArgumentError, match=r"\['user'\]\[1\]: "):
            Dataset.from_numpy({"user": (np.zeros(2), leaf)})
    with pytest.raises(sw.InvalidArgumentError, match=r"\['a'\] has 2 and \['b'\] has 1"):
        Dataset.from_numpy({"a": np.zeros(2), "b": Strings(["x"])})
    with pytest.raises(sw.InvalidArgumentError, match=r"None at \['b'\]"):
        Dataset.range(1).map(lambda n: {"a": n, "b": None}).at(0)


def test_only_a_graph_with_columns_has_version_2():
    assert sw.serialize_dataset_to_graph(Dataset.range(3).batch(2))[0][:2] == b"\x08\x01"
    proto, arrays = sw.serialize_dataset_to_graph(Dataset.from_numpy(columns()))
    assert proto[:2] == b"\x08\x02" and all(type(array) is np.ndarray for array in arrays)


def test_they_are_keys_and_bags():
    table = sw.Table(2, sw.SGD(1.0))
    words = Ragged.from_lists([["a", "b"], [], ["b", "b", "c"]])
    keys = sw.hash_strings(words)
    assert keys.tolist() == [sw.hash_strings(row).tolist() for row in words.tolist()]
    rows = table.lookup(keys.values)
    assert np.array_equal(table.lookup(words.values), rows)
    assert table.lookup(words).tolist() == Ragged(rows, words.offsets).tolist()
    sums = [rows[:2].sum(0), [0, 0], rows[2:].sum(0)]
    assert np.allclose(table.pooled_lookup(words), sums)
    assert np.allclose(table.pooled_lookup(keys, weights=Ragged([2.0] * 5, keys.offsets)) / 2, sums)
    assert table.pooled_lookup(Ragged(words, [0, 1, 3])).offsets.tolist() == [0, 1, 3]

    pulled = sw.pull([table.bags(words), table.rows(words)])
    pulled.push([np.ones((3, 2), "f"), Ragged(np.ones((5, 2), "f"), words.offsets)])
    assert np.allclose(table.lookup(Strings(["a", "b"])), rows[:2] - [[2], [6]])
    assert table.contains(Strings(["c", "d"])).tolist() == [True, False]

    variable = sw.Variable(np.arange(4.0)[:, None])
    assert variable.pooled_lookup(Ragged([1, 2, 3], [0, 2, 3])).tolist() == [[3], [3]]
    assert variable.pooled_lookup([1, 2, 3], [0, 2, 3], include_last_offset=True).shape == (2, 1)
    for wrong, message in [
        (lambda: variable.pooled_lookup(words), "only a Table"),
        (lambda: table.bags(words, [0]), "offsets of its own"),
        (lambda: table.bags(words, weights=Ragged([1.0] * 5, [0, 1, 1, 5])), "same lengths"),
        (lambda: sw.hash_strings(keys), "keys already"),
    ]:
        with pytest.raises(sw.InvalidArgumentError, match=message):
            wrong()
