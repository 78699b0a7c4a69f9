#include <array>

#include "ir/expr/evaluate.h"
#include "ir/expr/rewrite.h"
#include "onnx/trace/node_state.h"

namespace kiln::onnx {
namespace {

using AttributeType = Attribute::Type;

constexpr int64_t kMaxNeededElements = 1 << 20;

std::string_view description_of(AttributeType type) {
  constexpr std::array<std::string_view, 9> kNames{"another type", "a float", "an integer", "a string", "a tensor",
                                                   "a graph",      "floats",  "integers",   "strings"};
  return kNames.at(static_cast<size_t>(type));
}

const Attribute* find_attribute(const Instruction& instruction, std::string_view name) {
  for (const NamedAttribute& named : instruction.attributes) {
    if (named.name == name) return named.attribute;
  }
  return nullptr;
}

/// Null where it is missing and may be.
const Attribute* typed_attribute(const Instruction& instruction, std::string_view name, AttributeType type,
                                 bool has_fallback) {
  const Attribute* attribute = find_attribute(instruction, name);
  if (attribute == nullptr) {
    require(has_fallback, "attribute \"", name, "\" is missing");
  } else {
    require(attribute->type == type, "attribute \"", name, "\": expected ", description_of(type), ", got ",
            description_of(attribute->type));
  }
  return attribute;
}

/// A size that a Where has chosen is a plain polynomial once the choice is guarded.
Expr without_selects(const Expr& expr, Symbols& symbols) {
  return rewrite(expr, [&](const Expr& part) {
    if (part.op() != Op::Select) return Expr();
    return without_selects(part.arg(symbols.decide(part.arg(0)) ? 1 : 2), symbols);
  });
}

}  // namespace

Exprs Node::State::needed_elements(int position) {
  const Tensor tensor = Node(*this).input(position);
  if (std::optional<Exprs> known = workspace.folder.elements(tensor.id())) return *known;
  if (!workspace.folder.facts(tensor.id()).is_fixed()) throw ValueNeeded{position};
  const int64_t count = constant_size(tensor.shape()).value_or(INT64_MAX);
  require(count <= kMaxNeededElements, "input ", position, " decides a shape: expected at most ", kMaxNeededElements,
          " elements, got ", count);
  return elements_of(tensor.dtype(), workspace.folder.data_of(tensor.id()).read()->data(), count);
}

graph::Graph& Node::graph() const { return *state_->workspace.graph; }
std::string_view Node::op_type() const { return state_->instruction.origin.op_type; }
int Node::opset() const { return state_->instruction.opset; }
int Node::input_count() const { return static_cast<int>(state_->inputs.size()); }
bool Node::has_input(int position) const { return value(position).tensor || value(position).sequence; }

Tensor Node::input(int position) const {
  require(has_input(position), "input ", position, " is missing");
  return optional_input(position);
}

Tensor Node::optional_input(int position) const {
  require(!value(position).sequence, "input ", position, ": expected a tensor, got a sequence");
  return value(position).tensor;
}

Tensors Node::inputs() const {
  Tensors tensors;
  for (int position = 0; position < input_count(); ++position) tensors.push_back(input(position));
  return tensors;
}

const Value& Node::value(int position) const {
  static const Value kNothing;
  return position >= 0 && position < input_count() ? state_->inputs[position] : kNothing;
}

int Node::output_count() const { return static_cast<int>(state_->instruction.outputs.size()); }

bool Node::wants_output(int position) const {
  return position < output_count() && state_->instruction.outputs[position] != kNoValue;
}

bool Node::has_attr(std::string_view name) const { return find_attribute(state_->instruction, name) != nullptr; }

int64_t Node::int_attr(std::string_view name, std::optional<int64_t> fallback) const {
  const Attribute* found = typed_attribute(state_->instruction, name, AttributeType::Int, fallback.has_value());
  return found != nullptr ? found->ints[0] : *fallback;
}

double Node::float_attr(std::string_view name, std::optional<double> fallback) const {
  const Attribute* found = typed_attribute(state_->instruction, name, AttributeType::Float, fallback.has_value());
  return found != nullptr ? found->floats[0] : *fallback;
}

std::string Node::string_attr(std::string_view name, std::optional<std::string_view> fallback) const {
  const Attribute* found = typed_attribute(state_->instruction, name, AttributeType::String, fallback.has_value());
  return found != nullptr ? found->strings[0] : std::string(*fallback);
}

Ints Node::ints_attr(std::string_view name, std::optional<Ints> fallback) const {
  const Attribute* found = typed_attribute(state_->instruction, name, AttributeType::Ints, fallback.has_value());
  return found != nullptr ? found->ints : *fallback;
}

std::vector<double> Node::floats_attr(std::string_view name, std::optional<std::vector<double>> fallback) const {
  const Attribute* found = typed_attribute(state_->instruction, name, AttributeType::Floats, fallback.has_value());
  return found != nullptr ? found->floats : *fallback;
}

std::vector<std::string> Node::strings_attr(std::string_view name,
                                            std::optional<std::vector<std::string>> fallback) const {
  const Attribute* found = typed_attribute(state_->instruction, name, AttributeType::Strings, fallback.has_value());
  return found != nullptr ? found->strings : *fallback;
}

Ints Node::codes_attr(std::string_view name) const {
  return typed_attribute(state_->instruction, name, AttributeType::Strings, false)->ints;
}

int64_t Node::code_attr(std::string_view name, std::optional<int64_t> fallback) const {
  const Attribute* found = typed_attribute(state_->instruction, name, AttributeType::String, fallback.has_value());
  return found != nullptr ? found->ints.at(0) : *fallback;
}

Tensor Node::tensor_attr(std::string_view name) const {
  const TensorData& tensor = *typed_attribute(state_->instruction, name, AttributeType::Tensor, false)->tensor;
  return graph().constant(tensor.dtype, {tensor.dims.begin(), tensor.dims.end()}, tensor.data);
}

DType Node::dtype_attr(std::string_view name, std::optional<DType> fallback) const {
  if (fallback && !has_attr(name)) return *fallback;
  const int64_t code = int_attr(name);
  const std::optional<DType> dtype = dtype_from_onnx(code);
  if (!dtype || dtype == DType::String)
    fail("attribute \"", name, "\": expected a type of real numbers, integers or bools, got type ", code);
  return *dtype;
}

Exprs Node::input_dims(int position) const {
  Exprs dims = state_->needed_elements(position);
  for (Expr& dim : dims) dim = cast(Type::Index, without_selects(dim, symbols()));
  return dims;
}

Ints Node::input_ints(int position) const {
  Ints values;
  for (const Expr& dim : input_dims(position))
    values.push_back(dim.is_constant() ? dim->value.integer : symbols().pin(dim));
  return values;
}

std::vector<double> Node::input_floats(int position) const {
  std::vector<double> values;
  for (const Expr& element : state_->needed_elements(position)) {
    const Expr real = cast(Type::F64, element);
    // By its bits, which holds for a NaN too.
    if (!real.is_constant()) symbols().pin(bitcast(Type::I64, real));
    values.push_back(evaluate(real, symbols().hints()).real);
  }
  return values;
}

std::optional<Exprs> Node::known_elements(const Tensor& tensor) const {
  return state_->workspace.folder.elements(tensor.id());
}

bool Node::is_counted(const Expr& size) const { return state_->workspace.entry.counted_among({size}) != 0; }

Node::Draw Node::draw() const {
  if (graph().is_in_loop) throw StepsDiffer();
  Segment::Boundary& boundary = *state_->workspace.boundary;
  const auto new_symbol = [&] { return symbols().add(kSymbolRange.min)->id; };
  if (!boundary.draw) boundary.draw = {new_symbol(), new_symbol(), new_symbol()};
  state_->workspace.folder.set_seed(symbol(boundary.draw->run));
  const auto bits = [](int id) { return cast(Type::U32, symbol(id)); };
  return {.seed = bits(boundary.draw->seed) * 0x9e3779b1U + static_cast<uint32_t>(state_->position) * 0x85ebca6bU,
          .run = bits(boundary.draw->run),
          .laps = bits(boundary.draw->laps) + boundary.laps};
}

}  // namespace kiln::onnx
