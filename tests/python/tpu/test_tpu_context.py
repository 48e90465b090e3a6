"""Finding and leaving replicate contexts, and what variables do inside them."""

import numpy as np
import pytest

import shardwise as sw


def counters(count):
    devices = [f"CPU:{i}" for i in range(count)]
    return sw.DistributedVariable([sw.Variable(np.int64(0), device=d) for d in devices])


def values(variable):
    return [int(component.read_value()) for component in variable.variables]


def test_outside_replicate_there_is_no_context():
    with sw.function_frame("f"), sw.outside_or_skip_tpu_context():
        assert sw.enclosing_tpu_context() is None
        assert sw.enclosing_tpu_context_and_frame() == (None, None)
        assert sw.current_frame().name == "f"
    assert sw.current_frame() is None


def test_the_context_is_found_through_scopes_and_frames():
    def body():
        context, frame = sw.enclosing_tpu_context(), sw.current_frame()
        with sw.device("CPU:7"), sw.function_frame("inner"):
            assert sw.current_frame() != frame
            assert sw.enclosing_tpu_context_and_frame() == (context, frame)
        return context, frame

    (first, frame), (second, same_frame) = sw.replicate(body, sw.Mesh({"x": 2}))
    assert first != second
    assert frame == same_frame and frame.name == "replicate"


def test_skipping_reaches_the_parent_and_unwinds_on_errors():
    def inner():
        own = sw.enclosing_tpu_context()
        with pytest.raises(ZeroDivisionError), sw.outside_or_skip_tpu_context():
            parent = sw.enclosing_tpu_context()
            with sw.outside_or_skip_tpu_context():
                assert sw.enclosing_tpu_context() is None
            raise ZeroDivisionError
        assert sw.enclosing_tpu_context() == own
        return int(own.all_reduce(parent.replica_id))

    outer = sw.replicate(lambda: sw.replicate(inner, sw.Mesh({"y": 3})), sw.Mesh({"x": 2}))
    assert outer == [[0, 0, 0], [3, 3, 3]]


def test_each_replica_touches_its_own_component():
    variable = counters(3)

    def body(passed):
        context = sw.enclosing_tpu_context()
        passed.assign_add(context.replica_id)
        context.replicated_handle(variable).assign_add(10)
        with sw.outside_or_skip_tpu_context():
            variable.assign_add(100)

    sw.replicate(body, sw.Mesh({"x": 3}), variable)
    assert values(variable) == [310, 11, 12]


def test_a_variable_made_in_a_replica_is_on_its_device():
    devices = sw.replicate(lambda: sw.Variable(1.0).device, sw.Mesh({"x": 2}))
    assert [device[-5:] for device in devices] == ["CPU:0", "CPU:1"]


def test_a_variable_without_a_component_for_the_replica_is_refused():
    with pytest.raises(sw.InvalidArgumentError, match="replica 2"):
        sw.replicate(counters(2).read_value, sw.Mesh({"x": 3}))
