#include "checks/verifying.h"

#include <algorithm>

#include "base/error.h"
#include "runtime/compile_job.h"

namespace kiln::runtime {
namespace {

using Cause = Verification::Cause;

constexpr int kFrames = 3;
/// How many nodes before the diverging one an overflow may lie and count as its cause. One further back has stayed
/// within a kernel, or it would have shown sooner.
constexpr int kOverflowReach = 4;

}  // namespace

Verifying::Verifying(const Session& session, Trial trial, OutputChoice outputs)
    : session_(session),
      outputs_(std::move(outputs)),
      program_(Access::state(session).plans_for(outputs_)->tracer.program()),
      judge_(*this, session, program_),
      feed_(session, std::move(trial)) {
  require(Access::state(session).device.has_value(), "only the GPU and CPU back ends can be verified");
  const int frames = feed_.trial().runs.value_or(std::max(kFrames, static_cast<int>(feed_.trial().frames.size())));
  repeat([this, frames](int frame) { return frame < frames && result_.passed; },
         [this](int frame) { check_frame(frame); });
  then([this] {
    if (result_.passed) return;
    result_.divergence = Verification::Divergence{.frame = result_.frames};
    stretches_ = stretches_of(*program_.code);
    replay(program_, [this](bool differs) {
      if (differs && !stretches_.empty()) bisect(0, stretches_.size() - 1);
    });
  });
  then([this] { result_.summary = summary_of(result_); });
}

void Verifying::check_frame(int frame) {
  const Tensors inputs = frames_.emplace_back(feed_.inputs(frame));
  // The CPU gets the state as it was before a faulty run can have changed it.
  read(inputs, [=, this](const Tensors& copies) {
    run(
        session_, inputs, frame,
        [=, this](const Tensors& outputs) {
          feed_.take_state(outputs);
          read(outputs,
               [=, this](const Tensors& actual) { judge_.check(feed_.trial(), frame, copies, actual, result_); });
        },
        outputs_);
  });
}

void Verifying::on_cpu(const onnx::Program& program, const Receiver& done) {
  run_and_read(cpu_session(program, judge_.trusted()), frames_.back(), frames_.size() - 1, done);
}

void Verifying::replay(const onnx::Program& program, const std::function<void(bool)>& done) {
  const Session::State& own = Access::state(session_);
  const auto gpu = Access::make<Session>(
      program, SessionOptions{.backend = own.backend(), .device = own.device, .threads = own.cpu_threads});
  for (size_t frame = 0; frame + 1 < frames_.size(); ++frame) run(gpu, frames_[frame], frame, [](const Tensors&) {});
  run_and_read(gpu, frames_.back(), frames_.size() - 1, [=, this](const Tensors& actual) {
    on_cpu(program, [=, this](const Tensors& expected) { done(!agree(expected, actual, result_.tolerance)); });
  });
}

void Verifying::bisect(size_t low, size_t high) {
  if (low == high) {
    find_cause(low);
    return;
  }
  const size_t middle = (low + high) / 2;
  const int end = stretches_[middle].end;
  std::vector<int> values = program_.code->live_at(end);
  std::erase_if(values, [&](int value) { return program_.code->values[value].definition < 0; });
  replay(probe(program_, end, values, View::Widened),
         [=, this](bool differs) { bisect(differs ? low : middle + 1, differs ? middle : high); });
}

/// A float16 result that overflows does harm only where a kernel stores it, and so shows at a later node. The CPU holds
/// it in float32 and sees it.
void Verifying::find_cause(size_t diverging) {
  std::vector<int> values;
  std::vector<size_t> makers;
  std::map<int, int> distances;
  for (const int value : stretches_[diverging].outputs) distances[value] = 0;
  for (size_t i = diverging + 1; i-- > 0;) {
    for (const int value : stretches_[i].outputs) {
      const auto found = distances.find(value);
      if (found == distances.end() || found->second > kOverflowReach) continue;
      values.push_back(value);
      makers.push_back(i);
      for (const int input : stretches_[i].inputs) distances.emplace(input, found->second + 1);
    }
  }
  on_cpu(probe(program_, stretches_[diverging].end, values, View::Overflows), [=, this](const Tensors& flags) {
    std::optional<size_t> earliest;
    for (size_t i = 0; i < flags.size(); ++i) {
      if (read_element(DType::Int32, live_of(flags[i]).host.get(), 0).integer > 0) earliest = makers[i];
    }
    blame(stretches_[earliest.value_or(diverging)], earliest ? Cause::Float16Overflow : Cause::WrongKernel);
  });
}

void Verifying::blame(const Stretch& stretch, Cause cause) {
  std::vector<int> values = stretch.inputs;
  values.insert(values.end(), stretch.outputs.begin(), stretch.outputs.end());
  on_cpu(probe(program_, stretch.end, values, View::Plain), [=, this](const Tensors& tensors) {
    Verification::Divergence divergence{.cause = cause, .frame = result_.frames, .node = name_of(stretch.node)};
    for (size_t i = 0; i < tensors.size(); ++i) {
      (i < stretch.inputs.size() ? divergence.inputs : divergence.outputs).push_back(type_of(tensors[i]));
    }
    result_.divergence = std::move(divergence);
  });
}

}  // namespace kiln::runtime
