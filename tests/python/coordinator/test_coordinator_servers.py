import os
import signal
import subprocess
import sys

import pytest
from coordinator_support import CREDENTIALS, eventually, raises

import shardwise as sw

PLUGIN = r"""
#include "shardwise/function.h"
static sw_error* twice(void* data, const sw_scope* scope, const sw_value* args, sw_value** out) {
  return sw_value_create_int(2 * sw_value_int(sw_value_item(args, 0)), out);
}
sw_error* sw_plugin_init(void) {
  sw_function* function = NULL;
  sw_error* error = sw_function_create("twice", 5, twice, NULL, NULL, &function);
  if (error == NULL) error = sw_register_function("twice", 5, function);
  sw_function_release(function);
  return error;
}
"""


def test_one_thread_can_be_both_coordinator_and_worker():
    with (
        sw.Server("worker", credentials=CREDENTIALS) as worker,
        sw.Server("ps", credentials=CREDENTIALS) as ps,
    ):
        coordinator = sw.ClusterCoordinator(sw.Cluster([worker.address], [ps.address], CREDENTIALS))
        total = coordinator.create_variable(0)
        assert worker.take_task(0) is None
        good, bad = (coordinator.schedule("add", (total,), {"by": by}) for by in (2, 30))

        task = worker.take_task()
        assert (task.name, task.kwargs, sw.current_task()) == ("add", {"by": 2}, None)
        with raises("FAILED_PRECONDITION", "scheduled function's scope"):
            task.args[0].read_value()
        with task.scope:
            assert sw.current_task().worker == "worker:0"
            task.args[0].assign_add(2)
            task.finish("done")
            with raises("FAILED_PRECONDITION", "has ended"):
                total.assign_add(1)
        with raises("FAILED_PRECONDITION", "already finished"):
            task.finish()

        task = worker.take_task()
        with task.scope:
            total.assign_add(30)
            with raises("FAILED_PRECONDITION", "inside a function"):
                iter(coordinator.create_per_worker_dataset(sw.Dataset.range(1)))
        task.fail(sw.AbortedError("on purpose"))
        with raises("ABORTED", "on purpose"):
            bad.fetch()
        assert (good.fetch(), total.read_value()) == ("done", 2)

        assert sw.query_status(ps.address, CREDENTIALS)["commits"] == 1
        with raises("FAILED_PRECONDITION", "no tasks"):
            ps.take_task()
        worker.drain()
        assert worker.run()
        coordinator.close()


def test_a_wrong_token_fails_at_once_and_nothing_runs():
    with sw.Server("worker", credentials=CREDENTIALS) as worker:
        wrong = sw.Credentials(token="not the token of these tests")
        cluster = sw.Cluster([worker.address], [], wrong)
        with (
            sw.ClusterCoordinator(cluster, absence_timeout=1e4) as coordinator,
            raises("UNAUTHENTICATED"),
        ):
            coordinator.schedule(int).fetch()
        assert worker.take_task(0) is None


FORKING_PLUGIN = r"""
#include <signal.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>
#include "shardwise/function.h"
static sw_error* end_children(void* data, const sw_scope* scope, const sw_value* args,
                              sw_value** out) {
  int forked = 0, spawned = system("kill -TERM $$");
  pid_t child = fork();
  if (child == 0) _exit(sleep(10));
  kill(child, SIGTERM);
  waitpid(child, &forked, 0);
  return sw_value_create_bool(WTERMSIG(forked) == SIGTERM && WTERMSIG(spawned) == SIGTERM, out);
}
sw_error* sw_plugin_init(void) {
  sw_function* function = NULL;
  sw_error* error = sw_function_create("end", 3, end_children, NULL, NULL, &function);
  return error != NULL ? error : sw_register_function("end", 3, function);
}
"""


def compile_plugin(source, shardwise_tool, path):
    include = f"-I{shardwise_tool.parents[1]}/include"
    command = ["cc", "-shared", "-fPIC", "-xc", "-", include, "-o", path]
    subprocess.run(command, input=source, text=True, check=True)


def test_sigterm_ends_the_children_of_a_plugin(shardwise_tool, tmp_path):
    compile_plugin(FORKING_PLUGIN, shardwise_tool, tmp_path / "forks.so")
    command = [shardwise_tool, "serve", "--plugin", tmp_path / "forks.so"]
    with sw.LocalCluster(workers=1, ps=0, worker_command=command) as cluster:
        assert sw.ClusterCoordinator(cluster).schedule("end").fetch() is True


@pytest.mark.parametrize("program", ["serve", "python"])
def test_a_served_plugin_its_status_and_its_drain(program, shardwise_tool, tmp_path):
    compile_plugin(PLUGIN, shardwise_tool, tmp_path / "twice.so")
    with raises("NOT_FOUND", "cannot load the plug-in"):
        sw.load_plugin(tmp_path / "absent.so")

    env = {**os.environ, "SHARDWISE_TOKEN": CREDENTIALS.token}
    start = (
        [shardwise_tool, "serve"]
        if program == "serve"
        else [sys.executable, "-m", "shardwise.worker"]
    )
    command = [*start, "--role", "worker", "--plugin", "twice.so"]
    with subprocess.Popen(
        command, env=env, cwd=tmp_path, stdout=subprocess.PIPE, text=True
    ) as server:
        try:
            address = server.stdout.readline().split()[-1]
            with sw.ClusterCoordinator(sw.Cluster([address], [], CREDENTIALS)) as coordinator:
                assert coordinator.schedule("twice", (21,)).fetch() == 42
                eventually(
                    lambda: (sw.query_status(address, CREDENTIALS)["coordinator"] or {}).get(
                        "succeeded"
                    )
                )
                shown = subprocess.check_output(
                    [shardwise_tool, "status", address], env=env, text=True
                )
                assert all(word in shown for word in ("worker:0", "queued", "retries", "rate"))
                server.send_signal(signal.SIGTERM)
                assert server.wait() == 0
        finally:
            server.kill()


def test_a_worker_without_python_says_how_to_start_one_with(shardwise_tool):
    cluster = sw.LocalCluster(workers=1, ps=0, worker_command=[shardwise_tool, "serve"])
    coordinator = sw.ClusterCoordinator(cluster)
    with cluster, raises("NOT_FOUND", "python -m shardwise.worker"):
        coordinator.schedule(lambda: 42).fetch()
