"""Runs a model of transformers on one rank's shards, as a tensor-parallel engine would.

Each block ends in a module whose result the ranks must sum or gather. A rank notes its own part
there, and goes on from the whole model's result, so the ranks can run one after another.
"""

import copy
import hashlib

import torch
from transformers.pytorch_utils import Conv1D


def _key(tensor):
    return tuple(tensor.shape), hashlib.sha1(tensor.detach().contiguous().numpy()).digest()


def local_parameters(model, whole, shards):
    """By parameter, one rank's part. They are found by value, as transformers renames some."""
    names = {_key(tensor): name for name, tensor in whole.items()}

    def local(tensor):
        if _key(tensor) in names:
            return shards[names[_key(tensor)]]
        if tensor.ndim == 3:  # Experts, which are saved one by one.
            return torch.stack([local(expert) for expert in tensor])
        return torch.cat([shards[names[_key(half)]] for half in tensor.chunk(2)])

    return {name: local(value) for name, value in model.named_parameters(remove_duplicate=False)}


def _weight(parameters, module):
    return parameters.get(f"{module}.weight")


def joints(model, parameters):
    """By module, how the ranks' results are joined."""
    found = {}
    for name, module in model.named_modules():
        own = _weight(parameters, name)
        is_cut = own is not None and own.shape != module.weight.shape
        if name.endswith(".experts"):
            found[name] = "sum"
        elif name.endswith(("q_norm", "k_norm")) and model.config.model_type.startswith("olmo"):
            found[name] = "norm"
        elif is_cut and isinstance(module, torch.nn.Embedding):
            if own.shape[0] != module.weight.shape[0]:
                found[name] = "lookup"
        elif is_cut:
            inputs = 0 if isinstance(module, Conv1D) else 1
            if own.shape[inputs] != module.weight.shape[inputs]:
                found[name] = "sum"
            elif module is model.get_output_embeddings():
                found[name] = "gather"
    return found


def _fit_heads(model, local, by_rank, rank):
    """Tells each attention module how many heads it now has."""
    for name, module in local.named_modules():
        leaders = ("o_proj", "out_proj", "query", "o", "c_proj", "proj")
        leader = next((child for child in leaders if hasattr(module, child)), None)
        if leader is None or "Attention" not in type(module).__name__:
            continue
        total = model.get_submodule(f"{name}.{leader}").weight.numel()
        sizes = [_weight(parameters, f"{name}.{leader}").numel() for parameters in by_rank]
        for size in ("num_heads", "n_heads", "num_attention_heads", "inner_dim", "split_size"):
            if hasattr(module, size):
                setattr(module, size, getattr(module, size) * sizes[rank] // total)
        if getattr(module, "num_key_value_groups", 1) == 1 and not hasattr(module, "qkv_proj"):
            continue
        heads = module.o_proj.weight.shape[1] // module.head_dim
        if hasattr(module, "qkv_proj"):
            module.config = copy.copy(module.config)
            module.config.num_attention_heads = heads
            module.num_key_value_heads = (
                len(module.qkv_proj.weight) // module.head_dim - heads
            ) // 2
            module.num_key_value_groups = heads // module.num_key_value_heads
        elif module.k_proj.weight.shape != model.get_submodule(name).k_proj.weight.shape:
            module.num_key_value_groups = heads * module.head_dim // len(module.k_proj.weight)
        else:  # It has every key head, and picks that of each of its query heads.
            first = sum(sizes[:rank]) * heads // sizes[rank]
            picks = torch.arange(first, first + heads) // module.num_key_value_groups
            for linear in (module.k_proj, module.v_proj):
                for value in linear.parameters() if linear is not None else ():
                    value.data = value.unflatten(0, (-1, module.head_dim))[picks].flatten(0, 1)
            module.num_key_value_groups = 1


def _run_rank(model, run, by_rank, rank, kinds, results):
    local = copy.deepcopy(model)
    for name, value in by_rank[rank].items():
        owner, _, leaf = name.rpartition(".")
        setattr(local.get_submodule(owner), leaf, torch.nn.Parameter(value))
    for module in local.modules():
        if isinstance(module, Conv1D):
            module.nf = module.weight.shape[1]
    _fit_heads(model, local, by_rank, rank)
    parts = {name: [] for name in kinds}

    def replace(name, module):
        forward = module.forward

        def joined(first, *args, **kwargs):
            whole = results[name][len(parts[name])]
            if kinds[name] == "lookup":
                module.padding_idx = None
                ids = first - sum(len(_weight(before, name)) for before in by_rank[:rank])
                mine = (ids >= 0) & (ids < len(module.weight))
                parts[name].append(forward(ids * mine) * mine[..., None])
            elif kinds[name] == "norm":  # Its rank has a slice of the norm over all heads.
                parts[name].append(first)
                source = name.replace("_norm", "_proj")
                start = sum(len(_weight(before, source)) for before in by_rank[:rank])
                return whole[1][..., start : start + first.shape[-1]]
            else:
                parts[name].append(forward(first, *args, **kwargs))
            return whole[1].clone()

        if kinds[name] == "sum" and rank > 0 and getattr(module, "bias", None) is not None:
            module.bias.data = torch.zeros_like(module.bias)
        module.forward = joined

    for name in kinds:
        replace(name, local.get_submodule(name))
    run(local)
    return parts


@torch.no_grad()
def check_forward_pass(model, run, whole, shards):
    """Checks every block that `run(model)` goes through, and returns the modules that end them."""
    by_rank = [local_parameters(model, whole, own) for own in shards]
    kinds = joints(model, by_rank[0])
    results = {name: [] for name in kinds}

    def note(name):
        return lambda _, inputs, output: results[name].append((inputs[0].clone(), output.clone()))

    hooks = [model.get_submodule(name).register_forward_hook(note(name)) for name in kinds]
    run(model)
    for hook in hooks:
        hook.remove()
    parts = [_run_rank(model, run, by_rank, rank, kinds, results) for rank in range(len(shards))]
    for name, kind in kinds.items():
        for call, (given, expected) in enumerate(results[name]):
            pieces = [own[name][call] for own in parts]
            joined = torch.cat(pieces, -1) if kind in ("gather", "norm") else sum(pieces)
            wanted = given if kind == "norm" else expected
            torch.testing.assert_close(joined, wanted, atol=2e-4, rtol=1e-4, msg=name)
    return [name for name in kinds if results[name]]
