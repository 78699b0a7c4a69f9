#include "onnx/ops/llm/sequences.h"

namespace kiln::onnx::ops {

Expr index_at(const Tensor& x, const Index& at, const Expr& last) { return clamp(cast(Type::Index, x(at)), 0, last); }

Sequences::Sequences(const Node& node, const Expr& count, const Expr& length)
    : node_(&node), count_(count), length_(length), tokens_(count * length) {}

Sequences Sequences::from_offsets(const Node& node, int position, const Expr& tokens) {
  const Tensor offsets = typed_input(node, position, Types::Indices, 1);
  const Expr count = offsets.dim(0) - 1;
  if (!node.symbols().decide(count > 0))
    fail("input ", position, ": expected 2 offsets or more, got ", describe(offsets));
  const Tensor lengths =
      node.graph().map(DType::Int32, {count}, [&](const Index& at) { return offsets({at[0] + 1}) - offsets(at); });
  node.check_range(take(offsets, 0, 0), "first offsets", 0, 0);
  node.check_range(take(offsets, 0, count), "last offsets", tokens, tokens);
  node.check_range(lengths, "sequence lengths", 0, tokens);
  if (node.symbols().equal(count, 1)) return {node, 1, tokens};
  if (node.symbols().equal(tokens, 0)) return {node, count, 0};
  if (node.is_filled_with(lengths, 1)) return {node, tokens, 1};
  Sequences result(node, count, 0);
  result.tokens_ = tokens;
  result.offsets_ = offsets;
  result.owners_ = result.owners(tokens, 1, 0);
  return result;
}

Expr Sequences::start(const Expr& sequence) const {
  return offsets_ ? index_at(offsets_, {sequence}, tokens_) : sequence * length_;
}

Expr Sequences::length(const Expr& sequence) const { return max(start(sequence + 1) - start(sequence), 0); }

Expr Sequences::token(const Expr& sequence, const Expr& place) const {
  return clamp(start(sequence) + place, 0, tokens_ - 1);
}

Expr Sequences::owner(const Expr& token) const {
  return offsets_ ? index_at(owners_, {token}, count_ - 1) : count_.is(1) ? 0 : token / length_;
}

Expr Sequences::place(const Expr& token) const { return max(token - start(owner(token)), 0); }

Expr Sequences::first_tile(const Expr& sequence, const Expr& size) const { return start(sequence) / size + sequence; }

Tensor Sequences::tile_owners(const Expr& size) const { return owners(tokens_ / size + count_ + 1, size, 1); }

Tensor Sequences::owners(const Expr& tiles, const Expr& size, int gap) const {
  return node_->graph().reduce(Reducer::Max, DType::Int32, {tiles}, {count_}, [&](const Index& at, const Index& step) {
    return select(start(step[0]) / size + step[0] * gap <= at[0], step[0], 0);
  });
}

Tensor Sequences::captured(int position, DType dtype, const Shape& shape, ElementFn element, const Expr& fill) const {
  const Node& node = *node_;
  const Shape slots = joined(
      {count_, flag_attr(node, "state_update_capacity") ? positive_attr(node, "state_update_capacity") : 0}, shape);
  if (slots[1].is(0) || node.symbols().equal(tokens_, 0)) return filled(node.graph(), dtype, slots, fill);
  const Tensor counts = shaped_input(node, position, Types::Indices, {count_});
  const Expr is_on = node.has_input(position + 1) ? !eq(scalar_input(node, position + 1, Types::Indices), 0) : true;
  return node.graph().map(dtype, slots, [&](const Index& at) {
    return select(is_on && at[1] < index_at(counts, {at[0]}, length(at[0])), element(at), fill);
  });
}

}  // namespace kiln::onnx::ops
