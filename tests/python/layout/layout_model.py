"""A naive model of layouts that deals out indices one by one, and random layouts to try it on."""

import itertools
import math

import numpy as np

import shardwise as sw


def dims_of(spec):
    return () if spec is None else (spec,) if isinstance(spec, str) else tuple(spec)


def deal(blocks, sizes, rule):
    """Returns each shard's blocks, over mesh dimensions of these sizes."""
    count = math.prod(sizes)
    if rule == "ceil":
        shards = [blocks]
        for size in sizes:
            chunks = [(shard, -(-len(shard) // size)) for shard in shards]
            shards = [s[i * chunk : (i + 1) * chunk] for s, chunk in chunks for i in range(size)]
        return shards
    if rule == "replicate" and 0 < len(blocks) < count:
        return [[block] for block in blocks for _ in range(count // len(blocks))]
    return [[blocks[i] for i in part] for part in np.array_split(np.arange(len(blocks)), count)]


def indices_by_shard(layout, axis, extent):
    sizes = [layout.mesh.dims[dim] for dim in dims_of(layout.specs[axis])]
    indices = iter(range(extent))
    if axis in layout.sizes:
        return [list(itertools.islice(indices, size)) for size in layout.sizes[axis]]
    ratios, unit = layout.segments.get(axis, (1,)), layout.units.get(axis, 1)
    shards = [[] for _ in range(math.prod(sizes))]
    for ratio in ratios:
        count = extent * ratio // sum(ratios) // unit
        blocks = [list(itertools.islice(indices, unit)) for _ in range(count)]
        for shard, dealt in zip(shards, deal(blocks, sizes, layout.split.get(axis)), strict=True):
            shard.extend(itertools.chain(*dealt))
    return shards


def coordinates(mesh):
    grid = itertools.product(*map(range, mesh.shape))
    return [dict(zip(mesh.dim_names, cell, strict=True)) for cell in grid]


def index_along(mesh, dims, coords):
    index = 0
    for dim in dims:
        index = index * mesh.dims[dim] + coords[dim]
    return index


def model_shards(array, layout):
    """Returns the part of `array` at each position."""
    by_axis = [indices_by_shard(layout, axis, n) for axis, n in enumerate(array.shape)]
    shards = []
    for coords in coordinates(layout.mesh):
        shard = array
        for axis, spec in enumerate(layout.specs):
            picked = by_axis[axis][index_along(layout.mesh, dims_of(spec), coords)]
            shard = np.take(shard, np.array(picked, dtype=np.intp), axis)
        shards.append(np.array(shard))
    return shards


def shards_by_boxes(array, layout):
    """The same, from what the library says."""
    shards = []
    for position in range(layout.num_positions):
        shard = np.full(layout.local_shape(array.shape, position), -1, array.dtype)
        for box in layout.boxes(array.shape, position):
            assert 0 not in box.extents
            shard[box.local_slices] = array[box.slices]
        shards.append(shard)
    return shards


def random_mesh(rng):
    names = rng.sample("xyz", rng.randint(1, 3))
    dims = {name: rng.choice([1, 2, 2, 3, 4][: 7 - len(names)]) for name in names}
    size = math.prod(dims.values())
    if rng.random() < 0.05:
        return sw.Mesh(dims, devices=["CPU:1"] * size)
    ids = rng.sample(range(size + 2), size) if rng.random() < 0.4 else range(size)
    return sw.Mesh(dims, devices=[f"CPU:{i}" for i in ids])


def random_shape(rng):
    return tuple(rng.choice([0, 1, 2, 3, 4, 6, 7, 8, 12, 12, 24]) for _ in range(rng.randint(0, 3)))


def random_layout(rng, shape, partial=False):
    """Returns a layout, using any feature, that can hold `shape`."""
    while True:
        mesh = random_mesh(rng)
        specs, terms = [[] for _ in shape], []
        for dim in rng.sample(mesh.dim_names, len(mesh.dim_names)):
            rng.choice([*specs, *specs, [], *[terms] * (2 * partial)]).append(dim)
        options = {"split": {}, "sizes": {}, "segments": {}, "units": {}}
        for axis, extent in enumerate(shape):
            if rng.random() < 0.15:
                count = math.prod(mesh.dims[dim] for dim in specs[axis])
                cuts = sorted(rng.randint(0, extent) for _ in range(count - 1))
                options["sizes"][axis] = np.diff([0, *cuts, extent])
                continue
            options["split"][axis] = rng.choice(["even", "ceil", "balanced", *["replicate"] * 2])
            options["segments"][axis] = rng.choice([[1], [1], [1, 1], [2, 1, 1], [1, 2], [4, 1, 1]])
            options["units"][axis] = rng.choice([1, 1, 2, 4])
        op = rng.choice(["sum", "sum", "min", "max"])
        layout = sw.Layout(specs, mesh, partial=dict.fromkeys(terms, op), **options)
        try:
            layout.boxes(shape, 0)
        except sw.InvalidArgumentError:
            continue
        return layout
