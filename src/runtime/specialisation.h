#pragma once

#include "gpu/loader.h"
#include "runtime/session.h"

namespace kiln::runtime {

/// Makes a stage of a traced segment, and gives it to the session's cache once it is ready.
class Specialisation {
 public:
  /// Compiles the segment, which starts at `position`.
  Specialisation(Session::State& session, int position, onnx::Segment segment);

  /// As gpu::Loader::step.
  bool step(gpu::Waits& waits);
  const StageRef& stage() const { return stage_; }

 private:
  Session::State& session_;
  int position_;
  StageRef stage_;
  std::optional<gpu::Loader> loader_;
};

/// As "Conv stem/conv1".
std::string name_of(const graph::Origin& origin);

}  // namespace kiln::runtime
