#pragma once

#include "onnx/trace/node_state.h"

namespace kiln::onnx {

/// One attempt at a segment: it interprets instructions, building a graph in place of computing.
class Trace {
 public:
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
  };
  enum class Outcome : uint8_t { Continue, Cut, Restart };

  Outcome execute(const Instruction& instruction);
  Outcome compute(const Instruction& instruction);
  void move(const Instruction& instruction);
  Outcome branch(const Instruction& instruction);
  Outcome jump(const Instruction& instruction);
  bool unrolls(int test);
  Outcome obtain(const Instruction& instruction, int input);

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
  bool may_guard_reals_;
  Workspace workspace_;
  graph::Graph& graph_;
  Segment segment_;
  int position_;
  std::vector<Slot> slots_;
  std::vector<int> frame_ids_;  // this and the next by the frame's values
  std::vector<std::optional<Value>> entered_;
  std::map<int, int> iterations_;  // by the position of a loop's test
  Outcome outcome_ = Outcome::Continue;
  bool has_gpu_nodes_ = false;
  int awaited_ = kNoValue;  // the value to read back
};

}  // namespace kiln::onnx
