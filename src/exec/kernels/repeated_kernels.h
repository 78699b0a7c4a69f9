#pragma once

#include "exec/kernels/kernel_list.h"

namespace kiln::exec {

/// The body of a loop. A batch of steps is submitted at once, each with uniforms of its own, and the next batch takes
/// the same uniform buffer and bind groups. So memory does not grow with the number of steps.
class RepeatedKernels {
 public:
  /// `body` is the list's kernels from `first` on.
  RepeatedKernels(Context& context, KernelList& kernels, int first, std::span<const backend::CompiledKernel> body);

  int end() const { return first_ + size_; }
  void set_symbols(std::span<const int64_t> symbols);
  int64_t steps() const { return steps_; }
  /// Writes the uniforms of the batch that starts at `step`, appends its kernels' numbers and returns the next step.
  /// Submit them before the next batch is begun.
  int64_t begin_batch(int64_t step, std::vector<int>& kernels);

 private:
  Context& context_;
  int first_;
  int size_;
  Counter counter_;
  int64_t batch_steps_;
  /// Of the first step's first kernel, in the list. The others follow it.
  int first_copy_ = 0;
  SizeEvaluator sizes_;
  /// Those of one step.
  std::vector<SymbolicWord> uniforms_;
  size_t step_words_ = 0;
  std::vector<uint32_t> words_;
  BufferRef buffer_;
  std::vector<int64_t> symbols_;
  int64_t steps_ = 0;
  /// The first step of the batch that the buffer holds under these symbols, or -1.
  int64_t written_ = -1;
};

}  // namespace kiln::exec
