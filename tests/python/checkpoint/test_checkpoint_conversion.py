"""What reshard does on the way: casts, renames, stages and experts, and what it says of them."""

import json

import ml_dtypes
import numpy as np
import pytest
from checkpoint_helpers import assert_same, noise, run, shards_of, write_model
from safetensors.numpy import load_file, save_file

import shardwise as sw

CONFIG = {"model_type": "mixtral", "hidden_size": 8, "num_attention_heads": 4, "vocab_size": 6}


def mixture(layers=3, experts=4, stacked=False, tied=False):
    shapes = {"model.embed_tokens.weight": (6, 8), "model.norm.weight": (8,)}
    if not tied:
        shapes["lm_head.weight"] = (6, 8)
    for layer in range(layers):
        own = {f"self_attn.{kind}_proj.weight": (8, 8) for kind in "qkvo"} | {
            "mlp.gate.weight": (experts, 8)
        }
        if stacked:
            own |= {
                "mlp.experts.gate_up_proj": (experts, 12, 8),
                "mlp.experts.down_proj": (experts, 8, 6),
            }
        for expert in range(0 if stacked else experts):
            own |= {
                f"mlp.experts.{expert}.w1.weight": (6, 8),
                f"mlp.experts.{expert}.w2.weight": (8, 6),
            }
        shapes |= {f"model.layers.{layer}.{name}": shape for name, shape in own.items()}
    random = np.random.default_rng(0)
    return {name: random.normal(size=shape).astype(np.float32) for name, shape in shapes.items()}


def numbers_after(word, names):
    return sorted(
        {int(name.split(f"{word}.")[1].split(".")[0]) for name in names if f"{word}." in name}
    )


def test_a_position_has_only_its_own_layers_and_experts(tmp_path):
    tensors = mixture(layers=11)
    model = write_model(tmp_path / "model", tensors, CONFIG)
    run(
        "reshard",
        model,
        tmp_path / "out",
        "--mesh=pp=2,ep=2,tp=2",
        "--stages=pp",
        "--experts=ep",
        "--rules=auto",
        "--strict",
    )
    shards = shards_of(tmp_path / "out")
    for (stage, group, rank), shard in zip(np.ndindex(2, 2, 2), shards, strict=True):
        assert numbers_after("layers", shard) == [list(range(6)), list(range(6, 11))][stage]
        assert numbers_after("experts", shard) == [2 * group, 2 * group + 1]
        ends = [{"model.embed_tokens.weight"}, {"model.norm.weight", "lm_head.weight"}][stage]
        assert {name for name in shard if ".layers." not in name} == ends
        name = f"model.layers.{6 * stage}.mlp.experts.{2 * group}.w2.weight"
        assert_same(shard[name], tensors[name][:, 3 * rank : 3 * rank + 3])
    run("reshard", tmp_path / "out", tmp_path / "other", "--mesh=pp=3", "--stages=pp")
    run("reshard", tmp_path / "other", tmp_path / "back")
    assert_same(load_file(tmp_path / "back/model.safetensors"), tensors)
    assert json.loads((tmp_path / "out/shardwise.json").read_text())["version"] == 2


def test_a_folder_that_needs_nothing_new_has_version_1(tmp_path):
    model = write_model(tmp_path / "model", mixture(), CONFIG)
    run("reshard", model, tmp_path / "out", "--mesh=tp=2", "--rules=auto", "--cast=float16")
    assert json.loads((tmp_path / "out/shardwise.json").read_text())["version"] == 1


def test_tied_embeddings_are_on_the_first_stage_and_the_last(tmp_path):
    model = write_model(tmp_path / "model", mixture(tied=True), CONFIG)
    sw.reshard(model, tmp_path / "out", sw.Rules({"pp": 3}), stages="pp", strict=True)
    assert ["model.embed_tokens.weight" in s for s in shards_of(tmp_path / "out")] == [
        True,
        False,
        True,
    ]


def test_stacked_experts_are_cut_along_their_first_axis(tmp_path):
    tensors = mixture(stacked=True, experts=5)
    model = write_model(tmp_path / "model", tensors, CONFIG | {"intermediate_size": 6})
    with pytest.warns(UserWarning, match="unequal numbers of the 5 experts"):
        sw.reshard(model, tmp_path / "out", sw.Rules({"ep": 2, "tp": 2}, file="auto"), experts="ep")
    name = "model.layers.1.mlp.experts.gate_up_proj"
    assert_same(shards_of(tmp_path / "out")[3][name], tensors[name][3:, [3, 4, 5, 9, 10, 11]])
    assert_same(sw.load(tmp_path / "out"), tensors)


@pytest.mark.parametrize(
    ("options", "text"),
    [
        ("--mesh=pp=4 --stages=pp", "3 layers, too few for 4 stages"),
        ("--mesh=ep=5 --experts=ep", "4 experts, too few for 5 ranks"),
        ("--mesh=pp=2 --stages=stage", "no dimension of the mesh"),
        ("--mesh=x=2 --stages=x --experts=x", "of their own"),
        ("--stages=pp", "--mesh"),
        ("--cast=int8", "int8"),
        ("--cast=half-ish", "half-ish"),
        ("--cast=*.nothing=float16", "matches no"),
        ("--rename=nothing=x", "matches no"),
        ("--rename=q_proj=k_proj", "k_proj"),
        ("--rename=model", "OLD=NEW"),
        ("--mesh=tp=3 --rules=auto --strict", "unequal numbers of the 4 attention heads"),
        (
            "--mesh=tp=2 --layout=*.gate.weight=tp/head,- --rules=auto",
            "gate.weight': its axis 0 has 4 features",
        ),
    ],
)
def test_a_mistake_is_explained_and_nothing_is_written(tmp_path, options, text):
    model = write_model(tmp_path / "model", mixture(), CONFIG)
    assert text in run("reshard", model, tmp_path / "out", *options.split(), status=1).stderr
    assert [path.name for path in tmp_path.iterdir()] == ["model"]


def test_casts_go_by_glob_and_leave_integers(tmp_path):
    tensors = mixture() | {"model.steps": np.arange(3), "model.mask": np.ones(2, bool)}
    config = CONFIG | {"torch_dtype": "float32", "eps": 1e-05, "text_config": {"dtype": "float32"}}
    model = write_model(tmp_path / "model", tensors, config)
    run("reshard", model, tmp_path / "out", "--cast=*norm*=float64", "--cast=bfloat16", "--strict")
    expected = {
        name: a.astype(np.float64 if "norm" in name else ml_dtypes.bfloat16)
        if a.dtype.kind == "f"
        else a
        for name, a in tensors.items()
    }
    assert_same(sw.load(tmp_path / "out"), expected)
    wanted = (model / "config.json").read_text().replace("float32", "bfloat16")
    assert json.loads((tmp_path / "out/config.json").read_text()) == json.loads(wanted)


def test_overflows_are_counted(tmp_path):
    sw.save(
        tmp_path / "a.npz", {"w": np.array([1, 7e4, -1e9, np.inf, np.nan, 65519] * 2, np.float32)}
    )
    rules = sw.Rules({"x": 2})  # Each copy counts once.
    with pytest.warns(UserWarning, match="overflows.* 4 of 'w'"):
        plan = sw.reshard(tmp_path / "a.npz", tmp_path / "b", rules, cast=np.float16)
    assert plan["overflows"] == {"w": 4}
    with pytest.raises(sw.FailedPreconditionError, match="overflows"):
        sw.reshard(tmp_path / "a.npz", tmp_path / "c", cast={"w": "float16"}, strict=True)
    assert not (tmp_path / "c").exists()


FLOATS = ["float64", "float32", "float16", "bfloat16", "float8_e4m3fn", "float8_e5m2"]


@pytest.mark.frameworks
@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("target", FLOATS)
def test_casts_round_as_pytorch_does(tmp_path, target):
    import torch

    import shardwise.torch

    every = torch.arange(2**16, dtype=torch.int32)
    ties = torch.cat([(every << 16) + low for low in (0, 0x1000, 0x7FFF, 0x8000, 0x8001)]).view(
        torch.float32
    )
    tensors = {
        "float64": torch.cat(
            [ties.double() * (1 + 2**-40), torch.from_numpy(noise(999, "float64"))]
        ),
        "float32": torch.cat([ties, torch.from_numpy(noise(99_999))]),
        **{name: every.to(torch.int16).view(getattr(torch, name)) for name in FLOATS[2:]},
    }
    sw.save(tmp_path / "a", tensors)
    sw.reshard(tmp_path / "a", tmp_path / "b", cast={"*": getattr(torch, target)}, sync=False)
    for name, found in shardwise.torch.load_state(tmp_path / "b").items():
        expected = tensors[name].to(getattr(torch, target))
        assert found.dtype == expected.dtype
        found, expected = found.double(), expected.double()
        assert torch.equal(found.isnan(), expected.isnan()), name
        assert torch.equal(
            found[~found.isnan()].view(torch.int64), expected[~found.isnan()].view(torch.int64)
        ), name


def test_renames_apply_in_turn_and_can_be_undone(tmp_path):
    tensors = {f"module.{name}": array for name, array in mixture().items()}
    model = write_model(tmp_path / "model", tensors, CONFIG)
    renames = {"module.": "", "model.layers.*.self_attn.*": "blocks.*.attention.*", "w1": "gate"}
    sw.reshard(
        model, tmp_path / "out", sw.Rules({"tp": 2}, file="auto"), rename=renames, strict=True
    )
    shard = shards_of(tmp_path / "out")[1]
    assert_same(
        shard["blocks.2.attention.q_proj.weight"],
        tensors["module.model.layers.2.self_attn.q_proj.weight"][4:],
    )
    assert shard["model.layers.0.mlp.experts.3.gate.weight"].shape == (3, 8)
    back = [
        "blocks.*.attention.*=model.layers.*.self_attn.*",
        "*.experts.*.gate.*=*.experts.*.w1.*",
        "*=module.*",
    ]
    sw.reshard(tmp_path / "out", tmp_path / "back", rename=back)
    sw.verify(tmp_path / "back", model)


def test_what_stays_replicated_is_reported(tmp_path):
    tensors = mixture() | {"model.extra.weight": np.zeros((512, 512), np.float32)}
    model = write_model(tmp_path / "model", tensors, CONFIG)
    command = ["reshard", model, tmp_path / "out", "--mesh=tp=2", "--rules=auto", "--dry-run"]
    done = run(*command)
    assert "no rule matches 'model.extra.weight': large" in done.stderr
    whole = sum(
        a.nbytes
        for name, a in tensors.items()
        if name.endswith(("extra.weight", "norm.weight", "gate.weight"))
    )
    assert (
        f"{100 * whole / sum(a.nbytes for a in tensors.values()):.1f}% of the bytes" in done.stdout
    )
    plan = json.loads(
        run(*command, "--layout=model.extra.weight=replicated", "--strict", "--json").stdout
    )
    assert plan["replicated_bytes"] == whole


def test_shipped_rules_can_be_printed_and_changed(tmp_path):
    shipped = sw.Rules.shipped()
    listing = run("rules").stdout
    assert "mixtral" in shipped["llama"]["models"]
    for name, rules in shipped.items():
        assert f"{name}: " in listing and run("rules", name).stdout == rules["text"]
    assert "there are bert" in run("rules", "mamba", status=2).stderr

    tensors = {name.replace("self_attn", "mixer"): array for name, array in mixture().items()}
    model = write_model(tmp_path / "model", tensors, CONFIG | {"model_type": "novel"})
    command = ["reshard", model, tmp_path / "out", "--mesh=tp=2", "--rules"]
    message = run(*command, "auto", status=1).stderr
    assert "'novel'" in message and "shardwise rules llama > my.rules" in message
    (tmp_path / "my.rules").write_text(shipped["llama"]["text"].replace("self_attn", "mixer"))
    run(*command, tmp_path / "my.rules", "--strict")
    assert shards_of(tmp_path / "out")[0]["model.layers.0.mixer.o_proj.weight"].shape == (8, 4)


def test_a_folder_in_the_place_of_rules_is_explained(tmp_path):
    model = write_model(tmp_path / "model", mixture(), CONFIG)
    message = run(
        "reshard", model, tmp_path / "out", "--mesh=tp=2", "--rules", model, status=1
    ).stderr
    assert "--rules" in message and "llama" in message


def test_a_config_is_read_as_python_writes_it(tmp_path):
    model = write_model(
        tmp_path / "model",
        mixture(),
        CONFIG | {"limit": [0.0, float("inf"), float("nan"), -float("inf")]},
    )
    command = ["reshard", model, tmp_path / "out", "--mesh=tp=2", "--rules=auto", "--force"]
    run(*command, "--cast=float16")
    assert "[0.0, Infinity, NaN, -Infinity]" in (tmp_path / "out/config.json").read_text()
    (model / "config.json").write_text('{\n  "model_type": "llama",\n  "hidden_size" 8,\n}')
    assert "line 3, column 17" in run(*command, status=1).stderr
    for key, size in (("num_key_value_heads", 2.0), ("n_head", "2"), ("hidden_size", "8")):
        (model / "config.json").write_text(json.dumps(CONFIG | {key: size}))
        assert f"{key} as a whole number" in run(*command, status=1).stderr


@pytest.mark.parametrize(
    "stem",
    ["model.fp16", "adapter_model", "diffusion_pytorch_model", "diffusion_pytorch_model.fp16"],
)
def test_a_folder_keeps_the_names_that_its_library_needs(tmp_path, stem):
    (tmp_path / "in").mkdir()
    save_file(mixture(), tmp_path / f"in/{stem}.safetensors")
    run("reshard", tmp_path / "in", tmp_path / "tp", "--mesh=tp=2", "--layout=*_proj.weight=tp,-")
    run("reshard", tmp_path / "tp", tmp_path / "several", "--max-file-size=9000")
    base, dot, variant = stem.partition(".")
    names = {f"{stem}-0000{i}-of-00002.safetensors" for i in (1, 2)} | {
        f"{base}.safetensors.index{dot}{variant}.json"
    }
    if stem == "adapter_model":  # PEFT reads no index.
        names = {f"{stem}.safetensors"}
    assert {path.name for path in (tmp_path / "several").iterdir()} == names
    run("reshard", tmp_path / "several", tmp_path / "one")
    assert [path.name for path in (tmp_path / "one").iterdir()] == [f"{stem}.safetensors"]


@pytest.mark.parametrize("stale", [False, True])
def test_a_single_file_wins_over_an_index_as_in_transformers(tmp_path, stale):
    sw.save(tmp_path / "old.npz", mixture())
    sw.reshard(tmp_path / "old.npz", tmp_path / "model", max_file_size=5000)
    for path in (tmp_path / "model").glob("*.safetensors") if stale else ():
        path.unlink()
    save_file({"new": np.arange(3)}, tmp_path / "model/model.safetensors")
    with pytest.warns(UserWarning, match="As transformers does"):
        assert list(sw.load(tmp_path / "model")) == ["new"]


def test_other_weights_are_left_behind_with_a_warning(tmp_path):
    model = write_model(tmp_path / "model", mixture(), CONFIG)
    others = ["consolidated.00.pth", "model.gguf", "optimizer.pt"]
    for name in [*others, "tokenizer.json"]:
        (model / name).write_text("{}")
    assert ", ".join(others) in run("reshard", model, tmp_path / "out").stderr
    assert sorted(p.name for p in (tmp_path / "out").iterdir()) == [
        "config.json",
        "model.safetensors",
        "tokenizer.json",
    ]
    assert ".safetensors, .npz" in run("reshard", model, tmp_path / "out.pt", status=1).stderr


def test_a_padded_vocabulary_is_named(tmp_path):
    (tmp_path / "config.json").write_text(json.dumps({"vocab_size": 5}))
    for rank in range(2):
        save_file({"embed.weight": noise((3, 4))}, tmp_path / f"rank{rank}.safetensors")
    message = run("show", tmp_path, "--from-mesh=tp=2", "--from-layout=embed.weight=tp,-").stderr
    assert "'embed.weight' is float32[6,4], but vocab_size is 5" in message


def test_fused_heads_stay_with_their_groups(tmp_path):
    """Phi-3 medium's 40 query heads and 10 key heads, on 4 ranks. Each row holds its key head."""
    rows = np.concatenate([np.arange(10).repeat(4), np.arange(10), np.arange(10)]).astype(
        np.float32
    )
    config = {"num_attention_heads": 40, "num_key_value_heads": 10, "head_dim": 1}
    model = write_model(tmp_path / "model", {"a.qkv_proj.weight": rows[:, None]}, config)
    run(
        "reshard",
        model,
        tmp_path / "out",
        "--mesh=tp=4",
        "--layout=*.qkv_proj.weight=tp@4:1:1/head~balanced,-",
    )
    for shard, heads in zip(
        shards_of(tmp_path / "out"), np.array_split(np.arange(10), 4), strict=True
    ):
        assert shard["a.qkv_proj.weight"][:, 0].tolist() == [*heads.repeat(4), *heads, *heads]


def test_version_2_still_opens(checkout):
    """Its layers are on two stages, and its fused heads are split by groups."""
    with sw.Checkpoint(checkout / "tests/fixtures/checkpoint-v2") as checkpoint:
        sw.verify(checkpoint)
        for layer in range(2):
            expected = np.arange(12, dtype=np.float32)[:, None] + 100 * layer
            assert_same(checkpoint[f"layers.{layer}.qkv.weight"], expected)


def test_a_folder_that_servers_wrote_to_a_bucket_stays_readable(checkout):
    """Each writer has its own file, so the two shards of `b` are in the files 1 and 0."""
    saved = sw.load(checkout / "tests/fixtures/checkpoint-v2-bucket")
    lists = {name: array.tolist() for name, array in saved.items()}
    assert lists == {"a": [0, 1, 2, 3, 4, 5], "b": [10, 11, 12, 13], "c": 7}


def test_a_marker_of_version_1_shows_a_first_save_that_was_killed(tmp_path):
    (tmp_path / ".shardwise-partial-22364331ddaee93f").write_text("1 first shardwise.json")
    (tmp_path / "shard-00001-of-00003.22364331ddaee93f.safetensors").write_bytes(b"half")
    assert not sw.checkpoint_exists(tmp_path)
    sw.save(tmp_path, {"a": 1})
    assert len(list(tmp_path.iterdir())) == 2


def test_a_tower_that_is_cut_only_in_part_is_named(tmp_path):
    tower = {f"audio_tower.layers.0.self_attn.{m}.weight": noise((8, 8)) for m in ("q_proj", "mix")}
    model = write_model(tmp_path / "model", mixture() | tower, CONFIG)
    with pytest.warns(UserWarning, match="mix.weight': whole on every rank, though the rest"):
        sw.reshard(model, tmp_path / "out", sw.Rules({"tp": 2}, file="auto"))


def test_only_the_language_models_own_layers_make_stages(tmp_path):
    others = {f"{stack}.layers.0.w": noise(2) for stack in ("mtp", "video_tower")}
    text = CONFIG | {
        "num_hidden_layers": 2,
        "num_nextn_predict_layers": 1,
        "tie_word_embeddings": True,
    }
    model = write_model(
        tmp_path / "model",
        mixture(tied=True) | others,
        {"text_config": text, "tie_word_embeddings": False},
    )
    sw.reshard(model, tmp_path / "out", sw.Rules({"pp": 2}), stages="pp", strict=True)
    first, last = (
        {".".join(name.split(".")[:3]) for name in shard} for shard in shards_of(tmp_path / "out")
    )
    assert first == {"video_tower.layers.0", "model.embed_tokens.weight", "model.layers.0"}
    assert last == {
        "model.layers.1",
        "model.layers.2",
        "mtp.layers.0",
        "model.norm.weight",
        "model.embed_tokens.weight",
    }


def test_a_square_weights_bias_goes_by_the_rest_of_its_block(tmp_path):
    shapes = {
        "attn.c_attn": (4, 12),
        "attn.c_proj": (4, 4),
        "mlp.c_fc": (4, 8),
        "mlp.c_proj": (8, 4),
    }
    tensors = {"wte.weight": noise((6, 4))}
    for module, shape in shapes.items():
        tensors |= {f"h.0.{module}.weight": noise(shape), f"h.0.{module}.bias": noise(shape[1])}
    model = write_model(
        tmp_path / "model", tensors, {"model_type": "gpt-sw3", "n_embd": 4, "n_head": 2}
    )
    with pytest.warns(UserWarning, match="by rules for other models") as warned:
        sw.reshard(model, tmp_path / "out", sw.Rules({"tp": 2}, file="gpt2"))
    assert len(warned) == 1
    shard = shards_of(tmp_path / "out")[1]
    assert [len(shard[f"h.0.{module}.bias"]) for module in shapes] == [6, 4, 4, 4]


@pytest.mark.parametrize("inner", [4, 6, 8])  # Either tensor may be square.
def test_stacked_experts_may_have_their_inputs_first(tmp_path, inner):
    up, down = noise((2, 8, 2 * inner)), noise((2, inner, 8))
    prefix = "model.layers.0.mlp.experts."
    tensors = mixture(layers=1, stacked=True) | {
        prefix + "gate_up_proj": up,
        prefix + "down_proj": down,
    }
    model = write_model(tmp_path / "model", tensors, CONFIG | {"moe_intermediate_size": inner})
    sw.reshard(model, tmp_path / "out", sw.Rules({"tp": 2}, file="auto"), strict=True)
    shard, own = shards_of(tmp_path / "out")[1], np.arange(inner // 2, inner)
    assert_same(shard[prefix + "gate_up_proj"], up[:, :, [*own, *(own + inner)]])
    assert_same(shard[prefix + "down_proj"], down[:, own])
    (tmp_path / "out/shardwise.json").unlink()
    run("verify", tmp_path / "out", "--from-mesh=tp=2", "--from-rules=auto", "--against", model)


def test_a_bare_cast_leaves_step_counts_and_code_books(tmp_path):
    packed = {
        "weight": noise(4, "uint8"),
        "weight.nested_absmax": noise(2),
        "weight.quant_map": noise(2),
    }
    state = {"layer": packed, "state": {0: {"step": np.array(1001, np.float32)}}}
    sw.save(tmp_path / "a", state)
    run("reshard", tmp_path / "a", tmp_path / "b", "--cast=bfloat16")
    assert_same(sw.load_state(tmp_path / "b"), state)


def test_rules_for_other_models_warn_of_what_sizes_cannot_show(tmp_path):
    """gpt-oss interleaves gate and up, and has a sink for each head."""
    tensors = mixture(layers=1, stacked=True) | {"model.layers.0.self_attn.sinks": np.ones(2, "f")}
    config = {"model_type": "gpt_oss", "num_attention_heads": 2, "intermediate_size": 6}
    tensors |= {f"model.layers.0.self_attn.{x}_proj.weight": np.ones((4, 4), "f") for x in "qkvo"}
    model = write_model(tmp_path / "model", tensors, config | {"head_dim": 2})
    with pytest.warns(UserWarning) as warned:
        sw.reshard(model, tmp_path / "out", sw.Rules({"tp": 2}, file="llama"))
    fused, sinks = sorted((str(warning.message) for warning in warned), key=lambda x: "sinks" in x)
    assert "gate_up_proj" in fused and "interleave" in fused and "sinks" in sinks
