"""Counts rows on real Ray while a worker is killed. Run it only in a loopback-only namespace."""

import os
import signal
import socket
from pathlib import Path

import ray
from cluster_support import eventually

import shardwise as sw
from tools.trials.counting import CountingRun

assert [name for _, name in socket.if_nameindex()] == ["lo"]
# Without these two, Ray asks cloud metadata addresses where it is and what accelerators it has.
Path.home().joinpath("ray_bootstrap_config.yaml").write_text("provider: {type: local}\n")
accelerators = dict.fromkeys(("TPU", "HPU", "NPU", "RBLN", "neuron_cores"), 0)
ray.init(
    address="local",
    num_cpus=2,
    num_gpus=0,
    resources={"slot": 2, **accelerators},
    object_store_memory=100 << 20,
    include_dashboard=False,
    logging_level="ERROR",
    _node_ip_address="127.0.0.1",
    _temp_dir=str(Path.home() / "ray"),
)
with (
    sw.RayCluster(workers=2, ps=1, resources={"slot": 1}) as cluster,
    sw.ClusterCoordinator(cluster) as coordinator,
):
    before = {member.address for member in cluster.members}
    victim = coordinator.schedule(os.getpid).fetch()
    run = CountingRun(coordinator, steps=200, nap=0.01)
    run.start_epoch()[20].fetch()
    os.kill(victim, signal.SIGKILL)
    eventually(lambda: {member.address for member in cluster.members} - before - {""})
    eventually(lambda: all(worker["state"] == "up" for worker in coordinator.status()["workers"]))
    run.start_epoch()
    print(run.finish())
eventually(lambda: ray.available_resources().get("slot") == 2)
print("resources returned")


@ray.remote(num_cpus=0, max_retries=-1, retry_exceptions=[sw.UnavailableError])
def train(job):
    with (
        sw.RayCluster(workers=1, ps=2) as cluster,
        sw.ClusterCoordinator(cluster, job=job, replicas=2) as coordinator,
    ):
        total = coordinator.create_variable(0, name="total")
        for epoch in ("first", "second"):
            coordinator.map(
                lambda n: total.assign_add(n), range(10), keep_results=False, name=epoch
            )
            coordinator.join()
            if coordinator.resumed is None:
                coordinator.checkpoint()
                os.kill(os.getpid(), signal.SIGKILL)
        return f"a total of {total.read_value()} from a {coordinator.resumed}"


print(ray.get(train.remote(Path.home() / "job")))

keyless = sw.Credentials.generate(Path.home() / "keyless")
Path(keyless.folder, "tls.key").unlink()
try:
    sw.RayCluster(workers=1, ps=0, credentials=keyless)
except sw.UnavailableError as error:
    print(error)
ray.shutdown()
