#include "exec/loader.h"

#include <algorithm>

#include "base/error.h"
#include "ir/expr/evaluate.h"
#include "ir/expr/rewrite.h"

namespace kiln::exec {
namespace {

// A page must get its thread back while hundreds are made.
constexpr int kBuffersInStep = 32;

std::shared_ptr<Waits> compiles_of(const Context& context, std::span<const host::PipelineId> pipelines) {
  auto waits = std::make_shared<Waits>();
  waits->add({context.device, context.device->await_pipelines(pipelines)});
  return waits;
}

}  // namespace

Loader::Loader(Executable& executable, CompiledPlan compiled, int64_t batch_bytes)
    : executable_(executable),
      context_(executable.context_),
      plan_(executable.plan_),
      batch_bytes_(batch_bytes),
      load_kernels_(context_),
      compiled_(std::move(compiled)),
      bound_(plan_.buffers.size()),
      last_use_(plan_.buffers.size(), -1) {}

bool generate_next(Context& context, const plan::Plan& plan, CompiledPlan& compiled, int cpu_threads) {
  if (compiled.pipelines.empty()) context.pipelines.trim();
  const bool at_load = compiled.load.size() < plan.load_kernels.size();
  const std::vector<plan::Kernel>& kernels = at_load ? plan.load_kernels : plan.kernels;
  std::vector<backend::CompiledKernel>& made = at_load ? compiled.load : compiled.run;
  if (made.size() == kernels.size()) return false;
  const plan::Kernel& kernel = kernels[made.size()];
  made.push_back(context.generator.generate(plan, kernel, cpu_threads));
  compiled.pipelines.push_back(context.pipelines.request(made.back()));
  if (at_load && made.size() == kernels.size()) {
    std::vector<host::PipelineId> ids(compiled.pipelines.size());
    std::ranges::transform(compiled.pipelines, ids.begin(), &Pipeline::id);
    compiled.load_compiles = compiles_of(context, ids);
  }
  return true;
}

bool Loader::step(Waits& waits) {
  try {
    return take_step(waits);
  } catch (const AllocationError& error) {
    fail(error.what(), "; the model's weights need ", executable_.weight_bytes(), " bytes");
  }
}

bool Loader::take_step(Waits& waits) {
  host::Device& device = *context_.device;
  switch (stage_) {
    case Stage::Start:
      start();
      stage_ = Stage::Upload;
      return false;
    case Stage::Prepare:
      if (!is_batch_written(waits)) return false;
      run_batch();
      if (batch_end_ < load_kernels_.size()) {
        // The batch's memory is free only once the GPU is done with it.
        waits.add({context_.device, device.await_work()});
        choose_batch();
        stage_ = Stage::Upload;
        return false;
      }
      await_run_pipelines(waits);
      stage_ = Stage::Finish;
      return false;
    case Stage::Upload:
      keep_packed();
      for (int i = 0; i < kBuffersInStep && !unmade_.empty() && materialise(unmade_.front()); ++i) unmade_.pop_front();
      if (!unmade_.empty()) return false;
      // Only now, so that the first batch uploads while its pipelines compile.
      if (load_compiles_) waits.take_over(*load_compiles_);
      stage_ = Stage::Prepare;
      return false;
    case Stage::Finish: break;
  }
  // From the end, since files tend to arrive in the order of the plan.
  for (size_t i = executable_.weights_.size(); i-- > 0;) {
    if (executable_.weights_[i] && !waits.is_written(*executable_.weights_[i])) return false;
  }
  keep_packed();
  for (size_t i = 0; i < plan_.buffers.size(); ++i) {
    const WeightRef weight = executable_.used_[i] ? Weight::of(plan_.buffers[i].data) : nullptr;
    if (weight) executable_.workspace_.weights.keep_raw(weight, *context_.buffers);
  }
  executable_.kernels_.mark_compiled();
  if (executable_.copy_rows_) executable_.copy_rows_->compiled = true;
  return true;
}

void Loader::start() {
  for (const int buffer : plan_.outputs) executable_.used_[buffer] = true;
  for (const backend::CompiledKernel& kernel : compiled_.run) {
    for (const backend::Binding& binding : kernel.bindings) executable_.used_[binding.buffer] = true;
  }
  for (size_t i = 0; i < plan_.buffers.size(); ++i) {
    const plan::Buffer& page = plan_.buffers[i];
    if (executable_.used_[i] && is_part_of_tensor(page)) executable_.used_[page.whole] = true;
  }
  keep_padding();
  executable_.contents_ = executable_.workspace_.weights.identify(plan_, compiled_.load);
  for (size_t i = 0; i < plan_.buffers.size(); ++i) {
    const ContentsRef& contents = executable_.contents_[i];
    if (!contents) continue;
    bound_[i].size = evaluate(plan_.buffers[i].bytes, {}).integer;
    executable_.weights_[i] = contents->buffer.lock();
  }
  drop_needless_kernels();
  find_packed();

  load_kernels_.assign(compiled_.load);
  if (const std::vector<host::PipelineId> ids = load_kernels_.uncompiled(); !ids.empty()) {
    load_compiles_ = compiled_.load_compiles ? compiled_.load_compiles : compiles_of(context_, ids);
  }
  executable_.kernels_.assign(compiled_.run);
  if (!plan_.caches.empty()) executable_.copy_rows_ = RowCopier::request(context_);
  compiled_ = {};

  for (int i = 0; i < std::ssize(plan_.buffers); ++i) {
    if (executable_.used_[i] && executable_.contents_[i] && last_use_[i] < 0) unmade_.push_back(i);
  }
  choose_batch();
}

void Loader::keep_padding() {
  for (const plan::Inverse& inverse : plan_.inverses) {
    for (const Expr& read : loads_in(inverse.element)) {
      const std::vector<int> pages = pages_of(plan_, read->id, *context_.buffers);
      if (std::ranges::none_of(pages, [&](int page) -> bool { return executable_.used_[page]; })) continue;
      for (const int page : pages) executable_.used_[page] = true;
    }
  }
}

void Loader::drop_needless_kernels() {
  std::vector<BufferRef>& weights = executable_.weights_;
  std::vector<bool> wanted = executable_.used_;
  std::vector<bool> runs(compiled_.load.size());
  const auto is_missing = [&](const backend::Binding& binding) {
    return binding.written && wanted[binding.buffer] && !weights[binding.buffer];
  };
  for (bool changed = true; changed;) {
    changed = false;
    for (size_t i = runs.size(); i-- > 0;) {
      const std::vector<backend::Binding>& bindings = compiled_.load[i].bindings;
      if (runs[i] || std::none_of(bindings.begin(), bindings.end(), is_missing)) continue;
      runs[i] = changed = true;
      for (const backend::Binding& binding : bindings) {
        wanted[binding.buffer] = true;
        // A kernel never writes what another plan holds, so all writers of that buffer run again.
        if (binding.written) weights[binding.buffer].reset();
      }
    }
  }

  std::vector<backend::CompiledKernel> kept;
  for (size_t i = 0; i < runs.size(); ++i) {
    if (!runs[i]) continue;
    for (const backend::Binding& binding : compiled_.load[i].bindings)
      last_use_[binding.buffer] = static_cast<int>(kept.size());
    kept.push_back(std::move(compiled_.load[i]));
  }
  compiled_.load = std::move(kept);
  for (size_t i = 0; i < weights.size(); ++i) {
    if (!wanted[i]) weights[i].reset();
  }
}

void Loader::find_packed() {
  for (const plan::Inverse& inverse : plan_.inverses) {
    const WeightRef weight = Weight::of(inverse.weight);
    bool is_kept = weight && (!inverse.is_rounded || weight->may_be_rounded());
    int ready = -1;
    for (const Expr& read : loads_in(inverse.element)) {
      for (const int page : pages_of(plan_, read->id, *context_.buffers)) {
        is_kept = is_kept && executable_.used_[page];
        ready = std::max(ready, last_use_[page]);
      }
    }
    if (!is_kept) continue;
    inverses_.emplace(ready, &inverse);
    packed_.insert(inverse.weight.source());
  }
}

// Not at the submit but after the wait that follows it, which has shown that the device took the work.
void Loader::keep_packed() {
  const int kernels_run = stage_ == Stage::Finish ? batch_end_ : batch_begin_;
  for (; !inverses_.empty() && inverses_.begin()->first < kernels_run; inverses_.erase(inverses_.begin())) {
    executable_.workspace_.weights.keep_packed(plan_, *inverses_.begin()->second, executable_.contents_,
                                               *context_.buffers);
  }
}

bool Loader::materialise(int buffer) {
  BufferRef& weight = executable_.weights_[buffer];
  const plan::Buffer& planned = plan_.buffers[buffer];
  if (!weight && planned.role == plan::Role::Prepared) weight = context_.buffers->create(bound_[buffer].size);
  if (!weight) weight = executable_.contents_[buffer]->buffer.lock();
  if (!weight) {
    const Blob& data = planned.data;
    const WeightRef owned = Weight::of(data);
    if (owned && !owned->is_at_hand()) {
      missing_ = owned;
      return false;
    }
    weight = context_.buffers->create(bound_[buffer].size);
    if (owned) {
      owned->write_to(*weight, data.offset(), data.size());
    } else if (data.source()) {
      context_.device->write(weight->id, *data.source(), data.offset(), data.size());
    } else if (data.size() > 0) {
      context_.device->write(weight->id, *data.read());
    }
    executable_.contents_[buffer]->buffer = weight;
  }
  bound_[buffer].buffer = weight.get();
  return true;
}

void Loader::choose_batch() {
  batch_begin_ = batch_end_;
  std::vector<bool> is_chosen(plan_.buffers.size());
  for (int64_t temporary_bytes = 0; batch_end_ < load_kernels_.size() && temporary_bytes < batch_bytes_; ++batch_end_) {
    for (const backend::Binding& binding : load_kernels_.bindings(batch_end_)) {
      const int buffer = binding.buffer;
      if (is_chosen[buffer]) continue;
      is_chosen[buffer] = true;
      // An original that is on the device already counts too, since it is freed only after its batch.
      if (!executable_.used_[buffer]) temporary_bytes += bound_[buffer].size;
      unmade_.push_back(buffer);
    }
  }
}

bool Loader::is_batch_written(Waits& waits) const {
  for (int kernel = batch_end_; kernel-- > batch_begin_;) {
    for (const backend::Binding& binding : load_kernels_.bindings(kernel)) {
      if (!waits.is_written(*executable_.weights_[binding.buffer])) return false;
    }
  }
  return true;
}

void Loader::await_run_pipelines(Waits& waits) const {
  std::vector<host::PipelineId> ids = executable_.kernels_.uncompiled();
  if (const auto& copy_rows = executable_.copy_rows_; copy_rows && !copy_rows->compiled) ids.push_back(copy_rows->id);
  if (!ids.empty()) waits.add({context_.device, context_.device->await_pipelines(ids)});
}

void Loader::run_batch() {
  load_kernels_.mark_compiled();
  std::vector<host::Dispatch> dispatches;
  for (int kernel = batch_begin_; kernel < batch_end_; ++kernel) load_kernels_.encode(kernel, bound_, dispatches);
  if (!dispatches.empty()) context_.device->submit(dispatches);

  for (size_t i = 0; i < last_use_.size(); ++i) {
    if (last_use_[i] < batch_begin_ || last_use_[i] >= batch_end_) continue;
    BufferRef& weight = executable_.weights_[i];
    std::weak_ptr<const Buffer>& shared = executable_.contents_[i]->buffer;
    if (!executable_.used_[i]) {
      WeightStore& store = executable_.workspace_.weights;
      const WeightRef original = Weight::of(plan_.buffers[i].data);
      if (original && !packed_.contains(original.get()) && !store.holds(*original))
        store.keep_raw(original, *context_.buffers);
      weight.reset();
    } else if (shared.expired()) {
      shared = weight;
    } else {
      weight = shared.lock();
    }
  }
}

}  // namespace kiln::exec
