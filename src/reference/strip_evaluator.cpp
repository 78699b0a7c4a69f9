#include "reference/strip_evaluator.h"

#include <cstring>

#include "ir/expr/evaluate.h"
#include "ir/expr/rewrite.h"

namespace kiln::reference {
namespace {

constexpr int64_t kOutside = -1;

/// One instruction of the row-major position.
int64_t advanced(int64_t position, int64_t index, int64_t dim, int64_t stride) {
  return position == kOutside || index < 0 || index >= dim ? kOutside : position + index * stride;
}

Scalar element_at(const Array& array, int64_t position) {
  if (position == kOutside) return {};
  if (array.dtype != DType::Float32) return read_element(array.dtype, array.data, position);
  float value = 0;
  std::memcpy(&value, array.data + position * sizeof value, sizeof value);
  return {.real = value};
}

}  // namespace

StripEvaluator::StripEvaluator(std::span<const Expr> roots, int strip_var, int max_lanes, const Arrays& arrays,
                               std::span<const int64_t> symbols)
    : strip_var_(strip_var) {
  ExprMap<int> numbers;
  visit(roots, [&](const Expr& expr) {
    Instruction instruction{.expr = expr, .varies = uses_var(expr, strip_var), .first_value = values_.size()};
    if (expr.op() != Op::Var) {
      for (const Expr& arg : expr->args) instruction.args.push_back(numbers.at(arg));
    }
    if (expr.op() == Op::Load) instruction.array = &arrays.at(expr->id);
    values_.resize(values_.size() + (instruction.varies ? max_lanes : 1));
    if (expr.op() == Op::Const || expr.op() == Op::Symbol) values_.back() = evaluate(expr, symbols);
    numbers.emplace(expr, instructions_.size());
    instructions_.push_back(std::move(instruction));
  });
  for (const Expr& root : roots) roots_.push_back(numbers.at(root));
}

void StripEvaluator::set(int var, int64_t value) {
  if (std::exchange(vars_[var], value) != value) changed_ |= uint64_t{1} << var;
}

void StripEvaluator::run(int lanes) {
  if (lanes != lanes_) changed_ |= uint64_t{1} << strip_var_;
  for (const Instruction& instruction : instructions_) {
    if (lanes_ != 0 && (instruction.expr->vars & changed_) == 0) continue;
    Scalar* out = &values_[instruction.first_value];
    const int count = instruction.varies ? lanes : 1;
    switch (instruction.expr.op()) {
      case Op::Const:
      case Op::Symbol: break;
      case Op::Var:
        for (int lane = 0; lane < count; ++lane) out[lane].integer = vars_[instruction.expr->id] + lane;
        break;
      case Op::Load: run_load(instruction, out, count); break;
      default: run_operation(instruction, out, count);
    }
  }
  changed_ = 0;
  lanes_ = lanes;
}

void StripEvaluator::run_operation(const Instruction& instruction, Scalar* out, int lanes) const {
  const auto operand = [&](size_t position) {
    return strip_of(instruction.args[std::min(position, instruction.args.size() - 1)]);
  };
  const Strip a = operand(0);
  const Strip b = operand(1);
  const Strip c = operand(2);
  const ExprNode& node = *instruction.expr.node();
  // Nearly all the steps of a network are these two, which are several times faster without a call.
  if (node.op == Op::Mul && node.type == Type::F32) {
    for (int lane = 0; lane < lanes; ++lane) out[lane].real = static_cast<float>(a[lane].real * b[lane].real);
  } else if (node.op == Op::Select) {
    for (int lane = 0; lane < lanes; ++lane) out[lane] = a[lane].integer != 0 ? b[lane] : c[lane];
  } else {
    for (int lane = 0; lane < lanes; ++lane) out[lane] = apply(node, a[lane], b[lane], c[lane]);
  }
}

void StripEvaluator::run_load(const Instruction& instruction, Scalar* out, int lanes) const {
  const Array& array = *instruction.array;
  const auto for_axes = [&](bool varying, auto action) {
    int64_t stride = 1;
    for (int axis = static_cast<int>(instruction.args.size()) - 1; axis >= 0; stride *= array.dims[axis--]) {
      if (instructions_[instruction.args[axis]].varies == varying)
        action(strip_of(instruction.args[axis]), array.dims[axis], stride);
    }
  };
  int64_t shared = 0;
  for_axes(false,
           [&](Strip index, int64_t dim, int64_t stride) { shared = advanced(shared, index[0].integer, dim, stride); });
  for (int lane = 0; lane < lanes; ++lane) out[lane].integer = shared;
  for_axes(true, [&](Strip index, int64_t dim, int64_t stride) {
    for (int lane = 0; lane < lanes; ++lane)
      out[lane].integer = advanced(out[lane].integer, index[lane].integer, dim, stride);
  });
  for (int lane = 0; lane < lanes; ++lane) out[lane] = element_at(array, out[lane].integer);
}

}  // namespace kiln::reference
