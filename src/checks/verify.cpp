#include "checks/verify.h"

#include <algorithm>

#include "base/error.h"
#include "checks/comparison.h"
#include "checks/feed.h"
#include "checks/probes.h"
#include "runtime/compile_segment.h"

namespace kiln::checks {
namespace {

using Cause = Verification::Cause;
using Divergence = Verification::Divergence;

constexpr int kFrames = 3;
/// How many nodes before the diverging one an overflow may lie and count as its cause. One further back has stayed
/// within a kernel, or it would have shown sooner.
constexpr int kOverflowReach = 4;

/// The search for the node at which a failed frame goes wrong. Each probe is fused and laid out like the whole model up
/// to its end.
struct Bisection {
  Task<Divergence> find_divergence() const {
    Divergence divergence{.frame = static_cast<int>(frames.size())};
    if (!co_await differs(program) || stretches.empty()) co_return divergence;
    size_t low = 0;
    for (size_t high = stretches.size() - 1; low < high;) {
      const size_t middle = (low + high) / 2;
      if (co_await differs(up_to(middle))) {
        high = middle;
      } else {
        low = middle + 1;
      }
    }

    // A float16 result that overflows does harm only where a kernel stores it, and so shows at a later node. The CPU
    // holds it in float32 and sees it.
    std::vector<size_t> makers;
    const Tensors overflows = co_await on_cpu(overflows_before(low, makers));
    divergence.cause = Cause::WrongKernel;
    for (size_t i = 0; i < overflows.size(); ++i) {
      if (read_element(DType::Int32, live_of(overflows[i]).host.get(), 0).integer <= 0) continue;
      divergence.cause = Cause::Float16Overflow;
      low = makers[i];
    }
    describe(stretches[low], co_await on_cpu(around(stretches[low])), divergence);
    co_return divergence;
  }

  /// Whether a new session like the one under test gives other outputs than the CPU in the failed frame.
  Task<bool> differs(const onnx::Program& probed) const {
    const Session twin = twin_of(session, probed);
    for (size_t frame = 0; frame + 1 < frames.size(); ++frame) co_await run(twin, frames[frame], frame);
    const Tensors actual = co_await run_and_read(twin, frames.back(), frames.size() - 1);
    co_return !agree(co_await on_cpu(probed), actual, tolerance);
  }

  Task<Tensors> on_cpu(const onnx::Program& probed) const {
    co_return co_await run_and_read(cpu_session(probed, trusted), frames.back(), frames.size() - 1);
  }

  /// Gives all computed values that are alive after a stretch.
  onnx::Program up_to(size_t last) const {
    const int end = stretches[last].end;
    std::vector<int> values = program.code->live_at(end);
    std::erase_if(values, [&](int value) { return program.code->values[value].definition < 0; });
    return probe(program, end, values, View::Widened);
  }

  /// Gives a flag for each value that is within reach of a stretch, the latest first, and notes which made each.
  onnx::Program overflows_before(size_t diverging, std::vector<size_t>& makers) const {
    std::vector<int> values;
    std::map<int, int> distances;
    for (const int value : stretches[diverging].outputs) distances[value] = 0;
    for (size_t i = diverging + 1; i-- > 0;) {
      for (const int value : stretches[i].outputs) {
        const auto found = distances.find(value);
        if (found == distances.end() || found->second > kOverflowReach) continue;
        values.push_back(value);
        makers.push_back(i);
        for (const int input : stretches[i].inputs) distances.emplace(input, found->second + 1);
      }
    }
    return probe(program, stretches[diverging].end, values, View::Overflows);
  }

  /// Gives a stretch's inputs, and then its outputs.
  onnx::Program around(const Stretch& stretch) const {
    std::vector<int> values = stretch.inputs;
    values.insert(values.end(), stretch.outputs.begin(), stretch.outputs.end());
    return probe(program, stretch.end, values, View::Plain);
  }

  static void describe(const Stretch& stretch, const Tensors& tensors, Divergence& divergence) {
    divergence.node = runtime::name_of(stretch.node);
    for (size_t i = 0; i < tensors.size(); ++i) {
      (i < stretch.inputs.size() ? divergence.inputs : divergence.outputs).push_back(type_of(tensors[i]));
    }
  }

  const Session::State& session;
  const onnx::Program& program;
  /// The inputs of each frame up to the failed one.
  const std::vector<Tensors>& frames;
  Backend trusted;
  double tolerance;
  std::vector<Stretch> stretches = stretches_of(*program.code);
};

}  // namespace

Task<Verification> verify(Session session, Trial trial, runtime::OutputChoice outputs) {
  Session::State& state = Access::state(session);
  Feed feed(session, std::move(trial));
  require(state.device.has_value(), "only the GPU and CPU back ends can be verified");
  Judge judge(session, state.plans_for(outputs)->tracer.program());
  const int count = feed.trial().runs.value_or(std::max(kFrames, static_cast<int>(feed.trial().frames.size())));

  Verification result;
  std::vector<Tensors> frames;
  for (int frame = 0; frame < count && result.passed; ++frame) {
    const Tensors& inputs = frames.emplace_back(feed.inputs(frame));
    // The CPU gets the state as it was before a faulty run can have changed it.
    const Tensors copies = co_await read(inputs);
    const Tensors given = co_await run(session, inputs, frame, outputs);
    feed.take_state(given);
    const Tensors actual = co_await read(given);
    co_await judge.check(feed.trial(), frame, copies, actual, result);
  }
  if (!result.passed) {
    const Bisection bisection{state, judge.program(), frames, judge.trusted(), result.tolerance};
    result.divergence = co_await bisection.find_divergence();
  }
  result.summary = summary_of(result);
  co_return result;
}

}  // namespace kiln::checks
