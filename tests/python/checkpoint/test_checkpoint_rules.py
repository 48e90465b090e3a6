"""Rules files, and the shipped rules against attention heads counted by hand."""

import numpy as np
import pytest
from checkpoint_helpers import assert_same, noise, run, shards_of, write_model
from safetensors.numpy import save

import shardwise as sw

RULES = "# Columns first.\nup=-,tp\n\n*=tp,-  # The rest.\noptional absent=tp\n"
HEAD = 4


def planned(tmp_path, text):
    (tmp_path / "rules").write_bytes(text)
    source = sw.Checkpoint.from_bytes(save({"up": noise((2, 2)), "down": noise((2, 2))}))
    rules = sw.Rules({"tp": 2}, file=tmp_path / "rules")
    plan = sw.reshard(source, tmp_path / "out", rules, dry_run=True)
    return {name: move["to"] for name, move in plan["tensors"].items()}


@pytest.mark.parametrize(
    "text",
    [
        RULES,
        RULES.rstrip(),
        "\ufeff" + RULES.replace("\n", "\r\n"),
        RULES.replace("\n", "\r"),
        RULES.replace("\n", " \t\n\n  ").replace("=", "\u00a0= ").replace(",", " , "),
    ],
)
def test_a_rules_file_reads_the_same_however_it_was_saved(tmp_path, text):
    assert planned(tmp_path, text.encode()) == {"up": "-,tp on tp=2", "down": "tp,- on tp=2"}


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        (b"up=-,tp\r\n\r\ndown tp,-", "line 3"),
        (b"up=-,tp\ndonw=tp,-", "line 2.*matches no tensor"),
        (b"up=-,-;sum:tp", "partial"),
        (b"# Nothing.", "no rules"),
        (RULES.encode("utf-16"), "UTF-8"),
        (b" " * (2 << 20), "past the limit"),
    ],
    ids=range(6),
)
def test_a_bad_rules_file_is_explained(tmp_path, text, reason):
    with pytest.raises(sw.Error, match=reason):
        planned(tmp_path, text)


def numbered_heads(count):
    """Returns a matrix whose rows hold their head's number."""
    return np.repeat(np.arange(count, dtype="float32"), HEAD * 8).reshape(-1, 8)


def heads_in(rows):
    heads = rows[::HEAD, 0].astype(int).tolist()
    assert rows[:, 0].tolist() == np.repeat(heads, HEAD).tolist(), "a head was cut"
    return heads


@pytest.mark.filterwarnings("ignore:.*(every rank has all|ranks get unequal)")
@pytest.mark.parametrize(("heads", "kv_heads"), [(8, 2), (12, 4), (12, 1), (6, 6), (12, 2)])
def test_each_llama_rank_has_the_key_heads_of_its_query_heads(tmp_path, heads, kv_heads):
    layer = "model.layers.0."
    tensors = {f"{layer}self_attn.{n}_proj.weight": numbered_heads(kv_heads) for n in "kv"}
    tensors[f"{layer}self_attn.q_proj.weight"] = numbered_heads(heads)
    tensors[f"{layer}self_attn.o_proj.weight"] = numbered_heads(heads).T.copy()
    tensors |= {f"{layer}mlp.{n}_proj.weight": noise((11, 11)) for n in ("gate", "up", "down")}
    tensors["model.embed_tokens.weight"] = noise((13, 8))
    config = {"num_attention_heads": heads, "num_key_value_heads": kv_heads, "head_dim": HEAD}
    previous = write_model(tmp_path / "model", tensors, config)
    for ranks in (4, 3, 8, 2):
        out = tmp_path / f"tp{ranks}"
        sw.reshard(previous, out, sw.Rules({"tp": ranks}, file="llama"), sync=False)
        every_query = []
        for shard in shards_of(out):
            q, k, v, o = (shard[f"{layer}self_attn.{n}_proj.weight"] for n in "qkvo")
            needed = sorted({head * kv_heads // heads for head in heads_in(q)})
            assert heads_in(k) == heads_in(v) and heads_in(o.T) == heads_in(q)
            if kv_heads >= ranks or (ranks % kv_heads == 0 and heads % ranks == 0):
                assert heads_in(k) == needed
            else:
                assert set(heads_in(k)) >= set(needed)
            every_query += heads_in(q)
        assert every_query == list(range(heads))
        previous = out
    assert_same(sw.load(previous), tensors)

    (tmp_path / "tp4/shardwise.json").unlink()  # Now they are bare per-rank files.
    ranks = ["--from-mesh=tp=4", "--from-rules=llama"]
    run("verify", tmp_path / "tp4", *ranks, "--against", tmp_path / "model")


def test_gpt2s_fused_projection_is_split_by_head(tmp_path):
    fused = np.vstack([numbered_heads(6) + 10 * block for block in range(3)]).T.copy()
    tensors = {"h.0.attn.c_attn.weight": fused, "h.0.attn.c_attn.bias": fused[0].copy()}
    tensors |= {n: noise((24, 24)) for n in ("h.0.attn.c_proj.weight", "wte.weight")}
    tensors |= {f"h.0.mlp.{n}.weight": noise((9, 9)) for n in ("c_fc", "c_proj")}
    tensors["h.0.mlp.c_fc.bias"] = noise(9)
    model = write_model(tmp_path / "model", tensors, {"n_head": 6, "n_embd": 24})
    run("reshard", model / "model.safetensors", tmp_path / "tp4", "--mesh=tp=4", "--rules=gpt2")
    run("reshard", tmp_path / "tp4", tmp_path / "tp3", "--mesh=tp=3", "--rules=gpt2")
    found = [heads_in(s["h.0.attn.c_attn.weight"].T) for s in shards_of(tmp_path / "tp4")]
    assert found == [[0, 1, 10, 11, 20, 21], [2, 3, 12, 13, 22, 23], [4, 14, 24], [5, 15, 25]]
    assert_same(sw.load(tmp_path / "tp3"), tensors)


@pytest.mark.parametrize(
    ("model_type", "sizes", "width"),
    [("qwen2_vl", {}, 1280), ("qwen2_5_vl", {"hidden_size": 32}, 32)],
)
def test_a_tower_has_the_sizes_that_its_config_leaves_out(tmp_path, model_type, sizes, width):
    config = {"model_type": model_type, "hidden_size": 6, "num_attention_heads": 3}
    config["vision_config"] = {"model_type": model_type, "in_chans": 3} | sizes
    tensors = {
        "model.embed_tokens.weight": noise((6, 6)),
        "model.layers.0.self_attn.o_proj.weight": noise((6, 6)),
        "visual.blocks.0.attn.proj.weight": noise((2, width)),
    }
    model = write_model(tmp_path / "model", tensors, config)
    run("reshard", model, tmp_path / "out", "--mesh=tp=3", "--rules=auto")
    widths = [s["visual.blocks.0.attn.proj.weight"].shape[1] for s in shards_of(tmp_path / "out")]
    assert widths == [heads * width // 16 for heads in (6, 5, 5)]
