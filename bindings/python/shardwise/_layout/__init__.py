"""Device names, meshes, layouts and reshard plans: everything that touches no array's data."""

from shardwise._layout.devices import DeviceName, canonical_device_name
from shardwise._layout.layout import UNSHARDED, Box, Layout, Picture
from shardwise._layout.mesh import Mesh
from shardwise._layout.plan import PlanCost, ReshardPlan, Transfer

__all__ = [
    "UNSHARDED",
    "Box",
    "DeviceName",
    "Layout",
    "Mesh",
    "Picture",
    "PlanCost",
    "ReshardPlan",
    "Transfer",
    "canonical_device_name",
]
