"""Plain, distributed and sharded variables, and the scopes that they heed."""

from shardwise._values.base import AbstractVariable
from shardwise._values.initializers import (
    initializer_value as initializer_value,
)
from shardwise._values.initializers import (
    random_normal_initializer,
    random_uniform_initializer,
    truncated_normal_initializer,
)
from shardwise._values.kinds import DistributedVariable, ShardedVariable, Variable, VariableHandle
from shardwise._values.raw import make_raw_assign_fn, make_raw_scatter_xxx_fn
from shardwise._values.scopes import (
    LazyVariableTracker,
    current_device,
    device,
    mirrored_variables,
    non_distributed_saving,
    variable_creator_scope,
)

__all__ = [
    "AbstractVariable",
    "DistributedVariable",
    "LazyVariableTracker",
    "ShardedVariable",
    "Variable",
    "VariableHandle",
    "current_device",
    "device",
    "make_raw_assign_fn",
    "make_raw_scatter_xxx_fn",
    "mirrored_variables",
    "non_distributed_saving",
    "random_normal_initializer",
    "random_uniform_initializer",
    "truncated_normal_initializer",
    "variable_creator_scope",
]
