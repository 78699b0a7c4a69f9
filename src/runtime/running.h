#pragma once

#include "runtime/owning.h"
#include "runtime/specialisation.h"

namespace kiln::runtime {

/// One run of a session, segment after segment.
class Running final : public Job {
 public:
  Running(Session session, std::vector<Tensor> inputs, bool timed = false)
      : handle_(std::move(session)), session_(Access::state(handle_)), inputs_(std::move(inputs)), timed_(timed) {}

  /// Runs with the same seed draw the same random numbers.
  void set_seed(uint32_t seed) { seed_ = seed; }
  void abort_when(std::function<bool()> is_aborted) { is_aborted_ = std::move(is_aborted); }
  std::vector<Tensor> take_outputs() { return std::move(outputs_); }
  /// In nanoseconds, for each kernel of the report.
  std::vector<double> take_times();

 private:
  enum class Phase : uint8_t { Start, Choose, Trace, Specialise, Compute };

  struct Timing {
    const Stage* stage = nullptr;
    std::vector<int> kernels;
    std::shared_ptr<std::vector<double>> nanoseconds;
  };

  bool step() override;
  bool take_step();
  void start();
  void choose_stage();
  void trace();
  void enter(StageRef stage);
  void compute();
  void compute_on_host(onnx::Frame& next);
  void compute_on_gpu(onnx::Frame& next);
  void submit_timed(std::span<const host::Dispatch> dispatches);
  void collect_outputs();

  Session handle_;
  Session::State& session_;
  std::vector<Tensor> inputs_;
  bool timed_;
  std::optional<uint32_t> seed_;
  std::function<bool()> is_aborted_;
  int64_t segments_ = 0;

  Phase phase_ = Phase::Start;
  onnx::Frame frame_;
  Stepwise<onnx::Segment> tracing_;
  std::optional<Specialisation> specialisation_;
  WeightFetcher fetcher_{session_};
  StageRef stage_;
  onnx::Ints symbols_;

  std::vector<StageRef> visited_;
  std::vector<Timing> timings_;
  std::vector<Tensor> outputs_;
};

}  // namespace kiln::runtime
