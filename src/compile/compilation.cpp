#include "compile/compilation.h"

#include <algorithm>

#include "base/text.h"
#include "ir/expr/rewrite.h"

namespace kiln::compile {
namespace {

bool has_symbol(const Definition& tensor) {
  const auto any = [](const Exprs& list) {
    return std::any_of(list.begin(), list.end(), [](const Expr& expr) { return expr->has_symbol; });
  };
  return any(tensor.shape) || any(tensor.extents) || any(tensor.body);
}

std::vector<int> cached_operands(const Definition& tensor, TensorInfo& info) {
  if (!tensor.operands.empty()) return graph::operands_of(tensor);
  if (info.analysed_body != tensor.body) {
    info.analysed_body = tensor.body;
    info.loaded = graph::operands_of(tensor);
  }
  return info.loaded;
}

}  // namespace

TensorInfo& Compilation::info(int id) {
  if (infos.size() <= id) infos.resize(graph.size());
  return infos[id];
}

double Compilation::count(const Exprs& extents) const {
  double points = 1;
  for (const Expr& extent : extents) points *= static_cast<double>(graph.symbols.hint(extent));
  return points;
}

std::string Compilation::name(int origin) const {
  if (origin < 0) return "";
  const graph::Origin& source = graph.origins[origin];
  return source.name.empty() ? source.op_type : cat(source.op_type, ' ', source.name);
}

void Compilation::refuse(int id, std::string reason) {
  plan.refusals.push_back({name(graph[id].origin), std::move(reason)});
}

void Compilation::redefine(int id, Expr body) {
  Definition& tensor = graph[id];
  if (!is_float(tensor.dtype)) body = narrow(tensor.dtype, body);
  tensor = {.dtype = tensor.dtype, .shape = tensor.shape, .body = {std::move(body)}, .origin = tensor.origin};
}

int Compilation::copy_of(int id) {
  const Definition& source = graph[id];
  const Expr element = load(id, source.dtype, axes_of(source));
  return graph.add({.dtype = source.dtype, .shape = source.shape, .body = {element}, .origin = source.origin}).id();
}

Expr Compilation::extract(const Expr& value, const Exprs& vars, DType dtype, int origin) {
  const Exprs shape = plan::extents_of(vars);
  Exprs renamed(kMaxVars);
  for (int axis = 0; axis < vars.size(); ++axis) renamed[vars[axis]->id] = var(axis, shape[axis]);
  const Expr body = cast(compute_type(dtype), substitute(value, renamed));
  const int id = graph.add({.dtype = dtype, .shape = shape, .body = {body}, .origin = origin}).id();
  return cast(value.type(), load(id, dtype, vars));
}

UseAnalysis::UseAnalysis(Compilation& compilation)
    : operands(compilation.graph.size()),
      consumers(compilation.graph.size()),
      is_output(compilation.graph.size()),
      is_constant(compilation.graph.size()),
      is_dequantised(compilation.graph.size()),
      loops(compilation.graph.size()) {
  const graph::Graph& graph = compilation.graph;
  std::vector<int> pending;
  const auto use = [&](int id) {
    if (consumers[id]++ == 0) pending.push_back(id);
  };
  for (const int id : graph.outputs) {
    is_output[id] = true;
    use(id);
  }
  while (!pending.empty()) {
    const int id = pending.back();
    pending.pop_back();
    operands[id] = cached_operands(graph[id], compilation.info(id));
    for (const int operand : operands[id]) use(operand);
  }

  std::vector<bool> placed(graph.size());
  std::vector<size_t> next_operand(graph.size());
  for (int first = 0; first < graph.size(); ++first) {
    if (consumers[first] > 0 && !placed[first]) pending.push_back(first);
    while (!pending.empty()) {
      const int id = pending.back();
      if (next_operand[id] < operands[id].size()) {
        if (const int operand = operands[id][next_operand[id]++]; !placed[operand]) pending.push_back(operand);
        continue;
      }
      pending.pop_back();
      placed[id] = true;
      order.push_back(id);
    }
  }

  for (const int id : order) {
    const Definition& tensor = graph[id];
    // An output is written at every run, whatever it depends on.
    bool constant =
        tensor.kind != Kind::Input && !has_symbol(tensor) && !is_output[id] && compilation.info(id).patch.empty();
    bool dequantised = tensor.kind == Kind::Constant && !is_float(tensor.dtype) && bits_of(tensor.dtype) <= 16;
    for (const int operand : operands[id]) {
      constant = constant && is_constant[operand];
      dequantised = dequantised || is_dequantised[operand];
    }
    is_constant[id] = constant;
    is_dequantised[id] = constant && dequantised;

    loops[id] = graph::loop_of(graph, id, operands[id], [&](int operand) { return loops[operand]; });
    // Each step writes its slices, and the base that its Scatter overwrites, even if they are the same each time.
    if (tensor.kind != Kind::Repeat && tensor.kind != Kind::Scatter) continue;
    for (const int part : tensor.operands) {
      if (compilation.info(part).alias.tensor >= 0)
        loops[part] = tensor.kind == Kind::Repeat ? graph.symbols.counter_in(tensor.body) : loops[id];
    }
  }
}

bool UseAnalysis::is_known_at_load(const Expr& value) const {
  const Exprs loads = loads_in(value);
  const auto is_known = [&](const Expr& read) { return read->id < is_constant.size() && is_constant[read->id]; };
  return !value->has_symbol && std::all_of(loads.begin(), loads.end(), is_known);
}

Exprs axes_of(const Definition& definition) { return graph::vars_over(definition.shape); }

Exprs reduce_axes_of(const Definition& definition) {
  return graph::vars_over(definition.extents, static_cast<int>(definition.shape.size()));
}

Exprs vars_used(const Exprs& vars, const Expr& value) {
  Exprs used;
  for (const Expr& candidate : vars) {
    if (depends_on(value, candidate)) used.push_back(candidate);
  }
  return used;
}

Exprs vars_used(const Definition& definition, const Expr& value) {
  Exprs vars = axes_of(definition);
  for (Expr& step : reduce_axes_of(definition)) vars.push_back(std::move(step));
  return vars_used(vars, value);
}

bool is_pointwise(const graph::Graph& graph, const Definition& reader, const Expr& load) {
  if (graph[load->id].shape != reader.shape) return false;
  for (size_t axis = 0; axis < reader.shape.size(); ++axis) {
    const Expr& position = load.arg(axis);
    if (reader.shape[axis].is(1) ? !position.is(0) : position.op() != Op::Var || position->id != axis) return false;
  }
  return true;
}

bool fits_bindings(Compilation& compilation, const plan::Kernel& kernel) {
  const Target& target = compilation.target;
  std::vector<int> owners;
  Expr holds = true;
  for (const int id : buffers_of(kernel)) {
    const int owner = compilation.owner_of(id);
    if (std::ranges::count(owners, owner) > 0) continue;
    owners.push_back(owner);
    // Padding at most doubles a buffer.
    const Definition& tensor = compilation.graph[owner];
    holds = holds && product(tensor.shape) * (std::max(bits_of(tensor.dtype), 32) / 4) <= target.max_binding_bytes;
  }
  return std::ssize(owners) <= target.max_bindings && compilation.graph.symbols.decide(holds);
}

DType dtype_for(Type type) {
  switch (type) {
    case Type::Bool: return DType::Bool;
    case Type::Index:
    case Type::I32: return DType::Int32;
    case Type::U32: return DType::Uint32;
    case Type::I64: return DType::Int64;
    case Type::U64: return DType::Uint64;
    case Type::F64: return DType::Float64;
    default: return DType::Float32;
  }
}

}  // namespace kiln::compile
