// Kiln's own operators, which generation puts before and after a decoder.
#include "onnx/ops/families.h"
#include "tensor/byte_cache.h"

namespace kiln::onnx::ops {
namespace {

/// The compiler then computes no other rows.
Tensor last_rows(const Node& node) {
  const Tensor logits = ranked_input(node, 0, Types::Floats, 2);
  const Expr rows = size_input(node, 1);
  if (logits.rank() == 2 || !node.symbols().decide(rows > 0 && rows < logits.dim(1))) return logits;
  return slice(logits, 1, logits.dim(1) - rows, rows);
}

Tensor from_byte_cache(const Node& node) {
  const Tensor codes = typed_input(node, 0, Types::Bytes, 4);
  const Tensor scales = shaped_input(node, 1, Types::Floats, replaced(codes.shape(), 3, 1));
  return dequantised({codes, scales}, node.dtype_attr("to"));
}

Tensors to_byte_cache(const Node& node) {
  const auto [codes, scales] = quantised(typed_input(node, 0, Types::Floats, 4));
  return {codes, scales};
}

constexpr Operator kOperators[] = {
    {"kiln.FromByteCache", op<from_byte_cache>},
    {"kiln.LastRows", op<last_rows>},
    {"kiln.ToByteCache", op<to_byte_cache>},
};

}  // namespace

Family decoder_edge_operators() { return kOperators; }

}  // namespace kiln::onnx::ops
