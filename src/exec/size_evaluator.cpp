#include "exec/size_evaluator.h"

#include "ir/expr/evaluate.h"

namespace kiln::exec {

int SizeEvaluator::add(const Expr& expr) {
  if (const auto known = places_.find(expr); known != places_.end()) return known->second;
  Operation operation{.node = expr.node()};
  if (expr->has_symbol) {
    for (size_t i = 0; i < expr->args.size(); ++i) operation.operands.at(i) = add(expr.arg(i));
  }
  operation.result = static_cast<int>(values_.size());
  values_.push_back(expr->has_symbol ? Scalar{} : kiln::evaluate(expr, {}));
  if (expr->has_symbol) operations_.push_back(operation);
  places_.emplace(expr, operation.result);
  return operation.result;
}

void SizeEvaluator::evaluate(std::span<const int64_t> symbols) {
  for (const auto& [node, result, operands] : operations_) {
    values_[result] = node->op == Op::Symbol
                          ? Scalar{.integer = symbols[node->id]}
                          : apply(*node, values_[operands[0]], values_[operands[1]], values_[operands[2]]);
  }
}

}  // namespace kiln::exec
