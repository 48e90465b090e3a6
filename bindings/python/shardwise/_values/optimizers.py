"""Optimizers. One belongs to a variable or a table, and runs where its data is."""

from __future__ import annotations

import dataclasses
from typing import Any

from shardwise._core.abi import lib
from shardwise._core.errors import ArgumentTypeError


class Optimizer:
    """The base of SGD, Adagrad, Adam and Ftrl. These are only settings, so one serves many tables.

    In an update by rows only the rows that are named change, by momentum and decay too.
    """

    def __post_init__(self) -> None:
        self._value()

    def _value(self) -> Any:
        """Returns it as the C ABI takes it."""
        raise ArgumentTypeError("an optimizer is SGD, Adagrad, Adam or Ftrl")


@dataclasses.dataclass(frozen=True)
class SGD(Optimizer):
    """Stochastic gradient descent, as `torch.optim.SGD`. With momentum, that is its slot."""

    lr: float
    momentum: float = 0.0
    weight_decay: float = 0.0

    def _value(self) -> Any:
        return lib.sw_optimizer_sgd(self.lr, self.momentum, self.weight_decay)


@dataclasses.dataclass(frozen=True)
class Adagrad(Optimizer):
    """Adagrad, as `torch.optim.Adagrad`, with the slot "accumulator".

    With `row_wise` that has one number for each row, which sums mean squares, as in FBGEMM.
    """

    lr: float
    eps: float = 1e-10
    initial_accumulator: float = 0.0
    row_wise: bool = False

    def _value(self) -> Any:
        return lib.sw_optimizer_adagrad(self.lr, self.eps, self.initial_accumulator, self.row_wise)


@dataclasses.dataclass(frozen=True)
class Adam(Optimizer):
    """Adam, with the slots "first_moment" and "second_moment".

    A whole update is that of `torch.optim.AdamW`, and one by rows that of `SparseAdam`.
    """

    lr: float
    betas: tuple[float, float] = (0.9, 0.999)
    eps: float = 1e-8
    weight_decay: float = 0.0

    def __post_init__(self) -> None:
        try:
            first, second = self.betas
        except (TypeError, ValueError):
            raise ArgumentTypeError(f"betas are two numbers, not {self.betas!r}") from None
        object.__setattr__(self, "betas", (first, second))
        super().__post_init__()

    def _value(self) -> Any:
        return lib.sw_optimizer_adam(self.lr, *self.betas, self.eps, self.weight_decay)


@dataclasses.dataclass(frozen=True)
class Ftrl(Optimizer):
    """FTRL-Proximal with the power -0.5, as TensorFlow's. Its slots are "accumulator", "linear"."""

    lr: float
    l1: float = 0.0
    l2: float = 0.0
    initial_accumulator: float = 0.1

    def _value(self) -> Any:
        return lib.sw_optimizer_ftrl(self.lr, self.l1, self.l2, self.initial_accumulator)


def optimizer_value(optimizer: Optimizer | None) -> Any:
    """Returns an optimizer, or None, as the C ABI takes it."""
    if optimizer is None:
        return None
    if not isinstance(optimizer, Optimizer):
        kind = type(optimizer)
        raise ArgumentTypeError(
            "optimizer must be Shardwise's SGD, Adagrad, Adam or Ftrl, such as sw.Adam(1e-3), "
            f"not a {kind.__module__}.{kind.__name__}"
        )
    return optimizer._value()


def optimizer_of(value: dict[str, Any] | None) -> Optimizer | None:
    """The inverse of `optimizer_value`."""
    if value is None:
        return None
    kind: Any = {"sgd": SGD, "adagrad": Adagrad, "adam": Adam, "ftrl": Ftrl}[value["kind"]]
    settings = {name: setting for name, setting in value.items() if name != "kind"}
    if kind is Adam:
        settings["betas"] = settings.pop("beta1"), settings.pop("beta2")
    optimizer: Optimizer = kind(**settings)
    return optimizer
