#include "onnx/registry.h"

#include "onnx/operators/families.h"

namespace kiln::onnx {

const std::map<std::string_view, Operator>& operators() {
  static const auto by_name = [] {
    std::map<std::string_view, Operator> all;
    for (const ops::Family family : {
             ops::activation_operators(),
             ops::cast_operators(),
             ops::convolution_operators(),
             ops::creation_operators(),
             ops::elementwise_operators(),
             ops::indexing_operators(),
             ops::matrix_operators(),
             ops::normalization_operators(),
             ops::pooling_operators(),
             ops::reduction_operators(),
             ops::reshaping_operators(),
             ops::resize_operators(),
             ops::slicing_operators(),
         }) {
      for (const Operator& entry : family) all.emplace(entry.name, entry);
    }
    return all;
  }();
  return by_name;
}

}  // namespace kiln::onnx
