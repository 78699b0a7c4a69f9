#pragma once

#include <condition_variable>
#include <deque>
#include <future>
#include <thread>
#include <vector>

#include "backend/webgpu/connection.h"

namespace kiln::webgpu {

struct CompiledPipeline {
  /// Explicit, so that bind groups can be made before the pipeline exists and may hold buffers it never reads.
  GroupLayoutHandle layout;
  /// Throws the compiler's message.
  std::shared_future<PipelineHandle> pipeline;
  /// Set once it has compiled.
  std::shared_ptr<const double> compile_ms;
};

/// Compiles pipelines on several threads, since wgpu-native has no asynchronous way.
class Compiler {
 public:
  explicit Compiler(Connection& connection) : connection_(connection) {}
  Compiler(const Compiler&) = delete;
  Compiler& operator=(const Compiler&) = delete;
  ~Compiler();

  /// As host::Device::create_pipeline.
  CompiledPipeline start(std::string_view wgsl, std::string_view bindings);

 private:
  GroupLayoutHandle create_layout(std::string_view bindings);
  PipelineHandle compile(const std::string& wgsl, WGPUPipelineLayout layout);
  void work();

  Connection& connection_;
  std::mutex mutex_;
  std::condition_variable wake_;
  std::deque<std::packaged_task<PipelineHandle()>> queue_;
  bool closing_ = false;
  std::vector<std::thread> threads_;
};

}  // namespace kiln::webgpu
