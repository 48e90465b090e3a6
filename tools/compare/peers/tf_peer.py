"""TensorFlow: DTensor, DistributedVariable, tf.data and ClusterCoordinator."""

from __future__ import annotations

import functools
import os
import socket
import time
from typing import Any

import numpy as np

from tools.compare.arrays import (
    Array,
    TableForms,
    are_blocks,
    blocks,
    is_copy,
    is_uniform,
    matrix,
    measure_assign_add,
    measure_dataset,
    measure_packs,
    measure_table,
)
from tools.compare.cluster import (
    is_sevens,
    measure_ps_step,
    measure_recover,
    measure_schedule,
    run_cluster,
)
from tools.compare.peers import tf_training
from tools.compare.processes import children, role_command
from tools.compare.timing import measure, report, require
from tools.compare.workloads import (
    BATCH,
    BIG_BYTES,
    CLUSTER,
    DATASET_ROWS,
    HASH,
    LOCAL,
    NAP_SECONDS,
    PS_LOOKUPS,
    PS_ROWS,
    RANDOM_COUNT,
    REMOTE_TRAINING,
    WIDTH,
    Op,
    Wanted,
)


def run(wanted: Wanted) -> None:
    if set(wanted) & {*CLUSTER, *REMOTE_TRAINING}:
        run_cluster("tf", tf_coordinator, wanted)
    if set(wanted) & set(LOCAL):
        run_tf_local(wanted)
    if set(wanted) & set(HASH):
        tf_training.run_locally(wanted)


def run_tf_local(wanted: Wanted) -> None:
    import tensorflow as tf
    from tensorflow.dtensor.python import numpy_util
    from tensorflow.experimental import dtensor
    from tensorflow.python.distribute import values_v2

    cpu = tf.config.list_physical_devices("CPU")[0]
    tf.config.set_logical_device_configuration(cpu, [tf.config.LogicalDeviceConfiguration()] * 8)
    grid = dtensor.create_mesh([("x", 2), ("y", 4)], device_type="CPU")
    line = dtensor.create_mesh([("x", 8)], device_type="CPU")
    layouts = {
        (2, 4): dtensor.Layout(["x", "y"], grid),
        (8, 1): dtensor.Layout(["x", dtensor.UNSHARDED], line),
        (1, 8): dtensor.Layout([dtensor.UNSHARDED, "x"], line),
    }
    big = matrix()

    def ready(tensor: Any) -> list[memoryview]:
        """DTensor runs asynchronously: this waits for each shard, without copying it."""
        return [memoryview(shard) for shard in dtensor.unpack(tensor)]

    def pack_forms(array: Array, mesh: tuple[int, int]) -> dict[str, Op]:
        return {
            "pack_numpy": lambda: ready(numpy_util.pack_numpy(array, layouts[mesh])),
            "pack(views)": lambda: ready(dtensor.pack(blocks(array, mesh), layouts[mesh])),
        }

    measure_packs("tf", wanted, pack_forms)
    if "gather_2d" in wanted:
        packed = numpy_util.pack_numpy(big, layouts[2, 4])
        forms = {
            "to_numpy": lambda: numpy_util.to_numpy(packed),
            "unpacked_to_numpy(views)": lambda: numpy_util.unpacked_to_numpy(
                [np.asarray(shard) for shard in ready(packed)], layouts[2, 4]
            ),
        }
        measure("tf", "gather_2d", forms, lambda op: is_copy(op(), big))
    if "relayout" in wanted:
        by_rows = numpy_util.pack_numpy(big, layouts[8, 1])
        traced = tf.function(lambda x: dtensor.relayout(x, layouts[1, 8]))
        forms = {
            "eager": lambda: ready(dtensor.relayout(by_rows, layouts[1, 8])),
            "tf.function": lambda: ready(traced(by_rows)),
        }
        measure("tf", "relayout", forms, lambda op: are_blocks(op(), big, (1, 8)))
    if "random_uniform" in wanted:
        seed = tf.constant([1, 2])
        forms = {"philox": lambda: tf.random.stateless_uniform([RANDOM_COUNT], seed, alg="philox")}
        measure("tf", "random_uniform", forms, is_uniform)

    def variable(value: Any) -> Any:
        """Has two replicas; an update reaches only the current one."""
        replicas = []
        for device in ("CPU:0", "CPU:1"):
            with tf.device(device):
                replicas.append(tf.Variable(value))
        return values_v2.DistributedVariable(replicas)

    def table_forms(values: Any, updates: Any) -> TableForms:
        table = variable(values)

        def scatter(rows: Any, updates: Any) -> None:
            table.scatter_add(tf.IndexedSlices(updates, rows))

        traced = tf.function(scatter)
        scatters = {
            "eager": lambda rows: scatter(rows, updates),
            "tf.function": lambda rows: traced(rows, updates),
            "raw op": lambda rows: tf.raw_ops.ResourceScatterAdd(
                resource=table.handle, indices=rows, updates=updates
            ),
        }
        reads = {"eager": table.sparse_read, "tf.function": tf.function(table.sparse_read)}
        return table.read_value, scatters, reads

    measure_table("tf", wanted, tf.constant, table_forms)
    if "assign_add_small" in wanted:
        value, ones = variable(tf.zeros(16)), tf.ones(16)
        forms = {
            "eager": lambda: value.assign_add(ones),
            "read_value=False": lambda: value.assign_add(ones, read_value=False),
            "tf.function": tf.function(lambda: value.assign_add(ones)).get_concrete_function(),
        }
        measure_assign_add("tf", forms, value.numpy)

    def dataset_forms(images: Array, labels: Array) -> dict[str, Op]:
        x, y = tf.constant(images), tf.constant(labels)
        slices = tf.data.Dataset.from_tensor_slices((x, y)).shuffle(DATASET_ROWS).batch(BATCH)
        order = tf.data.Dataset.range(1).map(lambda _: tf.random.shuffle(tf.range(DATASET_ROWS)))
        gathered = order.rebatch(BATCH).map(lambda i: (tf.gather(x, i), tf.gather(y, i)))
        return {"from_tensor_slices": slices.__iter__, "gather per batch": gathered.__iter__}

    if "dataset_batches" in wanted:
        measure_dataset("tf", dataset_forms)


def tf_server(cluster: dict[str, list[str]], job: str, index: int) -> None:
    import tensorflow as tf

    tf.distribute.Server(tf.train.ClusterSpec(cluster), job, index, protocol="grpc").join()


def tf_coordinator(wanted: Wanted, started: float) -> None:
    listeners = [socket.create_server(("127.0.0.1", 0)) for _ in range(4)]
    chief, ps, *workers = [f"127.0.0.1:{s.getsockname()[1]}" for s in listeners]
    for listener in listeners:
        listener.close()
    cluster = {"chief": [chief], "ps": [ps], "worker": workers}
    os.environ["GRPC_FAIL_FAST"] = "use_caller"  # As TensorFlow's tutorial advises.
    tasks = (("worker", 0), ("worker", 1), ("ps", 0))
    with children(role_command(tf_server, cluster, *task) for task in tasks) as servers:
        tf_cluster_workloads(wanted, started, cluster, servers[0].pid)
    os._exit(0)  # TensorFlow's exit handlers would wait for the servers.


def tf_cluster_workloads(
    wanted: Wanted, started: float, cluster: dict[str, list[str]], worker_pid: int
) -> None:
    import tensorflow as tf
    from tensorflow.python.data.experimental.ops import testing

    tf.get_logger().setLevel("CRITICAL")
    resolver = tf.distribute.cluster_resolver.SimpleClusterResolver(
        tf.train.ClusterSpec(cluster), rpc_layer="grpc"
    )
    strategy = tf.distribute.ParameterServerStrategy(resolver)
    coordinator = tf.distribute.coordinator.ClusterCoordinator(strategy)

    def finish(pending: list[Any]) -> list[Any]:
        coordinator.join()
        return [value.fetch() for value in pending]

    def run(function: Op, count: int) -> list[Any]:
        pending = [coordinator.schedule(function) for _ in range(count)]
        return finish(pending) if count > 1 else [pending[0].fetch()]

    one = tf.function(lambda: tf.constant(1))
    require(run(one, 1) == [1], "cluster_start")
    if "cluster_start" in wanted:
        report("tf", "cluster_start", time.monotonic() - started)
    measure_schedule("tf", wanted, {"tf.function": functools.partial(run, one)})
    if "ps_step" in wanted:
        with strategy.scope():
            table = tf.Variable(tf.ones([PS_ROWS, WIDTH]))

        def step() -> None:
            rows = tf.random.uniform([PS_LOOKUPS], 0, PS_ROWS, tf.int64)
            table.scatter_add(tf.IndexedSlices(tf.sign(table.sparse_read(rows)), rows))

        forms: dict[str, Op] = {"tf.function": functools.partial(run, tf.function(step))}
        measure_ps_step("tf", forms, lambda: table.numpy().sum(dtype=np.float64))
    tf_training.run_on_cluster(wanted, strategy, coordinator)
    if "fetch_64mb" in wanted:
        fill, seven = tf.function(lambda x: tf.fill([BIG_BYTES // 4], x)), tf.constant(7.0)
        forms = {
            "fetch": lambda: coordinator.schedule(fill, (seven,)).fetch(),
            "get": lambda: np.asarray(memoryview(coordinator.schedule(fill, (seven,)).get())),
        }
        measure("tf", "fetch_64mb", forms, is_sevens)
    if "recover" in wanted:

        def nap(x: Any) -> Any:
            sleep = testing.sleep(int(NAP_SECONDS * 1e6))
            return tf.data.Dataset.from_tensors(x).apply(sleep).get_single_element()

        traced = tf.function(nap)
        measure_recover(
            "tf", lambda i: coordinator.schedule(traced, (tf.constant(i),)), finish, worker_pid
        )
