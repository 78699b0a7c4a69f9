#include "compile/layout/layout.h"
#include "compile/passes.h"
#include "compile/rewrite/attention.h"
#include "compile/rewrite/contraction.h"
#include "ir/expr/rewrite.h"

namespace kiln::compile {
namespace {

int axis_using(const Expr& read, int var_id) {
  for (int axis = static_cast<int>(read->args.size()) - 1; axis >= 0; --axis) {
    if (uses_var(read.arg(axis), var_id)) return axis;
  }
  return -1;
}

// The axis of a left-hand load along which its contraction would like to read vectors, or -1.
int wanted_axis(const Contraction& roles, const Expr& read) {
  if (!roles.is_gemm) return roles.vector_axis < 0 ? -1 : axis_using(read, roles.vector_axis);
  return roles.reduce_axes.empty() ? -1 : axis_using(read, roles.reduce_axes.back()->id);
}

class LayoutChooser {
 public:
  explicit LayoutChooser(Compilation& compilation)
      : compilation_(compilation), graph_(compilation.graph), analysis_(compilation), wishes_(graph_.size(), -1) {}

  Task<> run() {
    co_await for_each(analysis_.order, [&](int id) {
      if (graph_[id].kind == Kind::Attention) wish_for_heads(graph_[id]);
      if (graph_[id].kind != Kind::Contract) return;
      const Contraction roles(compilation_, graph_[id]);
      for (const Expr& read : loads_in(graph_[id].body[0])) {
        if (wishes_[read->id] < 0) wishes_[read->id] = wanted_axis(roles, read);
      }
    });
    for (const int id : analysis_.order) {
      if (graph_[id].kind == Kind::Contract) turn_operands(id);
      const int inner = choose(id);
      compilation_.info(id).inner = inner >= 0 && !graph_[id].shape[inner].is(1) ? inner : last_axis(graph_[id].shape);
      for (const int part : graph_[id].operands) {
        const int whole = graph_[id].kind == Kind::Concat ? id : compilation_.info(part).alias.tensor;
        if (whole >= 0) compilation_.info(part).inner = compilation_.info(whole).inner;
      }
    }
  }

 private:
  void wish_for_heads(const Definition& attention) {
    for (const auto term : {plan::kQuery, plan::kKey, plan::kValue}) {
      const int along = term == plan::kValue ? channel_axis(attention) : reduce_axes_of(attention)[1]->id;
      for (const Expr& read : loads_in(attention.body[term])) wishes_[read->id] = axis_using(read, along);
    }
  }

  // -1 stands for row-major.
  int choose(int id) {
    const Definition& tensor = graph_[id];
    const bool is_dense = tensor.kind == Kind::Input || tensor.kind == Kind::Constant || analysis_.is_output[id];
    if (is_dense || analysis_.is_constant[id]) return -1;
    if (tensor.kind == Kind::Contract) {
      if (const int axis = Contraction(compilation_, tensor).vector_axis; axis >= 0) return axis;
    }
    if (tensor.kind == Kind::Attention) return channel_axis(tensor);
    if (tensor.kind == Kind::LoopOutput) return compilation_.info(tensor.operands[0]).inner;
    if (wishes_[id] >= 0) return wishes_[id];
    if (tensor.kind == Kind::Concat) return compilation_.info(tensor.operands[0]).inner;
    if (tensor.kind != Kind::Map && tensor.kind != Kind::Reduce) return -1;
    const Expr followed = contiguous_var(compilation_, tensor.body[0], axes_of(tensor));
    return followed.defined() ? followed->id : -1;
  }

  // Gathering from a tensor in another order, such as an input, is slower than turning it once if it is read often.
  void turn_operands(int id) {
    Definition& tensor = graph_[id];
    const Contraction roles(compilation_, tensor);
    const DeviceProfile::Layout& tuning = compilation_.profile().layout;
    tensor.body[0] = replace_loads(tensor.body[0], [&](const Expr& read) {
      const int axis = wanted_axis(roles, read);
      if (axis < 0 || axis == compilation_.info(read->id).inner || graph_[read->id].shape[axis].is(1)) return read;
      const double terms = compilation_.size(id) * compilation_.count(tensor.extents);
      const bool is_heavy =
          terms > compilation_.threshold(tuning.least_transposing_terms) &&
          terms > compilation_.threshold(tuning.least_transposing_reuse) * compilation_.size(read->id);
      if (!is_heavy || compilation_.count({graph_[read->id].shape[axis]}) < tuning.least_transposed_extent) return read;
      const auto [place, is_new] = turned_.try_emplace(int64_t{read->id} * kMaxVars + axis, 0);
      if (is_new) compilation_.info(place->second = compilation_.copy_of(read->id)).inner = axis;
      return load(place->second, read->dtype, read->args);
    });
  }

  Compilation& compilation_;
  graph::Graph& graph_;
  const UseAnalysis analysis_;
  std::vector<int> wishes_;
  std::unordered_map<int64_t, int> turned_;
};

}  // namespace

Task<> choose_layouts(Compilation& compilation) { co_await LayoutChooser(compilation).run(); }

}  // namespace kiln::compile
