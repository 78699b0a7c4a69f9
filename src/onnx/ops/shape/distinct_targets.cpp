// Updates have distinct targets if an update's index can be recovered from its target, one axis after another.
#include "onnx/ops/shape/distinct_targets.h"

#include <algorithm>

#include "ir/expr/rewrite.h"
#include "onnx/ops/folding.h"
#include "reference/reference.h"

namespace kiln::onnx::ops {
namespace {

constexpr int kMostOpenedTensors = 64;
constexpr int kMostDepth = 24;
/// Of the points that the host goes through, and of each tensor that it computes for them.
constexpr int64_t kMostTabulated = 1 << 20;

/// How much an integer grows with each step of a Var, where that is the same everywhere. Undefined otherwise.
Expr slope_along(const Expr& value, const Expr& step, int depth = kMostDepth) {
  if (!uses_var(value, step->id)) return 0;
  if (value == step) return 1;
  // What wraps round in 64 bits, or in a 32-bit index, is out of range.
  if (depth == 0 || (value.type() != Type::Index && value.type() != Type::I32 && value.type() != Type::I64)) return {};
  const auto slope = [&](size_t position) { return slope_along(value.arg(position), step, depth - 1); };
  if (value.op() == Op::Cast) return slope(0);
  if (value.op() != Op::Add && value.op() != Op::Sub && value.op() != Op::Mul) return {};
  const Expr left = slope(0);
  const Expr right = left.defined() ? slope(1) : Expr();
  if (!right.defined()) return {};
  if (value.op() != Op::Mul) return binary(value.op(), left, right);
  const Expr& factor = value.arg(left.is(0) ? 0 : 1);
  return is_uniform(factor) ? (left + right) * cast(Type::Index, factor) : Expr();
}

class Proof {
 public:
  Proof(const Tensor& updates, const Index& target, const Shape& shape)
      : graph_(updates.graph()), steps_(vars_over(updates.shape())), differing_(opened(updates(steps_))->vars) {
    for (size_t axis = 0; axis < target.size(); ++axis) {
      opened_ = 0;
      const Expr& position = target[axis];
      const bool wraps = position.op() == Op::Select && position.arg(1) == position.arg(2) + shape[axis];
      coordinates_.push_back({opened(wraps ? position.arg(2) : position), wraps ? shape[axis] : Expr()});
    }
  }

  bool run() {
    while ((differing_ & ~recovered_) != 0) {
      const uint64_t before = recovered_;
      for (const Coordinate& coordinate : coordinates_) {
        if (is_injective(coordinate)) recovered_ |= coordinate.value->vars;
      }
      if (recovered_ == before) recover_from_tables();
      if (recovered_ == before) return false;
    }
    return true;
  }

 private:
  struct Coordinate {
    Expr value;
    /// What is added to a negative value, if anything is.
    Expr period;
  };

  /// With the Maps and Concats that it reads written out.
  Expr opened(const Expr& value, int depth = kMostDepth) {
    return replace_loads(value, [&](const Expr& read) {
      const Kind kind = graph_[read->id].kind;
      if ((kind != Kind::Map && kind != Kind::Concat) || depth == 0 || ++opened_ > kMostOpenedTensors)
        return graph_.tensor(read->id)(read->args);
      return opened(substitute(expand(graph_, graph_[read->id]).body[0], read->args), depth - 1);
    });
  }

  Exprs steps_in(uint64_t vars) const {
    Exprs steps = steps_;
    std::erase_if(steps, [&](const Expr& step) { return (step->vars & vars) == 0; });
    return steps;
  }

  /// In the Vars that are not recovered yet.
  bool is_injective(const Coordinate& coordinate) {
    Expr value = coordinate.value;
    while (value.op() == Op::Cast && !is_real(value.arg(0).type())) value = Expr(value.arg(0));
    if (value.op() == Op::Load && graph_[value->id].kind == Kind::Sort) {
      const auto is_known = [&](const Expr& position) { return (position->vars & ~recovered_) == 0; };
      return std::all_of(value->args.begin(), value->args.end() - 1, is_known) && is_injective({value->args.back()});
    }
    // Each Var must be a digit: its stride is more than the span of those after it.
    Symbols& symbols = graph_.symbols;
    const Exprs steps = steps_in(value->vars & ~recovered_);
    Expr span = 0;
    Expr holds = true;
    for (auto step = steps.rbegin(); step != steps.rend(); ++step) {
      const Expr slope = slope_along(value, *step);
      if (!slope.defined()) return false;
      holds = holds && abs(slope) > span;
      span = span + abs(slope) * (step->arg(0) - 1);
    }
    if (coordinate.period.defined() && value->range.min < 0) holds = holds && span < coordinate.period;
    return !steps.empty() && symbols.hint(holds) != 0 && symbols.decide(holds);
  }

  bool is_small_constant(const Expr& value) const {
    std::vector<int> roots;
    for (const Expr& read : loads_in(value)) roots.push_back(read->id);
    bool result = !value->has_symbol;
    cone_of(graph_, roots, [&](int id) {
      const Definition& tensor = graph_[id];
      const auto has_symbol = [](const Expr& part) { return part->has_symbol; };
      result = result && tensor.kind != Kind::Input && std::ranges::none_of(tensor.body, has_symbol) &&
               constant_size(joined(tensor.shape, tensor.extents)).value_or(INT64_MAX) <= kMostTabulated;
      return result;
    });
    return result;
  }

  static Shape extents_of(const Exprs& steps) {
    Shape extents;
    for (const Expr& step : steps) extents.push_back(step.arg(0));
    return extents;
  }

  static Expr at_point(const Expr& value, const Exprs& steps, const Index& point) {
    Exprs values(kMaxVars);
    for (size_t i = 0; i < steps.size(); ++i) values[steps[i]->id] = point[i];
    return substitute(value, values);
  }

  /// A coordinate's values at each point of its Vars, but for a common offset. Empty where the host cannot know them.
  Ints table_of(const Coordinate& coordinate) {
    const Exprs steps = steps_in(coordinate.value->vars);
    const Shape extents = extents_of(steps);
    const int64_t count = constant_size(extents).value_or(INT64_MAX);
    Ints table;
    if (count <= kMostTabulated && is_small_constant(coordinate.value)) {
      const auto element = [&](const Index& at) { return at_point(coordinate.value, steps, at); };
      const int id = graph_.map(DType::Int64, extents, element).id();
      const Bytes bytes = std::move(reference::evaluate(graph_, {&id, 1}, {}, {})[0]);
      for (int64_t i = 0; i < count; ++i) {
        const int64_t position = read_element(DType::Int64, bytes.data(), i).integer;
        const bool wraps = position < 0 && coordinate.period.defined();
        if (wraps && !coordinate.period.is_constant()) return {};
        table.push_back(wraps ? position + coordinate.period->value.integer : position);
      }
    } else if (count <= kMaxKnownElements) {
      // Shape arithmetic arrives as a list of its elements.
      const Expr first = at_point(coordinate.value, steps, unflatten_index(0, extents));
      for (int64_t i = 0; i < count; ++i) {
        const Expr position = at_point(coordinate.value, steps, unflatten_index(i, extents));
        const std::optional<int64_t> offset = (position - first).integer();
        if (!offset || position->range.min < 0) return {};
        table.push_back(*offset);
      }
    }
    return table;
  }

  /// Tries all the coordinates that the host can list, together.
  void recover_from_tables() {
    std::vector<std::pair<uint64_t, Ints>> tables;
    uint64_t vars = 0;
    for (const auto& coordinate : coordinates_) {
      if ((coordinate.value->vars & ~recovered_) == 0) continue;
      Ints table = table_of(coordinate);
      if (table.empty()) continue;
      vars |= coordinate.value->vars;
      tables.emplace_back(coordinate.value->vars, std::move(table));
    }
    const Exprs steps = steps_in(vars);
    const int64_t count = constant_size(extents_of(steps)).value_or(INT64_MAX);
    if (count > kMostTabulated) return;
    // The number of a point among those of some of its Vars.
    const auto restricted = [&](int64_t point, uint64_t kept) {
      int64_t number = 0;
      int64_t stride = count;
      for (const Expr& step : steps) {
        const int64_t extent = step.arg(0)->value.integer;
        stride /= extent;
        if ((step->vars & kept) != 0) number = number * extent + point / stride % extent;
      }
      return number;
    };
    // Points with equal targets have equal hashes, and a collision only costs the proof.
    std::vector<uint64_t> hashes;
    for (int64_t point = 0; point < count; ++point) {
      uint64_t& hash = hashes.emplace_back(restricted(point, recovered_));
      for (const auto& [used, table] : tables) hash = hash * 0x9e3779b97f4a7c15 + table[restricted(point, used)];
    }
    std::ranges::sort(hashes);
    if (std::ranges::adjacent_find(hashes) == hashes.end()) recovered_ |= vars;
  }

  Graph& graph_;
  Index steps_;
  int opened_ = 0;
  /// The Vars along which updates may differ, and those that equal targets are known to agree in.
  uint64_t differing_;
  uint64_t recovered_ = 0;
  std::vector<Coordinate> coordinates_;
};

}  // namespace

bool is_order_immaterial(const Tensor& updates, const Index& target, const Shape& shape) {
  return Proof(updates, target, shape).run();
}

}  // namespace kiln::onnx::ops
