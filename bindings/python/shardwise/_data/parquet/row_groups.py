"""Decodes row groups, in whichever process reads the dataset."""

from __future__ import annotations

import bisect
import functools
import itertools
import os
from typing import Any, NamedTuple

from shardwise._core.errors import DataLossError, Error, FailedPreconditionError
from shardwise._data.arrow import from_arrow
from shardwise._data.parquet.footers import import_pyarrow, open_file, read_footer, reading
from shardwise._data.parquet.schemas import lacks_a_type

_FOOTERS_KEPT = 8


class File(NamedTuple):
    """What was learned of a file when the dataset was made."""

    path: str
    stamp: bytes
    groups: list[int]  # The numbers of its row groups that have rows.
    partition: dict[str, Any]  # The values of the columns that its folders give.


def _changed(path: str, how: str) -> FailedPreconditionError:
    return FailedPreconditionError(
        f"{path} {how}, unlike when the dataset was made. Every worker needs the same files at "
        "the same paths, and they must not change"
    )


@functools.lru_cache(_FOOTERS_KEPT)
def _metadata(path: str, stamp: bytes, _version: tuple[int, ...]) -> Any:
    try:
        with reading(path), open_file(path) as file:
            metadata, found = read_footer(file, path)
    except (DataLossError, ValueError) as error:
        raise _changed(path, f"cannot be read ({error})") from None
    if found != stamp:
        raise _changed(path, "has changed: it has other contents")
    return metadata


class RowGroups:
    """The function that opens a part. It travels to workers, which then need list no folder."""

    def __init__(self, files: list[File], schema: bytes, fill: Any) -> None:
        self._files = files
        self._ends = list(itertools.accumulate(len(file.groups) for file in files))
        self._schema = schema
        self._fill = fill

    def __call__(self, part: int) -> Any:
        pa = import_pyarrow()
        number = bisect.bisect(self._ends, part)
        file = self._files[number]
        schema = pa.ipc.read_schema(pa.py_buffer(self._schema))
        stored = [name for name in schema.names if name not in file.partition]
        table, rows = _decode(file, file.groups[part - self._ends[number]], stored)
        columns = {}
        for field in schema:
            if field.name in file.partition:
                column = pa.repeat(pa.scalar(file.partition[field.name], field.type), rows)
            elif lacks_a_type((column := table[field.name]).type):
                column = pa.array(column.to_pylist(), field.type)
            columns[field.name] = column
        try:
            return from_arrow(pa.table(columns), schema.names, self._fill)
        except Error as error:
            raise type(error)(f"{file.path}: {error.message}") from None


def _decode(file: File, group: int, columns: list[str]) -> tuple[Any, int]:
    """Returns those columns of a row group, and its number of rows."""
    with reading(file.path):
        try:
            status = os.stat(file.path)
        except FileNotFoundError:
            raise _changed(file.path, "is missing here") from None
        version = (status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns)
        metadata = _metadata(file.path, file.stamp, version)
        with open_file(file.path) as source:
            reader = import_pyarrow().parquet.ParquetFile(
                source, metadata=metadata, page_checksum_verification=True
            )
            try:
                with reading(f"row group {group} of {file.path}"):
                    return reader.read_row_group(group, columns), metadata.row_group(group).num_rows
            except DataLossError:
                for name in columns:  # Finds which is damaged.
                    with reading(f"column '{name}' in row group {group} of {file.path}"):
                        reader.read_row_group(group, [name])
                raise
