"""Dataset.from_arrow, against pyarrow's own conversion to Python's objects."""

import datetime
import decimal
import pickle
import random

import numpy as np
import pyarrow as pa
import pytest

import shardwise as sw
from shardwise import Dataset

LEAVES = [
    *(pa.bool_(), pa.int8(), pa.uint16(), pa.int32(), pa.uint64(), pa.float32(), pa.float64()),
    *(pa.string(), pa.large_string(), pa.string_view(), pa.binary(), pa.binary_view()),
    *(pa.binary(3), pa.dictionary(pa.int8(), pa.string()), pa.dictionary(pa.uint32(), pa.int32())),
]
LISTS = [pa.list_, pa.large_list, pa.list_view, pa.large_list_view, lambda t: pa.list_(t, 2)]


def draw(kind, rng, nulls):
    if rng.random() < nulls:
        return None
    if pa.types.is_dictionary(kind):
        return draw(kind.value_type, random.Random(rng.randrange(9)), 0)
    if hasattr(kind, "value_type"):
        size = getattr(kind, "list_size", rng.randrange(4))
        return [draw(kind.value_type, rng, nulls) for _ in range(size)]
    if "string" in str(kind):
        return "é" * rng.randrange(12)
    if "binary" in str(kind):
        return rng.randbytes(3 if pa.types.is_fixed_size_binary(kind) else rng.randrange(20))
    if pa.types.is_boolean(kind):
        return rng.random() < 0.5
    return 2**64 - rng.randrange(1, 9) if kind == pa.uint64() else rng.randrange(100)


def filler(kind):
    if hasattr(kind, "value_type"):
        return filler(kind.value_type)
    return "?" if "string" in str(kind) else b"?" if "binary" in str(kind) else 1


def filled(value, kind):
    if hasattr(kind, "value_type") and not pa.types.is_dictionary(kind):
        items = [None] * getattr(kind, "list_size", 0) if value is None else value
        return [filled(item, kind.value_type) for item in items]
    return filler(kind) if value is None else value


def has_null(value):
    return value is None or (isinstance(value, list) and any(map(has_null, value)))


def whole(dataset):
    return {name: column.tolist() for name, column in dataset.batch(10**6).at(0).items()}


@pytest.mark.parametrize("seed", range(300))
def test_any_type_sliced_and_chunked_with_nulls(seed):
    rng = random.Random(seed)
    kind = LEAVES[seed % len(LEAVES)]
    for _ in range(rng.randrange(3)):
        kind = rng.choice(LISTS)(kind)
    nulls = rng.choice([0, 0.15])
    arrays = [pa.array([draw(kind, rng, nulls) for _ in range(20)], kind) for _ in range(3)]
    table = pa.table({"x": pa.chunked_array([arrays[0][11:], arrays[1][5:5], arrays[2][:13]])})
    expected = table["x"].to_pylist()
    read = Dataset.from_arrow(table, fill={"x": filler(kind)})
    assert whole(read)["x"] == [filled(value, kind) for value in expected]
    strict = pickle.loads(pickle.dumps(Dataset.from_arrow(table)))
    for row, value in enumerate(expected):
        if has_null(value):
            with pytest.raises(sw.InvalidArgumentError, match=f"'x' has a null in row {row};"):
                strict.at(row)
        else:
            assert whole(strict.skip(row).take(1))["x"] == [value]


def test_structs_and_maps_are_dicts():
    user = pa.array([{"id": 1, "geo": {"city": "a"}}, None, {"id": None, "geo": {"city": "c"}}])
    table = pa.table(
        {
            "user": user,
            "seen": [[{"id": 1, "w": 0.5}], [], [{"id": 2, "w": None}]],
            "tags": pa.array(
                [[("k", 1)], [], None], pa.map_(pa.field("keys", pa.string(), False), pa.int32())
            ),
        }
    )
    fill = {"user.id": -1, "user": {"geo": ""}, "seen.w": 0, "tags": []}
    batch = Dataset.from_arrow(table, fill=fill).batch(3).at(0)
    assert batch["user"]["id"].tolist() == [1, -1, -1]
    assert batch["user"]["geo"]["city"].tolist() == ["a", "", "c"]
    assert batch["seen"]["w"].tolist() == [[0.5], [], [0]]
    assert batch["tags"]["key"].tolist() == [["k"], [], []]
    with pytest.raises(sw.InvalidArgumentError, match="'user.id' has a null in row 1"):
        Dataset.from_arrow(table[1:], ["user"]).at(1)


def test_times_are_integers_in_their_own_unit():
    when = datetime.datetime(1970, 1, 3, tzinfo=datetime.timezone.utc)
    kinds = {"ms": pa.timestamp("ms", "Asia/Tokyo"), "ns": pa.timestamp("ns"), "day": pa.date32()}
    table = pa.table({name: pa.array([when], kind) for name, kind in kinds.items()})
    assert whole(Dataset.from_arrow(table)) == {
        "ms": [172800000],
        "ns": [172800 * 10**9],
        "day": [2],
    }


def test_fills():
    table = pa.table(
        {
            "n": pa.array([None], pa.uint64()),
            "s": pa.array([None], pa.string()),
            "l": pa.array([None], pa.list_(pa.int8())),
        }
    )
    fill = {"n": 2**64 - 1, "s": "", "l": [7, 8]}
    assert whole(Dataset.from_arrow(table, fill=fill)) == {k: [v] for k, v in fill.items()}
    assert whole(Dataset.from_arrow(table, ["n", "l"], 0)) == {"n": [0], "l": [[]]}
    with pytest.raises(sw.InvalidArgumentError, match="'s' has a null"):
        Dataset.from_arrow(table, fill=0).at(0)
    for wrong in {"n": -1}, {"n": 0.5}, {"n": []}, {"s": 0}, {"l": [300]}, {"l": "a"}:
        with pytest.raises(sw.InvalidArgumentError, match="does not fit column"):
            Dataset.from_arrow(table, fill=wrong)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((pa.table({"p": [decimal.Decimal("1.5")]}),), "'p' has the unsupported type decimal"),
        ((pa.table({"p": [None]}),), "'p' has the unsupported type null"),
        ((pa.table([[1], [2]], ["a", "a"]),), "'a' is there twice"),
        ((pa.table({"a": [1]}), ["b"]), "names 'b', but the columns are a"),
        ((pa.table({"a": [1]}), "a"), "a list of names"),
        ((pa.table({"a": [1]}), []), "columns is empty"),
        ((pa.table({"a": [1]}), None, {"b": 0}), "fill names 'b'"),
        ((pa.table({"a": [1]}), None, datetime.date.min), "a fill is a number"),
        ((pa.table({"u": [{"age": 1}]}), None, {"u": {"aeg": 0}}), "fields of column 'u' are age"),
        ((pa.table({"h": np.ones(1, "float16")}), None, {"h": 1e9}), "does not fit"),
        ((pa.table({"f": pa.array([[1]], pa.list_(pa.int8(), 1))}), None, {"f": []}), "not fit"),
        ((pa.table({}),), "at least one array"),
        (({"a": [1]},), "__arrow_c_stream__"),
    ],
)
def test_bad_arguments(arguments, message):
    with pytest.raises(sw.Error, match=message):
        Dataset.from_arrow(*arguments)


def test_a_stream_that_fails_gives_its_reason():
    def batches():
        yield pa.record_batch({"a": [1]})
        raise OSError("the tape broke")

    with pytest.raises(sw.InvalidArgumentError, match="the tape broke"):
        Dataset.from_arrow(pa.RecordBatchReader.from_batches(pa.schema({"a": "int64"}), batches()))


def test_a_table_without_rows_has_a_spec():
    empty = Dataset.from_arrow(pa.schema({"a": pa.list_(pa.string())}).empty_table())
    assert (list(empty.shuffle().batch(2)), empty.element_spec) == ([], {"a": sw.StringsSpec()})


def test_memory_is_shared_and_chunks_make_no_difference():
    table = pa.table({"a": np.arange(100)})
    chunked = Dataset.from_arrow(pa.Table.from_batches(table.to_batches(7))).shuffle(1)
    assert whole(chunked) == whole(Dataset.from_numpy({"a": np.arange(100)}).shuffle(1))
    iter(chunked).restore(iter(Dataset.from_arrow(table).shuffle(1)).save())
    arrays = sw.serialize_dataset_to_graph(chunked)[1]
    assert all(np.shares_memory(array, table["a"].to_numpy()) for array in arrays)


def test_the_frames_of_other_libraries():
    pandas, polars, duckdb = map(pytest.importorskip, ("pandas", "polars", "duckdb"))
    given = {"id": [2**53 + 1, 5], "y": [1.0, 0.5], "s": ["a", "b" * 20], "l": [[1], []]}
    table = pa.table(given)
    frames = (
        pandas.DataFrame(given, index=[7, 3]),
        polars.DataFrame(given),
        duckdb.from_arrow(table),
    )
    for frame in frames:
        assert whole(Dataset.from_arrow(frame)) == given
    for frame in (
        frames[0][["id", "y"]],
        frames[1][["id", "y"]],
        table.select(["id", "y"]),
        frames[0],
    ):
        with pytest.raises(sw.InvalidArgumentError, match="from_arrow"):
            Dataset.from_numpy(frame)
    assert Dataset.from_numpy(frames[0][["id", "y"]][1:]).at(0).tolist() == [5, 0.5]
    series = Dataset.from_numpy(dict(frames[0].items()))
    assert whole(series) == given
