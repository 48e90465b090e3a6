"""A job's checkpoints: increments, pruning, damage, and those who read them."""

import concurrent.futures
import json
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
from coordinator_support import eventually, raises

import shardwise as sw

FIXTURE = Path(__file__).parents[2] / "fixtures/job-v1"
NEVER = float("inf")


class Model:
    def __init__(self, coordinator):
        self.coordinator = coordinator
        self.random = np.random.default_rng(0)
        self.table = coordinator.create_table(3, sw.Adam(0.1), min_count=2, ttl=12, name="table")
        self.plain = coordinator.create_table(2, dtype="float16", name="plain")
        self.rows = coordinator.create_variable(
            np.zeros((3000, 2, 2), np.float32),
            shards=3,
            optimizer=sw.Adagrad(1, row_wise=True),
            name="rows",
        )
        self.whole = coordinator.create_variable(np.zeros(500, np.int16), name="whole")
        self.scalar = coordinator.create_variable(np.int64(0), name="scalar")
        self.state = {
            name: getattr(self, name) for name in ("table", "plain", "rows", "whole", "scalar")
        }

    def change(self, count):
        keys = self.random.integers(3000, size=count)
        self.table.apply_gradients(self.random.normal(size=(count, 3)).astype("f4"), indices=keys)
        self.rows.apply_gradients(self.random.normal(size=(count, 2, 2)).astype("f4"), indices=keys)
        self.plain.assign(keys, self.random.normal(size=(count, 2)).astype("f2"))
        self.plain.remove(self.random.integers(3000, size=count // 4))
        self.whole[keys[0] % 400 :: 50] = np.int16(keys[0])
        self.scalar.assign_add(np.int64(1))


def assert_same(found, expected):
    assert sorted(found) == sorted(expected)
    for name, array in expected.items():
        np.testing.assert_array_equal(found[name], array, err_msg=name, strict=True)


def by_key(tensors):
    """Each table's columns in the order of their keys, which a restore may change."""
    ordered = dict(tensors)
    for name, array in tensors.items():
        table, _, part = name.partition(".")
        if f"{table}.keys" in tensors and part not in ("seed", "initializer") and array.ndim:
            keys = tensors[f"{table}.counted_keys" if "count" in part else f"{table}.keys"]
            ordered[name] = array[np.argsort(keys)]
    return ordered


def increments_in(path):
    with sw.Checkpoint(path) as checkpoint:
        return checkpoint.job["increments"]


def spoil(path):
    contents = bytearray(path.read_bytes())
    contents[-3] ^= 1
    path.write_bytes(contents)


def largest_file(folder):
    return max(Path(folder).glob("*.safetensors"), key=lambda path: path.stat().st_size)


@pytest.fixture
def job(tmp_path):
    return tmp_path / "job"


@pytest.fixture
def model(shared_cluster, job):
    with sw.ClusterCoordinator(shared_cluster, job=job, replicas=2, checkpoint_every=NEVER) as made:
        model = Model(made)
        model.change(20_000)
        yield model


def test_increments_add_up_to_what_a_whole_save_has(model, job, tmp_path):
    depths = []
    for _ in range(20):
        model.coordinator.checkpoint()
        model.coordinator.save(tmp_path / "whole", model.state)
        assert_same(sw.load(job), sw.load(tmp_path / "whole"))
        depths.append(increments_in(job))
        model.change(30)
    assert depths[:12] == list(range(12))
    assert 0 in depths[12:]  # At 12 steps most rows expire.


def test_increments_are_one_cut_while_steps_go_on(shared_cluster, job):
    with sw.ClusterCoordinator(shared_cluster, job=job, checkpoint_every=NEVER) as coordinator:
        table = coordinator.create_table(1, sw.SGD(1), initializer=0.0, name="table")
        counts = coordinator.create_variable(np.zeros(200_000, np.float32), shards=2, name="counts")
        table.assign(np.arange(200_000), np.zeros((200_000, 1), np.float32))

        def step(seed):
            keys = np.random.default_rng(seed).integers(200_000, size=16)
            table.apply_gradients(np.full((16, 1), -1, np.float32), indices=keys)
            counts.scatter_add(keys, np.float32(1))

        coordinator.checkpoint()
        coordinator.map(step, range(10**9), keep_results=False)
        for depth in range(1, 5):
            eventually(lambda done=table.steps: table.steps > done + 20)
            saved = by_key(sw.load(folder := coordinator.checkpoint()))
            assert increments_in(folder) == depth
            np.testing.assert_array_equal(saved["table.rows"][:, 0], saved["counts"])
            assert saved["counts"].sum() == 16 * saved["table.steps"] > 0


def test_an_increment_of_a_hundredth_of_the_rows_is_small(shared_cluster, job):
    with sw.ClusterCoordinator(shared_cluster, job=job) as coordinator:
        table = coordinator.create_table(16, sw.Adagrad(1), name="table")
        sizes = []
        for keys in (np.arange(100_000), np.arange(0, 100_000, 100)):
            table.apply_gradients(np.ones((len(keys), 16), np.float32), indices=keys)
            sizes.append(
                sum(file.stat().st_size for file in Path(coordinator.checkpoint()).iterdir())
            )
        assert sizes[1] < 0.015 * sizes[0]


def test_increments_go_on_after_a_takeover_and_restore_onto_more_servers(
    model, shared_cluster, job, tmp_path
):
    model.coordinator.checkpoint()
    model.change(30)
    with sw.ClusterCoordinator(shared_cluster, job=job, replicas=2) as second:
        with raises("ABORTED"):
            model.coordinator.close()
        second.save(tmp_path / "before", Model(second).state)
    assert increments_in(job) == 1
    with (
        sw.LocalCluster(0, 3) as cluster,
        sw.ClusterCoordinator(cluster, job=job, replicas=2) as third,
    ):
        restored = Model(third)
        assert len(restored.table.shard_sizes()) == 3
        third.save(tmp_path / "after", restored.state)
        third.check_copies()
    assert_same(by_key(sw.load(tmp_path / "after")), by_key(sw.load(tmp_path / "before")))


def test_the_last_checkpoints_and_their_bases_are_kept_and_no_more(shared_cluster, job):
    with sw.ClusterCoordinator(shared_cluster, job=job, keep_checkpoints=2) as coordinator:
        variable = coordinator.create_variable(np.zeros(10_000, np.int64), name="v")
        folders = []
        for number in range(22):
            variable.scatter_update([0], [number])
            folders.append(coordinator.checkpoint())
            oldest = 0 if number < 18 else 17
            assert sorted(map(str, (job / "checkpoints").iterdir())) == folders[oldest:]
        assert coordinator.checkpoint() == folders[-1]  # Nothing has changed.
    assert [sw.load(folder)["v"][0] for folder in folders[17:]] == [17, 18, 19, 20, 21]
    assert len(list((job / "records").iterdir())) <= 10


def test_checkpoints_are_taken_in_the_background(shared_cluster, job):
    with sw.ClusterCoordinator(shared_cluster, job=job, checkpoint_every=0.02) as coordinator:
        variable = coordinator.create_variable(np.int64(0), name="v")
        for value in (1, 2):
            variable.assign(np.int64(value))
            eventually(
                lambda value=value: (
                    coordinator.status()["job"]["checkpoint"] and sw.load(job).get("v") == value
                )
            )


@pytest.mark.parametrize("damage", ["tensors", "shardwise.json", "shardwise.job", "missing"])
def test_a_damaged_newest_checkpoint_falls_back_on_the_one_before(
    model, shared_cluster, job, damage
):
    before = model.coordinator.checkpoint()
    model.change(30)
    newest = Path(model.coordinator.checkpoint())
    model.coordinator.close()
    if damage == "missing":
        shutil.rmtree(newest)
    else:
        spoil(largest_file(newest) if damage == "tensors" else newest / damage)
    with raises("DATA_LOSS", newest.name):
        sw.load(job)
    with pytest.warns(UserWarning, match=f"damaged .*{newest.name}.* goes back to {before}"):
        coordinator = sw.ClusterCoordinator(shared_cluster, job=job)
    with coordinator:
        assert Model(coordinator).scalar.read_value() == 1
    assert sw.load(job)["scalar"] == 1
    assert newest.exists() == (damage != "missing")


def test_with_nothing_restorable_a_job_is_not_started_afresh(model, shared_cluster, job):
    base = Path(model.coordinator.checkpoint())
    model.change(30)
    model.coordinator.close()
    contents = (file := largest_file(base)).read_bytes()
    spoil(file)
    with raises("DATA_LOSS", f"none of the job's checkpoints can be restored.*{base.name}"):
        sw.ClusterCoordinator(shared_cluster, job=job)
    file.write_bytes(contents)
    with sw.ClusterCoordinator(shared_cluster, job=job) as coordinator:
        assert Model(coordinator).scalar.read_value() == 2


def test_a_damaged_or_foreign_record_is_named(model, shared_cluster, job):
    model.coordinator.checkpoint()
    model.change(30)
    model.coordinator.close()
    *_, last = records = sorted((job / "records").iterdir())
    contents = last.read_bytes()
    for wrong, text in [
        (contents[:-1], "damaged"),
        (b"", "damaged"),
        (contents[:40] + bytes([contents[40] ^ 1]) + contents[41:], "damaged"),
        (records[-2].read_bytes(), "holds record"),
    ]:
        last.write_bytes(wrong)
        for read in (sw.load, lambda job: sw.ClusterCoordinator(shared_cluster, job=job)):
            with raises("DATA_LOSS", f"{last.name}: .*{text}"):
                read(job)
    last.write_bytes(contents)
    shutil.copy(FIXTURE / "records" / records[0].name, records[0])
    with raises("DATA_LOSS", "a record of another job"):
        sw.ClusterCoordinator(shared_cluster, job=job)
    assert sorted((job / "records").iterdir()) == records


def test_servers_are_not_trusted_once_a_record_has_been_removed(model, shared_cluster, job):
    model.coordinator.checkpoint()
    model.coordinator.create_variable(0, name="late")
    model.change(30)
    max((job / "records").iterdir()).unlink()
    with pytest.warns(UserWarning, match="is missing, so the job goes back to a checkpoint"):
        second = sw.ClusterCoordinator(shared_cluster, job=job)
    with second:
        assert Model(second).scalar.read_value() == 1
    with raises("ABORTED"):
        model.coordinator.close()


def test_a_follower_reads_only_the_increments_that_it_lacks_and_notices_a_gap(model, job):
    served = {
        "table": sw.Table(3),
        "plain": sw.Table(2, dtype="float16"),
        "rows": sw.Variable(np.zeros((3000, 2, 2), np.float32)),
        "whole": sw.Variable(np.zeros(500, np.int16)),
    }

    def assert_current():
        for name, own in served.items():
            theirs = model.state[name]
            read = sw.Table.export if isinstance(own, sw.Table) else lambda v: [v.read_value()]
            for found, expected in zip(read(own), read(theirs), strict=True):
                np.testing.assert_array_equal(found, expected)

    followed = sw.follow_job(job, served)
    assert followed == ("", "", 0, False)
    base = Path(model.coordinator.checkpoint())
    followed = sw.follow_job(job, served, followed)
    assert (followed.checkpoint, followed.increments, followed.gap) == (base.name, 0, False)
    assert_current()
    assert sw.follow_job(job, served, followed) == followed

    for _ in range(3):
        model.change(30)
        newest = model.coordinator.checkpoint()
    hidden = base.rename(job / "elsewhere")
    contents = (file := largest_file(newest)).read_bytes()
    file.write_bytes(contents[:-1])
    with raises("DATA_LOSS", file.name):
        sw.follow_job(job, served, followed)
    file.write_bytes(contents)
    followed = sw.follow_job(job, served, followed)
    assert (followed.increments, followed.gap) == (3, False)
    assert_current()
    hidden.rename(base)

    while increments_in(job) > 0:
        model.change(3000)
        model.coordinator.checkpoint()
    assert sw.follow_job(job, served, followed).gap
    assert_current()
    with raises("INVALID_ARGUMENT", "'table' cannot follow"):
        sw.follow_job(job, {"table": sw.Table(3, sw.Adam(0.1))})
    with raises("NOT_FOUND", "holds no job"):
        sw.follow_job(job.parent, served)


def test_the_command_line_reads_a_job_and_flattens_it(model, job, shardwise_tool, tmp_path):
    def run(*words):
        return subprocess.run([shardwise_tool, *words], capture_output=True, text=True, check=False)

    assert "no checkpoint yet" in run("show", job).stderr
    model.coordinator.checkpoint()
    model.change(30)
    newest = model.coordinator.checkpoint()
    assert "a whole one and 1 increment" in run("show", job).stdout
    assert json.loads(run("show", job, "--json").stdout)["tables"]["table"]["rows"] == len(
        model.table
    )
    for out, flags in [("flat", []), ("flat.safetensors", []), ("split", ["--mesh", "x=2"])]:
        result = run("reshard", job, tmp_path / out, *flags)
        assert result.returncode == 0, result.stderr
        assert run("verify", tmp_path / out, "--against", job).returncode == 0
    assert not {"records", "checkpoints", "shardwise.job"} & {
        p.name for p in (tmp_path / "flat").iterdir()
    }
    table = sw.Table(3, sw.Adam(0.1), min_count=2, ttl=12)
    sw.restore(tmp_path / "flat", {"table": table})
    np.testing.assert_array_equal(table.export()[1], model.table.export()[1])
    spoil(file := largest_file(newest))
    result = run("verify", job)
    assert (result.returncode, str(file) in result.stderr) == (1, True)


def test_remove_job_leaves_the_users_files(model, job):
    own = ["checkpoints/00000001-epoch1.keep", "checkpoints/best", "notes", "records/data"]
    for name in own:
        (job / name).mkdir(parents=True)
    model.coordinator.close()
    sw.remove_job(job)
    sw.remove_job(job)
    left = sorted(str(path.relative_to(job)) for path in job.rglob("*"))
    assert left == sorted([*own, "checkpoints", "records"])
    with sw.ClusterCoordinator(model.coordinator.cluster, job=job) as again:
        assert again.resumed is None


@pytest.mark.parametrize("changes", [0, 30])
def test_a_checkpoint_is_whole_if_its_base_has_been_deleted(model, job, changes):
    base = model.coordinator.checkpoint()
    model.change(30)
    model.coordinator.checkpoint()
    shutil.rmtree(base)
    if changes:
        model.change(changes)
    model.coordinator.close()
    assert increments_in(job) == 0
    assert sw.load(job)["scalar"] == (3 if changes else 2)


def test_a_follower_that_gains_a_table_reads_all_of_it(model, job):
    served = {"table": sw.Table(3)}
    model.coordinator.checkpoint()
    followed = sw.follow_job(job, served)
    model.change(30)
    model.coordinator.checkpoint()
    served["plain"] = sw.Table(2, dtype="float16")
    assert sw.follow_job(job, served, followed).gap
    assert len(served["plain"]) == len(model.plain)


@pytest.mark.parametrize("changes", [0, 30])
def test_a_follower_that_replaces_a_table_reads_all_of_it(model, job, changes):
    model.coordinator.checkpoint()
    followed = sw.follow_job(job, {"table": sw.Table(3)})
    if changes:
        model.change(changes)
        model.coordinator.checkpoint()
    other = sw.Table(3)
    assert sw.follow_job(job, {"table": other}, followed).gap
    assert len(other) == len(model.table)


def test_a_followers_rows_are_never_absent_while_it_reads_a_whole_checkpoint(shared_cluster, job):
    keys, served = np.arange(200_000), {"t": sw.Table(16)}
    with sw.ClusterCoordinator(shared_cluster, job=job) as coordinator:
        table = coordinator.create_table(16, name="t")
        table.assign(keys, np.ones((len(keys), 16), "f"))
        coordinator.checkpoint()
        followed = sw.follow_job(job, served)
        table.remove(keys[:70_000])
        table.assign(keys[70_000:] + 5, np.full((130_000, 16), 2, "f"))
        coordinator.checkpoint()
        with concurrent.futures.ThreadPoolExecutor(1) as thread:
            following = thread.submit(sw.follow_job, job, served, followed)
            while not following.done():
                assert served["t"].contains(keys[70_000::1000]).all()
        following.result()
        for found, expected in zip(served["t"].export(), table.export(), strict=True):
            np.testing.assert_array_equal(found, expected)


def test_what_killed_writers_have_left_is_deleted_before_the_next_checkpoint(shared_cluster, job):
    with sw.ClusterCoordinator(shared_cluster, job=job) as coordinator:
        coordinator.create_variable(1, name="v")
    left = [".00000002-epoch1.shardwise-partial", "00000003-epoch1"]
    for name in [*left, "00000004-epoch9", "mine"]:
        (job / "checkpoints" / name).mkdir()
        (job / "checkpoints" / name / "shard").touch()
    with sw.ClusterCoordinator(shared_cluster, job=job) as coordinator:
        coordinator.create_variable(1, name="w")
    names = sorted(path.name for path in (job / "checkpoints").iterdir())
    assert names == ["00000001-epoch1", "00000002-epoch2", "00000004-epoch9", "mine"]


def test_tables_of_one_shard_are_spread_when_they_are_made_and_restored(shared_cluster, job):
    def sizes(coordinator):
        return sorted(server["bytes"] for server in coordinator.status()["servers"])

    with sw.ClusterCoordinator(shared_cluster, job=job) as coordinator:
        coordinator.create_variable(np.zeros(100), name="bias")
        tables = [coordinator.create_table(64, name=f"table {i}", shards=1) for i in range(4)]
        for table in tables:
            table.assign(np.arange(20_000), np.ones((20_000, 64), "f"))
        assert sizes(coordinator)[1] < 1.1 * sizes(coordinator)[0]
        for table in tables[1::2]:  # Those of one server.
            table.assign(np.arange(60_000), np.ones((60_000, 64), "f"))
    with sw.ClusterCoordinator(shared_cluster, job=job) as coordinator:
        assert sizes(coordinator)[1] < 1.1 * sizes(coordinator)[0]


def test_a_job_of_version_1_opens_and_carries_on(shared_cluster, job):
    shutil.copytree(FIXTURE, job)
    assert increments_in(job) == 1
    with sw.ClusterCoordinator(shared_cluster, job=job) as coordinator:
        counts = coordinator.create_variable(np.zeros(16, np.int64), shards=2, name="counts")
        table = coordinator.create_table(2, sw.Adagrad(0.5), initializer=1.0, ttl=9, name="table")
        rows = coordinator.create_per_worker_dataset(sw.Dataset.range(8), shard=True)
        assert coordinator.schedule(next, args=(rows.iterator(name="rows"),)).fetch() == 1
        assert not coordinator.once("seed", print)
        coordinator.map(int, range(3), keep_results=False, name="map")
        assert coordinator.status()["scheduled"] == 1
        assert counts.read_value().tolist() == [1, 1, 1] + [0] * 13
        keys, values = table.export()
        assert keys.tolist() == list(range(1, 12))
        assert values[:, 0].tolist() == [0.5] + [2] * 10
