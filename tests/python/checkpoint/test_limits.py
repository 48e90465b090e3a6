"""Past a limit of docs/limits.md, the refusal comes in little memory and time, and states it."""

import json
import os
import re
import struct
import subprocess
import sys
import zipfile

import pytest
from checkpoint_helpers import CAPPED, limited, raw_npy, raw_safetensors, run


@pytest.fixture(scope="module")
def documented(checkout):
    """By the first words of a row, its limit and its error's code."""
    page = (checkout / "docs/limits.md").read_text()
    rows = re.findall(r"(?m)^\| (.*?) \| ([\d,]*\d).*? \| ([A-Z_]+)", page)

    def find(words):
        ((limit, code),) = [row[1:] for row in rows if row[0].startswith(words)]
        return int(limit.replace(",", "")), code

    return find


CALLER = """
import functools, numpy as np, shardwise as sw
n, two, ten = {past}, sw.Mesh(dict(x=2)), sw.Dataset.range(10)
def repeat(step, start, times):
    return functools.reduce(lambda done, _: step(done), range(times), start)
def coordinator():
    return sw.ClusterCoordinator(sw.LocalCluster(workers=0, ps=0))
try:
    {call}
except sw.Error as error:
    print(error.code, error)
"""

ACROSS = "*(sw.Layout(a, sw.Mesh(dict(x=int(n**0.5) + 1))) for a in (['x', None], [None, 'x']))"
CALLS = [
    ("Axes of an array", "sw.stateless_random_uniform([1] * n, (0, 0))"),
    ("Axes of an array", "sw.Layout([None] * n, two)"),
    ("Axes of an array", "repeat(lambda d: d.batch(1), ten, n)"),
    ("Levels of a nest", "sw.Dataset.from_numpy(repeat(lambda v: [v], np.zeros(1), n))"),
    ("Levels of a nest", "repeat(sw.Dataset.zip, ten, n)"),
    ("Dimensions of a mesh", "sw.Mesh({f'd{i}': 1 for i in range(n)})"),
    ("Positions of a mesh", "sw.Mesh(dict(x=n))"),
    ("Positions of a mesh", "sw.Mesh.from_string(f'|x={n},y={n}|*CPU')"),
    ("Boxes of a shard", "sw.Layout(['x'], two, segments={0: [1] * n})"),
    ("Boxes of a layout", "sw.Layout(['x'], sw.Mesh(dict(x=4097)), segments={0: [1] * (n >> 12)})"),
    ("Transfers", f"sw.ReshardPlan([int(n**0.5) + 1] * 2, {ACROSS}).transfers()"),
    ("Compute threads", "sw.set_thread_count(n)"),
    ("Stages", "repeat(lambda d: d.take(1), ten, n - 1)"),
    ("Arrays and containers", "repeat(lambda d: sw.Dataset.zip(d, d), ten, 60)"),
    ("Positions of a checkpoint", "sw.Rules(dict(x=n))"),
    ("Shards of a variable", "coordinator().create_variable(np.zeros(n), shards=n)"),
    ("Slots", "coordinator().create_per_worker_dataset(lambda _: ten, shard=True, slots=n)"),
    ("Results that one", "coordinator().map(abs, sw.Dataset.range(n))"),
    ("Workers", "sw.LocalCluster(workers=n)"),
]


@pytest.mark.parametrize(("row", "call"), CALLS)
def test_a_call_past_a_limit_is_refused(documented, row, call):
    limit, code = documented(row)
    done = subprocess.run(
        [sys.executable, "-c", CALLER.format(past=limit + 1, call=call)],
        env=os.environ | {"OPENBLAS_NUM_THREADS": "1"},  # Each of its threads maps a large buffer.
        preexec_fn=limited(CAPPED),
        capture_output=True,
        text=True,
    )
    assert done.stdout.startswith(code), done
    assert str(limit) in re.findall(r"\d+", done.stdout.replace(",", "")), done


def sparse(path, start, size):
    path.write_bytes(start)
    os.truncate(path, size)


def claim(path, stored, inflated):
    """Writes an archive of at least `stored` bytes, whose one member claims these sizes."""
    with path.open("wb") as file:
        file.seek(stored)
        with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as archive:
            archive.writestr("w.npy", b"")
            archive.filelist[0].compress_size, archive.filelist[0].file_size = stored, inflated


def members(path, count):
    record = struct.pack("<4sQ2H2L4Q", b"PK\6\6", 44, 45, 45, 0, 0, count, count, 0, 4)
    locator = struct.pack("<4sLQL", b"PK\6\7", 0, 4, 1)
    path.write_bytes(b"PK\3\4" + record + locator + b"PK\5\6" + bytes(4) + b"\xff" * 12 + bytes(2))


def npy_of_rank(rank):
    return raw_npy(f"{{'descr': '|u1', 'fortran_order': False, 'shape': {(1,) * rank}}}", b"1")


def pickled(path, *pieces):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        archive.writestr("a/data.pkl", b"".join([b"\x80\x02", *pieces, b"."]))


def long_pickle(path, size):
    path.mkdir()
    sparse(path / ".metadata", b"\x80\x02", size)


def repeated_text(path, size):
    pickled(path, b"(X", struct.pack("<L", 1 << 20), b"x" * (1 << 20), b"2" * (size >> 20), b"t")


INDEX = "model.safetensors.index.json"
FILES = [
    ("Axes of an array", "a.npy", lambda p, n: p.write_bytes(npy_of_rank(n))),
    (
        "Bytes of a `.npy`",
        "a.npy",
        lambda p, n: sparse(p, b"\x93NUMPY\2\0" + struct.pack("<L", n), 2 * n),
    ),
    (
        "Bytes of a safetensors",
        "a.safetensors",
        lambda p, n: sparse(p, struct.pack("<Q", n) + b"{", 2 * n),
    ),
    ("Bytes of an index", INDEX, lambda p, n: sparse(p, b"{", n)),
    ("Bytes of an index", "shardwise.json", lambda p, n: sparse(p, b"{", 4 << 30)),
    (
        "Values in JSON",
        "a.safetensors",
        lambda p, n: p.write_bytes(raw_safetensors(b'{"w":[' + b"0," * n)),
    ),
    ("Levels of JSON", "shardwise.json", lambda p, n: p.write_bytes(b"[" * n)),
    ("Members", "a.npz", members),
    ("Bytes of a pickle", "dcp", long_pickle),
    ("Objects in a pickle", "a.pt", lambda p, n: pickled(p, b"N" * (n + (1 << 16)))),
    ("Leaves and containers of a pickle", "a.pt", lambda p, n: pickled(p, b"(", b"N" * n, b"t")),
    ("Bytes of the names and strings", "a.pt", repeated_text),
    ("Bytes of a deflated", "a.npz", lambda p, n: claim(p, n // 1000, n)),
    ("The same, for each", "a.npz", lambda p, n: claim(p, 100, 100 * n)),
    (
        "Files of tensors",
        INDEX,
        lambda p, n: p.write_text(json.dumps({"weight_map": {i: str(i) for i in range(n)}})),
    ),
]


@pytest.mark.parametrize(("row", "name", "write"), FILES)
def test_a_file_past_a_limit_is_refused(documented, tmp_path, row, name, write):
    limit, _ = documented(row)
    write(tmp_path / name, limit + 1)
    message = run("verify", tmp_path / name, status=1, limits=CAPPED).stderr
    at_fault = tmp_path if row == "Files of tensors" else tmp_path / name
    assert str(at_fault) in message and f"limit of {limit}" in message


def test_a_rules_file_past_its_limit_is_refused(documented, tmp_path):
    limit, _ = documented("Bytes of a rules file")
    sparse(tmp_path / "a.rules", b"* = x\n", limit + 1)
    rules = ["--mesh=x=2", "--rules", tmp_path / "a.rules"]
    message = run("reshard", "in", tmp_path / "out", *rules, status=1, limits=CAPPED).stderr
    assert "a.rules" in message and f"limit of {limit}" in message
