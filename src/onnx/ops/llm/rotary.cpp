// Rotary position embeddings.
#include <algorithm>

#include "onnx/ops/families.h"
#include "onnx/ops/llm/heads.h"

namespace kiln::onnx::ops {
namespace {

Expr rotary_width(const Node& node, const Expr& head_size) {
  return node.int_attr("rotary_embedding_dim", 0) == 0 ? head_size : positive_attr(node, "rotary_embedding_dim");
}

Tensor rotary_embedding(const Node& node) {
  const Tensor input = typed_input(node, 0, Types::Floats);
  const Tensor x = input.rank() == 4 ? input : split_heads(node, input, positive_attr(node, "num_heads"));
  const Rotation rotation = rotation_inputs(node, 1, node.has_input(3) ? 2 : 3, rotary_width(node, x.dim(3)),
                                            strict_flag_attr(node, "interleaved"));
  Tensor y;
  if (node.has_input(3)) {
    y = rotate_at(node, x, rotation, typed_input(node, 3, Types::Indices, 2));
  } else {
    const Shape rows = head(rotation.cosines.shape(), 2);
    if (!broadcasts_to(node.symbols(), rows, {x.dim(0), x.dim(2)})) {
      fail("input 1: expected a row for each position of ", describe(input), ", got ", describe(rotation.cosines));
    }
    y = rotate(x, rotation, [&](const Expr& batch, const Expr& place) {
      return broadcast_index(node.symbols(), rows, {batch, place});
    });
  }
  return input.rank() == 4 ? y : merge_heads(y);
}

/// What the com.microsoft operators share. `turn` rotates heads of shape [batch, heads, positions, size].
Tensor rotate_input(const Node& node, FunctionRef<Tensor(const Tensor& x, const Rotation& rotation)> turn) {
  require(!flag_attr(node, "is_packed_batching"), "is_packed_batching=1 is not supported");
  const Tensor input = ranked_input(node, 0, Types::Floats, 3);
  const Rotation rotation = rotation_inputs(node, 2, 2, rotary_width(node, 0), strict_flag_attr(node, "interleaved"));
  if (input.rank() == 4) return turn(input, rotation);
  const Expr heads = node.int_attr("num_heads", 0) != 0
                         ? positive_attr(node, "num_heads")
                         : divide_exactly(node, "the hidden size", input.dim(2), rotation.pairs * 2);
  return merge_heads(turn(split_heads(node, input, heads), rotation));
}

Tensor microsoft_rotary_embedding(const Node& node) {
  return rotate_input(node, [&](const Tensor& x, const Rotation& rotation) {
    Tensor positions = typed_input(node, 1, Types::Indices);
    // A single value is the position of the first token.
    if (positions.rank() < 2) {
      const Expr first = scalar_input(node, 1, Types::Indices);
      positions = node.graph().map(positions.dtype(), {x.dim(2)}, [&](const Index& at) { return first + at[0]; });
    }
    return rotate_at(node, x, rotation, positions);
  });
}

/// Which of a token's three positions, in time, height and width, turns a pair.
Expr position_kind(const Node& node, const Expr& pair, const Expr& pairs) {
  const Ints sizes = node.ints_attr("mrope_section");
  const auto is_size = [](int64_t size) { return size >= 0 && size <= INT16_MAX; };
  require(sizes.size() == 3 && std::all_of(sizes.begin(), sizes.end(), is_size) &&
              node.symbols().equal(sizes[0] + sizes[1] + sizes[2], pairs),
          "attribute \"mrope_section\": expected three sizes that add up to ", node.symbols().hint(pairs), ", got ",
          sizes);
  if (!flag_attr(node, "mrope_layout")) return select(pair < sizes[0], 0, select(pair < sizes[0] + sizes[1], 1, 2));
  return select(pair / 3 < select(eq(pair % 3, 1), sizes[1], sizes[2]), pair % 3, 0);
}

Tensor multimodal_rotary_embedding(const Node& node) {
  return rotate_input(node, [&](const Tensor& x, Rotation rotation) {
    const Tensor positions = shaped_input(node, 1, Types::Indices, {3, x.dim(0), x.dim(2)});
    const Expr rows = rotation.cosines.dim(0);
    node.check_range(positions, "positions", 0, rows - 1);
    for (Tensor* table : {&rotation.cosines, &rotation.sines}) {
      *table = node.graph().map(widened(x.dtype()), {x.dim(0), x.dim(2), rotation.pairs}, [&](const Index& at) {
        const Expr position = positions({position_kind(node, at[2], rotation.pairs), at[0], at[1]});
        return (*table)({safe_position(position, rows), at[2]}) * node.float_attr("scale", 1);
      });
    }
    return rotate(x, rotation, [](const Expr& batch, const Expr& place) { return Index{batch, place}; });
  });
}

constexpr Operator kOperators[] = {
    {"RotaryEmbedding", op<rotary_embedding>},
    {"com.microsoft.MRotaryEmbedding", op<multimodal_rotary_embedding>, "No is_packed_batching."},
    {"com.microsoft.RotaryEmbedding", op<microsoft_rotary_embedding>, "No is_packed_batching."},
};

}  // namespace

Family rotary_operators() { return kOperators; }

}  // namespace kiln::onnx::ops
