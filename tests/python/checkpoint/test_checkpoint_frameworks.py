"""Against PyTorch and transformers themselves."""

import os

import numpy as np
import pytest
from checkpoint_helpers import assert_same, noise, run, shards_of
from safetensors.numpy import load_file

import shardwise as sw

pytestmark = pytest.mark.frameworks


def make_the_trip(model, rules, tmp_path):
    """Goes to 4 shards, then 3, then back to whole, and checks that nothing changed."""
    import torch
    from transformers import AutoModelForCausalLM

    run("reshard", model, tmp_path / "tp4", "--mesh", "tp=4", "--rules", rules)
    run("reshard", tmp_path / "tp4", tmp_path / "tp3", "--mesh", "tp=3", "--rules", rules)
    run("reshard", tmp_path / "tp3", tmp_path / "whole")
    size = os.path.getsize(f"{model}/model.safetensors")
    run("reshard", tmp_path / "tp3", tmp_path / "indexed", "--max-file-size", size // 3)
    assert_same(
        load_file(tmp_path / "whole/model.safetensors"), load_file(f"{model}/model.safetensors")
    )
    tokens = torch.arange(8)[None]
    expected = AutoModelForCausalLM.from_pretrained(model)(tokens).logits
    for name in ("tp4", "tp3", "whole", "indexed"):
        run("verify", tmp_path / name, "--against", model)
    for name in ("whole", "indexed"):
        assert torch.equal(
            AutoModelForCausalLM.from_pretrained(tmp_path / name)(tokens).logits, expected
        )


def check_qkv_is_split_by_head(model, tmp_path):
    name = next(n for n in sw.Checkpoint(model) if n.endswith("h.0.attn.c_attn.weight"))
    blocks = np.split(load_file(f"{model}/model.safetensors")[name], 3, 1)
    for ranks in (4, 3):
        for rank, shard in enumerate(shards_of(tmp_path / f"tp{ranks}")):
            assert_same(shard[name], np.hstack([np.split(b, ranks, 1)[rank] for b in blocks]))


def test_a_small_gpt2_makes_the_trip(tmp_path):
    from transformers import GPT2Config, GPT2LMHeadModel

    config = GPT2Config(n_layer=2, n_head=12, n_embd=48, vocab_size=101, n_positions=16)
    GPT2LMHeadModel(config).save_pretrained(tmp_path / "model")
    make_the_trip(tmp_path / "model", "gpt2", tmp_path)
    check_qkv_is_split_by_head(tmp_path / "model", tmp_path)


def test_a_grouped_query_llama_makes_the_trip(tmp_path):
    from transformers import LlamaConfig, LlamaForCausalLM

    sizes = {"hidden_size": 64, "intermediate_size": 100, "vocab_size": 101}
    config = LlamaConfig(num_hidden_layers=2, num_attention_heads=8, num_key_value_heads=2, **sizes)
    LlamaForCausalLM(config).save_pretrained(tmp_path / "model")
    make_the_trip(tmp_path / "model", "llama", tmp_path)


ARRAYS = {
    "rows": noise((10, 6)),
    "tiles": noise((10, 6), "float16"),
    "short": np.arange(3),
    "whole": noise(4),
    "scalar": noise(()),
}


def load_with_pytorch(folder):
    import torch
    import torch.distributed.checkpoint as dcp

    state = {name: torch.from_numpy(np.zeros_like(array)) for name, array in ARRAYS.items()}
    dcp.load(state, storage_reader=dcp.HuggingFaceStorageReader(str(folder)), no_dist=True)
    return {name: tensor.numpy() for name, tensor in state.items()}


@pytest.mark.filterwarnings("ignore")
def test_pytorch_loads_our_folder(tmp_path):
    sw.save(tmp_path / "whole", ARRAYS)
    layouts = {"rows": "x+y,-", "tiles": "x,y", "short": "x+y"}
    rules = sw.Rules({"x": 2, "y": 2}, layouts, split="ceil")
    sw.reshard(tmp_path / "whole", tmp_path / "ours", rules)
    assert_same(load_with_pytorch(tmp_path / "whole"), ARRAYS)
    assert_same(load_with_pytorch(tmp_path / "ours"), ARRAYS)


@pytest.mark.filterwarnings("ignore")
def test_pytorch_cannot_misread_fused_segments(tmp_path):
    from torch.distributed.checkpoint import CheckpointException

    sw.save(tmp_path / "whole", ARRAYS)
    sw.reshard(tmp_path / "whole", tmp_path / "ours", sw.Rules({"x": 2}, {"rows": "-,x@1:1:1"}))
    with pytest.raises((CheckpointException, AssertionError, KeyError)):
        load_with_pytorch(tmp_path / "ours")


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("distributed", [False, True])
def test_we_load_pytorchs_folder(tmp_path, distributed):
    import torch
    import torch.distributed.checkpoint as dcp

    writer = dcp.HuggingFaceStorageWriter(str(tmp_path), save_distributed=distributed)
    dcp.save(
        {n: torch.from_numpy(a) for n, a in ARRAYS.items()}, storage_writer=writer, no_dist=True
    )
    assert_same(sw.load(tmp_path), ARRAYS)
