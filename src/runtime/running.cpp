#include "runtime/running.h"

#include <algorithm>

#include "base/error.h"
#include "reference/reference.h"
#include "runtime/signature.h"
#include "runtime/transfer.h"

namespace kiln::runtime {
namespace {

// A loop whose shapes keep changing may go through any number of stages.
constexpr size_t kMaxReportedStages = 256;

// A loop that reads nothing back still waits this often, so that the queue stays short and a page can abort it.
constexpr int kSegmentsBetweenWaits = 256;

uint32_t next_seed() {
  static uint32_t seed = 0;
  return seed += 0x9e3779b9;
}

bool is_for_host(const Stage& stage) { return !stage.executable && !stage.segment.outputs.empty(); }

}  // namespace

bool Running::step() {
  require(!is_aborted_ || !is_aborted_(), "the run was aborted");
  try {
    if (!fetcher_.is_busy()) return take_step();
    fetcher_.step(waits);
  } catch (const gpu::WeightNeeded& needed) {
    fetcher_.request(needed.weight);
    tracing_ = nullptr;
    specialisation_.reset();
    phase_ = Phase::Choose;
  }
  return false;
}

bool Running::take_step() {
  switch (phase_) {
    case Phase::Start: start(); break;
    case Phase::Choose:
      if (frame_.finished) {
        collect_outputs();
        return true;
      }
      choose_stage();
      break;
    case Phase::Trace: trace(); break;
    case Phase::Specialise:
      if (specialisation_->step(waits)) {
        std::optional<onnx::Ints> symbols = specialisation_->stage()->segment.bind(frame_);
        if (!symbols) bug("a plan does not hold for the inputs it was made for");
        symbols_ = std::move(*symbols);
        enter(specialisation_->stage());
        specialisation_.reset();
      }
      break;
    case Phase::Compute: compute(); break;
  }
  return false;
}

void Running::start() {
  require(inputs_.size() == session_.inputs.size(), "expected ", session_.inputs.size(), " inputs, got ",
          inputs_.size());
  frame_.seed = seed_.value_or(next_seed());
  for (size_t i = 0; i < inputs_.size(); ++i) {
    check_input(session_.inputs[i], inputs_[i]);
    frame_.values.push_back({onnx::Form::Tensor, {live_of(inputs_[i])}});
    onnx::LiveTensor& tensor = frame_.values.back().tensors.front();
    const gpu::BufferRef buffer = buffer_of(tensor);
    if (session_.device && (!buffer || buffer->pool == context_of(*session_.device).buffers.get())) continue;
    require(session_.backend() != Backend::Gpu || !is_on_gpu(tensor), "input \"", session_.inputs[i].name,
            "\": the tensor is on another device than the session");
    read_back(waits, tensor);
    tensor.storage.reset();
  }
  inputs_.clear();
  phase_ = Phase::Choose;
}

void Running::choose_stage() {
  if (StageRef stage = session_.find_stage(frame_, symbols_)) {
    enter(std::move(stage));
  } else {
    tracing_ = session_.tracer.trace(frame_);
    phase_ = Phase::Trace;
  }
}

void Running::trace() {
  if (gives_way(session_.device, waits)) return;
  std::optional<onnx::Segment> segment = tracing_();
  if (!segment) return;
  tracing_ = nullptr;
  specialisation_.emplace(session_, frame_.position, std::move(*segment));
  phase_ = Phase::Specialise;
}

void Running::enter(StageRef stage) {
  stage_ = std::move(stage);
  if (visited_.size() < kMaxReportedStages && std::find(visited_.begin(), visited_.end(), stage_) == visited_.end()) {
    visited_.push_back(stage_);
  }
  if (is_for_host(*stage_)) {
    for (const onnx::Place place : stage_->segment.inputs) read_back(waits, frame_[place]);
  }
  phase_ = Phase::Compute;
}

void Running::compute() {
  const onnx::Segment& segment = stage_->segment;
  if (stage_->executable) {
    const gpu::Executable& executable = *stage_->executable;
    // Before the frame advances, so that a tensor which later segments need is uploaded only once.
    for (int i = 0; i < std::ssize(segment.inputs); ++i) {
      if (executable.needs_input(i)) upload(context_of(*session_.device), frame_[segment.inputs[i]]);
    }
  }
  onnx::Frame next = segment.advance(frame_, symbols_);
  if (stage_->executable) compute_on_gpu(next);
  if (is_for_host(*stage_)) compute_on_host(next);
  for (const onnx::Place place : segment.read_back) {
    stage_->has_read_back |= !next[place].host;
    read_back(waits, next[place]);
  }
  if (session_.device && ++segments_ % kSegmentsBetweenWaits == 0) {
    const auto& device = context_of(*session_.device).device;
    waits.add({device, device->await_work()});
  }
  frame_ = std::move(next);
  phase_ = Phase::Choose;
}

void Running::compute_on_host(onnx::Frame& next) {
  const onnx::Segment& segment = stage_->segment;
  std::vector<const std::byte*> inputs;
  inputs.reserve(segment.inputs.size());
  for (const onnx::Place place : segment.inputs) inputs.push_back(frame_[place].host.get());
  std::vector<Bytes> results = reference::evaluate(*segment.graph, segment.graph->outputs, inputs, symbols_);
  for (size_t i = 0; i < results.size(); ++i) next[segment.outputs[i]].host = share_bytes(std::move(results[i]));
}

void Running::compute_on_gpu(onnx::Frame& next) {
  const onnx::Segment& segment = stage_->segment;
  std::vector<gpu::BufferRef> inputs;
  inputs.reserve(segment.inputs.size());
  for (const onnx::Place place : segment.inputs) inputs.push_back(buffer_of(frame_[place]));
  const gpu::Executable::Run run = stage_->executable->encode(symbols_, std::move(inputs));
  for (size_t i = 0; i < run.outputs.size(); ++i) set_buffer(next[segment.outputs[i]], run.outputs[i]);
  if (run.dispatches.empty()) return;
  if (timed_) {
    submit_timed(run.dispatches);
  } else {
    context_of(*session_.device).device->submit(run.dispatches);
  }
}

void Running::submit_timed(std::span<const host::Dispatch> dispatches) {
  Timing timing{.stage = stage_.get(), .nanoseconds = std::make_shared<std::vector<double>>(dispatches.size())};
  const gpu::KernelList& kernels = stage_->executable->kernels();
  for (int kernel = 0; kernel < kernels.size(); ++kernel) {
    if (kernels.workgroups(kernel) > 0) timing.kernels.push_back(kernel);
  }
  const auto& device = context_of(*session_.device).device;
  const std::optional<host::Ticket> ticket = device->submit_timed(dispatches, *timing.nanoseconds);
  if (!ticket) fail("this device has no timestamp queries, so kernels cannot be timed");
  waits.add({device, *ticket, timing.nanoseconds});
  timings_.push_back(std::move(timing));
}

void Running::collect_outputs() {
  for (size_t i = 0; i < frame_.values.size(); ++i) {
    const onnx::LiveValue& value = frame_.values[i];
    require(value.form == onnx::Form::Tensor, "output \"", session_.outputs[i].name,
            "\" is a sequence or an empty optional; a model's inputs and outputs must be tensors");
    const onnx::LiveTensor& result = value.tensors.front();
    onnx::LiveTensor tensor{.dtype = result.dtype, .dims = result.dims, .host = result.host, .storage = result.storage};
    if (const gpu::BufferRef buffer = buffer_of(tensor); buffer && buffer->foreign) {
      set_buffer(tensor, buffer->pool->copy(*buffer, gpu::padded_size(byte_size(tensor))));
    }
    outputs_.push_back(Access::make<Tensor>(std::move(tensor)));
  }
  frame_ = {};
  session_.latest = visited_;
}

std::vector<double> Running::take_times() {
  std::vector<double> times;
  for (const StageRef& stage : visited_) {
    if (!stage->executable) continue;
    const size_t first = times.size();
    times.resize(first + stage->executable->kernels().size());
    for (const Timing& timing : timings_) {
      if (timing.stage != stage.get()) continue;
      for (size_t i = 0; i < timing.kernels.size(); ++i) times[first + timing.kernels[i]] += (*timing.nanoseconds)[i];
    }
  }
  return times;
}

}  // namespace kiln::runtime
