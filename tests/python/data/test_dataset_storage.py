"""Graphs and iterator states: in this process, in another, and as earlier releases wrote them."""

import itertools
import json
import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest

import shardwise as sw
from shardwise import Dataset
from shardwise._core.abi import lib

FIXTURES = Path(__file__).parents[2] / "fixtures/data"
TABLE = np.arange(24, dtype=np.int32).reshape(12, 2)


def values(dataset):
    return [[leaf.tolist() for leaf in sw.flatten(element)] for element in dataset]


def letters():
    yield from ((number, [0.5] * 2) for number in range(9))


@pytest.mark.parametrize(
    "dataset",
    [
        Dataset.from_numpy(TABLE).shuffle(1).repeat(2).batch(5).prefetch(),
        Dataset.range(20).filter(lambda n: n % 3 != 0).shuffle(1, buffer_size=4).repeat(2).batch(4),
        Dataset.from_generator(letters)
        .map(lambda n, pair: n + pair[0])
        .prefetch()
        .batch(2)
        .unbatch(),
    ],
    ids=["indexed", "filtered", "generated"],
)
def test_an_iterator_resumes_from_every_position(dataset):
    expected = values(dataset)
    saving, restoring = iter(dataset), iter(pickle.loads(pickle.dumps(dataset)))
    for position in range(len(expected) + 1):
        state = saving.save()
        assert len(state) < 48
        restoring.restore(state)
        assert values(restoring) == expected[position:]
        next(saving, None)


def test_another_process_goes_on_where_this_one_stopped():
    offset = 100
    dataset = Dataset.from_numpy(TABLE).shuffle(3).map(lambda row: row + offset).batch(4)
    iterator = iter(dataset)
    next(iterator)
    program = """
import pickle, sys
dataset, state = pickle.load(sys.stdin.buffer)
iterator = iter(dataset)
iterator.restore(state)
print([[batch.tolist()] for batch in iterator])
"""
    sent = pickle.dumps((dataset, iterator.save()))
    output = subprocess.check_output([sys.executable, "-c", program], input=sent, timeout=60)
    assert json.loads(output) == values(iterator)


def test_a_captured_variable_travels_beside_the_graph():
    scale = sw.Variable(np.int64(3))
    graph = sw.serialize_dataset_to_graph(Dataset.range(3).map(lambda n: n * scale.read_value()))
    assert [type(item) for item in graph[1]] == [sw.Variable]
    assert list(sw.deserialize_dataset_from_graph(graph)) == [0, 3, 6]


def test_a_generator_that_cannot_be_replayed_is_caught():
    counter = itertools.count()
    dataset = Dataset.from_generator(lambda: (number for number in counter))
    iterator, other = iter(dataset), iter(dataset)
    next(iterator)
    other.restore(iterator.save())
    with pytest.raises(sw.FailedPreconditionError, match="replay"):
        next(other)


def test_a_state_fits_only_its_own_dataset():
    iterator = iter(Dataset.from_numpy(TABLE).shuffle(1))
    for other in Dataset.from_numpy(TABLE).shuffle(2), Dataset.from_numpy(TABLE[1:]).shuffle(1):
        with pytest.raises(sw.InvalidArgumentError, match="another dataset"):
            iterator.restore(iter(other).save())
    with pytest.raises(sw.InvalidArgumentError, match="not an iterator's state"):
        iterator.restore(b"")
    iterator.restore(iter(Dataset.from_numpy(TABLE).shuffle(1).prefetch()).save())


def test_a_graph_needs_its_own_arrays():
    proto, _ = sw.serialize_dataset_to_graph(Dataset.from_numpy(TABLE))
    for arrays in [], [TABLE[1:]]:
        with pytest.raises(sw.InvalidArgumentError, match="array"):
            sw.deserialize_dataset_from_graph((proto, arrays))


@pytest.fixture
def stored_functions(monkeypatch):
    """The functions and the file that the stored graph names."""
    monkeypatch.chdir(FIXTURES)
    functions = {
        "fixture.generate": lambda: sw.Function(iter([np.int32([-1, -2]), None]).__next__),
        "fixture.negate": np.negative,
        "fixture.is_wanted": lambda count, *_: count != 7,
    }
    for name, function in functions.items():
        sw.register_function(name, function)
    yield
    for name in functions:
        sw.register_function(name, None)


def every_stage():
    """What tests/fixtures/data holds. Its state is the one after two elements."""
    spec = sw.TensorSpec((2,), "int32")
    rows = Dataset.from_numpy(TABLE).shuffle(7).repeat(2).skip(1).take(20).shard(2, 1).epoch(3)
    rows = rows.map("fixture.negate", spec).batch(2, drop_remainder=True).unbatch()
    rows = rows.concatenate(Dataset.from_generator("fixture.generate", spec))
    pairs = Dataset.zip(rows, Dataset.range(9000, 0, -1).shuffle(1)).enumerate(5)
    pairs = pairs.filter("fixture.is_wanted").shuffle(2, 3).prefetch(1)
    files = Dataset.distribute_from_function(lambda: Dataset.from_npy({"n": ["rows.npy"] * 2}), 2)
    return Dataset.zip(pairs.batch(3).distribute(2), files)


@pytest.mark.usefixtures("stored_functions")
def test_version_1_still_opens_and_shuffles_alike():
    expected = json.loads((FIXTURES / "elements.json").read_text())
    stored = sw.deserialize_dataset_from_graph(((FIXTURES / "graph-v1.pb").read_bytes(), [TABLE]))
    for dataset in stored, every_stage():
        assert values(dataset) == expected
        iterator = iter(dataset)
        iterator.restore((FIXTURES / "iterator-v1.pb").read_bytes())
        assert values(iterator) == expected[2:]


def open_part(number):
    ids = np.arange(5) + 5 * number
    return {"id": ids, "name": sw.Strings(ids.astype(str)), "tags": sw.Ragged(ids, range(6))}


def stages_of_version_2():
    """The pipeline in graph-v2.pb, whose arrays are in graph-v2.npz."""
    parts = [{"rows": 5, "file": f"file{n // 3}", "stamp": n} for n in range(12)]
    rows = lib.sw_dataset_from_parts("fixture/part", parts, None).shuffle(7).repeat(2).batch(8)
    padded = rows.distribute(1, num_workers=3, worker_index=2, equal_steps=True)
    table = Dataset.from_arrow(pa.table({"words": [["a"], None, [], ["b", "c"]]})).ignore_errors()
    texts = Dataset.from_numpy(sw.Strings([b"x", b""]))
    texts = texts.map("fixture/same", sw.StringsSpec((), bytes), num_parallel_calls=2).batch(1)
    return Dataset.zip(rows, padded.repeat(), table.batch(2).repeat(), texts.repeat())


def test_version_2_still_opens_and_shuffles_alike():
    sw.register_function("fixture/part", open_part)
    sw.register_function("fixture/same", lambda same: same)
    expected = json.loads((FIXTURES / "elements-v2.json").read_text())
    arrays = list(np.load(FIXTURES / "graph-v2.npz").values())
    stored = sw.deserialize_dataset_from_graph(((FIXTURES / "graph-v2.pb").read_bytes(), arrays))
    for dataset in stored, stages_of_version_2():
        assert list(map(repr, values(dataset))) == expected
        iterator = iter(dataset)
        iterator.restore((FIXTURES / "iterator-v1-parts.pb").read_bytes())
        assert iterator.ignored_errors == 1
        assert list(map(repr, values(iterator))) == expected[2:]


def test_newer_versions_are_refused():
    proto, _ = sw.serialize_dataset_to_graph(Dataset.range(1))
    with pytest.raises(sw.UnimplementedError, match="version 3"):
        sw.deserialize_dataset_from_graph((proto + b"\x08\x03", []))
    iterator = iter(Dataset.range(1))
    with pytest.raises(sw.UnimplementedError, match="version 2"):
        iterator.restore(iterator.save() + b"\x08\x02")
