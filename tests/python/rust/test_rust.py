"""The Rust crate: its generated bindings, its own tests, and a Rust worker under Python."""

import json
import os
import runpy
import signal
import subprocess
from pathlib import Path

import numpy as np
import pytest

import shardwise as sw
from tools.benchmarks.tpu.jobs import run_on_mpi
from tools.checks.abi import headers
from tools.setup import toolchains

CRATE = Path(__file__).resolve().parents[3] / "bindings/rust"

pytestmark = pytest.mark.timeout(900)


def run(*command, **variables):
    environment = {**toolchains.environment("rust"), "SHARDWISE_LIBRARY": sw.library_path()}
    result = subprocess.run(
        command, cwd=CRATE, env=environment | variables, capture_output=True, text=True, check=False
    )
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def build_example(name):
    """Returns the path of a program in examples."""
    output = run("cargo", "build", "--locked", f"--example={name}", "--message-format=json")
    return next(filter(None, (json.loads(line).get("executable") for line in output.splitlines())))


@pytest.fixture(scope="module")
def worker():
    return build_example("worker")


@pytest.fixture
def cluster(worker, monkeypatch):
    monkeypatch.setenv("SHARDWISE_LIBRARY", sw.library_path())
    with sw.LocalCluster(workers=2, ps=1, worker_command=[worker]) as cluster:
        yield cluster


def test_the_generated_bindings_are_current():
    wanted = runpy.run_path(str(CRATE / "generate.py"))["render"]()
    is_current = (CRATE / "src/sys.rs").read_text() == wanted
    assert is_current, "the headers have changed: run `tools/abi reference`"


def test_structs_are_laid_out_as_in_c(tmp_path):
    structs = headers.declarations().structs
    fields = [(name, field.name) for name, body in structs.items() for field in body]
    c_rows = "".join(f'printf("%zu %zu\\n", sizeof({s}), offsetof({s}, {f}));' for s, f in fields)
    (tmp_path / "sizes.c").write_text(
        f"#include <stdio.h>\n#include <shardwise/shardwise.h>\nint main(void) {{ {c_rows} }}"
    )
    rust_rows = "".join(
        f'println!("{{}} {{}}", size_of::<{s}>(), std::mem::offset_of!({s}, r#{f}));'
        for s, f in fields
    )
    (tmp_path / "sizes.rs").write_text(f"use shardwise::sys::*; fn main() {{ {rust_rows} }}")
    output = run("cargo", "build", "--locked", "--lib", "--message-format=json")
    library = f"shardwise={json.loads(output.splitlines()[0])['filenames'][0]}"
    run("cc", f"-I{sw.include_path()}", tmp_path / "sizes.c", "-o", tmp_path / "c")
    run(
        "rustc", "--edition=2024", "--extern", library, tmp_path / "sizes.rs", "-o", tmp_path / "rs"
    )
    assert len(run(tmp_path / "c").splitlines()) == len(fields) > 0
    assert run(tmp_path / "rs") == run(tmp_path / "c")


def test_the_crate():
    output = run("cargo", "test", "--locked")
    assert "coordinator::each_row_counts_once_across_a_restore ... ok" in output


def test_the_parquet_example(tmp_path):
    import pyarrow as pa
    import pyarrow.parquet as pq

    rows = {"n": range(900), "s": ["é" * (n % 3) for n in range(900)], "l": [[1, 2]] * 900}
    pq.write_table(pa.table({**rows, "unread": [None] * 900}), tmp_path / "a", row_group_size=70)
    manifest = "--manifest-path=examples/parquet/Cargo.toml"
    output = run("cargo", "run", manifest, "--", *rows, tmp_path / "a", tmp_path / "a")
    assert output == f"1800 rows, ids that sum to {899 * 900}, 3600 bytes of names, 3600 tags\n"


@pytest.mark.parametrize(("major", "minor"), [(2, 0), (1, -1)])
def test_another_abi_is_refused(worker, tmp_path, major, minor):
    source = f"void sw_abi_version(int* a, int* b) {{ *a = {major}; *b = {minor}; }}"
    (tmp_path / "other.c").write_text(source)
    run("cc", "-shared", "-fPIC", tmp_path / "other.c", "-o", tmp_path / "other.so")
    with pytest.raises(AssertionError, match=f"FailedPrecondition.*its ABI is {major}.{minor}"):
        run(worker, SHARDWISE_LIBRARY=str(tmp_path / "other.so"))


def test_python_schedules_what_rust_registered(cluster):
    coordinator = sw.ClusterCoordinator(cluster)
    a, b = np.arange(6.0)[::2], np.array([1.0, 10.0, 100.0])
    assert coordinator.schedule("dot", args=(a, b)).fetch() == a @ b

    before = cluster.worker_pids
    coordinator.schedule("dot", args=(a, b[:2]))
    with pytest.raises(sw.UnknownError, match=r"panicked.*the lengths differ"):
        coordinator.join()
    coordinator.schedule("dot", args=(a, "b"))
    with pytest.raises(sw.InvalidArgumentError, match="expected Tensor"):
        coordinator.join()
    assert cluster.worker_pids == before


def test_each_row_counts_once_when_a_rust_worker_is_killed(cluster):
    coordinator = sw.ClusterCoordinator(cluster)
    counts = coordinator.create_variable(np.zeros(600, np.int64))
    rows = sw.Dataset.range(0, 600, 1).shuffle(seed=0).batch(3)
    batches = iter(coordinator.create_per_worker_dataset(rows, shard=True))
    victim = coordinator.schedule("count", args=(batches, counts)).fetch()
    assert victim in cluster.worker_pids
    for step in range(199):
        coordinator.schedule("count", args=(batches, counts))
        if step == 100:
            os.kill(victim, signal.SIGKILL)
    coordinator.join()
    np.testing.assert_array_equal(counts.read_value(), 1)


@pytest.mark.parametrize("order", [1, -1])
def test_the_examples_in_c_and_in_rust_run_one_job(build_c_example, tmp_path, order):
    first, second = [build_c_example("job"), build_example("job")][::order]
    assert run(first, tmp_path / "job") == "a new job: 600 steps have counted\n"
    assert run(second, tmp_path / "job") == "a resumed job: 600 steps have counted\n"
    saved = sw.load(tmp_path / "job")
    np.testing.assert_allclose(saved["users.rows"][:, 0], saved["users.keys"] % 2, atol=0.2)


def test_a_relayout_across_mpi_ranks(capfd):
    run_on_mpi(2, [build_example("ranks")], {"SHARDWISE_LIBRARY": sw.library_path()})
    assert {"rank 0 has [0, 10]", "rank 1 has [1, 11]"} <= set(capfd.readouterr().out.splitlines())
