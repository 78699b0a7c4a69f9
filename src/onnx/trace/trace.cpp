#include "onnx/trace/trace.h"

#include <algorithm>

#include "device/profile.h"
#include "onnx/read/tensor_reader.h"
#include "onnx/trace/likely_causes.h"
#include "tensor/ops.h"

namespace kiln::onnx {
namespace {

constexpr int kMaxUnrolledTensors = 10'000;
/// A guard on the step is checked for each of them before the run starts.
constexpr int kMaxRepeatedIterations = 1 << 20;
/// Of a host input that is compiled in because something is computed from it.
constexpr int64_t kMaxGuardedElements = 16;

Tensors tensors_in(const Value& value) {
  if (value.sequence) return *value.sequence;
  return value.tensor ? Tensors{value.tensor} : Tensors{};
}

Tensors items_of(const Tensor& stack) {
  Tensors items(stack.graph().symbols.pin(stack.dim(0)));
  for (size_t i = 0; i < items.size(); ++i) items[i] = take(stack, 0, i);
  return items;
}

Ints first_dims(const Tensor& tensor) {
  Ints dims;
  for (const Expr& dim : tensor.shape()) dims.push_back(tensor.graph().symbols.hint(dim));
  return dims;
}

/// Prefixes errors with the node. One that no operator foresaw is most likely due to the inputs, so it lists them.
void naming_node(const Node::State& state, FunctionRef<void()> action) {
  const auto unforeseen = [&](const std::exception& error) {
    std::vector<std::string> inputs;
    for (const Value& input : state.inputs) {
      inputs.push_back(input.tensor     ? cat(input.tensor.dtype(), first_dims(input.tensor))
                       : input.sequence ? "a sequence"
                                        : "nothing");
    }
    fail(label_of(state.instruction.origin), ": cannot be applied to ", join(inputs, ", "), " (", error.what(), ')');
  };
  try {
    action();
  } catch (const InternalError& error) {
    unforeseen(error);
  } catch (const Error& error) {
    fail(label_of(state.instruction.origin), ": ", error.what());
  } catch (const std::logic_error& error) {
    unforeseen(error);
  }
}

void check_shape(const Tensor& tensor) {
  checked_count(first_dims(tensor), "an output");
  for (const Expr& dim : tensor.shape()) {
    if (dim->range.min < 0) tensor.graph().symbols.decide(dim >= 0);
  }
}

Expr single_element(Node::State& state, int position, std::string_view what) {
  const Ints dims = first_dims(Node(state).input(position));
  require(count_of(dims) == 1, "expected one element as the ", what, ", got the shape ", dims);
  return state.needed_elements(position)[0];
}

}  // namespace

Trace::Trace(const Program& program, const Frame& frame, Assumptions& assumptions, bool may_guard_reals,
             const DeviceProfile& profile)
    : program_(program),
      code_(*program.code),
      frame_(frame),
      assumptions_(assumptions),
      may_guard_reals_(may_guard_reals),
      workspace_(frame, assumptions),
      graph_(*workspace_.graph),
      position_(frame.position),
      frame_ids_(code_.live_at(position_)),
      entered_(frame.values.size()) {
  graph_.profile = &profile;
  if (frame_ids_.size() != entered_.size())
    bug("expected a frame of ", frame_ids_.size(), " values, got ", entered_.size());
  for (int value = 0; value < std::ssize(frame_ids_); ++value) {
    slots_[frame_ids_[value]] = {.unread = value, .is_set = true};
    // Asking for each would start the trace again as often.
    if (code_.values[frame_ids_[value]].is_count && frame[{value, 0}].host) assumptions.by_value.insert({value, 0});
  }
}

bool Trace::step() {
  if (outcome_ != Outcome::Continue || position_ == std::ssize(code_.instructions)) return false;
  const Instruction& instruction = code_.instructions[position_];
  try {
    outcome_ = execute(instruction);
  } catch (const ValueNeeded& needed) {
    outcome_ = obtain(instruction, needed.input);
  } catch (const StepsDiffer&) {
    outcome_ = Outcome::Cut;
  } catch (const InternalError&) {
    throw;
  } catch (const Error& error) {
    fail(error.what(), workspace_.overrun, disagreeing_inputs(program_, frame_));
  }
  if (loop_ && outcome_ == Outcome::Cut) {
    assumptions_.irregular_loops.insert(loop_->test);
    outcome_ = Outcome::Restart;
  }
  return true;
}

std::optional<Segment> Trace::result() {
  if (workspace_.entry.learn_from_guards() || outcome_ == Outcome::Restart) return std::nullopt;
  return finish();
}

Trace::Outcome Trace::execute(const Instruction& instruction) {
  if (loop_ && position_ == code_.instructions[loop_->test].target - 2) return close_loop();
  switch (instruction.opcode) {
    case Opcode::Branch:
    case Opcode::LoopTest: return branch(instruction);
    case Opcode::Jump: return jump(instruction);
    case Opcode::Move: move(instruction); break;
    case Opcode::Compute:
      if (!instruction.skipped && compute(instruction) == Outcome::Cut) return Outcome::Cut;
  }
  ++position_;
  return Outcome::Continue;
}

Trace::Outcome Trace::compute(const Instruction& instruction) {
  if (instruction.reads_back && assumptions_.separates_counts && position_ != frame_.position) {
    const int count = slots_[instruction.inputs.back()].unread;
    if (count >= 0 && !entered_[count]) return Outcome::Cut;
  }
  Node::State state = state_for(instruction);
  const int first = graph_.size();
  std::vector<Value> outputs = define(instruction, state);
  if (workspace_.overrun.empty()) workspace_.overrun = overrun_table(Node(state), instruction.origin);

  // What the node leaves to be computed at each run decides where it belongs.
  Folder& folder = workspace_.folder;
  const auto is_left = [&](int id) { return id >= first && !folder.facts(id).is_fixed() && !folder.elements(id); };
  std::vector<int> roots;
  for (const Value& output : outputs) {
    for (const Tensor& tensor : tensors_in(output)) {
      if (is_left(tensor.id())) roots.push_back(tensor.id());
    }
  }
  if (!roots.empty() && !graph_.profile->has_float64) {
    const auto needs_host = [&](int id) { return is_left(id) && folder.facts(id).float64; };
    bool may_need_host = false;
    for (int id = first; id < graph_.size(); ++id) may_need_host = may_need_host || needs_host(id);
    const std::vector<int> cone = may_need_host ? cone_of(graph_, roots, is_left) : std::vector<int>{};
    const bool on_host = std::any_of(cone.begin(), cone.end(), needs_host);
    if (on_host ? has_gpu_nodes_ : !segment_.host_nodes.empty()) return Outcome::Cut;
    if (on_host) segment_.host_nodes.push_back({instruction.origin, "it computes in float64, which WebGPU lacks"});
    has_gpu_nodes_ = !on_host;
  }
  store(instruction, std::move(outputs));
  // Along a chain of insertions, the sequences would take quadratic memory.
  for (const int input : instruction.inputs) {
    if (input != kNoValue && code_.values[input].last_use == position_) slots_[input].value.sequence.reset();
  }
  return Outcome::Continue;
}

void Trace::move(const Instruction& instruction) {
  std::vector<Slot> moved;
  for (const int input : instruction.inputs) {
    const bool is_unread = input != kNoValue && slots_[input].unread >= 0;
    moved.push_back(is_unread ? slots_[input] : Slot{.value = read(input), .is_set = true});
  }
  for (size_t i = 0; i < moved.size(); ++i) slots_[instruction.outputs[i]] = std::move(moved[i]);
}

Trace::Outcome Trace::branch(const Instruction& instruction) {
  Node::State state = state_for(instruction);
  const bool is_loop = instruction.opcode == Opcode::LoopTest;
  bool enters = true;
  Expr counter;
  Expr limit;
  naming_node(state, [&] {
    if (is_loop && Node(state).has_input(1)) {
      counter = cast(Type::Index, single_element(state, 0, "counter"));
      limit = cast(Type::Index, single_element(state, 1, "trip count"));
      enters = graph_.symbols.decide(counter < limit);
    }
    if (enters && (!is_loop || Node(state).has_input(2))) {
      enters = graph_.symbols.decide(cast(Type::Bool, single_element(state, is_loop ? 2 : 0, "condition")));
    }
  });
  const bool may_repeat = enters && limit.defined() && counter.is(0) && !loop_ &&
                          limit->range.max > kMaxUnrolledIterations &&
                          !assumptions_.irregular_loops.contains(position_);
  if (may_repeat && graph_.symbols.decide(limit <= kMaxRepeatedIterations)) open_loop(limit);
  if (!enters) iterations_.erase(position_);
  position_ = enters ? position_ + 1 : instruction.target;
  return Outcome::Continue;
}

Trace::Outcome Trace::jump(const Instruction& instruction) {
  const bool is_forward = instruction.target > position_;
  const bool began_inside = instruction.target <= frame_.position && frame_.position <= position_;
  position_ = instruction.target;
  if (!is_forward) ++workspace_.boundary->laps;
  if (is_forward || (!began_inside && unrolls(position_))) return Outcome::Continue;
  const Instruction& test = code_.instructions[position_];
  awaited_ = test.inputs[2];
  segment_.waiting_node = test.origin;
  return Outcome::Cut;
}

/// Only a loop that is short for every frame is unrolled: a guard on each iteration would make a plan for each count.
bool Trace::unrolls(int test) {
  const auto constant_in = [&](int id, int64_t if_absent) -> std::optional<int64_t> {
    const Tensor tensor = read(id).tensor;
    if (!tensor) return if_absent;
    const std::optional<Exprs> elements = workspace_.folder.elements(tensor.id());
    return elements && elements->size() == 1 ? (*elements)[0].integer() : std::nullopt;
  };
  const std::vector<int>& inputs = code_.instructions[test].inputs;
  const std::optional<int64_t> limit = constant_in(inputs[1], INT64_MAX);
  const std::optional<int64_t> condition = constant_in(inputs[2], 1);
  const int done = ++iterations_[test];
  if (condition == 0 || limit == done) return true;
  const bool may_be_short = limit && (*limit <= kMaxUnrolledIterations || *limit >= INT32_MAX);
  return condition && may_be_short && done < kMaxUnrolledIterations && graph_.size() < kMaxUnrolledTensors;
}

/// Takes by value the host inputs that the value follows from, or else ends the segment to have it read back.
Trace::Outcome Trace::obtain(const Instruction& instruction, int input) {
  Entry& entry = workspace_.entry;
  const int needed = read(instruction.inputs[input]).tensor.id();
  const auto is_variable = [&](int id) { return workspace_.folder.facts(id).variable; };
  std::vector<int> leaves;
  bool by_value = graph_[needed].kind == graph::Kind::Input;
  if (by_value) {
    leaves = {needed};
  } else if (const Folder::Facts facts = workspace_.folder.facts(needed);
             !instruction.reads_back && !facts.random && !facts.looped) {
    by_value = true;
    cone_of(graph_, {needed}, [&](int id) {
      if (!is_variable(id)) return false;
      const graph::Definition& definition = graph_[id];
      const bool is_leaf = definition.kind == graph::Kind::Input;
      if (is_leaf) leaves.push_back(id);
      by_value =
          by_value &&
          constant_size(definition.shape).value_or(INT64_MAX) <= (is_leaf ? kMaxGuardedElements : kMaxKnownElements) &&
          (may_guard_reals_ || !is_leaf || !is_float(definition.dtype));
      return by_value;
    });
  }
  if (by_value && !leaves.empty()) {
    const auto off_host = std::find_if(leaves.begin(), leaves.end(), [&](int id) { return !entry.live(id).host; });
    if (off_host == leaves.end()) {
      for (const int leaf : leaves) entry.take_by_value(leaf);
      return Outcome::Restart;
    }
    entry.expect_off_host(*off_host);
  }
  awaited_ = instruction.inputs[input];
  segment_.waiting_node = instruction.origin;
  return Outcome::Cut;
}

Value Trace::read(int id) {
  if (id == kNoValue) return {};
  Slot& slot = slots_[id];
  if (slot.unread >= 0) return read_frame(slot.unread);
  if (const TensorData* weight = code_.values[id].weight; weight != nullptr && !slot.is_set) {
    graph_.begin_origin({"Weight", weight->name});
    slot = {{graph_.constant(weight->dtype, {weight->dims.begin(), weight->dims.end()}, weight->data)}, -1, true};
  }
  if (!slot.is_set) define_function_of_weights(id);
  if (std::exchange(slot.is_stacked, false)) slot.value = {.sequence = items_of(slot.value.tensor)};
  return slot.value;
}

Value Trace::read_frame(int value) {
  if (entered_[value]) return *entered_[value];
  const int id = frame_ids_[value];
  const int definition = code_.values[id].definition;
  graph_.begin_origin(
      {"Input", definition < 0 ? program_.inputs[id].name : code_.instructions[definition].origin.name});
  return *(entered_[value] = workspace_.entry.enter(value));
}

void Trace::define_function_of_weights(int id) {
  std::vector<int> stack{id};
  while (!stack.empty()) {
    if (slots_[stack.back()].is_set) {
      stack.pop_back();
      continue;
    }
    const Instruction& instruction = code_.instructions.at(code_.values[stack.back()].definition);
    if (!instruction.skipped) bug(label_of(instruction.origin), ": its output is read before it is set");
    const size_t depth = stack.size();
    for (const int input : instruction.inputs) {
      if (input != kNoValue && !slots_[input].is_set && code_.values[input].weight == nullptr) stack.push_back(input);
    }
    if (stack.size() > depth) continue;
    Node::State state = state_for(instruction);
    store(instruction, define(instruction, state));
  }
}

Node::State Trace::state_for(const Instruction& instruction) {
  Node::State state{workspace_, instruction, {}, position_};
  const bool takes_stack = instruction.origin.op_type == "ConcatFromSequence";
  for (const int input : instruction.inputs)
    state.inputs.push_back(takes_stack && input != kNoValue && slots_[input].is_stacked ? slots_[input].value
                                                                                        : read(input));
  return state;
}

std::vector<Value> Trace::define(const Instruction& instruction, Node::State& state) {
  graph_.begin_origin(instruction.origin);
  std::vector<Value> outputs;
  const int first = graph_.size();
  const auto settle = [&](Tensor& tensor) {
    if (!tensor || tensor.id() < first) return;

    check_shape(tensor);
    tensor = workspace_.folder.folded(tensor);
  };
  naming_node(state, [&] {
    outputs = instruction.define(Node(state)).values;
    if (loop_) fix_sizes(first);
    const size_t given = outputs.size();
    outputs.resize(instruction.outputs.size());
    for (size_t i = 0; i < outputs.size(); ++i) {
      if (instruction.outputs[i] == kNoValue) {
        outputs[i] = {};
        continue;
      }
      require(i < given, "expected at most ", given, " outputs, got ", outputs.size());
      settle(outputs[i].tensor);
      if (outputs[i].sequence) std::for_each(outputs[i].sequence->begin(), outputs[i].sequence->end(), settle);
    }
  });
  return outputs;
}

void Trace::store(const Instruction& instruction, std::vector<Value> outputs) {
  for (size_t i = 0; i < outputs.size(); ++i) {
    if (instruction.outputs[i] != kNoValue) slots_[instruction.outputs[i]] = {std::move(outputs[i]), -1, true};
  }
}

Segment Trace::finish() {
  Segment::Boundary& boundary = *workspace_.boundary;
  boundary.start = frame_.position;
  boundary.end = position_;
  boundary.finishes = position_ == std::ssize(code_.instructions);
  for (const int id : code_.live_at(position_)) {
    const int value = static_cast<int>(boundary.recipes.size());
    if (slots_[id].is_stacked) read(id);
    boundary.recipes.push_back(hand_over(slots_[id], value));
    const bool is_new_count = code_.values[id].is_count && slots_[id].unread < 0;
    for (TensorRecipe& tensor : boundary.recipes.back().tensors) tensor.counted_elements |= is_new_count ? 1 : 0;
    if (id != awaited_ && !is_new_count) continue;
    const Tensor tensor = read(id).tensor;
    if (tensor && !workspace_.folder.elements(tensor.id())) segment_.read_back.push_back({value, 0});
  }

  add_index_record(workspace_);
  graph_.inputs.clear();
  for (const int id : cone_of(graph_, graph_.outputs, [&](int id) { return workspace_.folder.facts(id).variable; })) {
    if (graph_[id].kind != graph::Kind::Input) continue;
    graph_.inputs.push_back(id);
    segment_.inputs.push_back(workspace_.entry.place_of(id));
  }
  segment_.graph = workspace_.graph;
  segment_.boundary = workspace_.boundary;
  return std::move(segment_);
}

ValueRecipe Trace::hand_over(const Slot& slot, int value) {
  if (slot.unread >= 0) {
    const std::vector<LiveTensor>& tensors = frame_.values[slot.unread].tensors;
    return {.from = slot.unread, .dynamic_axes = tensors.empty() ? 0 : tensors[0].dynamic_axes};
  }
  ValueRecipe recipe{.kind = slot.value.sequence ? ValueKind::Sequence
                             : slot.value.tensor ? ValueKind::Tensor
                                                 : ValueKind::Nothing};
  for (const Tensor& tensor : tensors_in(slot.value)) {
    recipe.tensors.push_back(hand_over(tensor, {value, static_cast<int>(recipe.tensors.size())}));
  }
  return recipe;
}

TensorRecipe Trace::hand_over(const Tensor& tensor, Place place) {
  TensorRecipe recipe{.dtype = tensor.dtype(), .dims = tensor.shape()};
  Folder& folder = workspace_.folder;
  const graph::Kind kind = tensor.definition().kind;
  const Folder::Facts facts = folder.facts(tensor.id());
  if (kind == graph::Kind::Input) {
    recipe.from = workspace_.entry.place_of(tensor.id());
  } else if (kind == graph::Kind::Constant || (facts.is_fixed() && facts.float64)) {
    recipe.bytes = folder.data_of(tensor.id()).read();
  } else if (std::optional<Exprs> elements = folder.elements(tensor.id())) {
    recipe.elements = std::move(*elements);
  } else {
    graph_.outputs.push_back(tensor.id());
    segment_.outputs.push_back(place);
  }
  recipe.counted_axes = workspace_.entry.counted_among(recipe.dims);
  recipe.counted_elements = workspace_.entry.counted_among(recipe.elements);
  return recipe;
}

}  // namespace kiln::onnx
