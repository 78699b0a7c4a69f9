#include "onnx/ops/registry.h"

#include "onnx/ops/families.h"

namespace kiln::onnx {

const std::map<std::string_view, Operator>& operators() {
  static const auto by_name = [] {
    std::map<std::string_view, Operator> all;
    for (const ops::Family family : {
             ops::activation_operators(),
             ops::attention_operators(),
             ops::bit_packing_operators(),
             ops::cast_operators(),
             ops::causal_convolution_operators(),

             ops::convolution_operators(),
             ops::creation_operators(),
             ops::decoder_edge_operators(),
             ops::einsum_operators(),
             ops::elementwise_operators(),
             ops::encoder_operators(),
             ops::engram_operators(),
             ops::experimental_operators(),
             ops::expert_operators(),
             ops::gguf_operators(),
             ops::group_query_attention_operators(),
             ops::hyper_connection_operators(),
             ops::indexing_operators(),
             ops::linear_attention_operators(),
             ops::linear_model_operators(),
             ops::matrix_operators(),
             ops::normalization_operators(),
             ops::packed_weight_operators(),
             ops::paged_attention_operators(),
             ops::pixel_operators(),
             ops::pooling_operators(),
             ops::preprocessing_operators(),
             ops::qlinear_operators(),
             ops::quantization_operators(),
             ops::random_operators(),
             ops::recurrent_operators(),
             ops::reduction_operators(),
             ops::reshaping_operators(),
             ops::resize_operators(),
             ops::rotary_operators(),
             ops::sampling_operators(),
             ops::selection_operators(),
             ops::sequence_operators(),
             ops::signal_operators(),
             ops::slicing_operators(),
             ops::sparse_indexer_operators(),
             ops::support_vector_operators(),
             ops::training_operators(),
             ops::tree_operators(),
             ops::warping_operators(),
         }) {
      for (const Operator& entry : family) all.emplace(entry.name, entry);
    }
    return all;
  }();
  return by_name;
}

}  // namespace kiln::onnx
