"""pyarrow, which is imported only when it is needed."""

from __future__ import annotations

from typing import Any

from shardwise._core.errors import FailedPreconditionError


def import_pyarrow() -> Any:
    """Returns pyarrow, with `pyarrow.parquet` and `pyarrow.fs`."""
    try:
        import pyarrow.fs
        import pyarrow.parquet
    except ImportError as error:
        raise FailedPreconditionError(
            "reading Parquet needs pyarrow, here and on each worker: pip install 'shardwise[arrow]'"
        ) from error
    return pyarrow
