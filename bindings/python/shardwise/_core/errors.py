"""Exceptions: one class for each canonical status code."""

from __future__ import annotations

import contextlib
import threading
import traceback
from typing import ClassVar, NoReturn

from shardwise._native import lib

_classes: dict[int, type[Error]] = {}


class Error(Exception):
    """Any failure in Shardwise. `code` is its canonical name, such as "INVALID_ARGUMENT"."""

    code: ClassVar[str] = "UNKNOWN"

    def __init_subclass__(cls, code: str | None = None) -> None:
        if code is not None:
            cls.code = code
            cls.__module__ = "shardwise"
            _classes[getattr(lib, f"SW_CODE_{code}")] = cls

    @property
    def message(self) -> str:
        """What went wrong."""
        return str(self)

    def __str__(self) -> str:
        return Exception.__str__(self)  # KeyError would quote it.


class CancelledError(Error, code="CANCELLED"):
    """The work was cancelled."""


class UnknownError(Error, RuntimeError, code="UNKNOWN"):
    """A caller's function raised an exception. The message has its traceback."""


class InvalidArgumentError(Error, ValueError, code="INVALID_ARGUMENT"):
    """An argument is wrong, whatever the state of the system."""


class ArgumentTypeError(InvalidArgumentError, TypeError):
    """An argument is of the wrong Python type."""


class DeadlineExceededError(Error, TimeoutError, code="DEADLINE_EXCEEDED"):
    """A wait ran out of time."""


class NotFoundError(Error, FileNotFoundError, KeyError, code="NOT_FOUND"):
    """A file, or something asked for by name, does not exist."""


class AlreadyExistsError(Error, FileExistsError, code="ALREADY_EXISTS"):
    """What was to be created exists."""


class PermissionDeniedError(Error, PermissionError, code="PERMISSION_DENIED"):
    """The caller may not do this."""


class ResourceExhaustedError(Error, MemoryError, code="RESOURCE_EXHAUSTED"):
    """Memory, disk space or a quota ran out."""


class FailedPreconditionError(Error, RuntimeError, code="FAILED_PRECONDITION"):
    """The system is not in a state that allows this."""


class AbortedError(Error, RuntimeError, code="ABORTED"):
    """The work was abandoned, as when another replica fails."""


class OutOfRangeError(Error, IndexError, code="OUT_OF_RANGE"):
    """Past the end, as of an iterator."""


class UnimplementedError(Error, NotImplementedError, code="UNIMPLEMENTED"):
    """The operation is not supported here."""


class InternalError(Error, RuntimeError, code="INTERNAL"):
    """A fault in Shardwise or in a plug-in."""


class UnavailableError(Error, ConnectionError, code="UNAVAILABLE"):
    """A server cannot be reached."""


class DataLossError(Error, OSError, code="DATA_LOSS"):
    """Data is damaged or gone."""


class UnauthenticatedError(Error, PermissionError, code="UNAUTHENTICATED"):
    """A server refused the token."""


Error.__module__ = ArgumentTypeError.__module__ = "shardwise"

# What a callback last raised on this thread, until the error that it became comes back out.
_raised = threading.local()


_CANCELS = "_shardwise_cancels"


def mark_as_cancellation(exception: BaseException) -> None:
    """Has it cross the C ABI as CANCELLED, as Ctrl-C does."""
    setattr(exception, _CANCELS, True)


def describe_exception(exception: BaseException) -> tuple[int, bytes]:
    """Returns the code and message with which an exception crosses the C ABI."""
    if isinstance(exception, Error):
        code = exception.code
    elif isinstance(exception, StopIteration):
        code = "OUT_OF_RANGE"
    elif isinstance(exception, MemoryError):
        code = "RESOURCE_EXHAUSTED"
    else:
        cancels = isinstance(exception, KeyboardInterrupt) or hasattr(exception, _CANCELS)
        code = "CANCELLED" if cancels else "UNKNOWN"
    message = "".join(traceback.format_exception(exception)).rstrip()
    encoded = message.encode(errors="backslashreplace")
    # Frames would keep their arrays alive, and the message has the traceback already.
    _raised.last = (encoded, exception.with_traceback(None))
    return getattr(lib, f"SW_CODE_{code}"), encoded


def raise_error(code: int, message: bytes) -> NoReturn:
    """Raises an error of the C ABI. Ctrl-C or an exit inside a callback comes out as itself."""
    cause = None
    with contextlib.suppress(AttributeError):
        text, exception = _raised.last
        del _raised.last
        cause = exception if text in message else None
    if cause is not None and not isinstance(cause, Exception):
        raise cause
    error = _classes.get(code, UnknownError)(message.decode(errors="replace"))
    if cause is not None:
        error.__cause__ = cause
    try:
        raise error
    finally:
        del error  # Otherwise this frame and the error would keep each other alive.
