#include "compile/schedule/split_reduction.h"

#include "compile/schedule/thread_mapping.h"
#include "ir/expr/rewrite.h"

namespace kiln::compile {
namespace {

using plan::extents_of;
using plan::Kernel;
using plan::KernelKind;

// Partial attention results are on different scales until the highest peak is known.
Kernel split_attention(const DeviceProfile& profile, plan::Plan& plan, Kernel& kernel, const Kernel& rest) {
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
  Expr peak = over_parts(Reducer::Max, statistic(0));
  const Expr fade = exp(statistic(0) - peak);
  Expr sum = over_parts(Reducer::Sum, rest.loops[0].terms[0] * fade);
  Expr total = over_parts(Reducer::Sum, statistic(1) * fade);
  Kernel joined{.axes = rest.axes,
                .stores = rest.stores,
                .mapping = {.threads = profile.attention.joining_threads, .width = 4},
                .nodes = rest.nodes};
  transform(joined, [&](const Expr& value) {
    return rewrite(value, [&](const Expr& read) {
      switch (read.op()) {
        case Op::LoopResult: return sum;
        case Op::AttentionPeak: return peak;
        case Op::AttentionTotal: return total;
        default: return Expr();
      }
    });
  });
  return joined;
}

}  // namespace

bool has_room_for_parts(const Compilation& compilation, const Kernel& kernel, int splits) {
  if (compilation.target.saves_memory) return false;
  Exprs extents = extents_of(kernel.axes);
  if (!extents.empty()) extents.back() = ceil_div(extents.back(), 4) * 4;
  const Expr bytes = plan::bytes_for(kernel.loops[0].result->dtype, product(extents) * splits);
  return compilation.graph.symbols.decide(bytes <= compilation.target.max_binding_bytes);
}

Kernel split_reduction(const Compilation& compilation, plan::Plan& plan, Kernel& kernel, int splits) {
  const Expr part = spare_vars(kernel)(splits);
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
  loop.result = plan::loop_result(0, dtype, kernel.axes);
  kernel.stores = {
      {.target = partial, .value = loop.result, .padded_var = rest.axes.empty() ? -1 : rest.axes.back()->id}};
  if (kernel.kind == KernelKind::Attention) return split_attention(compilation.profile(), plan, kernel, rest);
  map_rows(compilation, rest);
  return rest;
}

}  // namespace kiln::compile
