// A Loop or Scan whose iterations are all alike is traced once, with the step as a symbol.
#include <algorithm>

#include "device/profile.h"
#include "ir/expr/rewrite.h"
#include "onnx/lower/loop_steps.h"
#include "onnx/trace/trace.h"
#include "tensor/ops.h"

namespace kiln::onnx {
namespace {

void require_alike(bool holds) {
  if (!holds) throw StepsDiffer();
}

/// Its inputs are the next values and its outputs the current ones: the counter, the condition and what is carried.
const Instruction& closing_moves(const Code& code, int test) {
  return code.instructions[code.instructions[test].target - 2];
}

bool is_used(const Code& code, int id) { return code.values[id].last_use >= 0; }

/// A loop's own copies are no node of the model, so they cannot be left to the host.
const Tensor& on_device(const Tensor& tensor) {
  require_alike(tensor && (tensor.dtype() != DType::Float64 || tensor.graph().profile->has_float64));
  return tensor;
}

}  // namespace

void Trace::open_loop(const Expr& iterations) {
  loop_.emplace(graph::RepeatBuilder(graph_, iterations), position_, workspace_.bad_indices.size());
  graph::RepeatBuilder& builder = loop_->builder;
  const std::vector<int>& ids = closing_moves(code_, position_).outputs;
  count({ids[0], 0, 1}, builder.step());
  for (const int id : std::span(ids).subspan(2)) {
    const Tensor initial = is_used(code_, id) ? read(id).tensor : Tensor();
    if (!initial) continue;
    graph_.begin_origin(code_.instructions[position_].origin);
    const auto stride = assumptions_.strides.contains(id) ? assumptions_.strides[id] : 1;
    if (const Expr first = known_integer(id); first.defined() && stride && initial.dtype() != DType::Bool) {
      count(loop_->inductions.emplace_back(id, first, *stride), builder.step());
    } else {
      loop_->carried.push_back(id);
      slots_[id] = {{builder.carry(on_device(initial))}, -1, true};
    }
  }
}

Trace::Outcome Trace::close_loop() {
  if (!check_strides()) return Outcome::Restart;
  graph::RepeatBuilder& builder = loop_->builder;
  const Instruction& moves = closing_moves(code_, loop_->test);
  const Expr last = builder.steps() - 1;
  if (moves.inputs[1] != kNoValue) {
    const Expr goes_on = known_integer(moves.inputs[1]);
    require_alike(goes_on.defined() && graph_.symbols.decide(!eq(goes_on, 0) || eq(builder.step(), last)));
  }
  for (size_t i = 0; i < loop_->carried.size(); ++i) {
    const Tensor now = read(loop_->carried[i]).tensor;
    const Tensor next = read(next_of(loop_->carried[i])).tensor;
    require_alike(next && next.dtype() == now.dtype() && graph::same_shape(graph_.symbols, next.shape(), now.shape()));
    graph_.begin_origin(moves.origin);
    builder.carry_on(i, graph_.map(now.dtype(), now.shape(), next));
  }

  // The axis of each scan output, or -1 for a sequence.
  std::vector<std::pair<int, int>> stacks;
  for (const int id : std::span(moves.outputs).subspan(2)) {
    if (!is_used(code_, id) || read(id).tensor) continue;
    const int definition = code_.values[next_of(id)].definition;
    require_alike(definition > loop_->test);
    const Instruction& appending = code_.instructions[definition];
    const bool is_scan_output = appending.define == loop_steps::stack_slice;
    require_alike(is_scan_output ||
                  (is_appended_to(id, next_of(id)) && read(id).sequence && read(id).sequence->empty()));
    Node::State state = state_for(appending);
    const Node node(state);
    const Tensor item = on_device(node.input(1));
    graph_.begin_origin(moves.origin);
    builder.collect(item, is_scan_output && node.int_attr("reverse") != 0 ? last - builder.step() : builder.step());
    stacks.emplace_back(id, is_scan_output ? graph::resolve_axis(node.int_attr("axis"), item.rank() + 1) : -1);
  }
  const auto checks = std::span(workspace_.bad_indices).subspan(loop_->earlier_checks);
  for (const Tensor& bad_index : checks) builder.collect(bad_index, builder.step());

  graph_.begin_origin(moves.origin);
  const Tensors results = builder.finish();
  auto result = results.begin();
  for (const int id : loop_->carried) slots_[id].value.tensor = *result++;
  for (const auto& [id, axis] : stacks) {
    slots_[id] = {{move_first_axis(*result++, std::max(axis, 0))}, -1, true, axis < 0};
    if (axis < 0) slots_[id].value.sequence.emplace();
  }
  for (Tensor& bad_index : checks) bad_index = take(reduce(Reducer::Max, *result++, {0}), 0, 0);
  for (const Induction& induction : loop_->inductions) count(induction, builder.steps());
  position_ = code_.instructions[loop_->test].target;
  loop_.reset();
  return Outcome::Continue;
}

bool Trace::check_strides() {
  bool are_right = true;
  for (const auto& [id, first, stride] : loop_->inductions) {
    const Tensor now = read(id).tensor;
    const Tensor next = read(next_of(id)).tensor;
    require_alike(next && next.dtype() == now.dtype() && next.shape() == now.shape());
    const Expr value = known_integer(next_of(id));
    const Expr added = value.defined() ? value - known_integer(id) : Expr();
    if (added.defined() && graph_.symbols.holds(eq(added, stride), graph_.symbols.hints())) {
      graph_.symbols.decide(eq(added, stride));
      continue;
    }
    are_right = false;
    const bool has_guess = added.defined() && !assumptions_.strides.contains(id);
    assumptions_.strides[id] = has_guess ? added.integer() : std::nullopt;
  }
  return are_right;
}

int Trace::next_of(int id) const {
  const Instruction& moves = closing_moves(code_, loop_->test);
  return moves.inputs[std::ranges::find(moves.outputs, id) - moves.outputs.begin()];
}

void Trace::count(const Induction& induction, const Expr& step) {
  const Tensor like = read(induction.id).tensor;
  const Expr value = induction.first + step * induction.stride;
  slots_[induction.id] = {{filled(graph_, like.dtype(), like.shape(), value)}, -1, true};
}

Expr Trace::known_integer(int id) {
  const Tensor tensor = read(id).tensor;
  if (!tensor || !(is_signed_integer(tensor.dtype()) || tensor.dtype() == DType::Bool)) return {};
  const std::optional<Exprs> elements = workspace_.folder.elements(tensor.id());
  return elements && elements->size() == 1 ? cast(Type::Index, (*elements)[0]) : Expr();
}

/// Whether all that the body does with a sequence is to add one item at its end.
bool Trace::is_appended_to(int id, int next) const {
  const Instruction& appending = code_.instructions[code_.values[next].definition];
  int64_t uses = 0;
  for (int position = loop_->test; position < code_.instructions[loop_->test].target; ++position) {
    const Instruction& user = code_.instructions[position];
    if (!user.skipped) uses += std::ranges::count(user.inputs, id) + std::ranges::count(user.inputs, next);
  }
  return uses == 2 && appending.origin.op_type == "SequenceInsert" &&
         appending.inputs == std::vector{id, appending.inputs.back()};
}

/// A slice at the step has a size that names it, and yet is the same for all.
void Trace::fix_sizes(int first) {
  const Expr counter = loop_->builder.step() + kSymbolRange.min;
  for (int id = first; id < graph_.size(); ++id) {
    graph::Definition& tensor = graph_[id];
    for (Shape* sizes : {&tensor.shape, &tensor.extents}) {
      for (Expr& size : *sizes) {
        const Expr fixed =
            rewrite(size, [&](const Expr& part) { return part == counter ? Expr(kSymbolRange.min) : Expr(); });
        require_alike(graph_.symbols.equal(std::exchange(size, fixed), fixed));
      }
    }
    const Index vars = graph::vars_over(graph::joined(tensor.shape, tensor.extents));
    for (Expr& part : tensor.body) part = substitute(part, vars);
  }
}

}  // namespace kiln::onnx
