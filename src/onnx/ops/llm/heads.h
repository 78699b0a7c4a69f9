#pragma once

#include "ir/expr/masking.h"
#include "onnx/ops/support.h"
#include "tensor/attention.h"

// What the attention operators share.
namespace kiln::onnx::ops {

/// [batch, positions, heads * size] to [batch, heads, positions, size], and back.
Tensor split_heads(const Node& node, const Tensor& x, const Expr& heads);
Tensor merge_heads(const Tensor& x);

/// Inputs 0 to 2, or the parts of input 0, split into heads. `rows` is the batch and the positions. The inputs at
/// `norms` and after it, if given, normalise the heads of the query and the key.
Tensors grouped_operands(const Node& node, const Shape& rows, int norms);

/// One more logit for each head, if the node has any.
Tensor sink_input(const Node& node, int position, const Tensor& query);

/// `fresh` after the cache that an input holds, if any.
Tensor after_cache(const Node& node, int position, const Tensor& fresh);

/// The factor on the products: the attribute "scale", or else one over the root of the head size.
double score_scale(const Node& node, const Tensor& query);
Expr soft_capped(const Expr& logit, double cap);

/// An optional input that broadcasts to [batch, heads, queries, keys].
Tensor score_bias_input(const Node& node, int position, const Tensor& query, const Expr& keys);

/// Tables of cosines and sines whose last axis runs over the rotated pairs of a head.
struct Rotation {
  Tensor cosines;
  Tensor sines;
  Expr pairs;
  bool interleaved = false;
  /// The first element of a head that turns.
  Expr offset = 0;
  /// Whether the tables have a column for each element, and not for each pair.
  bool is_by_element = false;
};

/// The tables are the inputs at `position` and after it. A `width` of 0 rotates as much as they cover.
Rotation rotation_inputs(const Node& node, int position, int rank, const Expr& width, bool interleaved);

/// Rotates `x`, of shape [batch, heads, positions, size]. `row` gives the leading index into the tables.
Tensor rotate(const Tensor& x, const Rotation& rotation, FunctionRef<Index(const Expr& batch, const Expr& place)> row);

/// The same with the rows in `positions`, which broadcasts to [batch, positions].
Tensor rotate_at(const Node& node, const Tensor& x, const Rotation& rotation, const Tensor& positions);

}  // namespace kiln::onnx::ops
