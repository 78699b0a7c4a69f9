// Indices that are not known or proven to be in range are checked by the graph itself, in one more output.
#include <algorithm>
#include <cmath>

#include "ir/expr/evaluate.h"
#include "ir/expr/rewrite.h"
#include "ir/expr/var_allocator.h"
#include "onnx/trace/node_state.h"

namespace kiln::onnx {
namespace {

using graph::Kind;

constexpr int64_t kNoBadIndex = INT64_MIN;
/// Constant indices that take more steps than this to compute are left to the kernels.
constexpr double kMaxHostWork = 1 << 22;
constexpr double kMaxWorkEachRun = 2048;
constexpr int kMaxInlinedMaps = 24;

void require_within(int64_t value, std::string_view what, int64_t low, int64_t high, std::string_view prefix = {}) {
  require(value >= low && value <= high, prefix, "expected ", what, " from ", low, " to ", high, ", got ", value);
}

/// Spells out the maps behind a value, so that the simplifier sees a Clip, and the axes that only repeat it.
Expr inlined(const graph::Graph& graph, const Expr& value, int& budget) {
  return rewrite(value, [&](const Expr& part) {
    if (part.op() != Op::Load) return Expr();
    const graph::Definition& source = graph[part->id];
    if (source.kind != Kind::Map || is_float(source.dtype) || --budget < 0) return part;
    return inlined(graph, substitute(source.body[0], part->args), budget);
  });
}

bool is_proven_within(const graph::Graph& graph, const Expr& value, const Expr& low, const Expr& high) {
  VarAllocator spare({&value, 1});
  const Expr index = replace_loads(value, [&](const Expr& read) {
    const graph::Definition& source = graph[read->id];
    if (source.kind != Kind::Sort || spare.room() == 0) return read;
    return cast(read.type(), spare(source.extents[0]));
  });
  return (index >= low && index <= high).is(1);
}

/// The input of which this is an element, if it is one.
std::optional<int> input_behind(const graph::Graph& graph, Expr value) {
  while (value.op() == Op::Cast && (value.type() == Type::I64 || value.type() == Type::I32)) value = Expr(value.arg(0));
  const bool is_input = value.op() == Op::Load && graph[value->id].kind == Kind::Input && is_integer(value->dtype);
  return is_input ? std::optional(value->id) : std::nullopt;
}

Exprs extremes_of(const Tensor& indices, const Blob& data) {
  const std::shared_ptr<const Bytes> bytes = data.read();
  Range range{INT64_MAX, INT64_MIN};
  for (int64_t i = constant_size(indices.shape()).value_or(0); i-- > 0;) {
    const int64_t index = read_element(indices.dtype(), bytes->data(), i).integer;
    range = {std::min(range.min, index), std::max(range.max, index)};
  }
  return {range.max, range.min};
}

/// The largest of the indices that are out of range, or kNoBadIndex. `element` shows the axes along which they differ.
Tensor bad_index(const Tensor& indices, const Expr& element, const Expr& low, const Expr& high) {
  Shape extents = indices.shape();
  for (int axis = 0; axis < indices.rank(); ++axis) {
    if (!uses_var(element, axis)) extents[axis] = min(extents[axis], 1);
  }
  return indices.graph().reduce(Reducer::Max, DType::Int64, {}, extents, [&](const Index&, const Index& at) {
    const Expr index = cast(Type::I64, indices(at));
    return select(index >= low && index <= high, cast(Type::I64, kNoBadIndex), max(index, kNoBadIndex + 1));
  });
}

}  // namespace

void Node::check_range(const Tensor& indices, std::string_view what, const Expr& low, const Expr& high) const {
  require(is_integer(indices.dtype()), "expected integer indices, got ", indices.dtype());
  Workspace& workspace = state_->workspace;
  const Exprs bounds{low, high};
  if (std::exchange(workspace.checked_indices[indices.id()], bounds) == bounds) return;

  std::optional<Exprs> known = known_elements(indices);
  const Folder::Facts facts = workspace.folder.facts(indices.id());
  if (!known && facts.is_fixed() && facts.work <= kMaxHostWork) {
    known = extremes_of(indices, workspace.folder.data_of(indices.id()));
  }
  if (known) {
    for (const Expr& element : *known) {
      const Expr index = cast(Type::Index, element);
      require_within(symbols().hint(index), what, symbols().hint(low), symbols().hint(high));
      symbols().decide(index >= low && index <= high);
    }
    return;
  }

  int budget = kMaxInlinedMaps;
  const Expr element = inlined(graph(), cast(Type::I64, indices(graph::vars_over(indices.shape()))), budget);
  if (is_proven_within(graph(), element, low, high)) return;
  // The host is quicker than a kernel for an input, and for a few indices. A run that fails the guard gets another
  // plan.
  const std::optional<int> input = input_behind(graph(), element);
  std::optional<InputGuard> guard = guard_range(workspace, input.value_or(indices.id()), low, high,
                                                input            ? INFINITY
                                                : facts.symbolic ? 0
                                                                 : kMaxWorkEachRun);
  if (guard && guard->answer) return workspace.boundary->input_guards.push_back(std::move(*guard));
  const graph::Origin& origin = state_->instruction.origin;
  graph().begin_origin({"IndexCheck", origin.name});
  workspace.bad_indices.push_back(bad_index(indices, element, low, high));
  graph().begin_origin(origin);
  workspace.boundary->index_checks.push_back({label_of(origin) + ": ", what, low, high});
}

// The record holds the index and the number of its check. The earliest check wins, since it may have caused the others.
void add_index_record(Workspace& workspace) {
  if (workspace.bad_indices.empty()) return;
  graph::Graph& graph = *workspace.graph;
  const auto scalar = [&](const Expr& value) {
    return graph.map(DType::Int64, {}, [&](const Index&) { return value; })({});
  };
  graph.begin_origin({"IndexCheck", ""});
  Expr index = workspace.bad_indices[0]({});
  Expr number = cast(Type::I64, 0);
  for (size_t next = 1; next < workspace.bad_indices.size(); ++next) {
    const Expr is_sound = eq(index, kNoBadIndex);
    number = scalar(select(is_sound, cast(Type::I64, next), number));
    index = scalar(select(is_sound, workspace.bad_indices[next]({}), index));
  }
  const Tensor record = graph.map(DType::Int64, {2}, [&](const Index& at) { return select(at[0] < 1, index, number); });
  graph.outputs.push_back(record.id());
}

bool Segment::checks_indices() const { return !boundary->index_checks.empty(); }

std::function<void(const std::byte*)> Segment::index_check(Ints symbols) const {
  return [boundary = boundary, symbols = std::move(symbols)](const std::byte* record) {
    const int64_t index = read_element(DType::Int64, record, 0).integer;
    const auto number = static_cast<uint64_t>(read_element(DType::Int64, record, 1).integer);
    if (index == kNoBadIndex) return;
    require(number < boundary->index_checks.size(), "the GPU did not finish the run");
    const IndexCheck& check = boundary->index_checks[number];
    require_within(index, check.what, evaluate(check.low, symbols).integer, evaluate(check.high, symbols).integer,
                   check.node);
  };
}

}  // namespace kiln::onnx
