"""Checkpoint files of any format."""

from __future__ import annotations

import functools
import warnings
from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from shardwise._checkpoint.progress import Path, Progress, watching
from shardwise._core.abi import lib
from shardwise._core.arrays import Array, dtype_number
from shardwise._core.handle import Handle
from shardwise._dtensor.tensor import DTensor
from shardwise._layout.layout import Layout
from shardwise._layout.mesh import Mesh
from shardwise._layout.ranks import all_ranks_or_none

if TYPE_CHECKING:
    from shardwise import _calls


def _lines(pairs: Mapping[str, str] | Sequence[str]) -> Sequence[str]:
    if isinstance(pairs, Mapping):
        return [f"{left}={right}" for left, right in pairs.items()]
    return [pairs] if isinstance(pairs, str) else pairs


def _casts(cast: Any) -> Sequence[str]:
    def text(dtype: Any) -> str:
        return dtype if isinstance(dtype, str) else lib.sw_dtype_name(dtype_number(dtype))

    if isinstance(cast, Mapping):
        return _lines({glob: text(dtype) for glob, dtype in cast.items()})
    if isinstance(cast, list | tuple):
        return [text(line) for line in cast]
    return [] if cast is None else [text(cast)]


class Rules(Handle, ctype="sw_rules"):
    """A mesh, and rules that lay out tensors on it by name.

        Rules({"tp": 4}, {"*.weight": "tp,-"})
        Rules({"tp": 4}, file="auto")

    `layouts` maps globs to SPECs, or lists "GLOB=SPEC" lines. The rules of `file` come after them:
    it is a path, a name in `Rules.shipped()`, or "auto" for those that fit the model's config.json.
    The first glob that matches wins, other tensors are replicated, and a glob that matches
    nothing is an error. `split` is for axes that state no rule.
    """

    def __init__(
        self,
        mesh: Mesh | Mapping[str, int],
        layouts: Mapping[str, str] | Sequence[str] = (),
        *,
        file: Path | None = None,
        split: str = "even",
    ) -> None:
        mesh = mesh if isinstance(mesh, Mesh) else Mesh(mesh)
        rules = lib.sw_rules_create(mesh, _lines(layouts), lib.sw_split_from_name(split))
        self._take(rules if file is None else lib.sw_rules_with_file(rules, file))

    @staticmethod
    def shipped() -> dict[str, dict[str, Any]]:
        """Returns the shipped rules by name: their "text", and the "models" that they are for."""
        return dict(lib.sw_rules_shipped())


class Checkpoint(Handle, ctype="sw_checkpoint"):
    """An open checkpoint of any format: tensors by name, read on demand.

        with Checkpoint("gpt2") as checkpoint:
            table = checkpoint["wte.weight"]

    `rules` give the layout of a folder of per-rank files that has no metadata. `dtype` is that of
    untyped NumPy arrays, such as "bfloat16". With `skip_unsupported`, what is no tensor is left
    out with a warning, and is no error: text in a .npz, or an object in a PyTorch file.
    """

    def __init__(
        self,
        path: Path,
        *,
        rules: Rules | None = None,
        dtype: Any = None,
        skip_unsupported: bool = False,
    ) -> None:
        self._take(lib.sw_checkpoint_open(path, _open_options(rules, dtype, skip_unsupported)))
        _warn(self._facts["warnings"])

    @classmethod
    def from_bytes(
        cls, data: bytes, name: str = "array", *, dtype: Any = None, skip_unsupported: bool = False
    ) -> Checkpoint:
        """Opens the contents of one file. `name` stands for its path."""
        checkpoint: Checkpoint = lib.sw_checkpoint_open_memory(
            data, name, _open_options(None, dtype, skip_unsupported)
        )
        _warn(checkpoint._facts["warnings"])
        return checkpoint

    @classmethod
    def _coerce(cls, argument: Any) -> Handle:
        return cls(argument)

    @functools.cached_property
    def _facts(self) -> dict[str, Any]:
        return self.describe()

    def describe(self) -> dict[str, Any]:
        """Returns its path, format, bytes, files, metadata, warnings and tensors."""
        return dict(lib.sw_checkpoint_describe(self))

    @property
    def metadata(self) -> dict[str, str]:
        """The free-form text in its safetensors headers."""
        return dict(self._facts["metadata"])

    @property
    def job(self) -> dict[str, Any] | None:
        """Which checkpoint of which job it is, or None if no job wrote it."""
        return self._facts.get("job")

    def keys(self) -> list[str]:
        """Returns the tensors' names, sorted."""
        return list(self._facts["tensors"])

    def read(self, name: str, *, progress: Progress | None = None) -> Array:
        """Returns one tensor whole."""
        return lib.sw_checkpoint_read(self, name, watching(progress))

    def read_sharded(
        self, name: str, layout: Layout, *, progress: Progress | None = None
    ) -> DTensor:
        """Returns one tensor on `layout`, and reads only what its local shards hold."""
        with all_ranks_or_none(layout):
            return lib.sw_checkpoint_read_sharded(self, name, layout, watching(progress))

    def close(self) -> None:
        """Closes its files. What was read stays valid."""
        self._release()

    def __getitem__(self, name: str) -> Array:
        return self.read(name)

    def __contains__(self, name: object) -> bool:
        return name in self._facts["tensors"]

    def __iter__(self) -> Iterator[str]:
        return iter(self.keys())

    def __len__(self) -> int:
        return len(self._facts["tensors"])

    def __enter__(self) -> Checkpoint:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __repr__(self) -> str:
        facts = self._facts
        return f"<Checkpoint {facts['path']!r}: {facts['format']}, {len(self)} tensors>"


def _open_options(
    rules: Rules | None, dtype: Any, skip_unsupported: bool
) -> _calls.sw_checkpoint_options:
    return {
        "rules": rules,
        "untyped_dtype": None if dtype is None else dtype_number(dtype),
        "skip_unsupported": skip_unsupported,
    }


def _warn(messages: Sequence[str]) -> None:
    for message in messages:
        warnings.warn(message, stacklevel=3)


def _opened(source: Checkpoint | Path) -> Checkpoint:
    return source if isinstance(source, Checkpoint) else Checkpoint(source)


def checkpoint_exists(path: Path) -> bool:
    """Whether there is something to restore at `path`, on this machine or in a bucket.

    A damaged checkpoint exists. An empty folder does not, nor a first save that was killed.
    """
    return lib.sw_checkpoint_exists(path)


def load(path: Path, *, dtype: Any = None, skip_unsupported: bool = False) -> dict[str, Array]:
    """Returns every tensor of a checkpoint of any format, whole, by name."""
    with Checkpoint(path, dtype=dtype, skip_unsupported=skip_unsupported) as checkpoint:
        return {name: checkpoint[name] for name in checkpoint}


def reshard(
    source: Checkpoint | Path,
    path: Path,
    rules: Rules | None = None,
    *,
    cast: Any = None,
    rename: Mapping[str, str] | Sequence[str] = (),
    stages: str | None = None,
    experts: str | None = None,
    strict: bool = False,
    memory: int | None = None,
    max_file_size: int | None = None,
    compress: bool = False,
    force: bool = False,
    sync: bool = True,
    dry_run: bool = False,
    progress: Progress | None = None,
) -> dict[str, Any]:
    """Streams a checkpoint to `path` through `memory` bytes (64 MiB), and returns the plan.

    With `rules`, the output is a folder with a file per mesh position. Without, tensors are whole:
    in one file if `path` ends in .safetensors, .npz or .npy, and else in a Hugging Face folder with
    files of `max_file_size` bytes (5 GiB). It appears whole or not at all, and replaces nothing
    without `force`. `progress` hears the bytes done and in all, and stops the work if it raises.

    `cast` is a dtype for the floats, a mapping from globs to dtypes, or a list of "GLOB=DTYPE" and
    "DTYPE". `rename` maps old parts of names to new ones, or lists "OLD=NEW". `stages` and
    `experts` name the mesh dimensions along which whole layers and whole experts are dealt out.
    With `strict`, a warning is an error, and nothing is written.
    """
    checkpoint = _opened(source)
    options: _calls.sw_reshard_options = {
        "rules": rules,
        "progress": watching(progress),
        "memory": memory,
        "max_file_size": max_file_size,
        "force": force,
        "no_sync": not sync,
        "dry_run": dry_run,
        "compress": compress,
        "casts": _casts(cast),
        "renames": _lines(rename),
        "stages": stages,
        "experts": experts,
        "strict": strict,
    }
    plan = dict(lib.sw_checkpoint_reshard(checkpoint, path, options))
    _warn([text for text in plan["warnings"] if text not in checkpoint._facts["warnings"]])
    return plan


def verify(
    source: Checkpoint | Path,
    against: Checkpoint | Path | None = None,
    *,
    progress: Progress | None = None,
) -> dict[str, Any]:
    """Reads every byte, checks every checksum and copy, and returns how much that was.

    Raises an error with the code DATA_LOSS for damage, or if `against` is not the same bit for bit.
    """
    return dict(lib.sw_checkpoint_verify(source, against, watching(progress)))
