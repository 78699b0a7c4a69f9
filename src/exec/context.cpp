#include "exec/context.h"

#include <algorithm>

#include "backend/cpu/lower/lower.h"
#include "backend/wgsl/shader.h"
#include "base/text.h"
#include "device/winners.h"

namespace kiln::exec {
namespace {

BufferLimits limits_of(const host::DeviceInfo& info, const Target& target, bool is_capped) {
  // WebGPU's default for a buffer is twice that for a binding. Offsets into one have 32 bits.
  const int64_t most = is_capped ? 2 * target.max_binding_bytes : UINT32_MAX;
  return {.binding = target.max_binding_bytes, .buffer = std::min(info.max_buffer_bytes, most) / 256 * 256};
}

}  // namespace

Context::Context(const std::shared_ptr<host::Device>& device, const DeviceOptions& options)
    : device(device),
      target(target_of(device->info(), options)),
      generator(device->info().is_cpu ? cpu::kGenerator : wgsl::kGenerator),
      buffers(std::make_shared<BufferPool>(
          device, limits_of(device->info(), target, has_default_limits(options) || options.binding_limit > 0),
          options.poison_buffers)),
      pipelines(device) {
  target.winners = std::make_shared<Winners>(
      cat(KILN_VERSION, ' ', device->info().adapter, ' ', target.max_workgroup_bytes, ' ', target.max_threads, ' ',
          target.matrices.side, ' ', target.features.halves, target.features.byte_dots, target.features.subgroups));
}

}  // namespace kiln::exec
