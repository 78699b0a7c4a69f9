#include "runtime/loading.h"

#include <algorithm>

#include "base/error.h"
#include "runtime/signature.h"

namespace kiln::runtime {

onnx::LiveValue placeholder_input(DType dtype, onnx::Ints dims) {
  return {onnx::ValueKind::Tensor,
          {{.dtype = dtype, .dims = std::move(dims), .storage = std::make_shared<exec::Buffer>()}}};
}

bool Loading::step() {
  if (!compile_job_ && !taker_ && gives_way(options_.device, waits)) return false;
  if (!read_) {
    require(model_ != nullptr, "no model was given");
    read_ = onnx::read_model(model_, options_.external_data);
    return false;
  }
  if (!session_) {
    session_ = Access::make<Session>(load_program(std::move(*read_), {options_.dimensions, options_.images}), options_);
    if (options_.backend != Backend::Reference) trace_ahead(Access::state(*session_));
    return false;
  }
  if (tracing_) {
    if (std::optional<onnx::Segment> segment = tracing_()) compile_ahead(std::move(*segment));
    return false;
  }
  if (!compile_job_) {
    if (!taker_) taker_.emplace(Access::state(*session_));
    return taker_->step(waits);
  }
  if (!compile_job_->step(waits)) return false;
  Access::state(*session_).latest = {compile_job_->stage()};
  compile_job_.reset();
  return false;
}

void Loading::trace_ahead(const Session::State& session) {
  onnx::Frame frame;
  for (const ValueInfo& input : session.inputs) {
    const std::optional<onnx::Ints> shape = static_shape(input);
    if (!shape || !input.dtype) return;
    frame.values.push_back(placeholder_input(*input.dtype, *shape));
  }
  tracing_ = tracer_.emplace(session.plans->tracer).trace(frame);
}

void Loading::compile_ahead(onnx::Segment segment) {
  tracing_ = nullptr;
  // Where an input's value decides a shape, a run that has it on the host will trace a longer segment than this.
  const auto is_computed = [&](onnx::Place place) {
    return std::any_of(segment.outputs.begin(), segment.outputs.end(),
                       [&](onnx::Place output) { return output.value == place.value && output.item == place.item; });
  };
  if (std::all_of(segment.read_back.begin(), segment.read_back.end(), is_computed)) {
    Session::State& session = Access::state(*session_);
    compile_job_.emplace(session, *session.plans, /*position=*/0, std::move(segment));
  }
}

Session Loading::take() {
  if (!taker_) bug("the session was taken before it had loaded");
  return *session_;
}

}  // namespace kiln::runtime
