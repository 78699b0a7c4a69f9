#pragma once

#include "compile/compile.h"
#include "runtime/restoration.h"

namespace kiln::runtime {

/// Makes a stage of a traced segment, and adds it to the session's `plans` once it is ready.
class Specialisation {
 public:
  /// The segment starts at `position`.
  Specialisation(Session::State& session, PlanCache& plans, int position, onnx::Segment segment);
  Specialisation(const Specialisation&) = delete;
  Specialisation& operator=(const Specialisation&) = delete;
  ~Specialisation() = default;

  /// As gpu::Loader::step.
  bool step(gpu::Waits& waits);
  const StageRef& stage() const { return stage_; }

 private:
  /// Runs one pass, or generates one shader.
  void compile_next();

  Session::State& session_;
  PlanCache& plans_;
  int position_;
  StageRef stage_;
  plan::Plan plan_;
  /// Empty where there is nothing to compile, or no more.
  compile::Steps passes_;
  size_t passes_run_ = 0;
  gpu::Shaders shaders_;
  std::optional<gpu::Loader> loader_;
  /// Of the weight that the loader missed last.
  std::optional<Restoration> restoration_;
};

/// As gpu::Waits::gives_way, for a session that may have no device.
bool gives_way(const std::optional<Device>& device, gpu::Waits& waits);

/// As "Conv stem/conv1".
std::string name_of(const graph::Origin& origin);

}  // namespace kiln::runtime
