#include "onnx/lower/known_versions.h"

#include "base/error.h"

namespace kiln::onnx {
namespace {

constexpr std::pair<std::string_view, int> kNewestOpsets[] = {
    {"", 29}, {"ai.onnx.ml", 5}, {"ai.onnx.preview.training", 1}, {"com.microsoft", 1}};

struct Signature {
  std::string_view op_type;
  int inputs;
  std::string_view attributes;
};

// As in ONNX Runtime 1.31, but for DynamicQuantizeLSTM, which takes any attribute there.
constexpr Signature kSignatures[] = {
    {"Attention", 7,
     "do_rotary mask_filter_value num_heads past_present_share_buffer qkv_hidden_sizes rotary_embedding_dim scale "
     "unidirectional"},
    {"BiasAdd", 3, ""},
    {"BiasGelu", 2, ""},
    {"BiasSplitGelu", 2, ""},
    {"BranchwiseRMSNorm", 2, "epsilon num_branches"},
    {"CDist", 2, "metric"},
    {"CausalConvWithState", 4, "activation channels_last dilation ndim state_window"},
    {"DequantizeLinear", 3, "axis"},
    {"DynamicQuantizeMatMul", 5, ""},
    {"DynamicSparseAttention", 17,
     "attention_mode auxiliary_kv_shared do_rotary is_causal kv_num_heads local_window_size num_heads qk_norm_epsilon "
     "rotary_interleaved rotary_offset scale selected_kv_source smooth_softmax"},
    {"EmbedLayerNormalization", 9, "epsilon mask_index_type"},
    {"EngramGate", 6, "epsilon"},
    {"FastGelu", 2, ""},
    {"FusedConv", 4, "activation activation_params auto_pad dilations group kernel_shape pads strides"},
    {"FusedGemm", 3, "activation activation_alpha activation_beta activation_gamma alpha beta transA transB"},
    {"FusedMatMul", 2, "alpha transA transB transBatchA transBatchB"},
    {"GatedAdd", 3, ""},
    {"GatedDeltaNet", 11,
     "beta_activation chunk_size gate_activation qk_l2_norm scale state_update_capacity update_rule"},
    {"GatedRMSNorm", 3, "activation epsilon"},
    {"GatherBlockQuantized", 4, "bits block_size gather_axis quantize_axis"},
    {"Gelu", 1, ""},
    {"GridSample", 2, "align_corners mode padding_mode"},
    {"GroupNorm", 3, "activation channels_last epsilon groups"},
    {"GroupQueryAttention", 16,
     "causal do_rotary k_quant_type kv_cache_bit_width kv_num_heads local_window_size num_heads qk_norm_epsilon "
     "qk_output rotary_interleaved scale sliding_window_cache smooth_softmax softcap v_quant_type"},
    {"HyperConnectionPostMix", 4, "num_branches"},
    {"HyperConnectionPreMix", 2, "num_branches reduction_scale"},
    {"LinearAttention", 6, "chunk_size kv_num_heads q_num_heads scale state_window update_rule"},
    {"LinearAttentionGate", 4, ""},
    {"MRotaryEmbedding", 4,
     "interleaved is_packed_batching mrope_layout mrope_section num_heads rotary_embedding_dim scale"},
    {"MatMulBnb4", 3, "K N block_size quant_type training_mode transB"},
    {"MatMulIntegerToFloat", 7, ""},
    {"MatMulNBits", 6, "K N accuracy_level bits block_size weight_prepacked"},
    {"MatMulNBitsMlp", 9, "K N accuracy_level activation bits block_size epsilon"},
    {"MatMulNBitsQkv", 12, "K Nkv Nq accuracy_level bits block_size epsilon"},
    {"MoE", 8,
     "activation_alpha activation_beta activation_type k normalize_routing_weights swiglu_fusion swiglu_limit "
     "use_sparse_mixer"},
    {"MultiHeadAttention", 10, "mask_filter_value num_heads scale unidirectional"},
    {"NGramHashMapping", 7, "max_ngram_size n_head_per_ngram pad_id reset_on_eos"},
    {"NhwcConv", 3, "auto_pad dilations group kernel_shape pads strides"},
    {"PackedSparseAttentionIndexer", 18,
     "compress_ratio epsilon head_weight_scale index_topk policy_mode scale state_capacity state_update_capacity "
     "token_budget"},
    {"PagedAttention", 17,
     "do_rotary is_causal k_cache_dtype k_quant_type kv_cache_layout kv_num_heads local_window_size num_heads "
     "qk_norm_epsilon rotary_interleaved rotary_offset scale softcap v_cache_dtype v_head_size v_quant_type"},
    {"QAttention", 9, "do_rotary mask_filter_value num_heads past_present_share_buffer scale unidirectional"},
    {"QEmbedLayerNormalization", 18, "epsilon"},
    {"QGemm", 9, "alpha transA transB"},
    {"QLinearAdd", 8, ""},
    {"QLinearAveragePool", 5, "auto_pad ceil_mode channels_last count_include_pad kernel_shape pads strides"},
    {"QLinearConcat", INT32_MAX, "axis"},
    {"QLinearGlobalAveragePool", 5, "channels_last"},
    {"QLinearLeakyRelu", 5, "alpha"},
    {"QLinearMul", 8, ""},
    {"QLinearSigmoid", 5, ""},
    {"QLinearSoftmax", 5, "axis opset"},
    {"QLinearWhere", 9, ""},
    {"QMoE", 21,
     "accuracy_level activation_alpha activation_beta activation_type block_size expert_weight_bits "
     "fc1_expert_weight_bits fc2_expert_weight_bits fc3_expert_weight_bits k normalize_routing_weights quant_type "
     "swiglu_fusion swiglu_limit use_sparse_mixer weights_prepacked"},
    {"QuantizeLinear", 3, "axis"},
    {"QuickGelu", 1, "alpha"},
    {"RotaryEmbedding", 4, "interleaved is_packed_batching num_heads rotary_embedding_dim scale"},
    {"ScaledSiLU", 2, "alpha"},
    {"SkipGroupNorm", 5, "activation channels_last epsilon groups"},
    {"SkipLayerNormalization", 5, "epsilon"},
    {"SkipSimplifiedLayerNormalization", 4, "epsilon"},
    {"SparseAttentionIndexer", 14,
     "compress_ratio epsilon head_weight_scale index_topk policy_mode scale token_budget"},
    {"SparsePagedAttention", 22,
     "attention_mode auxiliary_cache_layout auxiliary_kv_shared do_rotary is_causal k_quant_type kv_num_heads "
     "local_window_size num_heads qk_norm_epsilon rotary_interleaved rotary_offset scale selected_kv_source softcap "
     "v_quant_type"},
    {"TransposeMatMul", 2, "alpha transA transB"},
    {"Trilu", 2, "upper"},
    {"VarlenCausalConvWithState", 6, "activation dilation state_update_capacity"},
    {"VarlenNGramHashMapping", 10, "max_ngram_size n_head_per_ngram pad_id reset_on_eos state_update_capacity"},
};

}  // namespace

void require_known_opset(std::string_view domain, int version) {
  for (const auto& [name, newest] : kNewestOpsets) {
    require(name != domain || version <= newest, "the model imports version ", version, " of the operator set ",
            domain.empty() ? "ai.onnx" : domain, ", and the newest that Kiln knows is ", newest);
  }
}

std::string unknown_addition(const NodeProto& node) {
  if (node.domain != "com.microsoft") return {};
  for (const Signature& signature : kSignatures) {
    if (signature.op_type != node.op_type) continue;
    for (int position = signature.inputs; position < std::ssize(node.inputs); ++position) {
      if (!node.inputs[position].empty()) return cat("input ", position);
    }
    const std::string known = cat(' ', signature.attributes, ' ');
    for (const Attribute& attribute : node.attributes) {
      // ONNX leaves names that start like this to tools.
      const bool is_note = attribute.name.starts_with("__");
      if (!is_note && known.find(cat(' ', attribute.name, ' ')) == std::string::npos)
        return cat("attribute \"", attribute.name, '"');
    }
  }
  return {};
}

}  // namespace kiln::onnx
