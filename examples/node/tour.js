// A tour of Shardwise from Node, on one thread and with no callback from C:
//
//   npm ci && node tour.js /path/to/libshardwise.so

import assert from "node:assert/strict";
import { setTimeout as sleep } from "node:timers/promises";

import * as sw from "./shardwise.js";

const NOW = sw.seconds(0);
const FOREVER = sw.seconds(-1);

/** Waits for `attempt` to give something, leaving the event loop free meanwhile. */
async function poll(attempt) {
  for (;;) {
    const result = attempt();
    if (result) return result;
    await sleep(1);
  }
}

/** Moves a matrix from rows to columns, and returns the second device's shard. */
function reshard(b) {
  const mesh = b.get("mesh", "sw_mesh_parse", "x=2");
  const byRows = b.get("layout", "sw_layout_parse", mesh, "x,-", 0);
  const byColumns = b.get("layout", "sw_layout_parse", mesh, "-,x", 0);
  const matrix = b.tensor([2, 4], 0, 1, 2, 3, 4, 5, 6, 7);
  const rows = b.get("dtensor", "sw_dtensor_from_array", matrix, byRows, 0);
  const columns = b.get("dtensor", "sw_dtensor_relayout", rows, null, byColumns, 0);
  return sw.elements(b.get("tensor", "sw_dtensor_component", columns, null, 1));
}

function updateVariable(b) {
  const v = b.get("variable", "sw_variable_create_from_tensor", null, b.tensor([2], 1, 2), null);
  sw.run("sw_variable_run", v, null, sw.OP_ASSIGN_ADD, null, b.tensor([2], 10, 20), 0, null);
  return sw.elements(b.get("tensor", "sw_variable_run", v, null, sw.OP_READ_VALUE, null, null, 0));
}

function* batchesOf(b, dataset) {
  const iterator = b.get("iterator", "sw_dataset_iterate", dataset);
  try {
    for (;;) {
      const batch = b.get("value", "sw_iterator_next", iterator, null);
      yield sw.elements(sw.call("void *", "sw_value_tensor", batch));
    }
  } catch (error) {
    if (error.code !== sw.CODE_OUT_OF_RANGE) throw error;
  }
}

/** Returns the last number of each batch. */
function iterate(b) {
  const numbers = b.get("dataset", "sw_dataset_range", 0, 10, 1);
  const batches = b.get("dataset", "sw_dataset_batch", numbers, 4, 0);
  return Array.from(batchesOf(b, batches), (batch) => batch.at(-1));
}

/** Runs each replica as an async function. They take turns at the collective. */
async function allReduce(b) {
  const mesh = b.get("mesh", "sw_mesh_parse", "x=4");
  const run = b.get("replicas", "sw_replicas_create", null, mesh, null, null);
  const done = new Uint8Array(1);
  const sums = await Promise.all(
    [0, 1, 2, 3].map(async (index) => {
      const replica = b.get("replica", "sw_replicas_open", run, index);
      sw.run("sw_replica_start", replica, sw.COLLECTIVE_ALL_REDUCE, b.tensor([], index + 1), null);
      const sum = await poll(() => b.get("tensor", "sw_replica_wait", replica, NOW, done));
      sw.run("sw_replica_finish", replica, null);
      return sw.elements(sum)[0];
    }),
  );
  sw.run("sw_replicas_join", run, FOREVER, done);
  return sums;
}

/** Starts this program again as a worker, and has it square a number. */
async function schedule(b) {
  const options = sw.clusterOptions(1, [...process.argv, "worker"]);
  const cluster = b.get("cluster", "sw_cluster_start_local", options);
  const coordinator = b.get("coordinator", "sw_coordinator_create", cluster, null);
  const square = b.get("function", "sw_function_from_name", "square");
  const args = b.get("value", "sw_value_create_tuple", [b.get("value", "sw_value_create_int", 7)]);
  const later = await poll(() =>
    b.get("remote_value", "sw_coordinator_schedule", coordinator, square, args, null, NOW),
  );
  const result = await poll(() => b.get("value", "sw_remote_value_get", later, NOW));
  return [sw.call("int64_t", "sw_value_int", result)];
}

/** A worker takes tasks and finishes them itself, so the library never calls into JavaScript. */
function serve(b) {
  const functions = { square: (n) => n * n };
  const server = b.get("server", "sw_server_create", sw.ROLE_FROM_ENV, "", null);
  const each = new sw.Block();
  for (let task; (task = each.get("task", "sw_server_take_task", server, FOREVER)); each.close()) {
    const name = sw.call("str", "sw_function_name", sw.call("void *", "sw_task_function", task));
    const first = sw.call("void *", "sw_value_item", sw.call("void *", "sw_task_args", task), 0);
    const result = functions[name](sw.call("int64_t", "sw_value_int", first));
    sw.run("sw_task_finish", task, each.get("value", "sw_value_create_int", result));
  }
}

async function inBlock(body) {
  const block = new sw.Block();
  try {
    return await body(block);
  } finally {
    block.close();
  }
}

async function check(name, step, want) {
  const got = await inBlock(step);
  assert.deepEqual(got, want);
  console.log(name, got);
}

const [path, role] = process.argv.slice(2);
assert(path, "usage: node tour.js /path/to/libshardwise.so");
sw.load(path);
if (role === "worker") {
  await inBlock(serve);
} else {
  await check("reshard", reshard, [2, 3, 6, 7]);
  await check("variable", updateVariable, [11, 22]);
  await check("dataset", iterate, [3, 7, 9]);
  await check("all-reduce", allReduce, [10, 10, 10, 10]);
  await check("schedule", schedule, [49]);
}
