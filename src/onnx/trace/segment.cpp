#include <algorithm>

#include "ir/expr/evaluate.h"
#include "onnx/ops/folding.h"
#include "onnx/trace/boundary.h"

namespace kiln::onnx {
namespace {

constexpr int64_t kUnbound = 0;

bool match(const Term& term, int64_t value, Ints& symbols) {
  value -= term.offset;
  if (term.symbol < 0) return value == term.factor;
  if (value < -kSymbolRange.max || value > kSymbolRange.max || value * term.factor < kSymbolRange.min) return false;
  int64_t& bound = symbols[term.symbol];
  if (bound == kUnbound) bound = value * term.factor;
  return bound == value * term.factor;
}

bool match(const TensorPattern& pattern, const LiveTensor& tensor, Ints& symbols) {
  if (tensor.dtype != pattern.dtype || tensor.dims.size() != pattern.dims.size()) return false;
  for (size_t axis = 0; axis < tensor.dims.size(); ++axis) {
    if (!match(pattern.dims[axis], tensor.dims[axis], symbols)) return false;
  }
  if (pattern.data == TensorPattern::Data::Any) return true;
  if (pattern.data == TensorPattern::Data::NotOnHost) return !tensor.host;
  if (!tensor.host) return false;
  const DType of_terms = tensor.dtype == DType::Float32 ? DType::Uint16 : tensor.dtype;
  for (int64_t i = 0; i < std::ssize(pattern.elements); ++i) {
    if (!match(pattern.elements[i], read_element(of_terms, tensor.host.get(), i).integer, symbols)) return false;
  }
  return std::equal(pattern.bytes.begin(), pattern.bytes.end(), tensor.host.get());
}

bool match(const ValuePattern& pattern, const LiveValue& value, Ints& symbols) {
  if (value.kind != pattern.kind || value.tensors.size() != pattern.tensors.size()) return false;
  for (size_t item = 0; item < value.tensors.size(); ++item) {
    if (!match(pattern.tensors[item], value.tensors[item], symbols)) return false;
  }
  return true;
}

int64_t as_symbol(uint32_t bits) { return kSymbolRange.min + bits % (kSymbolRange.max - kSymbolRange.min); }

LiveTensor make_tensor(const TensorRecipe& recipe, const Frame& frame, std::span<const int64_t> symbols) {
  LiveTensor tensor = recipe.from ? frame[*recipe.from] : LiveTensor{.dtype = recipe.dtype};
  tensor.dims.clear();
  tensor.counted_axes = recipe.counted_axes;
  tensor.counted_elements = recipe.counted_elements;
  for (const Expr& dim : recipe.dims) {
    if (!dim.is_constant()) tensor.dynamic_axes |= 1U << tensor.dims.size();
    tensor.dims.push_back(evaluate(dim, symbols).integer);
  }
  std::shared_ptr<const Bytes> bytes = recipe.bytes;
  if (!recipe.elements.empty()) bytes = std::make_shared<Bytes>(bytes_of(recipe.dtype, recipe.elements, symbols));
  if (bytes) {
    tensor.host = {bytes, bytes->data()};
    tensor.known_from_shapes = true;
  }
  return tensor;
}

}  // namespace

std::optional<Ints> Segment::bind(const Frame& frame) const {
  if (frame.position != boundary->start) return std::nullopt;
  Ints symbols(graph->symbols.hints().size(), kUnbound);
  for (const ValuePattern& pattern : boundary->patterns) {
    if (!match(pattern, frame.values[pattern.value], symbols)) return std::nullopt;
  }
  for (const Counter& counter : graph->symbols.counters()) symbols[counter.symbol] = kSymbolRange.min;
  const Exprs& guards = graph->symbols.guards();
  auto& accepted = boundary->accepted;
  const bool is_repeat = accepted && accepted->first == symbols && accepted->second == guards.size();
  const auto holds = [&](const Expr& guard) { return graph->symbols.holds(guard, symbols); };
  if (!is_repeat && !std::all_of(guards.begin(), guards.end(), holds)) return std::nullopt;
  for (const InputGuard& guard : boundary->input_guards) {
    if (!guard.holds(frame, symbols)) return std::nullopt;
  }
  if (!is_repeat) accepted = {symbols, guards.size()};
  if (const std::optional<DrawSymbols>& draw = boundary->draw) {
    symbols[draw->seed] = as_symbol(frame.seed);
    symbols[draw->run] = as_symbol(frame.run);
    symbols[draw->laps] = as_symbol(frame.laps);
  }
  return symbols;
}

Frame Segment::advance(const Frame& frame, std::span<const int64_t> symbols) const {
  Frame next{.seed = frame.seed,
             .run = frame.run,
             .laps = frame.laps + boundary->laps,
             .position = boundary->end,
             .finished = boundary->finishes};
  next.values.reserve(boundary->recipes.size());
  for (const ValueRecipe& recipe : boundary->recipes) {
    LiveValue& value = next.values.emplace_back(recipe.from >= 0 ? frame.values[recipe.from] : LiveValue{recipe.kind});
    for (LiveTensor& tensor : value.tensors) tensor.dynamic_axes |= recipe.dynamic_axes;
    for (const TensorRecipe& tensor : recipe.tensors) value.tensors.push_back(make_tensor(tensor, frame, symbols));
  }
  return next;
}

}  // namespace kiln::onnx
