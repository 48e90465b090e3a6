"""Dataset.from_parquet, on files as their writers leave them."""

import datetime
import decimal
import os
import shutil
import subprocess
import sys

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import shardwise as sw
from shardwise import Dataset

GIVEN = {
    "id": [2**64 - 1, 0, 7],
    "flag": [True, False, True],
    "city": ["Åre", "", "x" * 30],
    "tags": [["a"], [], ["b", "c"]],
    "when": [0, 10**6, 2 * 10**6],
}
TYPES = {"id": pa.uint64(), "when": pa.timestamp("us")}
TABLE = pa.table({name: pa.array(rows, TYPES.get(name)) for name, rows in GIVEN.items()})


def write(path, table, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    pq.write_table(pa.table(table), path, **options)
    return path


def read(*arguments, **options):
    batch = Dataset.from_parquet(*arguments, **options).batch(10**6).at(0)
    return {name: column.tolist() for name, column in batch.items()}


def test_a_folder_of_every_writer(tmp_path):
    _, polars, duckdb = map(pytest.importorskip, ("pandas", "polars", "duckdb"))
    frame = TABLE.to_pandas().astype({"city": "category"}).set_axis([5, 1, 3])
    frame[frame.columns[::-1]].to_parquet(tmp_path / "pandas.parquet")
    polars.from_arrow(TABLE).write_parquet(tmp_path / "polars.parquet")
    duckdb.from_arrow(TABLE).write_parquet(str(tmp_path / "duckdb.parquet"))
    write(tmp_path / "groups.parquet", TABLE, row_group_size=2)
    frame[:0].to_parquet(tmp_path / "empty.parquet")
    write(tmp_path / "no-columns.parquet", {})
    assert read(tmp_path) == {name: rows * 4 for name, rows in GIVEN.items()}


def test_a_folder_as_spark_leaves_it(tmp_path):
    """Its lists, its 96-bit timestamps, its notes, and its names for partitions."""
    folders = ["day=1/site=a%2Fb%20c", "day=10/site=007", "day=__HIVE_DEFAULT_PARTITION__/site=x"]
    for number, folder in enumerate(folders):
        part = tmp_path / "run=3" / folder / "part-00000.snappy.parquet"
        table = {"n": [number], "when": [datetime.datetime(9999, 12, 31)]}
        write(part, table, flavor="spark", store_schema=False, write_page_checksum=True)
        part.with_name(f".{part.name}.crc").write_bytes(b"crc")
    root = tmp_path / "run=3"
    (root / "_SUCCESS").touch()
    write(root / "_temporary/0/part-1.parquet", {"other": [1]})
    expected = {"n": [0, 1, 2], "when": [253402214400 * 10**6] * 3, "site": ["a/b c", "007", "x"]}
    for paths in root, f"{root}/*", f"{root}/**", f"{root}/*/*/*.parquet":
        assert read(paths, fill={"day": -1}) == {**expected, "day": [1, 10, -1]}
    assert read(sorted(root.glob("d*"))) == expected
    assert read(root, ["site", "run"]) == {"site": expected["site"], "run": [3] * 3}
    with pytest.raises(sw.InvalidArgumentError, match="PARTITION__.*column 'day' has a null"):
        read(root)


def test_a_named_index_of_pandas_is_a_column(tmp_path):
    pandas = pytest.importorskip("pandas")
    for name, index in ("a", pandas.RangeIndex(10, 16, 2)), ("b", pandas.Index([5, 1, 9])):
        frame = pandas.DataFrame({"x": [1, 2, 3]}, index.rename("id"))
        frame.to_parquet(tmp_path / name, row_group_size=2)
        assert Dataset.from_arrow(frame.assign(mixed=[1, "a", 2]), ["id"]).at(1) == {"id": index[1]}
    assert read(tmp_path) == {"id": [10, 12, 14, 5, 1, 9], "x": [1, 2, 3] * 2}
    assert read(tmp_path / "a", ["id"]) == {"id": [10, 12, 14]}


def test_partitions_of_duckdb(tmp_path):
    duckdb = pytest.importorskip("duckdb")
    rows = duckdb.from_arrow(pa.table({"n": [0, 1, 2], "key": ["a b", "é=/", None]}))
    rows.write_parquet(str(tmp_path / "out"), partition_by=["key"])
    found = read(tmp_path / "out", fill="none")
    assert dict(zip(found["n"], found["key"], strict=True)) == {0: "a b", 1: "é=/", 2: "none"}


def test_odd_names_and_relative_paths(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write(tmp_path / "a [1] é/000000_0", {"a.b": [1], "a": [{"b": 2}]})
    os.rename(b"a [1] \xc3\xa9/000000_0", b"a [1] \xc3\xa9/\xff")
    dataset = Dataset.from_parquet("a [1] é")
    monkeypatch.chdir("/")
    assert dataset.at(0) == {"a.b": 1, "a": {"b": 2}}
    assert read(tmp_path / "a [1] é/*", ["a.b"]) == {"a.b": [1]}


def test_a_column_that_is_all_null_in_one_file_takes_the_others_type(tmp_path):
    write(tmp_path / "0.parquet", {"s": [None], "l": [[]]})
    write(tmp_path / "1.parquet", {"s": ["a"], "l": [[1]]})
    assert read(tmp_path, fill={"s": "?"}) == {"s": ["?", "a"], "l": [[], [1]]}


def test_a_null_names_its_file_column_and_row(tmp_path):
    write(tmp_path / "a.parquet", {"x": [1] * 5, "y": [1] * 5})
    write(tmp_path / "b.parquet", {"x": [1] * 5, "y": [1, 1, 1, None, 1]}, row_group_size=2)
    rows = Dataset.from_parquet(tmp_path)
    with pytest.raises(sw.InvalidArgumentError, match="b.parquet, column 'y' has a null in row 3"):
        list(rows.shuffle().batch(4))
    assert len(list(rows.ignore_errors(1))) == 9
    assert read(tmp_path, fill={"y": 0})["y"][8] == 0
    assert read(tmp_path, ["x"], {"y": 0}) == {"x": [1] * 10}


@pytest.mark.parametrize(
    ("second", "message"),
    [
        ({"x": [1], "y": [1.5]}, "column 'y' is double in .*b.parquet, but int64 in .*a.parquet"),
        ({"x": [1]}, "b.parquet lacks the column 'y'"),
        ({"x": [1], "y": [1], "z": [1]}, "a.parquet lacks the column 'z'"),
        (pa.table([[1], [1], [1]], ["x", "y", "y"]), "b.parquet has two columns called 'y'"),
    ],
)
def test_schemas_that_differ(tmp_path, second, message):
    write(tmp_path / "a.parquet", {"x": [0], "y": [0]})
    write(tmp_path / "b.parquet", second)
    with pytest.raises(sw.InvalidArgumentError, match=message):
        Dataset.from_parquet(tmp_path)
    assert read(tmp_path, ["x"]) == {"x": [0, 1]}


def test_timestamps_of_two_units_differ(tmp_path):
    for unit in "ms", "us":
        write(tmp_path / f"{unit}.parquet", {"t": pa.array([1], pa.timestamp(unit))})
    with pytest.raises(sw.InvalidArgumentError, match=r"'t' is timestamp\[us\]"):
        Dataset.from_parquet(tmp_path)


def test_bad_files_and_arguments(tmp_path):
    good = write(tmp_path / "good/a.parquet", {"x": [1], "price": [decimal.Decimal(1)]})
    (tmp_path / "cut").write_bytes(good.read_bytes()[:-9])
    (tmp_path / "headless").write_bytes(b"PAR1" + good.read_bytes()[-40:])
    (tmp_path / "rows.csv").write_text("x\n1\n")
    (tmp_path / "blank").touch()
    for log in ("delta/_delta_log/0.json", "ice/metadata/v2.metadata.json"):
        (tmp_path / log).parent.mkdir(parents=True)
        (tmp_path / log).touch()
    write(tmp_path / "ice/data/a.parquet", {"x": [1]})
    assert read(write(tmp_path / "delta/k=1/a.parquet", {"x": [1]})) == {"x": [1]}
    (tmp_path / "nothing").mkdir()
    os.mkfifo(tmp_path / "pipe")
    for arguments, error, message in [
        ([good], sw.InvalidArgumentError, "a.parquet: column 'price' has the unsupported type"),
        ([good, ["y"]], sw.InvalidArgumentError, "a.parquet lacks the column 'y'.*'price', 'x'"),
        ([good, ["x"], {"y": 0}], sw.InvalidArgumentError, "fill names 'y'"),
        ([good, ["x"], {"x": ""}], sw.InvalidArgumentError, "does not fit column 'x'"),
        ([tmp_path / "cut"], sw.DataLossError, "cut has no Parquet footer"),
        ([tmp_path / "headless"], sw.DataLossError, "headless is damaged"),
        ([tmp_path / "rows.csv"], sw.InvalidArgumentError, "rows.csv is not a Parquet file"),
        ([tmp_path / "blank"], sw.DataLossError, "blank has 0 bytes"),
        ([tmp_path / "pipe"], sw.InvalidArgumentError, "not a regular file"),
        ([tmp_path / "delta"], sw.InvalidArgumentError, "Delta"),
        ([tmp_path / "delta/k=1"], sw.InvalidArgumentError, "Delta"),
        ([tmp_path / "*/*/*.parquet"], sw.InvalidArgumentError, "Delta"),
        ([tmp_path / "ice"], sw.InvalidArgumentError, "Iceberg"),
        ([tmp_path / "ice/data"], sw.InvalidArgumentError, "Iceberg"),
        ([tmp_path / "nothing"], sw.NotFoundError, "no data files"),
        ([tmp_path / "*.pq"], sw.NotFoundError, "no data files"),
        ([tmp_path / "absent"], sw.NotFoundError, "no file or folder"),
        ([[]], sw.InvalidArgumentError, "empty list"),
        ([3], sw.ArgumentTypeError, "takes paths"),
    ]:
        with pytest.raises(error, match=message):
            Dataset.from_parquet(*arguments)
    with pytest.warns(RuntimeWarning, match="0 bytes: .*blank"):
        assert read([tmp_path / "blank", good], ["x"]) == {"x": [1]}


def test_only_empty_files_still_have_a_spec(tmp_path):
    empty = Dataset.from_parquet(write(tmp_path / "a.parquet", TABLE[:0]))
    assert list(empty.shuffle().batch(2).repeat()) == []
    assert empty.element_spec == Dataset.from_arrow(TABLE).element_spec


def test_only_the_named_columns_are_read_and_damage_is_named(tmp_path):
    path = write(tmp_path / "a.parquet", {"x": range(30), "y": range(30)}, row_group_size=10)
    with open(path, "r+b") as file:
        file.seek(pq.read_metadata(path).row_group(1).column(1).data_page_offset)
        file.write(b"\xff" * 8)
    assert read(path, ["x"]) == {"x": list(range(30))}
    with pytest.raises(sw.DataLossError, match="column 'y' in row group 1 of .*a.parquet"):
        read(path)
    skipping = iter(Dataset.from_parquet(path).shuffle().ignore_errors())
    assert (len(list(skipping)), skipping.ignored_errors) == (20, 10)


CHANGES = {
    "rewritten": lambda f: write(f / "1.parquet", {"x": [7, 5, 6]}, compression=None),
    "added": lambda f: write(f / "2.parquet", {"x": [1]}),
    "removed": lambda f: (f / "1.parquet").unlink(),
}


@pytest.mark.parametrize("change", CHANGES)
def test_a_position_is_for_the_same_files_wherever_they_are(tmp_path, change):
    for number in range(2):
        write(tmp_path / f"a/{number}.parquet", {"x": [5, 6, 7]}, compression=None)
    old = Dataset.from_parquet(tmp_path / "a")
    first = iter(old.shuffle())
    next(first)
    state = first.save()
    shutil.copytree(tmp_path / "a", tmp_path / "b", copy_function=shutil.copy)
    moved = iter(Dataset.from_parquet(tmp_path / "b").shuffle())
    moved.restore(state)
    assert list(moved) == list(first)
    CHANGES[change](tmp_path / "a")
    with pytest.raises(sw.FailedPreconditionError, match="files have changed"):
        iter(Dataset.from_parquet(tmp_path / "a").shuffle()).restore(state)
    if change != "added":
        with pytest.raises(sw.FailedPreconditionError, match="1.parquet"):
            list(old.ignore_errors())


def test_sharding_by_file(tmp_path):
    for number, rows in enumerate([6, 2, 3]):
        write(tmp_path / f"{number}.parquet", {"x": np.full(rows, number)}, row_group_size=2)
    rows = Dataset.from_parquet(tmp_path).shuffle()
    shards = [sorted(int(row["x"]) for row in rows.auto_shard(2, i)) for i in range(2)]
    assert shards == [[0] * 6 + [2] * 3, [1] * 2]


def test_without_pyarrow_it_says_how_to_install_it():
    code = (
        "import sys, shardwise as sw; sys.modules['pyarrow'] = None; sw.Dataset.from_parquet('x')"
    )
    result = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, check=False
    )
    assert "FailedPreconditionError" in result.stderr and "shardwise[arrow]" in result.stderr
