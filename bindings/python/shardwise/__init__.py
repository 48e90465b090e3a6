"""Shardwise spreads arrays, variables and datasets over devices and machines.

>>> import numpy as np, shardwise as sw
>>> layout = sw.Layout(["x", None], sw.Mesh({"x": 2}))
>>> [part.shape for part in sw.pack_numpy(np.zeros((4, 3)), layout).components()]
[(2, 3), (2, 3)]
"""

from shardwise import _moved
from shardwise._checkpoint.files import Checkpoint, Rules, checkpoint_exists, load, reshard, verify
from shardwise._checkpoint.jobs import Followed, follow_job, remove_job
from shardwise._checkpoint.saving import Saving, wait_for_saves
from shardwise._checkpoint.state import load_state, restore, save
from shardwise._cluster.cluster import Cluster, Member, role_from_env
from shardwise._cluster.credentials import Credentials
from shardwise._cluster.local import LocalCluster
from shardwise._cluster.ray_cluster import RayCluster
from shardwise._cluster.server import (
    Server,
    Task,
    TaskInfo,
    current_task,
    load_plugin,
    query_status,
)
from shardwise._coordinator.coordinator import ClusterCoordinator, get_per_worker_dataset
from shardwise._coordinator.per_worker import (
    PerWorkerDataset,
    PerWorkerDatasetFromDataset,
    PerWorkerDatasetFromDatasetFunction,
    PerWorkerDistributedIterator,
    PerWorkerValues,
    PerWorkerValuesTypeSpec,
    PerWorkerVariable,
)
from shardwise._coordinator.remote_value import RemoteValue, RemoteVariable
from shardwise._core import hooks as _hooks
from shardwise._core.abi import lib as _lib
from shardwise._core.arrays import DLPackArray, TensorSpec
from shardwise._core.column_specs import RaggedSpec, StringsSpec
from shardwise._core.columns import Ragged, RaggedRow, Strings
from shardwise._core.errors import (
    AbortedError,
    AlreadyExistsError,
    ArgumentTypeError,
    CancelledError,
    DataLossError,
    DeadlineExceededError,
    Error,
    FailedPreconditionError,
    InternalError,
    InvalidArgumentError,
    NotFoundError,
    OutOfRangeError,
    PermissionDeniedError,
    ResourceExhaustedError,
    UnauthenticatedError,
    UnavailableError,
    UnimplementedError,
    UnknownError,
)
from shardwise._core.functions import Function, register_function
from shardwise._core.library import include_path, library_path
from shardwise._core.scopes import Scope, current_scope
from shardwise._core.settings import (
    pool_limit,
    pool_retained_bytes,
    set_pool_limit,
    set_shared_memory_enabled,
    set_thread_count,
    shared_memory_enabled,
    thread_count,
    trim_pool,
)
from shardwise._core.values import flatten, pack_sequence_as
from shardwise._data.dataset import (
    INFINITE_CARDINALITY,
    SHARD_HINT,
    UNKNOWN_CARDINALITY,
    Dataset,
    deserialize_dataset_from_graph,
    serialize_dataset_to_graph,
)
from shardwise._data.functions import InputContext
from shardwise._data.iterator import EndOfDatasetError, Iterator
from shardwise._data.variables import SingleDevice, init_var_from_numpy, one_host_numpy_dataset
from shardwise._dtensor.frameworks import from_jax, from_torch
from shardwise._dtensor.random import (
    stateless_random_normal,
    stateless_random_uniform,
    stateless_truncated_normal,
)
from shardwise._dtensor.tensor import (
    DTensor,
    SparseComponent,
    pack,
    pack_numpy,
    relayout,
    to_numpy,
    unpack,
    unpacked_to_numpy,
)
from shardwise._layout.devices import DeviceName, canonical_device_name
from shardwise._layout.group import Group, mpi_world
from shardwise._layout.layout import UNSHARDED, Box, Layout, Picture
from shardwise._layout.mesh import Mesh
from shardwise._layout.plan import PlanCost, ReshardPlan, Transfer
from shardwise._pjrt import Program, load_pjrt_plugin
from shardwise._tpu.context import (
    Frame,
    ReplicateContext,
    current_frame,
    enclosing_tpu_context,
    enclosing_tpu_context_and_frame,
    function_frame,
    outside_or_skip_tpu_context,
)
from shardwise._tpu.replicas import Replicas, replicate
from shardwise._values.base import AbstractVariable
from shardwise._values.initializers import (
    random_normal_initializer,
    random_uniform_initializer,
    truncated_normal_initializer,
)
from shardwise._values.kinds import DistributedVariable, ShardedVariable, Variable, VariableHandle
from shardwise._values.lazy import LazyVariableTracker
from shardwise._values.lookups import Lookup
from shardwise._values.optimizers import SGD, Adagrad, Adam, Ftrl, Optimizer
from shardwise._values.pull import Pulled, prefetch, pull
from shardwise._values.raw import make_raw_assign_fn, make_raw_scatter_xxx_fn
from shardwise._values.scopes import (
    current_device,
    device,
    mirrored_variables,
    non_distributed_saving,
    variable_creator_scope,
)
from shardwise._values.table import Table, hash_strings

__all__ = [
    "INFINITE_CARDINALITY",
    "SGD",
    "SHARD_HINT",
    "UNKNOWN_CARDINALITY",
    "UNSHARDED",
    "AbortedError",
    "AbstractVariable",
    "Adagrad",
    "Adam",
    "AlreadyExistsError",
    "ArgumentTypeError",
    "Box",
    "CancelledError",
    "Checkpoint",
    "Cluster",
    "ClusterCoordinator",
    "Credentials",
    "DLPackArray",
    "DTensor",
    "DataLossError",
    "Dataset",
    "DeadlineExceededError",
    "DeviceName",
    "DistributedVariable",
    "EndOfDatasetError",
    "Error",
    "FailedPreconditionError",
    "Followed",
    "Frame",
    "Ftrl",
    "Function",
    "Group",
    "InputContext",
    "InternalError",
    "InvalidArgumentError",
    "Iterator",
    "Layout",
    "LazyVariableTracker",
    "LocalCluster",
    "Lookup",
    "Member",
    "Mesh",
    "NotFoundError",
    "Optimizer",
    "OutOfRangeError",
    "PerWorkerDataset",
    "PerWorkerDatasetFromDataset",
    "PerWorkerDatasetFromDatasetFunction",
    "PerWorkerDistributedIterator",
    "PerWorkerValues",
    "PerWorkerValuesTypeSpec",
    "PerWorkerVariable",
    "PermissionDeniedError",
    "Picture",
    "PlanCost",
    "Program",
    "Pulled",
    "Ragged",
    "RaggedRow",
    "RaggedSpec",
    "RayCluster",
    "RemoteValue",
    "RemoteVariable",
    "Replicas",
    "ReplicateContext",
    "ReshardPlan",
    "ResourceExhaustedError",
    "Rules",
    "Saving",
    "Scope",
    "Server",
    "ShardedVariable",
    "SingleDevice",
    "SparseComponent",
    "Strings",
    "StringsSpec",
    "Table",
    "Task",
    "TaskInfo",
    "TensorSpec",
    "Transfer",
    "UnauthenticatedError",
    "UnavailableError",
    "UnimplementedError",
    "UnknownError",
    "Variable",
    "VariableHandle",
    "canonical_device_name",
    "checkpoint_exists",
    "current_device",
    "current_frame",
    "current_scope",
    "current_task",
    "deserialize_dataset_from_graph",
    "device",
    "enclosing_tpu_context",
    "enclosing_tpu_context_and_frame",
    "flatten",
    "follow_job",
    "from_jax",
    "from_torch",
    "function_frame",
    "get_per_worker_dataset",
    "hash_strings",
    "include_path",
    "init_var_from_numpy",
    "library_path",
    "load",
    "load_pjrt_plugin",
    "load_plugin",
    "load_state",
    "make_raw_assign_fn",
    "make_raw_scatter_xxx_fn",
    "mirrored_variables",
    "mpi_world",
    "non_distributed_saving",
    "one_host_numpy_dataset",
    "outside_or_skip_tpu_context",
    "pack",
    "pack_numpy",
    "pack_sequence_as",
    "pool_limit",
    "pool_retained_bytes",
    "prefetch",
    "pull",
    "query_status",
    "random_normal_initializer",
    "random_uniform_initializer",
    "register_function",
    "relayout",
    "remove_job",
    "replicate",
    "reshard",
    "restore",
    "role_from_env",
    "save",
    "serialize_dataset_to_graph",
    "set_pool_limit",
    "set_shared_memory_enabled",
    "set_thread_count",
    "shared_memory_enabled",
    "stateless_random_normal",
    "stateless_random_uniform",
    "stateless_truncated_normal",
    "thread_count",
    "to_numpy",
    "trim_pool",
    "truncated_normal_initializer",
    "unpack",
    "unpacked_to_numpy",
    "variable_creator_scope",
    "verify",
    "wait_for_saves",
]

_hooks.install()
_moved.keep_names()

__version__: str = _lib.sw_version()
