#include "onnx/ops/llm/heads.h"

#include <cmath>

#include "onnx/ops/nn/normalization.h"

namespace kiln::onnx::ops {

Tensor split_heads(const Node& node, const Tensor& x, const Expr& heads) {
  if (x.rank() != 3) fail("expected a tensor [batch,positions,heads*size], got ", describe(x));
  const Expr size = divide_exactly(node, "the hidden size", x.dim(2), heads);
  return moved(x, {x.dim(0), heads, x.dim(1), size},
               [&](const Index& at) { return Index{at[0], at[2], at[1] * size + at[3]}; });
}

Tensor merge_heads(const Tensor& x) {
  return moved(x, {x.dim(0), x.dim(2), x.dim(1) * x.dim(3)},
               [&](const Index& at) { return Index{at[0], at[2] / x.dim(3), at[1], at[2] % x.dim(3)}; });
}

Tensors grouped_operands(const Node& node, const Shape& rows, int norms) {
  const Tensor first = node.input(0);
  const int64_t heads = positive_attr(node, "num_heads");
  const int64_t shared = positive_attr(node, "kv_num_heads");
  const auto in_heads = [&](const Tensor& x, int64_t count) {
    return split_heads(node, reshape(x, joined(rows, {x.dim(-1)})), count);
  };
  Tensors parts;
  if (node.has_input(1)) {
    parts = {in_heads(first, heads)};
    const Shape shape = replaced(first.shape(), first.rank() - 1, parts[0].dim(3) * shared);
    for (int i = 1; i < 3; ++i) parts.push_back(in_heads(shaped_like(node, i, first, shape), shared));
  } else {
    parts = split(in_heads(first, heads + 2 * shared), 1, {heads, shared, shared});
  }
  for (int i = 0; i < 2 && (node.has_input(norms) || node.has_input(norms + 1)); ++i) {
    parts[i] = rms_normalized(first.dtype(), parts[i], shaped_like(node, norms + i, first, Shape{parts[i].dim(3)}),
                              node.float_attr("qk_norm_epsilon", 1e-6F));
  }
  return parts;
}

Tensor sink_input(const Node& node, int position, const Tensor& query) {
  if (!node.has_input(position)) {
    return node.int_attr("smooth_softmax", 0) == 1 ? filled(node.graph(), query.dtype(), {}, 0) : Tensor();
  }
  return reshape(shaped_like(node, position, query, Shape{query.dim(1)}), {query.dim(1), 1, 1});
}

Tensor after_cache(const Node& node, int position, const Tensor& fresh) {
  // Some exports leave a cache's head size open, and so a caller cannot know it before the first step.
  if (!node.has_input(position) || node.input(position).size().is(0)) return fresh;
  const Expr length = input_like(node, position, fresh, 4).dim(2);
  return concatenate({shaped_input(node, position, Types::Any, replaced(fresh.shape(), 2, length)), fresh}, 2);
}

double score_scale(const Node& node, const Tensor& query) {
  const double scale = node.float_attr("scale", 0);
  return scale != 0 ? scale : 1 / std::sqrt(static_cast<double>(node.symbols().pin(query.dim(3))));
}

Expr soft_capped(const Expr& logit, double cap) { return cap > 0 ? cap * tanh(logit * (1 / cap)) : logit; }

Tensor score_bias_input(const Node& node, int position, const Tensor& query, const Expr& keys) {
  if (!node.has_input(position)) return {};
  const Tensor bias = input_like(node, position, query);
  const Shape scores = replaced(query.shape(), 3, keys);
  if (!broadcasts_to(node.symbols(), bias.shape(), scores)) {
    fail("input ", position, ": expected a bias that broadcasts to ", sizes_now(node.symbols(), scores), ", got ",
         describe(bias));
  }
  return bias;
}

Rotation rotation_inputs(const Node& node, int position, int rank, const Expr& width, bool interleaved) {
  const Tensor cosines = typed_input(node, position, Types::Floats, rank);
  const Expr pairs = width.is(0) ? cosines.dim(-1) : divide_exactly(node, "the rotated size", width, 2);
  if (!node.symbols().decide(pairs <= cosines.dim(-1))) {
    fail("input ", position, ": expected ", node.symbols().hint(pairs), " cosines a row, got ", describe(cosines));
  }
  return {cosines, shaped_input(node, position + 1, Types::Floats, cosines.shape()), pairs, interleaved};
}

Tensor rotate(const Tensor& x, const Rotation& rotation, FunctionRef<Index(const Expr&, const Expr&)> row) {
  const Expr& pairs = rotation.pairs;
  if (!x.graph().symbols.decide(rotation.offset >= 0 && rotation.offset + pairs * 2 <= x.dim(3))) {
    fail("expected heads of at least ", x.graph().symbols.hint(max(rotation.offset, 0) + pairs * 2),
         " elements to rotate, got ", describe(x));
  }
  return x.graph().map(x.dtype(), x.shape(), [&](const Index& at) {
    const Expr feature = at[3] - rotation.offset;
    const Expr is_first = rotation.interleaved ? eq(feature % 2, 0) : feature < pairs;
    const Expr partner = rotation.interleaved ? feature + 1 - feature % 2 * 2 : (feature + pairs) % (pairs * 2);
    const Expr column = (rotation.interleaved ? feature / 2 : feature) % (rotation.is_by_element ? pairs * 2 : pairs);
    const Index angle = joined(row(at[0], at[2]), {column});
    const Expr turn = x(replaced(at, 3, partner + rotation.offset)) * cast(x.type(), rotation.sines(angle));
    const Expr rotated = x(at) * cast(x.type(), rotation.cosines(angle)) + select(is_first, -turn, turn);
    return select(is_inside(feature, pairs * 2), rotated, x(at));
  });
}

Tensor rotate_at(const Node& node, const Tensor& x, const Rotation& rotation, const Tensor& positions) {
  if (!broadcasts_to(node.symbols(), positions.shape(), {x.dim(0), x.dim(2)})) {
    fail("expected positions of shape ", sizes_now(node.symbols(), {x.dim(0), x.dim(2)}), ", got ",
         describe(positions));
  }
  node.check_range(positions, "positions", 0, rotation.cosines.dim(0) - 1);
  return rotate(x, rotation, [&](const Expr& batch, const Expr& place) {
    return Index{safe_position(broadcast_at(positions, {batch, place}), rotation.cosines.dim(0))};
  });
}

}  // namespace kiln::onnx::ops
