#pragma once

#include "checks/comparison.h"
#include "checks/feed.h"
#include "checks/probes.h"

namespace kiln::runtime {

/// Compares a session with the CPU frame by frame. The CPU gets the state that the session made, so that rounding does
/// not build up. After a mismatch, it bisects the model: each probe is fused and laid out like the whole up to its end.
class Verifying final : public Script {
 public:
  /// A trial with state needs all outputs.
  Verifying(const Session& session, Trial trial, std::vector<int> outputs = {});

  Verification take() { return std::move(result_); }

 private:
  void check_frame(int frame);
  /// Gives the program's outputs in the failed frame, from a new session like this one and from the CPU.
  void replay(const onnx::Program& program, const std::function<void(bool differs)>& done);
  void on_cpu(const onnx::Program& program, const Receiver& done);
  /// The first stretch that diverges is from `low` to `high`.
  void bisect(size_t low, size_t high);
  void find_cause(size_t diverging);
  void blame(const Stretch& stretch, Verification::Cause cause);

  Session session_;
  std::vector<int> outputs_;
  onnx::Program program_;
  Judge judge_;
  Feed feed_;
  /// The inputs of each frame so far.
  std::vector<Tensors> frames_;
  std::vector<Stretch> stretches_;
  Verification result_;
};

}  // namespace kiln::runtime
