#pragma once

#include <atomic>
#include <memory>
#include <unordered_map>

#include "backend/code.h"
#include "base/mutex.h"
#include "kiln/device.h"

namespace kiln::exec {

struct Pipeline {
  Pipeline(std::shared_ptr<host::Device> device, const backend::CompiledKernel& kernel);
  Pipeline(const Pipeline&) = delete;
  Pipeline& operator=(const Pipeline&) = delete;
  ~Pipeline() { device->destroy_pipeline(id); }

  std::shared_ptr<host::Device> device;
  std::string code;
  host::PipelineId id{};
  /// Set by whoever has waited for it.
  std::atomic<bool> compiled = false;
  uint64_t requested_at = 0;
};

/// The pipelines of one device, by their full code.
class PipelineCache {
 public:
  static constexpr size_t kMaxUnused = 512;

  explicit PipelineCache(std::shared_ptr<host::Device> device) : device_(std::move(device)) {}

  /// Starts compiling, unless that has happened.
  std::shared_ptr<Pipeline> request(const backend::CompiledKernel& kernel);
  /// Of the pipelines that no plan uses, drops the oldest and those that may have failed to compile.
  void trim();

 private:
  std::shared_ptr<host::Device> device_;
  Mutex mutex_;
  std::unordered_map<std::string_view, std::shared_ptr<Pipeline>> pipelines_;
  uint64_t clock_ = 0;
};

}  // namespace kiln::exec
