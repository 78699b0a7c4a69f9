#include <algorithm>

#include "compile/passes.h"
#include "compile/rewrite/contraction.h"
#include "ir/expr/quantised.h"
#include "ir/expr/rewrite.h"
#include "tensor/ops.h"

namespace kiln::compile {
namespace {

constexpr int kMostOpenedMaps = 8;
// So many products of two distances between bytes fit an int32, and so many are exact in float32.
constexpr int64_t kMostIntegerTerms = INT32_MAX / (255 * 255);
constexpr int64_t kMostFloatTerms = (1 << 24) / (255 * 255);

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

// A GPU would pad an image's three channels to 16 at each tap.
bool has_few_channels(const Compilation& compilation, const Definition& tensor) {
  constexpr double kLeastChannels = 8;
  return compilation.profile().has_workgroups && tensor.extents.size() > 1 &&
         compilation.count({tensor.extents.back()}) < compilation.threshold(kLeastChannels);
}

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

constexpr int kQuantisedBlock = 32;

// It pays for many rows, unless they can be multiplied as halves.
bool gains_from_bytes(const Compilation& compilation, const Definition& product) {
  const Expr& x = product.body[0];
  const DeviceProfile& profile = compilation.profile();
  if (x.op() != Op::Load || !profile.has_workgroups || !(product.extents[0] % kQuantisedBlock).is(0)) return false;
  const double rows = compilation.size(x->id) / compilation.count(product.extents);
  return rows >= compilation.threshold(profile.gemm.least_quantised_rows) &&
         !(x->dtype == DType::Float16 && compilation.target.features.halves) &&
         as_scaled_bytes(opened(compilation.graph, product.body[1]), reduce_axes_of(product)[0]);
}

// What the load `x` gives, from bytes with a scale for each block along the last axis.
Expr from_blocks_of_bytes(graph::Graph& graph, const Expr& x, int origin) {
  const auto in_blocks = [&](graph::Index index, const Expr& offset) {
    index.back() = index.back() / kQuantisedBlock;
    index.push_back(offset);
    return index;
  };
  const auto element = [&](graph::Index index, const Expr& offset) {
    index.pop_back();
    index.back() = index.back() * kQuantisedBlock + offset;
    return load(x->id, x->dtype, std::move(index));
  };
  const Exprs shape = graph[x->id].shape;
  const graph::Tensor peaks =
      graph.reduce(Reducer::Max, DType::Float32, in_blocks(shape, 1), {kQuantisedBlock},
                   [&](const graph::Index& at, const graph::Index& offset) { return abs(element(at, offset[0])); });
  const graph::Tensor codes = graph.map(DType::Int8, in_blocks(shape, kQuantisedBlock), [&](const graph::Index& at) {
    const Expr peak = peaks(graph::replaced(at, static_cast<int>(shape.size()), 0));
    return cast(Type::I32, round(element(at, at.back()) * select(peak > 0, 127.0 / peak, 0)));
  });
  for (const graph::Tensor& added : {peaks, codes}) graph[added.id()].origin = origin;
  return cast(Type::F32, codes(in_blocks(x->args, x->args.back() % kQuantisedBlock))) *
         (peaks(in_blocks(x->args, 0)) * (1.0 / 127));
}

}  // namespace

Task<> byte_products(Compilation& compilation) {
  if (!multiplies_bytes(compilation.target)) co_return;
  const UseAnalysis analysis(compilation);
  ExprMap<Expr> quantised_rows;  // which projections of one tensor share
  co_await for_each(analysis.order, [&](int id) {
    const Definition& tensor = compilation.graph[id];
    if (tensor.kind != Kind::Contract || analysis.is_constant[id]) return;
    const Type type = tensor.body[0].type();
    if (type != Type::F32 && type != Type::I32) return;
    if (tensor.allows_bytes) {
      if (!gains_from_bytes(compilation, tensor)) return;
      Expr& quantised = quantised_rows[tensor.body[0]];
      if (!quantised.defined()) quantised = from_blocks_of_bytes(compilation.graph, tensor.body[0], tensor.origin);
      compilation.graph[id].body[0] = quantised;
    } else if (Contraction(compilation, tensor).is_gemm && !has_few_channels(compilation, tensor)) {
      multiply_bytes(compilation, id);
    } else if (type == Type::I32) {
      sum_window_in_floats(compilation, id);
    }
  });
}

}  // namespace kiln::compile
