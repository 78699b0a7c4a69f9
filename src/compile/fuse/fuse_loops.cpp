#include <algorithm>

#include "compile/passes.h"
#include "ir/expr/rewrite.h"

namespace kiln::compile {
namespace {

using plan::Kernel;
using plan::KernelKind;

/// A dispatch cannot be cut short, so a long sequence takes several.
constexpr int kStepsOfDispatch = 128;
/// Lavapipe ends an invocation's loops after 65,535 turns in all.
constexpr size_t kMostStages = 8;
/// What storing one point costs, in terms.
constexpr int kTermsOfPoint = 16;
/// A step with fewer terms does not repay the barriers of the largest workgroup.
constexpr double kLeastTermsOfLoneWorkgroup = 16384;

bool can_be_stage(const Kernel& kernel) {
  if (kernel.kind == KernelKind::Elementwise)
    return kernel.mapping.patch.empty() && std::ranges::none_of(kernel.stores, &plan::Store::may_collide);
  const bool is_sum =
      kernel.kind == KernelKind::Gemv || kernel.kind == KernelKind::Gemm || kernel.kind == KernelKind::Rows;
  const plan::Loop& loop = kernel.loops[0];
  return is_sum && kernel.loops.size() == 1 && loop.reducer == Reducer::Sum && loop.result.type() == Type::F32 &&
         !kernel.axes.empty() && !loop.reduce_axes.empty();
}

class LoopFuser {
 public:
  LoopFuser(Compilation& compilation, std::span<const Kernel> body)
      : compilation_(compilation), stages_(body.begin(), body.end()), counter_(body[0].repeat) {
    for (const Kernel& stage : stages_) {
      spare_.avoid(stage.axes);
      if (!stage.loops.empty()) spare_.avoid(stage.loops[0].reduce_axes);
      for (const plan::Store& store : stage.stores) written_.push_back(compilation_.owner_of(store.target->id));
    }
  }

  std::optional<Kernel> run() {
    Kernel fused{.kind = KernelKind::Recurrence,
                 .repeat = {counter_.symbol, ceil_div(counter_.steps, kStepsOfDispatch)}};
    const Expr step = spare_(counter_.steps);
    for (const Expr& axis : Exprs(stages_[0].axes)) {
      if (const Expr shared = share(axis); shared.defined()) fused.axes.push_back(shared);
    }
    const auto at_step = [&](const Expr& value) {
      return rewrite(
          value, [&](const Expr& part) { return part == symbol(counter_.symbol) ? step + kSymbolRange.min : Expr(); });
    };
    const Expr first = counter_.step() * kStepsOfDispatch;
    fused.loops.push_back({.reduce_axes = {step}, .terms = {first, min(first + kStepsOfDispatch, counter_.steps)}});
    Expr terms = 0;
    bool may_hold = compilation_.profile().fusion.holds_weights;
    for (Kernel& stage : stages_) {
      transform(stage, at_step);
      plan::Loop& loop = fused.loops.emplace_back(stage.loops.empty() ? plan::Loop{} : stage.loops[0]);
      if (loop.terms.size() == 1) loop.terms.insert(loop.terms.begin(), cast(Type::F32, 1));
      loop.holds_weights = may_hold && loop.reducer && is_invariant(loop.terms[1], step);
      may_hold = may_hold && !loop.holds_weights;
      loop.axes = stage.axes;
      loop.stores = stage.stores;
      terms =
          terms + product(plan::extents_of(loop.axes)) * (product(plan::extents_of(loop.reduce_axes)) + kTermsOfPoint);
      for (const std::string& node : stage.nodes) {
        if (std::ranges::count(fused.nodes, node) == 0) fused.nodes.push_back(node);
      }
    }
    fused.mapping.threads = compilation_.count({terms}) < kLeastTermsOfLoneWorkgroup
                                ? most_threads(compilation_.target)
                                : most_threads(compilation_.target, compilation_.count(plan::extents_of(fused.axes)));
    fused.tile.depth = compilation_.profile().fusion.recurrence_depth;
    if (!fits(fused, terms)) return std::nullopt;
    for (const plan::Store* store : stores_of(fused)) {
      if (Alias& alias = compilation_.info(store->target->id).alias; alias.tensor >= 0)
        alias.offset = at_step(alias.offset);
    }
    return fused;
  }

 private:
  bool is_written(const Expr& place) const {
    return std::ranges::count(written_, compilation_.owner_of(place->id)) > 0;
  }

  bool is_invariant(const Expr& value, const Expr& step) const {
    return !depends_on(value, step) &&
           std::ranges::none_of(loads_in(value), [&](const Expr& read) { return is_written(read); });
  }

  // Where a stage reads or writes what the loop writes.
  Exprs places_of(const Kernel& stage) const {
    Exprs places = loads_in(values_of(stage));
    for (const plan::Store& store : stage.stores) places.push_back(store.target);
    std::erase_if(places, [&](const Expr& place) { return !is_written(place); });
    return places;
  }

  // Takes an axis of the first stage, and its match in each other, out of the stages if no position along it reads what
  // another writes. Gives the Var that then stands for all of them.
  Expr share(const Expr& axis) {
    Exprs matches(stages_.size());
    matches[0] = axis;
    std::unordered_map<int, size_t> tensor_axes;
    for (size_t turn = 0; turn < stages_.size() * stages_.size(); ++turn) {
      Expr& match = matches[turn % stages_.size()];
      const Exprs places = places_of(stages_[turn % stages_.size()]);
      for (const Expr& place : places) {
        const auto known = tensor_axes.find(compilation_.owner_of(place->id));
        if (!match.defined() && known != tensor_axes.end()) match = place.arg(known->second);
      }
      if (!match.defined()) continue;
      for (const Expr& place : places) {
        const size_t position = std::ranges::find(place->args, match) - place->args.begin();
        // A part of a Concat is shifted along its axis.
        const Alias& alias = compilation_.info(place->id).alias;
        const bool is_shifted = alias.tensor >= 0 && compilation_.graph[alias.tensor].axis == position;
        if (position == place->args.size() || is_shifted) return {};
        if (tensor_axes.try_emplace(compilation_.owner_of(place->id), position).first->second != position) return {};
      }
    }
    for (size_t i = 0; i < stages_.size(); ++i) {
      // The last axis is for a workgroup's threads.
      const Exprs& axes = stages_[i].axes;
      if (std::ranges::count(axes, matches[i]) == 0 || axes.back() == matches[i] || matches[i].arg(0) != axis.arg(0))
        return {};
    }
    Expr shared = spare_(axis.arg(0));
    for (size_t i = 0; i < stages_.size(); ++i) {
      Exprs values(kMaxVars);
      values[matches[i]->id] = shared;
      transform(stages_[i], [&](const Expr& value) { return substitute(value, values); });
      std::erase(stages_[i].axes, matches[i]);
    }
    return shared;
  }

  bool fits(const Kernel& fused, const Expr& terms) const {
    const DeviceProfile& profile = compilation_.profile();
    // Each workgroup reads all weights for itself, where a tile of a product would share them.
    if (compilation_.count(plan::extents_of(fused.axes)) > 2 * profile.cores) return false;
    const Expr holds = terms <= static_cast<int64_t>(compilation_.threshold(profile.fusion.most_recurrence_terms) *
                                                     static_cast<double>(stages_.size()));
    return compilation_.graph.symbols.decide(holds) && fits_bindings(compilation_, fused);
  }

  Compilation& compilation_;
  std::vector<Kernel> stages_;
  Counter counter_;
  VarAllocator spare_;
  std::vector<int> written_;
};

}  // namespace

void fuse_loops(Compilation& compilation) {
  if (compilation.graph.symbols.counters().empty() || compilation.profile().fusion.most_recurrence_terms == 0) return;
  std::vector<Kernel> all = std::exchange(compilation.plan.kernels, {});
  for (auto first = all.begin(), end = first; first != all.end(); first = end) {
    while (end != all.end() && end->repeat == first->repeat) ++end;
    const std::span body(first, end);
    std::optional<Kernel> fused;
    if (first->repeat && body.size() <= kMostStages && std::ranges::all_of(body, can_be_stage))
      fused = LoopFuser(compilation, body).run();
    for (Kernel& kernel : fused ? std::span(&*fused, 1) : body) compilation.plan.kernels.push_back(std::move(kernel));
  }
}

}  // namespace kiln::compile
