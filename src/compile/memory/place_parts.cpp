#include <algorithm>

#include "compile/passes.h"
#include "ir/expr/rewrite.h"

namespace kiln::compile {
namespace {

// Whether a kernel has each tensor's values at hand, and so can write them anywhere at no cost.
std::vector<bool> find_results_of_kernels(Compilation& compilation, const UseAnalysis& analysis) {
  std::vector<bool> is_result(compilation.graph.size());
  for (const int id : analysis.order) {
    const Definition& tensor = compilation.graph[id];
    if (analysis.is_constant[id]) continue;
    if (has_epilogue(tensor.kind) || compilation.info(id).is_sibling) is_result[id] = true;
    if (tensor.kind != Kind::Map) continue;
    for (const Expr& read : loads_in(tensor.body)) {
      if (is_result[read->id] && is_pointwise(compilation.graph, tensor, read)) is_result[id] = true;
    }
  }
  return is_result;
}

// Takes in the parts of nested Concats along the same axis that nothing else reads.
void flatten(graph::Graph& graph, const UseAnalysis& analysis, Definition& concat) {
  std::vector<int> parts;
  std::vector<int> pending(concat.operands.rbegin(), concat.operands.rend());
  while (!pending.empty()) {
    const int id = pending.back();
    pending.pop_back();
    const Definition& part = graph[id];
    if (part.kind == Kind::Concat && part.axis == concat.axis && analysis.consumers[id] == 1) {
      pending.insert(pending.end(), part.operands.rbegin(), part.operands.rend());
    } else {
      parts.push_back(id);
    }
  }
  concat.operands = std::move(parts);
}

bool is_worth_placing(Compilation& compilation, const UseAnalysis& analysis, int id,
                      const std::vector<bool>& is_result) {
  const Definition& concat = compilation.graph[id];
  const DeviceProfile::Layout& tuning = compilation.profile().layout;
  if (concat.operands.size() > tuning.most_selected_parts) return true;
  if (!analysis.is_constant[id] && compilation.size(id) >= compilation.threshold(tuning.least_copied_concat))
    return true;
  const auto copies =
      std::count_if(concat.operands.begin(), concat.operands.end(), [&](int part) { return !is_result[part]; });
  if (copies > 0) {
    if (copies < concat.operands.size())
      compilation.refuse(id, "not written in place: a part would need a kernel to copy it");
    return false;
  }
  if (bits_of(concat.dtype) >= 32) return true;
  const bool owns_words = std::all_of(concat.operands.begin(), concat.operands.end() - 1,
                                      [&](int part) { return (compilation.graph[part].shape[concat.axis] % 4).is(0); });
  if (!owns_words) compilation.refuse(id, "not written in place: its parts would share words of memory");
  return owns_words;
}

void place_slices(Compilation& compilation, Definition& repeat) {
  for (size_t i = 1; i < repeat.body.size(); ++i) {
    int& slice = repeat.operands[2 * i - 1];
    slice = compilation.copy_of(slice);
    compilation.info(slice).alias = {repeat.operands[2 * i - 2], repeat.body[i]};
  }
}

}  // namespace

void write_in_place(Compilation& compilation, int id, size_t first) {
  Definition& whole = compilation.graph[id];
  Expr offset = 0;
  for (size_t position = 0; position < whole.operands.size(); ++position) {
    int& part = whole.operands[position];
    if (position >= first) {
      part = compilation.copy_of(part);
      compilation.graph[part].origin = whole.origin;
      compilation.info(part).alias = {id, offset};
    }
    if (whole.kind == Kind::Concat) offset = offset + compilation.graph[part].shape[whole.axis];
  }
}

Task<> place_parts(Compilation& compilation) {
  graph::Graph& graph = compilation.graph;
  const UseAnalysis nested(compilation);
  std::vector<bool> is_absorbed(graph.size());
  for (auto id = nested.order.rbegin(); id != nested.order.rend(); ++id) {
    if (graph[*id].kind != Kind::Concat) continue;
    for (const int part : graph[*id].operands) {
      is_absorbed[part] = nested.consumers[part] == 1 && graph[part].axis == graph[*id].axis;
    }
    if (!is_absorbed[*id]) flatten(graph, nested, graph[*id]);
  }

  co_await Yield();
  const UseAnalysis analysis(compilation);
  co_await Yield();
  const std::vector<bool> is_result = find_results_of_kernels(compilation, analysis);
  for (const int id : analysis.order) {
    if (compilation.info(id).cache) continue;
    const Kind kind = graph[id].kind;
    if (kind == Kind::Repeat) {
      place_slices(compilation, graph[id]);
    } else if (kind == Kind::LoopOutput) {
      compilation.info(id).alias = {graph[id].operands[0], 0};
    } else if (kind == Kind::Scatter || kind == Kind::LoopBuffer ||
               (kind == Kind::Concat && is_worth_placing(compilation, analysis, id, is_result))) {
      write_in_place(compilation, id);
    } else if (kind == Kind::Concat) {
      graph[id] = graph::expand(graph, graph[id]);
      compilation.info(id).is_concat = true;
    }
  }
}

}  // namespace kiln::compile
