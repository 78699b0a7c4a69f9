#pragma once

#include "gpu/buffer_pool.h"
#include "gpu/pipeline_cache.h"
#include "plan/target.h"

namespace kiln::gpu {

/// What the sessions on one device share. Like the rest of this folder it is not thread-safe.
struct Context {
  Context(const std::shared_ptr<host::Device>& device, bool default_limits, bool poison_buffers,
          int64_t binding_limit = 0);

  std::shared_ptr<host::Device> device;
  plan::Target target;
  std::shared_ptr<BufferPool> buffers;
  PipelineCache pipelines;
};

}  // namespace kiln::gpu
