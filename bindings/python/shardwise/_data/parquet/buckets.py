"""Parquet files in S3, which pyarrow lists and reads with its own client and credentials."""

from __future__ import annotations

import contextlib
import fnmatch
import functools
import os
import re
from collections.abc import Iterator, Sequence
from typing import Any

from shardwise._core.errors import (
    InvalidArgumentError,
    NotFoundError,
    PermissionDeniedError,
    UnavailableError,
)
from shardwise._data.parquet.pyarrow_import import import_pyarrow

SCHEME = "s3://"
_GLOB = re.compile(r"[*?[]")


@functools.lru_cache(16)
def _client(bucket: str, _process: int, _settings: tuple[tuple[str, str], ...]) -> Any:
    return import_pyarrow().fs.FileSystem.from_uri(SCHEME + bucket)[0]


def _locate(url: str) -> tuple[Any, str]:
    path = url.removeprefix(SCHEME).rstrip("/")
    bucket = path.partition("/")[0]
    if not re.fullmatch(r"[A-Za-z0-9][\w.-]*", bucket, re.ASCII):
        raise InvalidArgumentError(
            "an S3 path is s3://bucket/key; credentials go in AWS_ variables"
        )
    settings = tuple(item for item in os.environ.items() if item[0].startswith("AWS_"))
    return _client(bucket, os.getpid(), settings), path


@contextlib.contextmanager
def asking(what: str) -> Iterator[None]:
    """Gives a code to the errors of pyarrow's client, which differ only in their text."""
    try:
        yield
    except OSError as error:
        if "AWS Error" not in str(error):
            raise
        if re.search("NO_SUCH_BUCKET|NO_SUCH_KEY|RESOURCE_NOT_FOUND", str(error)):
            raise NotFoundError(f"{what} does not exist: {error}") from None
        if re.search("ACCESS_DENIED|INVALID_ACCESS_KEY|SIGNATURE|status 40[13]", str(error)):
            raise PermissionDeniedError(
                f"{what} may not be read with these keys: {error}"
            ) from None
        raise UnavailableError(f"cannot read {what}: {error}") from None


def open_object(url: str) -> Any:
    """Opens a file for pyarrow."""
    client, path = _locate(url)
    return client.open_input_file(path)


def version_of(url: str) -> tuple[int, ...]:
    """Returns numbers that change with the file, or raises FileNotFoundError."""
    client, path = _locate(url)
    info = client.get_file_info(path)
    if not info.is_file:
        raise FileNotFoundError(url)
    return info.size, info.mtime_ns


def _matches(names: Sequence[str], globs: Sequence[str]) -> bool:
    """Whether the globs match the path, or a folder that it is in."""
    if not globs:
        return True
    if globs[0] == "**":
        return any(_matches(names[skipped:], globs[1:]) for skipped in range(len(names)))
    return (
        bool(names) and fnmatch.fnmatchcase(names[0], globs[0]) and _matches(names[1:], globs[1:])
    )


def _files_below(client: Any, folder: str) -> list[list[str]]:
    found = client.get_file_info(import_pyarrow().fs.FileSelector(folder, True, recursive=True))
    return sorted(info.path[len(folder) + 1 :].split("/") for info in found if info.is_file)


def names_in(folder: str) -> list[str]:
    """Returns the names in a folder: none if it is missing, or these keys may not list it."""
    with contextlib.suppress(NotFoundError, PermissionDeniedError), asking(folder):
        client, path = _locate(folder)
        found = client.get_file_info(import_pyarrow().fs.FileSelector(path, True))
        return [info.base_name for info in found]
    return []


def expand(url: str) -> tuple[str, list[list[str]], list[list[str]]]:
    """Returns a folder, and by the names below it: the files meant, and all that were seen.

    `url` is a file, a folder or a glob. What exists is taken as it is, whatever is in its name.
    """
    with asking(url):
        client, path = _locate(url)
        if client.get_file_info(path).is_file:
            folder, _, name = path.rpartition("/")
            return SCHEME + folder, [[name]], []
        if (files := _files_below(client, path)) or not _GLOB.search(path):
            if not files:
                raise NotFoundError(f"there is no file or folder {url}")
            return SCHEME + path, files, files
        names = path.split("/")
        fixed = next(index for index, name in enumerate(names) if _GLOB.search(name))
        files = _files_below(client, folder := "/".join(names[:fixed]))
        return SCHEME + folder, [file for file in files if _matches(file, names[fixed:])], files
