"""TensorFlow's recorded results for packing and for random values, bit for bit."""

import numpy as np
import pytest
from dtensor_support import assert_same, cases, decode, layout_of

import shardwise as sw


def assert_refused(case, function, *args, **kwargs):
    with pytest.raises(sw.Error) as caught:
        function(*args, **kwargs)
    assert caught.value.code == case["error"]


@pytest.mark.parametrize("case", cases("pack.jsonl"))
def test_pack(case):
    layout = layout_of(case)
    if case["kind"] == "join":
        parts = [decode(part) for part in case["components"]]
        assert_refused(case, sw.unpacked_to_numpy, parts, layout)
        assert_refused(case, sw.pack, parts, layout)
        return
    array = decode(case["array"])
    if "error" in case:
        assert_refused(case, sw.pack_numpy, array, layout, case["sparse"])
        assert_refused(case, sw.unpack, array, layout)
        return
    tensor = sw.pack_numpy(array, layout, make_sparse=case["sparse"])
    if case["sparse"]:
        for actual, expected in zip(tensor.components(), case["components"], strict=True):
            assert_same(actual.indices, decode(expected["indices"]))
            assert_same(actual.values, decode(expected["values"]))
            assert actual.dense_shape == tuple(expected["dense_shape"])
        assert_same(sw.to_numpy(tensor), np.where(array == 0, np.zeros_like(array), array))
        return
    parts = [decode(part) for part in case["components"]]
    assert_same(tensor.components(), parts)
    assert_same(sw.unpack(array, layout), parts)
    assert_same(sw.to_numpy(tensor), array)
    assert_same(sw.unpacked_to_numpy(parts, layout), array)
    assert_same(sw.to_numpy(sw.pack(parts, layout)), array)


@pytest.mark.parametrize("case", cases("random.jsonl"))
def test_random(case):
    arguments = {"shape": case["shape"], "seed": decode(case["seed"]), "dtype": case["dtype"]}
    arguments |= {bound: decode(case[bound]) for bound in ("minval", "maxval") if bound in case}
    if "error" in case:
        assert_refused(case, sw.stateless_random_uniform, **arguments)
        return
    expected = decode(case["result"])
    assert_same(sw.stateless_random_uniform(**arguments), expected)
    if case["kind"] == "layout":
        layout = layout_of(case)
        tensor = sw.stateless_random_uniform(layout=layout, **arguments)
        assert_same(tensor.components(), sw.unpack(expected, layout))
        tensor = sw.stateless_random_uniform(layout=layout, per_shard_streams=True, **arguments)
        assert_same(tensor.components(), [decode(part) for part in case["components"]])
