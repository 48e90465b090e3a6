"""The binding's foundation: the C ABI as Python calls (see `abi`), errors, arrays and functions."""

from shardwise import _native
from shardwise._core import hooks
from shardwise._core.arrays import DLPackArray, TensorSpec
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
from shardwise._core.functions import Function, register_function, register_loader
from shardwise._core.library import include_path, library_path
from shardwise._core.scopes import Scope, current_scope
from shardwise._core.settings import (
    pool_limit,
    pool_retained_bytes,
    set_pool_limit,
    set_thread_count,
    thread_count,
    trim_pool,
)
from shardwise._core.values import flatten, pack_sequence_as

_native.set_hooks(hooks)
register_loader()

__all__ = [
    "AbortedError",
    "AlreadyExistsError",
    "ArgumentTypeError",
    "CancelledError",
    "DLPackArray",
    "DataLossError",
    "DeadlineExceededError",
    "Error",
    "FailedPreconditionError",
    "Function",
    "InternalError",
    "InvalidArgumentError",
    "NotFoundError",
    "OutOfRangeError",
    "PermissionDeniedError",
    "ResourceExhaustedError",
    "Scope",
    "TensorSpec",
    "UnauthenticatedError",
    "UnavailableError",
    "UnimplementedError",
    "UnknownError",
    "current_scope",
    "flatten",
    "include_path",
    "library_path",
    "pack_sequence_as",
    "pool_limit",
    "pool_retained_bytes",
    "register_function",
    "set_pool_limit",
    "set_thread_count",
    "thread_count",
    "trim_pool",
]
