#pragma once

#include "compile/compile.h"
#include "onnx/trace/tracer.h"

namespace kiln::runtime {

/// Compiles a tiny model to WGSL, for no device. Chromium compiles each WebAssembly function at its first call, which
/// would otherwise be about half of the time that a page's first plan takes.
class WarmUp {
 public:
  WarmUp();
  WarmUp(const WarmUp&) = delete;
  WarmUp& operator=(const WarmUp&) = delete;
  ~WarmUp() = default;

  /// Takes a short step, and returns whether there are no more.
  bool step();
  const plan::Plan& plan() const { return plan_; }

 private:
  onnx::Tracer tracer_;
  Stepwise<onnx::Segment> tracing_;
  std::optional<onnx::Segment> segment_;
  compile::Steps passes_;
  size_t passes_run_ = 0;
  plan::Plan plan_;
  size_t shaders_made_ = 0;
};

}  // namespace kiln::runtime
