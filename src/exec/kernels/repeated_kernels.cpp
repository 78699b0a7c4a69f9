#include "exec/kernels/repeated_kernels.h"

#include <algorithm>

#include "ir/expr/evaluate.h"

namespace kiln::exec {
namespace {

/// Enough to keep a GPU busy while the next batch is encoded. Each costs a bind group.
constexpr int kBatchDispatches = 256;

}  // namespace

RepeatedKernels::RepeatedKernels(Context& context, KernelList& kernels, int first,
                                 std::span<const backend::CompiledKernel> body)
    : context_(context),
      first_(first),
      size_(static_cast<int>(body.size())),
      counter_(body[0].repeat),
      batch_steps_(std::clamp<int64_t>(kBatchDispatches / size_, 1, std::max<int64_t>(counter_.steps->range.max, 1))) {
  for (const backend::CompiledKernel& kernel : body) {
    for (size_t i = 0; i < kernel.uniforms.size(); ++i)
      uniforms_.push_back({kernel.uniforms[i], sizes_.add(kernel.uniforms[i]), step_words_ + i});
    step_words_ += uniform_slice_words(kernel.uniforms);
  }
  words_.resize(batch_steps_ * step_words_);
  buffer_ = context.buffers->create(4 * std::ssize(words_), host::Usage::Uniform);
  for (uint32_t word = 0, copy = 0; word < words_.size(); ++copy) {
    const int kernel = static_cast<int>(copy % size_);
    const auto count = static_cast<uint32_t>(uniform_slice_words(body[kernel].uniforms));
    const int number = kernels.add_copy(first + kernel, {buffer_->id, 4 * word, 4 * count}, &words_[word]);
    if (copy == 0) first_copy_ = number;
    word += count;
  }
}

void RepeatedKernels::set_symbols(std::span<const int64_t> symbols) {
  symbols_.assign(symbols.begin(), symbols.end());
  steps_ = evaluate(counter_.steps, symbols).integer;
  written_ = -1;
}

int64_t RepeatedKernels::begin_batch(int64_t step, std::vector<int>& kernels) {
  const int64_t count = std::min(batch_steps_, steps_ - step);
  if (count <= 0) return steps_;
  for (int copy = 0; copy < count * size_; ++copy) kernels.push_back(first_copy_ + copy);
  if (std::exchange(written_, step) == step) return step + count;
  for (int64_t i = 0; i < count; ++i) {
    symbols_[counter_.symbol] = kSymbolRange.min + step + i;
    sizes_.evaluate(symbols_);
    for (const auto& [uniform, place, word] : uniforms_)
      words_[i * step_words_ + word] = uniform_word(uniform, sizes_[place]);
  }
  context_.device->write(buffer_->id, std::as_bytes(std::span(words_).first(count * step_words_)));
  return step + count;
}

}  // namespace kiln::exec
