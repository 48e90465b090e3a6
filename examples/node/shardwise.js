// A minimal binding. The C ABI is regular enough that one function can call any part of it.

import koffi from "koffi";

// Constants of the C headers.
const ABI_MAJOR = 1;
const DTYPE_INT64 = 5;
export const CODE_OUT_OF_RANGE = 11;
export const OP_READ_VALUE = 1;
export const OP_ASSIGN_ADD = 3;
export const COLLECTIVE_ALL_REDUCE = 1;
export const ROLE_FROM_ENV = 0;

/** Marks a number as a timeout, which C takes as a double. */
export const seconds = (count) => ({ type: "double", value: count });

/** The start of sw_local_cluster_options. Fields that are left off are defaults. */
const ClusterOptions = koffi.struct({
  struct_size: "size_t",
  workers: "int32_t",
  parameter_servers: "int32_t",
  worker_command: "const char **",
  worker_command_count: "size_t",
});

export const clusterOptions = (workers, command) => ({
  type: koffi.pointer(ClusterOptions),
  value: {
    struct_size: koffi.sizeof(ClusterOptions),
    workers,
    parameter_servers: 0,
    worker_command: command,
    worker_command_count: command.length,
  },
});

let library;

export function load(path) {
  library = koffi.load(path);
  const major = new Int32Array(1);
  call("void", "sw_abi_version", major, null);
  if (major[0] !== ABI_MAJOR) throw new Error(`${path} has ABI version ${major[0]}`);
}

/** An argument as C parameters. A string or an array becomes a pointer and a length. */
function parameters(arg) {
  if (typeof arg === "string") return [Buffer.from(arg), Buffer.byteLength(arg)].flatMap(parameters);
  if (Array.isArray(arg)) return [BigInt64Array.from(arg, BigInt), arg.length].flatMap(parameters);
  if (arg?.type) return [arg];
  return [{ type: typeof arg === "number" ? "int64_t" : "void *", value: arg }];
}

/** Calls a C function that returns `result`. */
export function call(result, name, ...args) {
  const all = args.flatMap(parameters);
  const types = all.map(({ type }) => type);
  return library.func(name, result, types)(...all.map(({ value }) => value));
}

/** Calls a C function that can fail. What it throws has the canonical `code`. */
export function run(name, ...args) {
  const error = call("void *", name, ...args);
  if (!error) return;
  const thrown = new Error(call("const char *", "sw_error_message", error));
  thrown.code = call("int32_t", "sw_error_code", error);
  call("void", "sw_error_release", error);
  throw thrown;
}

/** Owns handles until it is closed. */
export class Block {
  #releases = [];

  /** Calls a function whose last parameter gives a handle of the type sw_<kind>, or null. */
  get(kind, name, ...args) {
    const out = new BigUint64Array(1);
    run(name, ...args, out);
    this.#releases.unshift(() => call("void", `sw_${kind}_release`, out[0]));
    return out[0] || null;
  }

  tensor(shape, ...numbers) {
    const data = BigInt64Array.from(numbers, BigInt);
    return this.get("tensor", "sw_tensor_create", DTYPE_INT64, shape, data, data.byteLength);
  }

  close() {
    for (const release of this.#releases.splice(0)) release();
  }
}

export function elements(tensor) {
  const data = new BigInt64Array(call("size_t", "sw_tensor_byte_size", tensor) / 8);
  run("sw_tensor_read", tensor, data, data.byteLength);
  return Array.from(data, Number);
}
