#pragma once

#include "exec/submission.h"
#include "runtime/compile_job.h"
#include "runtime/owning.h"

namespace kiln::runtime {

struct RunSettings {
  OutputChoice outputs;
  /// By default the session's next.
  std::optional<Draw> draw;
  std::function<bool()> is_aborted;
  /// Whether each kernel is timed.
  bool is_timed = false;
};

/// One run of a session that has no guard, segment after segment.
class Running final : public Job {
 public:
  Running(Session session, std::vector<Tensor> inputs, RunSettings settings = {});

  /// After it has thrown: whether that was because a plan could not be made for this back end.
  bool failed_to_compile() const { return phase_ == Phase::Specialise; }
  const std::vector<SegmentRef>& stages() const { return visited_; }
  std::vector<Tensor> take_outputs() { return std::move(outputs_); }
  /// In nanoseconds, for each kernel of the report.
  std::vector<double> take_times();

 private:
  enum class Phase : uint8_t { Start, Choose, Trace, Specialise, Compute, Submit, Finish };

  struct Timing {
    const CompiledSegment* stage = nullptr;
    std::vector<int> kernels;
    std::shared_ptr<std::vector<double>> nanoseconds;
  };

  bool step() override;
  bool take_step();
  void start();
  void choose_stage();
  void trace();
  void enter(SegmentRef stage);
  void compute();
  void compute_on_host();
  void encode();
  void submit_part();
  void submit_timed(const exec::Submission::Part& part);
  void leave_segment();
  /// With the status, since a fault may have spoilt it.
  void read(onnx::LiveTensor& tensor);
  void await_work();
  void collect_outputs();

  Session handle_;
  Session::State& session_;
  std::vector<Tensor> inputs_;
  RunSettings settings_;
  std::shared_ptr<PlanCache> plans_;
  int64_t segments_ = 0;

  Phase phase_ = Phase::Start;
  onnx::Frame frame_;
  /// The frame after the segment that is being computed.
  onnx::Frame next_;
  Status status_;
  Stepwise<onnx::Segment> tracing_;
  std::optional<CompileJob> compile_job_;
  WeightFetcher fetcher_{session_};
  SegmentRef stage_;
  onnx::Ints symbols_;
  std::optional<exec::Submission> submission_;
  /// Starts anew after each wait for something else, which would count as the GPU's time.
  std::optional<exec::Pacer> pacer_;

  std::vector<SegmentRef> visited_;
  std::vector<Timing> timings_;
  std::vector<Tensor> outputs_;
};

}  // namespace kiln::runtime
