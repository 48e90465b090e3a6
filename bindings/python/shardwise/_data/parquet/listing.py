"""Which files a path, a glob or a folder stands for, and what their folders say about them."""

from __future__ import annotations

import collections
import contextlib
import glob
import os
import re
from collections.abc import Callable, Iterable, Iterator
from pathlib import PurePath
from typing import Any
from urllib.parse import unquote

from shardwise._core.errors import (
    ArgumentTypeError,
    InvalidArgumentError,
    NotFoundError,
    PermissionDeniedError,
)
from shardwise._data.parquet import buckets

# A table of each kind has such a folder, and in it a name that ends so.
_TABLE_LOGS = {
    "Delta": ("_delta_log", ""),
    "Hudi": (".hoodie", ""),
    "Iceberg": ("metadata", ".metadata.json"),
}
_NULL = "__HIVE_DEFAULT_PARTITION__"
_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,17}")  # "007" is no number, as it would not come back.


def _is_data(name: str) -> bool:
    """Writers keep their own notes under such names as _SUCCESS, _temporary and .part-0.crc."""
    is_note = name.startswith(".") or (name.startswith("_") and "=" not in name)
    return not is_note and not name.endswith((".crc", "_$folder$"))


def _refuse_tables(files: list[str], names_in: Callable[[str], Iterable[str]]) -> None:
    """Looks for a table's log in every folder above the files."""
    own = {path.rpartition("/")[0] for path in files}
    above = {path[: end.start()] for path in own for end in re.finditer(r"(?<=[^:/])/", path)}
    for folder in sorted(own | above):
        for kind, (log, ending) in _TABLE_LOGS.items():
            if any(name.endswith(ending) for name in names_in(f"{folder}/{log}")):
                raise InvalidArgumentError(
                    f"{folder} is a table of {kind}, whose folder also keeps deleted rows; give "
                    "the list of its current files"
                )


def _names_on_disk(folder: str) -> list[str]:
    with contextlib.suppress(OSError):
        return os.listdir(folder)
    return []


def _expand_in_bucket(url: str) -> tuple[str, list[str]]:
    root, meant, seen = buckets.expand(url)
    files = ["/".join([root, *names]) for names in meant if not seen or all(map(_is_data, names))]
    listed = collections.defaultdict(list)
    for names in seen:
        for depth in range(1, len(names)):
            listed["/".join([root, *names[:depth]])].append(names[depth])

    def names_in(folder: str) -> list[str]:
        return listed[folder] if folder.startswith(f"{root}/") else buckets.names_in(folder)

    if seen:
        _refuse_tables(files, names_in)
    return root, files


def _walk(folder: str, above: frozenset[str] = frozenset()) -> Iterator[str]:
    if (real := os.path.realpath(folder)) in above:
        raise InvalidArgumentError(f"{folder} is a link to a folder that it is in")
    try:
        entries = sorted(os.scandir(folder), key=lambda entry: entry.name)
    except PermissionError as error:
        raise PermissionDeniedError(f"cannot list {folder}: {error.strerror}") from None
    for entry in entries:
        if _is_data(entry.name):
            yield from _walk(entry.path, above | {real}) if entry.is_dir() else [entry.path]


def _expand(given: str) -> tuple[str, list[str]]:
    """Returns the folder below which `key=value` makes a column, and the files."""
    if given.startswith(buckets.SCHEME):
        return _expand_in_bucket(given)
    if re.match(r"[a-z0-9]+://", given):
        raise InvalidArgumentError(
            f"{given} is a URL; from_parquet reads paths on this machine, and s3://bucket/key"
        )
    path = os.path.expanduser(given)
    if os.path.isdir(path):
        return os.path.abspath(path), list(_walk(os.path.abspath(path)))
    if os.path.exists(path):
        return os.path.dirname(os.path.abspath(path)), [os.path.abspath(path)]
    if not re.search(r"[*?[]", path):
        raise NotFoundError(f"there is no file or folder {given}")
    # What exists is taken as it is, whatever is in its name.
    root = next(str(up) for up in PurePath(os.path.abspath(path)).parents if os.path.isdir(up))
    pattern = os.path.join(glob.escape(root), os.path.relpath(path, root))
    files: list[str] = []
    for match in sorted(map(os.path.abspath, glob.glob(pattern, recursive=True)), key=PurePath):
        if all(_is_data(name) for name in PurePath(os.path.relpath(match, root)).parts):
            files += _walk(match) if os.path.isdir(match) else [match]
    return root, list(dict.fromkeys(files))  # "**" matches a folder, and also what is in it.


def list_files(paths: Any) -> tuple[list[str], dict[str, list[str]]]:
    """Returns the files by absolute path, and for each the keys of the folders below `paths`."""
    is_one = isinstance(paths, str | bytes | os.PathLike) or not isinstance(paths, Iterable)
    listed = [paths] if is_one else sorted(paths) if isinstance(paths, set) else list(paths)
    if not listed:
        raise InvalidArgumentError("from_parquet got an empty list of files")
    files, keys = [], {}
    for given in listed:
        if not isinstance(given, str | bytes | os.PathLike):
            raise ArgumentTypeError(f"from_parquet takes paths, not a {type(given).__name__}")
        root, found = _expand(os.fsdecode(given))
        if not found:
            raise NotFoundError(f"there are no data files in {os.fsdecode(given)}")
        is_one_file = os.path.isfile(os.path.expanduser(os.fsdecode(given)))
        if not is_one_file and not root.startswith(buckets.SCHEME):
            _refuse_tables(found, _names_on_disk)
        files += found
        keys.update({path: list(partition_of(path[len(root) :])) for path in found})
    return files, keys


def partition_of(path: str) -> dict[str, str | None]:
    """Returns what the `key=value` folders in a file's path say."""
    pairs = (name.partition("=") for name in path.split(os.sep)[:-1])
    return {
        unquote(key): None if value == _NULL else unquote(value)
        for key, equals, value in pairs
        if key and equals
    }


def are_integers(values: Iterable[str | None]) -> bool:
    """Whether a partition column is one of integers."""
    known = {value for value in values if value is not None}
    return bool(known) and all(map(_INTEGER.fullmatch, known))
