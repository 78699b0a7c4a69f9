#pragma once

#include "tensor/ops.h"

// Keys or values kept in 8 bits. The model sees them in its own type, and what it appends to them joins the bytes.
namespace kiln::graph {

struct ByteCache {
  Tensor codes;
  /// The same shape, but for a last axis of 1.
  Tensor scales;
};

Tensor dequantised(const ByteCache& cache, DType dtype);
/// Of a tensor that dequantised() has made, its own bytes.
ByteCache quantised(const Tensor& x);
/// `past` is one of those.
Tensor appended(const Tensor& past, const Tensor& fresh, int axis);

}  // namespace kiln::graph
