#include "exec/kernels/kernel_list.h"

#include <algorithm>
#include <bit>

namespace kiln::exec {
namespace {

bool has_symbol(const Exprs& exprs) {
  return std::any_of(exprs.begin(), exprs.end(), [](const Expr& expr) { return expr->has_symbol; });
}

}  // namespace

size_t uniform_slice_words(const Exprs& uniforms) {
  return static_cast<size_t>(round_up(std::max<int64_t>(std::ssize(uniforms), 1), 64));
}

uint32_t uniform_word(const Expr& uniform, Scalar value) {
  return is_real(uniform.type()) ? std::bit_cast<uint32_t>(static_cast<float>(value.real))
                                 : static_cast<uint32_t>(value.integer);
}

KernelList::~KernelList() {
  for (const Kernel& kernel : kernels_) {
    for (const Group& group : kernel.groups) context_.device->destroy_group(group.id);
  }
  if (slice_group_) context_.device->destroy_group(*slice_group_);
}

void KernelList::assign(const std::vector<backend::CompiledKernel>& compiled) {
  if (compiled.empty()) return;
  for (const backend::CompiledKernel& kernel : compiled) {
    kernels_.push_back({.pipeline = context_.pipelines.request(kernel),
                        .bindings = kernel.bindings,
                        .original = size_++,
                        .workgroups = sizes_.add(kernel.workgroups),
                        .work = sizes_.add(kernel.work)});
  }
  // Slices that symbols change come first, so that only the buffer's start is written again.
  for (const bool symbolic : {true, false}) {
    for (size_t i = 0; i < compiled.size(); ++i) {
      if (has_symbol(compiled[i].uniforms) == symbolic) append_uniforms(compiled[i].uniforms, kernels_[i]);
    }
  }
  const auto bytes = std::as_bytes(std::span(words_));
  uniform_buffer_ = context_.buffers->create(std::ssize(bytes), host::Usage::Uniform);
  context_.device->write(uniform_buffer_->id, bytes);
  for (Kernel& kernel : kernels_) {
    kernel.uniforms.buffer = uniform_buffer_->id;
    kernel.words = &words_[kernel.uniforms.offset / 4];
  }
}

int KernelList::add_copy(int kernel, host::BufferRange uniforms, const uint32_t* words) {
  Kernel copy = kernels_[kernel];
  copy.uniforms = uniforms;
  copy.words = words;
  copy.groups.clear();
  kernels_.push_back(std::move(copy));
  return static_cast<int>(kernels_.size()) - 1;
}

void KernelList::append_uniforms(const Exprs& uniforms, Kernel& kernel) {
  const size_t first = words_.size();
  const size_t count = uniform_slice_words(uniforms);
  kernel.uniforms = {.offset = static_cast<uint32_t>(4 * first), .size = static_cast<uint32_t>(4 * count)};
  for (const Expr& uniform : uniforms) {
    const int place = sizes_.add(uniform);
    if (uniform->has_symbol) symbolic_words_.push_back({uniform, place, words_.size()});
    words_.push_back(uniform_word(uniform, sizes_[place]));
  }
  words_.resize(first + count);
}

std::vector<host::PipelineId> KernelList::uncompiled() const {
  std::vector<host::PipelineId> ids;
  for (const Kernel& kernel : kernels_) {
    if (!kernel.pipeline->compiled) ids.push_back(kernel.pipeline->id);
  }
  return ids;
}

void KernelList::mark_compiled() {
  for (const Kernel& kernel : kernels_) kernel.pipeline->compiled = true;
}

void KernelList::set_symbols(std::span<const int64_t> symbols) {
  sizes_.evaluate(symbols);
  if (symbolic_words_.empty()) return;
  for (const auto& [uniform, place, word] : symbolic_words_) words_[word] = uniform_word(uniform, sizes_[place]);
  context_.device->write(uniform_buffer_->id, std::as_bytes(std::span(words_).first(symbolic_words_.back().word + 1)));
}

void KernelList::encode(int kernel, std::span<const Bound> bound, std::vector<host::Dispatch>& dispatches) {
  if (workgroups(kernel) <= 0) return;
  Group& group = group_for(kernels_[kernel], bound);
  group.used_at = ++clock_;
  const backend::Grid grid = backend::grid_of(workgroups(kernel));
  dispatches.push_back({pipeline(kernel).id, group.id, grid.x, grid.y});
}

host::Dispatch KernelList::encode_slice(int kernel, std::span<const Bound> bound, int64_t first, int64_t count) {
  const host::BufferRange& own = kernels_[kernel].uniforms;
  std::vector<uint32_t> words(kernels_[kernel].words, kernels_[kernel].words + own.size / 4);
  words[0] = static_cast<uint32_t>(first);
  if (!slice_uniforms_ || slice_uniforms_->capacity < own.size) {
    slice_uniforms_ = context_.buffers->create(own.size, host::Usage::Uniform);
  }
  context_.device->write(slice_uniforms_->id, std::as_bytes(std::span(words)));
  const host::GroupId group = create_group(kernels_[kernel], {slice_uniforms_->id, 0, own.size}, bound);
  if (const auto earlier = std::exchange(slice_group_, group)) context_.device->destroy_group(*earlier);
  const backend::Grid grid = backend::grid_of(count);
  return {pipeline(kernel).id, group, grid.x, grid.y};
}

host::GroupId KernelList::create_group(const Kernel& kernel, host::BufferRange uniforms, std::span<const Bound> bound) {
  std::vector<host::BufferRange> ranges{uniforms};
  for (const backend::Binding& binding : kernel.bindings) {
    ranges.push_back(range_of(*bound[binding.buffer].buffer, bound[binding.buffer].offset));
  }
  return context_.device->create_group(kernel.pipeline->id, ranges);
}

KernelList::Group& KernelList::group_for(Kernel& kernel, std::span<const Bound> bound) {
  const auto key_of = [&](const backend::Binding& binding) { return bound[binding.buffer].buffer->serial; };
  for (Group& group : kernel.groups) {
    if (std::equal(kernel.bindings.begin(), kernel.bindings.end(), group.serials.begin(),
                   [&](const backend::Binding& binding, const auto& key) { return key_of(binding) == key; })) {
      return group;
    }
  }

  Group group{.id = create_group(kernel, kernel.uniforms, bound)};
  for (const backend::Binding& binding : kernel.bindings) group.serials.push_back(key_of(binding));
  if (kernel.groups.size() < kGroupsPerKernel) return kernel.groups.emplace_back(std::move(group));

  Group& oldest = *std::min_element(kernel.groups.begin(), kernel.groups.end(),
                                    [](const Group& a, const Group& b) { return a.used_at < b.used_at; });
  context_.device->destroy_group(oldest.id);
  return oldest = std::move(group);
}

}  // namespace kiln::exec
