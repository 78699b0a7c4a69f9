#include "runtime/running.h"

#include <algorithm>
#include <cmath>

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

// A chain of runs whose results are never read waits for their records once it has this many.
constexpr size_t kMaxUnreadRecords = 6;

bool is_for_host(const CompiledSegment& stage) { return !stage.executable && !stage.segment.graph->outputs.empty(); }

}  // namespace

Running::Running(Session session, std::vector<Tensor> inputs, RunSettings settings)
    : handle_(std::move(session)),
      session_(Access::state(handle_)),
      inputs_(std::move(inputs)),
      settings_(std::move(settings)),
      plans_(session_.plans_for(settings_.outputs)) {}

bool Running::step() {
  require(!settings_.is_aborted || !settings_.is_aborted(), "the run was aborted");
  status_.check();
  try {
    if (!fetcher_.is_busy()) return take_step();
    fetcher_.step(waits);
  } catch (const exec::WeightNeeded& needed) {
    fetcher_.request(needed.weight);
    tracing_ = nullptr;
    compile_job_.reset();
    phase_ = Phase::Choose;
  }
  return false;
}

bool Running::take_step() {
  switch (phase_) {
    case Phase::Start: start(); break;
    case Phase::Choose: choose_stage(); break;
    case Phase::Trace: trace(); break;
    case Phase::Specialise:
      if (compile_job_->step(waits)) {
        std::optional<onnx::Ints> symbols = compile_job_->stage()->segment.bind(frame_);
        if (!symbols) bug("a plan does not hold for the inputs it was made for");
        symbols_ = std::move(*symbols);
        enter(compile_job_->stage());
        compile_job_.reset();
      }
      break;
    case Phase::Compute: compute(); break;
    case Phase::Submit: submit_part(); break;
    case Phase::Finish: collect_outputs(); return true;
  }
  return false;
}

void Running::start() {
  require(inputs_.size() == session_.inputs.size(), "expected ", session_.inputs.size(), " inputs, got ",
          inputs_.size());
  for (size_t i = 0; i < inputs_.size(); ++i) {
    check_input(session_.inputs[i], inputs_[i]);
    status_.inherit(status_of(inputs_[i]));
    frame_.values.push_back({onnx::ValueKind::Tensor, {live_of(inputs_[i])}});
    onnx::LiveTensor& tensor = frame_.values.back().tensors.front();
    const exec::BufferRef buffer = buffer_of(tensor);
    if (session_.device && (!buffer || buffer->pool == context_of(*session_.device).buffers.get())) continue;
    require(session_.backend() != Backend::Gpu || !is_on_gpu(tensor), "input \"", session_.inputs[i].name,
            "\": the tensor is on another device than the session");
    read(tensor);
    tensor.storage.reset();
  }
  inputs_.clear();
  const Draw draw = settings_.draw ? *settings_.draw : session_.next_draw();
  frame_.seed = draw.seed;
  frame_.run = draw.run;
  phase_ = Phase::Choose;
}

void Running::choose_stage() {
  if (frame_.finished) {
    // Only on a GPU does a run end before its work has.
    if (session_.backend() != Backend::Gpu || status_.size() > kMaxUnreadRecords) status_.start_reading(waits);
    phase_ = Phase::Finish;
  } else if (SegmentRef stage = plans_->find(frame_, symbols_)) {
    enter(std::move(stage));
  } else {
    tracing_ = plans_->tracer.trace(frame_);
    pacer_.reset();
    phase_ = Phase::Trace;
  }
}

void Running::trace() {
  if (gives_way(session_.device, waits)) return;
  std::optional<onnx::Segment> segment = tracing_();
  if (!segment) return;
  tracing_ = nullptr;
  phase_ = Phase::Specialise;
  compile_job_.emplace(session_, *plans_, frame_.position, std::move(*segment));
}

void Running::enter(SegmentRef stage) {
  stage_ = std::move(stage);
  if (visited_.size() < kMaxReportedStages && std::find(visited_.begin(), visited_.end(), stage_) == visited_.end()) {
    visited_.push_back(stage_);
  }
  if (is_for_host(*stage_)) {
    for (const onnx::Place place : stage_->segment.inputs) read(frame_[place]);
  }
  phase_ = Phase::Compute;
}

void Running::compute() {
  if (stage_->executable) {
    // Another run is between two of its submits.
    if (session_.workspace.is_busy) return await_work();
    encode();
    phase_ = Phase::Submit;
    return submit_part();
  }
  next_ = stage_->segment.advance(frame_, symbols_);
  if (is_for_host(*stage_)) compute_on_host();
  leave_segment();
}

void Running::compute_on_host() {
  const onnx::Segment& segment = stage_->segment;
  std::vector<const std::byte*> inputs;
  inputs.reserve(segment.inputs.size());
  for (const onnx::Place place : segment.inputs) inputs.push_back(frame_[place].host.get());
  std::vector<Bytes> results = reference::evaluate(*segment.graph, segment.graph->outputs, inputs, symbols_);
  if (segment.checks_indices()) segment.index_check(symbols_)(results.back().data());
  for (size_t i = 0; i < segment.outputs.size(); ++i)
    next_[segment.outputs[i]].host = share_bytes(std::move(results[i]));
}

void Running::encode() {
  const onnx::Segment& segment = stage_->segment;
  exec::Executable& executable = *stage_->executable;
  std::vector<exec::BufferRef> inputs;
  inputs.reserve(segment.inputs.size());
  for (int i = 0; i < std::ssize(segment.inputs); ++i) {
    // Before the frame advances, so that a tensor which later segments need is uploaded only once.
    if (executable.needs_input(i)) upload(context_of(*session_.device), frame_[segment.inputs[i]]);
    inputs.push_back(buffer_of(frame_[segment.inputs[i]]));
  }
  next_ = segment.advance(frame_, symbols_);
  exec::Executable::Run run = executable.encode(symbols_, std::move(inputs));
  for (size_t i = 0; i < segment.outputs.size(); ++i) set_buffer(next_[segment.outputs[i]], run.outputs[i]);
  if (segment.checks_indices()) {
    onnx::LiveTensor record{.dtype = DType::Uint8, .dims = {onnx::kIndexRecordBytes}};
    set_buffer(record, run.outputs.back());
    status_.add(std::move(record), segment.index_check(symbols_));
  }
  submission_.emplace(executable, std::move(run));
}

void Running::submit_part() {
  exec::Context& context = context_of(*session_.device);
  if (!pacer_ && session_.backend() == Backend::Gpu) pacer_.emplace(context, session_.throughput);
  if (!submission_->is_done()) {
    if (pacer_ && !pacer_->is_ready(waits)) return;
    const exec::Submission::Part part = submission_->take(pacer_ ? pacer_->budget() : INFINITY);
    if (settings_.is_timed) {
      submit_timed(part);
    } else {
      context.device->submit(part.dispatches);
    }
    const bool goes_on = !next_.finished && stage_->segment.read_back.empty();
    if (pacer_)
      pacer_->submitted(part.work, goes_on ? INFINITY : submission_->is_done() ? 0 : submission_->work_left());
  }
  if (!submission_->is_done()) return;
  submission_.reset();
  leave_segment();
}

void Running::submit_timed(const exec::Submission::Part& part) {
  Timing timing{.stage = stage_.get(),
                .kernels = {part.kernels.begin(), part.kernels.end()},
                .nanoseconds = std::make_shared<std::vector<double>>(part.kernels.size())};
  const auto& device = context_of(*session_.device).device;
  const std::optional<host::Ticket> ticket = device->submit_timed(part.dispatches, *timing.nanoseconds);
  if (!ticket) fail("this device has no timestamp queries, so kernels cannot be timed");
  waits.add({device, *ticket, timing.nanoseconds});
  timings_.push_back(std::move(timing));
}

void Running::leave_segment() {
  for (const onnx::Place place : stage_->segment.read_back) {
    stage_->has_read_back |= !next_[place].host;
    read(next_[place]);
  }
  if (session_.device && ++segments_ % kSegmentsBetweenWaits == 0) {
    status_.start_reading(waits);
    await_work();
  }
  frame_ = std::exchange(next_, {});
  phase_ = Phase::Choose;
}

void Running::read(onnx::LiveTensor& tensor) {
  if (tensor.host) return;
  status_.start_reading(waits);
  read_back(waits, tensor);
  pacer_.reset();
}

void Running::await_work() {
  const auto& device = context_of(*session_.device).device;
  waits.add({device, device->await_work()});
  pacer_.reset();
}

void Running::collect_outputs() {
  for (size_t i = 0; i < frame_.values.size(); ++i) {
    const onnx::LiveValue& value = frame_.values[i];
    require(value.kind == onnx::ValueKind::Tensor, "output \"", plans_->tracer.program().outputs[i].name,
            "\" is a sequence or an empty optional; a model's inputs and outputs must be tensors");
    const onnx::LiveTensor& result = value.tensors.front();
    onnx::LiveTensor tensor{.dtype = result.dtype, .dims = result.dims, .host = result.host, .storage = result.storage};
    if (const exec::BufferRef buffer = buffer_of(tensor); buffer && buffer->foreign) {
      set_buffer(tensor, buffer->pool->copy(*buffer, exec::padded_size(byte_size(tensor))));
    }
    outputs_.push_back(Access::make<Tensor>(std::move(tensor), status_));
  }
  frame_ = {};
  session_.latest = visited_;
}

std::vector<double> Running::take_times() {
  std::vector<double> times;
  for (const SegmentRef& stage : visited_) {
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
