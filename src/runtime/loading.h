#pragma once

#include "runtime/owning.h"
#include "runtime/specialisation.h"

namespace kiln::runtime {

/// Reads a model, compiles its first segment if the input shapes are all static, and uploads the other weights as they
/// are.
class Loading final : public Job {
 public:
  Loading(std::shared_ptr<const Source> model, SessionOptions options)
      : model_(std::move(model)), options_(std::move(options)) {}

  Session take();

 private:
  bool step() override;
  void trace_ahead(const Session::State& session);
  void compile_ahead(onnx::Segment segment);

  std::shared_ptr<const Source> model_;
  SessionOptions options_;
  std::optional<onnx::ModelProto> read_;
  std::optional<Session> session_;
  /// A copy, so that the session's own learns nothing from inputs that are made up.
  std::optional<onnx::Tracer> tracer_;
  Stepwise<onnx::Segment> tracing_;
  std::optional<Specialisation> specialisation_;
  std::optional<WeightTaker> taker_;
};

}  // namespace kiln::runtime
