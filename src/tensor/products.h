#pragma once

#include "tensor/ops.h"

// Matrix products and convolutions, each one Contract.
namespace kiln::graph {

/// NumPy's matmul.
Tensor matmul(DType dtype, const Tensor& a, const Tensor& b);

/// How a window slides along one axis.
struct Slide {
  Expr input;
  Expr output;
  Expr kernel;
  int64_t stride = 1;
  int64_t dilation = 1;
  Expr pad_begin = 0;
  Expr pad_end = 0;
  bool overhangs = false;  // the last window may reach past the padding

  Expr span() const { return (kernel - 1) * dilation + 1; }
  Expr position(const Expr& place, const Expr& tap) const { return place * stride + tap * dilation - pad_begin; }
};

/// A window over the axes that follow batch and channels.
struct Window {
  std::vector<Slide> slides;

  int rank() const { return static_cast<int>(slides.size()); }
  Shape kernel() const;
  Shape output() const;
  /// The input position that a tap reads for a place of the output. `taps` may have further entries.
  Index position(const Index& place, const Index& taps) const;
  /// Whether a position misses the padding. It tests only the sides that have any.
  Expr covers(const Index& position) const;
};

/// `weights` is [outputs, inputs per group, kernel...]. `data` gets the output index, the taps and the input channel.
Tensor convolve(DType dtype, const Tensor& x, const Tensor& weights, const Window& window, int64_t groups,
                FunctionRef<Expr(const Index& at, const Index& taps, const Expr& channel)> data);
/// With zeros in the padding.
Tensor convolve(DType dtype, const Tensor& x, const Tensor& weights, const Window& window, int64_t groups);

/// `weights` is [inputs, outputs per group, kernel...]. A Slide's `input` and `output` are those of this operation.
Tensor convolve_transposed(DType dtype, const Tensor& x, const Tensor& weights, const Window& window, int64_t groups);

}  // namespace kiln::graph
