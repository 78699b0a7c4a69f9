#include "exec/kernels/code_cache.h"

#include <algorithm>

#include "ir/expr/rewrite.h"

namespace kiln::exec {

size_t CodeCache::KeyHash::operator()(const Key& key) const {
  size_t hash = 0;
  for (const Exprs& exprs : {key.kernels[0].axes, plan::values_of(key.kernels[0])}) {
    for (const Expr& expr : exprs) hash = 31 * hash + ExprHash()(expr);
  }
  return hash;
}

backend::CompiledKernel CodeCache::generate(std::span<const plan::Kernel> kernels) {
  Key key{{kernels.begin(), kernels.end()}};
  std::vector<int> buffers;
  const auto number_of = [&](int buffer) {
    const auto number = std::ranges::find(buffers, buffer) - buffers.begin();
    if (number == std::ssize(buffers)) buffers.push_back(buffer);
    return static_cast<int>(number);
  };
  for (plan::Kernel& kernel : key.kernels) {
    kernel.nodes.clear();
    kernel.tunable.reset();
    plan::transform(kernel, [&](const Expr& expr) {
      return replace_loads(expr, [&](const Expr& read) { return load(number_of(read->id), read->dtype, read->args); });
    });
  }
  for (const int buffer : buffers) key.dtypes.push_back(plan_.buffers[buffer].dtype);

  auto known = generated_.find(key);
  if (known == generated_.end()) {
    known = generated_.emplace(std::move(key), generator_.generate(plan_, kernels, cpu_threads_)).first;
    for (backend::Binding& binding : known->second.bindings) binding.buffer = number_of(binding.buffer);
  }
  backend::CompiledKernel compiled = known->second;
  for (backend::Binding& binding : compiled.bindings) binding.buffer = buffers[binding.buffer];
  return compiled;
}

}  // namespace kiln::exec
