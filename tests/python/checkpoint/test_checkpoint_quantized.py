"""Quantized weights: each rank's tensors must decode, by themselves, to its part of the weight."""

import json

import ml_dtypes
import numpy as np
import pytest
from checkpoint_helpers import assert_same, run

import shardwise as sw

RANDOM = np.random.default_rng(0)
AWQ_ORDER = [0, 4, 1, 5, 2, 6, 3, 7]
HEAD = 32


def scales(*shape):
    return RANDOM.uniform(1, 2, shape).astype(np.float32)


def words(*shape):
    return RANDOM.integers(-(2**31), 2**31, shape, np.int32)


def eighths(*shape):
    return RANDOM.normal(size=shape).astype(ml_dtypes.float8_e4m3fn)


def nibbles(packed, order=None):
    """Unpacks the last axis."""
    parts = (packed[..., None] >> 4 * np.arange(2 * packed.itemsize)) & 15
    return parts[..., order or slice(None)].reshape(len(packed), -1)


def spread(blocks, rows, columns, shape):
    assert blocks.shape == (-(-shape[0] // rows), -(-shape[1] // columns))
    return blocks.astype(float).repeat(rows, 0).repeat(columns, 1)[: shape[0], : shape[1]]


def gptq(outputs, inputs, order=lambda groups: groups):
    return {
        "qweight": words(inputs // 8, outputs),
        "qzeros": words(inputs // 32, outputs // 8),
        "scales": scales(inputs // 32, outputs),
        "g_idx": order(np.arange(inputs, dtype=np.int32) // 32),
    }


def decode_gptq(t):
    groups = t["g_idx"] - (
        t["g_idx"][0]
        if len(t["scales"]) * 32 == len(t["g_idx"]) and (np.diff(t["g_idx"]) >= 0).all()
        else 0
    )
    return (nibbles(t["qweight"].T) - nibbles(t["qzeros"])[groups].T) * t["scales"][groups].T


def decode_awq(t):
    values = nibbles(t["qweight"], AWQ_ORDER) - nibbles(t["qzeros"], AWQ_ORDER).repeat(32, 0)
    return (values * t["scales"].repeat(32, 0)).T


def decode_scaled(values, scale, columns):
    return values * spread(scale, 1, columns, values.shape)


# By name: the settings, what makes a weight of (outputs, inputs), and what decodes it.
SCHEMES = {
    "fp8 by tensor": (
        {"quant_method": "fp8"},
        lambda o, i: {"weight": eighths(o, i), "weight_scale": scales(), "input_scale": scales(1)},
        lambda t: t["weight"].astype(float) * t["weight_scale"] * t["input_scale"],
    ),
    "fp8 by channel": (
        None,
        lambda o, i: {"weight": eighths(o, i), "weight_scale": scales(o, 1)},
        lambda t: t["weight"].astype(float) * t["weight_scale"],
    ),
    "fp8 by block": (
        {"quant_method": "fp8", "weight_block_size": [32, 32]},
        lambda o, i: {"weight": eighths(o, i), "weight_scale_inv": scales(o // 32, i // 32)},
        lambda t: (
            t["weight"].astype(float) * spread(t["weight_scale_inv"], 32, 32, t["weight"].shape)
        ),
    ),
    "nvfp4": (
        None,
        lambda o, i: {
            "weight": words(o, i // 8).view(np.uint8),
            "weight_scale": eighths(o, i // 16),
            "weight_scale_2": scales(),
        },
        lambda t: decode_scaled(nibbles(t["weight"]), t["weight_scale"], 16) * t["weight_scale_2"],
    ),
    "compressed-tensors": (
        {
            "quant_method": "compressed-tensors",
            "config_groups": {"group_0": {"weights": {"num_bits": 4, "group_size": 32}}},
        },
        lambda o, i: {
            "weight_packed": words(o, i // 8),
            "weight_scale": scales(o, i // 32),
            "weight_shape": np.array([o, i]),
        },
        lambda t: decode_scaled(nibbles(t["weight_packed"]), t["weight_scale"], 32),
    ),
    "gptq": ({"quant_method": "gptq", "bits": 4, "group_size": 32}, gptq, decode_gptq),
    "gptq in activation order": (
        {"quant_method": "gptq", "bits": 4, "group_size": 32, "desc_act": True},
        lambda o, i: gptq(o, i, RANDOM.permutation),
        decode_gptq,
    ),
    "awq": (
        {"quant_method": "awq", "bits": 4, "group_size": 32, "version": "gemm"},
        lambda o, i: {
            "qweight": words(i, o // 8),
            "qzeros": words(i // 32, o // 8),
            "scales": scales(i // 32, o),
        },
        decode_awq,
    ),
}


def write_llama(folder, settings, make, *, heads=8, head=HEAD, inner=160, fused=False):
    """Returns the outputs and inputs of each weight. There are half as many key heads."""
    width, keys = heads * head, heads // 2 * head
    sizes = {"self_attn.o_proj": (width, width), "mlp.down_proj": (width, inner)}
    if fused:
        sizes |= {
            "self_attn.qkv_proj": (width + 2 * keys, width),
            "mlp.gate_up_proj": (2 * inner, width),
        }
    else:
        sizes |= {
            "self_attn.q_proj": (width, width),
            "self_attn.k_proj": (keys, width),
            "mlp.up_proj": (inner, width),
        }
    tensors = {"embed_tokens.weight": scales(8, width)}
    for module, shape in sizes.items():
        made = make(*shape) | {"bias": scales(shape[0])}
        tensors |= {f"layers.0.{module}.{name}": array for name, array in made.items()}
    folder.mkdir()
    sw.save(folder / "model.safetensors", tensors)
    config = {
        "model_type": "llama",
        "hidden_size": width,
        "num_attention_heads": heads,
        "num_key_value_heads": heads // 2,
    }
    (folder / "config.json").write_text(
        json.dumps(config | ({"quantization_config": settings} if settings else {}))
    )
    return sizes


def of_module(tensors, module):
    prefix = f"layers.0.{module}."
    return {name.removeprefix(prefix): a for name, a in tensors.items() if name.startswith(prefix)}


def ranks_of(folder):
    return [sw.load(path) for path in sorted(folder.glob("*.safetensors"))]


def unfuse(parts, ratios):
    """Joins the ranks' rows, each of which has its share of every segment."""
    cuts = np.cumsum(ratios)[:-1]
    segments = [np.split(part, len(part) * cuts // sum(ratios)) for part in parts]
    return np.concatenate([piece for segment in zip(*segments, strict=True) for piece in segment])


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("fused", [False, True])
@pytest.mark.parametrize("ranks", [2, 3, 4])
@pytest.mark.parametrize("scheme", SCHEMES)
def test_each_rank_decodes_its_own_part(tmp_path, scheme, ranks, fused):
    settings, make, decode = SCHEMES[scheme]
    modules = write_llama(tmp_path / "model", settings, make, fused=fused)
    run(
        "reshard",
        tmp_path / "model",
        tmp_path / "tp",
        f"--mesh=tp={ranks}",
        "--rules=auto",
        "--no-sync",
    )
    whole, shards = sw.load(tmp_path / "model"), ranks_of(tmp_path / "tp")
    decoded = {}
    for module in modules:
        parts = decoded[module] = [decode(of_module(shard, module)) for shard in shards]
        biases = [of_module(shard, module)["bias"] for shard in shards]
        expected = of_module(whole, module)
        assert all(part.size > 0 for part in parts)
        if module.endswith(("o_proj", "down_proj")):
            joined, bias = np.hstack(parts), biases[-1]
        else:
            ratios = {"self_attn.qkv_proj": [2, 1, 1], "mlp.gate_up_proj": [1, 1]}.get(module, [1])
            joined, bias = unfuse(parts, ratios), unfuse(biases, ratios)
            assert list(map(len, parts)) == list(map(len, biases))
        np.testing.assert_array_equal(joined, decode(expected), module)
        assert_same(bias, expected["bias"])

    # What one matrix of a block gives on a rank is what the next takes there.
    pairs = {"self_attn.o_proj": "self_attn.q_proj", "mlp.down_proj": "mlp.up_proj"}
    if fused:
        pairs = {"self_attn.o_proj": "self_attn.qkv_proj", "mlp.down_proj": "mlp.gate_up_proj"}
    for second, first in pairs.items():
        assert [p.shape[1] * (1 + fused) for p in decoded[second]] == list(map(len, decoded[first]))
    run("verify", tmp_path / "tp", "--against", tmp_path / "model")
    (tmp_path / "tp/shardwise.json").unlink()
    run(
        "verify",
        tmp_path / "tp",
        f"--from-mesh=tp={ranks}",
        "--from-rules=auto",
        "--against",
        tmp_path / "model",
    )


@pytest.mark.parametrize("scheme", ["fp8 by block", "nvfp4", "gptq", "awq", "compressed-tensors"])
def test_a_cut_through_a_block_is_refused(tmp_path, scheme):
    settings, make, _ = SCHEMES[scheme]
    write_llama(tmp_path / "model", settings, make, head=8)
    message = run(
        "reshard", tmp_path / "model", tmp_path / "tp", "--mesh=tp=8", "--rules=auto", status=1
    ).stderr
    assert "quantization block" in message and "_proj." in message
    assert not (tmp_path / "tp").exists()


@pytest.mark.filterwarnings("ignore:.*shard-")
def test_a_last_block_may_be_short(tmp_path):
    def make(o, i):
        return {"weight": eighths(o, i), "weight_scale_inv": scales(-(-o // 128), -(-i // 128))}

    write_llama(tmp_path / "model", None, make, heads=4, head=128, inner=300)
    done = run("reshard", tmp_path / "model", tmp_path / "tp", "--mesh=tp=2", "--rules=llama")
    assert "keep quantization blocks of 128 whole" in done.stderr
    ups = [of_module(shard, "mlp.up_proj") for shard in ranks_of(tmp_path / "tp")]
    assert [(len(t["weight"]), len(t["weight_scale_inv"])) for t in ups] == [(256, 2), (44, 1)]


def test_an_unknown_packing_is_refused(tmp_path):
    def bitsandbytes(o, i):
        return {"weight": np.zeros((o * i // 2, 1), np.uint8), "weight.absmax": scales(o * i // 64)}

    write_llama(tmp_path / "model", None, bitsandbytes)
    message = run(
        "reshard", tmp_path / "model", tmp_path / "tp", "--mesh=tp=2", "--rules=auto", status=1
    ).stderr
    assert "packed in a way that is not known" in message


def test_a_rule_cannot_part_scales_from_their_weight(tmp_path):
    write_llama(tmp_path / "model", *SCHEMES["fp8 by channel"][:2])
    command = ["reshard", tmp_path / "model", tmp_path / "tp", "--mesh=tp=2"]
    message = run(*command, "--layout=*.weight_scale=-,-", "--rules=auto", status=1).stderr
    assert "does not cut it as its weight is cut" in message
    assert "no rule cuts its weight" in run(*command, "--layout=*_scale=tp,-", status=1).stderr
    message = run(*command, "--layout=*.q_proj.bias=-", "--rules=auto").stderr
    assert "warning" in message and "q_proj.bias" in message


def test_a_bare_cast_leaves_quantized_weights_and_their_scales(tmp_path):
    write_llama(tmp_path / "model", *SCHEMES["fp8 by block"][:2])
    run("reshard", tmp_path / "model", tmp_path / "cast", "--cast=bfloat16")
    dtypes = {
        name: a.dtype.name
        for name, a in of_module(sw.load(tmp_path / "cast"), "mlp.up_proj").items()
    }
    assert dtypes == {"weight": "float8_e4m3fn", "weight_scale_inv": "float32", "bias": "bfloat16"}
