"""Who may talk to a cluster."""

from __future__ import annotations

import dataclasses
import os
from typing import TYPE_CHECKING

from shardwise._core.abi import lib
from shardwise._core.errors import ArgumentTypeError

if TYPE_CHECKING:
    from shardwise import _calls


@dataclasses.dataclass(frozen=True)
class Credentials:
    """A token, which servers always demand, and the TLS that any address but loopback needs.

    With neither a `folder` nor a `token`, they are the environment's SHARDWISE_CREDENTIALS and
    SHARDWISE_TOKEN. `insecure` allows any address without TLS, and a server without a token.
    """

    folder: str | os.PathLike[str] | None = None
    token: str | None = dataclasses.field(default=None, repr=False)
    insecure: bool = False

    @classmethod
    def generate(cls, folder: str | os.PathLike[str]) -> Credentials:
        """Writes a new token and certificates to a new folder that only this user can read."""
        lib.sw_credentials_generate(folder)
        return cls(folder)


def credentials_struct(credentials: Credentials | None) -> _calls.sw_credentials | None:
    """Returns the argument for an sw_credentials."""
    if credentials is None:
        return None
    if not isinstance(credentials, Credentials):
        raise ArgumentTypeError(f"expected Credentials, not {type(credentials).__name__}")
    return {
        "folder": credentials.folder,
        "token": credentials.token,
        "insecure": credentials.insecure,
    }
