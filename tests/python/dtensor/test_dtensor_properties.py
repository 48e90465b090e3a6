"""Random layouts against a model that lists, element by element, what each position holds."""

import dataclasses
import functools
import math

import numpy as np
import pytest
from dtensor_support import DTYPES, assert_same, random_bits, scrambled

import shardwise as sw

COMBINE = {"sum": np.add, "min": np.minimum, "max": np.maximum}


def deal(items, counts, rule):
    """Returns each shard's items, for mesh dimensions of sizes `counts`."""
    if rule != "ceil":
        return [list(part) for part in np.array_split(np.array(items, int), math.prod(counts))]
    parts = [items]
    for count in counts:
        steps = [(part, -(-len(part) // count)) for part in parts]
        parts = [part[i * step : (i + 1) * step] for part, step in steps for i in range(count)]
    return parts


def random_axis(rng, extent, counts):
    """Returns Layout's options for one axis, and the indices that each of its shards holds."""
    shards = math.prod(counts)
    if counts and rng.random() < 0.2:
        cuts = np.sort(rng.integers(0, extent + 1, shards - 1))
        parts = np.split(np.arange(extent), cuts)
        return {"sizes": [len(part) for part in parts]}, [list(part) for part in parts]
    segments = [[1], [1], [2, 1, 1], [1, 2]][rng.integers(4)]
    segments = segments if extent % sum(segments) == 0 else [1]
    unit = 2 if extent // sum(segments) % 2 == 0 and rng.random() < 0.3 else 1
    blocks = [ratio * extent // sum(segments) // unit for ratio in segments]
    rules = ["ceil", "balanced"] + ["even"] * 2 * all(count % shards == 0 for count in blocks)
    rule = rules[rng.integers(len(rules))]
    held, first = [[] for _ in range(shards)], 0
    for count in blocks:
        for shard, part in enumerate(deal(list(range(first, first + count)), counts, rule)):
            held[shard] += [block * unit + i for block in part for i in range(unit)]
        first += count
    return {"split": rule, "segments": segments, "units": unit}, held


@dataclasses.dataclass
class Model:
    layout: sw.Layout
    indices: list  # For each position, an index of the whole array.
    terms: list  # For each position, its coordinates along the partial dimensions.

    def shards(self, array):
        return [array[(*index, ...)] for index in self.indices]


def random_model(rng, shape, op=None):
    dims = {name: int(rng.integers(1, 4)) for name in "xyz"[: rng.integers(1, 4)]}
    # A dimension shards an axis, or is partial (-2), or holds replicas (-1).
    use = {name: rng.integers(-2 if op else -1, len(shape)) for name in rng.permutation([*dims])}
    specs = [tuple(str(name) for name in use if use[name] == axis) for axis in range(len(shape))]
    partial = {name: op for name in dims if use[name] == -2}
    options, held = {}, []
    for axis, (extent, spec) in enumerate(zip(shape, specs, strict=True)):
        chosen, parts = random_axis(rng, extent, [dims[name] for name in spec])
        held.append(parts if spec else [list(range(extent))])
        for option, value in chosen.items() if spec else ():
            options.setdefault(option, {})[axis] = value
    layout = sw.Layout([spec or None for spec in specs], sw.Mesh(dims), partial=partial, **options)
    indices, terms = [], []
    for coordinates in np.ndindex(*dims.values()):
        at = dict(zip(dims, coordinates, strict=True))
        shards = [functools.reduce(lambda n, d, at=at: n * dims[d] + at[d], s, 0) for s in specs]
        indices.append(np.ix_(*(np.array(p[n], int) for p, n in zip(held, shards, strict=True))))
        terms.append(tuple(at[name] for name in partial))
    return Model(layout, indices, terms)


def random_shape(rng):
    return tuple(int(n) for n in rng.choice([0, 1, 2, 5, 6, 7, 12, 12, 24, 24], rng.integers(4)))


@pytest.mark.parametrize("seed", range(300))
def test_every_move_matches_the_model(seed):
    rng = np.random.default_rng(seed)
    array = random_bits(rng, random_shape(rng), DTYPES[seed % len(DTYPES)])
    first, second = random_model(rng, array.shape), random_model(rng, array.shape)

    packed = sw.pack_numpy(scrambled(rng, array), first.layout)
    assert (packed.shape, packed.dtype, packed.layout) == (array.shape, array.dtype, first.layout)
    assert_same(packed.components(), first.shards(array))
    assert_same(sw.unpack(array, first.layout), first.shards(array))
    assert_same(sw.to_numpy(packed), array)

    parts = [scrambled(rng, part) for part in first.shards(array)]
    assert_same(sw.unpacked_to_numpy(parts, first.layout, shape=array.shape), array)
    moved = sw.relayout(sw.pack(parts, first.layout, shape=array.shape), second.layout)
    assert_same(moved.components(), second.shards(array))
    assert_same(sw.relayout(moved, first.layout).components(), first.shards(array))


@pytest.mark.parametrize("seed", range(150))
def test_partial_values_combine_in_order(seed):
    rng = np.random.default_rng(seed)
    op = list(COMBINE)[seed % 3]
    dtype = np.dtype(["float32", "bfloat16", "int8", "float64", "float16"][seed % 5])
    shape = random_shape(rng)
    model = random_model(rng, shape, op)
    terms = {t: np.asarray(rng.uniform(-99, 99, shape)).astype(dtype) for t in model.terms}
    expected = np.asarray(functools.reduce(COMBINE[op], (terms[t] for t in sorted(terms))))
    parts = [scrambled(rng, model.shards(terms[t])[p]) for p, t in enumerate(model.terms)]
    tensor = sw.pack(parts, model.layout, shape=shape)

    assert_same(sw.to_numpy(tensor), expected)
    plain = random_model(rng, shape)
    assert_same(sw.relayout(tensor, plain.layout).components(), plain.shards(expected))
    # Going to a partial layout keeps the value, whatever the terms become.
    other = random_model(rng, shape, list(COMBINE)[rng.integers(3)]).layout
    assert_same(sw.to_numpy(sw.pack_numpy(expected, other)), expected)
    if dtype == np.int8 or op != "sum":
        assert_same(sw.to_numpy(sw.relayout(tensor, other)), expected)


@pytest.mark.parametrize("seed", range(60))
def test_sparse_components_list_what_is_not_zero(seed):
    rng = np.random.default_rng(seed)
    shape, dtype = random_shape(rng) or (5,), DTYPES[seed % (len(DTYPES) - 1)]  # The last has no 0.
    array = rng.choice([0.0, 0.0, -0.0, 1.0, 2.0], shape).astype(dtype)
    first, second = random_model(rng, shape), random_model(rng, shape)
    packed = sw.pack_numpy(scrambled(rng, array), first.layout, make_sparse=True)
    for tensor, model in ((packed, first), (sw.relayout(packed, second.layout), second)):
        assert np.array_equal(sw.to_numpy(tensor), array)
        for part, shard in zip(tensor.components(), model.shards(array), strict=True):
            assert_same(part.indices, np.argwhere(shard != 0))
            assert_same(part.values, shard[shard != 0])
            assert part.dense_shape == shard.shape
            assert np.array_equal(part, shard)


@pytest.mark.parametrize("seed", range(96))
def test_random_values_do_not_depend_on_the_layout(seed):
    rng = np.random.default_rng(seed)
    draw = [sw.stateless_random_uniform, sw.stateless_random_normal, sw.stateless_truncated_normal]
    dtype = ["float16", "bfloat16", "float32", "float64"][seed % 4]
    draw = functools.partial(draw[seed % 3], random_shape(rng), [seed, -1], dtype=dtype)
    whole = draw()
    model = random_model(rng, whole.shape)
    assert_same(draw(model.layout).components(), model.shards(whole))
    assert_same(sw.to_numpy(draw(random_model(rng, whole.shape, "sum").layout)), whole)
