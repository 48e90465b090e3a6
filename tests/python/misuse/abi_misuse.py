"""Calls every function in the headers wrongly. It prints each call first, so a crash names it."""

import ctypes
import functools
import sys

import numpy as np

import shardwise as sw
from shardwise._core.abi import lib, raw
from tools.checks.abi import headers

declared = headers.declarations()
c = ctypes.CDLL(sw.library_path())
c.sw_error_message.argtypes = c.sw_error_release.argtypes = [ctypes.c_void_p]
c.sw_error_message.restype = ctypes.c_char_p

NO_SUCH_CONSTANT = 12345
# These would end or take over what the other calls need, or start MPI. Their NULLs are still tried.
CONSUMING = ("_release", "_close", "_stop", "_drain", "_cancel", "_finish", "_fail", "sw_mpi_")


def ctype_of(base, stars=0):
    if stars > 0 or base in declared.callbacks:
        return ctypes.c_void_p
    if base in declared.structs:
        return struct_type(base)
    name = declared.aliases.get(base, base)
    named = {"void": None, "size_t": ctypes.c_size_t}
    return named[name] if name in named else getattr(ctypes, f"c_{name.removesuffix('_t')}")


@functools.cache
def struct_type(name):
    def field_type(field):
        element = ctype_of(field.base, field.stars)
        return element * int(field.length) if field.length else element

    fields = [(field.name, field_type(field)) for field in declared.structs[name]]
    return type(name, (ctypes.Structure,), {"_fields_": fields})


def make_handles():
    """Returns a live handle of each type."""
    credentials = sw.Credentials(token="secret")
    worker, server = (sw.Server(role, credentials=credentials) for role in ("worker", "ps"))
    cluster = sw.Cluster([worker.address], [server.address], credentials)
    coordinator = sw.ClusterCoordinator(cluster)
    remote_value = coordinator.schedule("any")
    array, mesh = np.zeros(2, np.float32), sw.Mesh({"x": 1})
    layout, dataset = sw.Layout(["x"], mesh), sw.Dataset.range(0, 100)
    plan = lib.sw_plan_create([2], layout, layout)
    replicas = lib.sw_replicas_create(None, mesh, (), None)
    saving = sw.save("saved.safetensors", {"x": array}, wait=False)
    saving.wait()
    handles = [
        saving,
        raw.sw_tensor_share(array),
        raw.sw_value_share((1,)),
        sw.Scope(),
        sw.Function(lambda *args: None),
        mesh,
        layout,
        plan,
        lib.sw_plan_transfers(plan),
        lib.sw_layout_boxes(layout, [2], 0),
        sw.pack_numpy(array, layout),
        lib.sw_random_create(lib.SW_DISTRIBUTION_UNIFORM, lib.SW_DTYPE_FLOAT32, [1, 2], None, None),
        sw.Variable(array),
        sw.LazyVariableTracker(),
        sw.Table(2, sw.SGD(0.1)),
        sw.pull(sw.Variable(array, optimizer=sw.SGD(0.1))),
        replicas,
        lib.sw_replicas_open(replicas, 0),
        lib.sw_current_frame(lib.sw_scope_with_frame(None, "frame")),
        lib.sw_group_create(0, 1, lambda *args: None),
        dataset,
        iter(dataset),
        lib.sw_rules_create(mesh, ["*=x"], 0),
        lib.sw_checkpoint_open("saved.safetensors", None),
        sw.Program("func.func @main() { return }"),
        cluster,
        server,
        worker,
        coordinator,
        remote_value,
        worker.take_task(60),
        coordinator.create_per_worker_variable(array),
    ]
    return handles, {handle._ctype: handle for handle in handles}


def first_constant(alias):
    """Returns a valid value of an enum."""
    return {"sw_dtype": lib.SW_DTYPE_FLOAT32}.get(alias, 1)


def plausible(parameter, by_type, kept):
    """Returns an argument that is safe, if not sensible. Arrays have one element."""
    base, stars = parameter.base, parameter.stars
    if stars == 0:
        if base in declared.callbacks or base == "double":
            return 0
        return first_constant(base) if base in declared.aliases else 1
    if (base in by_type and parameter.const) or (base in by_type and stars == 1):
        address = by_type[base]._address
        if stars == 1:
            return address
        kept.append(buffer := ctypes.c_void_p(address))
    elif (
        (stars == 1 and (base in declared.handles or base.startswith("DL")))
        or base in declared.structs
        or parameter.name in ("user_data", "comm_address")
    ):
        return 0
    elif base == "char" and parameter.const:
        kept.append(buffer := ctypes.c_char_p(b"x") if stars == 2 else ctypes.c_int64(ord("x")))
    else:
        kept.append(buffer := (ctypes.c_int64 * 32)(*[int(parameter.const)] * 32))
    return ctypes.addressof(buffer)


def call(name, arguments, what):
    """Returns the message of the function's error, or OK; None if it cannot fail."""
    print(name, what, flush=True)
    prototype, function = declared.functions[name], c[name]
    function.argtypes = [ctype_of(p.base, p.stars) for p in prototype.parameters]
    function.restype = ctype_of(prototype.result.base, prototype.result.stars)
    result = function(*arguments)
    if prototype.result.base != "sw_error":
        return None
    message = c.sw_error_message(result).decode(errors="replace") if result else "OK"
    c.sw_error_release(result)
    return message


def struct_variants(name):
    """Yields a struct of each wrong size, and whether it must be refused."""
    words = ctypes.sizeof(struct_type(name)) // 8
    for size, tail, refused in [(0, 0, True), (2**40, 0, True), (8 * words + 8, 1, True)] + [
        (8 * n, 0, False) for n in (1, words + 1)
    ]:
        yield (ctypes.c_uint64 * (words + 1))(size, *[0] * (words - 1), tail), refused


def wrong_fields(name):
    """Yields a struct with one field that must be refused, and that field's name."""
    for field in declared.structs[name]:
        struct = struct_type(name)(struct_size=ctypes.sizeof(struct_type(name)))
        if field.name == "reserved":
            struct.reserved[-1] = 1
        elif field.base in declared.aliases:
            setattr(struct, field.name, NO_SUCH_CONSTANT)
        elif field.base == "size_t" and field.name != "struct_size":
            setattr(struct, field.name, 1)  # The length of a NULL array.
        else:
            continue
        yield struct, field.name


def misuse(name, by_type):
    """Yields a description of each wrong call that was accepted."""
    parameters = declared.functions[name].parameters
    outcome = call(name, [0] * len(parameters), "all zero")
    subject = parameters[0] if parameters else None
    takes_handle = subject and subject.stars == 1 and subject.base in declared.handles
    if outcome == "OK" and takes_handle and subject.base != "sw_scope":
        yield "NULL handle"
    if any(part in name for part in CONSUMING):
        return
    for index, parameter in enumerate(parameters):

        def attempt(value, index=index, parameter=parameter):
            kept = []
            arguments = [plausible(p, by_type, kept) for p in parameters]
            arguments[index] = value
            return call(name, arguments, f"{parameter.name}={value}")

        if parameter.base in declared.structs:
            for struct, refused in struct_variants(parameter.base):
                outcome = attempt(ctypes.addressof(struct))
                blamed = "struct_size" in outcome or "does not know" in outcome
                if outcome == "OK" if refused else blamed:
                    yield f"struct_size={struct[0]} gave {outcome}"
            for struct, field in wrong_fields(parameter.base):
                if attempt(ctypes.addressof(struct)) == "OK":
                    yield f"a wrong {field}"
        elif parameter.stars > 0:
            attempt(0)
        elif parameter.base in declared.aliases:
            wrong = [attempt(value) for value in (-1, NO_SUCH_CONSTANT)]
            if "OK" in wrong:
                yield f"{parameter.name} out of range"
        elif parameter.base in ("int32_t", "int64_t"):
            bits = 8 * ctypes.sizeof(ctype_of(parameter.base))
            for value in (-1, 0, 2 ** (bits - 1) - 1, -(2 ** (bits - 1))):
                attempt(value)
        elif parameter.base == "double":
            attempt(float("nan"))
        elif parameter.name in ("index", "dim"):
            attempt(2**64 - 1)


if __name__ == "__main__":
    _kept, by_type = make_handles()
    assert declared.handles - set(by_type) == {"sw_error"}
    accepted = [f"{name}: {what}" for name in declared.functions for what in misuse(name, by_type)]
    sys.exit("\n".join(accepted) or 0)
