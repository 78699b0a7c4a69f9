#include "onnx/ops/folding.h"

#include <algorithm>
#include <unordered_set>

#include "base/error.h"
#include "ir/expr/evaluate.h"
#include "ir/expr/rewrite.h"
#include "reference/reference.h"

namespace kiln::onnx {
namespace {

using graph::Definition;
using graph::Index;
using graph::Kind;

constexpr double kMaxCheapWork = 1 << 16;
constexpr double kMaxFoldingWork = 1 << 28;
constexpr int64_t kMaxSymbolicSteps = 256;
/// Each run evaluates a symbolic element as a tree.
constexpr int kMaxElementNodes = 2000;

bool is_within_budget(const Expr& expr, int& budget) {
  return --budget >= 0 && std::all_of(expr->args.begin(), expr->args.end(),
                                      [&](const Expr& arg) { return is_within_budget(arg, budget); });
}

bool is_simple(const Expr& expr) {
  int budget = kMaxElementNodes;
  return expr.defined() && is_within_budget(expr, budget);
}

Expr select_element(const Exprs& elements, const Expr& position) {
  Expr chosen = elements.back();
  for (int64_t i = std::ssize(elements) - 2; i >= 0; --i) chosen = select(eq(position, i), elements[i], chosen);
  return chosen;
}

Blob fixed_data(const graph::Graph& graph, int id) {
  if (graph[id].kind == Kind::Constant) return graph[id].data;
  return Blob(std::move(reference::evaluate(graph, {&id, 1}, {}, {})[0]));
}

Index point_at(const Definition& definition, int64_t position, int64_t step) {
  Index point = unflatten_index(position, definition.shape);
  for (const Expr& coordinate : unflatten_index(step, definition.extents)) point.push_back(coordinate);
  return point;
}

}  // namespace

std::optional<int64_t> constant_size(const graph::Shape& shape) {
  int64_t size = 1;
  bool is_constant = true;
  for (const Expr& dim : shape) {
    if (dim.is(0)) return 0;
    is_constant = is_constant && dim.is_constant() && !__builtin_mul_overflow(size, dim->value.integer, &size);
  }
  return is_constant && size >= 0 ? std::optional(size) : std::nullopt;
}

Exprs elements_of(DType dtype, const std::byte* data, int64_t count) {
  Exprs elements;
  for (int64_t i = 0; i < count; ++i) elements.push_back(constant(compute_type(dtype), read_element(dtype, data, i)));
  return elements;
}

Bytes bytes_of(DType dtype, const Exprs& elements, std::span<const int64_t> symbols) {
  Bytes bytes(byte_size(dtype, std::ssize(elements)));
  for (int64_t i = 0; i < std::ssize(elements); ++i)
    write_element(dtype, bytes.data(), i, evaluate(elements[i], symbols));
  return bytes;
}

graph::Tensor from_elements(graph::Graph& graph, DType dtype, const graph::Shape& shape, const Exprs& elements) {
  if (std::all_of(elements.begin(), elements.end(), [](const Expr& element) { return element.is_constant(); })) {
    return graph.constant(dtype, shape, Blob(bytes_of(dtype, elements, {})));
  }
  return graph.map(dtype, shape,
                   [&](const Index& index) { return select_element(elements, flatten_index(index, shape)); });
}

std::vector<int> cone_of(const graph::Graph& graph, std::vector<int> roots, FunctionRef<bool(int id)> enters) {
  std::unordered_set<int> seen;
  std::vector<int> cone;
  while (!roots.empty()) {
    const int id = roots.back();
    roots.pop_back();
    if (!seen.insert(id).second) continue;
    cone.push_back(id);
    if (!enters(id)) continue;
    for (const int operand : graph::operands_of(graph[id])) roots.push_back(operand);
  }
  std::sort(cone.begin(), cone.end());
  return cone;
}

Folder::Facts Folder::facts(int id) {
  catch_up();
  return facts_[id];
}

std::optional<Exprs> Folder::elements(int id) {
  catch_up();
  return known(id);
}

graph::Tensor Folder::folded(const graph::Tensor& tensor) {
  const Definition& definition = tensor.definition();
  const Facts own = facts(tensor.id());
  const std::optional<int64_t> size = constant_size(definition.shape);
  if (definition.kind == Kind::Constant || !size) return tensor;
  if (size == 0) return graph_.constant(definition.dtype, definition.shape, {});

  const bool is_closed = definition.kind == Kind::Map && !definition.body[0]->has_load;
  // A vector of reals is rarely a shape, and one formula is better than a choice among its values. A constant of 16
  // bits would round where the formula does not.
  const bool keeps_formula = is_float(definition.dtype) && (own.symbolic ? size > 1 : bits_of(definition.dtype) == 16);
  if (!own.float64 && (keeps_formula || (is_closed && (size > 1 || own.symbolic)))) return tensor;
  const std::optional<Exprs> values = known(tensor.id());
  return values ? from_elements(graph_, definition.dtype, definition.shape, *values) : tensor;
}

Blob Folder::data_of(int id) {
  require(graph_[id].kind == Kind::Constant || facts(id).work <= kMaxFoldingWork,
          "computing a constant takes more than the limit of ", static_cast<int64_t>(kMaxFoldingWork), " steps");
  return fixed_data(graph_, id);
}

void Folder::catch_up() {
  // In order, so that no question recurses over the graph's depth.
  for (int id = static_cast<int>(facts_.size()); id < graph_.size(); ++id) {
    const Facts own = facts_.emplace_back(facts_of(graph_[id]));
    if (own.variable || !own.symbolic) continue;
    if (std::optional<Exprs> values = derive(graph_[id])) elements_[id] = std::move(*values);
  }
}

Folder::Facts Folder::facts_of(const Definition& definition) const {
  Facts facts{.variable = definition.kind == Kind::Input || graph::is_part_of_loop(definition.kind),
              .looped = static_cast<bool>(graph_.symbols.counter_in(definition.body)),
              .float64 = definition.dtype == DType::Float64,
              .work = 1};
  for (const graph::Shape* sizes : {&definition.shape, &definition.extents}) {
    for (const Expr& size : *sizes) {
      facts.symbolic = facts.symbolic || size->has_symbol;
      const bool counts = definition.kind != Kind::Scatter || sizes == &definition.extents;
      if (counts) facts.work *= static_cast<double>(graph_.symbols.hint(size));
    }
  }
  std::vector<int> operands = definition.operands;
  visit(definition.body, [&](const Expr& part) {
    if (part.op() == Op::Load && std::find(operands.begin(), operands.end(), part->id) == operands.end()) {
      operands.push_back(part->id);
    }
    facts.random = facts.random || part == seed_;
    facts.symbolic = facts.symbolic || part->has_symbol;
    facts.float64 = facts.float64 || (part.type() == Type::F64 && !is_uniform(part));
  });
  // A sum over all operands would grow exponentially along a chain of diamonds.
  double deepest = 0;
  for (const int operand : operands) {
    const Facts& other = facts_[operand];
    facts.variable = facts.variable || other.variable;
    facts.random = facts.random || other.random;
    facts.looped = facts.looped || other.looped;
    facts.symbolic = facts.symbolic || other.symbolic;
    deepest = std::max(deepest, other.work);
  }
  facts.variable = facts.variable || facts.random;
  facts.work += deepest;
  return facts;
}

std::optional<Exprs> Folder::known(int id) {
  if (const auto found = elements_.find(id); found != elements_.end()) return found->second;
  const std::optional<int64_t> size = constant_size(graph_[id].shape);
  if (size == 0) return Exprs{};
  if (!size || *size > kMaxKnownElements || !facts_[id].is_fixed() || facts_[id].work > kMaxCheapWork) return {};
  return elements_[id] = elements_of(graph_[id].dtype, fixed_data(graph_, id).read()->data(), *size);
}

Expr Folder::value_at(const Expr& body, const Index& point) {
  bool is_known = true;
  const Expr value = replace_loads(substitute(body, point), [&](const Expr& read) {
    const std::optional<Exprs> values = known(read->id);
    is_known = is_known && values.has_value();
    if (!values || values->empty()) return constant(read.type(), {});
    const Expr position = flatten_index(read->args, graph_[read->id].shape);
    if (!position.is_constant()) return select_element(*values, position);
    return (*values)[std::clamp<int64_t>(position->value.integer, 0, std::ssize(*values) - 1)];
  });
  return is_known ? value : Expr();
}

std::optional<Exprs> Folder::derive(const Definition& composite) {
  const std::optional<int64_t> size = constant_size(composite.shape);
  const std::optional<int64_t> steps = constant_size(composite.extents);
  if (!size || !steps || *size > kMaxKnownElements || *steps > kMaxSymbolicSteps / std::max<int64_t>(*size, 1))
    return {};
  const Definition definition = graph::expand(graph_, composite);
  if (definition.kind != Kind::Map && definition.kind != Kind::Reduce) return {};

  Exprs values;
  for (int64_t position = 0; position < *size; ++position) {
    Expr value = *steps == 0 ? identity_of(*definition.reducer, definition.body[0].type()) : Expr();
    for (int64_t step = 0; step < *steps; ++step) {
      const Expr term = value_at(definition.body[0], point_at(definition, position, step));
      if (!is_simple(term)) return {};
      value = step == 0 ? term : combine(*definition.reducer, value, term);
      if (!is_simple(value)) return {};
    }
    values.push_back(is_float(definition.dtype) ? value : narrow(definition.dtype, value));
  }
  return values;
}

}  // namespace kiln::onnx
