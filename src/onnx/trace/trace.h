#pragma once

#include "ir/graph/repeat.h"
#include "onnx/trace/node_state.h"

namespace kiln::onnx {

/// One attempt at a segment: it interprets instructions, building a graph in place of computing.
class Trace {
 public:
  static constexpr int kMaxUnrolledIterations = 32;

  /// `may_guard_reals` allows compiling in host inputs of real type that a needed value is computed from.
  Trace(const Program& program, const Frame& frame, Assumptions& assumptions, bool may_guard_reals,
        const DeviceProfile& profile);

  /// Interprets one instruction, and returns false if the segment had none left.
  bool step();
  /// After the last step. Nothing where it has added to the assumptions, and the trace must start again.
  std::optional<Segment> result();

 private:
  struct Slot {
    Value value;
    /// The value of the frame that this still is, if it has not been read.
    int unread = -1;
    bool is_set = false;
    /// Whether it is a sequence that a loop has made, and holds its items as one tensor until they are asked for.
    bool is_stacked = false;
  };
  /// A carried integer that each iteration adds a constant to, so that it is known from the step.
  struct Induction {
    int id = 0;
    Expr first;
    int64_t stride = 0;
  };
  /// The Loop or Scan whose body is being traced, once for all iterations.
  struct OpenLoop {
    graph::RepeatBuilder builder;
    int test = 0;
    size_t earlier_checks = 0;
    /// The values that the builder carries, and those that count.
    std::vector<int> carried;
    std::vector<Induction> inductions;
  };
  enum class Outcome : uint8_t { Continue, Cut, Restart };

  Outcome execute(const Instruction& instruction);
  Outcome compute(const Instruction& instruction);
  void move(const Instruction& instruction);
  Outcome branch(const Instruction& instruction);
  Outcome jump(const Instruction& instruction);
  bool unrolls(int test);
  Outcome obtain(const Instruction& instruction, int input);

  // In trace_loop.cpp. They throw StepsDiffer where the iterations cannot share a body.
  /// At the test before the first iteration.
  void open_loop(const Expr& iterations);
  /// In place of the moves at the body's end.
  Outcome close_loop();
  /// Whether the carried integers count as assumed. If not, it corrects the assumptions.
  bool check_strides();
  /// What the body gives as the next of a carried value.
  int next_of(int id) const;
  void count(const Induction& induction, const Expr& step);
  /// The one element of a tensor of signed integers or bools, or else undefined.
  Expr known_integer(int id);
  bool is_appended_to(int id, int next) const;
  /// Of the tensors from `first` on.
  void fix_sizes(int first);

  Value read(int id);
  Value read_frame(int value);
  void define_function_of_weights(int id);
  std::vector<Value> define(const Instruction& instruction, Node::State& state);
  Node::State state_for(const Instruction& instruction);
  void store(const Instruction& instruction, std::vector<Value> outputs);

  Segment finish();
  ValueRecipe hand_over(const Slot& slot, int value);
  TensorRecipe hand_over(const Tensor& tensor, Place place);

  const Program& program_;
  const Code& code_;
  const Frame& frame_;
  Assumptions& assumptions_;
  bool may_guard_reals_;
  Workspace workspace_;
  graph::Graph& graph_;
  Segment segment_;
  int position_;
  /// By value. A segment may see few of a program's.
  std::unordered_map<int, Slot> slots_;
  std::vector<int> frame_ids_;  // this and the next by the frame's values
  std::vector<std::optional<Value>> entered_;
  std::map<int, int> iterations_;  // by the position of a loop's test
  std::optional<OpenLoop> loop_;
  Outcome outcome_ = Outcome::Continue;
  bool has_gpu_nodes_ = false;
  int awaited_ = kNoValue;  // the value to read back
};

}  // namespace kiln::onnx
