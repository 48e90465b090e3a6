"""Optimizers on every kind of variable, against plain formulas."""

import copy
import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from table_model import OPTIMIZERS, contents, fresh_slots, stepped, summed

import shardwise as sw

START = np.random.default_rng(0).standard_normal((11, 3, 7))
each_optimizer = pytest.mark.parametrize("optimizer", OPTIMIZERS, ids=repr)


def pushes(dtype, count=30):
    """Yields gradients and their rows: whole ones, ones with repeats, and an empty one."""
    random = np.random.default_rng(1)
    for step in range(count):
        rows = None if step % 3 == 0 else random.integers(len(START), size=step - 1)
        shape = START.shape if rows is None else (len(rows), *START.shape[1:])
        yield random.standard_normal(shape).astype(dtype), rows


def train(variable):
    for step, (gradient, rows) in enumerate(pushes(variable.dtype)):
        if step == 10:
            variable.set_learning_rate(0.03)
        variable.apply_gradients(gradient, indices=rows)
    return variable


@each_optimizer
@pytest.mark.parametrize(("dtype", "tolerance"), [("float64", 1e-11), ("float32", 2e-4)])
def test_each_follows_its_formula(optimizer, dtype, tolerance):
    variable = train(sw.Variable(START, dtype=dtype, optimizer=optimizer))
    weights = list(START)
    slots = [fresh_slots(optimizer, row.shape) for row in START]
    for step, (gradient, rows) in enumerate(pushes(dtype)):
        lr, whole = optimizer.lr if step < 10 else 0.03, rows is None
        for row, (_, total) in summed(np.arange(len(START)) if whole else rows, gradient).items():
            weights[row] = stepped(optimizer, lr, step + 1, weights[row], slots[row], total, whole)
    assert_allclose(variable.read_value(), weights, rtol=tolerance, atol=tolerance)
    assert variable.slots().keys() == slots[0].keys()
    for name, slot in variable.slots().items():
        assert_allclose(slot, [own[name] for own in slots], rtol=tolerance, atol=tolerance)
    assert (variable.steps, variable.learning_rate, variable.optimizer) == (30, 0.03, optimizer)


@each_optimizer
def test_every_kind_of_variable_gets_the_same_bits(optimizer, coordinator):
    start, mesh = START.astype(np.float32), sw.Mesh({"x": 3, "y": 2})
    specs = [["x", None, None], [None, None, None], [("x", "y"), None, None]]
    specs += [["y", None, "x"]] * (not getattr(optimizer, "row_wise", False))
    layouts = [sw.Layout(spec, mesh, split="balanced") for spec in specs]
    variables = [sw.ShardedVariable(start, layout, optimizer=optimizer) for layout in layouts]
    variables += [
        coordinator.create_variable(start, optimizer=optimizer, shards=n) for n in (None, 13)
    ]
    variables.append(sw.Variable(start, optimizer=optimizer, tracker=sw.LazyVariableTracker()))
    with sw.variable_creator_scope(lambda make, **options: make(**options)):
        variables.append(sw.Variable(start, optimizer=optimizer))
    with sw.mirrored_variables(["CPU:0", "CPU:1"]):
        variables.append(mirrored := sw.Variable(start, optimizer=optimizer))
    expected = contents(train(sw.Variable(start, optimizer=optimizer)))
    for variable in variables:
        assert contents(train(variable)) == contents(copy.deepcopy(variable)) == expected, variable
    assert {shard.steps for shard in variables[2].variables} == {30}
    assert (mirrored.variables[1].steps, mirrored.variables[1].learning_rate) == (0, 0.03)


def test_scalars_vectors_and_empty_arrays():
    for optimizer in (sw.Adagrad(0.5), sw.Adagrad(0.5, row_wise=True)):
        for shape in [(), (3,), (0, 2), (2, 0), (5000,)]:
            variable = sw.Variable(np.ones(shape), optimizer=optimizer)
            variable.apply_gradients(np.full(shape, 2.0))
            assert_allclose(variable.read_value(), np.full(shape, 0.5))
    variable = sw.Variable([1.0, 1.0], optimizer=sw.SGD(1))
    variable.apply_gradients([1, 2], indices=[1, 1])
    variable.apply_gradients([], indices=[])
    assert (variable.read_value().tolist(), variable.steps) == ([1, -2], 2)


def test_a_function_reads_its_assignments_but_not_its_gradients(coordinator):
    variable = coordinator.create_variable(np.zeros(4), shards=2, optimizer=sw.SGD(1.0))

    def step():
        variable.assign(np.full(4, 10.0))
        for rate in (1.0, 1.0, 0.5):
            variable.set_learning_rate(rate)
            variable.apply_gradients(np.ones(4))
        return variable.read_value().tolist(), variable.steps, variable.learning_rate

    assert coordinator.schedule(step).fetch() == ([10] * 4, 0, 0.5)
    assert (variable.read_value().tolist(), variable.steps) == ([7.5] * 4, 3)


@pytest.mark.parametrize("updates", ["atomic", "immediate"])
def test_scheduled_steps_do_not_race(coordinator, updates):
    variable = coordinator.create_variable(0.0, optimizer=sw.Adagrad(0.1))
    for _ in range(1000):
        coordinator.schedule(lambda v: v.apply_gradients(1.0), (variable,), updates=updates)
    coordinator.join()
    assert (variable.slots()["accumulator"], variable.steps) == (1000, 1000)


@pytest.mark.parametrize(
    ("gradient", "rows", "text"),
    [
        (np.ones((3, 3), "f"), None, r"must be float32\[3,2\], not float32\[3,3\]"),
        (np.ones((3, 2)), None, "not float64"),
        (1.0, [0], r"must be float32\[1,2\]"),
        ([[1, 1]], [3], "outside"),
        ([[1, 1]], [0.0], "must be integers"),
        ([[1, 1], [1, np.nan]], [0, 2], "NaN"),
        ([[1, 1], [1, 1], [-np.inf, 1]], None, "not finite"),
        ([[1e19, 0]] * 2, [1, 1], "clip it"),
        (None, None, "is None"),
    ],
)
def test_a_bad_gradient_changes_nothing(gradient, rows, text):
    layout = sw.Layout(["x", None], sw.Mesh({"x": 3}))
    variable = sw.ShardedVariable(np.ones((3, 2), "f"), layout, optimizer=sw.Adam(0.1), name="w")
    before = contents(variable)
    with pytest.raises(sw.InvalidArgumentError, match=f"'w'.*{text}"):
        variable.apply_gradients(gradient, rows)
    assert contents(variable) == before


def test_what_cannot_be_trained_says_why():
    plain, columns = sw.Variable(1.0, name="v"), sw.Layout([None, "x"], sw.Mesh({"x": 2}))
    for use in (
        lambda: plain.apply_gradients(1.0),
        plain.slots,
        lambda: plain.set_learning_rate(1),
    ):
        with pytest.raises(sw.FailedPreconditionError, match="'v' has no optimizer"):
            use()
    trained = sw.Variable(1.0, "CPU:1", optimizer=sw.Ftrl(1))
    row_wise = sw.Adagrad(1, row_wise=True)
    for text, make in {
        "float32 or float64, not int64": lambda: sw.Variable(1, optimizer=row_wise),
        "whole rows": lambda: sw.ShardedVariable(np.ones((2, 2)), columns, optimizer=row_wise),
        "no constraint": lambda: sw.Variable(1.0, optimizer=row_wise, constraint=abs),
        "another optimizer": lambda: sw.DistributedVariable([plain, trained]),
        "sw.Adam": lambda: sw.Variable(1.0, optimizer="adam"),
        "divides by the learning rate": lambda: trained.set_learning_rate(0),
        "lr must be from 0": lambda: sw.SGD(-1),
        "two numbers": lambda: sw.Adam(0.1, 0.9),
    }.items():
        with pytest.raises(sw.Error, match=text):
            make()
    assert_array_equal(pickle.loads(pickle.dumps(OPTIMIZERS)), OPTIMIZERS)


def test_ftrl_stays_finite_when_its_accumulator_would_overflow():
    variable = sw.Variable(np.zeros(1, np.float32), optimizer=sw.Ftrl(1.0))
    for _ in range(8):
        variable.apply_gradients(np.float32([9e18]))
    assert np.isfinite([variable.read_value(), *variable.slots().values()]).all()


def test_row_wise_adagrad_stays_finite_when_a_rows_squares_would_overflow():
    v = sw.Variable(np.ones((1, 64), np.float32), optimizer=sw.Adagrad(0.1, row_wise=True))
    v.apply_gradients(np.full((1, 64), 2.0**61, np.float32))
    assert np.isfinite(v.slots()["accumulator"]).all() and (v.read_value() < 1).all()


def test_a_variable_that_is_not_trainable_takes_no_optimizer():
    with pytest.raises(sw.InvalidArgumentError, match="not trainable"):
        sw.Variable(np.ones(2), trainable=False, optimizer=sw.SGD(0.1))
