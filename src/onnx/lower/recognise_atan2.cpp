#include "onnx/lower/recognise_atan2.h"

#include <algorithm>
#include <numbers>

#include "onnx/ops/support.h"

namespace kiln::onnx {
namespace {

using std::numbers::pi;

/// As in C, for signed zeros and infinities too. Finite operands give no infinity on the way.
Expr atan2(const Expr& y, const Expr& x) {
  const Type bits = x.type() == Type::F64 ? Type::U64 : Type::U32;
  const auto sign_bit = [&](const Expr& value) { return bitcast(bits, value) & bitcast(bits, cast(x.type(), -0.0)); };
  const Expr shorter = min(abs(y), abs(x));
  const Expr longer = max(abs(y), abs(x));
  const Expr in_octant = atan(select(eq(shorter, longer), cast(x.type(), longer > 0), shorter / longer));
  const Expr in_quadrant = select(abs(y) > abs(x), pi / 2 - in_octant, in_octant);
  const Expr magnitude = select(eq(sign_bit(x), 0), in_quadrant, pi - in_quadrant);
  return bitcast(x.type(), bitcast(bits, magnitude) | sign_bit(y));
}

/// The inputs that a recognised Where gets after its own three.
enum Operand : uint8_t { kY = 3, kX, kZeroOfY, kZeroOfX, kAddedPi, kSubtractedPi };

bool is_constant_among(const Node& node, Operand operand, std::initializer_list<double> values) {
  const std::optional<Exprs> known = node.known_elements(node.input(operand));
  return known && known->size() == 1 &&
         std::any_of(values.begin(), values.end(), [&](double value) { return known->front().is(value); });
}

/// The constants may be computed, by a CastLike for one, so only a trace can tell whether they are 0 and π.
Outputs atan2_if_constants_fit(const Node& node) {
  const Tensor literal = operators().at("Where").define(node).values[0].tensor;
  constexpr double kHalfPrecisionPi = 3.140625;  // in float16 and in bfloat16
  const auto is_pi = [&](Operand operand) {
    return is_constant_among(node, operand, {pi, std::numbers::pi_v<float>, kHalfPrecisionPi});
  };
  const bool fits = is_constant_among(node, kZeroOfY, {0}) && is_constant_among(node, kZeroOfX, {0}) &&
                    is_pi(kAddedPi) && is_pi(kSubtractedPi);
  if (!fits || !is_float(node.input(kX).dtype())) return literal;
  return graph::elementwise(literal.dtype(), {node.input(kY), node.input(kX), literal},
                            [](const Exprs& v) { return atan2(v[0], v[1]); });
}

/// Finds the nodes that compute values. It looks through casts to floats, which converters to float16 put in.
class Producers {
 public:
  explicit Producers(const Code& code) : producers_(code.values.size()), sources_(code.values.size()) {
    for (int value = 0; value < std::ssize(sources_); ++value) sources_[value] = value;
    for (const Instruction& instruction : code.instructions) {
      if (instruction.opcode != Opcode::Compute || instruction.outputs.size() != 1) continue;
      producers_[instruction.outputs[0]] = &instruction;
      if (keeps_value(instruction)) sources_[instruction.outputs[0]] = source(instruction.inputs[0]);
    }
  }

  bool same(int a, int b) const { return source(a) == source(b); }

  /// Empty unless that operator computes `value`, from `count` inputs.
  std::span<const int> inputs(int value, std::string_view op_type, size_t count) const {
    const Instruction* producer = value == kNoValue ? nullptr : producers_[source(value)];
    if (producer == nullptr || producer->origin.op_type != op_type || producer->inputs.size() != count) return {};
    return producer->inputs;
  }

  /// The `other` of `value = op_type(known, other)`, or else of `value = mirrored(other, known)`, or else kNoValue.
  int other_operand(int value, int known, std::string_view op_type, std::string_view mirrored = {}) const {
    if (const auto pair = inputs(value, op_type, 2); !pair.empty() && same(pair[0], known)) return pair[1];
    if (const auto pair = inputs(value, mirrored, 2); !pair.empty() && same(pair[1], known)) return pair[0];
    return kNoValue;
  }

 private:
  static bool keeps_value(const Instruction& instruction) {
    if (instruction.inputs.size() != 1 || instruction.inputs[0] == kNoValue) return false;
    if (instruction.origin.op_type != "Cast") return instruction.origin.op_type == "Identity";
    return std::any_of(instruction.attributes.begin(), instruction.attributes.end(), [](const NamedAttribute& named) {
      const bool is_type = named.name == "to" && named.attribute->type == Attribute::Type::Int;
      return is_type && is_float(dtype_from_onnx(named.attribute->ints[0]).value_or(DType::Bool));
    });
  }

  int source(int value) const { return value == kNoValue ? kNoValue : sources_[value]; }

  std::vector<const Instruction*> producers_;
  std::vector<int> sources_;
};

/// In the order of Operand. Empty where the nodes before this Where have another form.
std::vector<int> atan2_operands(const Producers& producers, const Instruction& where) {
  const int arc = where.inputs[2];
  const auto slope = producers.inputs(arc, "Atan", 1);
  const auto sides = slope.empty() ? slope : producers.inputs(slope[0], "Div", 2);
  const auto left_half = producers.inputs(where.inputs[1], "Where", 3);
  if (sides.empty() || left_half.empty()) return {};
  std::vector<int> operands{sides[0],
                            sides[1],
                            producers.other_operand(left_half[0], sides[0], "Greater", "Less"),
                            producers.other_operand(where.inputs[0], sides[1], "Less", "Greater"),
                            producers.other_operand(left_half[1], arc, "Add", "Add"),
                            producers.other_operand(left_half[2], arc, "Sub")};
  if (std::find(operands.begin(), operands.end(), kNoValue) != operands.end()) operands.clear();
  return operands;
}

}  // namespace

void recognise_atan2(Code& code) {
  const Producers producers(code);
  for (Instruction& instruction : code.instructions) {
    if (instruction.origin.op_type != "Where" || instruction.inputs.size() != 3) continue;
    const std::vector<int> operands = atan2_operands(producers, instruction);
    if (operands.empty()) continue;
    instruction.inputs.insert(instruction.inputs.end(), operands.begin(), operands.end());
    instruction.define = atan2_if_constants_fit;
  }
}

}  // namespace kiln::onnx
