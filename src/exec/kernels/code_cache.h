#pragma once

#include <unordered_map>

#include "backend/code.h"

namespace kiln::exec {

/// Generates code once for all of a plan's kernels that differ only in their buffers, as a network's repeated layers
/// do.
class CodeCache {
 public:
  CodeCache(const backend::CodeGenerator& generator, const plan::Plan& plan, int cpu_threads)
      : generator_(generator), plan_(plan), cpu_threads_(cpu_threads) {}

  backend::CompiledKernel generate(std::span<const plan::Kernel> kernels);

 private:
  /// What a back end reads of a dispatch. Its buffers are numbered in the order of their first use.
  struct Key {
    std::vector<plan::Kernel> kernels;
    std::vector<DType> dtypes;
    bool operator==(const Key&) const = default;
  };

  struct KeyHash {
    size_t operator()(const Key& key) const;
  };

  const backend::CodeGenerator& generator_;
  const plan::Plan& plan_;
  int cpu_threads_;
  /// Bindings number their buffers as the key does.
  std::unordered_map<Key, backend::CompiledKernel, KeyHash> generated_;
};

}  // namespace kiln::exec
