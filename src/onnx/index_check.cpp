#include <algorithm>

#include "expr/rewrite.h"
#include "onnx/node_state.h"

namespace kiln::onnx {
namespace {

// Each run computes the indices on the host, so that must be cheap beside the run itself.
constexpr int kMaxTensors = 32;
constexpr double kMaxWorkEachRun = 1 << 16;
constexpr double kMaxWorkOnce = 1 << 22;

/// Copies the tensors into a graph that the compiler will not rewrite.
IndexCheck extract(const Workspace& workspace, const std::vector<int>& cone) {
  IndexCheck check{.graph = std::make_shared<graph::Graph>()};
  const auto new_id = [&](int id) {
    return static_cast<int>(std::lower_bound(cone.begin(), cone.end(), id) - cone.begin());
  };
  for (const int id : cone) {
    graph::Definition definition = (*workspace.graph)[id];
    for (int& operand : definition.operands) operand = new_id(operand);
    for (Expr& part : definition.body) {
      part = replace_loads(part, [&](const Expr& read) { return load(new_id(read->id), read->dtype, read->args); });
    }
    if (definition.kind == graph::Kind::Input) {
      check.graph->inputs.push_back(check.graph->size());
      check.inputs.push_back(workspace.entry.place_of(id));
    }
    check.graph->add(std::move(definition));
  }
  return check;
}

}  // namespace

void Node::check_range(const Tensor& indices, std::string_view what, const Expr& low, const Expr& high) const {
  require(is_integer(indices.dtype()), "expected integer indices, got ", indices.dtype());
  Workspace& workspace = state_->workspace;
  const Exprs bounds{low, high};
  if (std::exchange(workspace.checked_indices[indices.id()], bounds) == bounds) return;
  if (const std::optional<Exprs> known = known_elements(indices)) {
    for (const Expr& element : *known) {
      const Expr index = cast(Type::Index, element);
      require_within(symbols().hint(index), what, symbols().hint(low), symbols().hint(high));
      symbols().decide(index >= low && index <= high);
    }
    return;
  }

  const Folder::Facts facts = workspace.folder.facts(indices.id());
  const bool is_checked_once = facts.is_fixed() && low.is_constant() && high.is_constant();
  const bool is_input = indices.definition().kind == graph::Kind::Input;
  if (facts.random || (!is_input && facts.work > (is_checked_once ? kMaxWorkOnce : kMaxWorkEachRun))) return;
  // Indices that come from reals may round differently on the GPU.
  int entered = 0;
  bool is_suitable = true;
  const std::vector<int> cone = cone_of(graph(), {indices.id()}, [&](int id) {
    is_suitable = is_suitable && ++entered <= kMaxTensors &&
                  (!is_float(graph()[id].dtype) || !workspace.folder.facts(id).variable);
    return is_suitable;
  });
  if (!is_suitable) return;
  IndexCheck check = extract(workspace, cone);
  check.what = what;
  check.low = low;
  check.high = high;
  if (is_checked_once) {
    check.run({}, {});
    return;
  }
  check.node = label_of(state_->instruction.origin) + ": ";
  workspace.boundary->index_checks.push_back(std::move(check));
}

}  // namespace kiln::onnx
