"""A PyTorch module whose parameters and buffers are Shardwise's variables."""

from __future__ import annotations

import threading
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from shardwise._coordinator.coordinator import ClusterCoordinator
from shardwise._core.arrays import Array, as_array
from shardwise._core.errors import ArgumentTypeError, FailedPreconditionError, InvalidArgumentError
from shardwise._core.handle import Handle, can_be_leaf
from shardwise._core.pickling import deserialize_function, owners, pickle_object
from shardwise._core.scopes import current_scope
from shardwise._torch import gradients
from shardwise._torch.convert import to_array, to_tensor, torch
from shardwise._values.base import AbstractVariable
from shardwise._values.kinds import Variable
from shardwise._values.lookups import Lookup
from shardwise._values.optimizers import Optimizer
from shardwise._values.pull import pull


class SharedModule:
    """Trains `module` with its parameters on parameter servers, where `optimizer` runs.

        with shared as model:  # Reads the parameters and buffers.
            loss_of(model(batch)).backward()

    All gradients made in the block, those of its tables too, leave in one push at its end. After an
    exception none do. Buffers that changed are then written: floats as they are, and integers by
    adding the change, so that counts stay exact. A block entered under `no_grad` writes no buffers.

    It can be passed to or captured by a scheduled function, and travels without its weights. With
    None for `coordinator`, the variables are in this process.

    `variables` has them by their names in the module, to save and restore. Tables are not there.
    """

    _why_not_copied = (
        "the module of a SharedModule cannot travel by itself, since the copy would have stale "
        "weights and lose its gradients; use the one that `with shared as model` gives"
    )

    def __init__(
        self,
        module: Any,
        coordinator: ClusterCoordinator | None,
        optimizer: Optimizer | None,
        name: str | None = None,
    ) -> None:
        if not isinstance(module, torch.nn.Module):
            raise ArgumentTypeError(f"expected a torch.nn.Module, not {type(module).__name__}")
        if name is None and coordinator is not None and coordinator.status()["job"]:
            raise InvalidArgumentError("in a job, a SharedModule needs a name; give it name=")
        create: Any = Variable if coordinator is None else coordinator.create_variable
        state = module.state_dict(keep_vars=True)
        saved = set(map(id, state.values()))
        buffers = {key: b for key, b in module.named_buffers() if id(b) in saved}
        owned = {**dict(module.named_parameters()), **buffers}
        for key, tensor in owned.items():
            _check_shareable(key, tensor)
        variables = {
            key: create(
                to_array(tensor),
                name=key if name is None else f"{name}.{key}",
                optimizer=optimizer if tensor.requires_grad and key not in buffers else None,
            )
            for key, tensor in owned.items()
        }
        keys = {id(tensor): key for key, tensor in owned.items()}
        # Tied parameters have several names in a state dict, and one variable.
        aliases = {alias: keys[id(t)] for alias, t in state.items() if id(t) in keys}
        self._set_up(module, variables, list(buffers), aliases)
        self._originals = list(owned.values())  # Held, so that no other object gets their ids.
        owners.update(dict.fromkeys(map(id, self._originals), self))

    def _set_up(
        self,
        module: Any,
        variables: dict[str, AbstractVariable],
        buffers: list[str],
        aliases: dict[str, str],
    ) -> None:
        self.module = module
        self.variables = variables
        self._buffers = buffers
        self._aliases = aliases
        self._lock = threading.RLock()  # There is one module, so threads take turns with it.
        self._block: gradients.Gradients | None = None
        self._buffers_as_read: dict[str, Array] = {}

    def _tensors(self) -> dict[str, Any]:
        """Looks them up again, since `to` and assignments put new tensors in a module."""
        found = dict(self.module.named_parameters(remove_duplicate=False))
        found |= dict(self.module.named_buffers(remove_duplicate=False))
        if lost := [key for key in self.variables if key not in found]:
            raise FailedPreconditionError(f"the module no longer has {lost[0]!r}, which it shares")
        return {key: found[key] for key in self.variables}

    def __enter__(self) -> Any:
        self._lock.acquire()
        try:
            if self._block is not None:
                raise FailedPreconditionError("this SharedModule has been entered already")
            values = pull(self.variables).values
            writes_buffers = torch.is_grad_enabled()
            self._buffers_as_read = {
                key: values[key].copy() for key in self._buffers if writes_buffers
            }
            with torch.inference_mode(False):  # Or the module could never be trained again.
                for key, tensor in self._tensors().items():
                    tensor.data = to_tensor(values[key]).to(tensor.device)
                    tensor.grad = None
            torch.clear_autocast_cache()  # It has casts of the old weights.
            self._block = gradients.Gradients(current_scope())
        except BaseException:
            self._lock.release()
            raise
        gradients.blocks.open.append(self._block)
        # A GPU's backward pass would run on another thread, where the lookups that activation
        # checkpointing repeats would have neither this block nor the step's scope.
        self._on_this_thread = torch.autograd.set_multithreading_enabled(False)
        return self.module

    def __exit__(self, kind: object, *_exception: object) -> None:
        block, self._block = self._block, None
        assert block is not None
        try:
            gradients.blocks.open.remove(block)
            if kind is None:
                tensors = self._tensors()
                changed = self._changed_buffers(tensors)
                block.push(self._dense_gradients(tensors))
                for key, value in changed.items():
                    if value.dtype.kind in "iu":
                        self.variables[key].assign_add(
                            np.asarray(value - self._buffers_as_read[key])
                        )
                    else:
                        self.variables[key].assign(value)
        finally:
            self._on_this_thread.__exit__(None, None, None)
            block.close()
            self._lock.release()

    def _changed_buffers(self, tensors: Mapping[str, Any]) -> dict[str, Array]:
        changed = {}
        for key, before in self._buffers_as_read.items():
            now = to_array(tensors[key])
            _check_fits(key, now, self.variables[key])
            if now.tobytes() != before.tobytes():
                changed[key] = now
        return changed

    def _dense_gradients(self, tensors: Mapping[str, Any]) -> dict[Lookup, Any]:
        found = {}
        for key, tensor in tensors.items():
            gradient, variable = tensor.grad, self.variables[key]
            if gradient is None or key in self._buffers:
                continue
            if gradient.is_sparse and gradient.sparse_dim() == 1:
                gradient = gradient.coalesce()
                found[variable.rows(to_array(gradient.indices()[0]))] = gradient.values()
            else:
                found[variable._whole()] = gradient.to_dense()
        return found

    def state_dict(self) -> dict[str, Any]:
        """Returns the current values, on the CPU, as the module's `load_state_dict` takes them."""
        values = {key: to_tensor(value) for key, value in pull(self.variables).values.items()}
        shared = {alias: values[key] for alias, key in self._aliases.items()}
        return {**self.module.state_dict(), **shared}  # A module's extra state is not shared.

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Sets the variables to a module's `state_dict()`. Their optimizers' slots stay."""
        if wrong := set(state) ^ set(self.module.state_dict()):
            raise InvalidArgumentError(f"the state and the module differ in {sorted(wrong)}")
        values = {
            key: to_array(state[alias]) if torch.is_tensor(state[alias]) else as_array(state[alias])
            for alias, key in self._aliases.items()
        }
        for key, value in values.items():
            _check_fits(key, value, self.variables[key])
        for key, value in values.items():
            self.variables[key].assign(value)

    def set_learning_rate(self, rate: float) -> None:
        """Sets the rate of every parameter that is trained."""
        for variable in self.variables.values():
            if variable.optimizer is not None:
                variable.set_learning_rate(rate)

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickles the module with a number in the place of each shared tensor and each handle."""
        tensors = self._tensors()
        numbers = {id(tensor): number for number, tensor in enumerate(tensors.values())}
        handles: list[Handle] = []

        def set_aside(target: object) -> int | None:
            if can_be_leaf(target) and id(target) not in numbers:
                numbers[id(target)] = len(tensors) + len(handles)
                handles.append(target)
            return numbers.get(id(target))

        skeleton = pickle_object(self.module, set_aside)
        forms = [
            (tuple(t.shape), t.dtype, str(t.device), t.requires_grad) for t in tensors.values()
        ]
        return _revive, (skeleton, forms, handles, self.variables, self._buffers, self._aliases)

    def __repr__(self) -> str:
        return f"SharedModule({self.module!r})"


def _check_shareable(key: str, tensor: Any) -> None:
    if torch.nn.parameter.is_lazy(tensor) or tensor.is_meta:
        raise InvalidArgumentError(f"{key!r} has no value yet; initialize the module first")
    if tensor.requires_grad and tensor.dtype not in (torch.float32, torch.float64):
        raise InvalidArgumentError(
            f"{key!r} is {tensor.dtype}, but trained parameters are float32 or float64; for mixed "
            "precision, use torch.autocast"
        )


def _check_fits(key: str, value: Array, variable: AbstractVariable) -> None:
    if (value.dtype, value.shape) != (variable.dtype, variable.shape):
        raise InvalidArgumentError(
            f"{key!r} is shared as {variable.dtype}{list(variable.shape)}, and cannot become "
            f"{value.dtype}{list(value.shape)}"
        )


def _revive(
    skeleton: bytes,
    forms: Sequence[tuple[tuple[int, ...], Any, str, bool]],
    handles: Sequence[Handle],
    variables: dict[str, AbstractVariable],
    buffers: list[str],
    aliases: dict[str, str],
) -> SharedModule:
    """Makes a SharedModule whose tensors take no memory until it is entered."""
    tensors = []
    for key, (shape, dtype, device, trained) in zip(variables, forms, strict=True):
        blank = torch.zeros((), dtype=dtype, device=device).expand(shape)
        tensors.append(blank if key in buffers else torch.nn.Parameter(blank, trained))
    shared = SharedModule.__new__(SharedModule)
    shared._set_up(
        deserialize_function(skeleton, [*tensors, *handles]), variables, buffers, aliases
    )
    return shared
