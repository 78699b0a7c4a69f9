#include <algorithm>

#include "compile/passes.h"
#include "ir/expr/rewrite.h"

namespace kiln::compile {
namespace {

// A Map that selects among more parts than this would run short of bindings.
constexpr size_t kMostSelectedParts = 5;
// A CPU computes every part of a select for every element, and starts a kernel to copy a part cheaply.
constexpr double kLeastCopiedOnCpu = 4096;

// Whether a kernel has each tensor's values at hand, and so can write them anywhere at no cost.
std::vector<bool> find_results_of_kernels(Compilation& unit, const UseAnalysis& survey) {
  std::vector<bool> is_result(unit.graph.size());
  for (const int id : survey.order) {
    const Definition& tensor = unit.graph[id];
    if (survey.is_constant[id]) continue;
    if (has_epilogue(tensor.kind) || unit.notes(id).is_sibling) is_result[id] = true;
    if (tensor.kind != Kind::Map) continue;
    for (const Expr& read : loads_in(tensor.body)) {
      if (is_result[read->id] && is_pointwise(unit.graph, tensor, read)) is_result[id] = true;
    }
  }
  return is_result;
}

// Takes in the parts of nested Concats along the same axis that nothing else reads.
void flatten(graph::Graph& graph, const UseAnalysis& survey, Definition& concat) {
  std::vector<int> parts;
  std::vector<int> pending(concat.operands.rbegin(), concat.operands.rend());
  while (!pending.empty()) {
    const int id = pending.back();
    pending.pop_back();
    const Definition& part = graph[id];
    if (part.kind == Kind::Concat && part.axis == concat.axis && survey.consumers[id] == 1) {
      pending.insert(pending.end(), part.operands.rbegin(), part.operands.rend());
    } else {
      parts.push_back(id);
    }
  }
  concat.operands = std::move(parts);
}

bool is_worth_placing(Compilation& unit, const UseAnalysis& survey, int id, const std::vector<bool>& is_result) {
  const Definition& concat = unit.graph[id];
  if (concat.operands.size() > kMostSelectedParts) return true;
  if (unit.target.is_cpu && !survey.is_constant[id] && unit.size(id) >= unit.threshold(kLeastCopiedOnCpu)) return true;
  const auto copies =
      std::count_if(concat.operands.begin(), concat.operands.end(), [&](int part) { return !is_result[part]; });
  if (copies > 0) {
    if (copies < concat.operands.size()) unit.refuse(id, "not written in place: a part would need a kernel to copy it");
    return false;
  }
  if (bits_of(concat.dtype) >= 32) return true;
  const bool owns_words = std::all_of(concat.operands.begin(), concat.operands.end() - 1,
                                      [&](int part) { return (unit.graph[part].shape[concat.axis] % 4).is(0); });
  if (!owns_words) unit.refuse(id, "not written in place: its parts would share words of memory");
  return owns_words;
}

}  // namespace

void write_in_place(Compilation& unit, int id, size_t first) {
  Definition& whole = unit.graph[id];
  Expr offset = 0;
  for (size_t position = 0; position < whole.operands.size(); ++position) {
    int& part = whole.operands[position];
    if (position >= first) {
      part = unit.copy_of(part);
      unit.graph[part].origin = whole.origin;
      unit.notes(part).home = {id, offset};
    }
    if (whole.kind == Kind::Concat) offset = offset + unit.graph[part].shape[whole.axis];
  }
}

void place_parts(Compilation& unit) {
  graph::Graph& graph = unit.graph;
  const UseAnalysis nested(unit);
  std::vector<bool> is_absorbed(graph.size());
  for (auto id = nested.order.rbegin(); id != nested.order.rend(); ++id) {
    if (graph[*id].kind != Kind::Concat) continue;
    for (const int part : graph[*id].operands) {
      is_absorbed[part] = nested.consumers[part] == 1 && graph[part].axis == graph[*id].axis;
    }
    if (!is_absorbed[*id]) flatten(graph, nested, graph[*id]);
  }

  const UseAnalysis survey(unit);
  const std::vector<bool> is_result = find_results_of_kernels(unit, survey);
  for (const int id : survey.order) {
    if (unit.notes(id).cache) continue;
    const Kind kind = graph[id].kind;
    if (kind == Kind::Scatter || (kind == Kind::Concat && is_worth_placing(unit, survey, id, is_result))) {
      write_in_place(unit, id);
    } else if (kind == Kind::Concat) {
      graph[id] = graph::expand(graph, graph[id]);
      unit.notes(id).is_concat = true;
    }
  }
}

}  // namespace kiln::compile
