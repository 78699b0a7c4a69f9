#include "exec/pipeline_cache.h"

#include <map>

namespace kiln::exec {

Pipeline::Pipeline(std::shared_ptr<host::Device> device, const backend::CompiledKernel& kernel)
    : device(std::move(device)), code(kernel.code) {
  std::string access;
  for (const backend::Binding& binding : kernel.bindings) access += binding.written ? 'w' : 'r';
  id = this->device->create_pipeline(code, access);
}

std::shared_ptr<Pipeline> PipelineCache::request(const backend::CompiledKernel& kernel) {
  const std::lock_guard lock(mutex_);
  auto found = pipelines_.find(kernel.code);
  if (found == pipelines_.end()) {
    const auto pipeline = std::make_shared<Pipeline>(device_, kernel);
    found = pipelines_.emplace(pipeline->code, pipeline).first;
  }
  found->second->requested_at = ++clock_;
  return found->second;
}

void PipelineCache::trim() {
  const std::lock_guard lock(mutex_);
  std::map<uint64_t, decltype(pipelines_)::iterator> unused_by_age;
  for (auto entry = pipelines_.begin(); entry != pipelines_.end(); ++entry) {
    if (entry->second.use_count() == 1) unused_by_age.emplace(entry->second->requested_at, entry);
  }
  size_t unused = unused_by_age.size();
  for (const auto& [age, entry] : unused_by_age) {
    if (entry->second->compiled && unused <= kMaxUnused) continue;
    pipelines_.erase(entry);
    --unused;
  }
}

}  // namespace kiln::exec
