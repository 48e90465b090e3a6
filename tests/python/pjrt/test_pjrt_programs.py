"""StableHLO programs on a real plug-in's devices."""

import subprocess
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from pjrt_support import devices, plugin_path
from values.variable_model import refused

import shardwise as sw

# (total, x) -> (total + the sum of every replica's x, x * x). It may consume both arguments.
ACCUMULATE = """
func.func @main(%total: tensor<2xi32> {tf.aliasing_output = 0 : i32},
                %x: tensor<2xi32> {tf.aliasing_output = 1 : i32})
    -> (tensor<2xi32>, tensor<2xi32>) {
  %sum = "stablehlo.all_reduce"(%x) ({
    ^bb0(%a: tensor<i32>, %b: tensor<i32>):
      %c = stablehlo.add %a, %b : tensor<i32>
      stablehlo.return %c : tensor<i32>
  }) {replica_groups = dense<[[0, 1, 2, 3]]> : tensor<1x4xi64>} : (tensor<2xi32>) -> tensor<2xi32>
  %new = stablehlo.add %total, %sum : tensor<2xi32>
  %square = stablehlo.multiply %x, %x : tensor<2xi32>
  return %new, %square : tensor<2xi32>, tensor<2xi32>
}"""
RAMP = np.arange(8, dtype="i4")


@pytest.fixture
def mesh():
    return sw.Mesh({"x": 4}, devices=devices()[::-1])


@pytest.fixture
def total():
    with sw.mirrored_variables(devices()):
        return sw.Variable(shape=(2,), dtype="int32")


def test_binds_tensors_and_variables(mesh, total):
    program = sw.Program(ACCUMULATE, updates=[0])
    x = sw.pack_numpy(RAMP, sw.Layout(["x"], mesh))
    with ThreadPoolExecutor(3) as pool:
        runs = list(pool.map(lambda _: sw.replicate(program, mesh, total, x), range(6)))
    assert all(np.array(results).ravel().tolist() == list(RAMP**2) for results in runs)
    assert [list(part) for part in total.variables] == [[72, 96]] * 4
    assert sw.to_numpy(x).tolist() == list(RAMP)


def test_updates_a_sharded_variable_from_host_inputs(mesh):
    table = sw.ShardedVariable(RAMP, sw.Layout(["x"], mesh))
    for ones in (np.ones(2, "i4"), sw.Variable([1, 1], dtype="int32")):
        sw.replicate(sw.Program(ACCUMULATE, updates=[0]), mesh, table, ones)
    assert list(table) == list(RAMP + 8)


def test_without_updates_variables_stay(mesh, total):
    total.broadcast([1, 2])
    results = sw.replicate(ACCUMULATE, mesh, {"b": total, "a": total})
    assert np.array(results[3]).tolist() == [[5, 10], [1, 4]]
    assert list(total) == [1, 2]


def test_refusals_change_nothing(mesh, total):
    program, two = sw.Program(ACCUMULATE, updates=[0]), np.ones(2, "i4")
    elsewhere = sw.pack_numpy(RAMP, sw.Layout(["x"], sw.Mesh({"x": 4})))
    for inputs, text in [
        ((total,), "takes 2 inputs, not 1"),
        ((total, np.ones(2, "f4")), r"input 1: the program takes int32\[2\].* has float32\[2\]"),
        ((total, 0.5), "int32 cannot hold the number 0.5"),
        ((two, two), "must be a variable"),
        ((sw.Variable(two), two), "needs a component on"),
        ((total, total), "given twice"),
        ((total, elsewhere), "another mesh"),
    ]:
        with refused(text):
            sw.replicate(program, mesh, *inputs)
    with refused("PJRT plug-in's devices"):
        sw.replicate(program, sw.Mesh({"x": 4}), total, two)
    with refused("no input 5"):
        sw.replicate(sw.Program(ACCUMULATE, updates=[5]), mesh, total, two)
    for code, size in ((ACCUMULATE, 2), ("not a program", 4)):
        with pytest.raises(sw.Error, match="PJRT"):
            sw.replicate(code, sw.Mesh({"x": size}, devices=devices()[:size]), two, two)
    assert not total.reduce("sum").any()


def test_what_would_come_out_wrong_is_refused(mesh):
    bounded = "tensor<?xi32, #stablehlo.bounds<2>>"
    shorten = f"""
        func.func @main(%x: tensor<2xi32>, %n: tensor<i32>) -> {bounded} {{
          %r = stablehlo.set_dimension_size %x, %n, dim = 0
              : (tensor<2xi32>, tensor<i32>) -> {bounded}
          return %r : {bounded}
        }}"""
    with refused("dynamic shape"):
        sw.replicate(shorten, mesh, np.ones(2, "i4"), 1)
    identity = "func.func @main(%x: tensor<i8>) -> tensor<i8> { return %x : tensor<i8> }"
    with refused("int8 cannot hold the number 300"):
        sw.replicate(identity, mesh, 300)


def test_a_device_out_of_memory():
    huge = f"tensor<{2**50}xi8>"
    code = f"""func.func @main(%x: tensor<i8>) -> (tensor<i8>, {huge}) {{
      %y = stablehlo.broadcast_in_dim %x, dims = [] : (tensor<i8>) -> {huge}
      %z = stablehlo.add %x, %x : tensor<i8>
      return %z, %y : tensor<i8>, {huge}
    }}"""
    variable = sw.Variable(np.int8(3), devices()[0])
    with pytest.raises(sw.Error, match="(?i)out of memory"):
        sw.replicate(sw.Program(code, [0]), sw.Mesh({"x": 1}, devices=devices()[:1]), variable)
    assert int(variable) == 3


def test_the_training_example(build_c_example):
    output = subprocess.check_output([build_c_example("pjrt_training"), plugin_path()], text=True)
    assert output.endswith("weights: 2.000 -3.000 0.500\n")


@pytest.mark.frameworks
@pytest.mark.parametrize("form", ["export", "text"])
@pytest.mark.parametrize("manual", [False, True], ids=["jit", "shard_map"])
def test_a_step_exported_from_jax(mesh, form, manual):
    import jax

    def step(w, _unused, x):
        total = x.sum(axis=0) * w
        return w + (jax.lax.psum(total, "x") if manual else total), x @ w

    grid = jax.sharding.AbstractMesh((4,), ("x",))
    whole, rows = (jax.NamedSharding(grid, spec) for spec in (jax.P(), jax.P("x")))
    if manual:
        specs = {
            "in_specs": (whole.spec, whole.spec, rows.spec),
            "out_specs": (whole.spec, rows.spec),
        }
        step = jax.shard_map(step, mesh=grid, **specs)
    jitted = jax.jit(step, out_shardings=(whole, rows), donate_argnums=0)
    shapes = [((3,), whole), ((), whole), ((8, 3), rows)]
    exported = jax.export.export(jitted, platforms=["cpu"])(
        *(jax.ShapeDtypeStruct(shape, "float32", sharding=where) for shape, where in shapes)
    )
    w, x = np.float32([1, 2, 3]), np.arange(24, dtype="f4").reshape(8, 3)
    with sw.mirrored_variables(devices()):
        weights = sw.Variable(w)
    inputs = [weights, 0.0, sw.pack_numpy(x, sw.Layout(["x", None], mesh))]
    program = sw.Program(exported, updates=[0])
    if form == "text":
        program = sw.Program(exported.mlir_module(), updates=[0])
        inputs = [inputs[i] for i in exported.module_kept_var_idx]

    results = sw.replicate(program, mesh, *inputs)
    assert np.concatenate([own for (own,) in results]).tolist() == list(x @ w)
    assert [list(part) for part in weights.variables] == [list(w + x.sum(axis=0) * w)] * 4
    with refused("is for 4 devices, but the mesh has 2"):
        sw.replicate(program, sw.Mesh({"x": 2}, devices=devices()[:2]), *inputs)
