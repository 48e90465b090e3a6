// Tensor parallelism over the mesh dimension `tp`: a block's first product is split by its outputs
// and its second by its inputs, so that one sum over the ranks completes the block.

#include "cc/reshard/rules/shipped_rules.h"

namespace shardwise {
namespace {

constexpr absl::string_view kGpt2 = R"(# Weights are [inputs, outputs].
*.attn.c_attn.weight    = -, tp@1:1:1/head~balanced
*.attn.c_attn.bias      = tp@1:1:1/head~balanced
*.attn.c_proj.weight    = tp/head~balanced, -
*.mlp.c_fc.weight       = -, tp~balanced
*.mlp.c_fc.bias         = tp~balanced
*.mlp.c_proj.weight     = tp~balanced, -
*wte.weight             = tp~balanced, -
optional lm_head.weight = tp~balanced, -
)";

constexpr absl::string_view kLlama = R"(# Weights are [outputs, inputs].
*.self_attn.q_proj.weight            = tp/head~balanced, -
*.self_attn.[kv]_proj.weight         = tp/kv_head~balanced, -
*.self_attn.o_proj.weight            = -, tp/head~balanced
*.mlp.gate_proj.weight               = tp~balanced, -
*.mlp.up_proj.weight                 = tp~balanced, -
*.mlp.down_proj.weight               = -, tp~balanced
*embed_tokens.weight                 = tp~balanced, -
optional lm_head.weight              = tp~balanced, -
optional *.self_attn.q_proj.bias     = tp/head~balanced
optional *.self_attn.[kv]_proj.bias  = tp/kv_head~balanced
optional *.mlp.gate_proj.bias        = tp~balanced
optional *.mlp.up_proj.bias          = tp~balanced
)";

constexpr ShippedRules kShipped[] = {{"gpt2", kGpt2}, {"llama", kLlama}};

}  // namespace

absl::Span<const ShippedRules> AllShippedRules() { return kShipped; }

}  // namespace shardwise
