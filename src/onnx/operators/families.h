#pragma once

#include "onnx/operators/support.h"

namespace kiln::onnx::ops {

Family activation_operators();
Family cast_operators();
Family convolution_operators();
Family creation_operators();
Family elementwise_operators();
Family indexing_operators();
Family matrix_operators();
Family normalization_operators();
Family pooling_operators();
Family reduction_operators();
Family reshaping_operators();
Family resize_operators();
Family slicing_operators();

}  // namespace kiln::onnx::ops
