#include <algorithm>
#include <ranges>

#include "onnx/lower/loop_steps.h"
#include "onnx/lower/lowering.h"

namespace kiln::onnx {
namespace {

Values operator+(Values first, const Values& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

Values first_of(const Values& values, size_t count) { return {values.begin(), values.begin() + count}; }
Values after(const Values& values, size_t count) { return {values.begin() + count, values.end()}; }

Attribute int_setting(std::string name, int64_t value) {
  return {.name = std::move(name), .type = Attribute::Type::Int, .ints = {value}};
}

Attribute ints_setting(std::string name, Ints values) {
  return {.name = std::move(name), .type = Attribute::Type::Ints, .ints = std::move(values)};
}

/// Whether a graph makes one value of the other by Identity alone.
bool is_copy(const GraphProto& graph, std::string_view copy, std::string_view original) {
  for (const NodeProto& node : graph.nodes | std::views::reverse) {
    const bool is_identity = node.op_type == "Identity" && node.inputs.size() == 1 && node.outputs.size() == 1;
    if (is_identity && node.outputs[0] == copy) copy = node.inputs[0];
  }
  return copy == original;
}

/// How each of several tensors is scanned or stacked.
struct Directions {
  Ints axes;
  Ints reversed;

  static Directions forward(size_t count) { return {Ints(count), Ints(count)}; }
};

/// What passes from one iteration to the next.
struct LoopState {
  int counter = kNoValue;
  int condition = kNoValue;
  Values carried;
};

/// Lowers one control-flow node.
class ControlFlow {
 public:
  ControlFlow(Lowering& lowering, const Call& call) : lowering_(lowering), call_(call) {}

  Values lower_if() {
    expect(call_.inputs.size() == 1 && call_.inputs[0] != kNoValue, "expected one input, the condition");
    const Values outputs = lowering_.new_values(call_.output_count);
    const auto lower_branch = [&](std::string_view name) {
      const Values results = lowering_.lower_subgraph(call_, name, {});
      expect(results.size() == outputs.size(), "expected ", outputs.size(), " outputs of ", name, ", got ",
             results.size());
      lowering_.emit(call_, Opcode::Move, results, outputs);
    };
    const int branch = lowering_.emit(call_, Opcode::Branch, call_.inputs);
    lower_branch("then_branch");
    const int jump = lowering_.emit(call_, Opcode::Jump, {});
    aim(branch, lowering_.position());
    lower_branch("else_branch");
    aim(jump, lowering_.position());
    return outputs;
  }

  Values lower_loop() {
    const GraphProto& body = call_.subgraph("body");
    Values inputs = call_.inputs;
    inputs.resize(std::max<size_t>(inputs.size(), 2), kNoValue);
    const size_t carried = inputs.size() - 2;
    expect(body.outputs.size() > carried && body.inputs.size() >= 2,
           "expected a body with the iteration number and the condition among its inputs, and the condition and ",
           carried, " carried values among its outputs");
    // As in ONNX Runtime, the body's condition counts even where the node has none.
    const LoopState start{
        .counter = scalar(DType::Int64, 0, is_vector(body.inputs[0])),
        .condition = inputs[1] != kNoValue ? inputs[1] : scalar(DType::Bool, 1, is_vector(body.inputs[1])),
        .carried = after(inputs, 2)};
    const Directions stacks = Directions::forward(body.outputs.size() - 1 - carried);
    const Values outputs = stacking_loop(inputs[0], start, stacks, [&](LoopState& state) {
      const Values results = lowering_.lower_subgraph(
          call_, "body", Values{state.counter, state.condition} + unless_handed_on(state.carried, start.carried));
      state.condition = results[0];
      return after(results, 1);
    });
    return unless_handed_on(outputs, start.carried);
  }

  Values lower_scan() {
    const bool batched = call_.opset < 9;
    expect(!call_.inputs.empty(), "expected inputs");
    const Values inputs = after(call_.inputs, batched ? 1 : 0);
    const int64_t scanned = ints_attribute("num_scan_inputs", 1)[0];
    expect(scanned >= 1 && scanned <= std::ssize(inputs), "expected num_scan_inputs from 1 to ", inputs.size(),
           ", got ", scanned);
    const size_t states = inputs.size() - scanned;
    const size_t results = call_.subgraph("body").outputs.size();
    expect(results >= states, "expected a body with at least ", states, " outputs, got ", results);
    const Directions reads{ints_attribute("scan_input_axes", scanned),
                           ints_attribute(batched ? "directions" : "scan_input_directions", scanned)};
    const Directions stacks{ints_attribute("scan_output_axes", results - states),
                            ints_attribute("scan_output_directions", results - states)};
    if (batched) return batched_scan(inputs, states, reads, stacks);
    return scan(inputs, states, common_extent(after(inputs, states), reads.axes), reads, stacks);
  }

  Values lower_sequence_map() {
    const Values begun = lowering_.compute(call_, loop_steps::begin_sequence_map, call_.inputs, 2);
    const LoopState start{.counter = zero(), .carried = Values(call_.subgraph("body").outputs.size(), begun[1])};
    return loop(begun[0], start, [&](LoopState& state) {
      Values items;
      for (const int input : call_.inputs) items.push_back(step(loop_steps::take_item, {input, state.counter}));
      const Values results = lowering_.lower_subgraph(call_, "body", items);
      for (size_t i = 0; i < results.size(); ++i) {
        state.carried[i] = step(loop_steps::append_item, {state.carried[i], results[i]});
      }
    });
  }

 private:
  /// `values`, but with the initial one wherever the body only hands a carried value on. A weight then stays a weight.
  Values unless_handed_on(Values values, const Values& initial) const {
    const GraphProto& body = call_.subgraph("body");
    const std::vector<ValueInfo> inputs = true_inputs(body);
    // The body takes the counter and the condition first, and gives the condition first.
    for (size_t i = 0; i < initial.size() && 2 + i < inputs.size(); ++i) {
      if (is_copy(body, body.outputs[1 + i].name, inputs[2 + i].name)) values[i] = initial[i];
    }
    return values;
  }

  /// Gives the carried values after the last iteration. `body` replaces them, and the condition, by the next ones.
  Values loop(int limit, const LoopState& start, FunctionRef<void(LoopState&)> body) {
    const auto listed = [](const LoopState& state) { return Values{state.counter, state.condition} + state.carried; };
    const Values slots = lowering_.new_values(2 + start.carried.size());
    lowering_.emit(call_, Opcode::Move, listed(start), slots);
    LoopState state{slots[0], start.condition == kNoValue ? kNoValue : slots[1], after(slots, 2)};
    const int test = lowering_.emit(call_, Opcode::LoopTest, {state.counter, limit, state.condition});
    body(state);
    state.counter = step(loop_steps::increment, {state.counter});
    lowering_.emit(call_, Opcode::Move, listed(state), slots);
    aim(lowering_.emit(call_, Opcode::Jump, {}), test);
    aim(test, lowering_.position());
    return after(slots, 2);
  }

  /// A loop whose body gives the next carried values, then a slice for each stack. Gives the same, stacked.
  Values stacking_loop(int limit, LoopState start, const Directions& stacks, FunctionRef<Values(LoopState&)> body) {
    const size_t carried = start.carried.size();
    const size_t stacked = stacks.axes.size();
    start.carried.resize(carried + stacked, kNoValue);
    Values outputs = loop(limit, start, [&](LoopState& state) {
      const Values so_far = after(state.carried, carried);
      state.carried.resize(carried);
      state.carried = body(state);
      for (size_t i = 0; i < stacked; ++i) {
        int& slice = state.carried[carried + i];
        slice = step(loop_steps::stack_slice, {so_far[i], slice},
                     {int_setting("axis", stacks.axes[i]), int_setting("reverse", stacks.reversed[i])});
      }
    });
    const std::vector<ValueInfo>& declared = call_.subgraph("body").outputs;
    for (size_t i = 0; i < stacked; ++i) {
      outputs[carried + i] =
          finish_stack(outputs[carried + i], stacks.axes[i], declared[declared.size() - stacked + i]);
    }
    return outputs;
  }

  int finish_stack(int stack, int64_t axis, const ValueInfo& slice) {
    Ints dims;
    if (slice.shape) {
      for (const Dimension& dimension : *slice.shape) dims.push_back(std::max<int64_t>(dimension.size, 0));
    }
    return step(loop_steps::finish_stack, {stack},
                {int_setting("axis", axis), ints_setting("shape", dims),
                 int_setting("dtype", static_cast<int64_t>(slice.dtype.value_or(DType::Float32)))});
  }

  Values scan(const Values& inputs, size_t states, int length, const Directions& reads, const Directions& stacks) {
    return stacking_loop(
        length, {.counter = zero(), .carried = first_of(inputs, states)}, stacks, [&](LoopState& state) {
          return lowering_.lower_subgraph(call_, "body",
                                          state.carried + slices(after(inputs, states), state.counter, length, reads));
        });
  }

  /// Opset 8 scans each entry of a batch, to a length of its own.
  Values batched_scan(const Values& inputs, size_t states, const Directions& reads, const Directions& stacks) {
    const Directions by_entry = Directions::forward(inputs.size());
    const int entries = common_extent(inputs, by_entry.axes);
    const Directions outputs = Directions::forward(states + stacks.axes.size());
    return stacking_loop(entries, {.counter = zero()}, outputs, [&](LoopState& state) {
      const Values entry = slices(inputs, state.counter, entries, by_entry);
      const int longest = common_extent(after(entry, states), reads.axes);
      const int lengths = call_.inputs[0];
      const int length = lengths == kNoValue ? longest : slices({lengths}, state.counter, entries, by_entry)[0];
      Values results = scan(entry, states, length, reads, stacks);
      for (size_t i = states; i < results.size(); ++i) results[i] = step(loop_steps::pad_stack, {results[i], longest});
      return results;
    });
  }

  int common_extent(const Values& tensors, const Ints& axes) {
    return step(loop_steps::common_extent, tensors, {ints_setting("axes", axes)});
  }

  Values slices(Values tensors, int counter, int length, const Directions& reads) {
    for (size_t i = 0; i < tensors.size(); ++i) {
      tensors[i] = step(loop_steps::take_slice, {tensors[i], counter, length},
                        {int_setting("axis", reads.axes[i]), int_setting("reverse", reads.reversed[i])});
    }
    return tensors;
  }

  int step(OperatorFn define, Values inputs, std::initializer_list<Attribute> settings = {}) {
    Call call{.origin = call_.origin};
    for (const Attribute& setting : settings) {
      const Attribute& kept = lowering_.code().made_attributes.emplace_back(setting);
      call.attributes.push_back({kept.name, &kept});
    }
    return lowering_.compute(call, define, std::move(inputs), 1)[0];
  }

  static bool is_vector(const ValueInfo& info) { return info.shape && info.shape->size() == 1; }

  int scalar(DType dtype, int64_t value, bool as_vector) {
    Bytes bytes(byte_size(dtype, 1));
    write_element(dtype, bytes.data(), 0, {.integer = value});
    return lowering_.new_value(&lowering_.code().made_tensors.emplace_back(
        TensorData{call_.origin.name, dtype, Ints(as_vector ? 1 : 0, 1), Blob(std::move(bytes))}));
  }

  int zero() { return scalar(DType::Int64, 0, false); }
  void aim(int instruction, int target) { lowering_.code().instructions[instruction].target = target; }

  /// Zeros where it is missing.
  Ints ints_attribute(std::string_view name, size_t count) const {
    const int found = call_.find(name);
    if (found < 0) return Ints(count);
    const Attribute& given = *call_.attributes[found].attribute;
    const Ints values = given.strings.empty() ? given.ints : Ints();
    expect(values.size() == count, "attribute \"", name, "\": expected ", count, " integers, got ", values.size());
    return values;
  }

  template <class... Parts>
  void expect(bool condition, const Parts&... parts) const {
    if (!condition) fail(label_of(call_.origin), ": ", parts...);
  }

  Lowering& lowering_;
  const Call& call_;
};

}  // namespace

std::optional<Values> lower_control_flow(Lowering& lowering, const Call& call) {
  ControlFlow flow(lowering, call);
  const std::string& op_type = call.origin.op_type;
  if (op_type == "If") return flow.lower_if();
  if (op_type == "Loop") return flow.lower_loop();
  if (op_type == "Scan") return flow.lower_scan();
  if (op_type == "SequenceMap") return flow.lower_sequence_map();
  return std::nullopt;
}

}  // namespace kiln::onnx
