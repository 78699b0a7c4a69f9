#include <algorithm>

#include "compile/layout/packing.h"
#include "compile/passes.h"
#include "compile/rewrite/contraction.h"
#include "ir/expr/rewrite.h"
#include "tensor/ops.h"

namespace kiln::compile {
namespace {

constexpr int kMostOpenedMaps = 8;

struct Candidate {
  int id = 0;
  int axis = 0;
  Expr weights;
};
using Siblings = std::vector<Candidate>;

class WeightPacker {
 public:
  explicit WeightPacker(Compilation& compilation)
      : compilation_(compilation),
        graph_(compilation.graph),
        analysis_(compilation),
        sources_(graph_.size(), -1),
        partners_(graph_.size(), -1) {}

  Task<> run() {
    std::vector<Siblings> families;
    ExprMap<size_t> open_family;  // by what is multiplied
    co_await for_each(analysis_.order, [&](int id) {
      const Definition& tensor = graph_[id];
      note_source(id);
      if (tensor.kind != Kind::Contract || analysis_.is_constant[id]) return;
      if (!tensor.body[1]->has_load) return;
      if (!analysis_.is_known_at_load(tensor.body[1])) {
        pack_stack(id);
        return;
      }
      const Candidate candidate{id, Contraction(compilation_, tensor).vector_axis, opened(tensor.body[1], 0)};
      if (candidate.axis < 0) return;
      const auto family = open_family.find(tensor.body[0]);
      if (family != open_family.end() && can_join(families[family->second], candidate)) {
        families[family->second].push_back(candidate);
      } else {
        open_family[tensor.body[0]] = families.size();
        families.push_back({candidate});
      }
    });
    for (const Siblings& siblings : families) {
      co_await Yield();
      if (siblings.size() > 1 && merge(siblings)) continue;
      for (const Candidate& single : siblings) pack_alone(single);
    }
  }

 private:
  void note_source(int id) {
    if (graph_[id].kind == Kind::Contract) sources_[id] = id;
    if (graph_[id].kind != Kind::Map) return;
    for (const int operand : analysis_.operands[id]) {
      const auto [earlier, later] = std::minmax({sources_[id], sources_[operand]});
      if (earlier >= 0 && earlier != later && partners_[later] < 0) partners_[later] = earlier;
      sources_[id] = later;
    }
  }

  // As a gate and what it scales. No thread of a joint product has both, so all of that would have to be stored.
  bool is_better_apart(const Siblings& siblings) const {
    return siblings.size() == 2 && partners_[siblings[1].id] == siblings[0].id &&
           compilation_.size(siblings[0].id) >=
               compilation_.threshold(compilation_.profile().layout.least_results_apart);
  }

  Expr opened(const Expr& value, int depth) const {
    return replace_loads(value, [&](const Expr& read) {
      const Definition& source = graph_[read->id];
      if (source.kind != Kind::Map || depth == kMostOpenedMaps || loads_in(source.body).size() > 3) return read;
      return substitute(opened(source.body[0], depth + 1), read->args);
    });
  }

  bool can_join(const Siblings& siblings, const Candidate& candidate) const {
    const Definition& tensor = graph_[candidate.id];
    const int axis = candidate.axis;
    const DeviceProfile::Layout& tuning = compilation_.profile().layout;
    if (siblings.size() == tuning.most_joined_products || uses_var(tensor.body[0], axis) ||
        !(tensor.shape[axis] % 4).is(0))
      return false;
    double columns = compilation_.count({tensor.shape[axis]});
    for (const Candidate& sibling : siblings) {
      const Definition& other = graph_[sibling.id];
      if (sibling.axis != axis || other.shape.size() != tensor.shape.size() || !(other.shape[axis] % 4).is(0))
        return false;
      Exprs shape = other.shape;
      columns += compilation_.count({std::exchange(shape[axis], tensor.shape[axis])});
      if (shape != tensor.shape || other.extents != tensor.extents || other.dtype != tensor.dtype) return false;
    }
    return columns * compilation_.count(tensor.extents) <= tuning.most_joined_weights;
  }

  // The groups of a grouped convolution would not start where panels do.
  bool wants_panels(const Definition& tensor) const {
    if (!compilation_.profile().layout.has_panels) return false;
    const Contraction roles(compilation_, tensor);
    return roles.is_gemm && roles.columns.back()->id == roles.vector_axis;
  }

  Expr packed(int id, const Definition& tensor, int axis, Exprs formulas, Exprs ends, const Expr& pick = {}) {
    const Expr column = var(axis, tensor.shape[axis]);
    Exprs outer = axes_of(tensor);
    outer.erase(outer.begin() + axis);
    if (pick.defined()) outer.insert(outer.begin(), pick);
    for (Expr& step : reduce_axes_of(tensor)) outer.push_back(std::move(step));
    Weights weights{std::move(formulas), std::move(ends), column,
                    std::move(outer),    tensor.origin,   wants_panels(tensor)};
    if (weights.in_panels && compilation_.info(id).has_byte_factors) {
      const Exprs steps = Contraction(compilation_, tensor).reduce_axes;
      if (!steps.empty()) weights.quad_axis = steps.back();
    }
    return pack(compilation_, analysis_, weights);
  }

  // The steps of a recurrent layer read the same weights in the same way, and share one copy.
  void pack_alone(const Candidate& single) {
    Definition& tensor = graph_[single.id];
    Expr& copy = copies_[single.weights];
    if (!copy.defined()) copy = packed(single.id, tensor, single.axis, {single.weights}, {});
    if (copy.defined()) tensor.body[1] = copy;
  }

  // Packs every matrix of a stack, where only the choice among them waits for the run.
  void pack_stack(int id) {
    const Definition& tensor = graph_[id];
    const Expr read = tensor.body[1];
    if (read.op() != Op::Load || read->args.empty() || !read.arg(0)->has_load) return;
    const int axis = Contraction(compilation_, tensor).vector_axis;
    if (axis < 0 || uses_var(read.arg(0), axis) || !vars_used(reduce_axes_of(tensor), read.arg(0)).empty()) return;
    // Stands for the matrix that data picks, as a token picks its expert.
    const Expr pick = spare_vars(tensor)(graph_[read->id].shape[0]);
    const Expr matrix = rebuild(read, graph::replaced(read->args, 0, pick));
    if (pick.is_constant() || !analysis_.is_known_at_load(matrix)) return;
    const Expr copy = packed(id, tensor, axis, {opened(matrix, 0)}, {}, pick);
    Exprs values(kMaxVars);
    values[pick->id] = read.arg(0);
    if (copy.defined()) graph_[id].body[1] = substitute(copy, values);
  }

  // Projections of one tensor, such as queries, keys and values, become slices of one wider product.
  bool merge(const Siblings& siblings) {
    const int axis = siblings[0].axis;
    Definition merged = graph_[siblings[0].id];
    Exprs starts{0};
    for (const Candidate& sibling : siblings) starts.push_back(starts.back() + graph_[sibling.id].shape[axis]);
    merged.shape[axis] = starts.back();
    Exprs formulas;
    for (size_t i = 0; i < siblings.size(); ++i) {
      Exprs values(kMaxVars);
      values[axis] = var(axis, starts.back()) - starts[i];
      formulas.push_back(substitute(siblings[i].weights, values));
    }
    merged.body[1] = packed(siblings[0].id, merged, axis, std::move(formulas), {starts.begin() + 1, starts.end()});
    if (!merged.body[1].defined()) return false;
    if (is_better_apart(siblings)) {
      // They still read the joint weights, which plans for other sizes share.
      for (size_t i = 0; i < siblings.size(); ++i) {
        Definition& tensor = graph_[siblings[i].id];
        Exprs values(kMaxVars);
        values[axis] = var(axis, tensor.shape[axis]) + starts[i];
        tensor.body[1] = substitute(merged.body[1], values);
      }
      return true;
    }
    const int id = graph_.add(merged).id();
    compilation_.info(id).has_byte_factors = compilation_.info(siblings[0].id).has_byte_factors;
    for (size_t i = 0; i < siblings.size(); ++i) {
      Exprs index = axes_of(graph_[siblings[i].id]);
      index[axis] = index[axis] + starts[i];
      compilation_.redefine(siblings[i].id, load(id, merged.dtype, std::move(index)));
      compilation_.info(siblings[i].id).is_sibling = true;
    }
    return true;
  }

  Compilation& compilation_;
  graph::Graph& graph_;
  const UseAnalysis analysis_;
  ExprMap<Expr> copies_;
  /// By tensor: the latest product that it comes from through Maps alone.
  std::vector<int> sources_;
  /// By product: the first earlier one that a Map combines it with.
  std::vector<int> partners_;
};

}  // namespace

Task<> pack_weights(Compilation& compilation) { co_await WeightPacker(compilation).run(); }

}  // namespace kiln::compile
