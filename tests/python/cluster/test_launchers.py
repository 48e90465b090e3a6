import contextlib
import json
import os
import signal
import sys
from pathlib import Path

import pytest
from cluster_support import eventually, private_network, run, started

import shardwise as sw

# One program for every rank.
PROGRAM = """
import shardwise as sw
from tools.trials.counting import CountingRun

if sw.role_from_env() != "coordinator":
    sw.Server().run()
else:
    with sw.Cluster.from_env() as cluster, sw.ClusterCoordinator(cluster) as coordinator:
        run = CountingRun(coordinator, steps=20)
        run.start_epoch()
        print(*(member.name for member in cluster.members), run.finish())
"""


@pytest.fixture
def environment(tmp_path, checkout):
    sw.Credentials.generate(tmp_path / "secrets")
    path = ":".join([str(checkout), *sys.path])
    return {"SHARDWISE_CREDENTIALS": str(tmp_path / "secrets"), "PYTHONPATH": path}


def test_mpiexec_runs_train_and_the_job_ends(shardwise_tool, environment, tmp_path):
    command = ["mpiexec", "-n", 1, shardwise_tool, "train", "--json", "--epochs", 5]
    command += [":", "-n", 3, shardwise_tool, "serve"]
    result = run(*private_network(), *command, env=environment, cwd=tmp_path)
    assert result.returncode == 0, result.stderr
    assert json.loads(result.stdout)["test_accuracy"] > 0.85
    assert [path.name for path in tmp_path.iterdir()] == ["secrets"]


def test_slurms_variables(environment, tmp_path):
    step = {"SLURM_JOB_ID": "7", "SLURM_STEP_NUM_TASKS": "4", "SLURM_STEP_NUM_NODES": "1"}
    with contextlib.ExitStack() as stack:
        ranks = []
        for rank in range(4):
            env = environment | step | {"SLURM_PROCID": str(rank), "SHARDWISE_PS": "2"}
            command = [sys.executable, *(["-m", "shardwise.worker"] if rank else ["-c", PROGRAM])]
            ranks.append(stack.enter_context(started(*command, env=env, cwd=tmp_path)))
        assert ranks[0].stdout.read().startswith("ps:0 ps:1 worker:0 160 rows counted exactly 1")
        assert [rank.wait() for rank in ranks] == [0] * 4


def test_a_server_does_not_wait_for_ever_for_its_coordinator(shardwise_tool, environment, tmp_path):
    launch = {"PMI_RANK": "1", "PMI_SIZE": "3", "MPI_LOCALNRANKS": "3"}
    env = environment | launch | {"SHARDWISE_COORDINATOR_TIMEOUT": "1"}
    assert (
        "no sign of the coordinator" in run(shardwise_tool, "serve", env=env, cwd=tmp_path).stderr
    )


@pytest.mark.parametrize(
    ("workers", "index"), [(["127.0.0.1:2224"], 0), ({"1": "127.0.0.1:2224"}, "1")]
)
def test_tf_config(environment, tmp_path, workers, index):
    cluster = {"chief": ["localhost:2222"], "ps": ["localhost:2223"], "worker": workers}
    cluster["evaluator"] = ["localhost:2225"]
    script = [
        f"TF_CONFIG='{json.dumps({'cluster': cluster, 'task': {'type': job, 'index': i}})}' \"$@\""
        for job, i in (("ps", 0), ("worker", index), ("chief", 0))
    ]
    command = ["sh", "-c", " & ".join(script), "sh", sys.executable, "-c", PROGRAM]
    result = run(*private_network(), *command, env=environment, cwd=tmp_path)
    assert result.stdout.startswith(f"ps:0 worker:{index} 160 rows counted exactly 1"), (
        result.stderr
    )


@pytest.mark.parametrize(
    ("variables", "message"),
    [
        ({}, "no launcher"),
        ({"TF_CONFIG": "{"}, "TF_CONFIG: expected"),
        ({"TF_CONFIG": '{"cluster": {}, "task": {"type": "ps", "index": 1}}'}, "ps 1"),
        (
            {"TF_CONFIG": '{"cluster": {}, "task": {"type": "ps", "index": 0.5}}'},
            "not a task's index",
        ),
        ({"TF_CONFIG": '{"cluster": {"ps": "h:1"}, "task": {"type": "chief"}}'}, "not a list"),
        ({"PMI_RANK": "0", "PMI_SIZE": "2"}, "need 3"),
        ({"PMI_RANK": "9", "PMI_SIZE": "4"}, "PMI_RANK is '9'"),
        ({"PMI_RANK": "3", "PMI_SIZE": "4"}, "made this process a worker"),
        ({"PMI_RANK": "0", "PMI_SIZE": "4", "SHARDWISE_HOST": "node.invalid"}, "needs TLS"),
    ],
)
def test_a_wrong_launch_is_explained(monkeypatch, variables, message):
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    with pytest.raises(sw.Error, match=message):
        sw.Cluster.from_env(sw.Credentials(token="secret"))


def test_an_evaluator_is_neither_a_server_nor_the_coordinator(monkeypatch):
    monkeypatch.setenv("TF_CONFIG", '{"task": {"type": "evaluator", "index": 0}}')
    monkeypatch.setenv("SHARDWISE_TOKEN", "secret")
    assert sw.role_from_env() == "evaluator"
    for start in (sw.Server, sw.Cluster.from_env):
        with pytest.raises(sw.FailedPreconditionError, match="follow_job"):
            start()


def test_two_steps_of_one_allocation_meet_in_different_folders(
    shardwise_tool, environment, tmp_path
):
    job = {"SLURM_JOB_ID": "7", "SLURM_STEP_NUM_TASKS": "3", "SLURM_STEP_NUM_NODES": "1"}
    with contextlib.ExitStack() as stack:
        for step in "01":
            env = environment | job | {"SLURM_PROCID": "1", "SLURM_STEP_ID": step}
            stack.enter_context(started(shardwise_tool, "serve", env=env, cwd=tmp_path))
            eventually((tmp_path / f".shardwise-7.{step}/ps:0").exists)


def test_counts_are_exact_through_a_partition(checkout):
    result = run(*private_network(), sys.executable, "-m", "tools.trials.partition", cwd=checkout)
    assert "3200 rows counted exactly 2 each" in result.stdout, result.stderr


def test_a_job_under_rerun_outlives_a_process_of_each_role(
    shardwise_tool, environment, checkout, tmp_path
):
    step = {"SLURM_JOB_ID": "7", "SLURM_STEP_NUM_TASKS": "4", "SLURM_STEP_NUM_NODES": "1"}
    command = [checkout / "examples/rerun.sh", shardwise_tool, "train", "--json", "--epochs", 1000]
    command += ["--out", "run", "--resume", "--replicas", 2, "--save-every", 1000]
    with contextlib.ExitStack() as stack:
        ranks = []
        for rank in range(4):
            env = environment | step | {"SLURM_PROCID": str(rank), "SHARDWISE_PS": "2"}
            ranks.append(
                stack.enter_context(
                    started(*command, env=env, cwd=tmp_path, start_new_session=True)
                )
            )
            stack.callback(kill_group, ranks[-1].pid)
        eventually((tmp_path / "run/checkpoint").exists)
        for rank in (1, 0, 3):
            pid = ranks[rank].pid
            os.kill(int(Path(f"/proc/{pid}/task/{pid}/children").read_text()), signal.SIGKILL)
        report = json.loads(ranks[0].stdout.read())
        assert report["rows_trained"] == 1000 * report["train_rows"]
        assert report["resumed_from_step"] > 0
        assert [rank.wait() for rank in ranks] == [0] * 4


def kill_group(leader):
    with contextlib.suppress(ProcessLookupError):
        os.killpg(leader, signal.SIGKILL)
