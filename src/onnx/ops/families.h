#pragma once

#include "onnx/ops/support.h"

namespace kiln::onnx::ops {

Family activation_operators();
Family attention_operators();
Family bit_packing_operators();
Family cast_operators();
Family causal_convolution_operators();
Family convolution_operators();
Family creation_operators();
Family decoder_edge_operators();
Family einsum_operators();
Family elementwise_operators();
Family encoder_operators();
Family engram_operators();
Family experimental_operators();
Family expert_operators();
Family gguf_operators();
Family group_query_attention_operators();
Family hyper_connection_operators();
Family indexing_operators();
Family linear_attention_operators();
Family linear_model_operators();
Family matrix_operators();
Family normalization_operators();
Family packed_weight_operators();
Family paged_attention_operators();
Family pixel_operators();
Family pooling_operators();
Family preprocessing_operators();
Family qlinear_operators();
Family quantization_operators();
Family random_operators();
Family recurrent_operators();
Family reduction_operators();
Family reshaping_operators();
Family resize_operators();
Family rotary_operators();
Family sampling_operators();
Family selection_operators();
Family sequence_operators();
Family signal_operators();
Family slicing_operators();
Family sparse_indexer_operators();
Family support_vector_operators();
Family training_operators();
Family tree_operators();
Family warping_operators();

}  // namespace kiln::onnx::ops
