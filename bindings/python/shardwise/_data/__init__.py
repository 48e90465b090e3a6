"""Datasets and their iterators."""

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

__all__ = [
    "INFINITE_CARDINALITY",
    "SHARD_HINT",
    "UNKNOWN_CARDINALITY",
    "Dataset",
    "EndOfDatasetError",
    "InputContext",
    "Iterator",
    "SingleDevice",
    "deserialize_dataset_from_graph",
    "init_var_from_numpy",
    "one_host_numpy_dataset",
    "serialize_dataset_to_graph",
]
