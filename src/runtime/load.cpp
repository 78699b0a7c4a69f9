#include "runtime/load.h"

#include <algorithm>

#include "base/error.h"
#include "runtime/compile_segment.h"
#include "runtime/decoder/prepare.h"
#include "runtime/signature.h"
#include "runtime/weights.h"

namespace kiln::runtime {
namespace {

/// Absent unless the model fixes the type and shape of every input.
std::optional<onnx::Frame> placeholder_frame(const std::vector<ValueInfo>& inputs) {
  onnx::Frame frame;
  for (const ValueInfo& input : inputs) {
    const std::optional<onnx::Ints> shape = static_shape(input);
    if (!shape || !input.dtype) return std::nullopt;
    frame.values.push_back(placeholder_input(*input.dtype, *shape));
  }
  return frame;
}

/// Where an input's value decides a shape, a run that has it on the host will trace a longer segment than this.
bool reads_back_an_input(const onnx::Segment& segment) {
  return std::ranges::any_of(segment.read_back, [&](onnx::Place place) {
    return std::ranges::none_of(
        segment.outputs, [&](onnx::Place output) { return output.value == place.value && output.item == place.item; });
  });
}

Task<> compile_ahead(Session::State& session) {
  std::optional<onnx::Frame> frame = placeholder_frame(session.inputs);
  if (!frame) co_return;
  // A copy, so that the session's own learns nothing from inputs that are made up.
  onnx::Tracer tracer = session.plans->tracer;
  onnx::Segment segment = co_await tracer.trace(std::move(*frame));
  if (reads_back_an_input(segment)) co_return;
  session.latest.push_back(co_await finish_compiling(session, *session.plans, /*position=*/0,
                                                     co_await start_compiling(session, std::move(segment))));
}

Session make_session(onnx::ModelProto& model, const SessionOptions& options) {
  return Access::make<Session>(load_program(std::move(model), {options.dimensions, options.images}), options);
}

}  // namespace

onnx::LiveValue placeholder_input(DType dtype, onnx::Ints dims) {
  return {onnx::ValueKind::Tensor,
          {{.dtype = dtype, .dims = std::move(dims), .storage = std::make_shared<exec::Buffer>()}}};
}

Task<Session> load(onnx::ModelProto model, const SessionOptions& options) {
  co_await Yield();
  const Session session = make_session(model, options);
  if (options.backend != Backend::Reference) co_await compile_ahead(Access::state(session));
  // A verification needs the weights as they were before any plan packed them.
  const bool prepares = options.backend == Backend::Gpu && !options.verify && Access::state(session).compilations == 0;
  if (prepares) co_await prepare_decoder(Access::state(session));
  co_await take_weights(Access::state(session));
  co_return session;
}

}  // namespace kiln::runtime
