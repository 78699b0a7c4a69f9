#include "onnx/trace/input_guard.h"

#include <algorithm>

#include "ir/expr/evaluate.h"
#include "ir/expr/rewrite.h"
#include "onnx/trace/node_state.h"
#include "reference/reference.h"

namespace kiln::onnx {
namespace {

// Enough to sum the masks of long sequences, and too little for a layer of a network.
constexpr int kMaxTensors = 32;
constexpr double kMaxWork = 1 << 22;

void copy_cone(const Workspace& workspace, const std::vector<int>& cone, InputGuard& guard) {
  const auto new_id = [&](int id) { return static_cast<int>(std::ranges::lower_bound(cone, id) - cone.begin()); };
  guard.graph = std::make_shared<graph::Graph>();
  for (const int id : cone) {
    graph::Definition definition = (*workspace.graph)[id];
    for (int& operand : definition.operands) operand = new_id(operand);
    for (Expr& part : definition.body) {
      part = replace_loads(part, [&](const Expr& read) { return load(new_id(read->id), read->dtype, read->args); });
    }
    if (definition.kind == graph::Kind::Input) {
      guard.graph->inputs.push_back(guard.graph->size());
      guard.inputs.push_back(workspace.entry.place_of(id));
    }
    guard.graph->add(std::move(definition));
  }
}

bool find_answer(const InputGuard& guard, FunctionRef<const LiveTensor&(size_t)> input,
                 std::span<const int64_t> symbols) {
  std::vector<const std::byte*> data;
  for (size_t i = 0; i < guard.inputs.size(); ++i) {
    if (data.emplace_back(input(i).host.get()) == nullptr) return false;
  }
  const int last = guard.graph->size() - 1;
  const DType dtype = (*guard.graph)[last].dtype;
  const Bytes bytes = std::move(reference::evaluate(*guard.graph, {&last, 1}, data, symbols)[0]);
  const int64_t low = evaluate(guard.low, symbols).integer;
  const int64_t high = evaluate(guard.high, symbols).integer;
  for (int64_t i = 0; i < std::ssize(bytes) * 8 / bits_of(dtype); ++i) {
    const int64_t element = read_element(dtype, bytes.data(), i).integer;
    if (element < low || element > high) return false;
  }
  return true;
}

}  // namespace

bool InputGuard::holds(const Frame& frame, std::span<const int64_t> symbols) const {
  return find_answer(*this, [&](size_t i) -> const LiveTensor& { return frame[inputs[i]]; }, symbols) == answer;
}

std::optional<InputGuard> guard_range(Workspace& workspace, int tensor, const Expr& low, const Expr& high,
                                      double max_work) {
  const graph::Graph& graph = *workspace.graph;
  const Folder::Facts facts = workspace.folder.facts(tensor);
  int entered = 0;
  const std::vector<int> cone = cone_of(graph, {tensor}, [&](int) { return ++entered <= kMaxTensors; });
  if (entered > kMaxTensors || facts.random || facts.looped || facts.work > max_work) return std::nullopt;

  // The trace may take such a tensor for larger than it is.
  for (const int id : cone) {
    if (workspace.entry.counted_among(graph[id].shape) != 0) return std::nullopt;
  }

  InputGuard guard{.tensor = tensor, .low = low, .high = high};
  copy_cone(workspace, cone, guard);
  const auto input = [&](size_t i) -> const LiveTensor& { return workspace.entry.live(cone[guard.graph->inputs[i]]); };
  guard.answer = find_answer(guard, input, graph.symbols.hints());
  return guard;
}

bool Node::is_filled_with(const Tensor& integers, const Expr& value) const {
  std::vector<InputGuard>& guards = state_->workspace.boundary->input_guards;
  for (const InputGuard& guard : guards) {
    if (guard.tensor == integers.id() && guard.low == value && guard.high == value) return guard.answer;
  }
  std::optional<InputGuard> guard = guard_range(state_->workspace, integers.id(), value, value, kMaxWork);
  return guard && guards.emplace_back(std::move(*guard)).answer;
}

}  // namespace kiln::onnx
