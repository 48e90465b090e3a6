"""Translation as text, against what JAX and PyTorch were recorded doing. Needs neither."""

import json
import math
import random
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from layout_model import random_layout, random_shape, shards_by_boxes

import shardwise as sw
from shardwise._core.abi import lib

CASES = (Path(__file__).parents[2] / "cases/interop.jsonl").read_text().splitlines()
MESH = sw.Mesh({"x": 2, "y": 2})


@pytest.mark.parametrize("case", [json.loads(line) for line in CASES], ids=lambda case: case["id"])
def test_recorded_case(case):
    kind, shape = case["kind"], case["shape"]
    mesh = getattr(lib, f"sw_mesh_from_{kind}")(case["mesh"])
    assert mesh == sw.Mesh(case["dims"])
    assert case["mesh"].startswith(getattr(lib, f"sw_mesh_to_{kind}")(mesh)[:-1])

    layout = getattr(lib, f"sw_layout_from_{kind}")(mesh, case["text"], shape)
    shards = shards_by_boxes(np.arange(math.prod(shape)).reshape(shape), layout)
    assert [{"shape": list(s.shape), "elements": s.ravel().tolist()} for s in shards] == case[
        "shards"
    ]

    text = getattr(lib, f"sw_layout_to_{kind}")(layout, shape)
    assert getattr(lib, f"sw_layout_from_{kind}")(mesh, text, shape) == layout
    if kind == "torch":
        assert text == case["text"]


@pytest.mark.parametrize(
    ("text", "spec"),
    [
        ('jax.P("x")', "x,-"),
        ("PartitionSpec(None, ('y', 'x'),)", "-,y+x"),
        ("P('x', unreduced={'y'})", "x,-;sum:y"),
        ("P('x', reduced={'y'})", "x,-"),
    ],
)
def test_jax_spellings(text, spec):
    assert sw.Layout.from_jax(text, (None, 4), MESH).format() == spec


@pytest.mark.parametrize(
    ("text", "spec"),
    [
        ("[S(0), R]", "x~ceil,-"),
        ("(Shard(-1), Partial())", "-,x;sum:y"),
        ("[Partial('max'), P(max)]", "-,-;max:x+y"),
        ("[_StridedShard(0, split_factor=2), Shard(0)]", "y+x,-"),
        ("[_S(1, 2), Replicate()]", "-,x@1:1"),
    ],
)
def test_torch_spellings(text, spec):
    assert sw.Layout.from_torch(MESH, text, (None, 4)).format() == spec


@pytest.mark.parametrize(
    ("kind", "text", "message"),
    [
        ("jax", "P(UNCONSTRAINED)", "compiler"),
        ("jax", "P('x', None)", "2 entries"),
        ("jax", "P(('x', 'y'))", "does not divide evenly"),
        ("jax", "P('w')", "no dimension 'w'"),
        ("jax", "P('x", "closing quote"),
        ("jax", "P('x') more", "the end"),
        ("jax", "", "expected a spec"),
        ("torch", "(R,)", "1 placements for a mesh of 2"),
        ("torch", "(S(1), R)", "no axis 1"),
        ("torch", "(Partial(avg), R)", "not 'avg'"),
        ("torch", "(Partial(sum), Partial(max))", "one operation"),
        ("torch", "(_MaskPartial(), R)", "redistribute"),
        ("torch", "(_S(0, 2), S(0))", "not divide evenly"),
        ("torch", "(S(0), _S(0, 3))", "neither an order"),
        ("torch", f"(_S(0, {2**62}), _S(0, 3))", "neither an order"),
        ("torch", "(S(0), S(0", "expected"),
    ],
)
def test_what_cannot_be_read(kind, text, message):
    with pytest.raises(sw.InvalidArgumentError, match=message):
        getattr(lib, f"sw_layout_from_{kind}")(MESH, text, [6])


@pytest.mark.parametrize(
    ("kind", "spec", "extent", "text"),
    [
        ("jax", "x/4", -1, "PartitionSpec('x')"),
        ("jax", "x~ceil", 8, "PartitionSpec('x')"),
        ("jax", "x[4:4];sum:y", 8, "PartitionSpec('x', unreduced={'y'})"),
        ("torch", "x~balanced", 7, "(Shard(dim=0), Replicate())"),
        ("torch", "x+y~ceil", -1, "(Shard(dim=0), Shard(dim=0))"),
        ("torch", "y[4:3];min:x", 7, "(Partial(min), Shard(dim=0))"),
    ],
)
def test_any_layout_with_the_same_cuts_is_written(kind, spec, extent, text):
    assert getattr(lib, f"sw_layout_to_{kind}")(sw.Layout.parse(spec, MESH), [extent]) == text


@pytest.mark.parametrize(
    ("kind", "spec", "extent", "message"),
    [
        ("jax", "x~ceil", -1, "give the shape"),
        ("jax", "x~ceil", 7, "equal, contiguous.*size 7"),
        ("jax", "x@1:1", 8, "cut otherwise"),
        ("jax", "x+y/4~replicate", 8, "cut otherwise"),
        ("jax", "-;max:x", 8, "await a sum"),
        ("torch", "x+y~balanced", 10, "cut otherwise"),
        ("torch", "x/4~ceil", 12, "cut otherwise"),
        ("torch", "y+x~ceil", 7, "mesh order"),
        ("torch", "x@2:1:1", 8, "equal segments"),
    ],
)
def test_what_the_other_side_cannot_express(kind, spec, extent, message):
    with pytest.raises(sw.InvalidArgumentError, match=message):
        getattr(lib, f"sw_layout_to_{kind}")(sw.Layout.parse(spec, MESH), [extent])


@pytest.mark.parametrize("kind", ["jax", "torch"])
def test_whatever_is_written_reads_back_with_the_same_shards(kind):
    rng, written = random.Random(0), 0
    for _ in range(400):
        shape = random_shape(rng)
        layout = random_layout(rng, shape, partial=True)
        try:
            text = getattr(lib, f"sw_layout_to_{kind}")(layout, shape)
        except sw.InvalidArgumentError:
            continue
        back = getattr(lib, f"sw_layout_from_{kind}")(layout.mesh, text, shape)
        array = np.arange(math.prod(shape)).reshape(shape)
        np.testing.assert_equal(shards_by_boxes(array, back), shards_by_boxes(array, layout))
        assert back.partial == layout.partial
        written += 1
    assert written > 100


def test_frameworks_are_imported_only_on_use():
    program = """
import sys, shardwise as sw
assert not {"jax", "torch"} & set(sys.modules)
sys.modules["jax"] = sys.modules["jax.sharding"] = None
try:
    sw.Mesh({"x": 1}).to_jax()
except sw.FailedPreconditionError as error:
    print(error)
"""
    output = subprocess.check_output([sys.executable, "-c", program], text=True, timeout=120)
    assert "needs the package jax" in output


@pytest.mark.parametrize("name", ["t)p", "2d", " x"])
def test_a_name_that_pytorchs_text_would_garble_is_refused(name):
    with pytest.raises(sw.InvalidArgumentError, match="rename"):
        lib.sw_mesh_to_torch(sw.Mesh({name: 2}))
