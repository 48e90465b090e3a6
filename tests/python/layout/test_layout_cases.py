"""The layouts recorded from TensorFlow, and the extended ones that version 1 wrote."""

import base64
import json
from pathlib import Path

import pytest

import shardwise as sw

TESTS = Path(__file__).parents[2]


def read(path):
    return [json.loads(line) for line in (TESTS / path).read_text().splitlines()]


def build(case):
    if case["kind"] == "parse":
        return sw.Layout.from_string(case["string"])
    if case["kind"] == "single_device":
        return sw.Layout.from_device(case["device"])
    return sw.Layout(case["specs"], sw.Mesh.from_ids(**case["mesh"]))


def check_forms(layout, case):
    proto = base64.b64decode(case["proto"])
    assert layout.to_string() == case["string"]
    assert layout.to_proto() == proto
    for parsed in (sw.Layout.from_string(case["string"]), sw.Layout.from_proto(proto)):
        assert parsed == layout
        assert hash(parsed) == hash(layout)
        assert (parsed.to_string(), parsed.to_proto()) == (case["string"], proto)


@pytest.mark.parametrize("case", read("cases/layouts.jsonl"), ids=lambda case: case["id"])
def test_tensorflow_case(case):
    if "error" in case:
        with pytest.raises(sw.Error) as caught:
            build(case)
        assert caught.value.code == case["error"]
        return
    layout = build(case)
    check_forms(layout, case)
    if case["kind"] == "layout":
        assert layout.mesh.is_remote() == case["is_remote"]
        assert [layout.num_shards(axis) for axis in range(layout.rank)] == case["num_shards"]
        assert [list(row) for row in layout.offset_to_shard()] == case["offset_to_shard"]
        assert list(layout.local_shape(case["global_shape"])) == case["local_shape"]
        assert list(layout.global_shape(case["local_shape"])) == case["global_shape"]


STORED = read("fixtures/layouts/v1.jsonl") + read("fixtures/layouts/v2.jsonl")


@pytest.mark.parametrize("case", STORED, ids=lambda case: case["spec"])
def test_each_version_still_means_the_same(case):
    layout = sw.Layout.parse(case["spec"], sw.Mesh.parse(case["mesh"]))
    layout = layout.to_parted() if case["parted"] else layout
    check_forms(layout, case)
    boxes = [layout.boxes(case["shape"], position) for position in range(layout.num_positions)]
    assert json.loads(json.dumps(boxes)) == case["boxes"]


def test_newer_versions_are_refused():
    layout = sw.Layout(["x"], sw.Mesh({"x": 2}), split="ceil")
    with pytest.raises(sw.UnimplementedError, match=r"version 3.*upgrade"):
        sw.Layout.from_string(layout.to_string().replace("layout_v1", "layout_v3"))
    version_3 = b"\xa2\x06\x02\x08\x03"  # Field 100 again, which merges into the first.
    with pytest.raises(sw.UnimplementedError, match=r"version 3.*upgrade"):
        sw.Layout.from_proto(layout.to_proto() + version_3)
