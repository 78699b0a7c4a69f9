#include "exec/weight_store.h"

#include <algorithm>

#include "base/function_ref.h"
#include "base/text.h"
#include "exec/kernels/kernel_list.h"
#include "ir/expr/evaluate.h"
#include "ir/expr/rewrite.h"

namespace kiln::exec {
namespace {

uintptr_t address_of(const void* object) { return reinterpret_cast<uintptr_t>(object); }

/// Null if one of the pages is not on the device.
BufferRef joined(std::span<const ContentsRef> pages) {
  Buffer whole;
  for (const ContentsRef& page : pages) {
    const BufferRef& piece = whole.pieces.emplace_back(page->buffer.lock());
    if (!piece || pages.size() == 1) return piece;
    whole.pool = piece->pool;
    whole.capacity += piece->capacity;
  }
  return std::make_shared<const Buffer>(std::move(whole));
}

std::string_view key_of(const Bytes& description) {
  return {reinterpret_cast<const char*>(description.data()), description.size()};
}

/// Drops these references, and takes the parts of all that have no more than `holders` left.
void release(std::vector<ContentsRef>& pending, int holders, FunctionRef<void(const Contents&)> on_unused) {
  while (!pending.empty()) {
    const ContentsRef contents = std::move(pending.back());
    pending.pop_back();
    if (!contents || contents.use_count() > holders) continue;
    on_unused(*contents);
    for (ContentsRef& part : std::exchange(contents->parts, {})) pending.push_back(std::move(part));
  }
}

}  // namespace

Contents::~Contents() {
  release(parts, 1, [](const Contents& /*unused*/) {});
}

std::vector<plan::Buffer> pages_of(const WeightRef& weight, const BufferPool& pool) {
  std::vector<plan::Buffer> pages;
  for (int64_t offset = 0; offset < weight->size(); offset += pool.max_binding_bytes()) {
    const int64_t size = std::min(pool.max_binding_bytes(), weight->size() - offset);
    pages.push_back({.role = plan::Role::Weight, .bytes = padded_size(size), .data = Blob(weight, offset, size)});
  }
  return pages;
}

std::vector<int> pages_of(const plan::Plan& plan, int buffer, const BufferPool& pool) {
  if (plan.buffers[buffer].bytes.integer() <= pool.max_binding_bytes()) return {buffer};
  std::vector<int> pages;
  for (int page = buffer + 1; page < std::ssize(plan.buffers); ++page) {
    if (plan.buffers[page].whole == buffer) pages.push_back(page);
  }
  return pages;
}

std::vector<ContentsRef> WeightStore::identify(const plan::Plan& plan,
                                               const std::vector<backend::CompiledKernel>& load_kernels) {
  forget_unused();
  std::vector<ContentsRef> contents;
  contents.reserve(plan.buffers.size());
  for (const plan::Buffer& buffer : plan.buffers) contents.push_back(before_loading(buffer));

  for (const backend::CompiledKernel& kernel : load_kernels) {
    std::string text = cat("kernel ", evaluate(kernel.workgroups, {}).integer);
    for (const Expr& uniform : kernel.uniforms) text += cat(' ', uniform_word(uniform, evaluate(uniform, {})));
    std::vector<ContentsRef> parts{describe(kernel.code)};
    for (const backend::Binding& binding : kernel.bindings) parts.push_back(contents[binding.buffer]);
    const ContentsRef run = describe(text, std::move(parts));
    for (size_t i = 0; i < kernel.bindings.size(); ++i) {
      if (kernel.bindings[i].written) contents[kernel.bindings[i].buffer] = describe(cat("binding ", i), {run});
    }
  }
  return contents;
}

int64_t WeightStore::resident_bytes() const {
  int64_t bytes = 0;
  for (const auto& [description, contents] : by_description_) {
    if (const BufferRef buffer = contents->buffer.lock()) bytes += buffer->capacity;
  }
  return bytes;
}

void WeightStore::keep_on_host(const WeightRef& weight, std::shared_ptr<const std::byte> bytes) {
  kept_[weight.get()] = {.on_host = std::move(bytes)};
}

void WeightStore::keep_raw(const WeightRef& weight, const BufferPool& pool) {
  std::vector<ContentsRef> pages;
  for (const plan::Buffer& page : pages_of(weight, pool)) pages.push_back(before_loading(page));
  if (const BufferRef whole = joined(pages)) keep_on_device(*weight, {.arrays = {{.buffer = whole}}}, std::move(pages));
}

void WeightStore::keep_packed(const plan::Plan& plan, const plan::Inverse& inverse,
                              const std::vector<ContentsRef>& contents, const BufferPool& pool) {
  DeviceCopy copy{.dtype = inverse.dtype};
  std::vector<ContentsRef> pages;
  std::map<int, int> numbers;
  copy.element = replace_loads(inverse.element, [&](const Expr& read) {
    const auto [number, is_new] = numbers.emplace(read->id, numbers.size());
    if (is_new) {
      const size_t first = pages.size();
      for (const int page : pages_of(plan, read->id, pool)) pages.push_back(contents[page]);
      copy.arrays.push_back({read->dtype, joined(std::span(pages).subspan(first))});
    }
    return load(number->second, read->dtype, read->args);
  });
  keep_on_device(*Weight::of(inverse.weight), std::move(copy), std::move(pages));
}

void WeightStore::keep_on_device(const Weight& weight, DeviceCopy copy, std::vector<ContentsRef> contents) {
  if (weight.stays_on_host()) return;
  KeptCopy& kept = kept_[&weight];
  if (kept.on_host) return;
  kept = {.on_device = std::make_shared<DeviceCopy>(std::move(copy)), .contents = std::move(contents)};
  weight.add_copy(kept.on_device);
}

ContentsRef WeightStore::intern(std::shared_ptr<const Bytes> description, std::vector<ContentsRef> parts) {
  ContentsRef& contents = by_description_[key_of(*description)];
  if (!contents) contents = std::make_shared<Contents>(std::move(description));
  if (contents->parts.empty()) contents->parts = std::move(parts);
  return contents;
}

ContentsRef WeightStore::describe(std::string text, std::vector<ContentsRef> parts) {
  for (const ContentsRef& part : parts) text += cat(" of ", address_of(part.get()));
  const auto bytes = std::as_bytes(std::span(text));
  return intern(std::make_shared<Bytes>(bytes.begin(), bytes.end()), std::move(parts));
}

ContentsRef WeightStore::before_loading(const plan::Buffer& buffer) {
  if (buffer.role != plan::Role::Weight && buffer.role != plan::Role::Prepared) return nullptr;
  const int64_t size = evaluate(buffer.bytes, {}).integer;
  if (buffer.role == plan::Role::Prepared) return describe(cat("blank ", size));
  const Blob& data = buffer.data;
  if (!data.source()) return describe(cat("bytes ", size), {intern(data.read())});
  return describe(cat("range ", size, ' ', address_of(data.source()), ' ', data.offset(), ' ', data.size()));
}

void WeightStore::forget_unused() {
  // Looking for each plan would be quadratic in a model of many segments.
  if (by_description_.size() < remembered_ + remembered_ / 8) return;
  std::vector<ContentsRef> pending;
  for (const auto& [description, contents] : by_description_) pending.push_back(contents);
  // Forgetting one may leave its parts unused.
  release(pending, 2, [&](const Contents& unused) { by_description_.erase(key_of(*unused.description)); });
  remembered_ = by_description_.size();
}

}  // namespace kiln::exec
