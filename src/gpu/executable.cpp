#include "gpu/executable.h"

#include <algorithm>
#include <map>

namespace kiln::gpu {

using plan::Role;

Executable::Executable(Context& context, Workspace& workspace, plan::Plan plan)
    : context_(context),
      workspace_(workspace),
      plan_(std::move(plan)),
      kernels_(context),
      used_(plan_.buffers.size()),
      weights_(plan_.buffers.size()),
      bound_(plan_.buffers.size()) {
  for (const plan::Buffer& buffer : plan_.buffers) size_places_.push_back(sizes_.add(buffer.bytes));
}

void Executable::set_symbols(std::span<const int64_t> symbols) {
  if (symbols_ && std::equal(symbols.begin(), symbols.end(), symbols_->begin(), symbols_->end())) return;
  symbols_.reset();
  sizes_.evaluate(symbols);
  for (size_t i = 0; i < bound_.size(); ++i) {
    bound_[i].size = sizes_[size_places_[i]].integer;
    if (used_[i]) context_.check_size(plan_.buffers[i].name, bound_[i].size);
  }
  size_slots();
  kernels_.set_symbols(symbols);
  symbols_.emplace(symbols.begin(), symbols.end());
}

int64_t Executable::activation_bytes() const {
  int64_t total = 0;
  for (const int64_t size : slot_bytes_) total += size;
  for (size_t i = 0; i < bound_.size(); ++i) {
    const Role role = plan_.buffers[i].role;
    if (used_[i] && (role == Role::Input || role == Role::Output)) total += bound_[i].size;
  }
  return total;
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
    if (slot) size = std::min(pool.size_class(round_up(size + (size / 16), 16)), context_.target.max_binding_bytes);
    slot.reset();
    slot = pool.create(size);
  }
}

Executable::Run Executable::encode(std::vector<BufferRef> inputs) {
  BufferPool& pool = *context_.buffers;
  reserve_slots();
  std::vector<BufferRef> tensors(bound_.size());
  for (size_t i = 0; i < inputs.size(); ++i) {
    const int buffer = plan_.inputs[i];
    if (!used_[buffer]) continue;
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
    const BufferRef& given = weights_[i] ? weights_[i] : tensors[i];
    bound_[i].buffer =
        buffer.role == Role::Scratch ? workspace_.slots[workspace_slots_[buffer.slot]].get() : given.get();
  }
  run.dispatches.reserve(kernels_.size());
  for (int kernel = 0; kernel < kernels_.size(); ++kernel) kernels_.encode(kernel, bound_, run.dispatches);
  return run;
}

}  // namespace kiln::gpu
