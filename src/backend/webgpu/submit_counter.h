#pragma once

#include "backend/webgpu/handle.h"

namespace kiln::webgpu {

class Connection;

/// Has each submit count itself on the GPU with its last dispatch. Metal can cut a submit short without any error, and
/// the buffers then hold the results of the run before; the count shows it.
class SubmitCounter {
 public:
  explicit SubmitCounter(Connection& connection);

  void count(WGPUComputePassEncoder pass) const;
  /// Holds the count, in one word.
  WGPUBuffer buffer() const { return buffer_.get(); }

 private:
  BufferHandle buffer_;
  PipelineHandle pipeline_;
  GroupHandle group_;
};

}  // namespace kiln::webgpu
