#include <algorithm>
#include <map>

#include "compile/passes.h"
#include "ir/expr/rewrite.h"
#include "reference/reference.h"

namespace kiln::compile {
namespace {

// Larger constants are computed by the GPU at load, or stay formulas.
constexpr double kMostElements = plan::kMostFoldedElements;
constexpr double kMostTerms = 65536;

bool has_float64(const Expr& value) {
  bool found = false;
  visit({&value, 1}, [&](const Expr& part) { found = found || (part.type() == Type::F64 && !is_uniform(part)); });
  return found;
}

class Folder {
 public:
  explicit Folder(Compilation& compilation)
      : compilation_(compilation), graph_(compilation.graph), analysis_(compilation), is_cheap_(graph_.size()) {}

  Task<> run() {
    co_await for_each(analysis_.order, [&](int id) {
      is_cheap_[id] = analysis_.is_constant[id] && (needs_host(id) || is_small(id));
      if (!is_cheap_[id]) fold_into(id);
    });
    co_await evaluate();
  }

 private:
  Task<> evaluate() {
    std::vector<int> wanted = hoisted_;
    for (const auto& [id, copy] : copies_) wanted.push_back(copy);
    std::vector<Bytes> values = co_await reference::evaluate_constants(graph_, wanted);
    for (size_t i = 0; i < wanted.size(); ++i) {
      Definition& tensor = graph_[wanted[i]];
      tensor.kind = Kind::Constant;
      tensor.body.clear();
      tensor.data = Blob(std::move(values[i]));
    }
    for (const auto& [id, copy] : copies_)
      compilation_.redefine(id, load(copy, graph_[copy].dtype, axes_of(graph_[id])));
  }

  bool is_small(int id) const {
    const std::vector<int>& operands = analysis_.operands[id];
    return compilation_.size(id) <= compilation_.threshold(kMostElements) &&
           compilation_.size(id) * compilation_.count(graph_[id].extents) <= kMostTerms &&
           std::all_of(operands.begin(), operands.end(), [&](int operand) { return is_cheap_[operand]; });
  }

  bool needs_host(int id) const {
    const Exprs& body = graph_[id].body;
    return graph_[id].dtype == DType::Float64 || std::any_of(body.begin(), body.end(), has_float64);
  }

  void fold_into(int id) {
    Definition& tensor = graph_[id];
    for (Expr& body : tensor.body) {
      if (!body->has_load || compilation_.info(id).has_byte_factors) continue;
      body = rewrite(body, [&](const Expr& part) { return part->has_load ? hoist(tensor, part) : part; });
    }
    for (const int operand : graph::operands_of(tensor)) {
      const Definition& source = graph_[operand];
      const bool is_formula = source.kind == Kind::Map && !source.body[0]->has_load && !has_float64(source.body[0]);
      if (operand >= is_cheap_.size() || !is_cheap_[operand] || source.kind == Kind::Constant || is_formula) continue;
      if (copies_.contains(operand)) continue;
      const int copy = copies_[operand] = compilation_.copy_of(operand);
      // A value in the middle of a computation keeps its precision.
      if (is_float(source.dtype) && compilation_.size(operand) <= compilation_.threshold(kMostElements))
        graph_[copy].dtype = dtype_for(graph_.tensor(copy).type());
    }
  }

  Expr hoist(const Definition& tensor, const Expr& part) {
    if (part.op() == Op::Load || part.type() == Type::Index || part.type() == Type::F64) return {};
    if (!analysis_.is_known_at_load(part)) return {};
    const Exprs loads = loads_in(part);
    const Exprs vars = vars_used(tensor, part);
    const bool is_small =
        compilation_.count(plan::extents_of(vars)) <= compilation_.threshold(kMostElements) &&
        std::all_of(loads.begin(), loads.end(), [&](const Expr& read) { return is_cheap_[read->id]; });
    if (!is_small && !has_float64(part)) return {};
    Expr folded = compilation_.extract(part, vars, dtype_for(part.type()), tensor.origin);
    hoisted_.push_back(folded->id);
    return folded;
  }

  Compilation& compilation_;
  graph::Graph& graph_;
  const UseAnalysis analysis_;
  std::vector<bool> is_cheap_;
  std::vector<int> hoisted_;
  std::map<int, int> copies_;
};

}  // namespace

Task<> fold_constants(Compilation& compilation) { co_await Folder(compilation).run(); }

}  // namespace kiln::compile
