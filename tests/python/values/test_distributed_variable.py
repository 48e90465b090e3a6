"""Distributed variables, their handles, and the scopes that pick components and create them."""

import copy
import gc

import numpy as np
import pytest
from variable_model import refused

import shardwise as sw

DEVICES = ["CPU:2", "CPU:0", "CPU:1"]


def distributed(packed=False, **options):
    parts = [sw.Variable(float(i + 1), device, **options) for i, device in enumerate(DEVICES)]
    return sw.DistributedVariable(parts, enable_packed_handle=packed)


def values(variable):
    return [float(component) for component in variable.variables]


def test_the_primary_gives_the_properties():
    primary = sw.Variable(
        [1], "cpu:1", name="w", trainable=False, aggregation="sum", constraint=lambda x: x * 2
    )
    variable = sw.DistributedVariable([primary, sw.Variable([2])])
    assert (variable.name, variable.shape, variable.dtype) == ("w", (1,), np.int64)
    assert (variable.trainable, variable.synchronization) == (False, "auto")
    assert (variable.aggregation, variable.constraint(4)) == ("sum", 8)
    assert variable.variables[0] is primary
    assert str(variable).splitlines() == [
        "<DistributedVariable 'w' int64[1]",
        "  0: <Variable 'w' int64[1] on /job:localhost/replica:0/task:0/device:CPU:1>",
        "  1: <Variable 'Variable' int64[1] on /job:localhost/replica:0/task:0/device:CPU:0>>",
    ]
    assert primary.container is variable
    del variable
    gc.collect()
    assert primary.container is None


def test_bad_components():
    with refused("needs a component"):
        sw.DistributedVariable([])
    with refused(r"component 1 is float64\[1\], but the primary is float64\[\]"):
        sw.DistributedVariable([sw.Variable(0.0), sw.Variable([0.0], "CPU:1")])
    with refused("two components are on"):
        sw.DistributedVariable([sw.Variable(0), sw.Variable(0)])
    with refused("not a plain variable"):
        sw.DistributedVariable([distributed()])
    with refused("load a PJRT plug-in", "NOT_FOUND"):
        sw.Variable(0, device="GPU:0")


def test_the_scope_picks_the_component():
    variable = distributed()
    assert float(variable) == 2
    with sw.device("CPU:1"):
        assert float(variable) == 3
        assert variable.handle is variable.variables[2]
        assert variable.device == sw.current_device() == sw.Variable(0).device
        with sw.device("/task:1"):
            assert sw.current_device() == "/job:localhost/replica:0/task:1/device:CPU:1"
            assert float(variable) == 1
        with sw.non_distributed_saving():
            assert float(variable) == 1
    with pytest.raises(KeyError), sw.device("CPU:1"):
        raise KeyError
    assert float(variable) == 2


def test_replicas_use_their_own_components():
    variable = distributed(synchronization="on_read")

    def step():
        handle = variable.handle
        assert (handle.is_replicated(), handle.is_mirrored()) == (True, False)
        assert handle.variables == variable.variables
        with sw.device("CPU:0"):
            handle.assign_add(10 * sw.enclosing_tpu_context().replica_id)
        with sw.non_distributed_saving():
            return float(variable)

    assert sw.replicate(step, sw.Mesh({"x": 2})) == [1, 1]
    assert values(variable) == [1, 2, 13]
    with refused("has no component on"):
        sw.replicate(variable.read_value, sw.Mesh({"x": 4}))


def test_packed_handles():
    variable = distributed(packed=True)
    assert variable.handle is variable.variables[1]
    with sw.function_frame("step"):
        handle = variable.handle
        with refused("cannot be packed inside"):
            distributed(packed=True)
    assert (handle.is_packed(), handle.is_replicated()) == (True, False)
    with sw.device("CPU:1"):
        handle.assign(7)
    assert values(variable) == [1, 2, 7]


def test_a_deep_copy_keeps_devices_and_packing():
    variable = distributed(packed=True)
    with sw.device("CPU:7"):
        twin = copy.deepcopy(variable)
    variable.broadcast(0)
    assert (values(twin), twin.is_packed()) == ([1, 2, 3], True)
    assert [part.device for part in twin.variables] == [p.device for p in variable.variables]


def test_reduce_and_broadcast():
    mirrored = distributed(aggregation="mean")
    assert [mirrored.reduce(how) for how in (None, "sum", "only_first_replica")] == [2, 6, 1]
    mirrored.broadcast()
    assert values(mirrored) == [1, 1, 1]
    assert distributed().reduce() == 1

    terms = distributed(synchronization="on_read", aggregation="sum")
    terms.broadcast()
    assert values(terms) == [6, 0, 0]
    terms.broadcast(9)
    with refused("shape"):
        terms.broadcast([1, 2])
    assert terms.reduce() == 9
    with refused("needs an aggregation"):
        distributed(synchronization="on_read").reduce()


def test_creators_nest_from_the_inside_out():
    seen = []

    def outer(next_creator, **options):
        seen.append((options["name"], options["device"]))
        return next_creator(**options)

    def inner(next_creator, **options):
        return next_creator(**options | {"name": "renamed"})

    draws = iter(range(5, 9))
    creator = sw.variable_creator_scope
    with creator(outer), sw.mirrored_variables(DEVICES[:2]), creator(inner):
        variable = sw.Variable(shape=(), initializer=lambda _: next(draws), trainable=False)
    assert isinstance(variable, sw.DistributedVariable)
    assert seen == [("renamed", "CPU:2"), ("renamed/replica_1", "CPU:0")]
    assert (values(variable), variable.trainable) == ([5, 5], False)
    with sw.variable_creator_scope(lambda *_, **__: 3), refused("must return a variable"):
        sw.Variable(0)


@pytest.mark.parametrize(
    "touch",
    [
        lambda v: v.read_value(),
        lambda v: v.scatter_add([0], 0),
        lambda v: v[0],
        lambda v: v.initialize(),
        copy.deepcopy,
    ],
)
def test_touching_one_lazy_variable_initializes_all(touch):
    tracker = sw.LazyVariableTracker()
    with tracker.scope(), sw.mirrored_variables(DEVICES):
        mirrored = sw.Variable(shape=(), initializer=4)
    first = sw.Variable([1, 2], tracker=tracker)
    sw.Variable(shape=(2**40,), tracker=tracker)  # Dropped before it needs any memory.
    assert "uninitialized" in str(first)
    assert (tracker.num_waiting, mirrored.is_initialized()) == (4, False)
    touch(first)
    assert (tracker.num_waiting, mirrored.is_initialized()) == (0, True)
    assert (values(mirrored), list(first)) == ([4, 4, 4], [1, 2])


def test_lazy_initializers_may_fail_or_read_each_other():
    tracker = sw.LazyVariableTracker()
    double = sw.Variable(shape=(), initializer=lambda _: 2 * float(base), tracker=tracker)
    circle = sw.Variable(shape=(), initializer=lambda _: circle.read_value(), tracker=tracker)
    base = sw.Variable(3.0, tracker=tracker)
    assert (float(double), tracker.num_waiting) == (6, 1)
    with refused("depends on itself", "FAILED_PRECONDITION"):
        tracker.initialize_all()


def test_raw_wrappers():
    variable = distributed(packed=True)
    calls = []

    def kernel(target, *operands):
        calls.append((target, sw.current_device(), operands[-1].dtype))
        target.assign_add(operands[-1])
        return "done"

    primary = variable.variables[0]
    with sw.device("CPU:9"):
        assert sw.make_raw_assign_fn(kernel)(variable, np.int8(2)) == 3
        assert sw.make_raw_assign_fn(kernel, False)(variable, 1, read_value=False) == "done"
        assert sw.make_raw_scatter_xxx_fn(kernel)(variable, [0], 1) == 5
    assert calls == [(x, primary.device, np.float64) for x in (primary, variable, primary)]

    with sw.function_frame("step"):
        handle = variable.handle
    assert sw.make_raw_assign_fn(lambda *_: sw.current_frame().name)(handle, 0, False) == "step"
