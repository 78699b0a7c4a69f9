#include "compile/rewrite/sensitivity.h"

#include "ir/expr/rewrite.h"

namespace kiln::compile {
namespace {

bool is_real_comparison(const Expr& value) {
  return (value.op() == Op::Less || value.op() == Op::LessEqual || value.op() == Op::Equal) &&
         is_real(value.arg(0).type());
}

// Whether both arms agree where a comparison with a constant turns, as those of LeakyRelu and Elu do.
bool is_continuous(const Expr& choice) {
  const Expr& test = choice.arg(0);
  if (!is_real_comparison(test)) return false;
  const size_t side = test.arg(0).is_constant() ? 1 : 0;
  const Expr& turn = test.arg(1 - side);
  const auto at_turn = [&](const Expr& arm) {
    const Expr value = rewrite(arm, [&](const Expr& part) { return part == test.arg(side) ? turn : Expr(); });
    return value.op() == Op::Mul && value.arg(1).is(0) ? value.arg(1) : value;
  };
  if (!turn.is_constant()) return false;
  const Expr if_false = at_turn(choice.arg(2));
  return if_false.is_constant() && at_turn(choice.arg(1)).is(if_false->value.real);
}

// The operands of `value` at whose least change it can jump.
Exprs stepping_operands(const Expr& value) {
  Exprs operands;
  const bool skips_condition = value.op() == Op::Select && is_real(value.type()) && is_continuous(value);
  for (size_t position = skips_condition ? 1 : 0; position < value->args.size(); ++position) {
    const Expr& operand = value.arg(position);
    const bool converts = value.op() == Op::Bitcast || (value.op() == Op::Cast && !is_real(value.type()));
    const bool rounds = value.op() == Op::Floor || value.op() == Op::Round || value.op() == Op::Mod;
    if (is_real_comparison(operand) || (is_real(operand.type()) && (converts || rounds))) operands.push_back(operand);
  }
  return operands;
}

// The operand of `value`, if any, for which noise in place of 0 gives a NaN or a huge number.
Expr singular_operand(const Expr& value) {
  if (!is_real(value.type())) return {};
  if (value.op() == Op::Div) return value.arg(1);
  return value.op() == Op::Sqrt || value.op() == Op::Log || value.op() == Op::Pow ? value.arg(0) : Expr();
}

// LogSoftmax compares only to sum more exactly, and the nearest level of a pixel is that of its exact value too.
bool tolerates_noise(const graph::Graph& graph, int origin) {
  return origin >= 0 && (graph.origins[origin].op_type == "LogSoftmax" || graph.origins[origin].op_type == "ToPixels");
}

}  // namespace

std::vector<std::optional<int>> find_sensitive_readers(const Compilation& compilation, const UseAnalysis& analysis) {
  const graph::Graph& graph = compilation.graph;
  std::vector<std::optional<int>> steps(graph.size());
  // Unlike a step, a singularity does not reach back through a sum, or every norm would be one.
  std::vector<std::optional<int>> singularities(graph.size());
  for (const int id : graph.outputs) {
    if (!compilation.is_last_segment) steps[id] = kLaterSegment;
  }
  // What a step reads, the step before has written, so loops take a second sweep.
  std::vector<int> order = analysis.order;
  if (!graph.symbols.counters().empty()) order.insert(order.end(), analysis.order.begin(), analysis.order.end());
  for (auto id = order.rbegin(); id != order.rend(); ++id) {
    const Definition& tensor = graph[*id];
    for (size_t i = 0; tensor.kind == Kind::Repeat && i < tensor.operands.size(); i += 2) {
      if (steps[tensor.operands[i]]) steps[*id] = steps[tensor.operands[i]];
      if (singularities[tensor.operands[i]]) singularities[*id] = singularities[tensor.operands[i]];
    }
    const bool is_sum = tensor.reducer == Reducer::Sum;
    for (const int operand : analysis.operands[*id]) {
      if (steps[*id]) steps[operand] = steps[*id];
      if (singularities[*id] && !is_sum) singularities[operand] = singularities[*id];
    }
    if (steps[*id] || tolerates_noise(graph, tensor.origin)) continue;
    Exprs stepping;
    Exprs singular;
    for (const Expr& part : tensor.body) {
      if (is_real_comparison(part)) stepping.push_back(part);
    }
    visit(tensor.body, [&](const Expr& part) {
      if (!part->has_load) return;
      for (Expr& operand : stepping_operands(part)) stepping.push_back(std::move(operand));
      if (Expr operand = singular_operand(part); operand.defined()) singular.push_back(std::move(operand));
    });
    for (const Expr& read : loads_in(stepping)) steps[read->id] = tensor.origin;
    for (const Expr& read : loads_in(singular)) singularities[read->id] = tensor.origin;
  }
  for (const int id : analysis.order) {
    if (!steps[id]) steps[id] = singularities[id];
  }
  return steps;
}

}  // namespace kiln::compile
