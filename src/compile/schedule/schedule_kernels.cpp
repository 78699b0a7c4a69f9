#include <algorithm>
#include <bit>
#include <cmath>

#include "compile/passes.h"
#include "compile/schedule/schedule.h"
#include "ir/expr/rewrite.h"

namespace kiln::compile {
namespace {

using plan::extents_of;
using plan::Kernel;
using plan::KernelKind;

// About what keeps a large GPU busy. A small one loses little by being given as many.
constexpr double kBusyThreads = 65536;
constexpr int kMostThreads = 256;

int power_of_two(double wanted, int most) {
  return static_cast<int>(std::bit_ceil(static_cast<unsigned>(std::clamp<double>(std::ceil(wanted), 1, most))));
}

bool is_wide(const Expr& value) { return value.type() == Type::I64 || value.type() == Type::U64; }

int width_along(const Exprs& vars) {
  if (vars.empty()) return 1;
  return vars.back().arg(0).is(2) ? 2 : 4;
}

double vectors_in(const Compilation& compilation, std::span<const Expr> vars, int width) {
  Exprs extents = extents_of(vars);
  if (!extents.empty()) extents.back() = ceil_div(extents.back(), width);
  return compilation.count(extents);
}

// Dense results whose rows are no whole vectors are written as one long row.
void merge_axes(const plan::Plan& plan, Kernel& kernel) {
  const Exprs extents = extents_of(kernel.axes);
  if (extents.empty() || (extents.back() % 4).is(0)) return;
  const Expr position = flatten_index(kernel.axes, extents);
  const Expr count = product(extents);
  for (const plan::Store& store : kernel.stores) {
    const plan::Buffer& buffer = plan.buffers[store.target->id];
    const bool is_whole = buffer.role == plan::Role::Output && buffer.bytes == plan::bytes_for(buffer.dtype, count);
    if (!is_whole || store.target.arg(0) != position || !store.is_sole_writer) return;
  }
  const Expr merged = var(plan::kKernelVars - 1, count);
  const Exprs digits = unflatten_index(merged, extents);
  Exprs values(kMaxVars);
  for (size_t axis = 0; axis < digits.size(); ++axis) values[kernel.axes[axis]->id] = digits[axis];
  transform(kernel, [&](const Expr& value) { return substitute(value, values); });
  kernel.axes = {merged};
  for (plan::Store& store : kernel.stores) store.padded_var = merged->id;
}

void map_elementwise(const plan::Plan& plan, Kernel& kernel) {
  const plan::Store& first = kernel.stores[0];
  kernel.mapping.serial = first.reducer && is_wide(first.value);
  kernel.mapping.threads = kernel.mapping.serial ? 1 : 128;
  if (is_wide(first.value) || first.reducer || first.target.arg(0)->has_load) return;
  if (kernel.mapping.patch.empty()) merge_axes(plan, kernel);
  kernel.mapping.width = width_along(kernel.axes);
}

// Returns how many ways to split the reduction.
int map_rows(const Compilation& compilation, Kernel& kernel) {
  plan::ThreadMapping& mapping = kernel.mapping;
  const Exprs& reduce_axes = kernel.loops[0].reduce_axes;
  mapping.width = width_along(kernel.along_reduction ? reduce_axes : kernel.axes);
  for (const plan::Loop& loop : kernel.loops) {
    if (loop.result.defined() && is_wide(loop.result)) mapping.width = 1;
  }
  const double rows = std::max(vectors_in(compilation, kernel.axes, kernel.along_reduction ? 1 : mapping.width), 1.0);
  const double terms = vectors_in(compilation, reduce_axes, kernel.along_reduction ? mapping.width : 1);
  if (compilation.target.avoids_barriers) {
    const bool has_neighbours = !kernel.along_reduction && kernel.loops.size() == 1 && kernel.axes.size() >= 2;
    mapping.outputs = has_neighbours && terms >= 16 ? 4 : 1;
    mapping.taps = 1;
    return 1;
  }
  if (kernel.along_reduction) {
    mapping.lanes =
        terms <= 4 ? 1 : power_of_two(std::max(std::min(kBusyThreads / rows, terms), terms / 4), kMostThreads);
  } else if (terms > 49 || (terms > 25 && rows < 1024)) {
    // Neighbouring threads should read neighbouring vectors, unless giving that up saves a second kernel.
    const int neighbours = terms <= 4096 ? 1 : power_of_two(rows, 8);
    mapping.lanes = power_of_two(std::min(kBusyThreads / rows, terms / 4), kMostThreads / neighbours);
  }
  mapping.threads = mapping.lanes == 1 ? 64 : std::max(mapping.lanes, kernel.along_reduction ? 128 : kMostThreads);
  const bool is_window =
      mapping.lanes == 1 && !kernel.along_reduction && kernel.loops.size() == 1 && reduce_axes.size() >= 2;
  if (is_window && kernel.axes.size() >= 2) {
    const double neighbours = compilation.count({kernel.axes[kernel.axes.size() - 2].arg(0)});
    if (rows < kBusyThreads / 2) mapping.taps = 25;
    mapping.outputs = rows >= 2 * kBusyThreads && neighbours >= 8   ? 4
                      : rows >= kBusyThreads / 2 && neighbours >= 4 ? 2
                                                                    : 1;
  }
  const double turns = terms / mapping.lanes;
  if (kernel.loops.size() > 1 || mapping.lanes == 1 || turns < 32) return 1;
  const double splits = std::min(turns / 8, 2 * kBusyThreads / (rows * mapping.lanes));
  return splits >= 4 ? static_cast<int>(splits) : 1;
}

// A Gemv's thread takes 16 bytes of a column's weights at a time, as far as the last step allows.
int stretch_of(const plan::Loop& loop) {
  int bits = 32;
  for (const Expr& read : loads_in(loop.terms[1])) bits = std::min(bits, bits_of(read->dtype));
  int vectors = std::min(32 / bits, 8);
  while (vectors > 1 && !(loop.reduce_axes.back().arg(0) % (4 * vectors)).is(0)) vectors /= 2;
  return vectors;
}

// Partial attention results are on different scales until the highest peak is known.
Kernel split_attention(plan::Plan& plan, Kernel& kernel, const Kernel& rest) {
  const Expr part = kernel.axes[0];
  const Expr& channel = kernel.axes.back();
  const std::span<const Expr> rows = std::span(kernel.axes).first(kernel.axes.size() - 1);
  const Expr count = product(extents_of(rows)) * 2;
  const int buffer = static_cast<int>(plan.buffers.size());
  plan.buffers.push_back(
      {plan::Role::Scratch, DType::Float32, "peaks of " + kernel.nodes[0], plan::bytes_for(DType::Float32, count)});
  const auto statistic = [&](int which) {
    return load(buffer, DType::Float32, {flatten_index(rows, extents_of(rows)) * 2 + which});
  };
  kernel.stores.push_back({statistic(0), plan::attention_peak(), channel < 1});
  kernel.stores.push_back({statistic(1), plan::attention_total(), channel < 1});

  const auto over_parts = [&](Reducer reducer, const Expr& term) {
    Expr result = identity_of(reducer, Type::F32);
    Exprs values(kMaxVars);
    for (int turn = 0; turn < kernel.splits; ++turn) {
      values[part->id] = turn;
      result = combine(reducer, result, substitute(term, values));
    }
    return result;
  };
  const Expr peak = over_parts(Reducer::Max, statistic(0));
  const Expr fade = exp(statistic(0) - peak);
  const Expr sum = over_parts(Reducer::Sum, rest.loops[0].terms[0] * fade);
  const Expr total = over_parts(Reducer::Sum, statistic(1) * fade);
  Kernel joined{.axes = rest.axes, .stores = rest.stores, .mapping = {.width = 4}, .nodes = rest.nodes};
  transform(joined, [&](const Expr& value) {
    return replace_loads(value, [&](const Expr& read) {
      if (read->id >= -1) return read->id == -1 ? sum : read;
      return read == plan::attention_peak() ? peak : total;
    });
  });
  return joined;
}

int map_kernel(const Compilation& compilation, const plan::Plan& plan, Kernel& kernel) {
  const auto take = [&](const Tiling& tiling) {
    kernel.tile = tiling.tile;
    // Splitting parts the epilogue from the statistics, and needs bindings of its own.
    const bool can_split = kernel.loops.size() == 1 && buffers_of(kernel).size() < compilation.target.max_bindings;
    return can_split ? tiling.splits : 1;
  };
  const plan::Matrices matrices = kernel.has_half_factors ? compilation.target.matrices : plan::Matrices{};
  switch (kernel.kind) {
    case KernelKind::Elementwise: map_elementwise(plan, kernel); return 1;
    case KernelKind::Rows: return map_rows(compilation, kernel);
    case KernelKind::Gemm: return take(tile_gemm(product_size(compilation, kernel), compilation.target, matrices));
    case KernelKind::Gemv: return take(tile_gemv(product_size(compilation, kernel), stretch_of(kernel.loops[0])));
    case KernelKind::Attention: {
      const double keys = compilation.count({kernel.loops[0].reduce_axes[0].arg(0)});
      const bool has_fixed_head = kernel.loops[0].reduce_axes[1].arg(0).is_constant();
      return take(tile_attention(product_size(compilation, kernel), keys, compilation.target,
                                 has_fixed_head ? matrices : plan::Matrices{}));
    }
    default:
      kernel.mapping.threads = kMostThreads;
      kernel.mapping.lanes = power_of_two(compilation.count(extents_of(kernel.loops[0].reduce_axes)) / 8, kMostThreads);
      return 1;
  }
}

bool has_room_for_parts(const Compilation& compilation, const Kernel& kernel, int splits) {
  Exprs extents = extents_of(kernel.axes);
  if (!extents.empty()) extents.back() = ceil_div(extents.back(), 4) * 4;
  const Expr bytes = plan::bytes_for(kernel.loops[0].result->dtype, product(extents) * splits);
  return compilation.graph.symbols.decide(bytes <= compilation.target.max_binding_bytes);
}

}  // namespace

ProductSize product_size(const Compilation& compilation, const Kernel& kernel) {
  const std::span<const Expr> axes = kernel.axes;
  const std::span<const Expr> rows = axes.last(kernel.row_axes + kernel.column_axes).first(kernel.row_axes);
  const std::span<const Expr> reduce_axes = kernel.loops[0].reduce_axes;
  ProductSize size{
      vectors_in(compilation, axes.first(axes.size() - rows.size() - kernel.column_axes), 1),
      vectors_in(compilation, rows, 1), vectors_in(compilation, axes.last(kernel.column_axes), 4),
      vectors_in(compilation, kernel.kind == KernelKind::Attention ? reduce_axes.last(1) : reduce_axes, 4)};
  // A short first prompt says little about the next.
  if (product(extents_of(rows))->has_symbol) size.rows = std::max(size.rows, 64.0);
  return size;
}

Kernel split_reduction(const Compilation& compilation, plan::Plan& plan, Kernel& kernel, int splits) {
  const Expr part = var(plan::kKernelVars - 1, splits);
  Kernel rest{.kind = KernelKind::Rows, .axes = kernel.axes, .stores = std::move(kernel.stores), .nodes = kernel.nodes};
  kernel.axes.insert(kernel.axes.begin(), part);
  kernel.splits = splits;
  Exprs extents = extents_of(kernel.axes);
  if (!rest.axes.empty()) extents.back() = ceil_div(extents.back(), 4) * 4;

  plan::Loop& loop = kernel.loops[0];
  const DType dtype = loop.result->dtype;
  const Expr partial = load(static_cast<int>(plan.buffers.size()), dtype, {flatten_index(kernel.axes, extents)});
  plan.buffers.push_back(
      {plan::Role::Scratch, dtype, "parts of " + kernel.nodes[0], plan::bytes_for(dtype, product(extents))});
  rest.loops = {{{part}, loop.reducer, {partial}, loop.result}};
  rest.along_reduction = rest.axes.empty();
  loop.result = load(loop.result->id, dtype, kernel.axes);
  kernel.stores = {
      {.target = partial, .value = loop.result, .padded_var = rest.axes.empty() ? -1 : rest.axes.back()->id}};
  if (kernel.kind == KernelKind::Attention) return split_attention(plan, kernel, rest);
  map_rows(compilation, rest);
  return rest;
}

void schedule_kernels(const Compilation& compilation, plan::Plan& plan) {
  // Load kernels have no scratch memory to split into.
  for (Kernel& kernel : plan.load_kernels) map_kernel(compilation, plan, kernel);
  for (Kernel& kernel : std::exchange(plan.kernels, {})) {
    int splits = map_kernel(compilation, plan, kernel);
    if (splits > 1 && !has_room_for_parts(compilation, kernel, splits)) splits = 1;
    Kernel rest = splits > 1 ? split_reduction(compilation, plan, kernel, splits) : Kernel{};
    plan.kernels.push_back(std::move(kernel));
    if (splits > 1) plan.kernels.push_back(std::move(rest));
  }
}

}  // namespace kiln::compile
