"""`shardwise train`, run as a user would, with real processes."""

import contextlib
import json
import os
import pty
import shutil
import signal
import socket
import subprocess
import time
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy

import shardwise as sw

DIGITS = Path(__file__).parents[3] / "tools/cli/train/digits.npz"
DIGIT_ROWS, STEPS_PER_EPOCH = 1437, 23
PATIENCE = 120


@pytest.fixture
def start(shardwise_tool):
    """Starts `shardwise train ARGS` in a session of its own, which ends with the test."""
    started = []

    def start(*args, **options):
        options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, **options}
        command = [shardwise_tool, "train", *map(str, args)]
        started.append(subprocess.Popen(command, text=True, start_new_session=True, **options))
        return started[-1]

    yield start
    for process in started:
        with process:
            process.kill()


def finish(process):
    output, errors = process.communicate(timeout=PATIENCE)
    return process.returncode, output, errors


def report(process):
    status, output, errors = finish(process)
    assert status == 0, errors
    return json.loads(output)


def failure(process, status=1):
    """Returns the one line that a failed run printed."""
    actual, _, errors = finish(process)
    assert (actual, len(errors.splitlines())) == (status, status), errors
    return errors


def wait_for(condition):
    deadline = time.monotonic() + PATIENCE
    while not (result := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.01)
    return result


def children(process):
    listed = (path.read_text() for path in Path(f"/proc/{process.pid}/task").glob("*/children"))
    return [int(pid) for text in listed for pid in text.split()]


def switches_of(pid):
    """How often its threads have waited, which rises with each message that it serves."""
    texts = (path.read_text() for path in Path(f"/proc/{pid}/task").glob("*/status"))
    return sum(int(text.partition("\nvoluntary_ctxt_switches:")[2].split()[0]) for text in texts)


def role_of(pid):
    return (
        "worker" if b"SHARDWISE_ROLE=worker" in Path(f"/proc/{pid}/environ").read_bytes() else "ps"
    )


def is_running(pid):
    with contextlib.suppress(FileNotFoundError, ProcessLookupError):
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    return False


def blobs(rows, labels):
    """Well separated examples, whose features are in very different units."""
    random = np.random.default_rng(rows)
    which = np.arange(rows) % len(labels)
    x = (8 * np.eye(len(labels), 6)[which] + random.random((rows, 6))) * [1, 10, 1, 1, 10, 1] + 20
    return x.reshape(rows, 2, 3), np.asarray(labels)[which]


def write_data(path, labels=(0, 1, 2), test_rows=30, **changes):
    names = "x_train", "y_train", "x_test", "y_test"
    arrays = dict(zip(names, blobs(300, labels) + blobs(test_rows, labels), strict=True))
    arrays = {key: changes.get(key, lambda same: same)(array) for key, array in arrays.items()}
    np.savez(path, **{key: array for key, array in arrays.items() if array is not None})
    return path


def test_the_digits_reach_95_percent_and_numpy_agrees(start, tmp_path):
    result = report(start("--json", "--out", tmp_path))
    assert result["test_accuracy"] >= 0.95
    assert result["rows_trained"] == 10 * DIGIT_ROWS

    model, digits = safetensors.numpy.load_file(tmp_path / "model.safetensors"), np.load(DIGITS)
    scores = digits["x_test"].reshape(360, -1) @ model["weight"].T + model["bias"]
    correct = model["classes"][scores.argmax(1)] == digits["y_test"]
    assert correct.mean() == pytest.approx(result["test_accuracy"], abs=1.5 / 360)


def test_a_terminal_gets_a_bar_a_picture_and_the_credit(start):
    reader, writer = pty.openpty()
    process = start("--workers", 3, stderr=writer)
    os.close(writer)
    drawn = b""
    with contextlib.suppress(OSError), open(reader, "rb", buffering=0) as terminal:
        while chunk := terminal.read(4096):
            drawn += chunk
    status, output, _ = finish(process)
    assert status == 0
    assert b"epoch" in drawn
    for text in "Alpaydin", "3 workers", "─", "Accuracy":
        assert text in output


@pytest.mark.parametrize("dtype", ["uint8", "float16", ">i4", "float64"])
def test_any_dtype_shape_and_labels(start, tmp_path, dtype):
    data = write_data(
        tmp_path / "data.npz",
        labels=(-1.0, 7.0, 10.0**9),
        test_rows=3,
        x_train=lambda x: np.asfortranarray(x.astype(dtype)),
        y_train=lambda y: y[:, None],
    )
    out = tmp_path / "new/weights.safetensors"
    assert report(start(data, "--json", "--out", out))["test_accuracy"] == 1
    assert safetensors.numpy.load_file(out)["classes"].tolist() == [-1, 7, 10**9]


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"y_test": lambda _: None}, "y_test"),
        ({"y_train": lambda y: y[1:]}, "x_train has 300 rows, but y_train has 299"),
        ({"x_test": lambda x: x[:, 1:]}, "6 features in a row, but x_test has 3"),
        ({"x_test": lambda x: x[:0], "y_test": lambda y: y[:0]}, "x_test is empty"),
        ({"x_train": lambda x: x.sum()}, "scalar"),
        ({"x_train": lambda x: x * 1j}, "complex"),
        ({"x_test": lambda x: x * np.nan}, "x_test[0] has a NaN"),
        ({"y_train": lambda y: y / 2}, "y_train[1] is 0.5"),
        ({"y_train": lambda y: np.eye(3)[y]}, "one label"),
        ({"y_train": lambda y: y.astype(object)}, "y_train"),
    ],
)
def test_bad_data_gets_one_line(start, tmp_path, changes, message):
    assert message in failure(start(write_data(tmp_path / "data.npz", **changes)))


def test_only_the_four_arrays_must_be_numbers(start, tmp_path):
    others = {"names": np.array(["zero", "one"]), "info": np.array({"source": "UCI"})}
    np.savez(tmp_path / "data.npz", **np.load(DIGITS), **others)
    assert report(start(tmp_path / "data.npz", "--json", "--epochs", 2))["test_accuracy"] > 0.8
    np.savez(tmp_path / "data.npz", **dict(np.load(DIGITS), y_test=others["info"]))
    assert "'y_test.npy': it holds pickled" in failure(start(tmp_path / "data.npz"))


def test_a_missing_or_damaged_file_is_named(start, tmp_path):
    path = tmp_path / "data.npz"
    assert "data.npz" in failure(start(path))
    path.write_bytes(DIGITS.read_bytes()[:5000])
    assert "data.npz" in failure(start(path))
    assert "cannot make the folder" in failure(start("--out", path / "below"))


@pytest.mark.parametrize(
    "args",
    [
        "--workers 0",
        "--epochs 0",
        "--epochs x",
        "--batch-size 0",
        "--replicas 0",
        "--resume",
        "--nothing",
    ],
)
def test_bad_usage_is_status_2(start, args):
    assert args.split()[0] in failure(start(*args.split()), status=2)


@pytest.mark.parametrize("how", ["ctrl-c", "kill"])
def test_no_process_is_left_behind(start, tmp_path, how):
    process = start("--epochs", 10**6, "--out", tmp_path, "--save-every", 0.05)
    wait_for((tmp_path / "checkpoint").exists)
    servers = children(process)
    assert len(servers) == 3
    if how == "ctrl-c":
        os.killpg(process.pid, signal.SIGINT)
    else:
        process.kill()
    assert finish(process)[0] != 0
    wait_for(lambda: not any(map(is_running, servers)))


def test_every_row_counts_once_through_killed_workers_and_a_killed_run(start, tmp_path):
    def saved_steps():
        with contextlib.suppress(sw.Error):  # There is no checkpoint yet, or it is being replaced.
            return int(sw.load(tmp_path / "checkpoint")["tally"][0])
        return 0

    process = start("--epochs", 10**6, "--out", tmp_path, "--save-every", 0.02)
    steps = wait_for(saved_steps)
    workers = [pid for pid in children(process) if role_of(pid) == "worker"]
    assert len(workers) == 2
    for worker in workers:
        os.kill(worker, signal.SIGKILL)
        steps = wait_for(saved_steps) + 100
        wait_for(lambda least=steps: saved_steps() > least)
    process.kill()
    finish(process)

    steps = saved_steps()
    epochs = steps // STEPS_PER_EPOCH + 3
    result = report(
        start("--json", "--epochs", epochs, "--workers", 3, "--out", tmp_path, "--resume")
    )
    assert result["resumed_from_step"] == steps
    assert (result["steps"], result["rows_trained"]) == (
        epochs * STEPS_PER_EPOCH,
        epochs * DIGIT_ROWS,
    )
    assert result["test_accuracy"] >= 0.95


@pytest.mark.parametrize(("replicas", "out"), [(1, True), (2, True), (2, False), (1, False)])
def test_every_row_counts_once_through_a_killed_parameter_server(start, tmp_path, replicas, out):
    flags = ["--out", tmp_path, "--save-every", 0.02] if out else []
    process = start("--json", "--epochs", 400, "--replicas", replicas, *flags)

    def busy_server():
        for pid in children(process):
            with contextlib.suppress(OSError):
                if role_of(pid) == "ps" and switches_of(pid) > 1000:
                    return pid
        return None

    os.kill(wait_for(busy_server), signal.SIGKILL)
    status, output, errors = finish(process)
    assert (status, "going back" in errors) == (0, replicas == 1), errors
    assert json.loads(output)["rows_trained"] == 400 * DIGIT_ROWS


def test_a_run_of_release_1_0_is_resumed(start, checkout, tmp_path):
    shutil.copytree(checkout / "tests/fixtures/train-v1", tmp_path / "checkpoint")
    data = write_data(tmp_path / "data.npz")
    assert "cannot resume" in failure(start(data, "--out", tmp_path, "--resume"))
    for epochs, before in [(4, 2), (6, 4)]:
        result = report(start("--json", "--epochs", epochs, "--out", tmp_path, "--resume"))
        assert result["resumed_from_step"] == before * STEPS_PER_EPOCH
        assert result["rows_trained"] == epochs * DIGIT_ROWS
    assert sw.load(tmp_path / "checkpoint")["tally"][0] == 6 * STEPS_PER_EPOCH
    assert sw.load(tmp_path / "checkpoint-1.0")["tally"][0] == 2 * STEPS_PER_EPOCH


def test_an_earlier_run_is_neither_lost_nor_mistaken(start, tmp_path):
    data, out = write_data(tmp_path / "data.npz"), ("--out", tmp_path / "out")
    assert report(start(data, "--json", *out, "--resume"))["resumed_from_step"] == 0
    assert "--resume" in failure(start(data, *out))
    assert "cannot resume" in failure(start(data, *out, "--resume", "--seed", 1))
    assert "cannot resume" in failure(start(*out, "--resume"))
    for change in ({"x_train": lambda x: x + 1}, {"y_train": lambda y: np.roll(y, 1)}):
        write_data(data, **change)
        assert "other data" in failure(start(data, *out, "--resume"))
    assert report(start(data, "--json", *out, "--force", "--epochs", 1))["rows_trained"] == 300


def free_addresses(count):
    with contextlib.ExitStack() as stack:
        bound = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)]
        return [f"127.0.0.1:{listener.getsockname()[1]}" for listener in bound]


def test_a_launchers_cluster_is_used(start):
    chief, server, *workers = free_addresses(5)
    cluster = {"chief": [chief], "ps": [server], "worker": workers}

    def launch(role, index=0):
        config = json.dumps({"cluster": cluster, "task": {"type": role, "index": index}})
        return start("--json", env={**os.environ, "TF_CONFIG": config, "SHARDWISE_TOKEN": "a" * 32})

    launch("ps")
    for index in range(3):
        launch("worker", index)
    result = report(launch("chief"))
    assert (result["workers"], result["rows_trained"]) == (3, 10 * DIGIT_ROWS)
    assert result["test_accuracy"] >= 0.95


@pytest.mark.parametrize("data", [DIGITS, "missing.npz"], ids=["done", "failed"])
def test_every_rank_of_a_job_runs_the_same_command_and_ends(start, shardwise_tool, tmp_path, data):
    subprocess.run([shardwise_tool, "credentials", "secrets"], cwd=tmp_path, check=True)

    def launch(rank):
        job = {"SLURM_STEP_NUM_TASKS": "3", "SLURM_STEP_NUM_NODES": "1", "SLURM_JOB_ID": "7"}
        variables = {**os.environ, **job, "SLURM_PROCID": str(rank)}
        return start(data, "--json", "--credentials", "secrets", cwd=tmp_path, env=variables)

    first, *others = map(launch, range(3))
    if data == DIGITS:
        assert report(first)["workers"] == 1
    else:
        assert data in failure(first)
    assert [finish(other)[0] for other in others] == [0, 0]
    assert [path.name for path in tmp_path.iterdir()] == ["secrets"]
