#pragma once

#include "tensor/ops.h"

// The one form of softmax and the one form of attention, which the compiler recognises.
namespace kiln::graph {

/// `sink`, where given, broadcasts against the row statistics: one more logit, whose share is dropped.
Tensor softmax(DType dtype, const Tensor& x, const Axes& axes, const Tensor& sink = {});
Tensor log_softmax(DType dtype, const Tensor& x, const Axes& axes);

/// All are [batch, heads, queries, keys] but the output, which is [batch, heads, queries, value size].
struct Attention {
  Tensor products;
  Tensor logits;
  Tensor weights;
  Tensor output;
};

/// The last step of attention.
Tensor weighted_values(DType dtype, const Tensor& weights, const Tensor& value);

/// What becomes of a query that sees no key.
enum class EmptyRows : uint8_t { GiveNan, GiveZeros };

/// The operands are [batch, heads, positions, size]; several query heads may share a head of keys and values.
/// `logit` scales, biases and masks the product of a query and a key.
Attention attention(const Tensor& query, const Tensor& key, const Tensor& value,
                    FunctionRef<Expr(const Index& at, const Expr& product)> logit, const Tensor& sink = {},
                    EmptyRows empty_rows = EmptyRows::GiveNan);

}  // namespace kiln::graph
