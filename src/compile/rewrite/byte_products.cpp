#include <algorithm>

#include "compile/passes.h"
#include "compile/rewrite/contraction.h"
#include "ir/expr/quantised.h"
#include "ir/expr/rewrite.h"

namespace kiln::compile {
namespace {

constexpr int kMostOpenedMaps = 8;
// So many products of two distances between bytes fit an int32, and so many are exact in float32.
constexpr int64_t kMostIntegerTerms = INT32_MAX / (255 * 255);
constexpr int64_t kMostFloatTerms = (1 << 24) / (255 * 255);

bool is_byte(DType dtype) { return dtype == DType::Int8 || dtype == DType::Uint8; }

// Looks through what moves and dequantises, up to the bytes.
Expr opened(const graph::Graph& graph, const Expr& value, int depth = 0) {
  return rewrite(value, [&](const Expr& read) {
    if (read.op() != Op::Load) return Expr();
    const Definition& source = graph[read->id];
    // A scale is computed once, and not again for each sum.
    if (source.kind != Kind::Map || read->vars == 0 || depth == kMostOpenedMaps) return read;
    const Op op = source.body[0].op();
    const bool may_dequantise = op == Op::Select || op == Op::Cast || op == Op::Sub || op == Op::Mul;
    if (op != Op::Const && op != Op::Load && (!may_dequantise || is_byte(source.dtype))) return read;
    return substitute(opened(graph, source.body[0], depth + 1), read->args);
  });
}

std::optional<Quantised> quantised_factor(const graph::Graph& graph, const Definition& tensor, int side) {
  const std::optional<Quantised> factor = as_quantised(opened(graph, tensor.body[side]), reduce_axes_of(tensor));
  const auto is_of_bytes = [](const Expr& read) { return is_byte(read->dtype); };
  return factor && factor->has_zero_code() && std::ranges::any_of(loads_in(factor->codes), is_of_bytes) ? factor
                                                                                                        : std::nullopt;
}

bool has_at_most(const Definition& tensor, int64_t terms) { return product(tensor.extents)->range.max <= terms; }

// A depthwise convolution has no sum across channels to put in a dot product.
void sum_window_in_floats(Compilation& compilation, int id) {
  graph::Graph& graph = compilation.graph;
  Definition sums = graph[id];
  const auto is_small = [&](const Expr& factor) { return opened(graph, factor)->range.within(-255, 255); };
  const bool is_padded = sums.body[0].op() == Op::Select && sums.body[0].arg(2).is(0);
  const Expr read = is_padded ? sums.body[0].arg(1) : sums.body[0];
  if (read.op() != Op::Load || !has_at_most(sums, kMostFloatTerms) || !std::ranges::all_of(sums.body, is_small)) return;
  const Exprs whole = axes_of(graph[read->id]);
  const Expr image = graph.add({.shape = graph[read->id].shape,
                                .body = {cast(Type::F32, load(read->id, read->dtype, whole))},
                                .origin = sums.origin})(read->args);
  sums.dtype = DType::Float32;
  sums.body = {is_padded ? select(sums.body[0].arg(0), image, 0) : image, cast(Type::F32, sums.body[1])};
  compilation.redefine(id, graph.add(std::move(sums))(axes_of(graph[id])));
}

void multiply_bytes(Compilation& compilation, int id) {
  graph::Graph& graph = compilation.graph;
  const bool is_dequantised = is_float(graph[id].dtype);
  if (is_dequantised && !has_at_most(graph[id], kMostIntegerTerms)) return;
  const std::optional<Quantised> left = quantised_factor(graph, graph[id], 0);
  const std::optional<Quantised> right = left ? quantised_factor(graph, graph[id], 1) : std::nullopt;
  if (!right) return;
  Definition sums = graph[id];
  sums.dtype = DType::Int32;
  sums.body = {left->centred(), right->as_signed().centred()};
  const graph::Tensor integers = graph.add(std::move(sums));
  compilation.info(integers.id()).has_byte_factors = true;
  const Expr sum = integers(axes_of(graph[id]));
  compilation.redefine(id, is_dequantised ? cast(Type::F32, sum) * (left->scale * right->scale) : sum);
}

}  // namespace

Task<> byte_products(Compilation& compilation) {
  if (!compilation.profile().has_byte_products) co_return;
  const UseAnalysis analysis(compilation);
  co_await for_each(analysis.order, [&](int id) {
    const Definition& tensor = compilation.graph[id];
    if (tensor.kind != Kind::Contract || analysis.is_constant[id]) return;
    const Type type = tensor.body[0].type();
    if (type != Type::F32 && type != Type::I32) return;
    if (Contraction(compilation, tensor).is_gemm) {
      multiply_bytes(compilation, id);
    } else if (type == Type::I32) {
      sum_window_in_floats(compilation, id);
    }
  });
}

}  // namespace kiln::compile
