#include "runtime/run.h"

#include <algorithm>
#include <cmath>

#include "base/error.h"
#include "exec/confirm_buffers.h"
#include "exec/submission.h"
#include "reference/reference.h"
#include "runtime/compile_segment.h"
#include "runtime/plans/variants.h"
#include "runtime/signature.h"
#include "runtime/strings.h"
#include "runtime/transfer.h"
#include "runtime/weights.h"

namespace kiln::runtime {
namespace {

// A loop whose shapes keep changing may go through any number of segments.
constexpr size_t kMaxReportedSegments = 256;

// A loop that reads nothing back still waits this often, so that the queue stays short and a page can abort it.
constexpr int kSegmentsBetweenWaits = 256;
// Likewise for batches of a loop's steps, where no pacer waits.
constexpr int kBatchesBetweenWaits = 8;

// A few tenths of a second on a few cores, after which an abort is heard.
constexpr double kCpuSubmitWork = 1e10;

// A chain of runs whose results are never read waits for their records once it has this many.
constexpr size_t kMaxUnreadRecords = 6;

class Run {
 public:
  Run(Session::State& session, const RunSettings& settings)
      : session_(session),
        is_timed_(settings.is_timed),
        plans_(session.plans_for(settings.outputs, settings.overrides)),
        strings_(session.program()),
        frame_{.seed = settings.draw.seed, .run = settings.draw.run} {}

  Task<RunResult> run(std::vector<Tensor>& inputs, const Overrides& overrides) {
    take_inputs(inputs, overrides);
    std::vector<std::shared_ptr<const std::byte>> fetched_weights;
    while (true) {
      if (frame_.finished) read_strings();
      // Only on a GPU does a run end before its work has.
      if (frame_.finished && (session_.backend() != Backend::Gpu || status_.size() > kMaxUnreadRecords))
        status_.start_reading(waits_);
      co_await waits_;
      status_.check();
      if (frame_.finished) co_return result();

      exec::WeightRef missing;
      std::string shortage;
      try {
        co_await run_segment();
      } catch (const exec::WeightNeeded& needed) {
        missing = needed.weight;
      } catch (const exec::AllocationError& error) {
        shortage = error.what();
      }
      if (missing) co_await fetch_weight(session_, missing, fetched_weights);
      if (!shortage.empty()) co_await save_memory(shortage);
    }
  }

 private:
  struct Timing {
    const CompiledSegment* segment = nullptr;
    std::vector<int> kernels;
    std::shared_ptr<std::vector<double>> nanoseconds;
  };

  /// Leaves the frame as it was if it fails. What the next segment needs on the host is in `waits_`.
  Task<> run_segment() {
    if (!too_large_) current_ = plans_->find(frame_, symbols_);
    if (!current_) co_await compile();
    if (current_->executable) {
      // Another run may be between two of its submits.
      while (session_.workspace.is_busy) co_await drain();
      const int64_t held = context().buffers->held_bytes();
      exec::Executable::Run run = allocate();
      if (context().buffers->held_bytes() - held >= exec::kLeastConfirmedBytes)
        co_await exec::confirm_buffers(context(), session_.workspace, *current_->executable, run);
      encode(run);
      exec::Submission submission(*current_->executable, std::move(run));
      if (!pacer_ && session_.backend() == Backend::Gpu) pacer_.emplace(context(), session_.throughput);
      while (!submission.is_done()) {
        if (pacer_) co_await pacer_->wait_for_room();
        submit_part(submission);
        if (!submission.is_done()) co_await waits_;
      }
    } else if (segment().graph->outputs.empty()) {
      next_ = segment().advance(frame_, symbols_);
    } else {
      for (const onnx::Place place : segment().inputs) read(frame_[place]);
      co_await waits_;
      status_.check();
      compute_on_host();
    }
    leave_segment();
  }

  Task<> compile() {
    pacer_.reset();
    onnx::Segment traced = co_await plans_->tracer.trace(frame_);
    try {
      current_ = co_await finish_compiling(session_, *plans_, frame_.position,
                                           co_await start_compiling(session_, std::move(traced)));
    } catch (const Error& error) {
      throw CompileError(error.what());
    }
    bind();
  }

  /// Prepares another try of a segment that found no memory: first without the scratch of earlier runs, then with the
  /// plan that needs least. After that it throws `shortage`.
  Task<> save_memory(const std::string& shortage) {
    while (session_.workspace.is_busy) co_await drain();
    session_.workspace.slots.clear();
    context().buffers->trim();
    next_ = {};
    const bool has_tried = std::exchange(has_freed_memory_, true);
    if (has_tried && (!current_ || !current_->traced || current_->saves_memory)) fail(shortage);
    // Memory is free only once the device is done with it.
    co_await drain();
    if (!has_tried) co_return;
    too_large_ = current_;
    current_ = co_await compile_saving_memory(session_, too_large_, symbols_);
    bind();
  }

  const onnx::Segment& segment() const { return current_->segment; }
  exec::Context& context() const { return context_of(*session_.device); }

  void take_inputs(std::vector<Tensor>& inputs, const Overrides& overrides);
  /// Outputs that are strings are given on the host.
  void read_strings();
  void bind();
  void note_visit();
  void compute_on_host();
  exec::Executable::Run allocate();
  void encode(exec::Executable::Run& run);
  void submit_part(exec::Submission& submission);
  void submit_timed(const exec::Submission::Part& part);
  void leave_segment();
  /// With the status, since a fault may have spoilt it.
  void read(onnx::LiveTensor& tensor);
  /// Adds a wait for all that has been submitted.
  Waits& drain();
  RunResult result();
  std::vector<double> kernel_times() const;

  Session::State& session_;
  bool is_timed_;
  std::shared_ptr<PlanCache> plans_;
  StringCodes strings_;
  onnx::Frame frame_;
  /// The frame after the current segment.
  onnx::Frame next_;
  SegmentRef current_;
  onnx::Ints symbols_;
  /// Whether the current segment has had a second try, and the plan that `current_` stands in for at its third.
  bool has_freed_memory_ = false;
  SegmentRef too_large_;
  int64_t segments_run_ = 0;
  int64_t batches_run_ = 0;
  Status status_;
  Waits waits_;
  /// Starts anew after each wait for something else, which would count as the GPU's time.
  std::optional<exec::Pacer> pacer_;
  std::vector<SegmentRef> visited_;
  std::vector<std::pair<SegmentRef, onnx::Ints>> misfits_;
  std::vector<Timing> timings_;
};

void Run::take_inputs(std::vector<Tensor>& inputs, const Overrides& overrides) {
  const size_t needed = session_.inputs.size();
  require(inputs.size() == needed + overrides.size(), "expected ", needed, " inputs, got ", inputs.size());
  for (size_t i = 0; i < inputs.size(); ++i) {
    const ValueInfo& declared = i < needed ? session_.inputs[i] : session_.overridable[overrides[i - needed]];
    check_input(declared, inputs[i]);
    status_.inherit(status_of(inputs[i]));
    frame_.values.push_back({onnx::ValueKind::Tensor, {live_of(inputs[i])}});
    onnx::LiveTensor& tensor = frame_.values.back().tensors.front();
    if (tensor.dtype == DType::String) strings_.encode(tensor);
    const exec::BufferRef buffer = buffer_of(tensor);
    if (session_.device && (!buffer || buffer->pool == context().buffers.get())) continue;
    require(session_.backend() != Backend::Gpu || !is_on_gpu(tensor), "input \"", declared.name,
            "\": the tensor is on another device than the session");
    read(tensor);
    tensor.storage.reset();
  }
  inputs.clear();
}

void Run::read_strings() {
  for (onnx::LiveValue& value : frame_.values) {
    if (value.kind == onnx::ValueKind::Tensor && value.tensors[0].dtype == DType::String) read(value.tensors[0]);
  }
}

void Run::bind() {
  std::optional<onnx::Ints> symbols = segment().bind(frame_);
  if (!symbols) bug("a plan does not hold for the inputs it was made for");
  symbols_ = std::move(*symbols);
}

void Run::note_visit() {
  if (visited_.size() < kMaxReportedSegments && std::ranges::find(visited_, current_) == visited_.end())
    visited_.push_back(current_);
  if (current_->sizes.contains(symbols_)) return;
  if (std::ranges::none_of(misfits_, [&](const auto& misfit) { return misfit.first == current_; }))
    misfits_.emplace_back(current_, symbols_);
}

void Run::compute_on_host() {
  const onnx::Segment& segment = current_->segment;
  next_ = segment.advance(frame_, symbols_);
  std::vector<const std::byte*> inputs;
  inputs.reserve(segment.inputs.size());
  for (const onnx::Place place : segment.inputs) inputs.push_back(frame_[place].host.get());
  std::vector<Bytes> results = reference::evaluate(*segment.graph, segment.graph->outputs, inputs, symbols_);
  if (segment.checks_indices()) segment.index_check(symbols_)(results.back().data());
  for (size_t i = 0; i < segment.outputs.size(); ++i)
    next_[segment.outputs[i]].host = share_bytes(std::move(results[i]));
}

exec::Executable::Run Run::allocate() {
  const onnx::Segment& segment = current_->segment;
  exec::Executable& executable = *current_->executable;
  std::vector<exec::BufferRef> inputs;
  inputs.reserve(segment.inputs.size());
  for (int i = 0; i < std::ssize(segment.inputs); ++i) {
    // Before the frame advances, so that a tensor which later segments need is uploaded only once.
    if (executable.needs_input(i)) upload(context(), frame_[segment.inputs[i]]);
    inputs.push_back(buffer_of(frame_[segment.inputs[i]]));
  }
  next_ = segment.advance(frame_, symbols_);
  return executable.allocate(symbols_, std::move(inputs));
}

void Run::encode(exec::Executable::Run& run) {
  const onnx::Segment& segment = current_->segment;
  current_->executable->encode(run);
  for (size_t i = 0; i < segment.outputs.size(); ++i) set_buffer(next_[segment.outputs[i]], run.outputs[i]);
  if (segment.checks_indices()) {
    onnx::LiveTensor record{.dtype = DType::Uint8, .dims = {onnx::kIndexRecordBytes}};
    set_buffer(record, run.outputs.back());
    status_.add(std::move(record), segment.index_check(symbols_));
  }
}

void Run::submit_part(exec::Submission& submission) {
  const exec::Submission::Part part =
      pacer_ ? submission.take(pacer_->budget()) : submission.take_whole(kCpuSubmitWork);
  if (is_timed_) {
    submit_timed(part);
  } else {
    context().device->submit(part.dispatches);
  }
  if (!pacer_ && !submission.is_done() && ++batches_run_ % kBatchesBetweenWaits == 0) drain();
  const bool goes_on = !next_.finished && segment().read_back.empty();
  if (pacer_) pacer_->submitted(part.work, goes_on ? INFINITY : submission.is_done() ? 0 : submission.work_left());
}

void Run::submit_timed(const exec::Submission::Part& part) {
  Timing timing{.segment = current_.get(),
                .kernels = {part.kernels.begin(), part.kernels.end()},
                .nanoseconds = std::make_shared<std::vector<double>>(part.kernels.size())};
  const auto& device = context().device;
  const std::optional<host::Ticket> ticket = device->submit_timed(part.dispatches, *timing.nanoseconds);
  if (!ticket) fail("this device has no timestamp queries, so kernels cannot be timed");
  waits_.add({device, *ticket, timing.nanoseconds});
  timings_.push_back(std::move(timing));
}

void Run::leave_segment() {
  note_visit();
  // A plan for other sizes goes on serving those.
  if (too_large_) plans_->add_variant(too_large_, current_, too_large_->sizes.contains(symbols_));
  too_large_.reset();
  has_freed_memory_ = false;
  for (const onnx::Place place : segment().read_back) {
    current_->has_read_back |= !next_[place].host;
    read(next_[place]);
  }
  if (session_.device && ++segments_run_ % kSegmentsBetweenWaits == 0) {
    status_.start_reading(waits_);
    drain();
  }
  frame_ = std::exchange(next_, {});
}

void Run::read(onnx::LiveTensor& tensor) {
  if (tensor.host) return;
  status_.start_reading(waits_);
  read_back(waits_, tensor);
  pacer_.reset();
}

Waits& Run::drain() {
  waits_.add({context().device, context().device->await_work()});
  pacer_.reset();
  return waits_;
}

RunResult Run::result() {
  std::vector<Tensor> outputs;
  outputs.reserve(frame_.values.size());
  for (size_t i = 0; i < frame_.values.size(); ++i) {
    const onnx::LiveValue& value = frame_.values[i];
    require(value.kind == onnx::ValueKind::Tensor, "output \"", plans_->tracer.program().outputs[i].name,
            "\" is a sequence or an empty optional; a model's inputs and outputs must be tensors");
    const onnx::LiveTensor& result = value.tensors.front();
    onnx::LiveTensor tensor{.dtype = result.dtype, .dims = result.dims, .host = result.host, .storage = result.storage};
    if (tensor.dtype == DType::String) strings_.decode(tensor);
    take_ownership(tensor);
    outputs.push_back(Access::make<Tensor>(std::move(tensor), status_));
  }
  session_.latest = visited_;
  std::vector<double> nanoseconds = is_timed_ ? kernel_times() : std::vector<double>();
  return {std::move(outputs), std::move(visited_), std::move(nanoseconds), std::move(misfits_)};
}

std::vector<double> Run::kernel_times() const {
  std::vector<double> times;
  for (const SegmentRef& segment : visited_) {
    if (!segment->executable) continue;
    const size_t first = times.size();
    times.resize(first + segment->executable->kernels().size());
    for (const Timing& timing : timings_) {
      if (timing.segment != segment.get()) continue;
      for (size_t i = 0; i < timing.kernels.size(); ++i)
        times[first + segment->executable->kernels().original(timing.kernels[i])] += (*timing.nanoseconds)[i];
    }
  }
  return times;
}

}  // namespace

Task<RunResult> run(Session session, std::vector<Tensor> inputs, RunSettings settings) {
  co_return co_await Run(Access::state(session), settings).run(inputs, settings.overrides);
}

}  // namespace kiln::runtime
