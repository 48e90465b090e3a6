"""The operations recorded from TensorFlow, bit for bit."""

import contextlib

import pytest
from dtensor.dtensor_support import cases
from variable_model import check_case

import shardwise as sw

CASES = cases("variables.jsonl")


@pytest.mark.parametrize("case", CASES)
def test_distributed(case):
    @contextlib.contextmanager
    def pick(components, device):
        with contextlib.nullcontext() if device is None else sw.device(f"CPU:{device}"):
            yield sw.DistributedVariable(components)

    check_case(case, lambda first, devices: [sw.Variable(first, f"CPU:{d}") for d in devices], pick)


@pytest.mark.parametrize("case", CASES)
def test_sharded(case):
    def make(first, devices):
        specs = ["x", "y", None][: first.ndim]
        layout = sw.Layout(specs, sw.Mesh({"x": 3, "y": 2}), split="ceil")
        return [sw.ShardedVariable(first, layout) for _ in devices]

    def pick(components, device):
        by_device = dict(zip(case["devices"], components, strict=True))
        return contextlib.nullcontext(by_device.get(device or 0, components[0]))

    check_case(case, make, pick)
