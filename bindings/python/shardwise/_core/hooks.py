"""What the compiled module calls, by name, for everything that it does not do itself."""

import sys

from shardwise import _native
from shardwise._core.arguments import encode, raise_bad_argument
from shardwise._core.arrays import as_array, dtype_number, numpy_dtype
from shardwise._core.columns import RaggedRow as as_ragged_row
from shardwise._core.errors import describe_exception, raise_error
from shardwise._core.functions import register_loader
from shardwise._core.handle import class_of, raise_closed
from shardwise._core.pickling import serialize_function
from shardwise._core.values import leaf_to_value, object_from_value, spec_from_value, unpickle

__all__ = [
    "as_array",
    "as_ragged_row",
    "class_of",
    "describe_exception",
    "dtype_number",
    "encode",
    "leaf_to_value",
    "numpy_dtype",
    "object_from_value",
    "raise_bad_argument",
    "raise_closed",
    "raise_error",
    "serialize_function",
    "spec_from_value",
    "unpickle",
]


def install() -> None:
    """Connects the compiled module to these hooks, and lets the library load pickled functions."""
    _native.set_hooks(sys.modules[__name__])
    register_loader()
