#include "gpu/weight_store.h"

#include "base/text.h"
#include "expr/evaluate.h"
#include "gpu/kernel_list.h"

namespace kiln::gpu {
namespace {

uintptr_t address_of(const void* object) { return reinterpret_cast<uintptr_t>(object); }

}  // namespace

std::vector<ContentsRef> WeightStore::identify(const plan::Plan& plan, const std::vector<wgsl::Shader>& load_shaders) {
  forget_unused();
  std::vector<ContentsRef> contents;
  contents.reserve(plan.buffers.size());
  for (const plan::Buffer& buffer : plan.buffers) contents.push_back(before_loading(buffer));

  for (const wgsl::Shader& shader : load_shaders) {
    std::string text = cat("kernel ", evaluate(shader.workgroups, {}).integer);
    for (const Expr& uniform : shader.uniforms) text += cat(' ', uniform_word(uniform, evaluate(uniform, {})));
    std::vector<ContentsRef> parts{describe(shader.source)};
    for (const wgsl::Binding& binding : shader.bindings) parts.push_back(contents[binding.buffer]);
    const ContentsRef kernel = describe(text, std::move(parts));
    for (size_t i = 0; i < shader.bindings.size(); ++i) {
      if (shader.bindings[i].written) contents[shader.bindings[i].buffer] = describe(cat("binding ", i), {kernel});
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

ContentsRef WeightStore::intern(std::shared_ptr<const Bytes> description, std::vector<ContentsRef> parts) {
  ContentsRef& contents = by_description_[{reinterpret_cast<const char*>(description->data()), description->size()}];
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
  // Forgetting one may leave its parts unused.
  while (std::erase_if(by_description_, [](const auto& entry) { return entry.second.use_count() == 1; }) > 0) {
  }
}

}  // namespace kiln::gpu
