#pragma once

#include "device/target.h"
#include "exec/buffer_pool.h"
#include "exec/pipeline_cache.h"
#include "kiln/device_options.h"

namespace kiln::exec {

/// What the sessions on one device share. Any thread may use it, and its buffers. The rest of this folder
/// belongs to one session, under its lock.
struct Context {
  Context(const std::shared_ptr<host::Device>& device, const DeviceOptions& options);

  std::shared_ptr<host::Device> device;
  Target target;
  const backend::CodeGenerator& generator;
  std::shared_ptr<BufferPool> buffers;
  PipelineCache pipelines;
  /// How long a wait for an idle GPU takes. Negative until a Pacer has had reason to measure it.
  std::atomic<double> wait_latency_ms = -1;
  /// What would spoil a measurement: the runs so far of all sessions, and the tuners at work.
  std::atomic<int64_t> runs = 0;
  std::atomic<int> tuners = 0;
};

}  // namespace kiln::exec
