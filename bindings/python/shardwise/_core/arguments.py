"""The parts of converting a C function's arguments that the compiled module leaves to Python."""

from __future__ import annotations

import numbers
import os
from collections.abc import Mapping
from typing import Any, NoReturn

from shardwise._core.errors import ArgumentTypeError, Error, InvalidArgumentError


def encode(text: Any) -> bytes:
    """Returns the bytes of a string, a path or a bytes-like object."""
    if isinstance(text, os.PathLike):
        return os.fsencode(text)
    if isinstance(text, str):
        return text.encode(errors="surrogateescape")
    if isinstance(text, bytes | bytearray | memoryview):
        return bytes(text)
    raise ArgumentTypeError(f"expected a string or bytes, not {type(text).__name__}")


def raise_bad_argument(name: str, exception: BaseException) -> NoReturn:
    """Raises the failure to convert an argument as an Error that names the argument."""
    is_ours = isinstance(exception, Error)
    if not isinstance(exception, TypeError | ValueError | OverflowError):
        raise exception
    kind = ArgumentTypeError if isinstance(exception, TypeError) else InvalidArgumentError
    raise kind(f"bad argument '{name}': {exception}") from (None if is_ours else exception)


def require_positive(options: Mapping[str, object]) -> None:
    """Checks options whose zero would mean the default in C."""
    for name, value in options.items():
        if isinstance(value, numbers.Real) and not float(value) > 0:
            raise InvalidArgumentError(f"{name} must be positive, not {value}")
