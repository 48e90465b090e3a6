"""JAX, on eight host devices."""

from __future__ import annotations

import functools
from typing import Any

import numpy as np

from tools.compare.arrays import (
    Array,
    TableForms,
    are_blocks,
    is_copy,
    is_uniform,
    matrix,
    measure_assign_add,
    measure_packs,
    measure_table,
)
from tools.compare.timing import measure
from tools.compare.workloads import (
    RANDOM_COUNT,
    Op,
    Wanted,
)


def run(wanted: Wanted) -> None:
    import jax
    import jax.numpy as jnp
    from jax.sharding import Mesh, NamedSharding, PartitionSpec

    jax.config.update("jax_num_cpu_devices", 8)
    big = matrix()

    def sharding(mesh: tuple[int, int]) -> NamedSharding:
        devices = np.array(jax.devices()).reshape(mesh)
        return NamedSharding(Mesh(devices, ("x", "y")), PartitionSpec("x", "y"))

    def put(array: Any, where: Any = None) -> Any:
        return jax.device_put(array, where).block_until_ready()

    def shards(array: Any) -> list[Any]:
        return [s.data for s in sorted(array.addressable_shards, key=lambda s: s.device.id)]

    def pack_forms(array: Array, mesh: tuple[int, int]) -> dict[str, Op]:
        return {"device_put": functools.partial(put, array, sharding(mesh))}

    measure_packs("jax", wanted, pack_forms, shards)

    # An array remembers its host copy, so these two time a new array on every call.
    def packed(mesh: tuple[int, int]) -> Op:
        return lambda: put(put(big, sharding(mesh)) + 0, sharding(mesh))

    if "gather_2d" in wanted:
        new = packed((2, 4))
        forms: dict[str, Op] = {"np.asarray": np.asarray}
        measure("jax", "gather_2d", forms, lambda op: is_copy(op(new()), big), setup=new)
    if "relayout" in wanted:
        new, by_cols = packed((8, 1)), sharding((1, 8))
        compiled = jax.jit(lambda x: x, out_shardings=by_cols)
        donating = jax.jit(lambda x: x, out_shardings=by_cols, donate_argnums=0)
        forms = {
            "device_put": lambda x: put(x, by_cols),
            "jit": lambda x: compiled(x).block_until_ready(),
            "jit, donated": lambda x: donating(x).block_until_ready(),
        }

        def check(op: Op) -> bool:
            return are_blocks(shards(op(new())), big, (1, 8))

        measure("jax", "relayout", forms, check, setup=new)
    if "random_uniform" in wanted:
        uniform = jax.jit(lambda key: jax.random.uniform(key, (RANDOM_COUNT,)))
        keys = {impl: jax.random.key(0, impl=impl) for impl in ("threefry2x32", "rbg")}
        forms = {impl: lambda k=key: uniform(k).block_until_ready() for impl, key in keys.items()}
        measure("jax", "random_uniform", forms, is_uniform)

    def table_forms(table: Any, updates: Any) -> TableForms:
        add = jax.jit(lambda table, rows, updates: table.at[rows].add(updates), donate_argnums=0)
        take = jax.jit(lambda table, rows: table[rows])

        def scatter(rows: Any) -> None:
            nonlocal table
            table = add(table, rows, updates).block_until_ready()

        # A host view of the table itself would stop its donation.
        reads = {"jit": lambda rows: take(table, rows).block_until_ready()}
        return lambda: table + 0, {"jit, donated": scatter}, reads

    measure_table("jax", wanted, jnp.array, table_forms)
    if "assign_add_small" in wanted:
        value, ones = jnp.zeros(16), jnp.ones(16)

        def assign_add(add: Op) -> None:
            nonlocal value
            value = add(value, ones).block_until_ready()

        forms = {
            "jit": functools.partial(assign_add, jax.jit(lambda a, b: a + b)),
            "jit, donated": functools.partial(
                assign_add, jax.jit(lambda a, b: a + b, donate_argnums=0)
            ),
        }
        measure_assign_add("jax", forms, lambda: value + 0)
