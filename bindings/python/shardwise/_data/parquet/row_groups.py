"""Decodes row groups, in whichever process reads the dataset."""

from __future__ import annotations

import bisect
import functools
import itertools
from typing import Any, NamedTuple

import numpy as np

from shardwise._core.errors import DataLossError, Error, FailedPreconditionError
from shardwise._data.arrow import from_arrow
from shardwise._data.parquet.footers import (
    open_file,
    open_reader,
    read_footer,
    reading,
    version_of,
)
from shardwise._data.parquet.pyarrow_import import import_pyarrow
from shardwise._data.parquet.schemas import CommonSchema, lacks_a_type

_FOOTERS_KEPT = 8


class File(NamedTuple):
    """What was learned of a file when the dataset was made."""

    path: str
    stamp: bytes
    groups: list[tuple[int, int]]  # The number and the first row of each that has rows.
    partition: dict[str, Any]  # The values of the columns that its folders give.
    ranges: dict[str, range]  # Those of a column that only pandas' note gives.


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


@functools.lru_cache(_FOOTERS_KEPT)
def _types(schema: bytes) -> dict[str, Any]:
    pa = import_pyarrow()
    return {field.name: field.type for field in pa.ipc.read_schema(pa.py_buffer(schema))}


class RowGroups:
    """The function that opens a part. It travels to workers, which then need list no folder."""

    def __init__(self, files: list[File], schema: CommonSchema, fill: Any) -> None:
        self._files = files
        self._ends = list(itertools.accumulate(len(file.groups) for file in files))
        # As bytes, so that a worker without pyarrow gets as far as saying how to install it.
        self._schema = import_pyarrow().schema(schema.types).serialize().to_pybytes()
        self._untyped = sorted(schema.untyped)
        self._fill = fill

    def __call__(self, part: int) -> Any:
        pa = import_pyarrow()
        number = bisect.bisect(self._ends, part)
        file, types = self._files[number], _types(self._schema)
        stored = [name for name in types if name not in file.partition and name not in file.ranges]
        group, first = file.groups[part - self._ends[number]]
        table = _decode(file, group, stored)
        for name, values in file.ranges.items():
            own = values[first : first + len(table)]
            table = table.append_column(name, [np.arange(own.start, own.stop, own.step)])
        for name in (name for name in self._untyped if lacks_a_type(table[name].type)):
            typed = pa.array(table[name].to_pylist(), types[name])
            table = table.set_column(table.schema.get_field_index(name), name, typed)
        for name, value in file.partition.items():
            table = table.append_column(name, pa.repeat(pa.scalar(value, types[name]), len(table)))
        try:
            return from_arrow(table, list(types), self._fill)
        except Error as error:
            raise type(error)(f"{file.path}: {error.message}") from None


def _decode(file: File, group: int, columns: list[str]) -> Any:
    """Returns those columns of a row group."""
    with reading(file.path):
        try:
            version = version_of(file.path)
        except FileNotFoundError:
            raise _changed(file.path, "is missing here") from None
        metadata = _metadata(file.path, file.stamp, version)
        with open_file(file.path) as source:
            reader = open_reader(source, metadata)
            try:
                with reading(f"row group {group} of {file.path}"):
                    return reader.read_row_group(group, columns)
            except DataLossError:
                for name in columns:  # Finds which is damaged.
                    with reading(f"column '{name}' in row group {group} of {file.path}"):
                        reader.read_row_group(group, [name])
                raise
