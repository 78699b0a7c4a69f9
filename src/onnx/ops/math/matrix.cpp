// Matrix products and determinants.
#include <algorithm>
#include <cmath>

#include "onnx/ops/families.h"
#include "onnx/ops/math/activation.h"
#include "tensor/products.h"

namespace kiln::onnx::ops {
namespace {

Expr scaled(double factor, const Expr& x) {
  if (factor == 1) return x;
  return is_real(x.type()) || factor == std::floor(factor) ? factor * x : cast(x.type(), factor * cast(Type::F32, x));
}

Tensor matmul_op(const Node& node) {
  const Tensor a = typed_input(node, 0, Types::Numbers);
  return matmul(a.dtype(), a, input_like(node, 1, a));
}

Tensor gemm(const Node& node) {
  const Tensor a =
      node.opset() >= 29 ? ranked_input(node, 0, Types::Numbers, 1) : typed_input(node, 0, Types::Numbers, 2);
  const Tensor b = input_like(node, 1, a, 2);
  const int last = a.rank() - 1;
  const int a_depth = last > 0 && flag_attr(node, "transA") ? last - 1 : last;
  const int b_depth = flag_attr(node, "transB") ? 1 : 0;
  if (!node.symbols().equal(a.dim(a_depth), b.dim(b_depth))) {
    fail("expected matrices whose inner sizes agree, got ", describe(a), " and ", describe(b),
         " with transA=", last - a_depth, " and transB=", b_depth);
  }
  const double alpha = node.float_attr("alpha", 1);
  const double beta = node.has_input(2) ? node.float_attr("beta", 1) : 0;
  const bool is_plain = alpha == 1 && beta == 0;
  const Shape shape = joined(removed(a.shape(), a_depth), {b.dim(1 - b_depth)});
  const Tensor sums = node.graph().contract(
      is_plain ? a.dtype() : widened(a.dtype()), shape, {b.dim(b_depth)},
      [&](const Index& at, const Index& step) { return a(inserted(head(at, last), a_depth, step[0])); },
      [&](const Index& at, const Index& step) { return b(inserted({at[last]}, b_depth, step[0])); });
  if (is_plain) return sums;
  const Tensor c = beta == 0 ? Tensor() : input_like(node, 2, a);
  if (c && !broadcasts_to(node.symbols(), c.shape(), shape)) {
    fail("input 2: expected a tensor that broadcasts to ", sizes_now(node.symbols(), shape), ", got ", describe(c));
  }
  return node.graph().map(a.dtype(), shape, [&](const Index& at) {
    return c ? scaled(alpha, sums(at)) + scaled(beta, broadcast_at(c, at)) : scaled(alpha, sums(at));
  });
}

Tensor fused_gemm(const Node& node) {
  typed_input(node, 0, Types::Floats);
  Activation activation = find_activation(node.string_attr("activation"));
  activation.alpha = node.float_attr("activation_alpha", activation.alpha);
  activation.beta = node.float_attr("activation_beta", activation.beta);
  const Tensor y = gemm(node);
  return elementwise(y.dtype(), y, activation);
}

/// A batch transpose moves the first axis to just before the last.
Tensor oriented(const Tensor& x, bool transpose_batch, bool transpose_matrix) {
  if (x.rank() < 2) return x;
  Axes order = axes_between(0, x.rank());
  if (transpose_batch) std::rotate(order.begin(), order.begin() + 1, order.end() - 1);
  if (transpose_matrix) std::swap(order[x.rank() - 2], order[x.rank() - 1]);
  return transpose(x, order);
}

Tensor fused_matmul(const Node& node) {
  const Tensor a =
      oriented(typed_input(node, 0, Types::Floats), flag_attr(node, "transBatchA"), flag_attr(node, "transA"));
  const Tensor b = oriented(input_like(node, 1, a), flag_attr(node, "transBatchB"), flag_attr(node, "transB"));
  const double alpha = node.float_attr("alpha", 1);
  if (alpha == 1) return matmul(a.dtype(), a, b);
  return elementwise(a.dtype(), matmul(widened(a.dtype()), a, b), [&](const Expr& sum) { return alpha * sum; });
}

/// Gaussian elimination with partial pivoting. Each step leaves a matrix that is one row and column smaller.
Tensor determinant(const Node& node) {
  const Tensor x = ranked_input(node, 0, Types::Floats, 2);
  if (!node.symbols().equal(x.dim(-1), x.dim(-2))) fail("expected square matrices, got ", describe(x));
  constexpr int64_t kLargest = 256;
  const int64_t order = node.symbols().pin(x.dim(-1));
  require(order <= kLargest, "expected matrices of at most ", kLargest, " rows, got ", order);
  Graph& graph = node.graph();
  const DType wide = widened(x.dtype());
  const int rank = x.rank() - 2;
  const Shape batch = head(x.shape(), rank);
  Tensor result = filled(graph, wide, batch, 1);
  Tensor matrix = x;
  for (int64_t size = order; size > 0; --size) {
    const Tensor magnitudes = elementwise(wide, take(matrix, rank + 1, 0), [](const Expr& v) { return abs(v); });
    const Tensor best = position_of(Reducer::Max, magnitudes, rank, false, false);
    const auto pivot_row = [&](const Index& at) { return safe_position(best(head(at, rank)), size); };
    const auto element = [&](const Index& at, const Expr& row, const Expr& column) {
      return matrix(joined(head(at, rank), {row, column}));
    };
    result = graph.map(wide, batch, [&](const Index& at) {
      const Expr pivot = element(at, pivot_row(at), 0);
      return result(at) * select(eq(pivot_row(at), 0), pivot, -pivot);
    });
    matrix = graph.map(wide, joined(batch, {size - 1, size - 1}), [&](const Index& at) {
      const Expr row = select(eq(at[rank] + 1, pivot_row(at)), 0, at[rank] + 1);
      const Expr pivot = element(at, pivot_row(at), 0);
      const Expr factor = select(eq(pivot, 0), 0, element(at, row, 0) / pivot);
      return element(at, row, at[rank + 1] + 1) - factor * element(at, pivot_row(at), at[rank + 1] + 1);
    });
  }
  return retyped(result, x.dtype());
}

constexpr Operator kOperators[] = {
    {"Det", op<determinant>, "Matrices of at most 256 rows."},
    {"Gemm", op<gemm>},
    {"MatMul", op<matmul_op>},
    {"com.microsoft.FusedGemm", op<fused_gemm>},
    {"com.microsoft.FusedMatMul", op<fused_matmul>},
    {"com.microsoft.TransposeMatMul", op<fused_matmul>},
};

}  // namespace

Family matrix_operators() { return kOperators; }

}  // namespace kiln::onnx::ops
