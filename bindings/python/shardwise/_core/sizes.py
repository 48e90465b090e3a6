"""Sizes in bytes, as numbers or as people type them."""

from __future__ import annotations

from shardwise._core.abi import lib
from shardwise._core.errors import InvalidArgumentError

Size = int | str


def byte_size(name: str, size: Size | None) -> int | None:
    """Returns the bytes of the option `name`: a positive number, or text such as "4G"."""
    if size is None:
        return None
    try:
        return lib.sw_parse_byte_size(str(size))
    except InvalidArgumentError as error:
        raise InvalidArgumentError(f"{name}: {error}") from None
