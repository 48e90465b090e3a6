"""Modules that look up rows of a table or a variable, and whose backward pass pushes."""

from __future__ import annotations

import copy
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from shardwise._core.abi import constant, lib
from shardwise._core.columns import Ragged, Strings
from shardwise._core.errors import ArgumentTypeError, InvalidArgumentError
from shardwise._torch.autograd import Request, look_up, start_pull
from shardwise._torch.convert import to_array, to_tensor, torch
from shardwise._values.base import AbstractVariable
from shardwise._values.lookups import Lookup
from shardwise._values.pull import Pulled
from shardwise._values.table import Table

_Module: Any = torch.nn.Module


def _operand(given: Any) -> Any:
    """Returns a copy of keys, offsets or weights, which are needed again for the push."""
    if isinstance(given, torch.Tensor):
        return to_array(given).copy()
    if isinstance(given, Ragged):
        return given._like(_operand(given.values), given.offsets.copy())
    if isinstance(given, Strings):
        return given._like(given.data.copy(), given.offsets.copy())
    return given.copy() if isinstance(given, np.ndarray) else given


def _device_of(keys: Any) -> Any:
    return keys.device if isinstance(keys, torch.Tensor) else "cpu"


def _finisher(lookup: Lookup) -> Callable[[Any], Any]:
    """Returns what cuts the result into the keys' lists, as one of PyTorch's jagged tensors."""
    if not lookup._lists:
        return lambda value: value
    if len(lookup._lists) > 1:
        raise InvalidArgumentError("a PyTorch tensor has one ragged axis at most; pool the rest")
    offsets = to_tensor(lookup._lists[0]).long()
    return lambda value: torch.nested.nested_tensor_from_jagged(value, offsets)


class _Lookups(_Module):  # type: ignore[misc]
    """What Embedding and EmbeddingBag share."""

    def __init__(self, table: Table | AbstractVariable) -> None:
        super().__init__()
        if not isinstance(table, Table | AbstractVariable):
            raise ArgumentTypeError(
                f"{type(self).__name__} takes a Table or a variable, such as sw.Table(32, "
                f"sw.Adagrad(0.05)), not {type(table).__name__}"
            )
        self.table = table
        self.requires_grad_()

    def requires_grad_(self, requires_grad: bool = True) -> Any:
        """Freezes or thaws this module's lookups. A parent's call does not reach it."""
        self._trains = requires_grad and self.table.optimizer is not None
        return self

    def extra_repr(self) -> str:
        return repr(self.table)

    def __deepcopy__(self, memo: dict[int, Any]) -> Any:
        """A copy of a model has the same table, which is no part of its `state_dict` either."""
        memo[id(self.table)] = self.table
        duplicate = memo[id(self)] = type(self).__new__(type(self))
        duplicate.__setstate__(copy.deepcopy(self.__dict__, memo))
        return duplicate


class Embedding(_Lookups):
    """As `torch.nn.Embedding`, over a Table or the rows of a variable, with keys of any shape.

    It has no parameters: the backward pass pushes to the table's own optimizer, and without one the
    table is frozen. Rows come on the device of the keys. Keys may be Strings; a Ragged of keys
    gives a jagged nested tensor.
    """

    def _request(self, keys: Any) -> Request:
        rows = self.table.rows(_operand(keys))
        return Request(rows, _device_of(keys), self._trains, _finisher(rows))

    def forward(self, keys: Any) -> Any:
        """Returns the keys' rows."""
        return look_up([self._request(keys)])[0]


class EmbeddingBag(_Lookups):
    """As `torch.nn.EmbeddingBag`, with the mode "sum" or "mean"; otherwise as `Embedding`."""

    def __init__(
        self, table: Table | AbstractVariable, mode: str = "sum", include_last_offset: bool = False
    ) -> None:
        super().__init__(table)
        constant("SW_POOLING_", mode, "mode", least=1)
        self.mode = mode
        self.include_last_offset = include_last_offset

    def _request(self, keys: Any, offsets: Any = None, weights: Any = None) -> Request:
        with_end = self.include_last_offset and offsets is not None
        bags = self.table.bags(
            _operand(keys), _operand(offsets), self.mode, _operand(weights), with_end
        )
        if not (getattr(weights, "requires_grad", False) and torch.is_grad_enabled()):
            return Request(bags, _device_of(keys), self._trains, _finisher(bags))

        # The weights' own gradient needs every row, so PyTorch does the pooling.
        _check_bags(bags)
        fields: Any = bags._fields
        shape, cuts = fields["keys"].shape, fields.get("offsets")
        bag_shape = shape[:-1] if cuts is None else (len(cuts) - ("include_last_offset" in fields),)
        starts = np.arange(np.prod(bag_shape, dtype=int)) * shape[-1]
        starts = starts if cuts is None else np.asarray(cuts)[: bag_shape[0]]
        cut_into_lists = _finisher(bags)

        def pool(rows: Any) -> Any:
            flat = rows.reshape(weights.numel(), int(np.prod(self.table._row_shape)))
            pooled = torch.nn.functional.embedding_bag(
                torch.arange(len(flat), device=flat.device),
                flat,
                torch.as_tensor(starts.astype(np.int64), device=flat.device),
                mode="sum",
                per_sample_weights=weights.reshape(-1).to(flat),
            )
            return cut_into_lists(pooled.reshape(*bag_shape, *self.table._row_shape))

        return Request(self.table.rows(fields["keys"]), _device_of(keys), self._trains, pool)

    def forward(self, keys: Any, offsets: Any = None, per_sample_weights: Any = None) -> Any:
        """Returns a row for each bag: a Ragged's lists, the last axis, or cuts at `offsets`."""
        return look_up([self._request(keys, offsets, per_sample_weights)])[0]


def _check_bags(bags: Lookup) -> None:
    """Has the library check a lookup's keys, offsets and weights, by reading a stand-in."""
    stand_in = Table(1, initializer=0, name=bags._source.name)
    lib.sw_lookup_read(None, {**bags._fields, "variable": None, "table": stand_in})


def _is_arguments(given: Any) -> bool:
    """A DataLoader turns a tuple of tensors into a list."""
    is_list = isinstance(given, list) and any(
        isinstance(x, torch.Tensor | np.ndarray) for x in given
    )
    return is_list or isinstance(given, tuple)


class _Prefetched(dict[str, Any]):
    """Features, with the pull that a collection has started for them."""

    def __init__(self, features: Mapping[str, Any], collection: EmbeddingCollection) -> None:
        super().__init__(features)
        self._entries = {name: features.get(name) for name in collection}
        self._collection: EmbeddingCollection | None = collection
        self._requests = collection._requests(features)
        self._pulled = start_pull(self._requests, lib.sw_prefetch)

    def take(self, collection: EmbeddingCollection) -> tuple[list[Request], Pulled] | None:
        """Gives the pull once, to that collection, unless an entry has been replaced."""
        if collection is not self._collection:
            return None
        self._collection = None
        unchanged = all(self.get(name) is entry for name, entry in self._entries.items())
        return (self._requests, self._pulled) if unchanged else None


class EmbeddingCollection(torch.nn.ModuleDict):  # type: ignore[misc]
    """Several Embedding and EmbeddingBag modules by name, which all look up in one pull."""

    def __init__(self, modules: Mapping[str, Embedding | EmbeddingBag]) -> None:
        for name, module in modules.items():
            if not isinstance(module, _Lookups):
                raise ArgumentTypeError(
                    f"feature '{name}' is a {type(module).__name__}, not one of Shardwise's "
                    "Embedding and EmbeddingBag"
                )
        super().__init__()
        # Columns are often called "type", "items" or "user.id", which `add_module` would refuse.
        self._modules.update(modules)

    def forward(self, features: Mapping[str, Any]) -> dict[str, Any]:
        """Returns each module's result for its entry of `features`, whose others are ignored.

        An entry is keys, or for bags the tuple (keys, offsets) or (keys, offsets, weights).
        """
        started = features.take(self) if isinstance(features, _Prefetched) else None
        values = look_up(self._requests(features)) if started is None else look_up(*started)
        return dict(zip(self._modules, values, strict=True))

    def prefetch(self, features: Mapping[str, Any]) -> dict[str, Any]:
        """Starts to look them up, and returns the same entries, for which `forward` waits less."""
        return _Prefetched(features, self)

    def _requests(self, features: Mapping[str, Any]) -> list[Request]:
        requests = []
        for name, module in self._modules.items():
            if name not in features:
                raise InvalidArgumentError(f"feature '{name}' is not among {list(features)}")
            given = features[name]
            is_several = isinstance(module, EmbeddingBag) and _is_arguments(given)
            requests.append(module._request(*given) if is_several else module._request(given))
            requests[-1].lookup._fields["name"] = name
        return requests
