"""The footer of a Parquet file, and the stamp by which a changed file is known."""

from __future__ import annotations

import contextlib
import hashlib
import json
import os
from collections.abc import Iterator
from typing import Any

from shardwise._core.errors import (
    DataLossError,
    Error,
    InvalidArgumentError,
    NotFoundError,
    PermissionDeniedError,
    UnavailableError,
    UnimplementedError,
)
from shardwise._data.parquet import buckets
from shardwise._data.parquet.pyarrow_import import import_pyarrow

_TAIL_BYTES = 64 << 10
_MAGIC = b"PAR1"


@contextlib.contextmanager
def reading(what: str) -> Iterator[None]:
    """Gives pyarrow's errors a code, and the name of what was being read."""
    try:
        with buckets.asking(what):
            yield
    except (Error, MemoryError):
        raise
    except FileNotFoundError:
        raise NotFoundError(f"{what} does not exist") from None
    except PermissionError:
        raise PermissionDeniedError(f"{what} may not be read by this user") from None
    except NotImplementedError as error:
        raise UnimplementedError(f"this pyarrow cannot read {what}: {error}") from None
    except (OSError, ValueError, import_pyarrow().ArrowException) as error:
        if "Expected all lists to be of size" in str(error):
            raise UnimplementedError(
                f"this pyarrow cannot read the null in a fixed-size list of {what}; upgrade it"
            ) from None
        if getattr(error, "errno", None) is not None:
            raise UnavailableError(f"cannot read {what}: {error}") from None
        raise DataLossError(f"{what} is damaged: {str(error).strip()}") from None


def open_file(path: str) -> Any:
    """Opens a file for pyarrow. Opening a pipe would wait for ever."""
    if path.startswith(buckets.SCHEME):
        return buckets.open_object(path)
    if os.path.exists(path) and not os.path.isfile(path):
        raise InvalidArgumentError(f"{path} is not a regular file")
    return import_pyarrow().OSFile(os.fsencode(path))


def version_of(path: str) -> tuple[int, ...]:
    """Returns numbers that change with the file, or raises FileNotFoundError."""
    if path.startswith(buckets.SCHEME):
        return buckets.version_of(path)
    status = os.stat(path)
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


def read_footer(file: Any, path: str) -> tuple[Any, bytes]:
    """Returns a file's metadata, and a hash of its size, its footer and its last 64 KiB."""
    size = file.size()
    tail = file.read_at(min(size, _TAIL_BYTES), max(size - _TAIL_BYTES, 0))
    if tail.endswith(b"PARE"):
        raise UnimplementedError(f"{path} is encrypted; read it with pyarrow, and use from_arrow")
    if not tail.endswith(_MAGIC) or size < 12:
        if _MAGIC.startswith(file.read_at(4, 0)):
            raise DataLossError(f"{path} has no Parquet footer: it is cut, or still being written")
        raise InvalidArgumentError(
            f"{path} is not a Parquet file; choose the files with a glob, such as '*.parquet'"
        )
    needed = min(int.from_bytes(tail[-8:-4], "little") + 8, size)
    if needed > len(tail):
        tail = file.read_at(needed - len(tail), size - needed) + tail
    pa = import_pyarrow()
    metadata = pa.parquet.read_metadata(pa.BufferReader(tail))
    return metadata, hashlib.sha256(size.to_bytes(8, "little") + tail).digest()[:8]


def open_reader(file: Any, metadata: Any) -> Any:
    """Returns pyarrow's reader of a file whose footer has been read."""
    return import_pyarrow().parquet.ParquetFile(
        file,
        metadata=metadata,
        pre_buffer=not isinstance(file, import_pyarrow().OSFile),  # It joins a bucket's requests.
        coerce_int96_timestamp_unit="us",  # Spark's own. As nanoseconds, the year 9999 would wrap.
        page_checksum_verification=True,
    )


def range_index(metadata: Any) -> dict[str, range]:
    """Returns pandas' named index, if it is a range, which pandas stores only as a note."""
    note = (metadata.metadata or {}).get(b"pandas", b"")
    indexes = json.loads(note).get("index_columns", ()) if b'"range"' in note else ()
    ranges = {
        index["name"]: range(index["start"], index["stop"], index["step"])
        for index in indexes
        if isinstance(index, dict) and isinstance(index.get("name"), str)
    }
    # A table that was cut after pandas made it keeps a note that no longer holds.
    return {name: rows for name, rows in ranges.items() if len(rows) == metadata.num_rows}
