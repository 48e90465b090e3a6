import collections
import functools
import math
import pickle
import random

import numpy as np
import pytest
from layout_model import coordinates, index_along, model_shards, random_layout, random_shape

import shardwise as sw

OPS = {"sum": np.add, "min": np.minimum, "max": np.maximum}


def terms_by_position(layout):
    return [index_along(layout.mesh, layout.partial, at) for at in coordinates(layout.mesh)]


def op_of(layout):
    return OPS[next(iter(layout.partial.values()), "sum")]


def run(plan, sources):
    """Runs a plan, checking that one copy writes each element."""
    positions = range(plan.target.num_positions)
    targets = [np.zeros(plan.target.local_shape(plan.shape, p), int) for p in positions]
    writes = [np.full(targets[p].shape, int(p in plan.zero_filled())) for p in positions]
    for transfer in plan.transfers():
        box, into = sources[transfer.source][transfer.source_slices], transfer.target_slices
        if transfer.op is None:
            writes[transfer.target][into] += 1
        else:
            box = OPS[transfer.op](targets[transfer.target][into], box)
        targets[transfer.target][into] = box
    assert all((count == 1).all() for count in writes)
    return targets


def check_views(plan):
    every = plan.transfers()
    assert len(every) == plan.num_transfers
    assert [t.target for t in every] == sorted(t.target for t in every)
    for p in range(plan.source.num_positions):
        assert plan.outgoing(p) == [t for t in every if t.source == p]
    for p in range(plan.target.num_positions):
        assert plan.incoming(p) == [t for t in every if t.target == p]
    for p in range(max(plan.source.num_positions, plan.target.num_positions)):
        assert plan.transfers(p) == [t for t in every if p in (t.source, t.target)]


def check_cost(plan):
    sent, held = collections.Counter(), collections.Counter()
    senders, receivers = plan.source.mesh.devices, plan.target.mesh.devices
    for t in plan.transfers():
        assert t.same_device == (senders[t.source] == receivers[t.target])
        sent[t.same_device] += math.prod(t.extents)
    for layout in (plan.source, plan.target):
        for position, device in enumerate(layout.mesh.devices):
            held[device] += math.prod(layout.local_shape(plan.shape, position))
    assert plan.cost("int16") == (2 * sent[True], 2 * sent[False], 2 * max(held.values()))


@pytest.mark.parametrize("seed", range(6))
def test_random_plans_move_each_element_once_from_the_nearest_holder(seed):
    rng = random.Random(seed)
    for _ in range(40):
        shape = random_shape(rng)
        plan = sw.ReshardPlan(shape, random_layout(rng, shape), random_layout(rng, shape))
        print(plan)
        array = np.arange(math.prod(shape)).reshape(shape)
        sources, wanted = model_shards(array, plan.source), model_shards(array, plan.target)
        for got, shard in zip(run(plan, sources), wanted, strict=True):
            np.testing.assert_array_equal(got, shard)
        on_device = collections.defaultdict(set)
        for device, shard in zip(plan.source.mesh.devices, sources, strict=True):
            on_device[device].update(shard.flat)
        pairs = zip(plan.target.mesh.devices, wanted, strict=True)
        assert plan.cost(1).bytes_kept == sum(len(on_device[d] & set(s.flat)) for d, s in pairs)
        plan.validate()
        check_views(plan)
        check_cost(plan)


@pytest.mark.parametrize("seed", range(6))
def test_random_partial_plans_keep_the_value(seed):
    rng = random.Random(seed)
    for _ in range(30):
        shape = random_shape(rng)
        source, target = (random_layout(rng, shape, partial=True) for _ in range(2))
        plan = sw.ReshardPlan(shape, source, target)
        print(plan)
        terms = terms_by_position(source)
        values = np.random.default_rng(seed).integers(-99, 99, (max(terms) + 1, *shape))
        by_term = [model_shards(value, source) for value in values]
        targets = run(plan, [by_term[term][p] for p, term in enumerate(terms)])

        groups = collections.defaultdict(list)  # Positions that differ only in their term.
        for p, at in enumerate(coordinates(target.mesh)):
            groups[tuple(at[dim] for dim in at if dim not in target.partial)].append(p)
        wanted = model_shards(op_of(source).reduce(values), target)
        for group in groups.values():
            got = functools.reduce(op_of(target), [targets[p] for p in group])
            np.testing.assert_array_equal(got, wanted[group[0]])
        plan.validate()
        check_views(plan)
        check_cost(plan)


def test_terms_that_stay_partial_do_not_move():
    mesh = sw.Mesh({"x": 2, "y": 2})
    both, one = sw.Layout([None], mesh, partial=["x", "y"]), sw.Layout([None], mesh, partial="y")
    assert sw.ReshardPlan([3], both, both).cost().bytes_moved == 0
    assert [(t.source, t.op) for t in sw.ReshardPlan([3], both, one).incoming(1)] == [
        (1, None),
        (3, "sum"),
    ]


def test_an_ordinary_array_reads_the_last_replica():
    layout = sw.Layout(["x"], sw.Mesh({"x": 2, "y": 3}))
    plan = sw.ReshardPlan([4], layout, None)
    assert [t.source for t in plan.transfers()] == [2, 5]
    assert pickle.loads(pickle.dumps(plan)).transfers() == plan.transfers()


def test_reads_are_spread_over_replicas():
    source = sw.Layout([None], sw.Mesh({"x": 4}))
    target = sw.Layout([None], sw.Mesh({"x": 8}, devices=[f"GPU:{i}" for i in range(8)]))
    plan = sw.ReshardPlan([4], source, target)
    assert [len(plan.outgoing(p)) for p in range(4)] == [2, 2, 2, 2]


@pytest.mark.parametrize("named", [False, True])
def test_every_rank_computes_the_same_plan(named):
    devices = [f"/job:w/task:{rank}/device:NO_BACK_END:0" for rank in range(4)]

    def plan_on(rank):
        fields = (None, [rank], [devices[rank]], devices * named)
        square, line = (sw.Mesh.from_ids(dims, *fields) for dims in ({"x": 2, "y": 2}, {"x": 4}))
        return sw.ReshardPlan([8], sw.Layout(["x"], square), sw.Layout(["x"], line))

    assert all(plan_on(rank).transfers() == plan_on(0).transfers() for rank in range(4))
    assert plan_on(0).cost().bytes_moved == 0


def test_an_all_to_all_of_4096_devices_is_never_listed_whole():
    mesh, n = sw.Mesh({"x": 4096}), 4096
    plan = sw.ReshardPlan((n, n), sw.Layout(["x", None], mesh), sw.Layout([None, "x"], mesh))
    assert plan.num_transfers == n * n
    assert plan.cost(1) == plan.cost(np.int64(1)) == (n, n * n - n, 2 * n)
    assert len(plan.transfers(7)) == 2 * n - 1
    with pytest.raises(sw.ResourceExhaustedError, match="position by position"):
        plan.transfers()


def test_errors():
    layout = sw.Layout([None], sw.Mesh({"x": 4}))
    with pytest.raises(sw.OutOfRangeError, match="cost"):
        sw.ReshardPlan([2**62], layout, layout).cost(1)
    with pytest.raises(sw.InvalidArgumentError, match="rank 2"):
        sw.ReshardPlan([2, 2], layout, None)
    plan = sw.ReshardPlan([2], layout, None)
    for call in (lambda: plan.incoming(1), lambda: plan.outgoing(4), lambda: plan.transfers(-1)):
        with pytest.raises(sw.InvalidArgumentError, match="not in the mesh"):
            call()
