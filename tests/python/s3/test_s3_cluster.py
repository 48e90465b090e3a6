"""A cluster whose only shared place is a bucket."""

import json
import subprocess

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import safetensors.numpy
from cuts import Run, save_under_kills, server_counters

import shardwise as sw
from tools.setup import s3

pytestmark = pytest.mark.s3


@pytest.mark.parametrize(
    ("keys", "servers_write", "servers_read"),
    [({}, True, True), (s3.READ_ONLY_KEYS, False, True), ({"AWS_ACCESS_KEY_ID": ""}, False, False)],
    ids=["the same keys", "keys that only read", "no keys"],
)
def test_servers_do_what_their_keys_allow(place, tmp_path, keys, servers_write, servers_read):
    trace = tmp_path / "trace.json"
    with (
        sw.LocalCluster(workers=2, ps=2, env=keys) as cluster,
        sw.ClusterCoordinator(cluster, trace=trace) as coordinator,
    ):
        run = Run(coordinator, steps=600)
        run.schedule_the_rest()
        coordinator.save(place.url("run"), run.state, wait=False).wait()
        run.steps_in(place.url("run"))
        run.finish_from(place.url("run"))
        assert list(server_counters(coordinator, "saved_bytes") > 0) == [servers_write] * 2
        assert list(server_counters(coordinator, "restored_bytes") > 0) == [servers_read] * 2

    manifest = json.loads(place.get("run/shardwise.json"))
    assert manifest["version"] == (2 if servers_write else 1)
    files = [safetensors.numpy.load(place.get(f"run/{file['name']}")) for file in manifest["files"]]
    keys = np.concatenate([file["added.keys"] for file in files if "added.keys" in file])
    assert np.array_equal(np.sort(keys), np.arange(run.rows))
    assert len(place.names()) == len(files) + 1
    for secret in s3.KEYS.values():
        assert secret not in trace.read_text() + json.dumps(manifest)


def test_every_save_under_random_kills_is_one_cut(place):
    with sw.LocalCluster(workers=2, ps=2) as cluster:
        save_under_kills(cluster, place.url("run"), rounds=6)
    assert len(place.names()) == 4 and place.uploads() == []


def test_a_job_is_taken_over_restored_pruned_and_removed(place):
    def run(cluster):
        coordinator = sw.ClusterCoordinator(
            cluster, job=place.url("job"), replicas=2, keep_checkpoints=1
        )
        counts = coordinator.create_variable(np.zeros(5000, np.int64), shards=2, name="counts")
        coordinator.map(
            lambda row: counts.scatter_add([row], np.int64(1)),
            range(50),
            keep_results=False,
            name="map",
        )
        coordinator.join()
        assert counts.read_value().tolist() == [1] * 50 + [0] * 4950
        return coordinator, counts

    with sw.LocalCluster(workers=1, ps=2) as cluster:
        first, _ = run(cluster)
        first.checkpoint()
        second, counts = run(cluster)
        assert second.resumed == "servers"
        with pytest.raises(sw.AbortedError):
            first.close()
        counts.scatter_add([7], np.int64(0))
        second.close()
        assert sw.Checkpoint(place.url("job")).job["increments"] == 1
        third, counts = run(cluster)
        assert third.resumed == "checkpoint"
        counts.scatter_add([7], np.int64(0))
        third.close()
    assert len({name.split("/")[2] for name in place.names() if "/checkpoints/" in name}) == 1
    assert sw.load(place.url("job"))["counts"].sum() == 50
    sw.remove_job(place.url("job"))
    assert place.names() == []


def put_parquet(place, key, ids):
    sink = pa.BufferOutputStream()
    pq.write_table(pa.table({"id": ids}), sink, row_group_size=2)
    place.put(key, sink.getvalue().to_pybytes())


def ids_of(paths):
    return [int(row["id"]) for row in sw.Dataset.from_parquet(paths)]


def test_the_example_in_c_runs_a_job(place, build_c_example):
    command = [build_c_example("job"), place.url("job")]
    for kind in ("new", "resumed"):
        output = subprocess.check_output(command, text=True)
        assert output == f"a {kind} job: 600 steps have counted\n"
    saved = sw.load(place.url("job"))
    np.testing.assert_allclose(saved["users.rows"][:, 0], saved["users.keys"] % 2, atol=0.2)


def test_parquet_files_folders_and_globs(place, monkeypatch):
    put_parquet(place, "clicks/day=1/é 0.parquet", [0, 1, 2])
    put_parquet(place, "clicks/day=2/[1].parquet", [3, 4])
    place.put("clicks/_SUCCESS", b"")
    place.put("clicks/day=1/.part.crc", b"x")
    for pattern in ("clicks", "clicks/", "clicks/*/*.parquet", "clicks/**/*.parquet", "cl*"):
        assert ids_of(place.url(pattern)) == [0, 1, 2, 3, 4], pattern
    assert ids_of(place.url("clicks/day=2/[1].parquet")) == ids_of(place.url("*/day=2")) == [3, 4]

    clicks = sw.Dataset.from_parquet(place.url("clicks"))
    with sw.LocalCluster(workers=2) as cluster, sw.ClusterCoordinator(cluster) as coordinator:
        products = coordinator.map(lambda row: row["id"] * row["day"], clicks)
        assert coordinator.fetch(products) == [0, 1, 2, 6, 8]
    put_parquet(place, "clicks/day=2/[1].parquet", [5, 6, 7])
    with pytest.raises(sw.FailedPreconditionError, match="has changed"):
        list(clicks)

    for missing in (place.url("click"), place.url("clicks/*.csv"), "s3://absent/clicks"):
        with pytest.raises(sw.NotFoundError):
            ids_of(missing)
    place.put("clicks/_delta_log/0.json", b"{}")
    for inside in ("clicks", "clicks/day=2", "clicks/day=2/*.parquet"):
        with pytest.raises(sw.InvalidArgumentError, match="Delta"):
            ids_of(place.url(inside))
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "wrong")
    with pytest.raises(sw.PermissionDeniedError):
        ids_of(place.url("clicks"))
