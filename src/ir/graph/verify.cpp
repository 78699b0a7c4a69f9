#include "ir/graph/verify.h"

#include <algorithm>

#include "base/error.h"
#include "ir/expr/rewrite.h"

namespace kiln::graph {
namespace {

void verify_id(const Graph& graph, int id) { require(id >= 0 && id < graph.size(), "there is no tensor t", id); }

bool has_fitting_parts(const Definition& tensor) {
  const size_t terms = tensor.body.size();
  const size_t operands = tensor.operands.size();
  switch (tensor.kind) {
    case Kind::Input:
    case Kind::Constant: return terms == 0 && operands == 0;
    case Kind::Map: return terms == 1 && operands == 0 && tensor.extents.empty();
    case Kind::Sort: return terms == 1 && operands == 0 && tensor.extents.size() == 1;
    case Kind::Reduce:
    case Kind::Scan: return terms == 1 && operands == 0 && tensor.reducer;
    case Kind::Contract: return terms == 2 && operands == 0;
    case Kind::Concat: return terms == 0 && operands > 0;
    case Kind::Scatter: return terms == 1 + tensor.shape.size() && operands == 1;
    case Kind::Suppress: return terms == 3 && tensor.extents.size() == 2;
    case Kind::LoopBuffer: return terms == 1 && operands <= 1;
    case Kind::Repeat: return terms >= 1 && operands == 2 * (terms - 1);
    case Kind::LoopOutput: return terms == 1 && operands == 2;
    default: return terms >= 6 && tensor.extents.size() == 2;
  }
}

void verify_definition(const Graph& graph, const Definition& tensor) {
  require(has_fitting_parts(tensor), "its parts do not fit its kind");
  Exprs extents = tensor.shape;
  extents.insert(extents.end(), tensor.extents.begin(), tensor.extents.end());
  for (const Expr& extent : extents) require(extent.type() == Type::Index && is_uniform(extent), extent, " is no size");
  for (const int operand : tensor.operands) verify_id(graph, operand);
  if (tensor.kind == Kind::Map)
    require(tensor.body[0].type() == compute_type(tensor.dtype), "its formula does not compute in its type");
  const Exprs vars = vars_over(extents);
  visit(tensor.body, [&](const Expr& part) {
    if (part.op() == Op::Load) verify_load(graph, part);
    if (part.op() == Op::Var)
      require(std::ranges::count(vars, part) > 0, part, " below ", part.arg(0), " is none of its axes");
    if (is_kernel_result(part.op()))
      require(part.op() == Op::AttentionScore && tensor.kind == Kind::Attention, part, " exists only in a kernel");
  });
}

}  // namespace

void verify_load(const Graph& graph, const Expr& read) {
  verify_id(graph, read->id);
  const Definition& source = graph[read->id];
  require(read->args.size() == source.shape.size() && read->dtype == source.dtype, read, " reads ", source.dtype,
          source.shape, " as ", read->dtype, " of rank ", read->args.size());
}

void verify(const Graph& graph) {
  enum class State : uint8_t { Unseen, Open, Done };
  std::vector<State> states(graph.size());
  // Depth first, without recursion, since graphs are deep. A tensor stays on the stack while it is open.
  std::vector<int> stack = graph.outputs;
  for (const int id : stack) verify_id(graph, id);
  while (!stack.empty()) {
    const int id = stack.back();
    if (states[id] != State::Unseen) {
      states[id] = State::Done;
      stack.pop_back();
      continue;
    }
    states[id] = State::Open;
    try {
      verify_definition(graph, graph[id]);
      for (const int operand : operands_of(graph[id])) {
        require(states[operand] != State::Open, "it depends on itself");
        if (states[operand] == State::Unseen) stack.push_back(operand);
      }
    } catch (const Error& error) {
      fail(describe(graph, id), ": ", error.what());
    }
  }
}

}  // namespace kiln::graph
