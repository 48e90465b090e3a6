import pickle
import random

import numpy as np
import pytest
from layout_model import model_shards, random_layout, random_shape, shards_by_boxes

import shardwise as sw

MESH = sw.Mesh({"x": 2, "y": 2, "z": 4})


def rows(spec, mesh, extent):
    layout = sw.Layout.parse(spec, sw.Mesh.parse(mesh))
    return [shard.tolist() for shard in shards_by_boxes(np.arange(extent), layout)]


@pytest.mark.parametrize(
    ("spec", "mesh", "extent", "sizes"),
    [
        ("x~ceil", "x=4", 10, [3, 3, 3, 1]),
        ("x+y~ceil", "x=2,y=2", 10, [3, 2, 3, 2]),
        ("x~balanced", "x=4", 10, [3, 3, 2, 2]),
        ("x+y~balanced", "x=2,y=2", 10, [3, 3, 2, 2]),
        ("x~ceil", "x=4", 5, [2, 2, 1, 0]),
        ("x[7:0:3]", "x=3", 10, [7, 0, 3]),
        ("x/4~balanced", "x=2", 12, [8, 4]),
    ],
)
def test_split_rules(spec, mesh, extent, sizes):
    assert [len(shard) for shard in rows(spec, mesh, extent)] == sizes


def test_segments_are_split_one_by_one():
    assert rows("x@2:1:1", "x=2", 8) == [[0, 1, 4, 6], [2, 3, 5, 7]]


def test_several_dimensions_are_major_first():
    assert rows("y+x", "x=2,y=2", 4) == [[0], [2], [1], [3]]


def test_key_and_value_heads_are_repeated_beside_their_query_heads():
    assert rows("x/2~replicate", "x=4", 4) == [[0, 1], [0, 1], [2, 3], [2, 3]]
    assert rows("x@2:1:1~replicate", "x=4", 8) == [[0, 4, 6], [1, 4, 6], [2, 5, 7], [3, 5, 7]]


@pytest.mark.parametrize("seed", range(8))
def test_random_layouts_match_the_model_and_round_trip(seed):
    rng = random.Random(seed)
    for _ in range(60):
        shape = random_shape(rng)
        layout = random_layout(rng, shape, partial=True)
        array = np.arange(np.prod(shape, dtype=int)).reshape(shape)
        shards = model_shards(array, layout)
        for got, wanted in zip(shards_by_boxes(array, layout), shards, strict=True):
            np.testing.assert_array_equal(got, wanted, strict=True, err_msg=f"{layout} {shape}")
        if "replicate" not in layout.split.values():
            assert layout.global_shape([shard.shape for shard in shards]) == shape
        for same in (layout, layout.to_parted()):
            assert sw.Layout.from_string(same.to_string()) == same
            assert pickle.loads(pickle.dumps(same)) == same
        assert sw.Layout.parse(layout.format(), layout.mesh) == layout


def test_the_global_shape_of_repeated_units_is_found_or_called_ambiguous():
    assert sw.Layout.parse("z/2~replicate", MESH).global_shape([4]) == (16,)
    assert sw.Layout.parse("z@4:1:1~replicate", MESH).global_shape([4]) == (12,)
    with pytest.raises(sw.InvalidArgumentError, match="8 or 2 or 4"):
        sw.Layout.parse("z/2~replicate", MESH).global_shape([2])


def test_tensorflows_helpers():
    mesh = sw.Mesh({"x": 2, "y": 3})
    layout = sw.Layout(["y", "x"], mesh)
    assert layout.offset_to_shard() == [(0, 0), (1, 0), (2, 0), (0, 1), (1, 1), (2, 1)]
    assert layout.offset_tuple_to_global_index((2, 1)) == 5
    assert layout.delete([0]) == sw.Layout(["x"], mesh)
    assert layout.local_shape([None, 4]) == (-1, 2)
    assert layout.global_shape([-1, 2]) == (-1, 4)
    assert layout.to_parted().to_string().startswith("parted:y,x, mesh:")
    assert layout.to_parted().to_proto().endswith(b"\x18\x02")
    assert sw.Layout.batch_sharded(mesh, "x", 2).sharding_specs == ["x", "unsharded"]
    assert sw.Layout.inner_sharded(mesh, "x", 2).specs == (None, "x")
    assert sw.Layout.replicated(mesh, 2).is_fully_replicated()
    assert not sw.Layout(["x"], sw.Mesh({"x": 1})).is_fully_replicated()
    assert not sw.Layout([None], mesh, partial="x").is_fully_replicated()


def test_single_device():
    layout = sw.Layout.from_device("GPU:1")
    assert (layout.rank, layout.mesh.size, layout.is_fully_replicated()) == (0, 0, False)
    assert layout.boxes((2, 3), 0) == [((0, 0), (2, 3), (0, 0))]


@pytest.mark.parametrize("spec", ["match", "any"])
def test_placeholders_round_trip_but_hold_no_data(spec):
    layout = sw.Layout([spec], MESH)
    assert sw.Layout.from_string(layout.to_string()).sharding_specs == [spec]
    with pytest.raises(sw.InvalidArgumentError, match="holds no data"):
        layout.boxes((4,), 0)


def test_options_without_effect_keep_tensorflows_bytes():
    plain = sw.Layout(["x", None], MESH)
    same = sw.Layout([("x",), ()], MESH, split={1: "ceil"}, segments={0: [3]}, units={0: 1, 1: 8})
    assert not same.is_extended()
    assert same.to_proto() == plain.to_proto()


def test_names_that_look_like_notation_round_trip():
    mesh = sw.Mesh({"-": 2, "a+b/c~[%41]; @": 2, "données": 1}, name="my mesh:1")
    for split in ("even", "ceil"):
        layout = sw.Layout(mesh.dim_names, mesh, split=split)
        assert sw.Layout.from_string(layout.to_string()) == layout


def test_repr_rebuilds_it():
    layout = sw.Layout([("x", "y"), None], MESH, split="ceil", units={0: 4}, partial={"z": "max"})
    assert eval(repr(layout), vars(sw).copy()) == layout


def test_extents_near_the_limit():
    layout = sw.Layout(["z"], MESH, split="ceil")
    assert layout.boxes([2**63 - 1], 3) == [((3 * 2**61,), (2**61 - 1,), (0,))]


def test_the_uneven_error_names_the_axis_size_dimension_and_rules():
    wanted = r"axis 1 has size 10.*'z' of size 4.*'ceil' or 'balanced'.*sizes"
    with pytest.raises(sw.InvalidArgumentError, match=wanted):
        sw.Layout([None, "z"], MESH).local_shape((3, 10))


@pytest.mark.parametrize(
    ("spec", "shape", "message"),
    [
        ("x", (4, 4), "rank 2 but the layout has rank 1"),
        ("x,y", (2**40, 2**40), "overflow|too large"),
        ("x", (-1,), "negative"),
        ("x/4", (6,), "whole number of units"),
        ("z/4", (8,), "'replicate'"),
        ("z~replicate", (3,), "does not divide evenly"),
        ("x@2:1", (8,), "ratio 2:1"),
        ("x@2:1:1", (4,), "segment of 1"),
        ("x[7:3]", (9,), "add up to 10"),
    ],
)
def test_shapes_that_do_not_fit(spec, shape, message):
    with pytest.raises(sw.InvalidArgumentError, match=message):
        sw.Layout.parse(spec, MESH).boxes(shape, 0)


@pytest.mark.parametrize(
    "spec",
    [
        "w",
        "x,x",
        "x+x",
        "x,",
        "x+",
        "x@",
        "x@0:1",
        "x/0",
        "x/-1",
        "x/2/2",
        "x~round",
        "x[1]",
        "x[1:2",
        "x[1:1]@1:1",
        "x[1:3]/2",
        "x;sum:x",
        "x;avg:y",
        "x;sum",
        "%4",
        ",".join("-" * 33),
        "x@" + ":".join("1" * 4097),
        f"x[{2**62}:{2**62}]",
    ],
    ids=lambda spec: spec[:20],
)
def test_bad_specs(spec):
    with pytest.raises(sw.InvalidArgumentError):
        sw.Layout.parse(spec, MESH)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: sw.Layout("xy", MESH), "sequence"),
        (lambda: sw.Layout([1], MESH), "sequence"),
        (lambda: sw.Layout(["x"], {"x": 2}), "Mesh"),
        (lambda: sw.Layout([], MESH, split="round"), "no split rule"),
        (lambda: sw.Layout(["x"], MESH, split={1: "ceil"}), "rank 1"),
        (lambda: sw.Layout(["x"], MESH, units={0: 2, -1: 4}), "twice"),
        (lambda: sw.Layout(["x"], MESH, sizes=[7, 3]), "keyed by axis"),
        (lambda: sw.Layout(["x"], MESH, sizes={0: []}), "at least one"),
        (lambda: sw.Layout(["x"], MESH, sizes={0: [-1, 3]}), "negative"),
        (lambda: sw.Layout([], MESH, partial={"x": "sum", "y": "min"}), "one operation"),
        (lambda: sw.Layout(["x"], MESH).boxes(np.zeros((1, 1), int), 0), "an integer"),
        (lambda: sw.Layout(["x"], MESH).boxes(np.array(4), 0), "a sequence"),
        (lambda: sw.Layout.from_device(""), "needs a device"),
        (lambda: sw.Layout.batch_sharded(MESH, "x", 2, axis=2), "no axis 2"),
        (lambda: sw.Layout.replicated(MESH, 33), "0 to 32 axes"),
        (lambda: sw.Layout(["x"], MESH).num_shards(1), "no axis 1"),
        (lambda: sw.Layout(["x"], MESH).boxes([2], 16), "position 16"),
        (lambda: sw.Layout(["x"], MESH, split="ceil").local_shape([3]), "which position"),
        (lambda: sw.Layout(["x"], sw.Mesh({"x": 2})).global_shape([[2], [1]]), "never gives"),
        (lambda: sw.Layout([None], sw.Mesh({"x": 2})).global_shape([[2], [1]]), "must agree"),
        (lambda: sw.Layout.from_string("sharding_specs:x mesh:|x=2|*CPU"), "comma"),
        (lambda: sw.Layout.from_proto(b""), "no global ids"),
    ],
)
def test_bad_arguments(make, message):
    with pytest.raises(sw.InvalidArgumentError, match=message):
        make()


def test_damaged_forms_are_refused_or_stay_consistent():
    rng = random.Random(0)
    refused = 0
    for _ in range(600):
        layout = random_layout(rng, random_shape(rng), partial=True)
        forms = {sw.Layout.from_string: layout.to_string().encode()}
        forms[sw.Layout.from_proto] = layout.to_proto()
        for parse, form in forms.items():
            data = bytearray(form)
            data[rng.choice([1, -1]) * rng.randrange(min(40, len(data)))] = rng.randrange(256)
            try:
                parsed = parse(bytes(data))
            except (sw.InvalidArgumentError, sw.UnimplementedError):
                refused += 1
            else:
                assert sw.Layout.from_string(parsed.to_string()) == parsed
                assert sw.Layout.from_proto(parsed.to_proto()) == parsed
    assert refused > 600
