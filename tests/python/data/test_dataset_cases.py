"""The pipelines recorded from TensorFlow."""

import itertools
import json
from pathlib import Path

import ml_dtypes  # noqa: F401 (teaches NumPy the name "bfloat16")
import numpy as np
import pytest

import shardwise as sw

LINES = (Path(__file__).parents[2] / "cases/datasets.jsonl").read_text().splitlines()
CASES = [json.loads(line) for line in LINES]


def array(tensor):
    return np.frombuffer(bytes.fromhex(tensor["hex"]), tensor["dtype"]).reshape(tensor["shape"])


def nest(node, leaf):
    if "tuple" in node:
        return tuple(nest(item, leaf) for item in node["tuple"])
    if "dict" in node:
        return {key: nest(item, leaf) for key, item in node["dict"].items()}
    return leaf(node)


def build(pipeline):
    dataset = None
    for stage in pipeline:
        match stage:
            case {"op": "from_numpy", "value": value}:
                dataset = sw.Dataset.from_numpy(nest(value, array))
            case {"op": "range", "start": start, "stop": stop, "step": step}:
                dataset = sw.Dataset.range(start, stop, step)
            case {"op": "zip", "other": other}:
                dataset = sw.Dataset.zip(dataset, build(other))
            case {"op": "concatenate", "other": other}:
                dataset = dataset.concatenate(build(other))
            case {"op": "batch", "size": size, "drop_remainder": drop}:
                dataset = dataset.batch(size, drop)
            case {"op": op, **settings}:
                dataset = getattr(dataset, op)(**settings)
    return dataset


def encode(element):
    return [
        {"dtype": leaf.dtype.name, "shape": list(leaf.shape), "hex": leaf.tobytes().hex()}
        for leaf in sw.flatten(element)
    ]


def check_elements(dataset, case):
    elements = [encode(element) for element in itertools.islice(dataset, 11)]
    assert elements[:10] == case["elements"]
    assert (len(elements) == 11) == case["more"]


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["id"])
def test_recorded_pipeline(case):
    if "error" in case:
        with pytest.raises(sw.Error) as raised:
            list(build(case["pipeline"]))
        assert raised.value.code == case["error"]
        return
    built = build(case["pipeline"])
    revived = sw.deserialize_dataset_from_graph(sw.serialize_dataset_to_graph(built))
    spec = nest(case["element_spec"], lambda leaf: sw.TensorSpec(leaf["shape"], leaf["dtype"]))
    for dataset in (built, revived):
        assert dataset.element_spec == spec
        assert dataset.cardinality() == case["cardinality"]
        check_elements(dataset, case)
