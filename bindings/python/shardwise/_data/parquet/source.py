"""Makes the dataset: one pass over the footers finds every row group and checks the schemas."""

from __future__ import annotations

import hashlib
import itertools
import os
import warnings
from collections.abc import Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from typing import TYPE_CHECKING, Any, NamedTuple

from shardwise._core.abi import lib
from shardwise._core.errors import DataLossError, InvalidArgumentError
from shardwise._data.arrow import column_names, from_arrow
from shardwise._data.parquet import listing
from shardwise._data.parquet.footers import (
    open_file,
    open_reader,
    range_index,
    read_footer,
    reading,
)
from shardwise._data.parquet.pyarrow_import import import_pyarrow
from shardwise._data.parquet.row_groups import File, RowGroups
from shardwise._data.parquet.schemas import CommonSchema

if TYPE_CHECKING:
    from shardwise import _calls

_THREADS = 8  # On a network file system, most of the time is spent waiting.
_FILES_AT_ONCE = 256
_GROUPS_AT_ONCE = 2  # pyarrow has threads for the columns; this fills the gaps between groups.


class _Scanned(NamedTuple):
    path: str
    stamp: bytes
    rows: list[int]  # Of each row group.
    ranges: dict[str, range]


def _scan_one(path: str) -> tuple[_Scanned, Any] | None:
    with reading(path), open_file(path) as file:
        if file.size() == 0:
            return None
        metadata, stamp = read_footer(file, path)
        rows = [metadata.row_group(group).num_rows for group in range(metadata.num_row_groups)]
        schema = open_reader(file, metadata).schema_arrow
        index = {k: v for k, v in range_index(metadata).items() if k not in schema.names}
        for name in index:
            schema = schema.append(import_pyarrow().field(name, "int64"))
        return _Scanned(path, stamp, rows, index), schema


def _scan(paths: list[str], schema: CommonSchema) -> list[_Scanned]:
    """Returns the files that have rows, or else one that has none. Only their schemas count."""
    files, blank, empty = [], [], None
    with ThreadPoolExecutor(_THREADS) as pool:
        for first in range(0, len(paths), _FILES_AT_ONCE):
            some = paths[first : first + _FILES_AT_ONCE]
            for path, found in zip(some, pool.map(_scan_one, some), strict=True):
                if found is None:
                    blank.append(path)
                elif any(found[0].rows):
                    files.append(found[0])
                    schema.add(path, found[1])
                elif empty is None or len(found[1]) > len(empty[1]):
                    empty = found
    if not files:
        if empty is None:
            raise DataLossError(f"{blank[0]} has 0 bytes, so not even the names of columns")
        schema.add(empty[0].path, empty[1])
        files.append(empty[0])
    if blank:
        others = f" and {len(blank) - 1} more" * (len(blank) > 1)
        message = f"from_parquet leaves out files of 0 bytes: {blank[0]}{others}"
        warnings.warn(message, RuntimeWarning, stacklevel=4)
    return files


def _partitions(paths: list[str], keys: list[str], schema: CommonSchema) -> list[dict[str, Any]]:
    """Returns each file's values of `keys`, which are added to the schema."""
    pa = import_pyarrow()
    said = [listing.partition_of(path) for path in paths]
    partitions: list[dict[str, Any]] = [{} for _ in paths]
    for key in keys:
        if lacking := [path for path, own in zip(paths, said, strict=True) if key not in own]:
            known = sorted(schema.all_names.union(*said))
            why = f"it is in no folder {key}=..." if key in known else f"the columns are {known}"
            raise InvalidArgumentError(f"{lacking[0]} lacks the column '{key}': {why}")
        is_number = listing.are_integers(own[key] for own in said)
        schema.types[key], schema.typed_by[key] = pa.int64() if is_number else pa.string(), paths[0]
        for partition, own in zip(partitions, said, strict=True):
            text = own[key]
            partition[key] = int(text) if is_number and text is not None else text
    return partitions


def _fills_by_column(fill: Mapping[Any, Any], known: set[str]) -> dict[str, dict[str, Any]]:
    """Sorts the entries of `fill`, which may name a struct's fields, by their columns."""
    by_column: dict[str, dict[str, Any]] = {name: {} for name in known}
    for key, value in fill.items():
        owners = [name for name in known if f"{key}.".startswith(f"{name}.")]
        if not owners:
            raise InvalidArgumentError(f"fill names {key!r}, but the columns are {sorted(known)}")
        by_column[max(owners, key=len)][key] = value
    return by_column


def _element_spec(schema: CommonSchema, fills: Mapping[str, Any]) -> dict[str, Any]:
    """The library checks each column's type and fill, on a table without rows."""
    pa = import_pyarrow()
    spec = {}
    for name, kind in schema.types.items():
        try:
            empty = pa.RecordBatchReader.from_batches(pa.schema([(name, kind)]), [])
            spec.update(from_arrow(empty, [name], fills[name]).element_spec)
        except InvalidArgumentError as error:
            raise InvalidArgumentError(f"{schema.typed_by[name]}: {error.message}") from None
    return spec


def from_parquet(paths: Any, columns: Iterable[str] | None, fill: Any) -> Any:
    """See Dataset.from_parquet."""
    import_pyarrow()
    wanted = column_names(columns)
    listed, keys_of = listing.list_files(paths)
    schema = CommonSchema(wanted)
    scanned = _scan(listed, schema)
    found = [file.path for file in scanned]
    below = {key for path in found for key in keys_of[path]}
    keys = [key for key in (wanted or sorted(below)) if key not in schema.types]
    partitions = _partitions(found, keys, schema)
    if not schema.types:
        raise InvalidArgumentError(f"{found[0]} has no columns")

    fills = dict.fromkeys(schema.types, fill)
    if isinstance(fill, Mapping):
        fills = _fills_by_column(fill, schema.all_names | below | set(keys))
        fill = {key: value for name in schema.types for key, value in fills[name].items()}
    spec = _element_spec(schema, fills)

    files = []
    parts: list[_calls.sw_part] = []
    for (path, stamp, rows, index), partition in zip(scanned, partitions, strict=True):
        firsts = itertools.accumulate(rows[:-1], initial=0)
        groups = [(group, first) for group, first in enumerate(firsts) if rows and rows[group]]
        files.append(File(path, stamp, groups, partition, index))
        digest = hashlib.sha256(stamp + ascii(sorted(partition.items())).encode()).digest()
        whole = int.from_bytes(digest[:8], "little")
        parts += [{"rows": n, "file": os.fsencode(path), "stamp": whole} for n in rows if n]
    options: _calls.sw_parts_options = {"element_spec": spec, "num_parallel_calls": _GROUPS_AT_ONCE}
    return lib.sw_dataset_from_parts(RowGroups(files, schema, fill), parts, options)
