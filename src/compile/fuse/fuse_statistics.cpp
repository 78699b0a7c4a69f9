#include <algorithm>

#include "compile/passes.h"
#include "ir/expr/rewrite.h"

namespace kiln::compile {
namespace {

using plan::Kernel;
using plan::KernelKind;

bool is_statistics_of_one_row(const Compilation& compilation, const Kernel& kernel) {
  const auto is_small_reduction = [&](const plan::Loop& loop) {
    return loop.reducer && loop.result.type() == Type::F32 &&
           compilation.count(plan::extents_of(loop.reduce_axes)) <= compilation.profile().fusion.most_statistics_terms;
  };
  return kernel.kind == KernelKind::Rows && kernel.axes.empty() &&
         std::all_of(kernel.loops.begin(), kernel.loops.end(), is_small_reduction);
}

Kernel with_statistics(Kernel product, Kernel statistics) {
  // Its loops come after a product's own.
  plan::shift_loop_results(statistics, static_cast<int>(product.loops.size()));
  transform(product, [&](const Expr& value) {
    return replace_loads(value, [&](const Expr& read) {
      for (const plan::Store& store : statistics.stores) {
        if (store.target->id == read->id) return store.value;
      }
      return read;
    });
  });
  product.loops.insert(product.loops.end(), statistics.loops.begin(), statistics.loops.end());
  product.nodes.insert(product.nodes.begin(), statistics.nodes.begin(), statistics.nodes.end());
  return product;
}

// The factor without what is the same for the whole row and follows from its statistics, which goes to `scale`.
Expr unscaled(const Expr& factor, Expr& scale) {
  if (factor.op() != Op::Mul && factor.op() != Op::Div) return factor;
  const auto is_scale = [](const Expr& part) { return part->vars == 0 && contains(part, Op::LoopResult); };
  const bool is_product = factor.op() == Op::Mul;
  const int side = is_product && is_scale(factor.arg(0)) ? 0 : 1;
  if (is_scale(factor.arg(side))) {
    scale = binary(factor.op(), scale, factor.arg(side));
    return unscaled(factor.arg(1 - side), scale);
  }
  const Expr first = unscaled(factor.arg(0), scale);
  return binary(factor.op(), first, is_product ? unscaled(factor.arg(1), scale) : factor.arg(1));
}

// With an RMS norm's scale behind the sum, the weights' loads need not wait for it.
Kernel gemv_with_statistics(const Kernel& product, const Kernel& statistics) {
  Kernel joined = with_statistics(product, statistics);
  const Expr sum = joined.loops[0].result;
  Expr scale = cast(sum.type(), 1);
  joined.loops[0].terms[0] = unscaled(joined.loops[0].terms[0], scale);
  for (plan::Store& store : joined.stores)
    store.value = rewrite(store.value, [&](const Expr& part) { return part == sum ? sum * scale : Expr(); });
  return joined;
}

bool can_find_statistics(Compilation& compilation, const Kernel& reader, const Kernel& statistics) {
  double terms = 0;
  for (const plan::Loop& loop : statistics.loops) terms += compilation.count(plan::extents_of(loop.reduce_axes));
  const DeviceProfile& profile = compilation.profile();
  const double workgroups = compilation.count(plan::extents_of(reader.axes)) / (4 * profile.elementwise.threads);
  // What is written in place might be among the terms that other workgroups are still reading.
  const auto is_plain = [&](const plan::Store& store) {
    const int id = store.target->id;
    return compilation.graph[id].kind == Kind::Map && compilation.info(id).alias.tensor < 0;
  };
  return reader.kind == KernelKind::Elementwise && reader.loops.empty() && reader.mapping.patch.empty() &&
         reader.repeat == statistics.repeat && std::ranges::all_of(reader.stores, is_plain) &&
         product(plan::extents_of(reader.axes))->range.min > 0 && workgroups * terms <= profile.fusion.dispatch_cost;
}

// Its first point stores them for any later readers.
Kernel elementwise_with_statistics(const Kernel& reader, Kernel statistics) {
  for (plan::Loop& loop : statistics.loops) {
    VarAllocator spare = plan::spare_vars(reader);
    Exprs values(kMaxVars);
    for (Expr& axis : loop.reduce_axes) axis = values[axis->id] = spare(axis.arg(0));
    loop.terms[0] = substitute(loop.terms[0], values);
  }
  Kernel joined = with_statistics(reader, statistics);
  for (plan::Store& store : statistics.stores) {
    for (const Expr& axis : reader.axes) store.condition = store.condition && axis < 1;
    joined.stores.push_back(std::move(store));
  }
  return joined;
}

}  // namespace

void fuse_statistics(Compilation& compilation) {
  std::vector<Kernel>& kernels = compilation.plan.kernels;
  if (compilation.profile().fusion.most_statistics_terms == 0) return;
  std::vector<std::vector<size_t>> users(compilation.graph.size());
  for (size_t position = 0; position < kernels.size(); ++position) {
    for (const int id : buffers_of(kernels[position])) users[id].push_back(position);
  }
  std::vector<bool> is_output(compilation.graph.size());
  for (const int id : compilation.graph.outputs) is_output[id] = true;
  for (size_t position = 0; position < kernels.size(); ++position) {
    Kernel& statistics = kernels[position];
    if (!is_statistics_of_one_row(compilation, statistics)) continue;
    const auto has_own_buffer = [&](const plan::Store& store) {
      return compilation.info(store.target->id).alias.tensor < 0;
    };
    if (!std::ranges::all_of(statistics.stores, has_own_buffer)) continue;
    const size_t next = position + 1;
    const auto is_read_next = [&](const plan::Store& store) {
      return std::ranges::count(users[store.target->id], next) > 0;
    };
    if (std::ranges::any_of(statistics.stores, is_read_next) &&
        can_find_statistics(compilation, kernels[next], statistics)) {
      Kernel joined = elementwise_with_statistics(kernels[next], statistics);
      if (buffers_of(joined).size() > compilation.target.max_bindings) continue;
      kernels[next] = std::move(joined);
      statistics = {};
      continue;
    }
    std::unordered_map<size_t, Kernel> fused;
    bool can_fuse = true;
    for (const plan::Store& store : statistics.stores) {
      const int id = store.target->id;
      can_fuse = can_fuse && !is_output[id];
      for (const size_t user : users[id]) {
        if (user == position || !can_fuse || fused.contains(user)) continue;
        can_fuse = kernels[user].kind == KernelKind::Gemv && kernels[user].loops.size() == 1 &&
                   kernels[user].repeat == statistics.repeat;
        if (can_fuse) fused[user] = gemv_with_statistics(kernels[user], statistics);
        can_fuse = can_fuse && buffers_of(fused[user]).size() <= compilation.target.max_bindings;
      }
    }
    if (!can_fuse) continue;
    for (auto& [user, kernel] : fused) {
      kernels[user] = std::move(kernel);
      for (const int id : buffers_of(statistics)) users[id].push_back(user);
    }
    statistics = {};
  }
  std::erase_if(kernels, [](const Kernel& kernel) { return kernel.nodes.empty(); });
}

}  // namespace kiln::compile
