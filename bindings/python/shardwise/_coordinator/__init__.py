"""The cluster coordinator, its remote and per-worker values, and the servers that it uses."""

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
from shardwise._coordinator.server import (
    Server,
    Task,
    TaskInfo,
    current_task,
    load_plugin,
    query_status,
)

__all__ = [
    "ClusterCoordinator",
    "PerWorkerDataset",
    "PerWorkerDatasetFromDataset",
    "PerWorkerDatasetFromDatasetFunction",
    "PerWorkerDistributedIterator",
    "PerWorkerValues",
    "PerWorkerValuesTypeSpec",
    "PerWorkerVariable",
    "RemoteValue",
    "RemoteVariable",
    "Server",
    "Task",
    "TaskInfo",
    "current_task",
    "get_per_worker_dataset",
    "load_plugin",
    "query_status",
]
