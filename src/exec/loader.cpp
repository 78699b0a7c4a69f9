#include "exec/loader.h"

#include <algorithm>
#include <set>

#include "base/error.h"
#include "exec/buffer_io.h"
#include "exec/kernels/code_cache.h"
#include "ir/expr/evaluate.h"
#include "ir/expr/rewrite.h"

namespace kiln::exec {
namespace {

// A page must get its thread back while hundreds are made.
constexpr int kBuffersBetweenYields = 32;

Waits pipelines_done(const Context& context, const std::vector<host::PipelineId>& pipelines) {
  return pipelines.empty() ? Waits() : Waits(context.device, context.device->await_pipelines(pipelines));
}

}  // namespace

class Loader {
 public:
  Loader(Executable& executable, CompiledPlan& compiled, int64_t batch_bytes, KeptForm kept_form)
      : executable_(executable),
        context_(executable.context_),
        plan_(executable.plan_),
        batch_bytes_(batch_bytes),
        kept_form_(kept_form),
        load_kernels_(context_),
        compiled_(compiled),
        bound_(plan_.buffers.size()),
        last_use_(plan_.buffers.size(), -1) {}

  Task<> load(const WeightRestorer& restore);

 private:
  void start();
  /// Counts as used those pages of a packed weight that only its inverse reads.
  void keep_padding();
  /// Keeps the load kernels that lead to a buffer which the run needs and the session lacks.
  void drop_needless_kernels();
  /// Notes the inverses whose buffers the plan keeps.
  void find_packed();
  /// Makes and fills a buffer, or else gives the weight that is missing for that.
  WeightRef materialise(int buffer);
  /// Lets go of the originals of the weights that have been packed so far.
  void keep_packed();
  void choose_batch();
  std::vector<BufferRef> batch_buffers() const;
  void run_batch();
  std::vector<host::PipelineId> uncompiled_for_runs() const;
  void finish();

  Executable& executable_;
  Context& context_;
  const plan::Plan& plan_;
  int64_t batch_bytes_;
  KeptForm kept_form_;
  KernelList load_kernels_;
  CompiledPlan& compiled_;
  std::vector<Bound> bound_;
  /// For each buffer, the last load kernel that binds it.
  std::vector<int> last_use_;
  /// The buffers to make and fill before the batch can run.
  std::vector<int> unmade_;
  /// By the last load kernel that binds one of their buffers.
  std::multimap<int, const plan::Inverse*> inverses_;
  std::set<const Source*> packed_;
  int batch_begin_ = 0;
  int batch_end_ = 0;
};

Task<CompiledPlan> generate(Context& context, const plan::Plan& plan, int cpu_threads, bool in_turn) {
  context.pipelines.trim();
  CodeCache code(context.generator, plan, cpu_threads);
  CompiledPlan compiled;
  for (const bool at_load : {true, false}) {
    std::vector<backend::CompiledKernel>& made = at_load ? compiled.load : compiled.run;
    for (const auto kernels : plan::dispatches_of(at_load ? plan.load_kernels : plan.kernels)) {
      co_await Yield();
      made.emplace_back(code.generate(kernels)).repeat = kernels[0].repeat;
      Pipeline& pipeline = *compiled.pipelines.emplace_back(context.pipelines.request(made.back()));
      if (!in_turn || pipeline.compiled) continue;
      co_await pipelines_done(context, {pipeline.id});
      pipeline.compiled = true;
    }
  }
  co_return compiled;
}

Task<> load(Executable& executable, CompiledPlan compiled, WeightRestorer restore, int64_t batch_bytes,
            KeptForm kept_form) {
  try {
    co_await Loader(executable, compiled, batch_bytes, kept_form).load(restore);
  } catch (const AllocationError& error) {
    fail(error.what(), "; the model's weights need ", executable.weight_bytes(), " bytes");
  }
}

Task<> Loader::load(const WeightRestorer& restore) {
  co_await Yield();
  start();
  Waits load_pipelines = pipelines_done(context_, load_kernels_.uncompiled());
  WeightPages restored;
  while (true) {
    keep_packed();
    choose_batch();
    for (size_t i = 0; i < unmade_.size(); ++i) {
      if (i % kBuffersBetweenYields == 0) co_await Yield();
      while (const WeightRef missing = materialise(unmade_[i])) {
        restored = {};
        restored = co_await restore(missing);
      }
    }
    unmade_.clear();
    // Only now, so that the first batch uploads while its pipelines compile.
    co_await load_pipelines;
    co_await writes_done(batch_buffers());
    run_batch();
    if (batch_end_ == load_kernels_.size()) break;
    // The batch's memory is free only once the GPU is done with it.
    co_await work_done(context_.device);
  }
  co_await pipelines_done(context_, uncompiled_for_runs());
  co_await writes_done(executable_.weights_);
  finish();
}

void Loader::finish() {
  keep_packed();
  for (size_t i = 0; i < plan_.buffers.size(); ++i) {
    const WeightRef weight = executable_.used_[i] ? Weight::of(plan_.buffers[i].data) : nullptr;
    if (weight && kept_form_ == KeptForm::Update) executable_.workspace_.weights.keep_raw(weight, *context_.buffers);
  }
  executable_.kernels_.mark_compiled();
  if (executable_.copy_rows_) executable_.copy_rows_->compiled = true;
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
  if (kept_form_ == KeptForm::Update) find_packed();

  load_kernels_.assign(compiled_.load);
  executable_.assign(compiled_.run);
  if (!plan_.caches.empty()) executable_.copy_rows_ = RowCopier::request(context_);
  compiled_ = {};

  for (int i = 0; i < std::ssize(plan_.buffers); ++i) {
    if (executable_.used_[i] && executable_.contents_[i] && last_use_[i] < 0) unmade_.push_back(i);
  }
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
  for (; !inverses_.empty() && inverses_.begin()->first < batch_end_; inverses_.erase(inverses_.begin())) {
    executable_.workspace_.weights.keep_packed(plan_, *inverses_.begin()->second, executable_.contents_,
                                               *context_.buffers);
  }
}

WeightRef Loader::materialise(int buffer) {
  BufferRef& weight = executable_.weights_[buffer];
  const plan::Buffer& planned = plan_.buffers[buffer];
  if (!weight && planned.role == plan::Role::Prepared) weight = context_.buffers->create(bound_[buffer].size);
  if (!weight) weight = executable_.contents_[buffer]->buffer.lock();
  if (!weight) {
    const Blob& data = planned.data;
    WeightRef owned = Weight::of(data);
    if (owned && !owned->is_at_hand()) return owned;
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
  return nullptr;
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

std::vector<BufferRef> Loader::batch_buffers() const {
  std::vector<BufferRef> buffers;
  for (int kernel = batch_begin_; kernel < batch_end_; ++kernel) {
    for (const backend::Binding& binding : load_kernels_.bindings(kernel))
      buffers.push_back(executable_.weights_[binding.buffer]);
  }
  return buffers;
}

std::vector<host::PipelineId> Loader::uncompiled_for_runs() const {
  std::vector<host::PipelineId> ids = executable_.kernels_.uncompiled();
  if (const auto& copy_rows = executable_.copy_rows_; copy_rows && !copy_rows->compiled) ids.push_back(copy_rows->id);
  return ids;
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
    } else if (BufferRef known = shared.lock()) {
      weight = std::move(known);
    } else {
      shared = weight;
    }
  }
}

}  // namespace kiln::exec
