#include "onnx/trace/output_shapes.h"

#include <algorithm>

#include "base/error.h"
#include "onnx/trace/boundary.h"

namespace kiln::onnx {
namespace {

// A trace holds only under its guards, so a fact counts if it is the same at very different sizes. Most models refuse
// some of these: one as smaller than a window, another as longer than a table.
constexpr std::array<int64_t, 3> kTrialSizes{64, 2, 1024};

bool is_static(const ValueInfo& value) {
  return value.dtype && value.shape && std::ranges::all_of(*value.shape, [](const auto& dim) { return dim.size >= 0; });
}

bool same(const Dimension& a, const Dimension& b) { return a.size == b.size && a.name == b.name; }

Dimension dimension_of(const Expr& size, const Program& program, const Segment& segment) {
  if (size.is_constant()) return {.size = segment.graph->symbols.hint(size)};
  for (const ValuePattern& input : segment.boundary->patterns) {
    const std::vector<Term>& terms = input.tensors.front().dims;
    for (size_t axis = 0; axis < terms.size(); ++axis) {
      if (terms[axis].symbol >= 0 && size == symbol(terms[axis].symbol))
        return (*program.inputs[input.value].shape)[axis];
    }
  }
  return {};
}

/// With `size` for each dynamic dimension. Absent where the model refuses that, or the inputs' values decide a shape.
std::optional<std::vector<ValueInfo>> traced_outputs(const Program& program, int64_t size) try {
  Frame frame;
  for (const ValueInfo& input : program.inputs) {
    if (!input.shape) return std::nullopt;
    LiveTensor tensor{.dtype = input.dtype.value_or(DType::Float32), .storage = std::make_shared<int>()};
    for (const Dimension& dim : *input.shape) tensor.dims.push_back(dim.size < 0 ? size : dim.size);
    frame.values.push_back({ValueKind::Tensor, {tensor}});
  }
  const Segment segment = Tracer(program).trace(frame).get();
  if (!segment.boundary->finishes) return std::nullopt;
  std::vector<ValueInfo> outputs;
  for (const ValueRecipe& recipe : segment.boundary->recipes) {
    ValueInfo& output = outputs.emplace_back(recipe.from >= 0 ? program.inputs[recipe.from] : ValueInfo());
    if (recipe.kind != ValueKind::Tensor || recipe.tensors.empty()) continue;
    output.dtype = recipe.tensors.front().dtype;
    output.shape.emplace();
    for (const Expr& dim : recipe.tensors.front().dims) output.shape->push_back(dimension_of(dim, program, segment));
  }
  return outputs;
} catch (const Error&) {
  return std::nullopt;
}

void keep_shared_facts(ValueInfo& value, const ValueInfo& other) {
  if (!value.shape || !other.shape || value.shape->size() != other.shape->size()) return value.shape.reset();
  for (size_t axis = 0; axis < value.shape->size(); ++axis) {
    if (!same((*value.shape)[axis], (*other.shape)[axis])) (*value.shape)[axis] = {};
  }
}

/// Says whether `inferred` had anything to add.
bool complete(ValueInfo& declared, const ValueInfo& inferred) {
  bool has_added = (!declared.dtype && inferred.dtype) || (!declared.shape && inferred.shape);
  if (!declared.dtype) declared.dtype = inferred.dtype;
  if (!declared.shape) declared.shape = inferred.shape;
  if (!declared.shape || !inferred.shape || declared.shape->size() != inferred.shape->size()) return has_added;
  for (size_t axis = 0; axis < declared.shape->size(); ++axis) {
    Dimension& dim = (*declared.shape)[axis];
    const Dimension& found = (*inferred.shape)[axis];
    if (dim.size >= 0 || (found.size < 0 && (found.name.empty() || !dim.name.empty()))) continue;
    dim = found;
    has_added = true;
  }
  return has_added;
}

}  // namespace

std::vector<ValueInfo> infer_outputs(const Program& program) {
  if (std::ranges::all_of(program.outputs, is_static)) return program.outputs;
  std::vector<ValueInfo> facts;
  std::vector<ValueInfo> result = program.outputs;
  for (const int64_t size : kTrialSizes) {
    const std::optional<std::vector<ValueInfo>> traced = traced_outputs(program, size);
    if (!traced) continue;
    const bool is_first = facts.empty();
    if (is_first) facts = *traced;
    std::vector<ValueInfo> completed = program.outputs;
    bool has_added = false;
    for (size_t i = 0; i < completed.size(); ++i) {
      keep_shared_facts(facts[i], (*traced)[i]);
      has_added |= complete(completed[i], facts[i]);
    }
    if (!has_added || std::ranges::all_of(program.inputs, is_static)) return completed;
    if (!is_first) result = std::move(completed);
  }
  return result;
}

}  // namespace kiln::onnx
