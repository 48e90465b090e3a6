"""A tiny model of each family that has shipped rules, with an input for it."""

TEXT = {
    "hidden_size": 96,
    "intermediate_size": 50,
    "vocab_size": 101,
    "num_hidden_layers": 2,
    "num_attention_heads": 12,
    "num_key_value_heads": 4,
    "pad_token_id": 1,
    "bos_token_id": 0,
    "eos_token_id": 2,
}
HEADS = TEXT | {"head_dim": 16}
EXPERTS = {"moe_intermediate_size": 26, "num_experts_per_tok": 2}
LATENT = (
    TEXT
    | EXPERTS
    | {
        "num_key_value_heads": 12,
        "n_routed_experts": 4,
        "n_shared_experts": 1,
        "first_k_dense_replace": 1,
        "kv_lora_rank": 16,
        "qk_nope_head_dim": 6,
        "qk_rope_head_dim": 4,
        "v_head_dim": 8,
        "n_group": 1,
        "topk_group": 1,
    }
)
ENCODER = {
    "hidden_size": 40,
    "intermediate_size": 30,
    "num_hidden_layers": 2,
    "num_attention_heads": 5,
}
IMAGES = ENCODER | {"image_size": 16, "patch_size": 4}
GRID = {
    "depth": 2,
    "num_heads": 5,
    "patch_size": 4,
    "hidden_size": 40,
    "intermediate_size": 30,
    "out_hidden_size": 96,
}
GLM = (
    HEADS | EXPERTS | {"n_routed_experts": 4, "n_group": 1, "topk_group": 1, "attention_bias": True}
)
GEMMA4 = HEADS | {
    "global_head_dim": 32,
    "num_hidden_layers": 6,
    "vocab_size_per_layer_input": 101,
    "hidden_size_per_layer_input": 8,
}


def rotary(*sections):
    return {
        "rope_parameters": {
            "rope_type": "default",
            "rope_theta": 1e4,
            "mrope_section": list(sections),
        }
    }


def causal(kind, sizes):
    return "AutoModelForCausalLM", kind, sizes


def multimodal(kind, text, vision, **more):
    return (
        "AutoModelForImageTextToText",
        kind,
        {"text_config": text, "vision_config": vision, **more},
    )


MODELS = {
    "llama": causal("llama", TEXT | {"attention_bias": True, "mlp_bias": True}),
    "llama, two key heads": causal("llama", TEXT | {"num_key_value_heads": 2}),
    "llama, one key head": causal("llama", TEXT | {"num_key_value_heads": 1}),
    "llama, no head": ("AutoModel", "llama", TEXT),
    "mistral": causal("mistral", HEADS),
    "ministral": causal("ministral", HEADS),
    "qwen2": causal("qwen2", TEXT),
    "qwen3": causal("qwen3", HEADS),
    "qwen3_5": causal("qwen3_5_text", HEADS | {"layer_types": ["full_attention"] * 2}),
    "smollm3": causal("smollm3", TEXT),
    "granite": causal("granite", TEXT),
    "olmo2": causal("olmo2", TEXT),
    "gemma": causal("gemma", HEADS),
    "gemma2": causal("gemma2", HEADS),
    "gemma3": causal("gemma3_text", HEADS),
    "gemma4": causal("gemma4_text", GEMMA4),
    "glm4": causal("glm4", HEADS),
    "phi3": causal("phi3", TEXT),
    "phi3, two key heads": causal("phi3", TEXT | {"num_key_value_heads": 2}),
    "mixtral": causal("mixtral", TEXT | {"num_local_experts": 4}),
    "qwen2_moe": causal(
        "qwen2_moe", TEXT | EXPERTS | {"num_experts": 4, "shared_expert_intermediate_size": 22}
    ),
    "qwen3_moe": causal("qwen3_moe", HEADS | EXPERTS | {"num_experts": 4}),
    "glm4_moe": causal("glm4_moe", GLM),
    "deepseek_v2": causal("deepseek_v2", LATENT | {"q_lora_rank": None}),
    "deepseek_v3": causal("deepseek_v3", LATENT | {"q_lora_rank": 24}),
    "llava": multimodal(
        "llava", TEXT | {"model_type": "llama"}, IMAGES | {"model_type": "clip_vision_model"}
    ),
    "gemma3, with images": multimodal(
        "gemma3", HEADS, IMAGES | {"vision_use_head": False}, mm_tokens_per_image=4
    ),
    "mistral3": multimodal(
        "mistral3", HEADS | {"model_type": "mistral"}, IMAGES | {"model_type": "pixtral"}
    ),
    "smolvlm": multimodal("smolvlm", TEXT | {"model_type": "llama"}, IMAGES, pad_token_id=1),
    "qwen2_vl": multimodal(
        "qwen2_vl",
        TEXT | rotary(2, 1, 1),
        {"depth": 2, "num_heads": 5, "patch_size": 4, "embed_dim": 40, "hidden_size": 96},
    ),
    "qwen2_5_vl": multimodal("qwen2_5_vl", TEXT | rotary(2, 1, 1), GRID),
    "qwen3_vl_moe": multimodal(
        "qwen3_vl_moe",
        HEADS | EXPERTS | rotary(4, 2, 2) | {"num_experts": 4},
        GRID | {"deepstack_visual_indexes": [0]},
    ),
    "glm4v_moe": multimodal("glm4v_moe", GLM | rotary(2, 1, 1), GRID | {"image_size": 16}),
    "gpt2": causal("gpt2", {"n_embd": 40, "n_head": 5, "n_layer": 2, "vocab_size": 101}),
    "gpt2, no head": (
        "AutoModel",
        "gpt2",
        {"n_embd": 48, "n_head": 12, "n_layer": 2, "vocab_size": 101},
    ),
    "bert": ("AutoModelForMaskedLM", "bert", ENCODER | {"vocab_size": 101}),
    "bert, no head": ("AutoModel", "bert", ENCODER | {"vocab_size": 101}),
    "roberta": ("AutoModelForMaskedLM", "roberta", ENCODER | {"vocab_size": 101}),
    "roberta, classifier": (
        "AutoModelForSequenceClassification",
        "roberta",
        ENCODER | {"vocab_size": 101},
    ),
    "vit": ("AutoModelForImageClassification", "vit", IMAGES),
    "vit, no head": ("AutoModel", "vit", IMAGES),
    "t5": (
        "AutoModelForSeq2SeqLM",
        "t5",
        {
            "d_model": 40,
            "d_kv": 6,
            "d_ff": 30,
            "num_heads": 5,
            "num_layers": 2,
            "vocab_size": 101,
            "feed_forward_proj": "gated-gelu",
        },
    ),
    "whisper": (
        "AutoModelForSpeechSeq2Seq",
        "whisper",
        {
            "d_model": 40,
            "encoder_attention_heads": 5,
            "decoder_attention_heads": 4,
            "encoder_layers": 2,
            "decoder_layers": 2,
            "encoder_ffn_dim": 30,
            "decoder_ffn_dim": 22,
            "max_source_positions": 8,
            "vocab_size": 101,
            "pad_token_id": 1,
            "bos_token_id": 0,
            "eos_token_id": 2,
            "decoder_start_token_id": 0,
            "begin_suppress_tokens": None,
        },
    ),
}


def make_model(name, folder):
    """Saves it with random weights, so that no two tensors are equal, and returns it."""
    import copy

    import torch
    import transformers

    auto, kind, sizes = MODELS[name]
    torch.manual_seed(0)
    config = transformers.AutoConfig.for_model(kind, **copy.deepcopy(sizes))
    model = getattr(transformers, auto).from_config(
        config, attn_implementation="eager", experts_implementation="eager"
    )
    for parameter in model.parameters():
        torch.nn.init.normal_(parameter, std=0.2)
    model.save_pretrained(folder)
    return model.eval()


def run_model(model):
    """A forward pass through all of it."""
    import torch

    random = torch.Generator().manual_seed(1)
    kind = model.config.model_type
    tokens = torch.arange(3, 101, 9)[None]
    side = getattr(model.config, "image_size", 16)
    image = torch.randn(1, 3, side, side, generator=random, dtype=model.dtype)
    if kind == "vit":
        return model(image)
    if kind == "whisper":
        frames = 2 * model.config.max_source_positions
        sound = torch.randn(1, 80, frames, generator=random, dtype=model.dtype)
        return model(sound, decoder_input_ids=tokens)
    if kind == "t5":
        return model(tokens, decoder_input_ids=tokens)
    if hasattr(model.base_model, "visual"):
        model.base_model.visual(torch.randn(16, 96, generator=random), torch.tensor([[1, 4, 4]]))
    elif kind == "mistral3":
        model.base_model.vision_tower(image, image_sizes=torch.tensor([[16, 16]]))
    elif hasattr(model.config, "vision_config"):
        getattr(model.base_model, "vision_model" if kind == "smolvlm" else "vision_tower")(image)
    return model(tokens)
