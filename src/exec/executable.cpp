#include "exec/executable.h"

#include <algorithm>
#include <map>

#include "base/error.h"
#include "ir/expr/evaluate.h"

namespace kiln::exec {

namespace {

using plan::Role;

// Beside a cache, small slots start at this size and double, since they may grow with each run.
constexpr int64_t kFirstGrowingSlot = 128 << 10;
// More new entries than this are a prompt, and no token or draft.
constexpr int64_t kMostStepEntries = 32;

}  // namespace

Executable::Executable(Context& context, Workspace& workspace, plan::Plan plan)
    : context_(context),
      workspace_(workspace),
      plan_(std::move(plan)),
      kernels_(context),
      used_(plan_.buffers.size()),
      weights_(plan_.buffers.size()),
      bound_(plan_.buffers.size()) {
  for (const plan::Buffer& buffer : plan_.buffers) size_places_.push_back(sizes_.add(buffer.bytes));
  for (const plan::Cache& cache : plan_.caches) {
    cache_places_.push_back({cache_sizes_.add(cache.rows), cache_sizes_.add(cache.entry_bytes),
                             cache_sizes_.add(cache.past), cache_sizes_.add(cache.length)});
  }
}

void Executable::assign(const std::vector<backend::CompiledKernel>& compiled) {
  kernels_.assign(compiled);
  for (int first = 0, end = 0; first < kernels_.size(); first = end) {
    const Counter& counter = compiled[first].repeat;
    while (end < kernels_.size() && compiled[end].repeat == counter) ++end;
    const auto body = std::span(compiled).subspan(first, end - first);
    loop_of_.resize(end, counter ? &loops_.emplace_back(context_, kernels_, first, body) : nullptr);
  }
}

int64_t Executable::steps(int kernel) const { return loop_of_[kernel] ? loop_of_[kernel]->steps() : 1; }

void Executable::set_symbols(std::span<const int64_t> symbols) {
  if (symbols_ && std::equal(symbols.begin(), symbols.end(), symbols_->begin(), symbols_->end())) return;
  symbols_.reset();
  sizes_.evaluate(symbols);
  for (size_t i = 0; i < bound_.size(); ++i) bound_[i].size = sizes_[size_places_[i]].integer;
  size_slots();
  kernels_.set_symbols(symbols);
  for (RepeatedKernels& loop : loops_) loop.set_symbols(symbols);
  symbols_.emplace(symbols.begin(), symbols.end());
}

int64_t Executable::weight_bytes() const {
  int64_t total = 0;
  for (size_t i = 0; i < plan_.buffers.size(); ++i) {
    const plan::Buffer& buffer = plan_.buffers[i];
    const bool is_weight = buffer.role == Role::Weight || buffer.role == Role::Prepared;
    if (used_[i] && is_weight) total += evaluate(buffer.bytes, {}).integer;
  }
  return total;
}

Executable::Footprint Executable::footprint() const {
  Footprint result;
  if (!symbols_) return result;
  std::vector<int> uses_left(bound_.size());
  for (int kernel = 0; kernel < kernels_.size(); ++kernel) {
    for (const backend::Binding& binding : kernels_.bindings(kernel)) ++uses_left[binding.buffer];
  }
  std::vector<bool> is_born(bound_.size());
  int64_t alive = 0;
  for (int kernel = 0; kernel < kernels_.size(); ++kernel) {
    int64_t dying = 0;
    for (const auto& [buffer, written] : kernels_.bindings(kernel)) {
      if (plan_.buffers[buffer].role != Role::Scratch) continue;
      if (!is_born[buffer]) alive += bytes(buffer);
      is_born[buffer] = true;
      if (--uses_left[buffer] == 0) dying += bytes(buffer);
    }
    result.live = std::max(result.live, alive);
    alive -= dying;
  }

  int64_t tensors = 0;
  for (size_t i = 0; i < bound_.size(); ++i) {
    const plan::Buffer& buffer = plan_.buffers[i];
    if (used_[i] && buffer.whole < 0 && (buffer.role == Role::Input || buffer.role == Role::Output)) {
      tensors += bound_[i].size;
    }
  }
  for (const plan::Cache& cache : plan_.caches) {
    const int64_t entries = evaluate(cache.rows * cache.entry_bytes * cache.length, *symbols_).integer;
    tensors += entries;
    result.spare_cache += bytes(cache.buffer) - entries;
  }
  result.live += tensors;
  result.activations = tensors;
  for (size_t i = 0; i < std::max(slot_bytes_.size(), workspace_.slots.size()); ++i) {
    const size_t rank = i < slot_bytes_.size() ? workspace_slots_[i] : i;
    const bool is_made = rank < workspace_.slots.size() && workspace_.slots[rank];
    result.activations +=
        std::max(i < slot_bytes_.size() ? slot_bytes_[i] : 0, is_made ? workspace_.slots[rank]->capacity : 0);
  }
  return result;
}

void Executable::size_slots() {
  slot_bytes_.assign(plan_.slot_count, 0);
  for (size_t i = 0; i < bound_.size(); ++i) {
    const plan::Buffer& buffer = plan_.buffers[i];
    if (used_[i] && buffer.role == Role::Scratch)
      slot_bytes_[buffer.slot] = std::max(slot_bytes_[buffer.slot], bound_[i].size);
  }
  if (!workspace_slots_.empty()) return;

  std::multimap<int64_t, int> largest_first;
  for (int slot = 0; slot < plan_.slot_count; ++slot) largest_first.emplace(-slot_bytes_[slot], slot);
  workspace_slots_.resize(plan_.slot_count);
  int rank = 0;
  for (const auto& [size, slot] : largest_first) workspace_slots_[slot] = rank++;
}

void Executable::reserve_slots() {
  BufferPool& pool = *context_.buffers;
  if (workspace_.slots.size() < slot_bytes_.size()) workspace_.slots.resize(slot_bytes_.size());
  for (size_t i = 0; i < slot_bytes_.size(); ++i) {
    BufferRef& slot = workspace_.slots[workspace_slots_[i]];
    int64_t size = slot_bytes_[i];
    if (size == 0) continue;
    if (slot && slot->capacity >= size) {
      pool.poison(*slot);
      continue;
    }
    // A slot that has had to grow will likely grow again.
    if (slot) size = pool.size_class(round_up(size + (size / 16), 16));
    if (!plan_.caches.empty() && size < 8 * kFirstGrowingSlot) size = std::max(2 * size, kFirstGrowingSlot);
    size = std::min(size, context_.target.max_binding_bytes);
    slot.reset();
    slot = pool.create(size);
  }
}

// A prompt needs far more scratch memory than the tokens after it.
void Executable::release_large_slots() {
  std::vector<int64_t> needed(workspace_.slots.size());
  for (size_t i = 0; i < slot_bytes_.size(); ++i) {
    if (workspace_slots_[i] < needed.size()) needed[workspace_slots_[i]] = slot_bytes_[i];
  }
  for (size_t rank = 0; rank < needed.size(); ++rank) {
    BufferRef& slot = workspace_.slots[rank];
    if (slot && slot->capacity > 2 * (needed[rank] + kFirstGrowingSlot)) slot.reset();
  }
}

bool Executable::extend_caches(std::vector<int64_t>& symbols, std::vector<BufferRef>& tensors) {
  cache_sizes_.evaluate(symbols);
  RowCopier copier(copy_rows_);
  const bool follows_prompt = !plan_.caches.empty() && std::exchange(workspace_.has_read_prompt, false);
  for (size_t i = 0; i < plan_.caches.size(); ++i) {
    const auto [rows, entry_bytes, past, length] = cache_places_[i];
    const CacheShape shape{cache_sizes_[rows].integer, cache_sizes_[entry_bytes].integer, cache_sizes_[past].integer};
    BufferRef& tensor = tensors[plan_.caches[i].buffer];
    tensor = extend(context_, copier, tensor, shape, cache_sizes_[length].integer);
    symbols[plan_.caches[i].steps->id] = capacity_of(*tensor) / plan::Cache::kStep;
    workspace_.has_read_prompt |= cache_sizes_[length].integer - shape.length > kMostStepEntries;
  }
  copier.submit();
  return (follows_prompt && !workspace_.has_read_prompt) || !copier.empty();
}

Executable::Run Executable::encode(std::vector<int64_t> symbols, std::vector<BufferRef> inputs) {
  Run run = allocate(std::move(symbols), std::move(inputs));
  encode(run);
  return run;
}

Executable::Run Executable::allocate(std::vector<int64_t> symbols, std::vector<BufferRef> inputs) {
  try {
    return bind(symbols, inputs);
  } catch (const AllocationError& error) {
    fail_for_memory(error.what());
  }
}

void Executable::encode(Run& run) {
  run.kernels.clear();
  run.kernels.reserve(kernels_.size());
  while (run.next_kernel < kernels_.size()) {
    RepeatedKernels* loop = loop_of_[run.next_kernel];
    if (loop == nullptr) {
      run.kernels.push_back(run.next_kernel++);
      continue;
    }
    run.next_step = loop->begin_batch(run.next_step, run.kernels);
    if (run.next_step < loop->steps()) break;
    run.next_step = 0;
    run.next_kernel = loop->end();
  }
  std::erase_if(run.kernels, [&](int kernel) { return kernels_.workgroups(kernel) <= 0; });
  run.dispatches.clear();
  run.dispatches.reserve(run.kernels.size());
  for (const int kernel : run.kernels) kernels_.encode(kernel, bound_, run.dispatches);
}

void Executable::fail_for_memory(std::string_view cause) const {
  const Footprint planned = footprint();
  throw AllocationError(cat(cause, "; this run needs ", weight_bytes(), " bytes for weights and ",
                            planned.activations + planned.spare_cache, " for activations"));
}

Executable::Run Executable::bind(std::vector<int64_t>& symbols, std::vector<BufferRef>& inputs) {
  BufferPool& pool = *context_.buffers;
  std::vector<BufferRef> tensors(bound_.size());
  for (size_t i = 0; i < inputs.size(); ++i) tensors[plan_.inputs[i]] = inputs[i];
  const bool may_need_less = extend_caches(symbols, tensors);
  set_symbols(symbols);
  if (may_need_less) release_large_slots();
  reserve_slots();
  for (size_t i = 0; i < inputs.size(); ++i) {
    const int buffer = plan_.inputs[i];
    if (!used_[buffer] || plan_.buffers[buffer].role == Role::Cache) continue;
    inputs[i] = dense(inputs[i]);
    if (inputs[i]->capacity < bytes(buffer)) inputs[i] = pool.copy(*inputs[i], bytes(buffer));
    tensors[buffer] = inputs[i];
  }

  Run run{.inputs = std::move(inputs)};
  for (const int buffer : plan_.outputs) {
    if (!tensors[buffer]) tensors[buffer] = weights_[buffer] ? weights_[buffer] : pool.acquire(bytes(buffer));
    run.outputs.push_back(tensors[buffer]);
  }

  for (size_t i = 0; i < bound_.size(); ++i) {
    if (!used_[i]) continue;
    const plan::Buffer& buffer = plan_.buffers[i];
    if (is_part_of_tensor(buffer)) {
      std::tie(bound_[i].buffer, bound_[i].offset) = locate(*tensors[buffer.whole], buffer.offset);
      continue;
    }
    const BufferRef& given = weights_[i] ? weights_[i] : tensors[i];
    bound_[i].buffer =
        buffer.role == Role::Scratch ? workspace_.slots[workspace_slots_[buffer.slot]].get() : given.get();
  }
  return run;
}

}  // namespace kiln::exec
