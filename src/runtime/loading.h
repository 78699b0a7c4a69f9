#pragma once

#include "runtime/compile_job.h"
#include "runtime/owning.h"

namespace kiln::runtime {

/// An input to trace with before any run: on the GPU, so that its values are unknown.
onnx::LiveValue placeholder_input(DType dtype, onnx::Ints dims);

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
  std::optional<CompileJob> compile_job_;
  std::optional<WeightTaker> taker_;
};

}  // namespace kiln::runtime
