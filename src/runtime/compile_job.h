#pragma once

#include "compile/compile.h"
#include "runtime/restoration.h"

namespace kiln::runtime {

/// Makes a stage of a traced segment, and adds it to the session's `plans` once it is ready.
class CompileJob {
 public:
  /// The segment starts at `position`.
  CompileJob(Session::State& session, PlanCache& plans, int position, onnx::Segment segment);
  CompileJob(const CompileJob&) = delete;
  CompileJob& operator=(const CompileJob&) = delete;
  ~CompileJob() = default;

  /// As exec::Loader::step.
  bool step(exec::Waits& waits);
  const SegmentRef& stage() const { return stage_; }

 private:
  /// Runs one pass, or generates one shader.
  void compile_next();

  Session::State& session_;
  PlanCache& plans_;
  int position_;
  SegmentRef stage_;
  plan::Plan plan_;
  /// Empty where there is nothing to compile, or no more.
  compile::Steps passes_;
  size_t passes_run_ = 0;
  exec::CompiledPlan compiled_;
  std::optional<exec::Loader> loader_;
  /// Of the weight that the loader missed last.
  std::optional<Restoration> restoration_;
};

/// As exec::Waits::gives_way, for a session that may have no device.
bool gives_way(const std::optional<Device>& device, exec::Waits& waits);

/// As "Conv stem/conv1".
std::string name_of(const graph::Origin& origin);

}  // namespace kiln::runtime
