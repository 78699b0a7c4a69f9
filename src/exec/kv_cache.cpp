#include "exec/kv_cache.h"

#include <algorithm>
#include <bit>

namespace kiln::exec {
namespace {

constexpr int64_t kWordsPerWorkgroup = 1024;
constexpr uint32_t kUniformWords = 64;  // bindings start at multiples of 256 bytes

// A short cache gets room for this much, so that it does not grow again and again.
constexpr int64_t kFirstEntries = 256;
constexpr int64_t kFirstBytes = 1 << 20;

/// The buffer behind some views.
struct Store {
  BufferRef buffer;
  int64_t capacity = 0;
  /// For making a view dense, which may happen after its session is gone.
  std::shared_ptr<Pipeline> copy_rows;
  /// Of the views that are alive. Entries past the longest belong to nobody.
  std::vector<int64_t> lengths;
  /// For `lengths`.
  RecursiveMutex mutex;
};

int64_t capacity_for(int64_t length, int64_t bytes_per_entry, int64_t max_bytes) {
  constexpr int64_t kStep = plan::Cache::kStep;
  const auto coarse = static_cast<int64_t>(std::bit_floor(static_cast<uint64_t>(length)) + 1) / 2;
  const int64_t first = std::clamp(kFirstBytes / bytes_per_entry, kSymbolRange.min * kStep, kFirstEntries);
  const int64_t wanted = std::max(round_up(length + length / 4, coarse), first);
  return std::min(round_up(wanted, kStep), max_bytes / bytes_per_entry / kStep * kStep);
}

}  // namespace

struct View {
  View(std::shared_ptr<Store> shared, const CacheShape& shape) : store(std::move(shared)), shape(shape) {
    const std::lock_guard lock(store->mutex);
    store->lengths.push_back(shape.length);
  }
  View(const View&) = delete;
  View& operator=(const View&) = delete;
  ~View() {
    const std::lock_guard lock(store->mutex);
    store->lengths.erase(std::find(store->lengths.begin(), store->lengths.end(), shape.length));
  }

  std::shared_ptr<Store> store;
  CacheShape shape;
};

namespace {

BufferRef view_of(const std::shared_ptr<Store>& store, const CacheShape& shape, int64_t length) {
  const auto buffer = std::make_shared<Buffer>(*store->buffer);
  buffer->view = std::make_shared<View>(store, CacheShape{shape.rows, shape.entry_bytes, length});
  return buffer;
}

}  // namespace

std::shared_ptr<Pipeline> RowCopier::request(Context& context) {
  return context.pipelines.request({.code = context.generator.copy_rows(), .bindings = {{}, {.written = true}}});
}

void RowCopier::add(const CacheShape& shape, BufferRef from, int64_t from_stride, BufferRef to, int64_t to_stride) {
  const int64_t words = shape.entry_bytes / 4;
  for (const int64_t value : {shape.rows, shape.length * words, from_stride * words, to_stride * words}) {
    uniforms_.push_back(static_cast<uint32_t>(value));
  }
  copies_.push_back({std::move(from), std::move(to), shape.bytes() / 4});
  uniforms_.resize(copies_.size() * kUniformWords);
}

void RowCopier::submit() {
  if (copies_.empty()) return;
  BufferPool& pool = *copies_[0].to->pool;
  host::Device& device = *pool.device();
  const auto bytes = std::as_bytes(std::span(uniforms_));
  const BufferRef uniforms = pool.create(std::ssize(bytes), host::Usage::Uniform);
  device.write(uniforms->id, bytes);
  std::vector<host::Dispatch> dispatches;
  for (const auto& [from, to, words] : copies_) {
    const auto offset = static_cast<uint32_t>(4 * kUniformWords * dispatches.size());
    const host::BufferRange ranges[] = {{uniforms->id, offset, 4 * kUniformWords}, range_of(*from), range_of(*to)};
    const int64_t workgroups = std::min(words / kWordsPerWorkgroup + 1, backend::kGridWidth);
    dispatches.push_back(
        {pipeline_->id, device.create_group(pipeline_->id, ranges), static_cast<uint32_t>(workgroups), 1});
  }
  device.submit(dispatches);
  for (const host::Dispatch& dispatch : dispatches) device.destroy_group(dispatch.group);
}

BufferRef extend(Context& context, RowCopier& copier, BufferRef past, const CacheShape& shape, int64_t length) {
  // Another model may grow it along another axis.
  if (past->view && past->view->shape.rows != shape.rows) past = dense(past);
  if (past->view && past->view->shape.length != shape.length) past = dense(past);
  if (past->view) {
    // Of two threads that extend one view, only the first may write after its end.
    const std::shared_ptr<Store>& store = past->view->store;
    const std::lock_guard lock(store->mutex);
    if (store->capacity >= length && std::ranges::max(store->lengths) <= shape.length)
      return view_of(store, shape, length);
  }
  const int64_t bytes_per_entry = shape.rows * shape.entry_bytes;
  const int64_t capacity = capacity_for(length, bytes_per_entry, context.target.max_binding_bytes);
  const BufferRef buffer = context.buffers->acquire(capacity * bytes_per_entry);
  if (shape.length > 0) copier.add(shape, past, past->view ? capacity_of(*past) : shape.length, buffer, capacity);
  return view_of(std::make_shared<Store>(buffer, capacity, copier.pipeline()), shape, length);
}

BufferRef shortened(const BufferRef& buffer, int64_t rows, int64_t old_length, int64_t length) {
  const View* view = buffer ? buffer->view.get() : nullptr;
  const bool fits = view != nullptr && view->shape.rows == rows && view->shape.length == old_length;
  return fits ? view_of(view->store, view->shape, length) : nullptr;
}

int64_t capacity_of(const Buffer& view) { return view.view->store->capacity; }

BufferRef dense(BufferRef buffer) {
  if (!buffer->view) return buffer;
  const auto& [store, shape] = *buffer->view;
  BufferRef copy = buffer->pool->acquire(padded_size(shape.bytes()));
  RowCopier copier(store->copy_rows);
  copier.add(shape, buffer, store->capacity, copy, shape.length);
  copier.submit();
  return copy;
}

}  // namespace kiln::exec
