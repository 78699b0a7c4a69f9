#include "runtime/decoder/prepare.h"

#include <algorithm>

#include "base/error.h"
#include "onnx/trace/boundary.h"
#include "runtime/compile_segment.h"
#include "runtime/decoder/interface.h"
#include "runtime/load.h"

namespace kiln::runtime {
namespace {

class Preparer {
 public:
  explicit Preparer(Session::State& session)
      : session_(session), interface_(session.inputs, session.outputs), tracer_(session.plans->tracer) {}

  Task<> run() {
    if (!interface_.has(Role::Cache) || interface_.has(Role::Other)) co_return;
    // The plan for long prompts does for short ones until theirs is ready, but not the other way round.
    const int64_t tokens = std::min(kPieceTokens, positions_in(session_.program()).value_or(INT32_MAX) / 2);
    // A later prompt, a token, and the first prompt, which most often needs no plan of its own.
    const StepExtent extents[] = {{tokens / 4, tokens}, {tokens + tokens / 4, 1}, {0, tokens}};
    try {
      const onnx::Frame first = frame_for({0, tokens});
      tracer_.remember(first);
      if (has_open_sizes()) {
        const onnx::Segment segment = co_await tracer_.trace(first);
        after_prompt_ = segment.advance(first, segment.graph->symbols.hints());
      }
      for (const StepExtent& extent : extents) {
        const onnx::Frame frame = frame_for(extent);
        if (!has_plan(frame)) plans_.push_back(co_await start_compiling(session_, co_await tracer_.trace(frame)));
      }
    } catch (const Error&) {  // NOLINT(bugprone-empty-catch): its runs will show which sizes the model does take
    }
    // Only now, so that all pipelines compile while the weights are uploaded.
    for (Compiling& plan : plans_)
      co_await finish_compiling(session_, *session_.plans, /*position=*/0, std::move(plan));
  }

 private:
  /// Whether a cache has another dynamic size than its batch and its length.
  bool has_open_sizes() const {
    for (size_t i = 0; i < session_.inputs.size(); ++i) {
      if (interface_.roles[i] == Role::Cache && std::ranges::count(shape_for(session_.inputs[i], 0), 0) > 1)
        return true;
    }
    return false;
  }

  bool has_plan(const onnx::Frame& frame) const {
    return std::ranges::any_of(plans_,
                               [&](const Compiling& plan) { return plan.compiled->segment.bind(frame).has_value(); });
  }

  onnx::Ints cache_shape(size_t input, int64_t length) const {
    onnx::Ints shape = shape_for(session_.inputs[input], length);
    if (!after_prompt_.finished || length == 0) return shape;
    const int axis = growing_axis(session_.inputs[input]);
    shape = after_prompt_.values[interface_.presents[input]].tensors.at(0).dims;
    if (axis >= 0) shape.at(axis) = length;
    return shape;
  }

  onnx::Frame frame_for(const StepExtent& extent) const {
    // Generation leaves each token on the device.
    const bool generates = session_.inputs.back().name == kRowsInput;
    onnx::Frame frame;
    for (size_t i = 0; i < session_.inputs.size(); ++i) {
      const ValueInfo& input = session_.inputs[i];
      const Role role = interface_.roles[i];
      const onnx::Ints shape = role == Role::Cache ? cache_shape(i, extent.past) : shape_for(input, extent.tokens);
      onnx::LiveTensor& tensor = frame.values.emplace_back(placeholder_input(*input.dtype, shape)).tensors[0];
      if (role > Role::Cache) tensor = live_of(derived_input(input, role, extent));
      if (role == Role::Tokens && !(generates && extent.tokens == 1))
        tensor = live_of(integer_tensor(*input.dtype, shape, {}));
    }
    return frame;
  }

  Session::State& session_;
  DecoderInterface interface_;
  /// A copy, so that the session's own learns nothing from inputs that are made up.
  onnx::Tracer tracer_;
  /// Has the shapes of the caches, where the model leaves them open.
  onnx::Frame after_prompt_;
  std::vector<Compiling> plans_;
};

}  // namespace

Task<> prepare_decoder(Session::State& session) { co_await Preparer(session).run(); }

}  // namespace kiln::runtime
